// Charts. `chartCard` adds an empty container to the page, and `drawCharts` then puts a uPlot in it.

/**
 * @typedef {object} Line
 * @property {string} label
 * @property {string} tone the name of a colour in base.css
 * @property {number[]} x
 * @property {Column} y
 * @property {boolean} [dashed]
 * @property {boolean} [filled]
 *
 * @typedef {object} Chart
 * @property {string} title
 * @property {string} subtitle
 * @property {Line[]} lines
 * @property {(value: Figure) => string} format
 * @property {[number, number]} range of x
 * @property {Mark[]} [marks]
 * @property {{splits: number[], format: (x: number) => string}} [scale] the x axis, if that is not time
 * @property {(x: number) => void} [openPoint] shows the samples of the point at x
 *
 * @typedef {{plot: uPlot, chart: Chart, layoutKey: string, canvas: HTMLElement, legend: HTMLElement}} DrawnChart
 */

/** @type {Map<string, Chart>} */
const pendingCharts = new Map();
/** @type {Map<Element, DrawnChart>} */
const drawnCharts = new Map();
/** The lines that the user has hidden, by title and label. @type {Set<string>} */
const hiddenLines = new Set();
/** The time range that the user has zoomed in on. @type {[number, number] | null} */
let zoom = null;

const timeSteps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800].concat(
  [1, 2, 3, 6, 12, 24, 48, 168, 720, 2160].map((hours) => hours * 3600),
);

/** @param {string} kind */
function markTone(kind) {
  return { apply: "blue", breach: "bad", fault: "pink", gap: "warn", halt: "bad" }[kind] ?? "violet";
}

/** @param {number} i */
function nthTone(i) {
  const tones = ["blue", "teal", "violet", "orange", "pink", "olive"];
  return tones[i % tones.length];
}

/** @param {string} tone @returns {string} #rrggbb */
function color(tone) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${tone}`).trim();
}

/** @param {Chart} spec */
function chartCard(spec) {
  if (!spec.lines.some((line) => line.y.some((y) => y !== null))) {
    return card(spec.title, spec.subtitle, emptyMessage("Nothing was measured."));
  }
  pendingCharts.set(spec.title, spec);
  const subtitle = spec.openPoint ? `${spec.subtitle}; pick a point for its samples` : spec.subtitle;
  return card(spec.title, subtitle, html("div", { "data-chart": spec.title }));
}

function drawCharts() {
  for (const [container, { plot }] of drawnCharts) {
    if (container.isConnected) continue;
    plot.destroy();
    drawnCharts.delete(container);
  }
  for (const container of document.querySelectorAll("[data-chart]")) {
    const spec = pendingCharts.get(container.getAttribute("data-chart") ?? "");
    if (spec) drawChart(container, spec);
  }
  pendingCharts.clear();
}

/** @param {Element} container @param {Chart} spec */
function drawChart(container, spec) {
  const lines = spec.lines.filter((line) => line.y.length > 0);
  const layoutKey = JSON.stringify([container.clientWidth, color("text"), lines.map((line) => line.label)]);
  const data = uPlot.join(
    lines.map((line) => [line.x, hiddenLines.has(spec.title + line.label) ? line.y.map(() => null) : line.y]),
  );
  let drawn = drawnCharts.get(container);
  if (drawn?.layoutKey !== layoutKey) {
    const hadFocus = container.contains(document.activeElement);
    drawn?.plot.destroy();
    drawn = newChart(container, { ...spec, lines }, layoutKey);
    drawnCharts.set(container, drawn);
    if (hadFocus) drawn.canvas.focus({ preventScroll: true });
  }
  drawn.chart = { ...spec, lines };
  drawn.plot.setData(data);
  drawLegend(drawn);
}

/** @param {Element} container @param {Chart} spec @param {string} layoutKey */
function newChart(container, spec, layoutKey) {
  const enter = spec.openPoint ? " Enter shows a point's samples." : "";
  const label = `${spec.title}. The arrow keys move through its figures.${enter}`;
  const canvas = html("div", { tabindex: 0, role: "img", "aria-label": label, class: spec.openPoint && "pickable" });
  const legend = html("div", { class: "legend" });
  const drawn = /** @type {DrawnChart} */ ({ chart: spec, layoutKey, canvas, legend });
  container.replaceChildren(canvas, legend);
  drawn.plot = new uPlot(plotOptions(drawn, container.clientWidth), undefined, canvas);
  canvas.onkeydown = (event) => stepCursor(drawn.plot, event);
  if (spec.openPoint) listenForPicks(drawn);
  return drawn;
}

/** @param {DrawnChart} drawn @param {number} width @returns {uPlot.Options} */
function plotOptions(drawn, width) {
  const { scale, lines } = drawn.chart;
  // By default uPlot swallows a click during which the pointer has moved at all.
  const drag = { x: !scale, setScale: false, click: () => {} };
  return {
    width,
    height: scale ? 260 : 190,
    padding: [12, 20, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag, sync: scale ? undefined : { key: "time" } },
    scales: {
      x: { time: false, range: () => (!scale && zoom) || drawn.chart.range },
      y: { range: (_, min, max) => [Math.min(min ?? 0, 0), max > 0 ? max * 1.1 : 1] },
    },
    axes: plotAxes(drawn),
    series: [{}, ...lines.map(plotSeries)],
    hooks: {
      drawAxes: [(plot) => drawMarks(plot, drawn.chart.marks ?? [])],
      setCursor: [() => drawLegend(drawn)],
      setSelect: [zoomIn],
    },
  };
}

/** @param {DrawnChart} drawn @returns {uPlot.Axis[]} */
function plotAxes(drawn) {
  const { scale, format } = drawn.chart;
  const style = { stroke: color("faint"), font: "11px system-ui, sans-serif", ticks: { show: false } };
  const formatX = scale?.format ?? formatDuration;
  const splits = scale ? { splits: () => drawn.chart.scale?.splits ?? [] } : { incrs: timeSteps };
  return [
    { ...style, ...splits, size: 24, space: 64, grid: { show: false }, values: (_, xs) => xs.map(formatX) },
    {
      ...style,
      size: 58,
      grid: { stroke: color("border"), width: 1 },
      values: (_, ys) => ys.map((y) => (y ? format(y) : "0")),
    },
  ];
}

/** @param {Line} line @returns {uPlot.Series} */
function plotSeries(line) {
  const stroke = color(line.tone);
  /** A value between two gaps has no line, so it gets a dot. @type {uPlot.Series.Points.Filter} */
  const isolated = (plot, i) => {
    const ys = plot.data[i];
    const gap = (/** @type {number} */ at) => at < 0 || at >= ys.length || ys[at] === null;
    return [...ys.keys()].filter((at) => typeof ys[at] === "number" && gap(at - 1) && gap(at + 1));
  };
  return {
    stroke,
    width: line.dashed ? 1.25 : 1.75,
    dash: line.dashed ? [5, 4] : undefined,
    fill: line.filled ? `${stroke}1c` : undefined,
    points: { show: false, filter: isolated, size: 4, fill: stroke },
  };
}

/** @param {uPlot} plot @param {Mark[]} marks */
function drawMarks(plot, marks) {
  const { ctx, bbox } = plot;
  const px = devicePixelRatio;
  let labelEnd = 0;
  ctx.save();
  ctx.font = `${10 * px}px system-ui, sans-serif`;
  ctx.textAlign = "center";
  ctx.textBaseline = "bottom";
  for (const mark of marks) {
    const from = Math.max(plot.valToPos(mark.at_s, "x", true), bbox.left);
    const to = Math.min(plot.valToPos(mark.at_s + mark.for_s, "x", true), bbox.left + bbox.width + px);
    if (to < from) continue;
    const tone = color(markTone(mark.kind));
    ctx.fillStyle = `${tone}1c`;
    ctx.fillRect(from, bbox.top, to - from, bbox.height);
    ctx.fillStyle = tone;
    ctx.fillRect(from, bbox.top, px, bbox.height);
    if (from < labelEnd) continue;
    ctx.fillText(mark.kind, from, bbox.top);
    labelEnd = from + 40 * px;
  }
  ctx.restore();
}

/** Lists the lines, with their values at the cursor. @param {DrawnChart} drawn */
function drawLegend({ plot, chart: spec, canvas, legend }) {
  const at = plot.cursor.idx ?? -1;
  const x = plot.data[0]?.[at];
  const keys = spec.lines.map((line, i) => {
    const key = spec.title + line.label;
    const y = plot.data[i + 1]?.[at];
    return button(
      { "aria-pressed": String(!hiddenLines.has(key)) },
      () => hiddenLines.delete(key) || hiddenLines.add(key),
      html("i", { class: `${line.tone} ${line.dashed ? "dashed" : ""}` }),
      line.label,
      typeof y === "number" && html("b", {}, spec.format(y)),
    );
  });
  const zoomOut = () => {
    zoom = null;
    canvas.focus({ preventScroll: true }); // the button is about to go
  };
  render(legend, [
    ...keys,
    zoom && !spec.scale && button({ class: "blue" }, zoomOut, "Zoom out"),
    x !== undefined && html("span", {}, `at ${(spec.scale?.format ?? formatDuration)(x)}`),
  ]);
}
