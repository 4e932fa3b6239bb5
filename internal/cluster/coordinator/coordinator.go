// Package coordinator decides who runs what, and when each run starts, drains
// and ends, and with what result. Events and the time go in; records to store
// come out. It reads no clock and does no I/O.
package coordinator

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const (
	// AttachTimeout is how long an attached apply may be silent before its runs drain.
	AttachTimeout = 3 * time.Second

	// Tick is the longest that a caller may leave between calls of Decide.
	Tick = 250 * time.Millisecond

	// stall is a pause between decisions so long that the coordinator itself must
	// have been frozen, and cannot hold others' silence against them.
	stall = time.Second

	// saveEvery bounds how many samples a report has to add up.
	saveEvery = time.Minute
)

// Options tune a coordinator to its store.
type Options struct {
	// SharedStore is unset for the embedded store, whose one agent never expires.
	SharedStore bool
	// Epoch is the coordinator's term.
	Epoch int64
	// Agent is the coordinator's own, on a shared store, and Since is when that incarnation began.
	Agent string
	Since time.Time
	// StartDelay is how far ahead a run's start is set, so that every agent hears of it in time.
	StartDelay time.Duration
}

// Coordinator follows one workspace.
type Coordinator struct {
	options   Options
	workspace *state.Workspace
	agents    map[string]*member
	// expired holds when each agent did; unnamed are those that Expired has yet to return.
	expired map[string]time.Time
	unnamed []string
	// current is the time up to which everything has been heard.
	current time.Time
	// sequence is the place of the latest sample.
	sequence uint64
	// holders are by id, with when each was last heard.
	holders map[string]time.Time
	runs    map[string]*run
	pools   map[string]*state.PoolStatus
	// ended holds the runs that need nothing more.
	ended   map[string]bool
	decided time.Time
}

// tenure is what a coordinator keeps of a run for the sake of its store and its successor.
type tenure struct {
	written written
	ticker  ticker
	// attended is when the run last had an agent.
	attended time.Time
	// inherited is set until a run from before this term is first decided.
	inherited bool
}

// Decision is a run's new record. Totals, when set, must be saved before it.
// Both are valid until the coordinator is next used.
type Decision struct {
	Run    *state.Run
	Totals *metrics.Totals
	// Halt, when set, must first be given to the workspace's latch.
	Halt *state.Stop
}

// New returns a coordinator for a workspace whose earlier runs have all ended.
func New(o Options, earlier []string) *Coordinator {
	c := &Coordinator{
		options: o, workspace: &state.Workspace{},
		agents: map[string]*member{}, holders: map[string]time.Time{}, runs: map[string]*run{}, ended: map[string]bool{},
		pools: map[string]*state.PoolStatus{}, expired: map[string]time.Time{},
	}
	for _, id := range earlier {
		c.ended[id] = true
	}
	return c
}

// SetWorkspace takes in what commands have asked for.
func (c *Coordinator) SetWorkspace(now time.Time, w *state.Workspace) {
	c.workspace = w
	holders, ended := map[string]time.Time{}, map[string]bool{}
	for i := range w.Specs {
		o := &w.Specs[i]
		if ended[o.Run] = c.ended[o.Run]; ended[o.Run] {
			continue
		}
		if c.runs[o.Run] == nil {
			c.runs[o.Run] = c.newRun(now, o)
		}
		c.runs[o.Run].follow(o)
		for _, id := range o.Attached {
			if holders[id] = c.holders[id]; holders[id].IsZero() {
				holders[id] = now
			}
		}
	}
	c.holders, c.ended = holders, ended
}

func (c *Coordinator) newRun(now time.Time, o *state.RunSpec) *run {
	r := newRun(o)
	r.attended, r.Checkpoint.StartSequence = now, c.sequence
	return r
}

// SetThresholds says how a run is to be judged.
func (c *Coordinator) SetThresholds(id string, thresholds []*program.Threshold) {
	if r := c.runs[id]; r != nil {
		r.thresholds = thresholds
	}
}

// SetSimulation gives a run what its latest revision compiled to.
func (c *Coordinator) SetSimulation(id string, s *program.Simulation) {
	if r := c.runs[id]; r != nil {
		r.simulation, r.unread = s, nil
		r.setGuardrails(s.Guardrails)
	}
}

// SetCompileError says why a run's latest revision could not be compiled. The
// run does not go on without its guardrails.
func (c *Coordinator) SetCompileError(id string, why error) {
	if r := c.runs[id]; r != nil {
		r.unread = why
	}
}

// UntrackedWindows returns those of some windows that a run has no sum for.
func (c *Coordinator) UntrackedWindows(id string, windows []state.Window) []state.Window {
	r := c.runs[id]
	return slices.DeleteFunc(slices.Clone(windows), func(w state.Window) bool { return r == nil || r.totals.Windows[w] != nil })
}

// AddWindows takes in what the history holds of the windows that a run's
// thresholds judge. Later samples are added to them.
func (c *Coordinator) AddWindows(id string, windows map[state.Window]*metrics.Sum) {
	if r := c.runs[id]; r != nil {
		for w, sum := range windows {
			r.totals.Track(w, sum)
		}
	}
}

// ObserveAttached takes in a sign of life from an attached apply.
func (c *Coordinator) ObserveAttached(now time.Time, id string) {
	if _, known := c.holders[id]; known {
		c.holders[id] = now
	}
}

// AddSample takes in an agent's figures, by their place in the history.
func (c *Coordinator) AddSample(sequence uint64, s metrics.Sample) {
	c.sequence = max(c.sequence, sequence)
	r := c.runs[s.Run]
	if r == nil {
		return
	}
	if r.written.unsaved++; sequence <= max(r.Checkpoint.Sequence, r.totals.Sequence) {
		r.recall(sequence, s)
	} else {
		r.add(sequence, s)
	}
}

// Idle reports whether every run has ended.
func (c *Coordinator) Idle() bool { return len(c.runs) == 0 }

// Decide moves every run on as far as it can, and returns those that changed.
func (c *Coordinator) Decide(now time.Time) []Decision {
	passed := now.Sub(c.decided)
	if passed > stall {
		for id := range c.holders {
			c.holders[id] = now
		}
	}
	c.decided = now
	c.expire(now)

	var decisions []Decision
	// going holds the simulations with a run that a later one has to wait for.
	going := map[string]bool{}
	for _, o := range c.workspace.Specs {
		r := c.runs[o.Run]
		if r == nil {
			continue
		}
		r.limit(now, passed)
		c.step(now, r, going[o.Simulation])
		c.guard(now, r, passed)
		if r.Phase.Ended() {
			delete(c.runs, r.ID)
			c.ended[r.ID] = true
		} else {
			going[o.Simulation] = true
		}
		if d, due := c.record(now, r); due {
			decisions = append(decisions, d)
		}
	}
	return decisions
}

func (c *Coordinator) step(now time.Time, r *run, mustWait bool) {
	t, unable := c.table(now, r)
	c.takeTolls(r)
	if c.abandoned(now, r, t) {
		Abandon(now, r.order, r.Run, r.thresholds, &r.totals)
		r.changed = true
		return
	}
	if stop := c.stopFor(now, r, unable); stop != nil {
		r.stop(stop)
	}
	switch {
	case r.Phase != state.Starting:
		c.carryOn(now, r, t)
	case r.Stop != nil:
		r.end()
	case !mustWait:
		r.deal(now, t)
		served, unserved := c.served(now)
		supplied, unsupplied := c.supplied(r)
		if stop := cmp.Or(unserved, unsupplied); stop != nil {
			r.stop(stop)
			r.end()
		} else if served && supplied && r.prepared(t) {
			r.Phase, r.StartedAt, r.changed = state.Running, now.Add(c.options.StartDelay), true
		}
	}
}

func (c *Coordinator) carryOn(now time.Time, r *run, t table) {
	if slices.ContainsFunc(r.dealt(), func(id string) bool { return slices.Contains(t.expired, id) }) {
		r.steering.spoilt = secondsBegun(now.Sub(r.StartedAt))
	}
	r.deal(now, t)
	r.advance()
}

// prepared reports whether a run is dealt, and every agent that could share it is ready.
func (r *run) prepared(t table) bool {
	dealt := r.dealt()
	return len(dealt) > 0 && !slices.ContainsFunc(slices.Concat(dealt, t.able), func(id string) bool { return !t.ready(id) })
}

// stopFor returns the reason, if there is one, to end a run from outside.
func (c *Coordinator) stopFor(now time.Time, r *run, unable string) *state.Stop {
	if r.Stop != nil && r.Stop.Lost {
		return nil // nothing that comes later changes why it ended
	}
	if r.order.Stop != nil {
		return r.order.Stop
	}
	for _, id := range slices.Sorted(maps.Keys(r.Assignments)) {
		if a := c.agents[id]; a != nil && a.Failures[r.ID] != "" {
			return state.ErrorStop(a.Failures[r.ID])
		}
	}
	if unable != "" {
		return state.ErrorStop("no agent can run it: " + unable)
	}
	if r.unread != nil && r.Phase.Active() {
		return state.ErrorStop(r.unread.Error())
	}
	for _, id := range r.order.Attached {
		if c.silence(now, c.holders[id]) > c.patience(AttachTimeout) {
			return &state.Stop{Reason: "the apply that was attached to it is gone", Early: true}
		}
	}
	return c.starved(now, r)
}
