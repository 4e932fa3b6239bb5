// The samples behind a point of a chart or a kind of error, in a panel at the bottom of the live dashboard. A report
// has neither samples nor controls for them. The panel is not modal, so that Halt stays within reach.

/**
 * @typedef {object} SampleChoice
 * @property {string} [action]
 * @property {boolean} [failed] only failures, in the order of time; otherwise the slowest come first
 * @property {boolean} [failedFirst]
 * @property {Problem} [problem] only the failures of this row of the Errors view
 * @property {[number, number]} [period] in seconds on the run's clock, with 0 for no end; the whole run by default
 *
 * @typedef {object} SamplePanel
 * @property {string} run
 * @property {SampleChoice} choice
 * @property {SampleListing | ApiError | null} answer
 * @property {number} shown how many samples to draw
 * @property {Element | null} opener gets the focus back
 */

const samplesAtOnce = 25;

/** @type {SamplePanel | null} */
let samplePanel = null;

/**
 * Returns what a chart of time calls with the x of a point that is picked, or nothing in a report.
 * @param {Run} run @param {SampleChoice} choice
 * @returns {Chart["openPoint"]}
 */
function pointOpener({ report, timeline }, choice) {
  if (embeddedRun) return undefined;
  return (x) => {
    const i = timeline.at_s.findLastIndex((at) => at <= x);
    // The last point of a run also has what was counted at the very end.
    const isLast = i === timeline.at_s.length - 1 && report.result !== "running";
    const until = isLast ? 0 : timeline.at_s[i] + timeline.width_s[i];
    openSamples(report.run, { ...choice, period: [timeline.at_s[i], until] });
  };
}

/**
 * A button for the samples of a kind of error, or only the label in a report.
 * @param {Problem} problem @param {string} label
 */
function problemSamplesButton(problem, label) {
  const run = !embeddedRun && selectedRunId();
  if (!run) return label;
  return button({ class: "pick", title: "Show its samples" }, () => openSamples(run, { failed: true, problem }), label);
}

/** @param {string} run @param {SampleChoice} choice */
async function openSamples(run, choice) {
  /** @type {SamplePanel} */
  const panel = { run, choice, answer: null, shown: samplesAtOnce, opener: document.activeElement };
  samplePanel = panel;
  redraw();
  byId("samples").scrollTop = 0;
  byId("samples").focus({ preventScroll: true });
  panel.answer = await callApi(`v1/runs/${encodeURIComponent(run)}/samples?${sampleQuery(choice)}`, 35).catch(
    asApiError,
  );
  redraw();
}

function closeSamples() {
  if (samplePanel?.opener instanceof HTMLElement) samplePanel.opener.focus({ preventScroll: true });
  samplePanel = null;
}

/** @param {SampleChoice} choice */
function sampleQuery({ action = "", failed = false, problem, period = [0, 0] }) {
  const [after, until] = period.map((seconds) => `${Math.round(seconds * 1000)}ms`);
  return new URLSearchParams({ action, failed: String(failed), charted: String(!problem?.apart), after, until });
}

/** @param {Sample[]} samples in the order of time @param {SampleChoice} choice */
function chosenSamples(samples, { failed, failedFirst, problem }) {
  if (problem) {
    const { kind, actions, apart } = problem;
    return samples.filter((s) => s.error === kind && actions.includes(s.action) && s.apart === Boolean(apart));
  }
  if (failed) return samples;
  const slowestFirst = samples.toSorted((a, b) => (b.latency_ms ?? 0) - (a.latency_ms ?? 0));
  return failedFirst ? slowestFirst.toSorted((a, b) => Number(a.ok) - Number(b.ok)) : slowestFirst;
}

/**
 * The link's text comes from the configuration. The page's address holds the token, so it is no referrer.
 * @param {Sample} sample
 */
function traceLink({ link }) {
  const isWebLink = link !== null && /^https?:\/\//i.test(link);
  return isWebLink && html("a", { href: link, target: "_blank", rel: "noopener noreferrer" }, "Open its trace");
}

/** @param {Sample} s */
function sampleItem(s) {
  const outcome = s.error ?? (s.status === null ? "ok" : String(s.status));
  const facts = [
    s.error && s.status !== null && s.error !== `status_${s.status}` && `status ${s.status}`,
    s.request_id && `request id ${s.request_id}`,
    s.trace_id && `trace ${s.trace_id}`,
    `sent by ${s.population}, client ${s.client}, session ${s.session}`,
  ];
  return html(
    "li",
    {},
    html(
      "div",
      { class: "title" },
      html("b", {}, s.action),
      html("b", {}, formatMillis(s.latency_ms)),
      colored(s.ok ? "good" : "bad", outcome),
      html("time", { class: "faint" }, `${new Date(s.at).toISOString().slice(0, 23).replace("T", " ")} UTC`),
      traceLink(s),
    ),
    s.url && html("code", { class: "request" }, [s.method, s.url].filter(Boolean).join(" ")),
    html("p", { class: "faint" }, facts.filter(Boolean).join(" · ")),
    s.message && html("p", { class: "bad" }, s.message),
    s.reply && html("code", { class: "reply" }, s.reply),
    s.sealed && html("p", { class: "warn" }, "Its reply and query are sealed with a key that this server lacks."),
  );
}

/**
 * The listing's period is wider than the point's if the run's samples are kept in wider stretches.
 * @param {SampleListing} listing
 */
function samplePeriod({ after_s = 0, until_s = 0 }) {
  if (after_s === 0 && until_s === 0) return "in the whole run";
  return `that ended from ${formatDuration(after_s)} to ${until_s ? formatDuration(until_s) : "the end"}`;
}

/** @param {SamplePanel} panel @param {SampleListing} listing @returns {Child[]} */
function sampleList(panel, listing) {
  const samples = chosenSamples(listing.samples, panel.choice);
  if (samples.length === 0) return [emptyMessage("No such attempt was kept.")];
  const rest = samples.length - panel.shown;
  const showMore = () => {
    panel.shown += samplesAtOnce;
    byId("samples").focus({ preventScroll: true }); // the button may be about to go
  };
  return [
    html("ol", {}, samples.slice(0, panel.shown).map(sampleItem)),
    rest > 0 && button({ class: "pick more" }, showMore, `Show more (${formatCount(rest)} left)`),
  ];
}

/** @param {SamplePanel} panel @returns {Child[]} */
function samplePanelContent(panel) {
  const { choice, answer } = panel;
  const subject = choice.problem?.kind ?? choice.action;
  const what = choice.failed ? "some of the failures" : "the slowest attempts, and some failures,";
  const listing = answer instanceof ApiError ? null : answer;
  const heading = html(
    "h3",
    {},
    subject ? `Samples of ${subject}` : "Samples",
    listing && html("small", {}, `${what} ${samplePeriod(listing)}`),
  );
  const top = html("div", { class: "top" }, heading, button({ class: "pick close" }, closeSamples, "Close"));
  if (listing) return [top, ...sampleList(panel, listing)];
  return [top, emptyMessage(answer instanceof ApiError ? `They cannot be shown. ${answer.message}` : "Loading…")];
}

function drawSamples() {
  if (samplePanel?.run !== selectedRunId()) samplePanel = null;
  byId("samples").hidden = samplePanel === null;
  render(byId("samples"), samplePanel ? samplePanelContent(samplePanel) : []);
}

function startSamples() {
  addEventListener("hashchange", closeSamples);
  addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || !samplePanel) return;
    closeSamples();
    redraw();
  });
}
