// Draws each <figure data-plot> from the JSON inside it, which src/report/html_plot.c writes. Needs Chart.js 3.
// Text from the data reaches the page only through textContent and the canvas.
"use strict";

const root = document.documentElement;
const colour = (name) => getComputedStyle(root).getPropertyValue(`--${name}`).trim();
const digits = (value, most) => value.toLocaleString("en-US", { maximumSignificantDigits: most });

// Each look differs from the others in more than its colour.
const LOOKS = {
  main: { colour: "main", dash: [], point: "circle" },
  second: { colour: "second", dash: [6, 3], point: "triangle" },
  third: { colour: "third", dash: [2, 2], point: "rectRot" },
  quiet: { colour: "quiet", dash: [9, 3, 2, 3], point: "rect" },
  good: { colour: "good", point: "circle" },
  bad: { colour: "bad", point: "crossRot" },
  striped: { colour: "bad", fill: "stripes" },
  hollow: { colour: "second", fill: "none" },
};

const isAlone = ({ dataset: { data }, dataIndex: i }) => data[i - 1]?.y == null && data[i + 1]?.y == null;

function radiusOf({ chart, raw }) {
  const largest = Math.max(...chart.data.datasets.flatMap(({ data }) => data.map(({ point }) => point[3]?.size ?? 0)));
  const size = raw?.point[3].size ?? null;
  return largest && size !== null ? Math.max(3, 18 * Math.sqrt(size / largest)) : 6;
}

const SHAPES = {
  steps: () => ({ showLine: true, stepped: "after", pointRadius: 0 }),
  line: () => ({ showLine: true, pointRadius: (context) => (isAlone(context) ? 2.5 : 0) }),
  joined: () => ({ showLine: true, pointRadius: 3.5 }),
  dots: () => ({ pointRadius: 3.5, borderWidth: 0 }),
  marks: () => ({ pointRadius: 5, pointHoverRadius: 7, order: -1 }),
  cloud: (look) => ({ pointRadius: look.point === "circle" ? 2.5 : 3.5, borderWidth: 0, backgroundColor: `${colour(look.colour)}90` }),
  bubbles: (look) => ({ pointRadius: radiusOf, pointHoverRadius: radiusOf, borderWidth: 1.5, clip: 24, backgroundColor: `${colour(look.colour)}70` }),
  bars: (look) => ({ type: "bar", backgroundColor: fillOf(look), borderWidth: 1, borderSkipped: false, barPercentage: 0.85, categoryPercentage: 1 }),
};

function fillOf(look) {
  if (look.fill === "none") return `${colour(look.colour)}22`;
  if (look.fill !== "stripes") return colour(look.colour);
  const tile = Object.assign(document.createElement("canvas"), { width: 1, height: 4 }).getContext("2d");
  tile.fillStyle = colour(look.colour);
  tile.fillRect(0, 0, 1, 2);
  return tile.createPattern(tile.canvas, "repeat");
}

// Axes. Each has `place`, from a value to where it is drawn, `show`, from a value to words, and Chart.js's `scale`.

const showMs = (ms) => (ms >= 1000 ? `${digits(ms / 1000, 4)} s` : ms ? `${digits(ms, 4)} ms` : "0");
const showShare = (share) => (share === 1 ? "max" : share ? `p${+(100 * share).toFixed(Math.max(0, Math.ceil(nines(share))))}` : "min");
const nines = (share) => -Math.log10(1 - share);
const roundUp = (least) => [1, 2, 5, 10].map((m) => m * 10 ** Math.floor(Math.log10(least))).find((m) => m >= least);
const multiplesOf = (step, max) => Array.from({ length: Math.floor(max / step) + 1 }, (_, i) => i * step);
const ticksAt = (values) => (scale) => (scale.ticks = values(scale).map((value) => ({ value })));

// Each further nine takes the same room. The maximum has no place on such an axis, so it stands just past the end.
function percentileAxis({ max }, values) {
  const last = Math.max(nines(max), ...values.filter((share) => share < 1).map(nines));
  const end = last + Math.max(0.15, last / 10);
  const place = (share) => (share < 1 ? nines(share) : end);
  const shares = [0, 0.5, ...Array.from({ length: Math.floor(last + 1e-6) }, (_, i) => 1 - 10 ** -(i + 1)), 1];
  const labels = new Map(shares.map((share) => [place(share), showShare(share)]));
  const fitting = ({ chart }) => {
    const width = (chart.width - 70) / end;
    const kept = [];
    for (const at of [...labels.keys()].reverse()) {
      const next = kept[kept.length - 1];
      if (next === undefined || (next - at) * width > 3.5 * (labels.get(at) + labels.get(next)).length + 4) kept.push(at);
    }
    return kept.reverse();
  };
  const ticks = { autoSkip: false, callback: (at) => labels.get(at) };
  return { place, show: showShare, scale: { min: 0, max: end, afterBuildTicks: ticksAt(fitting), ticks } };
}

function logScale(low, high, show) {
  const multiples = high / low > 300 ? [1] : [1, 3];
  const steps = [];
  for (let power = Math.floor(Math.log10(low)); power <= Math.ceil(Math.log10(high)); power++)
    steps.push(...multiples.map((multiple) => multiple * 10 ** power));
  const min = Math.max(...steps.filter((step) => step <= low));
  const max = high * (high / min) ** 0.08;
  const afterBuildTicks = ticksAt(() => steps.filter((step) => step >= min && step <= max));
  return { type: "logarithmic", min, max, afterBuildTicks, ticks: { callback: show } };
}

function linearScale(high, show, isWhole = false) {
  const max = (high || 1) * 1.06;
  const step = Math.max(roundUp(max / 7), isWhole ? 1 : 0);
  return { min: 0, max, afterBuildTicks: ticksAt(() => multiplesOf(step, max)), ticks: { callback: show } };
}

// Logarithmic where a few long waits would flatten all the others.
function msAxis(_, values) {
  const sorted = values.filter((ms) => ms > 0).sort((a, b) => a - b);
  const high = sorted[sorted.length - 1];
  const low = Math.max(sorted[0], high / 1e5);
  if (high > 25 * sorted[Math.floor(sorted.length / 4)])
    return { place: (ms) => Math.max(ms, low), show: showMs, scale: logScale(low, high, showMs), isLog: true };
  return { show: showMs, scale: linearScale(high, showMs) };
}

function secondsAxis({ max }) {
  const [size, unit] = max > 7200 ? [3600, "h"] : max > 300 ? [60, "min"] : [1, "s"];
  const show = (seconds) => `${digits(seconds / size, 4)} ${unit}`;
  const round = ({ chart }) => multiplesOf(size * roundUp(((max / size) * 90) / Math.max(chart.width, 200)), max);
  return { show, scale: { min: 0, max, offset: false, afterBuildTicks: ticksAt(round), ticks: { callback: show } } };
}

function countAxis(_, values) {
  const show = (count) => digits(count, 12);
  return { show, scale: linearScale(Math.max(0, ...values), show, values.every(Number.isInteger)) };
}

function shareAxis(_, values) {
  const show = (share) => `${digits(100 * share, 3)}%`;
  return { show, scale: linearScale(Math.max(...values) || 0.01, show) };
}

// Scores often lie close together, so this axis need not start at 0.
function scoreAxis(_, values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const step = roundUp(Math.max(high - low, 0.01) / 7);
  const [min, max] = [Math.floor(low / step - 0.01) * step, high + step / 3];
  const show = (score) => digits(score, 3);
  return { show, scale: { min: Math.max(0, min), max, afterBuildTicks: ticksAt(() => multiplesOf(step, max).filter((at) => at > min - step / 2)), ticks: { callback: show } } };
}

// A long search doubles its load many times, so its steps would crowd at the left of a linear axis.
function loadAxis(spec, values) {
  const axis = countAxis(spec, values);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return high < 100 * low ? axis : { ...axis, scale: logScale(low, high, axis.show), isLog: true };
}

const AXES = { percentile: percentileAxis, ms: msAxis, seconds: secondsAxis, count: countAxis, share: shareAxis, score: scoreAxis, load: loadAxis };

function stackHeights({ layers }) {
  const bars = layers.filter(({ shape }) => shape === "bars");
  return bars[0]?.points.map((_, i) => bars.reduce((sum, { points }) => sum + points[i][1], 0)) ?? [];
}

const bubblesOf = ({ layers }) => layers.filter(({ shape }) => shape === "bubbles").flatMap(({ points }) => points.map((point) => point[3]));

function axisOf(spec, name) {
  const index = name === "x" ? 0 : 1;
  const values = spec.layers.flatMap((layer) => layer.points?.map((point) => point[index]) ?? layer[name]);
  if (name === "y") values.push(...stackHeights(spec), ...bubblesOf(spec).flatMap(({ low, high }) => [low, high]));
  const axis = { place: (value) => value, ...AXES[spec[name].unit](spec[name], values.filter((value) => value !== null)) };
  const { title } = spec[name];
  axis.scale = {
    type: "linear",
    ...axis.scale,
    title: { display: title !== null, text: `${title}${axis.isLog ? ", logarithmic" : ""}` },
    grid: { color: colour("grid"), drawBorder: false, drawTicks: false, offset: false },
    ticks: { maxRotation: 0, padding: 8, ...axis.scale.ticks },
  };
  return axis;
}

// Guides: the layers that are not series.

function stroke(pen, name, dash, ...path) {
  Object.assign(pen, { strokeStyle: colour(name), lineWidth: 1.5 });
  pen.setLineDash(dash);
  pen.beginPath();
  for (const [x, y] of path) pen.lineTo(x, y);
  pen.stroke();
}

function diamond(pen, x, y, size) {
  pen.fillStyle = colour("ink");
  pen.beginPath();
  for (const [dx, dy] of [[-1, 0], [0, -1], [1, 0], [0, 1]]) pen.lineTo(x + dx * size, y + dy * size);
  pen.fill();
}

const GUIDES = {
  zone(pen, { right, top, bottom }, x) {
    pen.fillStyle = `${colour("bad")}18`;
    pen.fillRect(x, top, right - x, bottom - top);
    stroke(pen, "bad", [], [x, top], [x, bottom]);
  },
  bound(pen, { left, right }, x, y) {
    stroke(pen, "ink", [2, 3], [left, y], [right, y]);
    if (x !== null) diamond(pen, x, y, 6);
  },
  divider: (pen, { top, bottom }, x) => stroke(pen, "good", [], [x, top], [x, bottom]),
};

function guidesPlugin(layers, x, y) {
  const draw = (chart, wanted) => {
    for (const layer of layers.filter(({ shape }) => shape in GUIDES && wanted(shape))) {
      const at = (axis, name) => (layer[name] === null ? null : chart.scales[name].getPixelForValue(axis.place(layer[name])));
      chart.ctx.save();
      GUIDES[layer.shape](chart.ctx, chart.chartArea, at(x, "x"), at(y, "y"));
      chart.ctx.restore();
    }
  };
  return {
    id: "guides",
    beforeDatasetsDraw: (chart) => draw(chart, (shape) => shape === "zone"),
    afterDatasetsDraw: (chart) => draw(chart, (shape) => shape !== "zone"),
  };
}

// Gives each bubble its interval and its label. A label that would cover another moves aside.
const bubblesPlugin = {
  id: "bubbles",
  afterDatasetsDraw(chart) {
    const { ctx: pen, scales } = chart;
    const taken = [];
    pen.save();
    chart.data.datasets.forEach(({ data, look }, index) =>
      chart.getDatasetMeta(index).data.forEach(({ x, y, options }, i) => {
        const bubble = data[i].point[3];
        if (!bubble) return;
        stroke(pen, look.colour, [], [x, scales.y.getPixelForValue(bubble.low)], [x, scales.y.getPixelForValue(bubble.high)]);
        let left = x + options.radius + 3;
        while (taken.some(([atX, atY]) => Math.abs(atX - left) < 18 && Math.abs(atY - y) < 12)) left += 6;
        taken.push([left, y]);
        Object.assign(pen, { fillStyle: colour("ink"), textBaseline: "middle", font: `600 12px ${Chart.defaults.font.family}` });
        pen.fillText(bubble.label, left, y);
      }),
    );
    pen.restore();
  },
};

function swatchOf(layer) {
  const pen = Object.assign(document.createElement("canvas"), { width: 48, height: 24 }).getContext("2d");
  const look = LOOKS[layer.look];
  pen.scale(2, 2);
  if (layer.shape in GUIDES) {
    const x = layer.x === null ? null : layer.shape === "zone" ? 1 : 12;
    GUIDES[layer.shape](pen, { left: 0, right: 24, top: 0, bottom: 12 }, x, 6);
    return pen.canvas;
  }
  const style = SHAPES[layer.shape](look);
  Object.assign(pen, { strokeStyle: colour(look.colour), fillStyle: style.backgroundColor ?? colour(look.colour) });
  if (style.showLine) stroke(pen, look.colour, look.dash, [0, 6], [24, 6]);
  else if (style.type === "bar") for (const paint of ["fillRect", "strokeRect"]) pen[paint](6.5, 0.5, 11, 11);
  else Chart.helpers.drawPoint(pen, { pointStyle: look.point, radius: 4.5, borderWidth: 1 }, 12, 6);
  return pen.canvas;
}

function legendOf(layers, isLog) {
  const legend = Object.assign(document.createElement("ul"), { className: "legend" });
  for (const layer of layers) legend.appendChild(document.createElement("li")).append(swatchOf(layer), layer.label ?? "");
  if (isLog) legend.appendChild(document.createElement("li")).append("Logarithmic scale");
  return legend;
}

function datasetOf(layer, x, y, leastBar) {
  const look = LOOKS[layer.look];
  const height = (value) => (layer.shape === "bars" ? Math.max(value, leastBar) : y.place(value));
  return {
    label: layer.label ?? "",
    look,
    data: layer.points.map((point) => ({ x: x.place(point[0]), y: point[1] === null ? null : height(point[1]), point })),
    borderColor: colour(look.colour),
    backgroundColor: colour(look.colour),
    borderDash: look.dash,
    borderWidth: 2,
    borderJoinStyle: "round",
    pointStyle: look.point,
    clip: 8,
    ...SHAPES[layer.shape](look),
  };
}

function draw(figure) {
  const spec = JSON.parse(figure.querySelector("script").textContent);
  const [x, y] = [axisOf(spec, "x"), axisOf(spec, "y")];
  const series = spec.layers.filter((layer) => layer.points);
  const canvas = figure.querySelector(".plot canvas");
  Chart.getChart(canvas)?.destroy();
  figure.querySelector(".legend")?.remove();
  canvas.parentNode.before(legendOf(spec.layers, y.isLog));

  // One failure must show beside a bar of thousands. The tooltip gives the true count.
  const leastBar = Math.max(0, ...stackHeights(spec)) / 35;
  x.scale.stacked = y.scale.stacked = leastBar > 0;
  y.scale.afterFit = (scale) => (scale.width = Math.max(scale.width, 62)); // So that plots of one time line up.
  const callbacks = {
    title: ([item]) => (item ? `${x.show(item.raw.point[0])} ${spec.x.title ?? ""}` : ""),
    label: ({ dataset, raw: { point } }) => `${dataset.label}: ${y.show(point[1])} ${point[2] ?? ""}`,
  };
  new Chart(canvas, {
    type: "scatter",
    data: { datasets: series.map((layer) => datasetOf(layer, x, y, leastBar)) },
    plugins: [guidesPlugin(spec.layers, x, y), bubblesPlugin],
    options: {
      animation: false,
      maintainAspectRatio: false,
      devicePixelRatio: Math.max(2, window.devicePixelRatio),
      layout: { padding: { top: 6, right: bubblesOf(spec).length ? 36 : 14 } },
      interaction: { mode: "nearest", axis: spec.x.unit === "seconds" ? "x" : "xy", intersect: false },
      scales: { x: x.scale, y: y.scale },
      plugins: { legend: { display: false }, tooltip: { callbacks, filter: ({ raw }) => raw.y !== null, displayColors: false } },
    },
  });
}

function drawAll() {
  root.classList.add("drawn");
  Chart.defaults.color = colour("soft");
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  document.querySelectorAll("figure[data-plot]").forEach(draw);
}

// A canvas keeps the size and the colours that it was drawn with, so paper gets its own.
function setPrinting(isPrinting) {
  root.classList.toggle("printing", isPrinting);
  for (const details of document.querySelectorAll("details")) details.open = isPrinting;
  drawAll();
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
drawAll();
