// The top of a run's page: its result, its main figures, and its checks.

/** Returns a tone: the name of a colour in base.css. @param {{phase: string, result: string}} run */
function resultTone({ phase, result }) {
  if (result === "running") return phase === "running" ? "blue" : "warn";
  return { passed: "good", failed: "bad" }[result] ?? "warn";
}

/** @param {{phase: string, result: string}} run */
function badge(run) {
  return colored(`badge ${resultTone(run)}`, run.result === "running" ? run.phase : run.result);
}

/** @param {Halt} halt */
function haltAttribution(halt) {
  return `by ${halt.by} at ${formatTime(halt.at)}`;
}

/** @param {RunReport} report */
function describeDestination({ workspace, hosts }) {
  return `workspace ${workspace}${hosts.length > 0 ? `, against ${hosts.join(", ")}` : "; its providers name no host"}`;
}

/** @param {Run} run */
function resultCard(run) {
  const { report, window: part } = run;
  const facts = [`run ${report.run}`, report.started_at && `started ${formatTime(report.started_at)}`];
  const gapSeconds = report.gaps.reduce((sum, gap) => sum + gap.for_s, 0);
  const warnings = [
    part &&
      `The figures cover ${formatDuration(part.after_s)} to ${formatDuration(part.until_s)}. ` +
        "The verdict and the checks are the whole run's.",
    part && !part.exact && "That is as close to the requested window as the stored history allows.",
    report.gaps.length > 0 && `For ${formatDuration(gapSeconds)} of the run, load was not sent or not counted.`,
  ];
  return html(
    "section",
    { class: "card verdict", "data-tone": resultTone(report) },
    html("div", { class: "title" }, badge(report), html("h1", {}, `simulation.${report.simulation}`), progress(run)),
    report.reason && html("p", { class: `reason ${resultTone(report)}` }, report.reason),
    report.halt && html("p", { class: "warn" }, `Halted ${haltAttribution(report.halt)}`),
    warnings.map((text) => text && html("p", { class: "warn" }, text)),
    report.workspace && html("p", { id: "destination" }, describeDestination(report)),
    html("p", { class: "faint" }, facts.filter(Boolean).join(" · ")),
  );
}

/** @param {Run} run */
function progress({ report, end_s }) {
  const elapsed = formatDuration(Math.round(report.duration_s));
  if (end_s === null)
    return html(
      "div",
      { class: "progress" },
      report.result === "running" ? elapsed : formatDuration(report.duration_s),
    );
  const text = `${elapsed} of ${formatDuration(end_s)}`;
  return html("div", { class: "progress" }, meter(text, [["blue", report.duration_s / end_s]]), text);
}

/** @param {Metrics} m */
function summaryTiles(m) {
  /** @param {string} id @param {string} name @param {string} value @param {string} subtitle */
  const tile = (id, name, value, subtitle, tone = "") =>
    html("div", {}, html("dt", {}, name), html("dd", { id, class: `value ${tone}` }, value), html("dd", {}, subtitle));
  const { started, failed, dropped } = m.sessions;
  return html(
    "dl",
    { class: "tiles" },
    tile("count", "Actions", formatCount(m.count), `${formatNumber(m.per_second)}/s on average`),
    tile("error-rate", "Errors", formatPercent(m.error_rate), `${formatCount(m.failed)} failed`, m.failed ? "bad" : ""),
    tile("p50", "Latency p50", formatMillis(m.latency_ms.p50), `service ${formatMillis(m.service_ms.p50)}`),
    tile("p95", "Latency p95", formatMillis(m.latency_ms.p95), `service ${formatMillis(m.service_ms.p95)}`),
    tile("p99", "Latency p99", formatMillis(m.latency_ms.p99), `max ${formatMillis(m.latency_ms.max)}`),
    tile("started", "Sessions", formatCount(started), `${formatCount(failed)} failed, ${formatCount(dropped)} dropped`),
  );
}

/** @param {FormattedFigure} figure */
function describeFigure({ path, shown }) {
  return `${path.replace(/^metrics\./, "")} ${shown === "null" ? "has no samples" : `is ${shown}`}`;
}

/** The colour class, the symbol and the accessible label of each verdict. @type {Record<string, string[]>} */
const verdictStyles = {
  passed: ["good", "✓", "holds"],
  failed: ["bad", "✗", "fails"],
  no_data: ["bad", "✗", "no data"],
  pending: ["faint", "…", "pending"],
};

/**
 * @param {string} verdict
 * @param {string} name
 * @param {string} condition
 * @param {(string | false)[]} details
 * @param {Child} [side]
 */
function checkItem(verdict, name, condition, details, side) {
  const [tone, sign, label] = verdictStyles[verdict] ?? ["faint", "…", "not judged"];
  const detailText = html("p", { class: tone === "bad" ? "bad" : "faint" }, details.filter(Boolean).join(" · "));
  return html(
    "li",
    {},
    html("span", { class: tone, role: "img", "aria-label": label }, sign),
    html("div", {}, html("b", {}, name), html("code", {}, condition), detailText),
    side,
  );
}

/** A list in a card, unless it is empty. @param {string} title @param {string} subtitle @param {Child[]} items */
function checksCard(title, subtitle, items) {
  return items.length > 0 && card(title, subtitle, html("ul", { class: "checks" }, items));
}

/** @template {{verdict: string}} T @param {T[]} checks */
function failedFirst(checks) {
  return checks.toSorted((a, b) => Number(a.verdict === "passed") - Number(b.verdict === "passed"));
}

/** @param {Threshold[]} thresholds @param {boolean} running */
function thresholdsCard(thresholds, running) {
  const items = failedFirst(thresholds).map((t) =>
    checkItem(t.verdict, t.name, t.condition, [
      t.after_s + t.until_s > 0 &&
        `from ${formatDuration(t.after_s)} to ${t.until_s ? formatDuration(t.until_s) : "the end"}`,
      ...t.figures.map(describeFigure),
      t.error,
      t.verdict === "no_data" && "no data, which fails",
      t.verdict === "pending" && "pending: there is nothing to judge yet",
    ]),
  );
  return checksCard("Thresholds", running ? "so far" : "", items);
}

/** @param {number} remaining the unused share of the limit, negative beyond it */
function marginMeter(remaining) {
  const text = remaining < 0 ? `${formatPercent(-remaining)} past` : `${formatPercent(remaining)} to spare`;
  const tone = remaining < 0 ? "bad" : remaining < 0.2 ? "warn" : "good";
  return html("div", { class: "margin" }, text, meter(text, [[tone, 1 - remaining]]));
}

/** @param {Guardrail[]} guardrails */
function guardrailsCard(guardrails) {
  const items = failedFirst(guardrails).map((g) => {
    const reading = g.figures.map(describeFigure).join(" · ");
    const details = [
      g.verdict !== "passed" && g.summary,
      g.breaches > 1 && pluralize(g.breaches, "breach", "breaches"),
      (g.verdict === "passed" || g.breaches > 0) && reading && `latest reading: ${reading}`,
      `on breach: ${g.response}`,
    ];
    return checkItem(g.verdict, g.name, g.condition, details, g.margin !== null && marginMeter(g.margin));
  });
  return checksCard("Guardrails", "over the whole run", items);
}

/** @param {Fault[]} faults */
function faultsCard(faults) {
  const items = faults.map((f) => checkItem(f.verdict ?? "", f.name, f.effect, [f.outcome]));
  return checksCard("Faults", "counted at the proxy", items);
}
