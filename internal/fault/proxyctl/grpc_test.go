package proxyctl

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/simload/simload/internal/fault/proxymsg"
	"github.com/simload/simload/internal/state"
)

func newGRPCFixture(t testing.TB) (r *fixture, server *grpc.Server, address string) {
	r = &fixture{}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	server = grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo,
		next grpc.UnaryHandler) (any, error) {
		r.served.Add(1)
		_ = grpc.SetTrailer(ctx, metadata.Pairs("cost", "3"))
		return next(ctx, req)
	}))
	healthpb.RegisterHealthServer(server, health.NewServer())
	reflection.Register(server)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	address = listener.Addr().String()
	return r.start(t, state.Dependency{Upstream: "http://" + address}), server, address
}

func dial(t testing.TB, address string) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func checkHealth(ctx context.Context, conn *grpc.ClientConn, service string, options ...grpc.CallOption) error {
	_, err := healthpb.NewHealthClient(conn).Check(ctx, &healthpb.HealthCheckRequest{Service: service}, options...)
	return err
}

func TestGRPCPasses(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r, server, _ := newGRPCFixture(t)
	conn := dial(t, r.Address())
	r.begin()
	for _, want := range []struct {
		service string
		code    codes.Code
	}{{"", codes.OK}, {"absent", codes.NotFound}} {
		var trailer metadata.MD
		if err := checkHealth(t.Context(), conn, want.service, grpc.Trailer(&trailer)); status.Code(err) != want.code ||
			len(trailer["cost"]) != 1 {
			t.Errorf("got %v with %v, want %v", err, trailer, want.code)
		}
	}
	if calls := r.awaitEnded(2); calls[0].Name() != "POST /grpc.health.v1.Health/Check" || calls[0].Status != 200 ||
		calls[1].Status != 404 ||
		calls[0].GaveUp || calls[1].GaveUp || calls[0].Digest == calls[1].Digest {
		t.Errorf("logged %+v", calls)
	}
	server.Stop()
	if err := checkHealth(t.Context(), conn, ""); status.Code(err) != codes.Unavailable ||
		!strings.Contains(err.Error(), "did not inject") {
		t.Errorf("with the upstream down: got %v", err)
	}
}

func TestGRPCStreamHasOneDigestWhetherFailedOrPassed(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r, _, _ := newGRPCFixture(t)
	reflector := reflectionpb.NewServerReflectionClient(dial(t, r.Address()))
	r.begin(proxymsg.Rule{Occurrence: 1, Kind: state.FaultError})
	for _, want := range []codes.Code{codes.Internal, codes.OK} {
		stream, err := reflector.ServerReflectionInfo(t.Context())
		must(t, err)
		for i := 0; i < 3 && err == nil; i++ {
			_ = stream.Send(&reflectionpb.ServerReflectionRequest{
				MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{},
			})
			_, err = stream.Recv()
		}
		must(t, stream.CloseSend())
		if status.Code(err) != want {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	if calls := r.awaitEnded(2); calls[0].Digest != calls[1].Digest {
		t.Errorf("logged %+v", calls)
	}
}

func TestKindsOverGRPC(t *testing.T) {
	t.Parallel()
	r, _, _ := newGRPCFixture(t)
	conn, marked := dial(t, r.Address()), metadata.AppendToOutgoingContext(t.Context(), "x-simload-run", "r1")
	for kind, want := range map[state.FaultKind]string{
		state.FaultError:       "Internal desc = simload injected error into pricing",
		state.FaultReset:       "Internal desc = stream terminated by RST_STREAM",
		state.FaultTimeout:     "DeadlineExceeded desc = simload injected",
		state.FaultOpenCircuit: "Unavailable desc = simload injected",
	} {
		r.begin(proxymsg.Rule{Kind: kind, Run: "r1"})
		if err := checkHealth(marked, conn, ""); err == nil || !strings.Contains(err.Error(), want) ||
			r.awaitEnded(1)[0].Injected != kind {
			t.Errorf("%s: got %v", kind, err)
		}
	}
	r.begin(proxymsg.Rule{Kind: state.FaultTimeout, Hold: true})
	ctx, giveUp := context.WithCancel(t.Context())
	answered := inBackground(func() error { return checkHealth(ctx, conn, "") })
	r.awaitHeldCall()
	giveUp()
	if err := <-answered; status.Code(err) != codes.Canceled || !r.awaitEnded(1)[0].GaveUp || r.served.Load() != 0 {
		t.Errorf("held: got %v, and the upstream served %d", err, r.served.Load())
	}
	const delay = 40 * time.Millisecond
	r.begin(proxymsg.Rule{Kind: state.FaultDelay, Delay: delay})
	if start, err := time.Now(), checkHealth(t.Context(), conn, ""); err != nil || time.Since(start) < delay ||
		r.served.Load() != 1 {
		t.Errorf("delayed: got %v after %v", err, time.Since(start))
	}
}
