// A run's actions, routes and errors.

const actionHeader = ["count", "rate/s", "errors", "p50", "p95", "p99", "max"];

/** The action whose charts the reader asked for. */
let pickedAction = "";

/** @param {Distribution} d */
function spreadCells(d) {
  return [d.p50, d.p95, d.p99, d.max].map((ms) => figure(ms, millis));
}

/** @param {Figures} f */
function actionCells(f) {
  return [figure(f.count), figure(f.per_second, number), trouble(f.error_rate, percent), ...spreadCells(f.latency_ms)];
}

/** @param {Metrics} m @param {string} picked */
function actionTable(m, picked) {
  /** @param {Figures} f */
  const cells = (f) => [
    ...actionCells(f),
    figure(f.service_ms.p99, millis),
    figure(f.lag_ms.p99, millis),
    trouble(f.interrupted),
    figure(f.skipped),
  ];
  const rows = Object.entries(m.action).map(([name, f]) => {
    const pick = () => {
      pickedAction = name;
    };
    return [
      { shown: button({ class: "pick", "aria-pressed": String(name === picked) }, pick, name), order: name },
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
    timeChart(run, `${name}: latency`, "to within 3.2%", millis, [overTime(run, "p95", "blue", series.p95_ms)]),
    percentileChart(run, `${name}: distribution`, [
      ["this action", run.percentiles.actions[name] ?? []],
      ["all actions", run.percentiles.latency_ms],
    ]),
  );
}

/** Each action's routes are next to each other, the default first. @param {Metrics} m */
function routeTable(m) {
  const routes = Object.entries(m.route).sort(([a], [b]) => Number(b === "default") - Number(a === "default"));
  const wholes = routes.map(([route, f]) => ["(all)", route, ...actionCells(f)]);
  const parts = Object.keys(m.action).flatMap((name) =>
    routes.filter(([, f]) => name in f.action).map(([route, f]) => [name, route, ...actionCells(f.action[name])]),
  );
  return tableCard("Routes", "side by side", ["action", "route", ...actionHeader], [...wholes, ...parts]);
}

/** @param {RunReport} report */
function forecastTable({ forecast }) {
  if (!forecast) return false;
  const rows = byName(forecast.action, (f) => [
    ...(forecast.counted
      ? [figure(f.count, number), figure(f.actual_count), figure(f.off_by, signedPercent)]
      : [figure(f.peak_per_second, number), figure(f.actual_per_second, number)]),
    ((forecast.counted ? f.count_basis : f.peak_basis) ?? "not known").replace("_", " "),
  ]);
  const header = forecast.counted ? ["forecast", "actual", "off by"] : ["forecast peak/s", "actual mean/s"];
  return tableCard("Forecast", forecast.caveat ?? "", ["action", ...header, "basis"], rows);
}

/** @param {Figure} share */
function signedPercent(share) {
  return share === null ? percent(null) : `${share > 0 ? "+" : ""}${(share * 100).toFixed(1)}%`;
}

/** @param {Run} run @returns {Child[]} */
function actions(run) {
  const m = run.report.metrics;
  const [busiest] = Object.keys(m.action).sort((a, b) => m.action[b].count - m.action[a].count);
  if (busiest === undefined) return [card("Actions", "", empty("This run has no actions."))];
  if (!Object.hasOwn(m.action, pickedAction) && m.count > 0) pickedAction = busiest;
  const apart = Object.entries(m.apart).flatMap(([owner, f]) => byName(f.action, (a) => [owner, ...actionCells(a)]));
  const timings = Object.entries(m.timing)
    .filter(([, d]) => d.max !== null)
    .map(([name, d]) => [name.replace(/_ms$/, ""), ...spreadCells(d)]);
  return [
    actionTable(m, pickedAction),
    m.count > 0 && actionCharts(run, pickedAction),
    forecastTable(run.report),
    routeTable(m),
    tableCard("Counted apart", "in no other figure", ["action", "for", ...actionHeader], apart),
    tableCard("Provider timings", "", ["timing", "p50", "p95", "p99", "max"], timings),
  ];
}

/** @param {RunReport} report */
function problemTable({ problems }) {
  const rows = problems.map((p) => [
    p.kind.startsWith("generator_") ? `${p.kind} (simload's own trouble)` : p.kind,
    trouble(p.count),
    p.actions.join(", "),
    { shown: html("code", {}, p.message), order: p.message },
  ]);
  const header = ["kind", "count", "in", "sample"];
  return (
    tableCard("Kinds of error", "secrets are masked", header, rows) ||
    card("Kinds of error", "", empty("No action has failed."))
  );
}

/** @param {Run} run @returns {Child[]} */
function errors({ report }) {
  const { sessions, population } = report.metrics;
  const failures = Object.entries(sessions.failures)
    .sort(([, a], [, b]) => b - a)
    .map(([reason, n]) => [reason, trouble(n)]);
  /** @param {{sessions: Sessions}} of */
  const cells = ({ sessions: s }) => [
    figure(s.started),
    figure(s.completed),
    ...[s.failed, s.interrupted, s.dropped, s.missed, s.failed_starts, s.timed_out_waits, s.missed_ticks].map((n) =>
      trouble(n),
    ),
    trouble(s.shortfall, percent),
  ];
  const header = ["population", "started", "completed", "failed", "interrupted", "dropped", "missed"];
  header.push("failed starts", "waits timed out", "ticks missed", "shortfall");
  return [
    problemTable(report),
    tableCard("Why sessions failed", "", ["reason", "sessions"], failures),
    tableCard("Sessions", "", header, byName(population, cells), ["(all)", ...cells(report.metrics)]),
  ];
}
