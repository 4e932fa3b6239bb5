// The live page: it asks the agent each second, and sends the halt.

const live = {
  /** @type {Workspace | null} */
  workspace: null,
  /** @type {Run | null} */
  run: null,
  /** When the agent last answered, in milliseconds. */
  heardAt: 0,
  /** Why it has not since. */
  silence: "",
  /** Why the chosen run cannot be shown. */
  runProblem: "",
  /** What became of the last press of Halt, unless it worked. */
  haltProblem: "",
  halting: false,
};

/** An answer other than success, as against none. */
class Refusal extends Error {}

/** @param {string} path @param {RequestInit} request */
async function ask(path, request = {}) {
  // The token stays in the address, since a reload needs it to get the page at all.
  const token = new URLSearchParams(location.search).get("token");
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const answer = await fetch(path, { ...request, headers, cache: "no-store", signal: AbortSignal.timeout(5000) });
  if (answer.status === 401) throw new Refusal("The agent no longer accepts this link.");
  if (!answer.ok) throw new Refusal(`The agent answered ${answer.status}: ${(await answer.text()).slice(0, 300)}`);
  return answer;
}

/** @param {unknown} error */
function explain(error) {
  return error instanceof Refusal ? error.message : "The agent has gone, or cannot be reached.";
}

/** @param {string} view @param {string} run empty for the newest */
function address(view, run) {
  return `#${new URLSearchParams(run ? { view, run } : { view })}`;
}

function chosen() {
  const parts = new URLSearchParams(location.hash.slice(1));
  return { view: parts.get("view") ?? "overview", run: parts.get("run") ?? "" };
}

/** The chosen run, or else the newest that is going, or else the newest. */
function wantedRun() {
  const runs = live.workspace?.runs ?? [];
  return chosen().run || (runs.find((r) => r.result === "running") ?? runs[0])?.run;
}

async function refreshRun() {
  const id = wantedRun();
  if (live.run?.report.run !== id) [live.run, zoom] = [null, null];
  if (!id || (live.run && live.run.report.result !== "running")) return;
  try {
    const run = await (await ask(`v1/runs/${encodeURIComponent(id)}`)).json();
    if (id === wantedRun()) [live.run, live.runProblem] = [run, ""];
  } catch (error) {
    live.runProblem = `Run ${id} could not be read. ${explain(error)}`;
  }
}

async function refresh() {
  try {
    live.workspace = await (await ask("v1/status")).json();
    [live.heardAt, live.silence, live.runProblem] = [Date.now(), "", ""];
    await refreshRun();
  } catch (error) {
    live.silence = explain(error);
  }
  redraw();
}

async function poll() {
  try {
    if (!document.hidden || !live.heardAt) await refresh();
  } finally {
    setTimeout(poll, 1000);
  }
}

async function halt() {
  [live.halting, live.haltProblem] = [true, ""];
  // The request leaves before any drawing, which could fail.
  const answer = ask("v1/halt", {
    method: "POST",
    body: JSON.stringify({ reason: "Halt was pressed on the dashboard" }),
  });
  byId("halt").textContent = "Halting…";
  try {
    await answer;
  } catch (error) {
    live.haltProblem = `The halt was not confirmed. ${explain(error)} Run “simload halt”.`;
  }
  live.halting = false;
  await refresh();
}

/** @returns {Child[]} */
function notices() {
  const { workspace, silence, heardAt } = live;
  /** @param {string} tone @param {string} text */
  const notice = (tone, text) => html("p", { class: `notice ${tone}` }, text);
  const since = heardAt ? `This page is as it was at ${moment(heardAt)}.` : "";
  const by = workspace?.halt ? ` ${signature(workspace.halt)}` : "";
  return [
    live.haltProblem && notice("bad", live.haltProblem),
    silence && notice("warn", `${silence} ${since} “simload status” tells what is running, and where to watch it.`),
    !silence && live.runProblem && notice("warn", live.runProblem),
    workspace?.halted && notice("bad", `Halted${by}. Load does not come back by itself.`),
  ];
}

/** @param {string} view @returns {Child[]} */
function liveRun(view) {
  const { run } = live;
  if (run && run.report.run === wantedRun()) return [verdict(run), ...(runViews()[view] ?? overview)(run)];
  if (live.silence || live.runProblem) return [empty("This run cannot be shown. “simload report -html” draws it.")];
  if (!live.workspace || wantedRun()) return [empty("Loading…")];
  return [card("No run yet", "", empty("“simload apply” starts one, and it shows here."))];
}

function drawDashboard() {
  const { view, run } = chosen();
  const { workspace } = live;
  /** @type {Partial<Record<string, (workspace: Workspace) => Child[]>>} */
  const workspaceViews = { workspace: poolsAndAgents, runs: pastRuns };
  const beside = workspaceViews[view];
  /** @param {string} href @param {boolean} current @param {...Child} label */
  const link = (href, current, ...label) => html("a", { href, "aria-current": current && "page" }, label);
  const views = Object.keys({ ...runViews(), ...workspaceViews }).map((name) =>
    link(address(name, run), name === view, name),
  );
  const simulations = (workspace?.simulations ?? []).map((s) =>
    link(address(view, s.run), s.run === wantedRun(), s.simulation, badge(s)),
  );

  byId("halt").textContent = live.halting ? "Halting…" : "Halt";
  const final = !beside && live.run !== null && live.run.report.result !== "running";
  document.body.classList.toggle("stale", live.silence !== "" && !final);
  document.title = live.run
    ? `${live.run.report.simulation} ${live.silence ? "(no agent)" : live.run.report.phase} · simload`
    : "simload";
  show(byId("notices"), notices());
  show(byId("views"), views);
  show(byId("simulations"), beside || simulations.length < 2 ? [] : simulations);
  show(byId("run"), beside ? [] : liveRun(view));
  show(byId("workspace"), beside && workspace ? beside(workspace) : []);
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
