// Requests to the HTTP API of whichever process serves the page: an agent, or `simload dashboard`.

/** How long to try again without an answer, as while one process hands the address to another. */
const handoverMillis = 1500;

/** A request that failed. Its message is a sentence for the user. */
class ApiError extends Error {
  /** @param {string} code the API's, or "unreachable" if there was no answer @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {unknown} error what callApi threw */
function asApiError(error) {
  if (error instanceof ApiError) return error;
  throw error;
}

/** @param {number} millis */
function sleep(millis) {
  return new Promise((resolve) => setTimeout(resolve, millis));
}

/**
 * Returns the JSON of the answer, or throws an ApiError.
 * @template T
 * @param {string} path @param {number} timeoutSeconds @param {RequestInit} request
 * @returns {Promise<T>}
 */
async function callApi(path, timeoutSeconds, request = {}) {
  const retryUntil = Date.now() + handoverMillis;
  for (;;) {
    try {
      return await callApiOnce(path, { ...request, signal: AbortSignal.timeout(timeoutSeconds * 1000) });
    } catch (error) {
      if (!["unreachable", "leaving"].includes(asApiError(error).code) || Date.now() > retryUntil) throw error;
    }
    await sleep(250);
  }
}

/** @param {string} path @param {RequestInit} request */
async function callApiOnce(path, request) {
  // The token stays in the URL, since a reload needs it to fetch the page.
  const token = encodeURIComponent(new URLSearchParams(location.search).get("token") ?? "");
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(path, { ...request, headers, cache: "no-store" }).catch(() => null);
  // An answer that is not the API's comes from a proxy, or from another program that has taken the port.
  const body = await response?.json().catch(() => null);
  if (response?.ok && body) return body;
  if (typeof body?.code !== "string") throw new ApiError("unreachable", "The agent has gone, or cannot be reached.");
  if (body.code === "unauthorized") throw new ApiError(body.code, "This link has ended, as it does after a destroy.");
  throw new ApiError(body.code, `simload says: ${String(body.error).slice(0, 500)}.`);
}
