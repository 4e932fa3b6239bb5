// The benchmark's HTTP works, for k6. The environment gives the URL and the name of the work.
import { check } from "k6";
import http from "k6/http";

const isSession = __ENV.WORK === "session";

/** @type {import("k6/options").Options} */
export const options = {
  // k6 advises this for a body that is not read.
  discardResponseBodies: !isSession,
  insecureSkipTLSVerify: true,
  noConnectionReuse: __ENV.WORK === "handshake",
  thresholds: { http_req_failed: ["rate==0"], ...(isSession && { checks: ["rate==1"] }) },
};

const url = __ENV.URL;
const json = { "Content-Type": "application/json" };

/** @returns {void} */
function get() {
  http.get(`${url}/`);
}

/** @returns {void} */
function session() {
  const credentials = JSON.stringify({ name: `user-${__VU}`, password: "secret" });
  const reply = http.post(`${url}/login`, credentials, { headers: json });
  const login = /** @type {{ token: string, id: number }} */ (reply.json());
  const bearer = { Authorization: `Bearer ${login.token}` };
  const user = http.get(`${url}/users/${login.id}`, { headers: bearer });
  check(user, { plan: (r) => r.json("plan") === "gold" });
  const order = JSON.stringify({ user: login.id, item: "tea", quantity: 2 });
  http.post(`${url}/orders`, order, { headers: { ...bearer, ...json } });
}

export default isSession ? session : get;
