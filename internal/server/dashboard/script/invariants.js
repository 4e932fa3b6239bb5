// Invariants with their violations, and how much of its behaviors a run has covered.

/** @param {Invariant[]} invariants @param {boolean} running */
function invariantsCard(invariants, running) {
  const items = failedFirst(invariants).map((f) =>
    checkItem(f.verdict, f.name, `${f.kind} ${f.condition}`, [`client.${f.client}`, f.summary]),
  );
  return checksCard("Invariants", running ? "so far" : "", items);
}

/** @param {Invariant} invariant */
function violationsCard({ name, client, summary, violations }) {
  const parts = violations.flatMap((v, i) => {
    const rows = v.state.map((s) => [
      s.name,
      s.before,
      s.changed ? { content: colored("bad", s.after), sortKey: s.after } : "the same",
    ]);
    return [
      html("p", {}, v.summary),
      rows.length > 0 && table(`${client}.${name} ${i + 1}`, ["state", "before", "after"], rows),
    ];
  });
  return violations.length > 0 && card(`Violations of ${name}`, summary, html("div", { class: "violations" }, parts));
}

/** @param {Run} run */
function coverageCard({ report }) {
  const { steps, branches } = report.coverage;
  /** @param {string} name @param {CoverageCount} counts */
  const part = (name, { reached, total, never }) => {
    if (total === 0) return false;
    const text = `${reached} of ${total} reached`;
    const bar = html("div", { class: "margin" }, text, meter(text, [["blue", reached / total]]));
    const missed = never.map((path) => html("p", { class: "warn" }, `never: ${path}`));
    return html("li", {}, html("span", {}), html("div", {}, html("b", {}, name), missed), bar);
  };
  return steps.total > 0 && checksCard("Coverage", "", [part("Steps", steps), part("Branches", branches)]);
}

/** @param {Run} run */
function pathsChart({ report, marks }) {
  const { paths } = report.coverage;
  const last = paths?.over_time.at(-1);
  if (!paths || !last) return false;
  // A step chart, since the count is constant between new paths. The line ends where counting stopped.
  const points = [{ at_s: 0, distinct: 0 }, ...paths.over_time];
  const corners = points.flatMap((p, i) =>
    i && p.at_s - points[i - 1].at_s > 0.002 ? [{ ...points[i - 1], at_s: p.at_s - 0.001 }, p] : [p],
  );
  if (!paths.bound_met && report.duration_s > last.at_s) corners.push({ ...last, at_s: report.duration_s });
  const [x, y] = [corners.map((p) => p.at_s), corners.map((p) => p.distinct)];
  return chartCard({
    title: "Distinct paths",
    subtitle: paths.bound_met
      ? `more than ${formatCount(paths.distinct)}, where counting stopped`
      : `${formatCount(paths.distinct)}, the last new one at ${formatDuration(last.at_s)}`,
    lines: [{ label: "found so far", tone: "blue", x, y, filled: true }],
    format: formatNumber,
    range: [0, report.duration_s],
    marks,
  });
}
