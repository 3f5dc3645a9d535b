// Q and the kind of view over a procedure, with its marks. A click seeks; a drag chooses a span.

import { draw } from "./charts.js";
import { clock } from "./clock.js";

// Fixed, so that the playhead can be placed without asking Plotly to redraw.
const MARGIN = { l: 150, r: 16, t: 24, b: 40 };
const TICK_STEPS_S = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800];
const NARROW_PX = 576;
const LEAST_DRAG_PX = 5;
const NO_Q = { parked: "Parked", organ: "Another organ", outside: "Outside the body", frozen: "Frozen picture", missing: "Missing" };

function whyNoQ(timeline, index) {
  if (timeline.validity[index] !== "valid") return timeline.validity[index];
  if (timeline.other_organ[index] && !timeline.q_frame[index]) return "organ";
  if (timeline.parked[index]) return "parked";
  return timeline.in_body[index] ? null : "outside";
}

function band(start, end, colour, label, position) {
  return {
    type: "rect", xref: "x", yref: "paper", x0: start, x1: end, y0: 0, y1: 1, layer: "below",
    fillcolor: colour, line: { width: 0 },
    label: { text: label, textposition: position, font: { size: 11 } },
  };
}

export class Timeline {
  #root;
  #duration = 1;

  constructor(root, { onSeek, onSpan }) {
    this.#root = root;
    let down = null;
    root.addEventListener("pointerdown", (event) => {
      if (event.button === 0) down = event;
    });
    const dragged = (event) => Math.abs(event.clientX - down.clientX) >= LEAST_DRAG_PX;
    const span = (event) => [this.#timeAt(down), this.#timeAt(event)].sort((a, b) => a - b);
    addEventListener("pointermove", (event) => down && dragged(event) && this.showSpan(span(event)));
    addEventListener("pointercancel", () => (down = null));
    addEventListener("pointerup", (event) => {
      if (down && dragged(event)) onSpan(span(event));
      else if (down) onSeek(this.#timeAt(event));
      down = null;
    });
  }

  #timeAt(event) {
    const box = this.#root.getBoundingClientRect();
    const share = (event.clientX - box.left - MARGIN.l) / (box.width - MARGIN.l - MARGIN.r);
    return Math.min(Math.max(share, 0), 1) * this.#duration;
  }

  #length(seconds) {
    return `(100% - ${MARGIN.l + MARGIN.r}px) * ${seconds / this.#duration}`;
  }

  showTime(seconds) {
    this.#root.querySelector(".playhead").style.left = `calc(${MARGIN.l}px + ${this.#length(seconds)})`;
  }

  showSpan(span) {
    const element = this.#root.querySelector(".dragged");
    element.hidden = !span;
    if (!span) return;
    element.style.left = `calc(${MARGIN.l}px + ${this.#length(span[0])})`;
    element.style.width = `calc(${this.#length(span[1] - span[0])})`;
  }

  draw({ timeline, clusters, cluster_labels: labels, withdrawal, marks, polyp_suggestions: suggested,
    duration_s: duration, template, colours }) {
    this.#duration = duration;
    const { t_s: times } = timeline;
    const reasons = times.map((_, index) => whyNoQ(timeline, index));
    const absent = Object.keys(NO_Q).filter((reason) => reasons.includes(reason));
    const rows = [...labels, ...absent.map((reason) => NO_Q[reason])];
    const rowOf = reasons.map((reason, index) =>
      reason ? clusters.length + absent.indexOf(reason) : clusters.findIndex((each) => each.number === timeline.cluster[index]),
    );
    const line = (name, values, style) => {
      const y = values.map((value, index) => (reasons[index] ? null : value));
      const hovertext = y.map((value, index) => `${clock(times[index])} ${name}: ${value?.toFixed(2)}`);
      return { name, x: [...times, duration], y: [...y, y.at(-1)], mode: "lines",
        line: { shape: "hv", ...style }, hovertext, hoverinfo: "text" };
    };
    // One thick line broken into runs, which stays light for hours of video.
    const runs = { x: [], y: [] };
    rowOf.forEach((row, index) => {
      if (row !== rowOf[index - 1]) runs.x.push(times[index]), runs.y.push(row);
      if (row !== rowOf[index + 1]) runs.x.push(times[index + 1] ?? duration, null), runs.y.push(row, null);
    });
    const knowsChance = timeline.detection_chance.some((chance) => chance !== null);
    const traces = [
      line("Q of the picture", timeline.q_frame, { color: "#aab4bd", width: 1 }),
      line("Q over 10 s", timeline.q, { color: colours.q, width: 2.5 }),
      ...(knowsChance ? [line("Chance of detection", timeline.detection_chance, { color: "#000", width: 1.2, dash: "dot" })] : []),
      { ...runs, yaxis: "y2", mode: "lines", line: { color: colours.view, width: 9 }, showlegend: false, hoverinfo: "skip" },
    ];
    if (suggested.length) {
      traces.push({ name: "Possible polyp", x: suggested.map((each) => each.peak_s + 0.5), y: suggested.map(() => 0.08),
        mode: "markers", marker: { symbol: "diamond", size: 11, color: colours.polyp }, cliponaxis: false,
        hovertext: suggested.map((each) => `Possible polyp at ${clock(each.peak_s)}`), hoverinfo: "text" });
    }
    const shapes = marks
      .filter((mark) => mark.kind !== "withdrawal")
      .map((mark) => band(mark.start_s, mark.end_s, `${colours[mark.kind]}44`, mark.kind, "middle center"));
    for (const { start_s: start, end_s: end } of suggested) {
      shapes.push({ ...band(start, end, "#0000", "", "middle center"), line: { color: colours.polyp, width: 1.5, dash: "dot" } });
    }
    if (withdrawal.source !== "whole_recording") {
      shapes.unshift(band(withdrawal.start_s, withdrawal.end_s, `${colours.withdrawal}1c`, "withdrawal", "bottom left"));
    }
    const mostTicks = innerWidth < NARROW_PX ? 3 : 8;
    const step = TICK_STEPS_S.find((each) => duration / each <= mostTicks) ?? 3600;
    const tickvals = Array.from({ length: Math.floor(duration / step) + 1 }, (_, index) => index * step);
    const axis = (text, more) => ({ title: { text }, automargin: false, ...more });
    const layout = {
      template,
      margin: { ...MARGIN, autoexpand: false },
      shapes,
      xaxis: axis("Time (minutes:seconds)", { range: [0, duration], anchor: "y2", tickvals, ticktext: tickvals.map(clock) }),
      yaxis: axis(knowsChance ? "Q, and chance (0 to 1)" : "Q (0 poor, 1 good)", { range: [0, 1.04], domain: [0.52, 1] }),
      yaxis2: axis("", { range: [rows.length, -1], domain: [0, 0.48],
        tickvals: rows.map((_, index) => index), ticktext: rows, tickfont: { size: 11 } }),
    };
    return draw(this.#root.querySelector(".chart"), { data: traces, layout });
  }
}
