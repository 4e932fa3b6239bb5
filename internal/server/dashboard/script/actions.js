// A run's actions, routes and errors. Traffic "counted apart" is from shared clients, probes and pool checks.

const actionHeader = ["count", "rate/s", "errors", "p50", "p95", "p99", "max"];

/** The action whose charts are shown. */
let selectedAction = "";

/** @param {Distribution} d */
function percentileCells(d) {
  return [d.p50, d.p95, d.p99, d.max].map((ms) => numberCell(ms, formatMillis));
}

/** @param {Figures} f */
function actionCells(f) {
  return [
    numberCell(f.count),
    numberCell(f.per_second, formatNumber),
    errorCell(f.error_rate, formatPercent),
    ...percentileCells(f.latency_ms),
  ];
}

/** @param {Metrics} m @param {string} selected */
function actionTable(m, selected) {
  /** @param {Figures} f */
  const cells = (f) => [
    ...actionCells(f),
    numberCell(f.service_ms.p99, formatMillis),
    numberCell(f.lag_ms.p99, formatMillis),
    errorCell(f.interrupted),
    numberCell(f.skipped),
  ];
  const rows = Object.entries(m.action).map(([name, f]) => {
    const select = () => {
      selectedAction = name;
    };
    return [
      { content: button({ class: "pick", "aria-pressed": String(name === selected) }, select, name), sortKey: name },
      ...cells(f),
    ];
  });
  const header = ["action", ...actionHeader, "service p99", "lag p99", "interrupted", "skipped"];
  return tableCard("Actions", "times are latency; pick one for its charts", header, rows, ["(all)", ...cells(m)]);
}

/** @param {Run} run @param {string} name */
function actionCharts(run, name) {
  const series = run.timeline.actions[name] ?? { per_second: [], failed_per_second: [], p95_ms: [] };
  return grid(
    throughputChart(run, `${name}: throughput`, series),
    timeChart(run, `${name}: latency`, "to within 3.2%", formatMillis, [timeSeries(run, "p95", "blue", series.p95_ms)]),
    percentileChart(run, `${name}: distribution`, [
      ["this action", run.percentiles.actions[name] ?? []],
      ["all actions", run.percentiles.latency_ms],
    ]),
  );
}

/** Lists each action's routes together, the default route first. @param {Metrics} m */
function routeTable(m) {
  const routes = Object.entries(m.route).sort(([a], [b]) => Number(b === "default") - Number(a === "default"));
  const totals = routes.map(([route, f]) => ["(all)", route, ...actionCells(f)]);
  const parts = Object.keys(m.action).flatMap((name) =>
    routes.filter(([, f]) => name in f.action).map(([route, f]) => [name, route, ...actionCells(f.action[name])]),
  );
  return tableCard("Routes", "side by side", ["action", "route", ...actionHeader], [...totals, ...parts]);
}

/** @param {RunReport} report */
function forecastTable({ forecast }) {
  if (!forecast) return false;
  const rows = rowsByName(forecast.action, (f) => [
    ...(forecast.counted
      ? [numberCell(f.count, formatNumber), numberCell(f.actual_count), numberCell(f.off_by, formatSignedPercent)]
      : [numberCell(f.peak_per_second, formatNumber), numberCell(f.actual_per_second, formatNumber)]),
    ((forecast.counted ? f.count_basis : f.peak_basis) ?? "not known").replace("_", " "),
  ]);
  const header = forecast.counted ? ["forecast", "actual", "off by"] : ["forecast peak/s", "actual mean/s"];
  return tableCard("Forecast", forecast.caveat ?? "", ["action", ...header, "basis"], rows);
}

/** @param {Figure} share */
function formatSignedPercent(share) {
  return share === null ? formatPercent(null) : `${share > 0 ? "+" : ""}${(share * 100).toFixed(1)}%`;
}

/** @param {Run} run @returns {Child[]} */
function actionsView(run) {
  const m = run.report.metrics;
  const [busiest] = Object.keys(m.action).sort((a, b) => m.action[b].count - m.action[a].count);
  if (busiest === undefined) return [card("Actions", "", emptyMessage("This run has no actions."))];
  if (!Object.hasOwn(m.action, selectedAction) && m.count > 0) selectedAction = busiest;
  const apart = Object.entries(m.apart).flatMap(([owner, f]) =>
    rowsByName(f.action, (a) => [owner, ...actionCells(a)]),
  );
  const timings = Object.entries(m.timing)
    .filter(([, d]) => d.max !== null)
    .map(([name, d]) => [name.replace(/_ms$/, ""), ...percentileCells(d)]);
  return [
    actionTable(m, selectedAction),
    m.count > 0 && actionCharts(run, selectedAction),
    forecastTable(run.report),
    routeTable(m),
    tableCard("Counted apart", "in no other figure", ["action", "for", ...actionHeader], apart),
    tableCard("Provider timings", "", ["timing", "p50", "p95", "p99", "max"], timings),
  ];
}

/** @param {RunReport} report */
function problemTable({ problems }) {
  const rows = problems.map((p) => [
    p.kind.startsWith("generator_") ? `${p.kind} (caused by simload itself)` : p.kind,
    errorCell(p.count),
    p.actions.join(", "),
    { content: html("code", {}, p.message), sortKey: p.message },
  ]);
  const header = ["kind", "count", "in", "sample"];
  return (
    tableCard("Kinds of error", "secrets are masked", header, rows) ||
    card("Kinds of error", "", emptyMessage("No action has failed."))
  );
}

/** @param {Run} run @returns {Child[]} */
function errorsView({ report }) {
  const { sessions, population } = report.metrics;
  const failures = Object.entries(sessions.failures)
    .sort(([, a], [, b]) => b - a)
    .map(([reason, n]) => [reason, errorCell(n)]);
  /** @param {{sessions: Sessions}} of */
  const cells = ({ sessions: s }) => [
    numberCell(s.started),
    numberCell(s.completed),
    ...[s.failed, s.interrupted, s.dropped, s.missed, s.failed_starts, s.timed_out_waits, s.missed_ticks].map((n) =>
      errorCell(n),
    ),
    errorCell(s.shortfall, formatPercent),
  ];
  const header = ["population", "started", "completed", "failed", "interrupted", "dropped", "missed"];
  header.push("failed starts", "waits timed out", "ticks missed", "shortfall");
  return [
    problemTable(report),
    tableCard("Why sessions failed", "", ["reason", "sessions"], failures),
    tableCard("Sessions", "", header, rowsByName(population, cells), ["(all)", ...cells(report.metrics)]),
  ];
}
