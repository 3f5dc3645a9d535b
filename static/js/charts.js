// Draws Plotly figures. They are built in Python: see colonoq_web/dashboards/common/charts.py.

import { jsonIn } from "./server.js";

export function draw(element, { data, layout }) {
  // No mode bar: it holds a button that sends the chart to an outside service.
  return Plotly.react(element, data, layout, { displayModeBar: false, responsive: true });
}

const charts = document.querySelectorAll("[data-chart]");
for (const element of charts) {
  await draw(element, jsonIn(element.dataset.chart));
  element.on("plotly_click", ({ points }) => points[0].customdata && location.assign(points[0].customdata));
}

// Paper is narrower than the window, and Plotly does not notice by itself.
matchMedia("print").addEventListener("change", () => {
  for (const element of charts) Plotly.relayout(element, { autosize: true });
});
