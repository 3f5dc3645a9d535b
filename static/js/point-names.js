// Names a chart's points where there is room. Plotly itself would print one name over another.
//
// A trace asks for it with `meta.names`, a rank for each of its `text`. Higher ranks are placed
// first, and rank 2 is stressed. A name that finds no room is left to the hover label.

const SIZE = 11;
const HEIGHT = 14;
const POINT = 7;
const TRIES = 30;
const GAPS = [8, 22, 34, 48, 64, 82, 104, 130];
const TURNS = [0, 12, 6, 18, 3, 21, 9, 15, 1, 23, 11, 13, 5, 19, 7, 17, 2, 22, 10, 14, 4, 20, 8, 16].map((n) => (n * Math.PI) / 12);
const ruler = document.createElement("canvas").getContext("2d");

const box = (x, y, width, height) => ({ x, y, width, height });
const overlap = (a, b) => Math.abs(a.x - b.x) < (a.width + b.width) / 2 && Math.abs(a.y - b.y) < (a.height + b.height) / 2;

function pointsOf(element, area) {
  const [[left, right], [bottom, top]] = [element.layout.xaxis.range, element.layout.yaxis.range];
  return element.data.flatMap((trace) =>
    (trace.meta?.names ?? []).map((rank, at) => ({
      rank,
      name: trace.text[at],
      at: { x: trace.x[at], y: trace.y[at] },
      ...box(((trace.x[at] - left) / (right - left)) * area.width, ((top - trace.y[at]) / (top - bottom)) * area.height, 2 * POINT, 2 * POINT),
    })),
  );
}

// The line from a point to its name, as small boxes.
function leader(point, turn, gap) {
  const steps = Array.from({ length: Math.floor((gap - POINT) / 5) }, (_, step) => POINT + 3 + 5 * step);
  return steps.map((far) => box(point.x + far * Math.cos(turn), point.y - far * Math.sin(turn), 1, 1));
}

function place(point, area, points, taken) {
  const { nameWidth: width } = point;
  for (const gap of GAPS) {
    for (const turn of TURNS) {
      const [across, up] = [Math.cos(turn), Math.sin(turn)];
      const reach = gap + Math.min(width / 2 / Math.abs(across), HEIGHT / 2 / Math.abs(up));
      const name = box(point.x + reach * across, point.y - reach * up, width, HEIGHT);
      if (Math.abs(name.x - area.width / 2) > (area.width - width) / 2) continue;
      if (Math.abs(name.y - area.height / 2) > (area.height - HEIGHT) / 2) continue;
      // It must not stand so near to another point that it could be taken for that one's.
      const near = box(name.x, name.y, width + 20, HEIGHT + (gap === GAPS[0] ? 12 : 4));
      if (points.some((each) => each.at !== point.at && overlap(near, each))) continue;
      if (taken.some((each) => overlap(name, each.name) || each.line.some((step) => overlap(name, step)))) continue;
      const line = leader(point, turn, gap);
      if (!line.some((step) => taken.some((each) => overlap(step, each.name)))) return { point, name, line, gap };
    }
  }
}

function placeInTurn(named, area, points) {
  const placed = [];
  for (const point of named) {
    const found = place(point, area, points, placed);
    if (found) placed.push(found);
  }
  const length = placed.reduce((sum, each) => sum + each.gap, 0);
  return { placed, cost: length + 1000 * (named.length - placed.length) };
}

// Early names can shut later ones out. So those that fared worst go first in the next try.
function bestPlaces(named, area, points, tries) {
  let best = null;
  for (let turn = 0; turn < tries; turn++) {
    const tried = placeInTurn([...named].sort((a, b) => b.rank - a.rank || b.need - a.need), area, points);
    if (!best || tried.cost < best.cost) best = tried;
    for (const point of named) point.need += tried.placed.find((each) => each.point === point)?.gap ?? 300;
  }
  return best.placed;
}

export async function namePoints(element) {
  if (!element.data.some((trace) => trace.meta?.names)) return;
  await document.fonts.ready;
  const area = element.querySelector(".nsewdrag").getBoundingClientRect();
  const points = pointsOf(element, area);
  const named = points.filter((point) => point.name).map((point) => {
    const stressed = point.rank === 2;
    const text = stressed ? `▼ ${point.name}` : point.name;
    ruler.font = `${stressed ? 700 : 400} ${SIZE}px ${getComputedStyle(element).fontFamily}`;
    const neighbours = points.filter((each) => Math.hypot(each.x - point.x, each.y - point.y) < 45).length;
    return { ...point, stressed, text, nameWidth: ruler.measureText(text).width + 4, need: neighbours };
  });
  // In a crowd of hundreds, names with long lines would hide the points.
  const placed = named.length > 40
    ? bestPlaces(named.filter((point) => point.stressed || point.need < 8), area, points, 1)
    : bestPlaces(named, area, points, TRIES);
  const annotations = placed.map(({ point, name }) => ({
    ...point.at,
    text: point.text,
    ax: name.x - point.x,
    ay: name.y - point.y,
    borderpad: 0,
    bgcolor: "rgba(255, 255, 255, 0.75)",
    standoff: POINT - 2,
    arrowhead: 0,
    arrowwidth: 0.8,
    arrowcolor: "#66727d",
    font: { size: SIZE, ...(point.stressed && { weight: 700, color: "#a33d00" }) },
  }));
  await Plotly.relayout(element, { annotations });
}
