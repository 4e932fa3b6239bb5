//go:build unix

package e2e

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
)

const grpcConfig = `
provider "grpc" {
  address   = %q
  plaintext = true
  %s
}
action "grpc_call" "absent" {
  method  = "grpc.health.v1.Health/Check"
  message = { service = "nothing" }
  expect  = result.status == "NOT_FOUND"
}
action "grpc_call" "watch" {
  method = "grpc.health.v1.Health/Watch"
  expect = result.json.status == "SERVING"
  on_message { until = result.json.status == "SERVING" }
}
behavior "probe" {
  step "probe" { do = [action.absent, action.watch] }
}`

func TestGRPCCallsMatchTheServersCount(t *testing.T) {
	t.Parallel()
	var checks atomic.Int64
	count := func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		checks.Add(1)
		return handler(ctx, request)
	}
	server := grpc.NewServer(grpc.UnaryInterceptor(count))
	healthpb.RegisterHealthServer(server, health.NewServer())
	reflection.Register(server)
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)

	w := newWorkspace(t)
	w.write("grpc.sim.hcl", fmt.Sprintf(grpcConfig, l.Addr(), ""))
	w.simulate("probe", "arrivals = 50", `duration = "1s"`)
	w.apply(exitOK).prints(l.Addr().String())
	actions := w.report().Metrics.Action
	equal(t, "checks that were ok", actions["absent"].OK, 50)
	equal(t, "watches that were ok", actions["watch"].OK, 50)
	equal(t, "checks at the server", checks.Load(), 50)

	w.write("grpc.sim.hcl", fmt.Sprintf(grpcConfig, l.Addr(), `proto_files = ["health.proto"]`))
	w.write("health.proto", "syntax = 'proto3';\nmesage Request {}")
	w.run(exitError, "plan").complains("grpc.sim.hcl line 5", "health.proto:2")
	w.write("health.proto", `syntax = "proto3"; package grpc.health.v1;
message Request { string service = 1; }
message Response { enum Status { UNKNOWN = 0; SERVING = 1; } Status status = 1; }
service Health { rpc Check(Request) returns (Response); rpc Watch(Request) returns (stream Response); }`)
	w.run(exitOK, "try", "probe").prints("Health/Check", "NOT_FOUND unknown service", `{"status":"SERVING"}`)

	w.replaceIn("grpc.sim.hcl", "Health/Watch", "Health/Wach")
	w.replaceIn("grpc.sim.hcl", `"nothing"`, "uuid()")
	w.replaceIn("grpc.sim.hcl", "Health/Check", "Helth/Check")
	w.run(exitError, "validate").
		complains("grpc.sim.hcl line 8", "no service grpc.health.v1.Helth", "grpc.sim.hcl line 13", "has no method Wach")
}
