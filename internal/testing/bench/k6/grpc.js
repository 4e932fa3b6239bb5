// The benchmark's unary gRPC call, for k6. The environment gives the address.
import { check } from "k6";
import grpc from "k6/net/grpc";

/** @type {import("k6/options").Options} */
export const options = { thresholds: { checks: ["rate==1"] } };

const client = new grpc.Client();

/** @returns {void} */
export default function call() {
  if (__ITER === 0) {
    client.connect(__ENV.URL, { plaintext: true, reflect: true });
  }
  const reply = client.invoke("grpc.health.v1.Health/Check", { service: "orders" });
  check(reply, { status: (r) => r.status === grpc.StatusOK });
}
