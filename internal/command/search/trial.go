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

// SearchTrial is one level of a search, as it went.
type SearchTrial struct {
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

// searchStopped is why a search ended early, though nothing is wrong with it.
type searchStopped string

func (s searchStopped) Error() string { return string(s) }

const (
	stoppedBySignal searchStopped = "stopped by a signal"
	stoppedByHalt   searchStopped = "the workspace was halted"
	stoppedByChange searchStopped = "another command changed the workspace"
)

// searcher runs the trials of one search.
type searcher struct {
	workspace *workspace.Workspace
	plan      *SearchPlan
	options   apply.ApplyOptions
	// serial is the workspace's, unless another command has had its say.
	serial int64
	// signalled is closed by the first signal.
	signalled chan struct{}
	rested    time.Time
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

// planTrial plans the simulation alone, at a level.
func planTrial(ctx context.Context, w *workspace.Workspace, p *SearchPlan, level float64) (*plan.Plan, error) {
	trial := &state.SearchStep{Population: p.Population, Level: level, Hold: p.Hold}
	sim, err := agent.Ordered(p.loaded.Program, p.Simulation, trial)
	if err != nil {
		return nil, err
	}
	trial.Judged = sim.Thresholds[0].Window // every simulation has some
	l, program := *p.loaded, *p.loaded.Program
	l.Program, program.Simulations = &program, slices.Clone(program.Simulations)
	program.Simulations[slices.Index(program.Simulations, program.Simulation(sim.Name))] = sim
	plan, err := plan.PlanLoaded(ctx, w, &l, plan.Scope{Only: []string{"simulation." + sim.Name}}, false)
	if err != nil {
		return nil, err
	}
	plan.Trial = trial
	return plan, nil
}

func (s *searcher) try(ctx context.Context, level float64) (SearchTrial, error) {
	if err := s.rest(ctx); err != nil {
		return SearchTrial{}, err
	}
	planned, err := planTrial(ctx, s.workspace, s.plan, level)
	if err != nil {
		return SearchTrial{}, err
	}
	// A halt after this makes the plan stale, so the trial cannot lift it.
	if err := s.stopped(planned.Halted, planned.Serial); err != nil {
		return SearchTrial{}, err
	}
	outcome, err := apply.Apply(ctx, s.workspace, planned, s.options)
	switch {
	case errors.Is(err, apply.ErrUnchanged):
		return SearchTrial{}, stoppedBySignal
	case errors.Is(err, plan.ErrStale):
		return SearchTrial{}, stoppedByChange
	case err != nil:
		return SearchTrial{}, err
	case len(outcome.Reports) == 0:
		return SearchTrial{}, searchStopped("the trial left no figures")
	}
	s.serial, s.rested = s.serial+1, time.Now().Add(s.plan.Rest)
	return s.judge(ctx, planned.Trial, outcome.Reports[0])
}

// rest lets the target recover, looking each second for a reason to stop.
func (s *searcher) rest(ctx context.Context) error {
	for {
		select {
		case <-s.signalled:
			return stoppedBySignal
		case <-time.After(min(time.Until(s.rested), time.Second)):
		}
		if time.Until(s.rested) <= 0 {
			return nil
		}
		err := s.workspace.Visit(ctx, func(_ *store.Store, state *state.Records) error {
			return s.stopped(state.Workspace.Halted(), state.Workspace.Serial)
		})
		if err != nil {
			return err
		}
	}
}

func (s *searcher) stopped(halted bool, serial int64) error {
	select {
	case <-s.signalled:
		return stoppedBySignal
	default:
	}
	if halted {
		return stoppedByHalt
	} else if serial != s.serial {
		return stoppedByChange
	}
	return nil
}

func (s *searcher) judge(ctx context.Context, asked *state.SearchStep, r report.Report) (SearchTrial, error) {
	t := SearchTrial{Level: asked.Level, Run: r.Run}
	err := s.workspace.Visit(ctx, func(db *store.Store, stored *state.Records) error {
		run := status.StatusOf(stored, r.Run).Run
		if run.Phase == state.Halted {
			return searchStopped(run.Reason)
		}
		if err := s.stopped(stored.Workspace.Halted(), stored.Workspace.Serial); err != nil {
			return err
		}
		if err := t.verdict(run, r.Notes); err != nil {
			return err
		}
		return t.measure(ctx, db, run, asked)
	})
	if err == nil && !t.Passed {
		t.Reason += commonestError(t.Figures.Errors)
	}
	return t, err
}

// commonestError names the kind of most errors, for the end of a reason. It is empty without errors.
func commonestError(counts map[string]int64) string {
	var kind string
	var most, all int64
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		all += counts[name]
		if counts[name] > most {
			kind, most = name, counts[name]
		}
	}
	if all == 0 {
		return ""
	}
	return fmt.Sprintf(" (%s: %d of %d errors)", kind, most, all)
}

func (t *SearchTrial) verdict(run *state.Run, notes []report.Note) error {
	breach := slices.IndexFunc(run.Breaches, func(b state.Breach) bool { return b.OnBreach != state.OnBreachNotify })
	switch {
	case breach >= 0:
		t.Reason = "guardrail " + run.Breaches[breach].Guardrail + " was breached"
	case run.Result == state.ResultPassed:
		t.Passed = true
		return nil
	case run.Result == state.ResultFailed && !brokeACheck(run):
		// A guardrail, an invariant or a fault judged nothing, which says nothing of the target's capacity.
		return searchStopped("the trial came to no verdict: " + run.Reason)
	case run.Result == state.ResultFailed:
		t.Reason = run.Reason
	default:
		return searchStopped(run.Reason)
	}
	for _, note := range notes {
		if note.Kind == report.GeneratorErrors || note.Kind == report.GeneratorLag && !failsWithoutLag(run) {
			t.Bottleneck = note.Text
		}
	}
	return nil
}

// brokeACheck reports whether a run has more against it than guardrails, invariants and faults without data.
func brokeACheck(run *state.Run) bool {
	return slices.ContainsFunc(run.Thresholds, func(j state.ThresholdResult) bool { return j.Verdict != state.Passed }) ||
		slices.ContainsFunc(run.Invariants, func(f state.InvariantResult) bool { return f.Verdict == state.Failed }) ||
		slices.ContainsFunc(run.Guardrails, run.FalseAtEnd)
}

// lagless matches the figures that simload's own lateness adds nothing to.
var lagless = regexp.MustCompile(`(^|\.)(error_rate|failure_rate|failing_time|failed|errors\..+|service_ms\.\w+)$`)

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
		return len(read) > 0 && !slices.ContainsFunc(read, func(f state.Figure) bool { return !lagless.MatchString(f.Path) })
	})
}

func (t *SearchTrial) measure(ctx context.Context, db *store.Store, run *state.Run, asked *state.SearchStep) error {
	hold := state.Window{After: asked.Judged.After, Until: asked.Judged.After + asked.Hold}
	totals, err := db.Totals(ctx, run.ID, asked.Judged, hold)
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
