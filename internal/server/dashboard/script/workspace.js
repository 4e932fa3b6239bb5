// The dashboard's views of the workspace: pools, agents, schedules and past runs.

/** The colour, from base.css, of each state of an item. */
const stateTones = {
  free: "good",
  leased: "blue",
  dirty: "warn",
  restoring: "violet",
  quarantined: "bad",
  spent: "faint",
};

/** @param {string} time @returns {Cell} */
function timeCell(time) {
  return { content: html("time", {}, formatTime(time)), sortKey: formatTime(time) };
}

/** @param {Pool[]} pools */
function poolTable(pools) {
  const states = Object.entries(stateTones);
  const rows = pools.map(({ name, counts, closed, problem }) => {
    const size = states.reduce((sum, [state]) => sum + counts[state], 0);
    const bar = meter(
      pluralize(size, "item", "items"),
      states.map(([state, tone]) => [tone, counts[state] / (size || 1)]),
    );
    return [
      name,
      { content: bar, sortKey: size },
      ...states.map(([state, tone]) => ({
        content: colored(counts[state] ? tone : "faint", formatCount(counts[state])),
        sortKey: counts[state],
      })),
      problem || (closed ? "closed" : ""),
    ];
  });
  const header = ["pool", "items", ...Object.keys(stateTones), "note"];
  return (
    tableCard("Pools", "items by state", header, rows) ||
    card("Pools", "", emptyMessage("This workspace has no pools."))
  );
}

/** @param {Workspace} workspace @returns {Child[]} */
function workspaceView({ pools, agents, schedules }) {
  const agentRows = agents.map((a) => [
    a.id,
    a.host,
    numberCell(a.clients),
    numberCell(a.share, formatPercent),
    numberCell(a.cores),
    numberCell(a.cpu, formatPercent),
    numberCell(a.lag_ms, formatMillis),
    [a.coordinates && "coordinates", a.idle].filter(Boolean).join("; "),
  ]);
  const scheduleRows = schedules.map((s) => [
    s.simulation,
    `${s.cron} (${s.timezone})`,
    timeCell(s.next),
    errorCell(s.skipped),
    s.last_skip,
  ]);
  return [
    poolTable(pools),
    tableCard("Agents", "", ["agent", "host", "clients", "share", "cores", "CPU", "lag", "note"], agentRows),
    tableCard("Schedules", "", ["simulation", "cron", "next", "skipped", "last skip"], scheduleRows),
  ];
}

/** @param {Workspace} workspace @returns {Child[]} */
function runsView({ runs }) {
  const rows = runs.map((r) => [
    { content: html("a", { href: routeHash("overview", r.run) }, r.run), sortKey: r.run },
    r.simulation,
    { content: badge(asKnownNow(r)), sortKey: r.result },
    timeCell(r.created_at),
    { content: formatDuration(r.duration_s), sortKey: r.duration_s },
    numberCell(r.count),
    errorCell(r.failed),
    r.reason,
  ]);
  const header = ["run", "simulation", "result", "began", "duration", "actions", "failed", "reason"];
  return [
    tableCard("Runs", "newest first", header, rows) || card("Runs", "", emptyMessage("Nothing has run here yet.")),
  ];
}
