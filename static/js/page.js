// What every page has: selectors that apply at once, sortable tables, idle sign-out.

if (document.body.dataset.session) import("./idle.js");

document.addEventListener("change", (event) => {
  if (event.target.matches("[data-applies]")) event.target.form.requestSubmit();
});

function compare(a, b) {
  const difference = Number(a) - Number(b);
  return Number.isNaN(difference) ? a.localeCompare(b, undefined, { numeric: true }) : difference;
}

document.addEventListener("click", (event) => {
  const heading = event.target.closest("[data-sorts]")?.closest("th");
  if (!heading) return;
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const body = heading.closest("table").tBodies[0];
  const key = (row) => row.cells[heading.cellIndex].dataset.order;
  // Unknown values go last in either direction.
  const rows = [...body.rows].sort((a, b) => !key(a) - !key(b) || sign * compare(key(a), key(b)));
  body.append(...rows);
});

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
