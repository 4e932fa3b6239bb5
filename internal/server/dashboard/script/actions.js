// A run's actions and routes. Traffic "counted apart" is from shared clients, probes, pool checks and actions with
// `apart = true`.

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

/** @param {Figures} f */
function byteCells({ bytes }) {
  return [numberCell(bytes.sent, formatBytes), numberCell(bytes.received, formatBytes)];
}

/** @param {Figures} f */
function hasBytes({ bytes }) {
  return bytes.sent !== null || bytes.received !== null;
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
    ...(hasBytes(m) ? byteCells(f) : []),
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
  if (hasBytes(m)) header.push("sent", "received");
  return tableCard("Actions", "times are latency; pick one for its charts", header, rows, ["(all)", ...cells(m)]);
}

/** @param {Run} run @param {string} name */
function actionCharts(run, name) {
  const none = { per_second: [], failed_per_second: [], p95_ms: [], bytes_per_second: null };
  const series = run.timeline.actions[name] ?? none;
  const p95 = timeSeries(run, "p95", "blue", series.p95_ms);
  return grid(
    throughputChart(run, `${name}: throughput`, series, name),
    timeChart(run, `${name}: latency`, "to within 3.2%", formatMillis, [p95], { action: name }),
    percentileChart(run, `${name}: distribution`, [
      ["this action", run.percentiles.actions[name] ?? []],
      ["all actions", run.percentiles.latency_ms],
    ]),
    bytesChart(run, `${name}: bytes`, series.bytes_per_second),
  );
}

/** Names an action after its source, unless that is the action itself. @param {string} source @param {string} action */
function apartName(source, action) {
  return source === `action.${action}` ? source : `${source} ${action}`;
}

/** @param {Metrics} m */
function apartTable({ apart }) {
  const withBytes = Object.values(apart).some(hasBytes);
  const rows = Object.entries(apart).flatMap(([source, group]) =>
    Object.entries(group.action).map(([action, f]) => [
      apartName(source, action),
      ...actionCells(f),
      ...(withBytes ? byteCells(f) : []),
    ]),
  );
  const header = ["action", ...actionHeader, ...(withBytes ? ["sent", "received"] : [])];
  return tableCard("Counted apart", "in no other figure", header, rows);
}

/** @param {Metrics} m */
function counterTable({ counter }) {
  const rows = Object.entries(counter)
    .filter(([, c]) => c.total !== null)
    .map(([name, c]) => [name, numberCell(c.total), numberCell(c.per_second, formatNumber)]);
  return tableCard("Provider counters", "", ["counter", "total", "rate/s"], rows);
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
  if (busiest === undefined) return [card("Actions", "", emptyMessage("The load has no actions.")), apartTable(m)];
  if (!Object.hasOwn(m.action, selectedAction) && m.count > 0) selectedAction = busiest;
  const timings = Object.entries(m.timing)
    .filter(([, d]) => d.max !== null)
    .map(([name, d]) => [name.replace(/_ms$/, ""), ...percentileCells(d)]);
  return [
    actionTable(m, selectedAction),
    apartTable(m),
    m.count > 0 && actionCharts(run, selectedAction),
    forecastTable(run.report),
    routeTable(m),
    tableCard("Provider timings", "", ["timing", "p50", "p95", "p99", "max"], timings),
    counterTable(m),
  ];
}
