// Behaviors as graphs. The steps stand in one column. An edge to the next one runs straight
// down; any other leaves to the right, under its label, and follows a lane to its target.

/** @typedef {{node: GraphNode, top: number, height: number, down?: Edge, aside: Edge[]}} Box */

/** In pixels, but for the numbers of characters. */
const sizes = { box: 240, line: 16, port: 22, gap: 38, label: 215, lane: 14, boxCharacters: 34, labelCharacters: 30 };

/** @param {string} text @param {number} most */
function clipped(text, most) {
  const characters = [...text];
  return characters.length > most ? `${characters.slice(0, most - 1).join("")}…` : text;
}

/** @param {Graph} graph @returns {Box[]} */
function stack({ nodes, edges }) {
  let top = 2;
  return nodes.map((node, i) => {
    const out = edges.filter((edge) => edge.from === node.id);
    const down = out.findLast((edge) => edge.to === nodes[i + 1]?.id);
    const aside = out.filter((edge) => edge !== down);
    const height = Math.max(14 + sizes.line * Math.max(node.label.length, 1), 24 + sizes.port * aside.length);
    const box = { node, top, height, down, aside };
    top += height + (down ? sizes.gap : sizes.gap / 2);
    return box;
  });
}

/** Gives each target the innermost lane that is free all along its edges. @param {Box[]} boxes */
function lanes(boxes) {
  const reaches = boxes.flatMap(({ node }, at) => {
    const sources = [...boxes.keys()].filter((i) => boxes[i].aside.some((edge) => edge.to === node.id));
    return sources.length
      ? [{ id: node.id, from: Math.min(at, ...sources), to: Math.max(at, ...sources), lane: -1 }]
      : [];
  });
  for (const reach of reaches.sort((a, b) => a.to - a.from - (b.to - b.from))) {
    const taken = reaches
      .filter((other) => other.from <= reach.to && reach.from <= other.to)
      .map((other) => other.lane);
    do reach.lane++;
    while (taken.includes(reach.lane));
  }
  return new Map(reaches.map(({ id, lane }) => [id, lane]));
}

/**
 * @param {Edge} edge
 * @param {number} busiest the count of the thickest edge
 * @param {{path: string, head: string, x: number, y: number}} at x and y are the label's
 */
function drawEdge(edge, busiest, { path, head, x, y }) {
  const failing = ["on_failure", "on_timeout", "fail"].includes(edge.kind);
  const tone = edge.count === 0 ? "unused" : failing ? "bad" : "blue";
  const traffic = edge.count === null ? "" : count(edge.count);
  return svg(
    "g",
    { class: `edge ${tone}` },
    svg("title", {}, `${edge.label || edge.kind}: ${traffic}`),
    svg("path", { d: path, class: "way", "stroke-width": (1 + 3 * Math.sqrt((edge.count ?? 0) / busiest)).toFixed(1) }),
    svg("path", { d: head, class: "head" }),
    svg(
      "text",
      { x, y },
      svg("tspan", { class: "traffic" }, traffic),
      ` ${clipped(edge.label, sizes.labelCharacters - traffic.length)}`,
    ),
  );
}

/** @param {Box} box */
function downward({ top, height }) {
  const [x, y] = [sizes.box / 4, top + height];
  return { path: `M${x} ${y}v${sizes.gap - 7}`, head: `M${x} ${y + sizes.gap}l-5 -9h10z`, x: x + 10, y: y + 21 };
}

/** @param {number} from y @param {number} to y @param {number} lane */
function sideways(from, to, lane) {
  const x = sizes.box + sizes.label + lane * sizes.lane;
  const bend = Math.sign(to - from) * 8;
  const path = `M${sizes.box} ${from}H${x - 8}q8 0 8 ${bend}V${to - bend}q0 ${bend} -8 ${bend}H${sizes.box + 8}`;
  return { path, head: `M${sizes.box + 1} ${to}l9 -5v10z`, x: sizes.box + 14, y: from - 5 };
}

/** @param {Box} box */
function drawBox({ node, top, height }) {
  const [name = node.kind, ...lines] = node.label;
  const traffic = node.count === null ? "" : count(node.count);
  return svg(
    "g",
    { class: `node ${node.kind} ${node.count === 0 ? "unused" : ""}`, transform: `translate(0 ${top})` },
    svg("title", {}, node.label.join(" · ")),
    svg("rect", { x: 1, width: sizes.box - 1, height, rx: node.kind === "step" ? 6 : 15 }),
    svg("text", { x: 12, y: 19, class: "name" }, clipped(name, sizes.boxCharacters - traffic.length - 4)),
    svg("text", { x: sizes.box - 12, y: 19, "text-anchor": "end" }, traffic),
    lines.map((line, i) => svg("text", { x: 12, y: 19 + (i + 1) * sizes.line }, clipped(line, sizes.boxCharacters))),
  );
}

/** @param {Graph} graph */
function drawGraph(graph) {
  const boxes = stack(graph);
  const laneOf = lanes(boxes);
  const topOf = new Map(boxes.map((box) => [box.node.id, box.top]));
  const busiest = Math.max(1, ...graph.edges.map((edge) => edge.count ?? 0));
  const edges = boxes.flatMap((box) => [
    box.down && drawEdge(box.down, busiest, downward(box)),
    ...box.aside.map((edge, i) => {
      const way = sideways(box.top + 36 + i * sizes.port, (topOf.get(edge.to) ?? 0) + 14, laneOf.get(edge.to) ?? 0);
      return drawEdge(edge, busiest, way);
    }),
  ]);
  // Edges share lanes, so those never taken go beneath the rest.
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
function behaviors(run) {
  const { report, graphs } = run;
  const m = report.metrics;
  const rows = byName(m.behavior, (b) => [
    figure(b.count),
    trouble(b.failed),
    ...[b.duration_ms, b.active_ms].flatMap((d) => [figure(d.p50, millis), figure(d.p99, millis)]),
  ]);
  const header = ["behavior", "count", "failed", "duration p50", "duration p99", "active p50", "active p99"];
  const outcomes = byName(m.outcome, (o) => [figure(o.total, number), figure(o.per_minute, number)]);
  const measures = byName(m.measure, (d) => [
    figure(d.count),
    ...[d.min, d.mean, d.p50, d.p95, d.p99, d.max].map((v) => figure(v, number)),
  ]);
  return [
    tableCard("Behaviors", "active time leaves out thinking and waiting", header, rows),
    grid(
      tableCard("Outcomes", "", ["outcome", "total", "per minute"], outcomes),
      tableCard("Measures", "", ["measure", "count", "min", "mean", "p50", "p95", "p99", "max"], measures),
    ),
    grid(coverage(run), pathsChart(run)),
    grid(...graphs.toSorted((a, b) => b.nodes.length - a.nodes.length).map(drawGraph)),
  ];
}
