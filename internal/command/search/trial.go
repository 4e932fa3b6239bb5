package search

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/apply"
	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

// Step is one level of a search, as it went.
type Step struct {
	Level  float64
	Run    string
	Passed bool
	// Confirming is set if a pass makes this level the answer.
	Confirming bool
	// Reason says why it failed. Bottleneck is set too if simload's own trouble
	// may be the cause, and gives the remedy.
	Reason, Bottleneck string
	// Figures are those that the thresholds read, over all populations.
	Figures metrics.Figures
	// Throughput is the actions that succeeded in each second of the hold.
	Throughput float64
}

// stopError is why a search ended early, though nothing is wrong with it.
type stopError string

func (s stopError) Error() string { return string(s) }

const (
	errSignal  stopError = "stopped by a signal"
	errHalted  stopError = "the workspace was halted"
	errChanged stopError = "another command changed the workspace"
)

// searcher runs the trials of one search.
type searcher struct {
	workspace *workspace.Workspace
	plan      *Plan
	options   apply.Options
	// serial is the workspace's, unless another command has had its say.
	serial int64
	// signalled is closed by the first signal.
	signalled chan struct{}
	restUntil time.Time
}

// relaySignals remembers a signal as well as passing it on, since a trial that
// is already draining takes one and still passes.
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

// planStep plans the simulation alone, at a level.
func planStep(ctx context.Context, w *workspace.Workspace, p *Plan, level float64) (*plan.Plan, error) {
	step := &state.SearchStep{Population: p.Population, Level: level, Hold: p.Hold}
	sim, err := agent.Ordered(p.loaded.Program, p.Simulation, step)
	if err != nil {
		return nil, err
	}
	step.Judged = sim.Thresholds[0].Window // every simulation has some
	l, program := *p.loaded, *p.loaded.Program
	l.Program, program.Simulations = &program, slices.Clone(program.Simulations)
	program.Simulations[slices.Index(program.Simulations, program.Simulation(sim.Name))] = sim
	plan, err := plan.MakeFrom(ctx, w, &l, plan.Scope{Only: []string{"simulation." + sim.Name}}, false)
	if err != nil {
		return nil, err
	}
	plan.SearchStep = step
	return plan, nil
}

func (s *searcher) runStep(ctx context.Context, level float64) (Step, error) {
	if err := s.rest(ctx); err != nil {
		return Step{}, err
	}
	planned, err := planStep(ctx, s.workspace, s.plan, level)
	if err != nil {
		return Step{}, err
	}
	// A halt after this makes the plan stale, so the trial cannot lift it.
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
	s.serial, s.restUntil = s.serial+1, time.Now().Add(s.plan.Rest)
	return s.evaluate(ctx, planned.SearchStep, outcome.Reports[0])
}

// rest lets the target recover, looking each second for a reason to stop.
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

func (s *searcher) evaluate(ctx context.Context, asked *state.SearchStep, r report.Report) (Step, error) {
	t := Step{Level: asked.Level, Run: r.Run}
	err := s.workspace.View(ctx, func(st *store.Store, stored *state.Records) error {
		run := status.OfRun(stored, r.Run).Run
		if run.Phase == state.Halted {
			return stopError(run.Reason)
		}
		if err := s.checkStopped(stored.Workspace.Halted(), stored.Workspace.Serial); err != nil {
			return err
		}
		if err := t.setVerdict(run, r.Notes); err != nil {
			return err
		}
		return t.measure(ctx, st, run, asked)
	})
	if err == nil && !t.Passed {
		t.Reason += commonestError(t.Figures.Errors)
	}
	return t, err
}

// commonestError names the kind of most errors, for the end of a reason. It is empty without errors.
func commonestError(counts map[string]int64) string {
	var kind string
	var highest, all int64
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		all += counts[name]
		if counts[name] > highest {
			kind, highest = name, counts[name]
		}
	}
	if all == 0 {
		return ""
	}
	return fmt.Sprintf(" (%s: %d of %d errors)", kind, highest, all)
}

func (t *Step) setVerdict(run *state.Run, notes []report.Note) error {
	breach := slices.IndexFunc(run.Breaches, func(b state.Breach) bool { return b.OnBreach != state.OnBreachNotify })
	switch {
	case breach >= 0:
		t.Reason = "guardrail " + run.Breaches[breach].Guardrail + " was breached"
	case run.Result == state.ResultPassed:
		t.Passed = true
		return nil
	case run.Result == state.ResultFailed && !failedACheck(run):
		// A guardrail, an invariant or a fault judged nothing, which says nothing of the target's capacity.
		return stopError("the trial came to no verdict: " + run.Reason)
	case run.Result == state.ResultFailed:
		t.Reason = run.Reason
	default:
		return stopError(run.Reason)
	}
	for _, note := range notes {
		if note.Kind == report.GeneratorErrors || note.Kind == report.GeneratorLag && !failsWithoutLag(run) {
			t.Bottleneck = note.Text
		}
	}
	return nil
}

// failedACheck reports whether a run has more against it than guardrails, invariants and faults without data.
func failedACheck(run *state.Run) bool {
	return slices.ContainsFunc(run.Thresholds, func(j state.ThresholdResult) bool { return j.Verdict != state.Passed }) ||
		slices.ContainsFunc(run.Invariants, func(f state.InvariantResult) bool { return f.Verdict == state.Failed }) ||
		slices.ContainsFunc(run.Guardrails, run.FalseAtEnd)
}

// lagIndependent matches the figures that simload's own lateness adds nothing to.
var lagIndependent = regexp.MustCompile(`(^|\.)(error_rate|failure_rate|failing_time|failed|errors\..+|service_ms\.\w+)$`)

// failsWithoutLag reports whether a condition broke that reads only such figures, or none.
func failsWithoutLag(run *state.Run) bool {
	if slices.ContainsFunc(run.Invariants, func(f state.InvariantResult) bool { return f.Violated > 0 }) {
		return true
	}
	var broken [][]state.Figure
	for _, j := range run.Thresholds {
		if j.Verdict == state.Failed {
			broken = append(broken, j.Figures)
		}
	}
	for _, b := range run.Breaches {
		if b.OnBreach != state.OnBreachNotify {
			broken = append(broken, b.Figures)
		}
	}
	return slices.ContainsFunc(broken, func(read []state.Figure) bool {
		return len(read) > 0 && !slices.ContainsFunc(read, func(f state.Figure) bool { return !lagIndependent.MatchString(f.Path) })
	})
}

func (t *Step) measure(ctx context.Context, st *store.Store, run *state.Run, asked *state.SearchStep) error {
	hold := state.Window{After: asked.Judged.After, Until: asked.Judged.After + asked.Hold}
	totals, err := st.Totals(ctx, run.ID, asked.Judged, hold)
	if err != nil {
		return err
	}
	judged, over := totals.ForWindow(asked.Judged)
	t.Figures = judged.Summarize(over, run.Declared).Figures
	if held, over := totals.ForWindow(hold); over > 0 {
		t.Throughput = float64(held.Total().OK) / over.Seconds()
	}
	return nil
}
