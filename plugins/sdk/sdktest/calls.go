package sdktest

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/plugins/proto"
)

// Call is an action, a check or a fix to carry out. Arguments are JSON objects,
// in which a duration is nanoseconds, bytes are base64, and a file is
// {"name": "...", "content": base64}.
type Call struct {
	// One of these names what to run, without the provider's name. A fix has its check's name.
	Action, Check, Fix string
	// Constants are sent once for all equal calls, and Varying with each.
	Constants, Varying string
	// Reads lists the paths of the result to return. Nil is the whole result.
	Reads [][]string
	// OnMessage asks for a stream's messages, as an on_message block does.
	OnMessage bool
	// MessageReads lists the paths of each message to return. Nil is the whole message.
	MessageReads [][]string
	Client       uint64
	// Timeout and StartBy set no limit when zero.
	Timeout time.Duration
	StartBy time.Time
	// Trace asks for the exchange as text, as `simload try` does.
	Trace bool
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

// Do carries out a call and returns its last reply.
// A check's result is {"healthy":bool,"reason":string}.
func (p *Provider) Do(c Call) *proto.Reply {
	p.t.Helper()
	return p.Begin(c).Wait()
}

// Stream carries out a call with OnMessage set, and returns its messages, as
// JSON, and its last reply. For a stream that does not end by itself, use [Provider.Begin].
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
	pending := &Pending{provider: p, id: p.lastID}
	batch := &proto.Batch{Calls: []*proto.Call{{
		Id: pending.id, Template: p.template(c), Client: c.Client, Args: []byte(c.Varying), TimeoutNs: int64(c.Timeout),
		Trace: c.Trace,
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

func paths(reads [][]string) (paths []*proto.Path) {
	if reads == nil {
		return []*proto.Path{{}}
	}
	for _, keys := range reads {
		paths = append(paths, &proto.Path{Keys: keys})
	}
	return paths
}

// Pending is a call that has been sent.
type Pending struct {
	provider *Provider
	id       uint64
	replies  []*proto.Reply // received, and not yet asked for
}

// Cancel cuts the call short, as `until` does. Its last reply still comes.
func (c *Pending) Cancel() {
	c.provider.t.Helper()
	c.provider.must(c.provider.stream.Send(&proto.Batch{Cancel: []uint64{c.id}}))
}

// Next returns the call's next reply: a message, whose status is MESSAGE, or the last reply. Replies are read only
// while the test waits for one, so at other times streams are subject to back-pressure.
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
