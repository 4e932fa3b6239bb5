// A run's errors, and its sessions.

/** @param {Problem} problem @returns {Cell[]} */
function problemCells(problem) {
  const { kind, apart, message } = problem;
  const time = (/** @type {Figure} */ seconds) => (seconds === null ? "-" : formatDuration(seconds));
  const label = kind.startsWith("generator_") ? `${kind} (caused by simload itself)` : kind;
  return [
    { content: problemSamplesButton(problem, label), sortKey: label },
    errorCell(problem.count),
    problem.actions.map((action) => (apart ? apartName(apart, action) : action)).join(", "),
    numberCell(problem.first_s, time),
    numberCell(problem.last_s, time),
    { content: html("code", {}, message), sortKey: message },
  ];
}

/** @param {RunReport} report @returns {Child[]} */
function problemTables({ problems }) {
  const header = ["kind", "count", "in", "first", "last", "message"];
  const load = problems.filter((p) => !p.apart).map(problemCells);
  const apart = problems.filter((p) => p.apart).map(problemCells);
  return [
    tableCard("Kinds of error", "secrets are masked", header, load) ||
      card("Kinds of error", "", emptyMessage("No action of the load has failed.")),
    tableCard("Errors counted apart", "in no total", header, apart),
  ];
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
    ...problemTables(report),
    tableCard("Why sessions failed", "", ["reason", "sessions"], failures),
    tableCard("Sessions", "", header, rowsByName(population, cells), ["(all)", ...cells(report.metrics)]),
  ];
}
