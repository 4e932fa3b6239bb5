// Invariants with their violations, and how much of its behaviors a run has covered.

/** @param {Finding[]} all @param {boolean} going */
function invariants(all, going) {
  const items = failedFirst(all).map((f) =>
    check(f.verdict, f.name, `${f.kind} ${f.condition}`, [`client.${f.client}`, f.summary]),
  );
  return checksCard("Invariants", going ? "so far" : "", items);
}

/** @param {Finding} finding */
function violations({ name, client, summary, violations: kept }) {
  const parts = kept.flatMap((v, i) => {
    const rows = v.state.map((s) => [
      s.name,
      s.before,
      s.changed ? { shown: toned("bad", s.after), order: s.after } : "the same",
    ]);
    return [
      html("p", {}, v.summary),
      rows.length > 0 && table(`${client}.${name} ${i + 1}`, ["state", "before", "after"], rows),
    ];
  });
  return kept.length > 0 && card(`Violations of ${name}`, summary, html("div", { class: "violations" }, parts));
}

/** @param {Run} run */
function coverage({ report }) {
  const { steps, branches } = report.coverage;
  /** @param {string} name @param {Reach} reach */
  const part = (name, { reached, total, never }) => {
    const text = `${reached} of ${total} reached`;
    const bar = html("div", { class: "margin" }, text, meter(text, [["blue", reached / total]]));
    const missed = never.map((way) => html("p", { class: "warn" }, `never: ${way}`));
    return total > 0 && html("li", {}, html("span", {}), html("div", {}, html("b", {}, name), missed), bar);
  };
  return steps.total > 0 && checksCard("Coverage", "", [part("Steps", steps), part("Branches", branches)]);
}

/** @param {Run} run */
function pathsChart({ report, marks }) {
  const { paths } = report.coverage;
  const last = paths?.over_time.at(-1);
  if (!paths || !last) return false;
  // Steps, since the count stands still between finds. Past the bound it is not known, so the line ends there.
  const points = [{ at_s: 0, distinct: 0 }, ...paths.over_time];
  const corners = points.flatMap((p, i) =>
    i && p.at_s - points[i - 1].at_s > 0.002 ? [{ ...points[i - 1], at_s: p.at_s - 0.001 }, p] : [p],
  );
  if (!paths.bound_met && report.duration_s > last.at_s) corners.push({ ...last, at_s: report.duration_s });
  const [x, y] = [corners.map((p) => p.at_s), corners.map((p) => p.distinct)];
  return chart({
    title: "Distinct paths",
    aside: paths.bound_met
      ? `more than ${count(paths.distinct)}, where counting stopped`
      : `${count(paths.distinct)}, the last new one at ${span(last.at_s)}`,
    lines: [{ label: "found so far", tone: "blue", x, y, filled: true }],
    write: number,
    range: [0, report.duration_s],
    marks,
  });
}
