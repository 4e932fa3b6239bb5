// Starts the report if the page carries a run, and the dashboard if not.

/** @type {Run | null} */
const carried = JSON.parse(document.getElementById("data")?.textContent ?? "null");

/** @returns {Record<string, (run: Run) => Child[]>} */
function runViews() {
  return { overview, actions, errors, behaviors };
}

/** A report is one long page, to search and to print. @param {Run} run */
function drawReport(run) {
  const views = Object.entries(runViews());
  const links = views.map(([name]) => html("a", { href: `#${name}` }, name));
  const parts = views.map(([name, draw], i) =>
    html("section", { id: name }, i ? html("h2", {}, name) : verdict(run), draw(run)),
  );
  show(byId("views"), links);
  show(byId("run"), parts);
}

function redraw() {
  if (carried) drawReport(carried);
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
  if (!carried) startDashboard();

  addEventListener("resize", redraw);
  redraw();
});
