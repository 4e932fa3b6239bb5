package forecast

import (
	"math"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
)

const (
	// thinkDraws is how often a random think time is drawn to find its spread, and drawBudget bounds all draws.
	thinkDraws = 500
	drawBudget = 500_000
)

// pass is what one pass through a behavior is expected to do, if every action succeeds at once.
type pass struct {
	// sends holds each action's attempts, timed from the start of the pass.
	sends map[string]events
	// ok is the share of passes that no fail ends.
	ok float64
	// length is one event: the end of the thinking, and of waits that all last until their timeout.
	length events
	// loose is set if length is only an upper bound, as it is with a wait or with a branch that state decides.
	loose bool
}

func emptyPass() pass { return pass{sends: map[string]events{}, ok: 1, length: after(0)} }

// add takes in what another pass sends, when it is begun at each of starts.
func (p *pass) add(other pass, starts events) {
	p.loose = p.loose || other.loose
	for name, sends := range other.sends {
		p.sends[name] = p.sends[name].plus(starts.then(sends))
	}
}

// walker works out passes from the configuration alone. What that leaves open is NaN.
type walker struct {
	env    expr.Env
	passes map[*program.Behavior]pass
	budget int
}

func newWalker(sim *program.Simulation) *walker {
	return &walker{env: expr.Env{Params: sim.Params}, passes: map[*program.Behavior]pass{}, budget: drawBudget}
}

// settled evaluates an expression that is the same for every client.
func settled[T any](w *walker, x *expr.Expr, as func(value.Value) (T, error)) (result T, ok bool) {
	if x == nil || x.Uses()&^expr.Param != 0 {
		return result, false
	}
	v, err := x.Eval(&w.env)
	if err == nil {
		result, err = as(v)
	}
	return result, err == nil
}

// chance is the share of clients that a when and a percent let through. Either may be nil.
func (w *walker) chance(when, percent *expr.Expr) float64 {
	open, share := 1.0, 1.0
	if holds, ok := settled(w, when, value.Value.AsBool); ok && !holds {
		return 0
	} else if !ok && when != nil {
		open = unknown
	}
	if p, ok := settled(w, percent, value.Value.AsFloat); ok && p >= 0 && p <= 100 {
		share = p / 100
	} else if percent != nil {
		share = unknown
	}
	return times(open, share)
}

// seconds is a duration that is the same for every client.
func (w *walker) seconds(x *expr.Expr) float64 {
	if d, ok := settled(w, x, value.Value.AsDuration); ok {
		return d.Seconds()
	}
	return unknown
}

func (w *walker) think(x *expr.Expr) (all events) {
	switch {
	case x == nil:
		return after(0)
	case x.Uses()&^expr.Param != expr.Random:
		return after(w.seconds(x))
	}
	for range thinkDraws {
		w.env.Draw++
		d, err := x.Duration(&w.env)
		if w.budget--; err != nil || w.budget < 0 {
			return after(unknown)
		}
		all = all.plus(after(d.Seconds()))
	}
	all = all.share(1.0 / thinkDraws)
	all.count = 1
	return all
}

func (w *walker) attempts(a *program.Action) float64 {
	elements, ok := settled(w, a.ForEach, func(v value.Value) (n float64, _ error) {
		for range v.Elements() {
			n++
		}
		return n, nil
	})
	if a.ForEach == nil {
		elements = 1
	} else if !ok {
		elements = unknown
	}
	return times(w.chance(a.When, a.Percent), elements)
}

// exit is a way out of a step. It leads to nil if it ends the pass.
type exit struct {
	to    *program.Step
	share float64
}

// visit is what one entry into a step does. Its ok is the share that does not fail the behavior there.
type visit struct {
	pass
	exits []exit
}

func (w *walker) visit(s *program.Step) visit {
	v := visit{pass: emptyPass()}
	going := w.do(&v.pass, s.Do)
	if v.exits = []exit{{s.OnFailure, 1 - going}}; s.OnFailure == nil {
		v.ok = going
	}
	if v.length = v.length.then(w.think(s.Think)); s.Wait != nil {
		v.loose = true
		if v.length = v.length.then(after(w.seconds(s.Wait.Timeout))); s.Wait.OnTimeout != nil {
			going = times(going, unknown)
			v.exits = append(v.exits, exit{s.Wait.OnTimeout, going})
		}
	}
	if s.Fail != nil {
		v.ok, v.exits = v.ok-going, append(v.exits, exit{nil, going})
		return v
	}
	left := 1.0
	for _, b := range s.Branches {
		if share := w.chance(b.When, b.Percent); share != 0 && left != 0 {
			share = min(share, left)
			v.exits, left = append(v.exits, exit{b.To, times(going, share)}), left-share
		}
		// A branch that takes all who are left leaves none, however many that was.
		if left < negligible || b.When == nil && b.Percent == nil {
			left = 0
		}
	}
	v.exits = append(v.exits, exit{s.Next, times(going, left)})
	return v
}

// do adds a step's items to p, and returns the share of clients that get through them.
func (w *walker) do(p *pass, items []program.DoEntry) (going float64) {
	going = 1
	for _, item := range items {
		for _, a := range item.Actions {
			if a.Provider != nil {
				p.sends[a.Name] = p.sends[a.Name].plus(p.length.share(times(going, w.attempts(a))))
			}
		}
		if item.Behavior != nil {
			called := w.pass(item.Behavior)
			p.add(called, p.length.share(going))
			going, p.length = times(going, called.ok), p.length.then(called.length)
		}
	}
	return going
}

// pass takes a nil behavior for one that does nothing.
func (w *walker) pass(b *program.Behavior) pass {
	p, done := w.passes[b]
	if done {
		return p
	}
	if p = emptyPass(); b == nil {
		return p
	}
	c := chain{place: map[*program.Step]int{}, entries: make([]events, len(b.Steps))}
	for i, s := range b.Steps {
		c.place[s], c.visits = i, append(c.visits, w.visit(s))
	}
	p.length = c.follow()
	for i, v := range c.visits {
		p.add(v.pass, c.entries[i])
		p.ok -= times(c.entries[i].count, 1-v.ok)
		p.loose = p.loose || math.IsNaN(c.entries[i].count)
	}
	w.passes[b] = p
	return p
}

// session is a pass through a population's mix.
func (w *walker) session(p *program.Population) pass {
	session, total := pass{sends: map[string]events{}}, 0.0
	for _, m := range p.Mix {
		total += m.Weight
	}
	for _, m := range p.Mix {
		one := w.pass(m.Behavior)
		session.add(one, after(0).share(m.Weight/total))
		session.length = session.length.plus(one.length.share(m.Weight / total))
	}
	return session
}

// polls is what a client's background blocks send in a second.
func (w *walker) polls(c *program.Client) pass {
	polls := emptyPass()
	for _, b := range c.Backgrounds {
		polls.add(w.pass(b.Do), after(0).share(1/max(w.seconds(b.Every), time.Millisecond.Seconds())))
	}
	return polls
}
