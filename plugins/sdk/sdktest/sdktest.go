// Package sdktest runs a provider inside a test, through the real protocol
// but with no child process.
package sdktest

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/simload/simload/internal/wire"
	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/internal/serve"
)

// RunID is what sdk.RunID returns in a test.
const RunID = "test-run"

// Call is an action to carry out. Arguments are JSON objects.
type Call struct {
	Action string
	// Constants are sent once for all equal calls, and Varying with each.
	Constants, Varying string
	// Reads lists the paths of the result to return. Nil is the whole result.
	Reads  [][]string
	Client uint64
	// Timeout and StartBy set no limit when zero.
	Timeout time.Duration
	StartBy time.Time
	// Trace asks for the exchange as text, as `simload try` does.
	Trace bool
}

// Provider is a running provider. Its methods fail the test if the protocol is
// broken, so they belong on the test's goroutine; use [Provider.Begin] to overlap calls.
type Provider struct {
	t         testing.TB
	rpc       proto.ProviderClient
	stream    grpc.BidiStreamingClient[proto.Batch, proto.Replies]
	templates map[string]uint32
	lastID    uint64
	waiting   sync.Map // call id to chan *proto.Reply
	ended     chan struct{}
}

// Start runs p with settings, a JSON object, until the test ends.
func Start[P any](t testing.TB, p *sdk.Provider[P], settings string) *Provider {
	t.Helper()
	h := &Provider{t: t, templates: map[string]uint32{}, ended: make(chan struct{})}
	server, err := serve.NewServer((*serve.Definition)(p))
	h.must(err)
	h.connect(server)
	h.stream, err = h.rpc.Run(context.Background())
	h.must(err)
	go h.receive()
	t.Cleanup(func() {
		_ = h.stream.CloseSend()
		<-h.ended
	})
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

func (p *Provider) receive() {
	defer close(p.ended)
	for {
		replies, err := p.stream.Recv()
		if err != nil {
			return
		}
		for _, r := range replies.GetReplies() {
			if waiter, ok := p.waiting.LoadAndDelete(r.GetId()); ok {
				waiter.(chan *proto.Reply) <- r
			} else {
				p.t.Errorf("a reply that no call waits for: %v", r)
			}
		}
	}
}

// Configure changes the settings, which must be valid.
func (p *Provider) Configure(settings string) {
	p.t.Helper()
	p.accept(p.rpc.Configure(context.Background(), &proto.Block{Constants: []byte(settings)}))
}

// Validate returns what a plan would say of a call, or with no Action, of settings in Constants.
func (p *Provider) Validate(c Call) *proto.Report {
	p.t.Helper()
	report, err := p.rpc.Validate(context.Background(), c.block())
	p.must(err)
	return report
}

func (c Call) block() *proto.Block {
	b := &proto.Block{
		Name: c.Action, Constants: []byte(c.Constants),
		Varying: slices.Sorted(maps.Keys(gjson.Parse(c.Varying).Map())),
	}
	if c.Action != "" {
		b.Op = proto.Op_ACTION
	}
	return b
}

// Do carries out a call and returns its reply.
func (p *Provider) Do(c Call) *proto.Reply {
	p.t.Helper()
	return p.Begin(c).Wait()
}

// Begin sends a call without waiting for its reply.
func (p *Provider) Begin(c Call) *Pending {
	p.t.Helper()
	p.lastID++
	pending := &Pending{p, p.lastID, make(chan *proto.Reply, 1)}
	p.waiting.Store(pending.id, pending.reply)
	batch := &proto.Batch{Calls: []*proto.Call{{
		Id: pending.id, Template: p.template(c), Client: c.Client, Args: []byte(c.Varying), TimeoutNs: int64(c.Timeout),
		Trace: c.Trace,
	}}}
	if !c.StartBy.IsZero() {
		batch.StartByUnixMs = c.StartBy.UnixMilli()
	}
	p.must(p.stream.Send(batch))
	return pending
}

func (p *Provider) template(c Call) uint32 {
	p.t.Helper()
	if c.Reads == nil {
		c.Reads = [][]string{{}}
	}
	t := &proto.Template{Id: uint32(len(p.templates) + 1), Block: c.block(), Run: RunID}
	key := fmt.Sprintf("%q %q %q %q", c.Action, c.Constants, t.Block.Varying, c.Reads)
	if id, ok := p.templates[key]; ok {
		return id
	}
	for _, keys := range c.Reads {
		t.Reads = append(t.Reads, &proto.Path{Keys: keys})
	}
	p.accept(p.rpc.Prepare(context.Background(), t))
	p.templates[key] = t.Id
	return t.Id
}

// EndClient cancels a client's calls and closes what it holds.
func (p *Provider) EndClient(client uint64) {
	p.t.Helper()
	p.must(p.stream.Send(&proto.Batch{EndedClients: []uint64{client}}))
}

// Halt cancels every call, and has later ones refused.
func (p *Provider) Halt() {
	p.t.Helper()
	_, err := p.rpc.Halt(context.Background(), &proto.Empty{})
	p.must(err)
}

func (p *Provider) accept(report *proto.Report, err error) {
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

// Pending is a call that has been sent.
type Pending struct {
	provider *Provider
	id       uint64
	reply    chan *proto.Reply
}

// Cancel cuts the call short. Its reply still comes.
func (c *Pending) Cancel() {
	c.provider.t.Helper()
	c.provider.must(c.provider.stream.Send(&proto.Batch{Cancel: []uint64{c.id}}))
}

// Wait returns the call's reply. It may be called once.
func (c *Pending) Wait() *proto.Reply {
	c.provider.t.Helper()
	select {
	case r := <-c.reply:
		return r
	case <-c.provider.ended:
		c.provider.t.Fatal("the stream ended before the reply came")
		return nil
	}
}
