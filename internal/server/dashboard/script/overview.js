// The overview of a run: its checks, and its figures over time. A tone is the name of a colour in base.css.

/** @param {Run} run @param {string} label @param {string} tone @param {Column} y @returns {Line} */
function timeSeries({ timeline }, label, tone, y) {
  return { label, tone, y, x: timeline.at_s.map((at, i) => at + timeline.width_s[i] / 2) };
}

/**
 * @param {Run} run
 * @param {string} title
 * @param {string} subtitle
 * @param {Chart["format"]} format
 * @param {Line[]} lines
 * @param {SampleChoice} [samples] those behind its points, if they can be opened
 */
function timeChart(run, title, subtitle, format, lines, samples) {
  const { timeline, marks } = run;
  const from = timeline.at_s[0] ?? 0;
  const measured = (timeline.at_s.at(-1) ?? 0) + (timeline.width_s.at(-1) ?? 1);
  const to = Math.max(measured, marks.at(-1)?.at_s ?? 0, ...lines.map((line) => line.x.at(-1) ?? 0));
  const openPoint = samples && pointOpener(run, samples);
  return chartCard({ title, subtitle, format, lines, marks, range: [from, to], openPoint });
}

/** @param {Run} run @param {Load} load @param {string} name @param {string} tone @returns {Line[]} */
function loadLines(run, load, name, tone) {
  const past = timeSeries(run, `${name} wanted`, tone, load.wanted);
  const now = past.x.at(-1) ?? -1;
  const isFuture = (/** @type {Figure} */ _, /** @type {number} */ i) => load.ahead.at_s[i] > now;
  const x = [...past.x, ...load.ahead.at_s.filter(isFuture)];
  const y = [...past.y, ...load.ahead.wanted.filter(isFuture)];
  return [
    { ...timeSeries(run, name, tone, load.actual), filled: true },
    { ...past, x, y, dashed: true },
  ];
}

/** One chart for each unit, since clients and arrivals cannot share an axis. @param {Run} run */
function loadCharts(run) {
  const loads = Object.entries(run.timeline.populations).flatMap(([name, latest], i) =>
    [latest, latest.other_model ?? []].flat().map((load) => ({ name, load, tone: nthTone(i) })),
  );
  return [...new Set(loads.map(({ load }) => load.unit))].sort().map((unit) => {
    const lines = loads.flatMap(({ name, load, tone }) => (load.unit === unit ? loadLines(run, load, name, tone) : []));
    return timeChart(run, `Load in ${unit}`, "actual against wanted", formatNumber, lines);
  });
}

/**
 * @param {Run} run @param {string} title @param {{per_second: Column, failed_per_second: Column}} series
 * @param {string} [action]
 */
function throughputChart(run, title, series, action) {
  const lines = [
    { ...timeSeries(run, "all", "blue", series.per_second), filled: true },
    { ...timeSeries(run, "failed", "bad", series.failed_per_second), filled: true },
  ];
  return timeChart(run, title, "actions a second", formatNumber, lines, { action, failedFirst: true });
}

/** @param {Run} run @param {string} title @param {ByteColumns | null} bytes */
function bytesChart(run, title, bytes) {
  if (!bytes) return false;
  return timeChart(run, title, "a second, without TLS", formatBytes, [
    { ...timeSeries(run, "received", "blue", bytes.received), filled: true },
    { ...timeSeries(run, "sent", "teal", bytes.sent), filled: true },
  ]);
}

/**
 * @param {Run} run @param {string} title @param {string} subtitle @param {PercentileColumns} columns
 * @param {SampleChoice} [samples]
 */
function percentilesOverTime(run, title, subtitle, columns, samples) {
  const lines = [
    timeSeries(run, "p50", "teal", columns.p50),
    timeSeries(run, "p95", "blue", columns.p95),
    timeSeries(run, "p99", "violet", columns.p99),
    { ...timeSeries(run, "max", "faint", columns.max), dashed: true },
  ];
  return timeChart(run, title, subtitle, formatMillis, lines, samples);
}

/**
 * The x axis is logarithmic: p90, p99 and p99.9 are evenly spaced.
 * @param {Run} run @param {string} title @param {[string, Column][]} columns
 */
function percentileChart(run, title, columns) {
  const percentiles = run.percentiles.percent;
  const nines = (/** @type {number} */ percentile) => 2 - Math.log10(100 - percentile);
  const last = nines(percentiles.at(-2) ?? 0) + 0.6;
  const x = percentiles.map((percentile) => (percentile < 100 ? nines(percentile) : last));
  const format = (/** @type {number} */ at) => (at >= last ? "max" : `p${Number((100 - 10 ** (2 - at)).toFixed(4))}`);
  const step = innerWidth < 640 ? 2 : 1;
  const splits = [nines(50), ...[1, 2, 3, 4, 5, 6].filter((n) => n % step === 0 && n < last - 0.4 * step), last];
  const lines = columns.map(([label, y], i) => ({ label, x, y, tone: nthTone(i), filled: i === 0 }));
  return chartCard({
    title,
    subtitle: "by percentile",
    lines,
    format: formatMillis,
    range: [0, last],
    scale: { splits, format },
  });
}

/** @param {Mark} mark */
function eventDescription({ label, details = [] }) {
  const lines = details.map((line) => html("div", {}, html("code", {}, line)));
  return html("div", {}, label, lines);
}

/** @param {Mark[]} marks */
function eventsTable(marks) {
  const rows = marks.map((mark) => [
    { content: colored(`badge ${markTone(mark.kind)}`, mark.kind), sortKey: mark.kind },
    { content: formatDuration(mark.at_s), sortKey: mark.at_s },
    { content: mark.for_s ? formatDuration(mark.for_s) : "", sortKey: mark.for_s },
    { content: eventDescription(mark), sortKey: mark.label },
  ]);
  return tableCard("Events", "as marked on the charts", ["event", "at", "for", "what happened"], rows);
}

/** @param {Run} run @returns {Child[]} */
function overviewView(run) {
  const { timeline, percentiles, report } = run;
  const outcomes = Object.entries(timeline.outcomes).map(([name, y], i) => timeSeries(run, name, nthTone(i), y));
  const errors = { ...timeSeries(run, "failed", "bad", timeline.error_rate), filled: true };
  const notes = report.notes.map((note) => html("p", { class: "note" }, note.text));
  const running = report.result === "running";
  const checks = grid(
    thresholdsCard(run.thresholds, running),
    invariantsCard(report.findings, running),
    guardrailsCard(run.guardrails),
    faultsCard(report.faults ?? []),
  );
  const violationCards = report.findings.map(violationsCard);
  const charts = grid(
    ...loadCharts(run),
    throughputChart(run, "Throughput", timeline),
    percentilesOverTime(run, "Latency", "from when each action was due", timeline.latency_ms, {}),
    timeChart(run, "Errors", "share of actions", formatPercent, [errors], { failed: true }),
    percentilesOverTime(run, "Service time", "from sending to the last byte", timeline.service_ms),
    percentilesOverTime(run, "Lag", "simload's own lateness", timeline.lag_ms),
    bytesChart(run, "Bytes", timeline.bytes_per_second),
    outcomes.length > 0 && timeChart(run, "Outcomes", "a minute", formatNumber, outcomes),
    ...queueCharts(run),
  );
  const figures = [charts, queueTable(report.metrics)];
  return [
    summaryTiles(report.metrics),
    // Charts come first while the run is live, and checks once it has ended.
    ...(running ? [...figures, checks, ...violationCards] : [checks, ...violationCards, ...figures]),
    percentileChart(run, "All actions", [
      ["latency", percentiles.latency_ms],
      ["service time", percentiles.service_ms],
    ]),
    eventsTable(run.marks),
    notes.length > 0 && card("Notes", "on reading these figures", notes),
  ];
}
