// Talking to the server from a signed-in page.

export const csrfHeader = { "X-CSRFToken": document.querySelector("meta[name=csrf-token]").content };

export function jsonIn(id) {
  const script = document.getElementById(id);
  return script && JSON.parse(script.textContent);
}

export async function callApi(method, url, body) {
  let response;
  try {
    const headers = { ...csrfHeader, "Content-Type": "application/json", "Tus-Resumable": "1.0.0" };
    response = await fetch(url, { method, headers, body: body && JSON.stringify(body) });
  } catch {
    throw new Error("The server did not answer. Check the connection and try again.");
  }
  const text = await response.text();
  if (!response.ok) throw new Error(causeOf(response.status, text));
  return text ? JSON.parse(text) : null;
}

export function causeOf(status, body) {
  if (status === 401) return "You have been signed out. Sign in again in another tab, then reload.";
  try {
    const { detail, errors = {} } = JSON.parse(body);
    return Object.values(errors).flat().join(" ") || detail;
  } catch {
    return `The server answered with error ${status}. Try again, or tell an admin.`;
  }
}

// Swaps each element marked data-live for its counterpart in a fresh copy of the page.
export function swapLive(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  for (const element of document.querySelectorAll("[data-live]")) {
    const replacement = fresh.getElementById(element.id);
    if (!replacement) continue;
    if (element.dataset.live === "rows") swapRows(element, replacement);
    else if (markup(replacement) !== markup(element)) element.replaceWith(copyOf(replacement));
  }
  return fresh;
}

// Callers go on to look through the fresh page, so nothing is taken out of it.
const copyOf = (element) => document.importNode(element, true);
// Every answer masks the CSRF token anew, and that is no change.
const markup = (element) => element.outerHTML.replace(/name="csrfmiddlewaretoken" value="\w+"/g, "");

// Rows come and go by their ids. One that stays is left alone, with whatever is being typed in it.
function swapRows(list, fresh) {
  for (const row of [...list.children]) if (!fresh.children.namedItem(row.id)) row.remove();
  [...fresh.children].forEach((row, place) => {
    if (!list.children.namedItem(row.id)) list.insertBefore(copyOf(row), list.children[place] ?? null);
  });
}

let asked = 0;
let shown = 0;
// When this ends, the page is at least as new as when it was called.
export async function refreshLive() {
  const turn = ++asked;
  // The header keeps polling from counting as someone's activity.
  const response = await fetch(location.href, { headers: { "ColonoQ-Poll": "1" } });
  // An outage's error page would pass for a new state, and the procedure page would reload.
  if (response.status >= 500) throw new Error(causeOf(response.status, ""));
  const html = await response.text();
  if (turn < shown) return; // A slow answer must not put an older score back.
  shown = turn;
  document.dispatchEvent(new CustomEvent("refreshed", { detail: swapLive(html) }));
}

const FRESH_MS = 3000;
// Keeps the page fresh while it is in sight.
export function keepFresh(paused = () => false) {
  setTimeout(async () => {
    if (!document.hidden && !paused()) await refreshLive().catch(() => {});
    keepFresh(paused);
  }, FRESH_MS);
}
