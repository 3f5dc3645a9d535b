// Draws Plotly figures. They are built in Python: see colonoq_web/dashboards/common/charts.py.

import { namePoints } from "./point-names.js";
import { jsonIn } from "./server.js";

export function draw(element, { data, layout }) {
  // No mode bar: it holds a button that sends the chart to an outside service.
  return Plotly.react(element, data, layout, { displayModeBar: false, responsive: true });
}

// As when a fold opens or the page is printed, which Plotly does not notice by itself.
async function refit(element) {
  if (!element.offsetWidth) return;
  await Plotly.relayout(element, { autosize: true });
  await namePoints(element);
}

const resizes = new ResizeObserver((entries) => entries.forEach(({ target }) => refit(target)));
const charts = document.querySelectorAll("[data-chart]");
for (const element of charts) {
  await draw(element, jsonIn(element.dataset.chart));
  element.on("plotly_click", ({ points }) => points[0].customdata && location.assign(points[0].customdata));
  resizes.observe(element);
}
matchMedia("print").addEventListener("change", () => charts.forEach(refit));
