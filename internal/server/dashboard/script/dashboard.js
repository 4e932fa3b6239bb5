// The live dashboard: polls the API each second, and draws the view that the address names.

const live = {
  /** @type {Workspace | null} */
  workspace: null,
  /** @type {Run | null} */
  run: null,
  /** When the workspace was last read, in milliseconds since the epoch. */
  lastResponseAt: 0,
  /** Why the latest poll failed, if it did. @type {ApiError | null} */
  connectionError: null,
  /** Why a run could not be read. @type {{run: string, error: ApiError} | null} */
  runError: null,
  /** The runs that have been requested, and have no answer yet. @type {Set<string>} */
  requestedRuns: new Set(),
  /** Requests for the workspace are numbered, so that a late answer never replaces a newer one. */
  lastRequest: 0,
  lastAnswered: 0,
};

/** @param {string} view @param {string} run empty for the newest */
function routeHash(view, run) {
  return `#${new URLSearchParams(run ? { view, run } : { view })}`;
}

function currentRoute() {
  const parts = new URLSearchParams(location.hash.slice(1));
  return { view: parts.get("view") ?? "overview", run: parts.get("run") ?? "" };
}

/** Newest first. */
function runningRuns() {
  const { runs = [], simulations = [] } = live.workspace ?? {};
  // The list of runs is limited in length, and may lack one that has been going for long.
  const unlisted = simulations.filter((s) => !runs.some((r) => r.run === s.run));
  return [...runs, ...unlisted].filter((r) => r.result === "running");
}

/** The run in the URL, or else the newest that is running, or else the newest. @returns {string | undefined} */
function selectedRunId() {
  return currentRoute().run || (runningRuns()[0] ?? live.workspace?.runs[0])?.run;
}

/** The selected run, if it has been read. Without a connection, nobody knows whether it is still running. */
function selectedRun() {
  const { run } = live;
  if (!run || run.report.run !== selectedRunId()) return null;
  return { ...run, report: asKnownNow(run.report) };
}

function selectedRunHasEnded() {
  const run = selectedRun();
  return run !== null && run.report.result !== "running";
}

/** @template {{phase: string, result: string}} R @param {R} run @returns {R} */
function asKnownNow(run) {
  return live.connectionError && run.result === "running" ? { ...run, phase: "unknown" } : run;
}

async function refreshRun() {
  const id = selectedRunId();
  if (!id || selectedRunHasEnded() || live.requestedRuns.has(id)) return;
  live.requestedRuns.add(id);
  try {
    /** @type {Run} */
    const run = await callApi(`v1/runs/${encodeURIComponent(id)}`, 35);
    if (id === selectedRunId()) showRun(run);
  } catch (error) {
    live.runError = { run: id, error: asApiError(error) };
  }
  live.requestedRuns.delete(id);
  drawUpdate();
}

/** @param {Run} run */
function showRun(run) {
  if (live.run?.report.run !== run.report.run) zoom = null;
  live.run = run;
  live.runError = null;
}

/** Reads the workspace, and then the selected run. It does not wait for the run, which may take long. */
async function refresh() {
  const request = ++live.lastRequest;
  /** @type {Workspace | ApiError} */
  const answer = await callApi("v1/status", 5).catch(asApiError);
  if (request < live.lastAnswered) return;
  live.lastAnswered = request;
  if (answer instanceof ApiError) {
    live.connectionError = answer;
  } else {
    Object.assign(live, { workspace: answer, lastResponseAt: Date.now(), connectionError: null });
    dropOutdatedHaltProblem();
    refreshRun();
  }
  drawUpdate();
}

/** A tab in the background goes on polling, so that it learns how a run ended, but draws only its title. */
function drawUpdate() {
  if (document.hidden) drawTitle();
  else redraw();
}

async function poll() {
  try {
    await refresh();
  } finally {
    setTimeout(poll, 1000);
  }
}

/** @param {string} tone @param {...Child} content */
function notice(tone, ...content) {
  return html("p", { class: `notice ${tone}` }, content);
}

/** Returns the workspace's name, or "" if it is the default or not known yet. */
function workspaceName() {
  const name = live.workspace?.name ?? "";
  return name === "default" ? "" : name;
}

/** Returns a command for this workspace, in quotes. @param {string} name */
function quotedCommand(name) {
  return `“simload ${name}${workspaceName() && ` -workspace ${workspaceName()}`}”`;
}

/** @param {ApiError} error */
function connectionNotice(error) {
  const since = live.lastResponseAt ? ` This page is as it was at ${formatTime(live.lastResponseAt)}.` : "";
  const advice = {
    unreachable: ` Run ${quotedCommand("dashboard")} to see the result, or ${quotedCommand("halt")} to stop any load.`,
    unauthorized: ` ${quotedCommand("dashboard")} prints a new one.`,
  }[error.code];
  return notice("warn", error.message, advice, since);
}

/** Points to load that is flowing while the page shows a run that has ended. @param {string} view */
function otherRunNotice(view) {
  const [running] = runningRuns();
  if (!running || !selectedRunHasEnded()) return null;
  const link = html("a", { href: routeHash(view, "") }, "Show it");
  return notice("blue", `A run of simulation.${running.simulation} is going now. `, link);
}

/** @param {string} view @returns {Child[]} */
function notices(view) {
  if (live.connectionError) return [haltNotice(), connectionNotice(live.connectionError)];
  const error = selectedRun() && selectedRunError();
  return [
    haltNotice(),
    error && notice("warn", `These figures are out of date. ${error.message}`),
    otherRunNotice(view),
  ];
}

function selectedRunError() {
  return live.runError && live.runError.run === selectedRunId() ? live.runError.error : null;
}

/** @param {string} view @returns {Child[]} */
function liveRun(view) {
  const run = selectedRun();
  const views = runViews();
  if (run) return [resultCard(run), ...(Object.hasOwn(views, view) ? views[view] : overviewView)(run)];
  const error = selectedRunError();
  if (error?.code === "not_found") {
    const text = `This workspace has no run “${selectedRunId()}”. Runs are kept for 30 days. `;
    return [card("No such run", "", emptyMessage(text, html("a", { href: routeHash("runs", "") }, "List the runs")))];
  }
  if (error || live.connectionError) return [emptyMessage("This run cannot be shown. ", error?.message)];
  if (!live.workspace || selectedRunId()) return [emptyMessage("Loading…")];
  return [card("No run yet", "", emptyMessage(`${quotedCommand("apply")} starts one, and it shows here.`))];
}

/** Sets the page's title, and shows the workspace's name in the header, unless it is the default. */
function drawTitle() {
  const report = selectedRun()?.report;
  const workspace = workspaceName();
  const run = report && `${report.simulation} ${report.result === "running" ? report.phase : report.result}`;
  document.title = [run, workspace, "simload"].filter(Boolean).join(" · ");
  render(byId("workspace-name"), workspace ? [` / ${workspace}`] : []);
}

function drawDashboard() {
  const { view, run } = currentRoute();
  const { workspace } = live;
  /** @type {Record<string, (workspace: Workspace) => Child[]>} */
  const workspaceViews = { workspace: workspaceView, runs: runsView };
  const drawWorkspace = Object.hasOwn(workspaceViews, view) && workspaceViews[view];
  /** @param {string} href @param {boolean} current @param {...Child} label */
  const link = (href, current, ...label) => html("a", { href, "aria-current": current && "page" }, label);
  const views = Object.keys({ ...runViews(), ...workspaceViews }).map((name) =>
    link(routeHash(name, run), name === view, name),
  );
  const simulations = (workspace?.simulations ?? []).map((s) =>
    link(routeHash(view, s.run), s.run === selectedRunId(), s.simulation, badge(asKnownNow(s))),
  );

  const isFinal = !drawWorkspace && selectedRunHasEnded();
  document.body.classList.toggle("stale", live.connectionError !== null && !isFinal);
  drawHaltButton();
  drawTitle();
  render(byId("notices"), notices(view));
  render(byId("views"), views);
  render(byId("simulations"), drawWorkspace || simulations.length < 2 ? [] : simulations);
  render(byId("run"), drawWorkspace ? [] : liveRun(view));
  render(byId("workspace"), drawWorkspace && workspace ? drawWorkspace(workspace) : []);
  drawSamples();
}

function startDashboard() {
  byId("halt").onclick = halt;
  startSamples();
  addEventListener("hashchange", () => {
    redraw();
    scrollTo(0, 0);
    refresh();
  });
  document.addEventListener("visibilitychange", () => {
    drawUpdate();
    refresh();
  });
  poll();
}
