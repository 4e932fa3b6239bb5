// Starts the report if the page has an embedded run, and otherwise the dashboard.

/** @type {Run | null} */
const embeddedRun = JSON.parse(document.getElementById("data")?.textContent ?? "null");

/** @returns {Record<string, (run: Run) => Child[]>} */
function runViews() {
  return { overview: overviewView, actions: actionsView, errors: errorsView, behaviors: behaviorsView };
}

/** A report is one long page, so that it can be searched and printed. @param {Run} run */
function drawReport(run) {
  const views = Object.entries(runViews());
  const links = views.map(([name]) => html("a", { href: `#${name}` }, name));
  const parts = views.map(([name, draw], i) =>
    html("section", { id: name }, i ? html("h2", {}, name) : resultCard(run), draw(run)),
  );
  render(byId("views"), links);
  render(byId("run"), parts);
}

function redraw() {
  if (embeddedRun) drawReport(embeddedRun);
  else drawDashboard();
  drawCharts();
}

/**
 * A browser scrolls the element that gets the focus into the window, but not out from under the header or
 * the panel of samples.
 * @param {FocusEvent} event
 */
function uncoverFocus({ target }) {
  if (!(target instanceof Element) || !target.matches(":focus-visible")) return;
  const { top, bottom } = target.getBoundingClientRect();
  const margin = 8;
  const underHeader = byId("header").offsetHeight + margin - top;
  const underPanel = samplePanel ? bottom + margin - byId("samples").getBoundingClientRect().top : 0;
  if (underHeader > 0) scrollBy(0, -underHeader);
  else if (underPanel > 0) scrollBy(0, Math.min(underPanel, -underHeader));
}

addEventListener("DOMContentLoaded", () => {
  startTheme();
  if (!embeddedRun) startDashboard();
  byId("main").addEventListener("focusin", uncoverFocus);
  addEventListener("resize", redraw);
  matchMedia("print").onchange = redraw; // the paper has another width
  redraw();
});
