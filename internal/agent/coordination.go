package agent

import (
	"context"
	"maps"
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/cluster/coordinator"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/verdict"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const (
	// sharedLead gives every agent of a cluster time to hear of a run before its first arrival is due.
	sharedLead = 300 * time.Millisecond

	// samplePatience is how long to wait for a sample before asking whether the store still has it.
	samplePatience = time.Second
)

// coordination feeds the coordinator from the store, and stores its decisions.
type coordination struct {
	*agent
	term        *store.LeaderTerm
	coordinator *coordinator.Coordinator
	state       *state.Records
	updates     <-chan state.Update
	samples     <-chan store.SequencedSample
	// sequence is the place of the last sample that was taken in.
	sequence uint64
	// judged holds, by run, the sources whose thresholds the coordinator has.
	judged  map[string]string
	program func(ctx context.Context, config string) (*program.Program, error)
	// forfeit takes back the items of an agent that has expired.
	forfeit func(agent string)

	idle     atomic.Bool
	fellIdle chan struct{}
}

// newCoordination takes up what earlier terms left. It must return before the
// term's schedules are kept. The caller sets program and forfeit.
func (a *agent) newCoordination(ctx context.Context, term *store.LeaderTerm) (c *coordination, err error) {
	c = &coordination{agent: a, term: term, judged: map[string]string{}, fellIdle: make(chan struct{}, 1)}
	if c.state, c.updates, err = a.store.Watch(ctx); err != nil {
		return nil, err
	}
	estate := estateOf(c.state, term.Previous)
	if estate.Sequence, err = a.store.LastSampleSequence(ctx); err != nil {
		return nil, err
	}
	for id, r := range c.state.Runs {
		if r.Phase.Ended() {
			continue
		}
		if estate.Totals[id], err = a.store.SavedTotals(ctx, id); err != nil {
			return nil, err
		}
	}
	storeNow, err := a.store.Now(ctx)
	if err != nil {
		return nil, err
	}
	options := coordinator.Options{SharedStore: a.store.Shared(), Epoch: term.Epoch, Since: a.since, StartDelay: startLead}
	if options.SharedStore {
		options.Agent, options.StartDelay = a.id, sharedLead
	}
	c.coordinator, c.sequence = coordinator.Resume(options, time.Now(), storeNow, estate)
	if options.SharedStore && estate.SchedulesLost(storeNow, a.since) {
		if err := loseSchedules(ctx, a.store, c.state); err != nil {
			return nil, err
		}
	}
	c.samples, err = a.store.WatchSamples(ctx, c.sequence)
	return c, err
}

func estateOf(state *state.Records, lease *state.LeaderLease) coordinator.StoredState {
	return coordinator.StoredState{
		Workspace: state.Workspace, Runs: maps.Clone(state.Runs), Agents: state.Agents, Pools: state.Pools,
		Totals: map[string]*metrics.Totals{}, PreviousLease: lease,
	}
}

func (c *coordination) run(ctx context.Context) error {
	tick := time.NewTicker(coordinator.Tick)
	defer tick.Stop()
	err := c.hear(ctx, state.Update{Workspace: c.state.Workspace})
	if err == nil {
		err = c.takeStored(ctx)
	}
	for err == nil {
		if err = c.decide(ctx); err != nil {
			break
		}
		c.term.MarkTakeoverDone()
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		case u := <-c.updates:
			err = c.follow(ctx, u)
		case s := <-c.samples:
			err = c.take(ctx, s)
		}
	}
	return err
}

func (c *coordination) follow(ctx context.Context, u state.Update) error {
	if u.Workspace != nil {
		return c.catchUp(ctx) // what the watch brings may be older than what was last read
	}
	// No agent may expire while its last figures are on their way.
	if !u.Current.IsZero() || u.Agent != nil && u.Agent.Gone {
		if err := c.takeStored(ctx); err != nil {
			return err
		}
	}
	return c.hear(ctx, u)
}

func (c *coordination) take(ctx context.Context, s store.SequencedSample) (err error) {
	if err = s.Err; err == nil && s.Stage >= state.StageDraining {
		err = c.catchUp(ctx)
	}
	if err == nil {
		c.sequence = s.Sequence
		c.coordinator.AddSample(s.Sequence, s.Sample)
	}
	return err
}

// takeStored takes in every sample that a shared store has now.
func (c *coordination) takeStored(ctx context.Context) error {
	if !c.store.Shared() || c.coordinator.Idle() {
		return nil
	}
	last, err := c.store.LastSampleSequence(ctx)
	for err == nil && c.sequence < last {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case s := <-c.samples:
			err = c.take(ctx, s)
		case <-time.After(samplePatience):
			last, err = c.store.LastSampleSequence(ctx)
		}
	}
	return err
}

// catchUp reads the workspace as it is now. News that a run has stopped can
// overtake the halt or drain that stopped it, and would pass for its own end.
func (c *coordination) catchUp(ctx context.Context) error {
	var u state.Update
	err := persist(ctx, func() (err error) {
		u.Workspace, err = c.store.Workspace(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return c.hear(ctx, u)
}

func (c *coordination) hear(ctx context.Context, u state.Update) error {
	switch now := time.Now(); {
	case u.Workspace != nil:
		c.coordinator.SetWorkspace(now, u.Workspace)
		if err := c.loadThresholds(ctx, u.Workspace); err != nil {
			return err
		}
	case u.Agent != nil:
		c.coordinator.ObserveAgent(now, u.Agent)
	case !u.Current.IsZero():
		c.coordinator.SetCaughtUp(u.Current)
	case u.Pool != nil:
		c.coordinator.ObservePool(u.Pool)
	case u.AttachedApply != "":
		c.coordinator.ObserveAttached(now, u.AttachedApply)
	}
	return c.state.Apply(u)
}

func (c *coordination) loadThresholds(ctx context.Context, w *state.Workspace) error {
	for i := range w.Specs {
		o := &w.Specs[i]
		if c.state.Run(o).Phase.Ended() || c.judged[o.Run] == o.Config {
			continue
		}
		var thresholds []*program.Threshold
		err := persist(ctx, func() (err error) {
			thresholds, err = appliedThresholds(ctx, c.store, o.Config, o.Simulation, o.SearchStep)
			if windows := c.coordinator.UntrackedWindows(o.Run, verdict.Windows(thresholds)); len(windows) > 0 {
				var totals *metrics.Totals
				if totals, err = c.store.Totals(ctx, o.Run, windows...); err == nil {
					c.coordinator.AddWindows(o.Run, totals.Windows)
				}
			}
			return err
		})
		if err != nil {
			// The member most likely cannot load these sources either, and fails the run
			// with the cause. Without thresholds it cannot pass in any case.
			c.log.Printf("run %s: %v", o.Run, err)
		}
		c.coordinator.SetThresholds(o.Run, thresholds)
		c.loadSimulation(ctx, o)
		c.judged[o.Run] = o.Config
	}
	return ctx.Err()
}

func (c *coordination) loadSimulation(ctx context.Context, o *state.RunSpec) {
	var sim *program.Simulation
	err := persist(ctx, func() error {
		program, err := c.program(ctx, o.Config)
		if err == nil {
			sim, err = Ordered(program, o.Simulation, o.SearchStep)
		}
		return err
	})
	if err != nil {
		c.coordinator.SetCompileError(o.Run, err)
		return
	}
	c.coordinator.SetSimulation(o.Run, sim)
}

func (c *coordination) decide(ctx context.Context) error {
	for _, d := range c.coordinator.Decide(time.Now()) {
		if d.Halt != nil {
			if err := persist(ctx, func() error { return c.latch(ctx, *d.Halt) }); err != nil {
				return err
			}
		}
		if d.Totals != nil {
			if err := persist(ctx, func() error { return saveTotals(ctx, c.term, d.Run, d.Totals) }); err != nil {
				return err
			}
		}
		if err := persist(ctx, func() error { return c.term.PutRun(ctx, d.Run) }); err != nil {
			return err
		}
		if d.Run.Phase.Ended() {
			delete(c.judged, d.Run.ID)
			c.log.Printf("run %s of %s: %s (%s)", d.Run.ID, d.Run.Simulation, d.Run.Result, d.Run.Reason)
		}
	}
	for _, id := range c.coordinator.TakeExpired() {
		c.log.Printf("agent %s is gone", id)
		c.forfeit(id)
		delete(c.state.Agents, id)
		if err := c.store.RemoveAgent(ctx, id); err != nil {
			return err
		}
	}
	if idle := c.coordinator.Idle(); c.idle.Swap(idle) != idle && idle {
		notify(c.fellIdle)
	}
	return nil
}

// latch halts the whole workspace, as `simload halt` does.
func (c *coordination) latch(ctx context.Context, stop state.Stop) error {
	_, err := c.store.UpdateWorkspace(ctx, func(w *state.Workspace) error {
		w.Latch(stop)
		return nil
	})
	return err
}
