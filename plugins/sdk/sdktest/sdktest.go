// Package sdktest runs a provider inside a test, through the real protocol
// but with no child process.
//
//	p := sdktest.Start(t, provider(), `{"url": "`+server.URL+`"}`)
//	reply := p.Do(sdktest.Call{Action: "ask", Varying: `{"prompt": "hello"}`})
//	if string(reply.Result) != `{"text":"hi"}` {
//		t.Errorf("got %v", reply)
//	}
//
// It works inside testing/synctest, for timeouts on virtual time.
// The run's id is "test-run".
package sdktest

import (
	"context"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/simload/simload/internal/plugin/wire"
	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/internal/serve"
)

// Provider is a running provider. Its methods fail the test if the protocol is
// broken, so they belong on the test's goroutine; use [Provider.Begin] to overlap calls.
type Provider struct {
	t         testing.TB
	rpc       proto.ProviderClient
	stream    grpc.BidiStreamingClient[proto.Batch, proto.Replies]
	settings  *proto.Block
	templates map[string]uint32
	lastID    uint64
	pending   map[uint64]*Pending // the calls whose last reply has not come
}

// Start runs p with settings, a JSON object, until the test ends.
func Start[P any](t testing.TB, p *sdk.Provider[P], settings string) *Provider {
	t.Helper()
	h := &Provider{t: t, templates: map[string]uint32{}, pending: map[uint64]*Pending{}}
	server, err := serve.NewServer(p)
	h.must(err)
	h.connect(server)
	h.stream, err = h.rpc.Run(context.Background())
	h.must(err)
	t.Cleanup(h.close)
	h.Configure(settings)
	return h
}

func (p *Provider) connect(server *serve.Server) {
	listener, g := bufconn.Listen(1<<20), grpc.NewServer(wire.ServerOptions()...)
	proto.RegisterProviderServer(g, server)
	go func() { _ = g.Serve(listener) }()
	p.t.Cleanup(g.Stop)
	conn, err := grpc.NewClient("passthrough:provider", append(wire.DialOptions(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
	)...)
	p.must(err)
	p.t.Cleanup(func() { conn.Close() })
	p.rpc = proto.NewProviderClient(conn)
}

// receive reads one message of replies, and gives each to its call.
func (p *Provider) receive() error {
	replies, err := p.stream.Recv()
	for _, r := range replies.GetReplies() {
		c := p.pending[r.GetId()]
		if c == nil {
			p.t.Errorf("a reply that no call waits for: %v", r)
			continue
		}
		c.replies = append(c.replies, r)
		if r.GetStatus() != proto.Status_MESSAGE {
			delete(p.pending, c.id)
		}
	}
	return err
}

// close cancels the calls in flight, and checks that each gets a last reply.
func (p *Provider) close() {
	err := p.stream.CloseSend()
	for err == nil {
		err = p.receive()
	}
	if len(p.pending) > 0 {
		p.t.Errorf("%d calls had no last reply when the stream ended: %v", len(p.pending), err)
	}
}

// Configure changes the settings, which must be valid.
func (p *Provider) Configure(settings string) {
	p.t.Helper()
	p.settings = &proto.Block{Constants: []byte(settings)}
	p.requireValid(p.rpc.Configure(context.Background(), p.settings))
}

// Validate returns the diagnostics that a plan would show for a call under the current settings. If c names no action,
// check or fix, it validates c.Constants as settings.
func (p *Provider) Validate(c Call) *proto.Report {
	p.t.Helper()
	block := c.block()
	if block.GetOp() != proto.Op_SETTINGS {
		block.Settings = p.settings
	}
	report, err := p.rpc.Validate(context.Background(), block)
	p.must(err)
	return report
}

// EndClient cancels a client's calls and closes what it holds.
func (p *Provider) EndClient(client uint64) {
	p.t.Helper()
	p.must(p.stream.Send(&proto.Batch{EndedClients: []uint64{client}}))
}

// Halt cancels every call. Later calls are answered as not sent.
func (p *Provider) Halt() {
	p.t.Helper()
	_, err := p.rpc.Halt(context.Background(), &proto.Empty{})
	p.must(err)
}

func (p *Provider) requireValid(report *proto.Report, err error) {
	p.t.Helper()
	p.must(err)
	for _, d := range report.GetDiagnostics() {
		if !d.GetWarning() {
			p.t.Fatalf("%s: %s", d.GetSummary(), d.GetDetail())
		}
	}
}

func (p *Provider) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}
