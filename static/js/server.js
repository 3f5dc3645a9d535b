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
    // A copy, since callers go on to look through the fresh page.
    if (replacement && replacement.outerHTML !== element.outerHTML) element.replaceWith(document.importNode(replacement, true));
  }
  return fresh;
}

let asked = 0;
let shown = 0;
// When this ends, the page is at least as new as when it was called.
export async function refreshLive() {
  const turn = ++asked;
  // The header keeps polling from counting as someone's activity.
  const html = await (await fetch(location.href, { headers: { "ColonoQ-Poll": "1" } })).text();
  if (turn < shown) return; // A slow answer must not put an older score back.
  shown = turn;
  document.dispatchEvent(new CustomEvent("refreshed", { detail: swapLive(html) }));
}
