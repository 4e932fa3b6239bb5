package search

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

// Step is the result of one run of a search, at one load level. The manual calls it a trial.
type Step struct {
	Level  float64
	Run    string
	Passed bool
	// Confirming is set for a step that repeats the best level. If it passes, that level is the answer.
	Confirming bool
	// Reason says why the step failed. If simload itself may be the cause, Bottleneck says so and gives the remedy.
	Reason, Bottleneck string
	// Figures are those that the thresholds read, over all populations.
	Figures metrics.Figures
	// Throughput is the number of successful actions per second during the hold, the period at the full level.
	Throughput float64
}

// evaluate turns the ended run of a step into a Step.
func (s *searcher) evaluate(ctx context.Context, spec *state.SearchStep, r report.Report) (Step, error) {
	var step Step
	err := s.workspace.View(ctx, func(st *store.Store, stored *state.Records) error {
		step = Step{Level: spec.Level, Run: r.Run}
		run := status.OfRun(stored, r.Run).Run
		if run.Phase == state.Halted {
			return stopError(run.Reason)
		}
		if err := s.checkStopped(stored.Workspace.Halted(), stored.Workspace.Serial); err != nil {
			return err
		}
		if err := step.setVerdict(run, r.Notes); err != nil {
			return err
		}
		if err := step.measure(ctx, st, run, spec); err != nil {
			return err
		}
		if step.Passed {
			return s.checkLoad(ctx, st, run, &step)
		}
		step.Reason += commonestErrorSuffix(step.Figures.Errors)
		return nil
	})
	return step, err
}

func commonestErrorSuffix(counts map[string]int64) string {
	var kind string
	var highest, total int64
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		total += counts[name]
		if counts[name] > highest {
			kind, highest = name, counts[name]
		}
	}
	if total == 0 {
		return ""
	}
	return fmt.Sprintf(" (%s: %d of %d errors)", kind, highest, total)
}

// setVerdict sets Passed, Reason and Bottleneck. It returns a stopError if the run says nothing about the target.
func (s *Step) setVerdict(run *state.Run, notes []report.Note) error {
	breach := slices.IndexFunc(run.Breaches, func(b state.Breach) bool { return b.OnBreach != state.OnBreachNotify })
	switch {
	case breach >= 0:
		s.Reason = "guardrail " + run.Breaches[breach].Guardrail + " was breached"
	case run.Result == state.ResultPassed:
		s.Passed = true
		return nil
	case run.Result == state.ResultFailed && !failedACheck(run):
		// A guardrail, an invariant or a fault had no data, which says nothing of the target's capacity.
		return stopError("the trial came to no verdict: " + run.Reason)
	case run.Result == state.ResultFailed:
		s.Reason = run.Reason
	default:
		return stopError(run.Reason)
	}
	for _, note := range notes {
		if note.Kind == report.GeneratorErrors || note.Kind == report.GeneratorLag && !failsWithoutLag(run) {
			s.Bottleneck = note.Text
		}
	}
	return nil
}

// failedACheck reports whether a run failed for more than a lack of data for its guardrails, invariants or faults.
func failedACheck(run *state.Run) bool {
	return slices.ContainsFunc(run.Thresholds, func(j state.ThresholdResult) bool { return j.Verdict != state.Passed }) ||
		slices.ContainsFunc(run.Invariants, func(f state.InvariantResult) bool { return f.Verdict == state.Failed }) ||
		slices.ContainsFunc(run.Guardrails, run.FalseAtEnd)
}

// lagIndependent matches the figures that do not get worse when simload itself runs late.
var lagIndependent = regexp.MustCompile(
	`(^|\.)(error_rate|failure_rate|failing_time|failed|errors\..+|service_ms\.\w+)$`)

// failsWithoutLag reports whether an invariant was violated, or a failed condition reads only lagIndependent figures.
func failsWithoutLag(run *state.Run) bool {
	if slices.ContainsFunc(run.Invariants, func(f state.InvariantResult) bool { return f.Violated > 0 }) {
		return true
	}
	var failedFigures [][]state.Figure
	for _, j := range run.Thresholds {
		if j.Verdict == state.Failed {
			failedFigures = append(failedFigures, j.Figures)
		}
	}
	for _, b := range run.Breaches {
		if b.OnBreach != state.OnBreachNotify {
			failedFigures = append(failedFigures, b.Figures)
		}
	}
	dependsOnLag := func(f state.Figure) bool { return !lagIndependent.MatchString(f.Path) }
	return slices.ContainsFunc(failedFigures, func(read []state.Figure) bool {
		return len(read) > 0 && !slices.ContainsFunc(read, dependsOnLag)
	})
}

// measure sets Figures and Throughput.
func (s *Step) measure(ctx context.Context, st *store.Store, run *state.Run, spec *state.SearchStep) error {
	hold := state.Window{After: spec.Judged.After, Until: spec.Judged.After + spec.Hold}
	totals, err := st.Totals(ctx, run.ID, spec.Judged, hold)
	if err != nil {
		return err
	}
	judged, length := totals.ForWindow(spec.Judged)
	s.Figures = judged.Summarize(length, run.Declared).Figures
	if duringHold, length := totals.ForWindow(hold); length > 0 {
		s.Throughput = float64(duringHold.Total().OK) / length.Seconds()
	}
	return nil
}

const (
	// tolerance is the fraction by which a step's load may fall short of its level. It equals the search's precision.
	tolerance = 0.05
	// A growing queue is a latency rise of at least minQueueRiseMs from the first half
	// of the hold to the second, with at least minQueueSamples successes in each.
	minQueueRiseMs  = 100
	minQueueSamples = 10
)

// stepLoad holds the figures of the searched population in one step.
type stepLoad struct {
	population string
	// open is set if the level counts arrivals rather than clients.
	open  bool
	level float64
	hold  time.Duration
	// judged covers the step after its ramp. firstHalf is the first half of its hold, and secondHalf what follows.
	judged, firstHalf, secondHalf metrics.PopulationFigures
}

// checkLoad fails a step whose thresholds held, if the target did not really sustain the step's level.
func (s *searcher) checkLoad(ctx context.Context, st *store.Store, run *state.Run, step *Step) error {
	p, judged := s.plan, run.SearchStep.Judged
	middle := judged.After + max((p.Hold/2).Truncate(time.Second), time.Second)
	firstHalf, secondHalf := state.Window{After: judged.After, Until: middle}, state.Window{After: middle}
	totals, err := st.Totals(ctx, run.ID, judged, firstHalf, secondHalf)
	if err != nil {
		return err
	}
	within := func(period state.Window) metrics.PopulationFigures {
		set, length := totals.ForWindow(period)
		return set.SummarizeSent(length, run.Declared).Population[p.Population]
	}
	load := stepLoad{
		population: p.Population, open: p.Per > 0, level: step.Level, hold: p.Hold,
		judged: within(judged), firstHalf: within(firstHalf), secondHalf: within(secondHalf),
	}
	return load.check(step)
}

// check fails the step if its load was not sustained. It returns a stopError if the hold is too short to tell.
func (l stepLoad) check(step *Step) error {
	const rateLimited = "max_per_second held the load back. Raise it to find the target's limit."
	sessions := l.judged.Sessions
	switch {
	case l.judged.OK == 0:
		return stopError(fmt.Sprintf("no action of population.%s succeeded during the hold; raise -hold or -min",
			l.population))
	case l.open && sessions.Completed+sessions.Failed == 0:
		return stopError(fmt.Sprintf("no session of population.%s ended, so its load never reached the level; "+
			"set -hold to several times the length of a session", l.population))
	case !l.open && l.judged.Waits.Limit > tolerance*l.level*l.hold.Seconds():
		step.Passed = false
		step.Reason, step.Bottleneck = "its clients queued behind max_per_second", rateLimited
	case l.open:
		action, riseMs := l.growingQueue()
		if action == "" {
			return nil
		}
		firstHalf, secondHalf := l.firstHalf.Action[action], l.secondHalf.Action[action]
		step.Passed = false
		step.Reason = fmt.Sprintf("a queue grew: the quickest %s took %s in the first half, and %s in the second",
			action, termfmt.Millis(firstHalf.Latency.Min), termfmt.Millis(secondHalf.Latency.Min))
		if 1000*secondHalf.Waits.Limit/float64(secondHalf.Count) >= riseMs/2 {
			step.Bottleneck = rateLimited
		} else if lag := secondHalf.Lag.P50; lag != nil && *lag >= riseMs/2 {
			step.Bottleneck = "simload itself fell behind. Give it more cores or a machine of its own."
		}
	}
	return nil
}

// growingQueue finds an action whose quickest attempt in the hold's second half was much slower than in the first. A
// target that gets 5% more than it can serve adds 5% of the elapsed time to its latency, and may never fail.
func (l stepLoad) growingQueue() (action string, riseMs float64) {
	minRise := max(tolerance*float64(l.hold.Milliseconds())/2, minQueueRiseMs)
	for _, name := range slices.Sorted(maps.Keys(l.secondHalf.Action)) {
		firstHalf, secondHalf := l.firstHalf.Action[name], l.secondHalf.Action[name]
		if min(firstHalf.OK, secondHalf.OK) < minQueueSamples ||
			firstHalf.Latency.Min == nil || secondHalf.Latency.Min == nil {
			continue
		}
		rise := *secondHalf.Latency.Min - *firstHalf.Latency.Min
		if rise >= minRise && *secondHalf.Latency.Min > *firstHalf.Latency.P50 {
			return name, rise
		}
	}
	return "", 0
}
