package clustersim

import (
	"time"

	"github.com/simload/simload/internal/cluster/membership"
	"github.com/simload/simload/internal/cluster/reconciler"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/state"
)

const suspendedPoll = 20 * ms

// runner drives a real engine as package runner does, and borrows for it. It is a duty.Runner.
type runner struct {
	*scope
	owner  *agent
	engine *engine.Engine
	// began is the true time of the engine's zero.
	began time.Duration
	gate  membership.Gate
	// provider is nil while it is down.
	provider  *provider
	templates []template
	halted    bool

	replies  []call.Reply
	commands []func(now time.Duration)
	priming  map[string]func(error)
	// alarm is when the next turn is due.
	alarm time.Duration

	holder   string
	sequence uint64
	// exchanging is set while requests are out, and changed when the ledger may have what it lacked.
	exchanging, changed bool
}

// template is what a provider knows of a call.
type template struct{ run, action string }

func newRunner(a *agent) *runner {
	r := &runner{
		scope: a.child(), owner: a, engine: engine.New(engine.Options{Epoch: a.clock()}), began: a.now, gate: membership.Gate{Grant: a.grant},
		priming: map[string]func(error){}, alarm: traffic.Never, holder: pool.HolderID(a.record.ID, a.NewID()),
	}
	r.provider = &provider{runner: r}
	return r
}

func (r *runner) Follow(part engine.RunView) {
	r.post(func(now time.Duration) { r.engine.Sync(now, now+part.Record.StartedAt.Sub(r.clock()), part) })
}

func (r *runner) Keep(id string, rev engine.Revision, spec *program.Pool) {
	r.post(func(now time.Duration) { r.engine.StartRestoring(now, id, rev, spec) })
}

func (r *runner) Drain(id string) { r.post(func(now time.Duration) { r.engine.Drain(now, id) }) }

func (r *runner) prime(t *reconciler.Task, done func(error)) {
	r.post(func(now time.Duration) {
		r.priming[t.Run] = done
		if r.engine.Prepare(now, t.Run, t.Seed, t.Revision); r.halted {
			r.engine.Halt(now)
		}
	})
}

func (r *runner) halt(now time.Duration) {
	r.note("%s halts", r.holder)
	r.halted = true
	r.engine.Halt(now)
	if r.provider != nil {
		r.provider.halt()
	}
	r.provider = nil
	r.step(now)
	r.engine.AbandonCalls(now, 0)
}

// killProvider has it die without a word, and another take its place.
func (r *runner) killProvider(downFor time.Duration) {
	if r.provider == nil {
		return
	}
	r.provider.calls, r.provider = nil, nil
	r.post(func(now time.Duration) {
		r.engine.Suspend(now, 0, "provider http stopped unexpectedly")
		r.engine.AbandonCalls(now, 0)
	})
	r.after(downFor, func() {
		r.post(func(now time.Duration) {
			if !r.halted {
				r.provider = &provider{runner: r}
				r.engine.Resume(now, 0)
			}
		})
	})
}

func (r *runner) post(command func(now time.Duration)) {
	r.commands = append(r.commands, command)
	r.wakeIn(0)
}

func (r *runner) wakeIn(d time.Duration) {
	at := r.now + max(d, 0)
	if at >= r.alarm {
		return
	}
	r.alarm = at
	r.after(d, func() {
		if r.alarm == at {
			r.turn()
		}
	})
}

func (r *runner) turn() {
	now, commands := r.now-r.began, r.commands
	r.alarm, r.commands = traffic.Never, nil
	suspend, resume := r.gate.Check(r.clock(), r.owner.grant)
	if suspend {
		r.note("%s is suspended", r.holder)
		r.engine.Suspend(now, engine.AllProviders, membership.Lapse)
	}
	if resume {
		r.engine.Resume(now, engine.AllProviders)
	}
	next := r.step(now)
	for _, command := range commands {
		command(now)
	}
	if len(commands) > 0 {
		next = r.step(now)
	}
	if r.gate.Suspended {
		next = min(next, now+suspendedPoll)
	}
	if next != traffic.Never {
		r.wakeIn(next - now)
	}
}

func (r *runner) step(now time.Duration) (next time.Duration) {
	replies := r.replies
	r.replies = nil
	out := r.engine.Step(now, replies)
	if r.provider != nil {
		r.provider.permit = r.gate.Grant
		for i := range out.Batches {
			r.provider.take(&out.Batches[i])
		}
	}
	for _, s := range out.Samples {
		if s.IsRun() {
			r.owner.send(s)
		}
	}
	for _, p := range out.Prepared {
		r.priming[p.Run](p.Err)
	}
	if out.HasPoolRequests || r.changed || r.halted {
		r.borrow()
	}
	return out.Next
}

func (r *runner) hearPool(p *state.PoolStatus) {
	r.post(func(now time.Duration) {
		if r.changed = true; p.Counts.Free == 0 {
			r.engine.NotePoolEmpty(now, p.Name)
		}
	})
}

// borrow makes the next exchange with the keeper. A halted runner's last forfeits what is unaccounted for.
func (r *runner) borrow() {
	if r.exchanging || r.shape.items == 0 {
		return
	}
	r.exchanging = true
	r.post(func(now time.Duration) {
		c := sent{holder: r.holder, requests: r.engine.PoolRequests(now, r.changed || r.halted)}
		if r.changed, c.forfeit = false, len(c.requests) == 0; c.forfeit && !r.halted {
			r.exchanging = false
			return
		}
		r.sequence++
		c.sequence = r.sequence
		r.exchange(c)
	})
}

func (r *runner) exchange(c sent) {
	var replies []pool.Reply
	r.insist(r.timeout+state.LostAfter, func(answer func()) {
		c := c
		c.answer = func(got []pool.Reply) {
			replies = got
			answer()
		}
		r.publish(c)
		if r.now < r.slowUntil && r.oneIn(3) {
			r.happened["repeat"]++
			r.schedule(r.between(0, 2*r.timeout), func() { r.publish(c) })
		}
	}, func(answered bool) {
		if !answered {
			r.owner.end("the pools could not be reached")
		} else if !c.forfeit {
			r.post(func(now time.Duration) {
				r.exchanging = false
				r.engine.ApplyPoolReplies(now, replies)
			})
		}
	})
}
