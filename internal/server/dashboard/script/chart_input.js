// What the pointer and the keys do to a chart: zoom, move its cursor, and pick a point.

/** In pixels. A shorter drag is a click. */
const minDrag = 5;

/** @param {uPlot} plot */
function zoomIn(plot) {
  const { left, width } = plot.select;
  if (width < minDrag) return;
  if (plot.cursor.event) zoom = [plot.posToVal(left, "x"), plot.posToVal(left + width, "x")];
  plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
  requestAnimationFrame(redraw);
}

/** Moves the cursor among the points that are in view. @param {uPlot} plot @param {KeyboardEvent} event */
function stepCursor(plot, event) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const xs = plot.data[0];
  const { min = 0, max = 0 } = plot.scales.x;
  const inView = [...xs.keys()].filter((i) => xs[i] >= min && xs[i] <= max);
  if (inView.length === 0) return;
  const from = inView.indexOf(plot.cursor.idx ?? -1);
  const to = Math.min(Math.max(from + step * (event.shiftKey ? 10 : 1), 0), inView.length - 1);
  moveCursor(plot, inView[to]);
}

/** @param {uPlot} plot @param {number} i the index of a point */
function moveCursor(plot, i) {
  plot.setCursor({ left: plot.valToPos(plot.data[0][i], "x"), top: 1 });
}

/**
 * Returns the index of the point that a click means. A long run has more points than pixels, and the click is then for
 * the peak of the last line nearby, which is that of the maximum or of the failures.
 * @param {uPlot} plot @param {number} left in pixels
 */
function peakNear(plot, left) {
  const [xs, ys] = [plot.data[0], plot.data[plot.data.length - 1]];
  const nearby = [...xs.keys()].filter((i) => Math.abs(plot.valToPos(xs[i], "x") - left) < minDrag);
  return nearby.reduce((peak, i) => ((ys[i] ?? 0) > (ys[peak] ?? 0) ? i : peak), plot.posToIdx(left));
}

/** A point is picked by a click that is no drag, or by Enter while the cursor is on it. @param {DrawnChart} drawn */
function listenForPicks(drawn) {
  const { plot, canvas } = drawn;
  /** @param {number} i */
  const pick = (i) => drawn.chart.openPoint?.(plot.data[0][i]);
  let pressedAt = 0;
  plot.over.addEventListener("mousedown", (event) => {
    pressedAt = event.clientX;
  });
  plot.over.addEventListener("click", ({ clientX }) => {
    if (Math.abs(clientX - pressedAt) >= minDrag) return;
    const i = peakNear(plot, clientX - plot.over.getBoundingClientRect().left);
    moveCursor(plot, i);
    pick(i);
  });
  canvas.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && typeof plot.cursor.idx === "number") pick(plot.cursor.idx);
  });
}
