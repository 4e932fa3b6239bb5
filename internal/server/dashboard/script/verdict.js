// What leads a run's page: its result, the reasons, and the grounds for them.

/** @param {{phase: string, result: string}} run */
function resultTone({ phase, result }) {
  if (result === "running") return phase === "running" ? "blue" : "warn";
  return { passed: "good", failed: "bad" }[result] ?? "warn";
}

/** @param {{phase: string, result: string}} run */
function badge(run) {
  return toned(`badge ${resultTone(run)}`, run.result === "running" ? run.phase : run.result);
}

/** @param {Halt} halt */
function signature(halt) {
  return `by ${halt.by} at ${moment(halt.at)}`;
}

/** @param {Run} run */
function verdict(run) {
  const { report, window: part } = run;
  const facts = [`run ${report.run}`, report.started_at && `started ${moment(report.started_at)}`];
  const lost = report.gaps.reduce((sum, gap) => sum + gap.for_s, 0);
  const cautions = [
    part &&
      `The figures cover ${span(part.after_s)} to ${span(part.until_s)}. The verdict and its grounds are the whole run's.`,
    part && !part.exact && "That is the nearest to the window asked for that the kept figures allow.",
    report.gaps.length > 0 && `For ${span(lost)} of the run, load was not sent or not counted.`,
  ];
  return html(
    "section",
    { class: "card verdict", "data-tone": resultTone(report) },
    html("div", { class: "title" }, badge(report), html("h1", {}, `simulation.${report.simulation}`), progress(run)),
    report.reason && html("p", { class: `reason ${resultTone(report)}` }, report.reason),
    report.halt && html("p", { class: "warn" }, `Halted ${signature(report.halt)}`),
    cautions.map((text) => text && html("p", { class: "warn" }, text)),
    html("p", { class: "faint" }, facts.filter(Boolean).join(" · ")),
  );
}

/** @param {Run} run */
function progress({ report, end_s }) {
  const elapsed = span(Math.round(report.duration_s));
  if (end_s === null)
    return html("div", { class: "progress" }, report.result === "running" ? elapsed : span(report.duration_s));
  const text = `${elapsed} of ${span(end_s)}`;
  return html("div", { class: "progress" }, meter(text, [["blue", report.duration_s / end_s]]), text);
}

/** @param {Metrics} m */
function tiles(m) {
  /** @param {string} id @param {string} name @param {string} value @param {string} aside */
  const tile = (id, name, value, aside, tone = "") =>
    html("div", {}, html("dt", {}, name), html("dd", { id, class: `value ${tone}` }, value), html("dd", {}, aside));
  const { started, failed, dropped } = m.sessions;
  return html(
    "dl",
    { class: "tiles" },
    tile("count", "Actions", count(m.count), `${number(m.per_second)}/s on average`),
    tile("error-rate", "Errors", percent(m.error_rate), `${count(m.failed)} failed`, m.failed ? "bad" : ""),
    tile("p50", "Latency p50", millis(m.latency_ms.p50), `service ${millis(m.service_ms.p50)}`),
    tile("p95", "Latency p95", millis(m.latency_ms.p95), `service ${millis(m.service_ms.p95)}`),
    tile("p99", "Latency p99", millis(m.latency_ms.p99), `max ${millis(m.latency_ms.max)}`),
    tile("started", "Sessions", count(started), `${count(failed)} failed, ${count(dropped)} dropped`),
  );
}

/** @param {Reading} reading */
function ground({ path, shown }) {
  return `${path.replace(/^metrics\./, "")} ${shown === "null" ? "has no samples" : `is ${shown}`}`;
}

/** The tone, the sign and its meaning, by verdict. @type {Record<string, string[]>} */
const signs = {
  passed: ["good", "✓", "holds"],
  failed: ["bad", "✗", "fails"],
  no_data: ["bad", "✗", "no data"],
  pending: ["faint", "…", "pending"],
};

/** @param {string} verdict @param {string} name @param {string} condition @param {(string | false)[]} grounds @param {Child} [side] */
function check(verdict, name, condition, grounds, side) {
  const [tone, sign, word] = signs[verdict] ?? ["faint", "…", "not judged"];
  const why = html("p", { class: tone === "bad" ? "bad" : "faint" }, grounds.filter(Boolean).join(" · "));
  return html(
    "li",
    {},
    html("span", { class: tone, role: "img", "aria-label": word }, sign),
    html("div", {}, html("b", {}, name), html("code", {}, condition), why),
    side,
  );
}

/** A list in a card, unless it is empty. @param {string} title @param {string} aside @param {Child[]} items */
function checksCard(title, aside, items) {
  return items.length > 0 && card(title, aside, html("ul", { class: "checks" }, items));
}

/** @template {{verdict: string}} T @param {T[]} all */
function failedFirst(all) {
  return all.toSorted((a, b) => Number(a.verdict === "passed") - Number(b.verdict === "passed"));
}

/** @param {Threshold[]} all @param {boolean} going */
function thresholds(all, going) {
  const items = failedFirst(all).map((t) =>
    check(t.verdict, t.name, t.condition, [
      t.after_s + t.until_s > 0 && `from ${span(t.after_s)} to ${t.until_s ? span(t.until_s) : "the end"}`,
      ...t.figures.map(ground),
      t.error,
      t.verdict === "no_data" && "no data, which fails",
      t.verdict === "pending" && "pending: there is nothing to judge yet",
    ]),
  );
  return checksCard("Thresholds", going ? "so far" : "", items);
}

/** @param {number} left the share of its limit */
function margin(left) {
  const text = left < 0 ? `${percent(-left)} past` : `${percent(left)} to spare`;
  const tone = left < 0 ? "bad" : left < 0.2 ? "warn" : "good";
  return html("div", { class: "margin" }, text, meter(text, [[tone, 1 - left]]));
}

/** @param {Guardrail[]} all */
function guardrails(all) {
  const items = all.map((g) => {
    const grounds = [
      g.verdict !== "passed" && g.breaches === 0 ? g.summary : g.figures.map(ground).join(" · "),
      `on breach: ${g.response}`,
      g.breaches > 0 && counted(g.breaches, "breach", "breaches"),
      g.breaches > 0 && g.holds === true && "true again at the latest reading",
    ];
    return check(g.verdict, g.name, g.condition, grounds, g.margin !== null && margin(g.margin));
  });
  return checksCard("Guardrails", "with the latest reading", items);
}

/** @param {Fault[]} all */
function faults(all) {
  const items = all.map((f) => check(f.verdict ?? "", f.name, f.effect, [f.outcome]));
  return checksCard("Faults", "counted at the proxy", items);
}
