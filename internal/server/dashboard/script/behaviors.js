// Behaviors as graphs. The steps are boxes in one column. An edge to the next box goes straight down.
// Any other edge leaves to the right, under its label, and follows a vertical lane to its target.

/** @typedef {{node: GraphNode, top: number, height: number, downEdge?: Edge, sideEdges: Edge[]}} Box */

/** In pixels, except for the two counts of characters. port is the spacing of the edges that leave a box. */
const sizes = { box: 240, line: 16, port: 22, gap: 38, label: 215, lane: 14, boxCharacters: 34, labelCharacters: 30 };

/** @param {string} text @param {number} limit */
function truncate(text, limit) {
  const characters = [...text];
  return characters.length > limit ? `${characters.slice(0, limit - 1).join("")}…` : text;
}

/** @param {Graph} graph @returns {Box[]} */
function layOutBoxes({ nodes, edges }) {
  let top = 2;
  return nodes.map((node, i) => {
    const out = edges.filter((edge) => edge.from === node.id);
    const downEdge = out.findLast((edge) => edge.to === nodes[i + 1]?.id);
    const sideEdges = out.filter((edge) => edge !== downEdge);
    const height = Math.max(14 + sizes.line * Math.max(node.label.length, 1), 24 + sizes.port * sideEdges.length);
    const box = { node, top, height, downEdge, sideEdges };
    top += height + (downEdge ? sizes.gap : sizes.gap / 2);
    return box;
  });
}

/** Gives each target box the innermost lane that is free over the range of its edges. @param {Box[]} boxes */
function assignLanes(boxes) {
  const ranges = boxes.flatMap(({ node }, at) => {
    const sources = [...boxes.keys()].filter((i) => boxes[i].sideEdges.some((edge) => edge.to === node.id));
    return sources.length
      ? [{ id: node.id, from: Math.min(at, ...sources), to: Math.max(at, ...sources), lane: -1 }]
      : [];
  });
  for (const range of ranges.sort((a, b) => a.to - a.from - (b.to - b.from))) {
    const taken = ranges.filter((other) => other.from <= range.to && range.from <= other.to).map((other) => other.lane);
    do range.lane++;
    while (taken.includes(range.lane));
  }
  return new Map(ranges.map(({ id, lane }) => [id, lane]));
}

/**
 * @param {Edge} edge
 * @param {number} busiest the count of the thickest edge
 * @param {{path: string, head: string, x: number, y: number}} at x and y position the label
 */
function drawEdge(edge, busiest, { path, head, x, y }) {
  const failing = ["on_failure", "on_timeout", "fail", "uncaught"].includes(edge.kind);
  const tone = edge.count === 0 ? "unused" : failing ? "bad" : edge.removed ? "faint" : "blue";
  const traffic = edge.count === null ? "" : formatCount(edge.count);
  return svg(
    "g",
    { class: `edge ${tone}` },
    svg("title", {}, `${edge.label || edge.kind}: ${traffic}`),
    svg("path", {
      d: path,
      class: "line",
      "stroke-width": (1 + 3 * Math.sqrt((edge.count ?? 0) / busiest)).toFixed(1),
    }),
    svg("path", { d: head, class: "head" }),
    svg(
      "text",
      { x, y },
      svg("tspan", { class: "traffic" }, traffic),
      ` ${truncate(edge.label, sizes.labelCharacters - traffic.length)}`,
    ),
  );
}

/** @param {Box} box */
function downwardPath({ top, height }) {
  const [x, y] = [sizes.box / 4, top + height];
  return { path: `M${x} ${y}v${sizes.gap - 7}`, head: `M${x} ${y + sizes.gap}l-5 -9h10z`, x: x + 10, y: y + 21 };
}

/** @param {number} from y @param {number} to y @param {number} lane */
function sidePath(from, to, lane) {
  const x = sizes.box + sizes.label + lane * sizes.lane;
  const bend = Math.sign(to - from) * 8;
  const path = `M${sizes.box} ${from}H${x - 8}q8 0 8 ${bend}V${to - bend}q0 ${bend} -8 ${bend}H${sizes.box + 8}`;
  return { path, head: `M${sizes.box + 1} ${to}l9 -5v10z`, x: sizes.box + 14, y: from - 5 };
}

/** @param {Box} box */
function drawBox({ node, top, height }) {
  const [name = node.kind, ...lines] = node.label;
  const traffic = node.count === null ? "" : formatCount(node.count);
  return svg(
    "g",
    { class: `node ${node.kind} ${node.count === 0 ? "unused" : ""}`, transform: `translate(0 ${top})` },
    svg("title", {}, node.label.join(" · ")),
    svg("rect", { x: 1, width: sizes.box - 1, height, rx: node.kind === "step" ? 6 : 15 }),
    svg("text", { x: 12, y: 19, class: "name" }, truncate(name, sizes.boxCharacters - traffic.length - 4)),
    svg("text", { x: sizes.box - 12, y: 19, "text-anchor": "end" }, traffic),
    lines.map((line, i) => svg("text", { x: 12, y: 19 + (i + 1) * sizes.line }, truncate(line, sizes.boxCharacters))),
  );
}

/** @param {Graph} graph */
function drawGraph(graph) {
  const boxes = layOutBoxes(graph);
  const laneOf = assignLanes(boxes);
  const topOf = new Map(boxes.map((box) => [box.node.id, box.top]));
  const busiest = Math.max(1, ...graph.edges.map((edge) => edge.count ?? 0));
  const edges = boxes.flatMap((box) => [
    box.downEdge && drawEdge(box.downEdge, busiest, downwardPath(box)),
    ...box.sideEdges.map((edge, i) => {
      const path = sidePath(box.top + 36 + i * sizes.port, (topOf.get(edge.to) ?? 0) + 14, laneOf.get(edge.to) ?? 0);
      return drawEdge(edge, busiest, path);
    }),
  ]);
  // Edges share lanes, so draw those that were never taken beneath the rest.
  const unused = (/** @type {Child} */ edge) => Number(edge instanceof Element && edge.classList.contains("unused"));
  edges.sort((a, b) => unused(b) - unused(a));
  const width = sizes.box + sizes.label + Math.max(0, ...laneOf.values()) * sizes.lane + 6;
  const height = Math.max(0, ...boxes.map((box) => box.top + box.height)) + 2;
  const drawing = svg("svg", { class: "graph", width, height }, edges, boxes.map(drawBox));
  return card(
    `behavior.${graph.behavior}`,
    graph.edges.some((edge) => edge.count === 0) ? "a dashed edge was never taken" : "",
    html("div", { class: "scroll", tabindex: 0 }, drawing),
  );
}

/** @param {Run} run @returns {Child[]} */
function behaviorsView(run) {
  const { report, graphs } = run;
  const m = report.metrics;
  const rows = rowsByName(m.behavior, (b) => [
    numberCell(b.count),
    errorCell(b.failed),
    ...[b.duration_ms, b.active_ms].flatMap((d) => [numberCell(d.p50, formatMillis), numberCell(d.p99, formatMillis)]),
  ]);
  const header = ["behavior", "count", "failed", "duration p50", "duration p99", "active p50", "active p99"];
  const outcomes = rowsByName(m.outcome, (o) => [
    numberCell(o.total, formatNumber),
    numberCell(o.per_minute, formatNumber),
  ]);
  const measures = rowsByName(m.measure, (d) => [
    numberCell(d.count),
    ...[d.min, d.mean, d.p50, d.p95, d.p99, d.max].map((v) => numberCell(v, formatNumber)),
  ]);
  return [
    tableCard("Behaviors", "active time leaves out thinking and waiting", header, rows),
    grid(
      tableCard("Outcomes", "", ["outcome", "total", "per minute"], outcomes),
      tableCard("Measures", "", ["measure", "count", "min", "mean", "p50", "p95", "p99", "max"], measures),
    ),
    grid(coverageCard(run), pathsChart(run)),
    grid(...graphs.toSorted((a, b) => b.nodes.length - a.nodes.length).map(drawGraph)),
  ];
}
