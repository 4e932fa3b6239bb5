// The Halt button, and what the page says about a halt. The button is never disabled, whatever the page last heard.

/** Longer than the API takes to answer, even if it has to wait for the store and then for every agent. */
const haltTimeoutSeconds = 30;

const haltUnconfirmed =
  "The halt is recorded, but not every agent has confirmed it. One that is frozen or cut off stops by itself.";

const halting = {
  /** How many requests have no answer yet. */
  pending: 0,
  /**
   * What went wrong with the latest request, and the runs that it was to stop. The workspace's own state replaces it.
   * @type {{message: string, runs: string[]} | null}
   */
  problem: null,
};

async function halt() {
  // Send the request before any drawing, which could fail.
  /** @type {Promise<{confirmed: boolean}>} */
  const answer = callApi("v1/halt", haltTimeoutSeconds, {
    method: "POST",
    body: JSON.stringify({ reason: "Halt was pressed on the dashboard" }),
  });
  halting.pending++;
  halting.problem = null;
  drawHaltButton();
  const message = await answer.then(
    ({ confirmed }) => (confirmed ? "" : haltUnconfirmed),
    (error) => `The halt was not confirmed. ${asApiError(error).message} Run ${quotedCommand("halt")}.`,
  );
  halting.pending--;
  halting.problem = message ? { message, runs: runningRuns().map((r) => r.run) } : null;
  redraw();
  await refresh();
}

/** Called when live.workspace has just been read. */
function dropOutdatedHaltProblem() {
  const { workspace } = live;
  const stillRunning = runningRuns().some((r) => halting.problem?.runs.includes(r.run));
  if (workspace && (workspace.halted || (!stillRunning && workspace.schedules.length === 0))) halting.problem = null;
}

function drawHaltButton() {
  byId("halt").textContent = halting.pending > 0 ? "Halting…" : "Halt";
}

/** Without a connection it does not say "Halted", since an apply may have lifted the halt. @returns {Child} */
function haltNotice() {
  const { workspace, connectionError } = live;
  if (halting.problem) return notice("bad", halting.problem.message);
  if (!workspace?.halted || connectionError) return null;
  const by = workspace.halt ? ` ${haltAttribution(workspace.halt)}` : "";
  if (runningRuns().length === 0) return notice("bad", `Halted${by}. Nothing is sent until the next apply.`);
  return notice("bad", haltUnconfirmed);
}
