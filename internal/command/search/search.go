package search

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/analysis/capacity"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/apply"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// Options say what to search, and how.
type Options struct {
	Simulation, Population string
	Min, Max               float64
	// Hold is how long each level is judged, and Rest the pause between trials.
	Hold, Rest time.Duration
}

func (o Options) validate() error {
	switch {
	case !(o.Min > 0):
		return errors.New("-min must be above 0")
	case !(o.Max >= o.Min) || math.IsInf(o.Max, 0):
		return errors.New("-max must be a number no less than -min")
	case o.Hold < time.Second || o.Hold%time.Second != 0:
		return errors.New("-hold must be a whole number of seconds, at least 1s")
	case o.Rest < 0:
		return errors.New("-rest must not be negative")
	}
	return nil
}

// Plan is a search that is ready to be approved.
type Plan struct {
	Options
	// Peak is the plan of a trial at Max, the most that the search may send.
	Peak *plan.Plan
	// Per is the time in which a level's arrivals come, or 0 if levels are clients.
	Per time.Duration

	loaded *config.Loaded
}

// Result is what came of a search.
type Result struct {
	Steps []Step
	// Result is passed with a capacity, failed if even Min fails, and stopped
	// if there is no answer, for the Reason.
	Result   state.Result
	Reason   string
	Capacity float64
	// Ceiling is the failed trial that bounds the capacity; it is nil if Max passed.
	Ceiling *Step
}

// Contradiction is a trial that failed, and one that passed at the same level or a higher one.
type Contradiction struct{ Failed, Passed Step }

// Contradictions has one for each level that failed though it, or a higher one, also passed.
func (f *Result) Contradictions() (all []Contradiction) {
	var highest Step
	for _, t := range f.Steps {
		if t.Passed && t.Level > highest.Level {
			highest = t
		}
	}
	for _, t := range f.Steps {
		listed := slices.ContainsFunc(all, func(c Contradiction) bool { return c.Failed.Level == t.Level })
		if !t.Passed && t.Level <= highest.Level && !listed {
			all = append(all, Contradiction{Failed: t, Passed: highest})
		}
	}
	return all
}

// NewPlan checks a search against the configuration and what is running.
func NewPlan(ctx context.Context, w *workspace.Workspace, inputs []hclspec.Input, o Options) (*Plan, error) {
	if err := o.validate(); err != nil {
		return nil, err
	}
	l, err := w.LoadForPlan(ctx, inputs)
	if err != nil {
		return nil, err
	}
	p := &Plan{Options: o, loaded: l}
	if err := p.checkLevels(); err != nil {
		return nil, err
	}
	if err := w.View(ctx, func(s *store.Store, stored *state.Records) error { return p.checkAvailable(ctx, s, stored) }); err != nil && !errors.Is(err, workspace.ErrNoStore) {
		return nil, err
	}
	if p.Peak, err = planStep(ctx, w, p, o.Max); err != nil {
		return nil, err
	}
	return p, p.Peak.CheckOwner(false)
}

func (p *Plan) checkLevels() error {
	prog := p.loaded.Program
	sim := prog.Simulation(p.Simulation)
	if sim == nil {
		return config.UnknownSimulation(prog, p.Simulation)
	}
	for _, population := range sim.Populations {
		if population.Name != p.Population {
			continue
		}
		if population.Model == program.Open {
			p.Per = population.Per
		} else if p.Min != math.Floor(p.Min) || p.Max != math.Floor(p.Max) {
			return fmt.Errorf("population %s counts clients, so -min and -max must be whole numbers", p.Population)
		}
	}
	_, err := agent.Ordered(prog, p.Simulation, &state.SearchStep{Population: p.Population, Level: p.Max, Hold: p.Hold})
	return err
}

// checkAvailable refuses to lift a halt, or to take the place of what was applied.
func (p *Plan) checkAvailable(ctx context.Context, s *store.Store, stored *state.Records) error {
	current, err := plan.Describe(ctx, &plan.AppliedReader{Store: s}, stored)
	if err != nil {
		return err
	}
	if current.Halted {
		return errors.New("the workspace is halted, and a search does not lift a halt; run `simload destroy` first")
	}
	if _, armed := current.Armed[p.Simulation]; armed {
		return fmt.Errorf("simulation %s is scheduled, and a search needs it to itself; run `simload destroy` first", p.Simulation)
	}
	if running, known := current.Simulations[p.Simulation]; known && !state.Phase(running.Phase).Ended() {
		return fmt.Errorf("simulation %s is %s, and a search needs it to itself; run `simload destroy` first", p.Simulation, running.Phase)
	}
	return nil
}

// Run runs trials until it has an answer or is stopped, and tells tried of
// each. A Finding comes with an error too.
func Run(ctx context.Context, w *workspace.Workspace, p *Plan, o apply.Options, tried func(Step)) (*Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &searcher{workspace: w, plan: p, options: o, serial: p.Peak.Serial}
	s.relaySignals(ctx)

	found := &Result{Result: state.ResultStopped}
	levels := capacity.New(p.Min, p.Max, p.Per == 0)
	for level, more := levels.Next(); more; level, more = levels.Next() {
		step, err := s.runStep(ctx, level)
		if err == nil && step.Passed {
			err = s.checkLoad(ctx, &step)
		}
		if err != nil {
			if found.Reason = err.Error(); errors.As(err, new(stopError)) {
				err = nil
			}
			return found, err
		}
		step.Confirming = levels.Confirming()
		found.Steps = append(found.Steps, step)
		levels.Record(step.Passed)
		tried(step)
	}
	found.conclude(levels)
	return found, nil
}

func (f *Result) conclude(levels *capacity.Search) {
	for i, t := range f.Steps {
		// Only two failures that are both the target's show its limit.
		if !t.Passed && t.Level == levels.LowestFailed() && (f.Ceiling == nil || t.Bottleneck != "") {
			f.Ceiling = &f.Steps[i]
		}
	}
	var ok bool
	switch f.Capacity, ok = levels.Answer(); {
	case ok:
		f.Result = state.ResultPassed
	case f.Ceiling.Bottleneck != "":
		f.Reason = "the lowest level says nothing of the target, since " + f.Ceiling.Bottleneck
	default:
		f.Result, f.Reason = state.ResultFailed, "even the lowest level fails: "+f.Ceiling.Reason
	}
}
