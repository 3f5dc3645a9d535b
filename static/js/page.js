// What every page has: selectors that apply at once, sortable tables, idle sign-out.

if (document.body.dataset.session) import("./idle.js");

// Arrow keys change a closed selector at every step, so by keyboard it applies on Enter or on leaving.
let stepping = false;
let unapplied = null;
function apply() {
  unapplied?.form.requestSubmit();
  unapplied = null;
}
document.addEventListener("keydown", (event) => (event.key === "Enter" ? apply() : (stepping = true)));
document.addEventListener("keyup", () => (stepping = false));
document.addEventListener("pointerdown", () => (stepping = false));
document.addEventListener("focusout", apply);
document.addEventListener("change", (event) => {
  if (!event.target.matches("[data-applies]")) return;
  unapplied = event.target;
  if (!stepping) apply();
});

function compare(a, b) {
  const difference = Number(a) - Number(b);
  return Number.isNaN(difference) ? a.localeCompare(b, undefined, { numeric: true }) : difference;
}

function sortBy(heading, sign) {
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const body = heading.closest("table").tBodies[0];
  const key = (row) => row.cells[heading.cellIndex].dataset.order;
  // Unknown values go last in either direction.
  body.append(...[...body.rows].sort((a, b) => !key(a) - !key(b) || sign * compare(key(a), key(b))));
}

// The order outlasts a change of the same page's filters or columns.
const ORDER = "order";
const orderOf = (button, sign) => JSON.stringify([location.pathname, button.closest("table").id, button.textContent, sign]);
const earlierOrder = sessionStorage.getItem(ORDER);
sessionStorage.removeItem(ORDER);
function order(button, sign) {
  sortBy(button.closest("th"), sign);
  sessionStorage.setItem(ORDER, orderOf(button, sign));
}
for (const button of document.querySelectorAll("[data-sorts]")) {
  button.addEventListener("click", () => order(button, button.closest("th").ariaSort === "ascending" ? -1 : 1));
  for (const sign of [1, -1]) if (orderOf(button, sign) === earlierOrder) order(button, sign);
}

for (const scorecard of document.querySelectorAll(".scorecard")) {
  const box = scorecard.parentElement;
  new ResizeObserver(() => {
    const fits = scorecard.offsetWidth <= box.clientWidth + 1;
    box.classList.toggle("fits", fits);
    box.previousElementSibling.hidden = fits;
  }).observe(box);
}

addEventListener("beforeprint", () => document.querySelectorAll("details[data-prints]").forEach((each) => (each.open = true)));

// A panel under a button closes as a menu does.
function closeDrops(unlessAround) {
  for (const drop of document.querySelectorAll("details.drop[open]")) {
    if (drop.contains(unlessAround)) continue;
    if (drop.contains(document.activeElement)) drop.firstElementChild.focus();
    drop.open = false;
  }
}
document.addEventListener("click", (event) => closeDrops(event.target));
document.addEventListener("keydown", (event) => event.key === "Escape" && closeDrops(null));
