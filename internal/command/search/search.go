// Package search implements `simload search`, which finds the highest load level at which a simulation's thresholds
// hold. It applies the simulation again and again, at the levels that package capacity chooses.
package search

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/simload/simload/internal/analysis/capacity"
	"github.com/simload/simload/internal/cluster/reconciler"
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
	// Hold is how long each level is measured. Rest is the pause between steps, each of which is a run at one level.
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
	// Peak is the plan of a step at Max, which is the highest load that the search may send.
	Peak *plan.Plan
	// Per is the period in which a level counts arrivals, or 0 if a level counts clients.
	Per time.Duration

	loaded *config.Loaded
}

// Result is the outcome of a search.
type Result struct {
	Steps []Step
	// Result is passed if Capacity, the highest level that passes, was found; failed if even Min fails; and stopped if
	// there is no answer. Reason explains the last two.
	Result   state.Result
	Reason   string
	Capacity float64
	// LimitingStep is the failed step that bounds the capacity; it is nil if Max passed.
	LimitingStep *Step
}

// Contradiction is a step that failed, and a step that passed at the same or a higher level.
type Contradiction struct{ Failed, Passed Step }

// Contradictions returns an entry for each level that failed although the same or a higher level passed.
func (r *Result) Contradictions() (found []Contradiction) {
	var highest Step
	for _, step := range r.Steps {
		if step.Passed && step.Level > highest.Level {
			highest = step
		}
	}
	for _, step := range r.Steps {
		listed := slices.ContainsFunc(found, func(c Contradiction) bool { return c.Failed.Level == step.Level })
		if !step.Passed && step.Level <= highest.Level && !listed {
			found = append(found, Contradiction{Failed: step, Passed: highest})
		}
	}
	return found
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
	err = w.View(ctx, func(s *store.Store, stored *state.Records) error { return p.checkAvailable(ctx, s, stored) })
	if err != nil && !errors.Is(err, workspace.ErrNoStore) {
		return nil, err
	}
	if p.Peak, err = planStep(ctx, w, p, o.Max); err != nil {
		return nil, err
	}
	return p, p.Peak.CheckOwner(false)
}

// checkLevels checks the levels against the population, and sets Per.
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
	peak := &state.SearchStep{Population: p.Population, Level: p.Max, Hold: p.Hold}
	_, err := reconciler.Simulation(prog, p.Simulation, peak)
	return err
}

// checkAvailable fails if the search would lift a halt, or replace an applied run or schedule.
func (p *Plan) checkAvailable(ctx context.Context, s *store.Store, stored *state.Records) error {
	current, err := plan.Describe(ctx, s, stored)
	if err != nil {
		return err
	}
	if current.Halted {
		return errors.New("the workspace is halted, and a search does not lift a halt; run `simload destroy` first")
	}
	phase := state.Scheduled
	if _, armed := current.Armed[p.Simulation]; !armed {
		running, known := current.Simulations[p.Simulation]
		phase = state.Phase(running.Phase)
		if !known || phase.Ended() {
			return nil
		}
	}
	return fmt.Errorf("simulation %s is %s, and a search needs it to itself; run `simload destroy` first",
		p.Simulation, phase)
}

// Run runs steps until it has an answer or is stopped, and calls onStep after each. The Result is never nil.
func Run(ctx context.Context, w *workspace.Workspace, p *Plan, o apply.Options, onStep func(Step)) (*Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &searcher{workspace: w, plan: p, options: o, serial: p.Peak.Serial}
	s.relaySignals(ctx)

	result := &Result{Result: state.ResultStopped}
	levels := capacity.New(p.Min, p.Max, p.Per == 0)
	for level, more := levels.Next(); more; level, more = levels.Next() {
		step, err := s.runStep(ctx, level)
		if err != nil {
			result.Reason = err.Error()
			if errors.As(err, new(stopError)) {
				err = nil
			}
			return result, err
		}
		step.Confirming = levels.Confirming()
		result.Steps = append(result.Steps, step)
		levels.Record(step.Passed)
		onStep(step)
	}
	result.conclude(levels)
	return result, nil
}

// conclude sets the verdict of a search that has no more levels to try.
func (r *Result) conclude(levels *capacity.Search) {
	for i, step := range r.Steps {
		// A level that fails is tried twice. Prefer a failure in which simload itself was the bottleneck.
		if !step.Passed && step.Level == levels.LowestFailed() && (r.LimitingStep == nil || step.Bottleneck != "") {
			r.LimitingStep = &r.Steps[i]
		}
	}
	var ok bool
	r.Capacity, ok = levels.Answer()
	switch {
	case ok:
		r.Result = state.ResultPassed
	case r.LimitingStep.Bottleneck != "":
		r.Reason = "the lowest level says nothing of the target, since " + r.LimitingStep.Bottleneck
	default:
		r.Result, r.Reason = state.ResultFailed, "even the lowest level fails: "+r.LimitingStep.Reason
	}
}

// stopError is the reason why a search ended early, when that is not a failure of the command.
type stopError string

func (s stopError) Error() string { return string(s) }

const (
	errSignal  stopError = "stopped by a signal"
	errHalted  stopError = "the workspace was halted"
	errChanged stopError = "another command changed the workspace"
)

// searcher runs the steps of one search.
type searcher struct {
	workspace *workspace.Workspace
	plan      *Plan
	options   apply.Options
	// serial is the expected count of changes to the workspace record. Any other means that another command ran.
	serial int64
	// signalled is closed by the first signal.
	signalled chan struct{}
	restUntil time.Time
}

// relaySignals passes signals on to apply and closes s.signalled, since a step that is draining would ignore them.
func (s *searcher) relaySignals(ctx context.Context) {
	in, out := s.options.Signals, make(chan os.Signal, cap(s.options.Signals))
	s.options.Signals, s.signalled = out, make(chan struct{})
	go func() {
		for first := true; ; first = false {
			select {
			case <-ctx.Done():
				return
			case sig := <-in:
				if first {
					close(s.signalled)
				}
				select {
				case out <- sig:
				case <-ctx.Done():
				}
			}
		}
	}()
}

// planStep plans only the searched simulation, at one level.
func planStep(ctx context.Context, w *workspace.Workspace, p *Plan, level float64) (*plan.Plan, error) {
	step := &state.SearchStep{Population: p.Population, Level: level, Hold: p.Hold}
	sim, err := reconciler.Simulation(p.loaded.Program, p.Simulation, step)
	if err != nil {
		return nil, err
	}
	step.Judged = sim.Thresholds[0].Window // every simulation has thresholds
	prog := *p.loaded.Program
	prog.Simulations = slices.Clone(prog.Simulations)
	prog.Simulations[slices.Index(prog.Simulations, prog.Simulation(sim.Name))] = sim
	l := *p.loaded
	l.Program = &prog
	scope := plan.Scope{Only: []string{"simulation." + sim.Name}}
	planned, err := plan.MakeFrom(ctx, w, &l, scope, false /* withForecast */)
	if err != nil {
		return nil, err
	}
	planned.SearchStep = step
	return planned, nil
}

func (s *searcher) runStep(ctx context.Context, level float64) (Step, error) {
	if err := s.rest(ctx); err != nil {
		return Step{}, err
	}
	planned, err := planStep(ctx, s.workspace, s.plan, level)
	if err != nil {
		return Step{}, err
	}
	// A halt after this check makes the plan stale, so applying the plan cannot lift the halt.
	if err := s.checkStopped(planned.Halted, planned.Serial); err != nil {
		return Step{}, err
	}
	outcome, err := apply.Run(ctx, s.workspace, planned, s.options)
	switch {
	case errors.Is(err, apply.ErrUnchanged):
		return Step{}, errSignal
	case errors.Is(err, plan.ErrStale):
		return Step{}, errChanged
	case err != nil:
		return Step{}, err
	case len(outcome.Reports) == 0:
		return Step{}, stopError("the trial left no figures")
	}
	s.serial++
	s.restUntil = time.Now().Add(s.plan.Rest)
	return s.evaluate(ctx, planned.SearchStep, outcome.Reports[0])
}

// rest lets the target recover. Every second it checks for a reason to stop.
func (s *searcher) rest(ctx context.Context) error {
	for {
		select {
		case <-s.signalled:
			return errSignal
		case <-time.After(min(time.Until(s.restUntil), time.Second)):
		}
		if time.Until(s.restUntil) <= 0 {
			return nil
		}
		err := s.workspace.View(ctx, func(_ *store.Store, stored *state.Records) error {
			return s.checkStopped(stored.Workspace.Halted(), stored.Workspace.Serial)
		})
		if err != nil {
			return err
		}
	}
}

func (s *searcher) checkStopped(halted bool, serial int64) error {
	select {
	case <-s.signalled:
		return errSignal
	default:
	}
	if halted {
		return errHalted
	} else if serial != s.serial {
		return errChanged
	}
	return nil
}
