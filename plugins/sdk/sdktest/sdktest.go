// Package sdktest runs a provider inside a test, through the real protocol but with no child process.
//
//	p := sdktest.Start(t, provider(), `{"url": "`+server.URL+`"}`)
//	reply := p.Do(sdktest.Call{Action: "ask", Varying: `{"prompt": "hello"}`})
//	if string(reply.Result) != `{"text":"hi"}` {
//		t.Errorf("got %v", reply)
//	}
//
// It works inside testing/synctest, for timeouts on virtual time. The run's id is "test-run".
package sdktest

import (
	"context"
	"maps"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/wire"
	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/internal/serve"
)

// Provider is a running provider. Its methods fail the test if the protocol is broken, so they belong on the test's
// goroutine; use [Provider.Begin] to overlap calls.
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

// Call is an action, a check or a fix to carry out. Arguments are JSON objects, in which a duration is nanoseconds,
// bytes are base64, and a file is {"name": "...", "content": base64}.
type Call struct {
	// One of these names what to run, without the provider's name. A fix has its check's name.
	Action, Check, Fix string
	// Constants are the arguments that are sent once for all equal calls. Varying are those sent with each call.
	Constants, Varying string
	// Reads lists the paths of the result to return. Nil is the whole result.
	Reads [][]string
	// OnMessage asks for a stream's messages, as an on_message block does.
	OnMessage bool
	// MessageReads lists the paths of each message to return. Nil is the whole message.
	MessageReads [][]string
	Client       uint64
	Worker       int // what sdk.Worker returns to the handler
	// StartBy is the send deadline: a call that has not begun by then is not sent. Zero means no limit, for both fields.
	Timeout time.Duration
	StartBy time.Time
	Trace   bool // asks for the request and the response as text, as `simload try` does
	// Span is what sdk.TraceContext passes on, as under a tracing block. Its ids have 16 and 8 bytes.
	Span *proto.SpanContext
}

func (c Call) block() *proto.Block {
	b := &proto.Block{Constants: []byte(c.Constants), Varying: slices.Sorted(maps.Keys(gjson.Parse(c.Varying).Map()))}
	switch {
	case c.Action != "":
		b.Op, b.Name = proto.Op_ACTION, c.Action
	case c.Check != "":
		b.Op, b.Name = proto.Op_CHECK, c.Check
	case c.Fix != "":
		b.Op, b.Name = proto.Op_FIX, c.Fix
	}
	return b
}

// Do carries out a call and returns its last reply. A check's result is {"healthy":bool,"reason":string}.
func (p *Provider) Do(c Call) *proto.Reply {
	p.t.Helper()
	return p.Begin(c).Wait()
}

// Stream carries out a call with OnMessage set, and returns its messages, as JSON, and its last reply. For a stream
// that does not end by itself, use [Provider.Begin].
func (p *Provider) Stream(c Call) (messages []string, last *proto.Reply) {
	p.t.Helper()
	c.OnMessage = true
	pending := p.Begin(c)
	for last = pending.Next(); last.GetStatus() == proto.Status_MESSAGE; last = pending.Next() {
		messages = append(messages, string(last.GetResult()))
	}
	return messages, last
}

// Begin sends a call without waiting for its reply.
func (p *Provider) Begin(c Call) *Pending {
	p.t.Helper()
	p.lastID++
	pending := &Pending{provider: p, id: uint64(c.Worker)<<call.WorkerShift | p.lastID}
	batch := &proto.Batch{Calls: []*proto.Call{{
		Id: pending.id, Template: p.template(c), Client: c.Client, Args: []byte(c.Varying), TimeoutNs: int64(c.Timeout),
		Trace: c.Trace, Span: c.Span,
	}}}
	if !c.StartBy.IsZero() {
		batch.StartByUnixMs = c.StartBy.UnixMilli()
	}
	p.pending[pending.id] = pending
	p.must(p.stream.Send(batch))
	return pending
}

func (p *Provider) template(c Call) uint32 {
	p.t.Helper()
	t := &proto.Template{
		Block: c.block(), Run: "test-run", Reads: paths(c.Reads), Streaming: c.OnMessage, MessageReads: paths(c.MessageReads),
	}
	key := t.String()
	if id, ok := p.templates[key]; ok {
		return id
	}
	t.Id = uint32(len(p.templates) + 1)
	p.requireValid(p.rpc.Prepare(context.Background(), t))
	p.templates[key] = t.Id
	return t.Id
}

func paths(reads [][]string) []*proto.Path {
	if reads == nil {
		return []*proto.Path{{}}
	}
	return wire.Paths(reads)
}

// Pending is a call that has been sent.
type Pending struct {
	provider *Provider
	id       uint64
	replies  []*proto.Reply // received, and not yet asked for
	counted  []int64        // the sums of the counters of the messages so far
}

// Cancel cuts the call short, as `until` does. Its last reply still comes.
func (c *Pending) Cancel() {
	c.provider.t.Helper()
	c.provider.must(c.provider.stream.Send(&proto.Batch{Cancel: []uint64{c.id}}))
}

// Next returns the call's next reply: a message, whose status is MESSAGE, or the last reply. Replies are read only
// while the test waits for one, so at other times streams are subject to back-pressure. A reply's Counters are the
// call's totals so far.
func (c *Pending) Next() *proto.Reply {
	p := c.provider
	p.t.Helper()
	for len(c.replies) == 0 {
		if p.pending[c.id] == nil {
			p.t.Fatal("the call has had its last reply")
		}
		p.must(p.receive())
	}
	r := c.replies[0]
	c.replies = c.replies[1:]
	for i := range min(len(r.GetCounters()), len(c.counted)) {
		r.Counters[i] += c.counted[i]
	}
	c.counted = slices.Clone(r.GetCounters())
	return r
}

// Wait skips any messages, and returns the call's last reply. It may be called once.
func (c *Pending) Wait() *proto.Reply {
	c.provider.t.Helper()
	for {
		if r := c.Next(); r.GetStatus() != proto.Status_MESSAGE {
			return r
		}
	}
}
