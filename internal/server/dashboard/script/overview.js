// A run over time.

/** @param {Run} run @param {string} label @param {string} tone @param {Column} y @returns {Line} */
function overTime({ timeline }, label, tone, y) {
  return { label, tone, y, x: timeline.at_s.map((at, i) => at + timeline.width_s[i] / 2) };
}

/** @param {Run} run @param {string} title @param {string} aside @param {Chart["write"]} write @param {Line[]} lines */
function timeChart({ timeline, marks }, title, aside, write, lines) {
  const from = timeline.at_s[0] ?? 0;
  const measured = (timeline.at_s.at(-1) ?? 0) + (timeline.width_s.at(-1) ?? 1);
  const to = Math.max(measured, marks.at(-1)?.at_s ?? 0, ...lines.map((line) => line.x.at(-1) ?? 0));
  return chart({ title, aside, write, lines, marks, range: [from, to] });
}

/** @param {Run} run @param {Load} load @param {string} name @param {string} tone @returns {Line[]} */
function loadLines(run, load, name, tone) {
  const past = overTime(run, `${name} wanted`, tone, load.wanted);
  const now = past.x.at(-1) ?? -1;
  const toCome = (/** @type {Figure} */ _, /** @type {number} */ i) => load.ahead.at_s[i] > now;
  const x = [...past.x, ...load.ahead.at_s.filter(toCome)];
  const y = [...past.y, ...load.ahead.wanted.filter(toCome)];
  return [
    { ...overTime(run, name, tone, load.actual), filled: true },
    { ...past, x, y, dashed: true },
  ];
}

/** One for each unit, since clients and arrivals cannot share an axis. @param {Run} run */
function loadCharts(run) {
  const populations = Object.entries(run.timeline.populations);
  return [...new Set(populations.map(([, load]) => load.unit))].map((unit) => {
    const lines = populations.flatMap(([name, load], i) =>
      load.unit === unit ? loadLines(run, load, name, nthTone(i)) : [],
    );
    return timeChart(run, `Load in ${unit}`, "actual against wanted", number, lines);
  });
}

/** @param {Run} run @param {string} title @param {{per_second: Column, failed_per_second: Column}} series */
function throughputChart(run, title, series) {
  return timeChart(run, title, "actions a second", number, [
    { ...overTime(run, "all", "blue", series.per_second), filled: true },
    { ...overTime(run, "failed", "bad", series.failed_per_second), filled: true },
  ]);
}

/** @param {Run} run @param {string} title @param {string} aside @param {Spread} spread */
function spreadChart(run, title, aside, spread) {
  return timeChart(run, title, aside, millis, [
    overTime(run, "p50", "teal", spread.p50),
    overTime(run, "p95", "blue", spread.p95),
    overTime(run, "p99", "violet", spread.p99),
    { ...overTime(run, "max", "faint", spread.max), dashed: true },
  ]);
}

/** Each further nine takes the same width. @param {Run} run @param {string} title @param {[string, Column][]} columns */
function percentileChart(run, title, columns) {
  const ranks = run.percentiles.percent;
  const nines = (/** @type {number} */ rank) => 2 - Math.log10(100 - rank);
  const last = nines(ranks.at(-2) ?? 0) + 0.6;
  const x = ranks.map((rank) => (rank < 100 ? nines(rank) : last));
  const write = (/** @type {number} */ at) => (at >= last ? "max" : `p${Number((100 - 10 ** (2 - at)).toFixed(4))}`);
  const step = innerWidth < 640 ? 2 : 1;
  const splits = [nines(50), ...[1, 2, 3, 4, 5, 6].filter((n) => n % step === 0 && n < last - 0.4 * step), last];
  const lines = columns.map(([label, y], i) => ({ label, x, y, tone: nthTone(i), filled: i === 0 }));
  return chart({ title, aside: "by percentile", lines, write: millis, range: [0, last], scale: { splits, write } });
}

/** @param {Mark[]} marks */
function events(marks) {
  const rows = marks.map((mark) => [
    { shown: toned(`badge ${markTone(mark.kind)}`, mark.kind), order: mark.kind },
    { shown: span(mark.at_s), order: mark.at_s },
    { shown: mark.for_s ? span(mark.for_s) : "", order: mark.for_s },
    mark.label,
  ]);
  return tableCard("Events", "as marked on the charts", ["event", "at", "for", "what happened"], rows);
}

/** @param {Run} run @returns {Child[]} */
function overview(run) {
  const { timeline, percentiles, report } = run;
  const outcomes = Object.entries(timeline.outcomes).map(([name, y], i) => overTime(run, name, nthTone(i), y));
  const errors = { ...overTime(run, "failed", "bad", timeline.error_rate), filled: true };
  const notes = report.notes.map((note) => html("p", { class: "note" }, note.text));
  const going = report.result === "running";
  const checks = grid(
    thresholds(run.thresholds, going),
    invariants(report.findings, going),
    guardrails(run.guardrails),
    faults(report.faults ?? []),
  );
  const broken = report.findings.map(violations);
  const charts = grid(
    ...loadCharts(run),
    throughputChart(run, "Throughput", timeline),
    spreadChart(run, "Latency", "from when each action was due", timeline.latency_ms),
    timeChart(run, "Errors", "share of actions", percent, [errors]),
    spreadChart(run, "Service time", "from sending to the last byte", timeline.service_ms),
    spreadChart(run, "Lag", "simload's own lateness", timeline.lag_ms),
    outcomes.length > 0 && timeChart(run, "Outcomes", "a minute", number, outcomes),
  );
  return [
    tiles(report.metrics),
    // A run is watched by its charts, and judged by its checks.
    ...(going ? [charts, checks, ...broken] : [checks, ...broken, charts]),
    percentileChart(run, "All actions", [
      ["latency", percentiles.latency_ms],
      ["service time", percentiles.service_ms],
    ]),
    grid(events(run.marks), notes.length > 0 && card("Notes", "on reading these figures", notes)),
  ];
}
