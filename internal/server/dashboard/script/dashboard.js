// The live dashboard: polls the agent's API each second, and sends halt requests.

const live = {
  /** @type {Workspace | null} */
  workspace: null,
  /** @type {Run | null} */
  run: null,
  /** When the agent last responded, in milliseconds since the epoch. */
  lastResponseAt: 0,
  /** Why the latest poll failed, if it did. */
  connectionError: "",
  /** Why the selected run cannot be shown. */
  runError: "",
  /** Why the latest halt request failed, if it did. */
  haltError: "",
  halting: false,
};

/** An error response from the agent, as opposed to no response. */
class ApiError extends Error {}

/** @param {string} path @param {RequestInit} request */
async function apiFetch(path, request = {}) {
  // The token stays in the URL, since a reload needs it to fetch the page.
  const token = new URLSearchParams(location.search).get("token");
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(path, { ...request, headers, cache: "no-store", signal: AbortSignal.timeout(5000) });
  if (response.status === 401) throw new ApiError("The agent no longer accepts this link.");
  if (!response.ok)
    throw new ApiError(`The agent answered ${response.status}: ${(await response.text()).slice(0, 300)}`);
  return response;
}

/** @param {unknown} error */
function errorMessage(error) {
  return error instanceof ApiError ? error.message : "The agent has gone, or cannot be reached.";
}

/** @param {string} view @param {string} run empty for the newest */
function routeHash(view, run) {
  return `#${new URLSearchParams(run ? { view, run } : { view })}`;
}

function currentRoute() {
  const parts = new URLSearchParams(location.hash.slice(1));
  return { view: parts.get("view") ?? "overview", run: parts.get("run") ?? "" };
}

/** The run in the URL, or else the newest that is running, or else the newest. */
function selectedRunId() {
  const runs = live.workspace?.runs ?? [];
  return currentRoute().run || (runs.find((r) => r.result === "running") ?? runs[0])?.run;
}

async function refreshRun() {
  const id = selectedRunId();
  if (live.run?.report.run !== id) [live.run, zoom] = [null, null];
  if (!id || (live.run && live.run.report.result !== "running")) return;
  try {
    const run = await (await apiFetch(`v1/runs/${encodeURIComponent(id)}`)).json();
    if (id === selectedRunId()) [live.run, live.runError] = [run, ""];
  } catch (error) {
    live.runError = `Run ${id} could not be read. ${errorMessage(error)}`;
  }
}

async function refresh() {
  try {
    live.workspace = await (await apiFetch("v1/status")).json();
    live.lastResponseAt = Date.now();
    live.connectionError = "";
    live.runError = "";
    await refreshRun();
  } catch (error) {
    live.connectionError = errorMessage(error);
  }
  redraw();
}

async function poll() {
  try {
    if (!document.hidden || !live.lastResponseAt) await refresh();
  } finally {
    setTimeout(poll, 1000);
  }
}

async function halt() {
  live.halting = true;
  live.haltError = "";
  // Send the request before any drawing, which could fail.
  const response = apiFetch("v1/halt", {
    method: "POST",
    body: JSON.stringify({ reason: "Halt was pressed on the dashboard" }),
  });
  byId("halt").textContent = "Halting…";
  try {
    await response;
  } catch (error) {
    live.haltError = `The halt was not confirmed. ${errorMessage(error)} Run “simload halt”.`;
  }
  live.halting = false;
  await refresh();
}

/** @returns {Child[]} */
function notices() {
  const { workspace, connectionError, lastResponseAt } = live;
  /** @param {string} tone @param {string} text */
  const notice = (tone, text) => html("p", { class: `notice ${tone}` }, text);
  const since = lastResponseAt ? `This page is as it was at ${formatTime(lastResponseAt)}.` : "";
  const by = workspace?.halt ? ` ${haltAttribution(workspace.halt)}` : "";
  return [
    live.haltError && notice("bad", live.haltError),
    connectionError &&
      notice("warn", `${connectionError} ${since} “simload status” tells what is running, and where to watch it.`),
    !connectionError && live.runError && notice("warn", live.runError),
    workspace?.halted && notice("bad", `Halted${by}. Load does not come back by itself.`),
  ];
}

/** @param {string} view @returns {Child[]} */
function liveRun(view) {
  const { run } = live;
  if (run && run.report.run === selectedRunId()) return [resultCard(run), ...(runViews()[view] ?? overviewView)(run)];
  if (live.connectionError || live.runError)
    return [emptyMessage("This run cannot be shown. “simload report -html” draws it.")];
  if (!live.workspace || selectedRunId()) return [emptyMessage("Loading…")];
  return [card("No run yet", "", emptyMessage("“simload apply” starts one, and it shows here."))];
}

function drawDashboard() {
  const { view, run } = currentRoute();
  const { workspace } = live;
  /** @type {Partial<Record<string, (workspace: Workspace) => Child[]>>} */
  const workspaceViews = { workspace: workspaceView, runs: runsView };
  const drawWorkspace = workspaceViews[view];
  /** @param {string} href @param {boolean} current @param {...Child} label */
  const link = (href, current, ...label) => html("a", { href, "aria-current": current && "page" }, label);
  const views = Object.keys({ ...runViews(), ...workspaceViews }).map((name) =>
    link(routeHash(name, run), name === view, name),
  );
  const simulations = (workspace?.simulations ?? []).map((s) =>
    link(routeHash(view, s.run), s.run === selectedRunId(), s.simulation, badge(s)),
  );

  byId("halt").textContent = live.halting ? "Halting…" : "Halt";
  const final = !drawWorkspace && live.run !== null && live.run.report.result !== "running";
  document.body.classList.toggle("stale", live.connectionError !== "" && !final);
  document.title = live.run
    ? `${live.run.report.simulation} ${live.connectionError ? "(no agent)" : live.run.report.phase} · simload`
    : "simload";
  render(byId("notices"), notices());
  render(byId("views"), views);
  render(byId("simulations"), drawWorkspace || simulations.length < 2 ? [] : simulations);
  render(byId("run"), drawWorkspace ? [] : liveRun(view));
  render(byId("workspace"), drawWorkspace && workspace ? drawWorkspace(workspace) : []);
}

function startDashboard() {
  byId("halt").onclick = halt;
  addEventListener("hashchange", () => {
    redraw();
    scrollTo(0, 0);
    refresh();
  });
  redraw();
  poll();
}
