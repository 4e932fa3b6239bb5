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

/** @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.classList.toggle("dark", dark);
}

addEventListener("DOMContentLoaded", () => {
  const system = matchMedia("(prefers-color-scheme: dark)");
  setTheme(system.matches);
  system.onchange = () => {
    setTheme(system.matches);
    redraw();
  };
  byId("theme").onclick = () => {
    setTheme(!document.documentElement.classList.contains("dark"));
    redraw();
  };
  if (!embeddedRun) startDashboard();

  addEventListener("resize", redraw);
  redraw();
});
