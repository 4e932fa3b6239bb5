package render

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/command/search"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// SearchPlan prints a search for the user to review. It prints nothing with -json.
func (out *Printer) SearchPlan(p *search.Plan) {
	if out.JSON {
		return
	}
	fmt.Printf("The search runs population.%s from %s to %s, holding each level for %s and resting for %s.\n",
		termfmt.Safe(p.Population), levelNumber(p.Min), levelText(p, p.Max),
		value.FormatDuration(p.Hold), value.FormatDuration(p.Rest))
	fmt.Print("Its highest trial would be:\n\n", p.Peak.Text(out.Color(os.Stdout)))
}

// SearchStep prints a line about a step that has just ended.
func (p *Progress) SearchStep(planned *search.Plan, step search.Step) {
	p.Clear()
	fmt.Fprintf(os.Stderr, "%s: %s\n", levelText(planned, step.Level), stepVerdict(p.Palette, step))
}

// Search prints the result of a search.
func (out *Printer) Search(planned *search.Plan, r *search.Result) error {
	if out.JSON {
		return printJSON(newSearchJSON(r))
	}
	printSteps(out.palette(), r.Steps)
	printContradictions(out.palette(), r.Contradictions())
	printCapacity(out.palette(), planned, r)
	return nil
}

// levelNumber formats a level without rounding, so that it can be copied into a configuration.
func levelNumber(level float64) string { return strconv.FormatFloat(level, 'f', -1, 64) }

func levelText(p *search.Plan, level float64) string {
	switch p.Per {
	case 0:
		return levelNumber(level) + " clients"
	case time.Second:
		return levelNumber(level) + " arrivals a second"
	}
	return levelNumber(level) + " arrivals every " + value.FormatDuration(p.Per)
}

func stepVerdict(p termfmt.Palette, step search.Step) string {
	switch {
	case step.Passed && step.Confirming:
		return p.Good("confirmed")
	case step.Passed:
		return p.Good("passed")
	case step.Bottleneck != "":
		return p.Warn("unknown: simload was the bottleneck")
	}
	return p.Bad("failed: " + termfmt.Safe(step.Reason))
}

func printSteps(p termfmt.Palette, steps []search.Step) {
	const row = "%9s %9s %7s %8s %8s %8s  %s"
	if len(steps) > 0 {
		fmt.Println("\n" + p.Faint(fmt.Sprintf(row, "level", "ok/s", "errors", "p50", "p95", "p99", "result")))
	}
	for _, step := range steps {
		failed, latency := "-", step.Figures.Latency
		if rate := step.Figures.ErrorRate; rate != nil {
			failed = termfmt.Number(100**rate) + "%"
		}
		fmt.Printf(row+"\n", levelNumber(step.Level), termfmt.Number(step.Throughput), failed,
			termfmt.Millis(latency.P50), termfmt.Millis(latency.P95), termfmt.Millis(latency.P99), stepVerdict(p, step))
	}
}

func printContradictions(p termfmt.Palette, all []search.Contradiction) {
	if len(all) == 0 {
		return
	}
	fmt.Println("\n" + p.Warn("The trials contradict each other:"))
	for _, c := range all {
		fmt.Printf("  %s failed in run %s, but %s passed in run %s.\n",
			levelNumber(c.Failed.Level), c.Failed.Run, levelNumber(c.Passed.Level), c.Passed.Run)
	}
	fmt.Println("The target does not behave the same from trial to trial. Try a longer -hold or -rest.")
}

func printCapacity(p termfmt.Palette, planned *search.Plan, r *search.Result) {
	found := levelText(planned, r.Capacity)
	fmt.Println()
	switch {
	case r.Result == state.ResultFailed:
		fmt.Printf("%s %s.\n", p.Bad("No capacity found:"), termfmt.Safe(r.Reason))
	case r.Result == state.ResultStopped:
		fmt.Printf("%s %s\n", p.Warn("The search stopped without an answer:"), termfmt.Safe(r.Reason))
	case r.Ceiling == nil:
		fmt.Printf("%s at least %s. The highest level passed; raise -max to find the limit.\n", p.Good("Capacity:"), found)
	case r.Ceiling.Bottleneck != "":
		fmt.Printf("%s at least %s. At %s, %s\n", p.Warn("Capacity:"), found, levelNumber(r.Ceiling.Level),
			termfmt.Safe(r.Ceiling.Bottleneck))
	default:
		fmt.Printf("%s %s. At %s, %s; see `simload report %s`.\n",
			p.Good("Capacity:"), found, levelNumber(r.Ceiling.Level), termfmt.Safe(r.Ceiling.Reason), r.Ceiling.Run)
	}
}

type searchJSON struct {
	FormatVersion int          `json:"format_version"`
	Result        state.Result `json:"result"`
	Reason        string       `json:"reason"`
	Capacity      *float64     `json:"capacity"`
	LimitedBy     *string      `json:"limited_by"`
	Trials        []stepJSON   `json:"trials"`

	Contradictions []contradictionJSON `json:"contradictions"`
}

type contradictionJSON struct {
	FailedLevel float64 `json:"failed_level"`
	FailedRun   string  `json:"failed_run"`
	PassedLevel float64 `json:"passed_level"`
	PassedRun   string  `json:"passed_run"`
}

type stepJSON struct {
	Level      float64              `json:"level"`
	Passed     bool                 `json:"passed"`
	Run        string               `json:"run"`
	Reason     string               `json:"reason"`
	Bottleneck bool                 `json:"generator_bottleneck"`
	Throughput float64              `json:"ok_per_second"`
	ErrorRate  *float64             `json:"error_rate"`
	Latency    metrics.Distribution `json:"latency_ms"`
}

func newSearchJSON(r *search.Result) searchJSON {
	j := searchJSON{FormatVersion: formatVersion, Result: r.Result, Reason: r.Reason, Trials: []stepJSON{}}
	if r.Result == state.ResultPassed {
		j.Capacity, j.LimitedBy = &r.Capacity, new("target")
		if r.Ceiling == nil {
			j.LimitedBy = new("max")
		} else if r.Ceiling.Bottleneck != "" {
			j.LimitedBy = new("generator")
		}
	}
	for _, s := range r.Steps {
		j.Trials = append(j.Trials, stepJSON{
			s.Level, s.Passed, s.Run, s.Reason, s.Bottleneck != "", s.Throughput, s.Figures.ErrorRate, s.Figures.Latency,
		})
	}
	j.Contradictions = []contradictionJSON{}
	for _, c := range r.Contradictions() {
		j.Contradictions = append(j.Contradictions,
			contradictionJSON{c.Failed.Level, c.Failed.Run, c.Passed.Level, c.Passed.Run})
	}
	return j
}
