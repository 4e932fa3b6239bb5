// A run's queues: their figures, and their depth and age over time.

/** @param {Metrics} m */
function queueTable({ queue }) {
  const rows = rowsByName(queue, (q) => [
    numberCell(q.put),
    numberCell(q.taken),
    errorCell(q.dropped),
    errorCell(q.lost),
    numberCell(q.left),
    numberCell(q.left > 0 ? q.oldest_ms : null, formatMillis),
    ...[q.age_ms.p50, q.age_ms.p99, q.age_ms.max].map((ms) => numberCell(ms, formatMillis)),
    numberCell(q.waiting),
    numberCell(q.waits),
    numberCell(q.wait_ms.p50, formatMillis),
  ]);
  const ages = ["oldest", "age p50", "age p99", "age max"];
  const header = ["queue", "put", "taken", "dropped", "lost", "left", ...ages, "waiting", "waits", "wait p50"];
  return tableCard("Queues", "left is the depth; age runs from put to take", header, rows);
}

/** @param {Run} run @returns {Child[]} */
function queueCharts(run) {
  const queues = Object.entries(run.timeline.queues);
  if (queues.length === 0) return [];
  /** Each queue has one colour in all charts. @param {(name: string, tone: string, q: QueueColumns) => Line[]} of */
  const lines = (of) => queues.flatMap(([name, q], i) => of(name, nthTone(i), q));
  const depths = lines((name, tone, q) => [
    { ...timeSeries(run, name, tone, q.depth), filled: true },
    { ...timeSeries(run, `${name} waiting`, tone, q.waiting), dashed: true },
  ]);
  const ages = lines((name, tone, q) => [
    timeSeries(run, `${name} p95`, tone, q.age_p95_ms),
    { ...timeSeries(run, `${name} oldest`, tone, q.oldest_ms), dashed: true },
  ]);
  const rates = lines((name, tone, q) => [
    timeSeries(run, `${name} taken`, tone, q.taken_per_second),
    { ...timeSeries(run, `${name} put`, tone, q.put_per_second), dashed: true },
    ...(q.dropped_per_second.some(Boolean) ? [timeSeries(run, `${name} dropped`, "bad", q.dropped_per_second)] : []),
  ]);
  return [
    timeChart(run, "Queue depth", "values, and clients that wait for one", formatNumber, depths),
    timeChart(run, "Queue age", "of the values taken, and of the oldest one left", formatMillis, ages),
    timeChart(run, "Queue rates", "values a second", formatNumber, rates),
  ];
}
