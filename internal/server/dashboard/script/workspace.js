// What the dashboard shows beside a run: pools, agents, schedules and past runs.

const stateTones = {
  free: "good",
  leased: "blue",
  dirty: "warn",
  restoring: "violet",
  quarantined: "bad",
  spent: "faint",
};

/** @param {Pool[]} pools */
function poolTable(pools) {
  const states = Object.entries(stateTones);
  const rows = pools.map(({ name, counts, closed, problem }) => {
    const size = states.reduce((sum, [state]) => sum + counts[state], 0);
    const bar = meter(
      counted(size, "item", "items"),
      states.map(([state, tone]) => [tone, counts[state] / (size || 1)]),
    );
    return [
      name,
      { shown: bar, order: size },
      ...states.map(([state, tone]) => ({
        shown: toned(counts[state] ? tone : "faint", count(counts[state])),
        order: counts[state],
      })),
      problem || (closed ? "closed" : ""),
    ];
  });
  const header = ["pool", "items", ...Object.keys(stateTones), "note"];
  return tableCard("Pools", "items by state", header, rows) || card("Pools", "", empty("This workspace has no pools."));
}

/** @param {Workspace} workspace @returns {Child[]} */
function poolsAndAgents({ pools, agents, schedules }) {
  const agentRows = agents.map((a) => [
    a.id,
    a.host,
    figure(a.clients),
    figure(a.share, percent),
    figure(a.cores),
    figure(a.cpu, percent),
    figure(a.lag_ms, millis),
    [a.coordinates && "coordinates", a.idle].filter(Boolean).join("; "),
  ]);
  const scheduleRows = schedules.map((s) => [
    s.simulation,
    `${s.cron} (${s.timezone})`,
    moment(s.next),
    trouble(s.skipped),
    s.last_skip,
  ]);
  return [
    poolTable(pools),
    tableCard("Agents", "", ["agent", "host", "clients", "share", "cores", "CPU", "lag", "note"], agentRows),
    tableCard("Schedules", "", ["simulation", "cron", "next", "skipped", "last skip"], scheduleRows),
  ];
}

/** @param {Workspace} workspace @returns {Child[]} */
function pastRuns({ runs }) {
  const rows = runs.map((r) => [
    { shown: html("a", { href: address("overview", r.run) }, r.run), order: r.run },
    r.simulation,
    { shown: badge(r), order: r.result },
    moment(r.created_at),
    { shown: span(r.duration_s), order: r.duration_s },
    figure(r.count),
    trouble(r.failed),
    r.reason,
  ]);
  const header = ["run", "simulation", "result", "began", "duration", "actions", "failed", "reason"];
  return [tableCard("Runs", "newest first", header, rows) || card("Runs", "", empty("Nothing has run here yet."))];
}
