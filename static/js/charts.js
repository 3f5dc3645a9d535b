// The audit charts. Their data comes from colonoq_web/dashboards/audit_pages/charts.py.

import { BLUE, GREEN, GREY, VERMILION, axis, draw, plain, siteMarker } from "./plotting.js";
import { jsonIn } from "./server.js";

const MOST_LABELS = 12;
const DAY_MS = 86_400_000;

function errorBars(measures, color) {
  return {
    type: "data", symmetric: false, color, thickness: 1.2, width: 0,
    array: measures.map((each) => (each.high ?? each.value) - each.value),
    arrayminus: measures.map((each) => each.value - (each.low ?? each.value)),
  };
}

function interactive(items) {
  return {
    hovertext: items.map((item) => item.lines.filter(Boolean).map(plain).join("<br>")),
    hoverinfo: "text",
    customdata: items.map((item) => item.url),
  };
}

function guide(name, x, y, line, more = {}) {
  return { name, x, y, mode: "lines", line: { width: 1.3, color: GREY, ...line }, hoverinfo: "skip", ...more };
}

function scatter(data) {
  const bySite = Map.groupBy(data.points, (point) => point.site_id);
  const traces = [...bySite].sort(([a], [b]) => a - b).map(([siteId, points]) => {
    const marker = siteMarker(siteId);
    return {
      name: plain(points[0].site),
      x: points.map((point) => point.x.value),
      y: points.map((point) => point.y.value),
      error_x: errorBars(points.map((point) => point.x), `${marker.color}66`),
      error_y: errorBars(points.map((point) => point.y), `${marker.color}66`),
      mode: data.points.length <= MOST_LABELS ? "markers+text" : "markers",
      text: points.map((point) => plain(point.name)),
      textposition: "top right",
      cliponaxis: false,
      marker: {
        color: marker.color,
        symbol: points.map((point) => marker.symbol + (point.stands_in ? "-open" : "")),
        size: points.map((point) => (point.few && !point.stands_in ? 7 : 12)),
        opacity: 1,
        line: { color: "#fff", width: points.map((point) => (point.stands_in ? 2 : 1)) },
      },
      ...interactive(points),
    };
  });
  // The huge intervals of a few procedures run off the chart rather than flatten everyone else.
  const steady = data.points.filter((point) => !point.few);
  const range = (side) => {
    const ends = (steady.length ? steady : data.points).flatMap((point) => [point[side].low, point[side].high]);
    const shown = [...ends, ...data.points.map((point) => point[side].value)].filter((end) => end !== null);
    const [low, high] = [Math.min(...shown), Math.max(...shown)];
    const margin = 0.06 * (high - low) || 0.5 * high || 1;
    return { range: [Math.max(low - margin, 0), high + margin] };
  };
  return [traces, { xaxis: axis(data.x, range("x")), yaxis: axis(data.y, range("y")), showlegend: true,
    margin: { l: 60, r: 70, t: 10, b: 50 } }];
}

function fifths({ bars, y }) {
  const places = bars.map((_, index) => index);
  const trace = {
    type: "bar", x: places, y: bars.map((bar) => bar.y.value), marker: { color: BLUE },
    error_y: { ...errorBars(bars.map((bar) => bar.y), "#26313a"), width: 5 },
    ...interactive(bars),
  };
  const ticks = { tickvals: places, ticktext: bars.map((bar) => `${bar.range}<br>n = ${bar.n}`), tickfont: { size: 11 } };
  return [[trace], { xaxis: axis({ title: "Fifths of Q_offline (Q-minutes)" }, ticks), yaxis: axis(y) }];
}

function funnel({ points, curve, label }) {
  const column = (index) => curve.map((row) => row[index]);
  const x = column(0);
  const group = (name, members, marker) => ({
    name, mode: "markers+text", marker: { size: 10, ...marker },
    x: members.map((point) => point.x), y: members.map((point) => point.y),
    text: members.map((point) => (point.outside ? plain(point.name) : "")),
    textposition: "top center", ...interactive(members),
  });
  const traces = [
    guide("As expected", x, x.map(() => 1), {}),
    guide("95% limits", x, column(2), { dash: "dot" }, { legendgroup: "inner" }),
    guide("", x, column(3), { dash: "dot" }, { legendgroup: "inner", showlegend: false }),
    guide("99.8% limits", x, column(1), { dash: "dash" }, { legendgroup: "outer" }),
    guide("", x, column(4), { dash: "dash" }, { legendgroup: "outer", showlegend: false }),
    group("Physician", points.filter((point) => !point.flagged && !point.hollow), { color: BLUE }),
    group("Much is unknown", points.filter((point) => point.hollow), { color: GREY, symbol: "circle-open" }),
    group("Needs attention", points.filter((point) => point.flagged), { color: VERMILION, symbol: "triangle-down", size: 13 }),
  ];
  // The limits flare without bound for tiny numbers, and would flatten everything else.
  const ratios = [...points.map((point) => point.y), curve.at(-1)[1], curve.at(-1)[4]];
  const range = [Math.max(Math.min(...ratios) - 0.2, -0.05), Math.max(...ratios) + 0.2];
  return [traces, {
    xaxis: axis({ title: "Procedures (weighted for case mix)" }),
    yaxis: axis({ title: `${label}: found over expected` }, { range }),
  }];
}

function trend({ months, centre, minimum, target, y }) {
  const x = months.map((month) => month.month);
  const limit = (side) => months.map((month) => month.limits?.[side] ?? null);
  const level = (name, at, line) => (at === null ? [] : [guide(name, x, x.map(() => at), line)]);
  const ranged = months.filter((month) => month.range);
  const stepped = { shape: "hvh", dash: "dash" };
  const traces = [
    guide("Control limits", x, limit(0), stepped, { legendgroup: "limits" }),
    guide("", x, limit(1), stepped, { legendgroup: "limits", showlegend: false }),
    ...level("Whole period", centre, {}),
    ...level("Target", target, { color: GREEN, dash: "dot", width: 2 }),
    ...level("Minimum", minimum, { color: VERMILION, dash: "dashdot", width: 2 }),
    {
      name: "Could be anywhere here", type: "bar", width: 6 * DAY_MS, showlegend: ranged.length > 0,
      x: ranged.map((month) => month.month),
      base: ranged.map((month) => month.range[0]),
      y: ranged.map((month) => month.range[1] - month.range[0]),
      marker: { color: ranged.map((month) => `${month.signal ? VERMILION : BLUE}88`) },
      ...interactive(ranged),
    },
    {
      name: "Month", x, y: months.map((month) => month.value), mode: "lines+markers",
      line: { color: BLUE, width: 2 },
      marker: {
        size: months.map((month) => (month.signal ? 13 : 7)),
        color: months.map((month) => (month.signal ? VERMILION : BLUE)),
        symbol: months.map((month) => (month.signal ? "diamond" : "circle")),
        opacity: 1,
      },
      ...interactive(months),
    },
  ];
  const every = Math.ceil(x.length / 12);
  const ticks = { type: "date", tickformat: "%b %Y", tickvals: x.filter((_, index) => index % every === 0) };
  return [traces, { xaxis: axis({ title: "Month" }, ticks), yaxis: axis(y) }];
}

const BUILDERS = { scatter, fifths, funnel, trend };

for (const element of document.querySelectorAll("[data-chart]")) {
  const data = jsonIn(element.dataset.chart);
  await draw(element, ...BUILDERS[data.type](data));
  element.on("plotly_click", ({ points }) => points[0].customdata && location.assign(points[0].customdata));
}

// Paper is narrower than the window, and Plotly does not notice by itself.
matchMedia("print").addEventListener("change", () => {
  for (const element of document.querySelectorAll("[data-chart]")) Plotly.relayout(element, { autosize: true });
});
