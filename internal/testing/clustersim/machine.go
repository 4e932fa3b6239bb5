package clustersim

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/deadline"
	"github.com/simload/simload/internal/state"
)

const (
	// The store's client sends a request again after resendInterval, and gives up after defaultTimeout.
	resendInterval = time.Second
	defaultTimeout = 20 * time.Second
)

// machine is where one agent process runs, with its clock and its link to the store.
type machine struct {
	*world
	name  string
	cores int
	// process is the machine's current or last process.
	process *process
	// At driftFrom, the clock was skew ahead of true time. It gains drift seconds in each second.
	skew, driftFrom time.Duration
	drift           float64
	// Each fault lasts until a time. faultyUntil is the latest end of any fault.
	frozenUntil, partitionedUntil, slowUntil, watchStalledUntil, faultyUntil time.Duration
	// onRequest, if set, is told the name of each request that the agent makes.
	onRequest func(name string)
}

func (w *world) addMachine(skew time.Duration) *machine {
	m := &machine{world: w, name: fmt.Sprint("m", len(w.machines)), cores: pick(w, w.coreChoices...)}
	w.machines = append(w.machines, m)
	m.boot(skew)
	return m
}

func (m *machine) currentSkew() time.Duration {
	return m.skew + time.Duration(m.drift*float64(m.now-m.driftFrom))
}

func (m *machine) clock() time.Time { return m.trueTime().Add(m.currentSkew()) }

func (m *machine) setDrift(drift float64) {
	m.skew, m.driftFrom, m.drift = m.currentSkew(), m.now, drift
}

// trueTimeUntil returns the true time that passes until the machine's clock shows a time, if its drift stays the same.
func (m *machine) trueTimeUntil(t time.Time) time.Duration {
	d := t.Sub(m.clock())
	if m.drift == 0 || d <= 0 {
		return d
	}
	return time.Duration(float64(d)/(1+m.drift)) + 1
}

// latency draws the delay of a message to or from the store. Messages overtake one another.
func (m *machine) latency() time.Duration {
	if m.now < m.slowUntil {
		return m.between(0, pick(m.world, 50*ms, 200*ms, 800*ms))
	}
	return m.between(ms/4, 3*ms)
}

// carry delivers a message to or from the store, unless the link is cut.
func (m *machine) carry(arrive func()) { m.carryOr(m.latency(), arrive, func() {}) }

func (m *machine) carryOr(delay time.Duration, arrive, lost func()) {
	wasCut := m.now < m.partitionedUntil
	m.schedule(delay, func() {
		if wasCut || m.now < m.partitionedUntil {
			lost()
		} else {
			arrive()
		}
	})
}

// process is one agent process. It drives a node on virtual time, as package agent does on real time.
type process struct {
	*machine
	node *node.Node
	// dead is set once it has crashed or exited, and leaving once it has been signalled.
	dead, exited, leaving bool
	// onExit is called if it exits by itself.
	onExit func()

	// events wait for the node. stepping is set while the node is handling them.
	events   []node.Event
	stepping bool
	// wakeAt is the true time of the next Tick that is scheduled.
	wakeAt time.Duration

	deadline deadline.Deadline
	// runners are in the order in which they started. agent is the id in the latest heartbeat.
	runners []*runner
	agent   string
}

func (m *machine) boot(skew time.Duration) {
	m.logf("%s boots, with %d cores and its clock %s out", m.name, m.cores, skew)
	m.skew, m.drift, m.frozenUntil = skew, 0, 0
	m.process = &process{machine: m, wakeAt: traffic.Never, onExit: func() {}, node: node.New(node.Options{
		SharedStore: !m.embedded, StartDelay: 300 * ms, Random: rand.New(rand.NewPCG(m.random.Uint64(), 0)),
		Process: state.Agent{Cores: m.cores},
	})}
	m.process.post(node.Start{})
}

// do runs something in the process. Work that falls due during a freeze runs after the freeze, in any order.
func (p *process) do(work func()) {
	switch {
	case p.dead:
	case p.now < p.frozenUntil:
		p.after(p.frozenUntil-p.now+p.between(0, 5*ms), work)
	default:
		work()
	}
}

func (p *process) after(d time.Duration, work func()) { p.schedule(d, func() { p.do(work) }) }

// post gives the node an event, unless it is nil. Events keep their order.
func (p *process) post(e node.Event) {
	if e != nil {
		p.events = append(p.events, e)
		p.do(p.step)
	}
}

func (p *process) step() {
	if p.stepping {
		return
	}
	p.stepping = true
	for i := 0; i < len(p.events); i++ {
		for _, effect := range p.node.Step(p.clock(), p.events[i]) {
			p.carryOut(effect)
		}
	}
	p.events, p.stepping = p.events[:0], false
	next, ok := p.node.NextTimer()
	if at := p.now + p.trueTimeUntil(next); ok && at < p.wakeAt {
		p.wakeAt = at
		p.after(at-p.now, func() {
			if p.wakeAt == at {
				p.wakeAt = traffic.Never
				p.post(node.Tick{})
			}
		})
	}
}

func (p *process) carryOut(effect node.Effect) {
	switch e := effect.(type) {
	case node.Request:
		p.serve(e)
	case node.SetDeadline:
		p.deadline = p.deadline.Renewed(p.clock(), e.Until)
		p.target.observeDeadline(p.now + p.trueTimeUntil(e.Until))
	case node.StartRunner:
		p.runners = append(p.runners, newRunner(p, e.Runner))
	case node.Prepare:
		p.runners[e.Runner-1].prepare(e.Task)
	case node.Command:
		r := p.runners[e.Runner-1]
		r.command(func(now time.Duration) { p.post(e.Apply(r.engine, now, p.clock())) })
	case node.Drain:
		r := p.runners[e.Runner-1]
		r.command(func(now time.Duration) { r.engine.Drain(now, e.Run) })
	case node.StopRunner:
		p.runners[e.Runner-1].stop()
	case node.Reply:
		e.Send()
	case node.Log:
		p.logf("%s: %s", p.name, e.Text)
	case node.Exit:
		p.logf("%s exits: %v", p.name, e.Err)
		p.dead, p.exited = true, true
		p.onExit()
	}
}

// serve takes a request to the store, and its result back. A request is served at most once, perhaps after its timeout.
func (p *process) serve(r node.Request) {
	if p.onRequest != nil {
		p.onRequest(r.Name)
	}
	if r.Local {
		p.after(p.between(0, 2*ms), func() { p.post(r.Do(r.Context, nodeIO{p.store.Store, p})) })
		return
	}
	expiry := p.now + cmp.Or(r.Timeout, defaultTimeout)
	p.transmit(r, expiry, func() {
		result := r.Do(r.Context, nodeIO{p.store.Store, p})
		if inject := p.onLedgerSave; inject != nil && r.Name == "ledger" {
			p.onLedgerSave = nil
			inject(p.machine)
		}
		if result == nil {
			p.expire(r, expiry) // its result is posted later, unless it is lost
		} else {
			p.transmit(r, expiry, func() { p.post(result) })
		}
	})
}

// transmit carries a request or its result, and sends it again while it is lost and has not expired.
func (p *process) transmit(r node.Request, expiry time.Duration, arrive func()) {
	delay := p.latency()
	if p.now+delay > expiry {
		p.expire(r, expiry)
	}
	p.carryOr(delay, arrive, func() {
		if p.now+resendInterval >= expiry {
			p.expire(r, expiry)
			return
		}
		p.after(resendInterval, func() {
			if r.Context.Err() == nil {
				p.transmit(r, expiry, arrive)
			}
		})
	})
}

func (p *process) expire(r node.Request, at time.Duration) {
	p.schedule(at-p.now, func() { p.post(r.Fail(context.DeadlineExceeded)) })
}
