package agent

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/coordinator"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/store"
)

// coordination feeds the coordinator from the store, and stores its decisions.
type coordination struct {
	*agent
	coordinator *coordinator.Coordinator
	state       *store.State
	updates     <-chan store.Update
	samples     <-chan store.Numbered
	// judged holds, by run, the sources whose thresholds the coordinator has.
	judged  map[string]string
	program func(ctx context.Context, config string) (*compile.Program, error)

	idle     atomic.Bool
	fellIdle chan struct{}
}

func (a *agent) newCoordination(ctx context.Context) (c *coordination, err error) {
	c = &coordination{agent: a, judged: map[string]string{}, fellIdle: make(chan struct{}, 1)}
	if c.samples, err = a.store.Samples(ctx); err != nil {
		return nil, err
	}
	if c.state, c.updates, err = a.store.Watch(ctx); err != nil {
		return nil, err
	}
	options := coordinator.Options{Lead: startLead}
	c.coordinator = coordinator.New(options, slices.Collect(maps.Keys(c.state.Runs)))
	return c, nil
}

func (c *coordination) run(ctx context.Context) error {
	tick := time.NewTicker(coordinator.Tick)
	defer tick.Stop()
	err := c.hear(ctx, store.Update{Workspace: c.state.Workspace})
	for err == nil {
		if err = c.decide(ctx); err != nil {
			break
		}
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		case u := <-c.updates:
			if u.Workspace != nil {
				err = c.catchUp(ctx) // what the watch brings may be older than what was last read
			} else {
				err = c.hear(ctx, u)
			}
		case s := <-c.samples:
			if err = s.Err; err == nil && s.Stage >= model.StageDraining {
				err = c.catchUp(ctx)
			}
			if err == nil {
				c.coordinator.AddSample(s.Sequence, s.Sample)
			}
		}
	}
	return err
}

// catchUp reads the workspace as it is now. News that a run has stopped can
// overtake the halt or drain that stopped it, and would pass for its own end.
func (c *coordination) catchUp(ctx context.Context) error {
	var u store.Update
	err := persist(ctx, func() (err error) {
		u.Workspace, err = c.store.Workspace(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return c.hear(ctx, u)
}

func (c *coordination) hear(ctx context.Context, u store.Update) error {
	switch now := time.Now(); {
	case u.Workspace != nil:
		c.coordinator.SetWorkspace(now, u.Workspace)
		if err := c.loadThresholds(ctx, u.Workspace); err != nil {
			return err
		}
	case u.Agent != nil:
		c.coordinator.HearAgent(now, u.Agent)
	case u.Pool != nil:
		c.coordinator.HearPool(u.Pool)
	case u.Holder != "":
		c.coordinator.HearHolder(now, u.Holder)
	}
	return c.state.Apply(u)
}

func (c *coordination) loadThresholds(ctx context.Context, w *model.Workspace) error {
	for i := range w.Orders {
		o := &w.Orders[i]
		if c.state.Run(o).Phase.Ended() || c.judged[o.Run] == o.Config {
			continue
		}
		var thresholds []*compile.Threshold
		err := persist(ctx, func() (err error) {
			thresholds, err = Thresholds(ctx, c.store, o.Config, o.Simulation, o.Trial)
			if windows := coordinator.Windows(thresholds); len(windows) > 0 {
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

func (c *coordination) loadSimulation(ctx context.Context, o *model.Order) {
	var sim *compile.Simulation
	err := persist(ctx, func() error {
		program, err := c.program(ctx, o.Config)
		if err == nil {
			sim, err = Ordered(program, o.Simulation, o.Trial)
		}
		return err
	})
	if err != nil {
		c.coordinator.SetUnreadable(o.Run, err)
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
			if err := persist(ctx, func() error { return c.store.PutTotals(ctx, d.Run.ID, d.Totals) }); err != nil {
				return err
			}
		}
		if err := persist(ctx, func() error { return c.store.PutRun(ctx, d.Run) }); err != nil {
			return err
		}
		if d.Run.Phase.Ended() {
			delete(c.judged, d.Run.ID)
			c.log.Printf("run %s of %s: %s (%s)", d.Run.ID, d.Run.Simulation, d.Run.Result, d.Run.Reason)
		}
	}
	if idle := c.coordinator.Idle(); c.idle.Swap(idle) != idle && idle {
		notify(c.fellIdle)
	}
	return nil
}

// latch halts the whole workspace, as `simload halt` does.
func (c *coordination) latch(ctx context.Context, stop model.Stop) error {
	_, err := c.store.Change(ctx, func(w *model.Workspace) error {
		w.Latch(stop)
		return nil
	})
	return err
}

// persist tries a request a few times: one that a freeze overtook times out,
// though nothing is wrong with the store.
func persist(ctx context.Context, request func() error) (err error) {
	for range 3 {
		if err = request(); err == nil || ctx.Err() != nil {
			break
		}
	}
	return err
}

// notify leaves a signal in a channel with room for one, unless one is there.
func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
