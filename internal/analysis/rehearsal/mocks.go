package rehearsal

import (
	"cmp"
	"container/heap"
	"time"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/plugin/call"
)

const (
	// minDuration is the least that anything takes, so that time passes for a client that never thinks.
	minDuration = 100 * time.Microsecond
	// maxDuration keeps sums of times from overflowing.
	maxDuration = 100 * 365 * 24 * time.Hour

	defaultInterval = time.Second

	// injectedKind is the kind of error that fail_percent, -vary and -lean cause.
	injectedKind = "mock_failure"
	// roundDrawShift puts a stream's round in the high bits of the draw counter, so each round has new random values.
	roundDrawShift = 44
)

var failureSalt = expr.Hash("mock.fail_percent")

// mocks answer the calls of all providers from the actions' mock blocks.
type mocks struct {
	options *Options
	engine  *engine.Engine
	now     *time.Duration

	pending map[uint64]*exchange
	queue   exchangeHeap
	free    []*exchange
	replies []call.Reply
	served  int64
	err     error
}

// exchange is a call that has yet to get its last reply.
type exchange struct {
	// at is when its next reply is due; serial breaks ties, and index is its place in the heap.
	at     time.Duration
	serial int64
	index  int

	call           call.Call
	sent, deadline time.Duration
	last           call.Reply
	// messages come before the last reply, interval apart.
	messages []string
	interval time.Duration
	// heldOpen is set for a stream that stays open. rounds counts how often its mock was asked for more messages.
	heldOpen bool
	rounds   uint64
	// opened is set once its latency has passed.
	opened bool
}

// serve computes the replies to a call, and queues them for when they are due.
func (m *mocks) serve(call call.Call) {
	m.served++
	x := m.newExchange()
	*x = exchange{serial: m.served, call: call, sent: *m.now, deadline: traffic.Never}
	x.call.Args = nil
	if call.Timeout > 0 {
		x.deadline = x.sent + min(call.Timeout, maxDuration)
	}
	site := m.callSite(x)
	latency, err := m.latency(site)
	if err == nil {
		err = m.answer(x, site)
	}
	m.err = cmp.Or(m.err, err)
	x.last.ID = call.ID
	if call.Trace && site.Action.Mock.Result != nil && x.last.Result != "" {
		x.last.Trace = "< " + x.last.Result
	}
	x.at, m.pending[call.ID] = x.sent+latency, x
	heap.Push(&m.queue, x)
}

func (m *mocks) newExchange() (x *exchange) {
	last := len(m.free) - 1
	if last < 0 {
		return new(exchange)
	}
	x, m.free = m.free[last], m.free[:last]
	return x
}

func (m *mocks) callSite(x *exchange) trace.CallSite {
	site, _ := m.engine.CallSite(x.call.ID)
	site.Env.Draw += x.rounds << roundDrawShift
	if site.Auxiliary {
		// A shared client or a pool's check restarts under the same id, and would draw the same failure for ever.
		site.Env.Seed = expr.Mix(uint64(m.options.Seed), x.call.Client)
	}
	return site
}

func (m *mocks) latency(site trace.CallSite) (time.Duration, error) {
	d, err := duration(site.Action.Mock.Latency, site.Env, cmp.Or(m.options.Latency[site.Action.Name], DefaultLatency))
	return m.options.slowed(d, site), err
}

func duration(x *expr.Expr, env *expr.Env, d time.Duration) (_ time.Duration, err error) {
	if x != nil {
		d, err = x.Duration(env)
	}
	return min(max(d, minDuration), maxDuration), err
}

func (m *mocks) answer(x *exchange, site trace.CallSite) error {
	a := site.Action
	if fails, err := m.fails(site); fails || err != nil {
		x.last = call.Reply{Status: call.StatusFailed, ErrorKind: injectedKind, Error: "the rehearsal made it fail"}
		return err
	}
	result, messages, err := a.Mock.Eval(site.Env)
	if err != nil {
		return err
	}
	x.last, x.messages, x.heldOpen = replyOf(a, result), messages, a.HeldOpen
	if x.last.Status != call.StatusOK {
		x.messages, x.heldOpen = nil, false
	}
	x.interval, err = duration(a.Mock.Every, site.Env, defaultInterval)
	return err
}

func (m *mocks) fails(site trace.CallSite) (_ bool, err error) {
	percent, configured := 0.0, site.Action.Mock.FailPercent
	if configured != nil {
		percent, err = configured.Float(site.Env)
		if err == nil && (percent < 0 || percent > 100) {
			err = &expr.Error{Range: configured.Range(), Message: "fail_percent is not between 0 and 100"}
		}
	}
	if configured == nil || percent > 0 {
		percent = max(percent, m.options.failPercent(site))
	}
	return percent > 0 && expr.UnitFloat(drawFor(site, failureSalt))*100 < percent, err
}

// drawFor returns a random number that depends only on the salt, the client and its draw counter, as in expressions.
func drawFor(site trace.CallSite, salt uint64) uint64 {
	return expr.Mix(expr.Mix(site.Env.Seed, site.Env.Draw), salt)
}

func replyOf(a *program.Action, result value.Value) call.Reply {
	reply := call.Reply{Status: call.StatusOK, Result: "{}"}
	if a.Role == schema.RoleCheck {
		reply.Result = `{"healthy":true}`
	}
	if result.IsNull() {
		return reply
	}
	reply.Result = result.String()
	if kind := a.Mock.ErrorKind(result); kind != "" {
		reply.Status, reply.ErrorKind, reply.Error = call.StatusRejected, kind, "the mock's status"
	}
	return reply
}

// cancel cuts a call short. A stream that was open keeps its result.
func (m *mocks) cancel(id uint64) {
	x := m.pending[id]
	if x == nil {
		return
	}
	x.last.Status = call.StatusCancelled
	if !x.opened {
		x.last = call.Reply{ID: id, Status: call.StatusCancelled}
	}
	x.at, x.messages, x.heldOpen = *m.now, nil, false
	heap.Fix(&m.queue, x.index)
}

func (m *mocks) next() time.Duration {
	if len(m.queue) == 0 {
		return traffic.Never
	}
	return m.queue[0].due()
}

// due returns the replies whose time has come. They are valid until it is next called.
func (m *mocks) due() []call.Reply {
	for m.replies = m.replies[:0]; m.next() <= *m.now; {
		switch x := m.queue[0]; {
		case x.at > x.deadline:
			m.finish(x, call.Reply{
				ID: x.call.ID, Status: call.StatusFailed, ErrorKind: "timeout", Error: "the mock took longer than the timeout",
			})
		case x.heldOpen || len(x.messages) > 0:
			m.stream(x)
		default:
			m.finish(x, x.last)
		}
	}
	return m.replies
}

func (m *mocks) finish(x *exchange, reply call.Reply) {
	reply.ServiceTime = *m.now - x.sent
	m.replies = append(m.replies, reply)
	delete(m.pending, x.call.ID)
	heap.Pop(&m.queue)
	m.free = append(m.free, x)
}

// stream gives the next message. An open stream with none left evaluates its mock again.
func (m *mocks) stream(x *exchange) {
	if x.opened && len(x.messages) == 0 {
		x.rounds++
		site := m.callSite(x)
		_, messages, err := site.Action.Mock.Eval(site.Env)
		x.messages, m.err = messages, cmp.Or(m.err, err)
	}
	x.opened = true
	if len(x.messages) > 0 {
		m.replies = append(m.replies, call.Reply{
			ID: x.call.ID, Status: call.StatusMessage, Result: x.messages[0], ServiceTime: *m.now - x.sent,
		})
		x.messages = x.messages[1:]
	}
	if x.heldOpen || len(x.messages) > 0 {
		x.at += x.interval
	}
	heap.Fix(&m.queue, x.index)
}

func (x *exchange) due() time.Duration { return min(x.at, x.deadline) }

// exchangeHeap is a container/heap of exchanges, earliest due first.
type exchangeHeap []*exchange

func (a exchangeHeap) Len() int { return len(a) }

func (a exchangeHeap) Less(i, j int) bool {
	return a[i].due() < a[j].due() || a[i].due() == a[j].due() && a[i].serial < a[j].serial
}

func (a exchangeHeap) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].index, a[j].index = i, j
}

func (a *exchangeHeap) Push(v any) {
	x := v.(*exchange)
	x.index, *a = len(*a), append(*a, x)
}

func (a *exchangeHeap) Pop() any {
	last := len(*a) - 1
	x := (*a)[last]
	(*a)[last], *a = nil, (*a)[:last]
	return x
}
