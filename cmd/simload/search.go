package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/command/apply"
	"github.com/simload/simload/internal/command/search"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

func (a *app) search() *cobra.Command {
	var (
		o      search.Options
		inputs []hclspec.Input
		flags  applyFlags
	)
	c := &cobra.Command{
		Use:   "search SIMULATION -population NAME -min N -max N",
		Short: "Find the highest level at which the thresholds hold",
		Long: "Runs the simulation again and again with one population at a plain level: clients, or arrivals\n" +
			"as the population writes them. It doubles the level until a trial fails, bisects to within 5%, and\n" +
			"confirms the answer with a last trial. A level that fails is tried again before it is believed.\n" +
			"Ctrl-C drains, and a second Ctrl-C halts.",
		Args: cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			if o.Simulation = strings.TrimPrefix(args[0], "simulation."); !c.Flags().Changed("rest") {
				o.Rest = min(o.Hold/2, 30*time.Second)
			}
			p, err := search.NewPlan(c.Context(), a.workspace, inputs, o)
			if err != nil {
				return err
			}
			a.printDiagnostics(p.Peak.Warnings)
			return a.runSearch(c.Context(), p, flags)
		},
	}
	c.Flags().StringVar(&o.Population, "population", "", "vary the population of this `name`")
	c.Flags().Float64Var(&o.Min, "min", 0, "start at this `level`")
	c.Flags().Float64Var(&o.Max, "max", 0, "go no higher than this `level`")
	c.Flags().DurationVar(&o.Hold, "hold", 30*time.Second, "judge each level for this long")
	c.Flags().DurationVar(&o.Rest, "rest", 0, "send no load for this long between trials (default half the hold, at most 30s)")
	for _, name := range []string{"population", "min", "max"} {
		cobra.CheckErr(c.MarkFlagRequired(name))
	}
	addVariableFlags(c, &inputs)
	flags.add(c)
	return c
}

func (a *app) runSearch(ctx context.Context, p *search.Plan, flags applyFlags) error {
	ignoreSIGPIPE()
	if err := a.approveSearch(p, flags); err != nil {
		return err
	}
	signals, release := catchSignals()
	defer release()

	progress := a.newProgress()
	found, err := search.Run(ctx, a.workspace, p, apply.Options{Signals: signals, Watcher: progress}, func(t search.Step) {
		progress.draw(nil)
		fmt.Fprintf(os.Stderr, "%s: %s\n", levelText(p, t.Level), stepVerdict(progress.palette, t))
	})
	progress.draw(nil)
	if flags.asJSON {
		err = errors.Join(err, printJSON(newSearchJSON(found)))
	} else {
		printTrials(a.palette(os.Stdout), found.Steps)
		printContradictions(a.palette(os.Stdout), found.Contradictions())
		printFinding(a.palette(os.Stdout), p, found)
	}
	return cmp.Or(err, exitFor(found.Result))
}

func (a *app) approveSearch(p *search.Plan, flags applyFlags) error {
	if !flags.asJSON {
		fmt.Printf("The search runs population.%s from %s to %s, holding each level for %s and resting for %s.\nIts highest trial would be:\n\n%s",
			termfmt.Safe(p.Population), levelNumber(p.Min), levelText(p, p.Max), value.FormatDuration(p.Hold), value.FormatDuration(p.Rest),
			p.Peak.Text(a.color(os.Stdout)))
	}
	if flags.approved {
		return nil
	} else if flags.input && !flags.asJSON && isTerminal(os.Stdin) {
		return a.confirm("Send load up to this level?")
	}
	return errors.New("search needs approval and cannot ask for it here; pass -auto-approve")
}

// levelNumber is exact, so that it can be copied into a configuration.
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

func stepVerdict(p termfmt.Palette, t search.Step) string {
	switch {
	case t.Passed && t.Confirming:
		return p.Good("confirmed")
	case t.Passed:
		return p.Good("passed")
	case t.Bottleneck != "":
		return p.Warn("unknown: simload was the bottleneck")
	}
	return p.Bad("failed: " + termfmt.Safe(t.Reason))
}

func printTrials(p termfmt.Palette, trials []search.Step) {
	const row = "%9s %9s %7s %8s %8s %8s  %s"
	if len(trials) > 0 {
		fmt.Println("\n" + p.Faint(fmt.Sprintf(row, "level", "ok/s", "errors", "p50", "p95", "p99", "result")))
	}
	for _, t := range trials {
		failed, latency := "-", t.Figures.Latency
		if rate := t.Figures.ErrorRate; rate != nil {
			failed = termfmt.Number(100**rate) + "%"
		}
		fmt.Printf(row+"\n", levelNumber(t.Level), termfmt.Number(t.Throughput), failed,
			termfmt.Millis(latency.P50), termfmt.Millis(latency.P95), termfmt.Millis(latency.P99), stepVerdict(p, t))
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

func printFinding(p termfmt.Palette, plan *search.Plan, f *search.Result) {
	capacity := levelText(plan, f.Capacity)
	switch fmt.Println(); {
	case f.Result == state.ResultFailed:
		fmt.Printf("%s %s.\n", p.Bad("No capacity found:"), termfmt.Safe(f.Reason))
	case f.Result == state.ResultStopped:
		fmt.Printf("%s %s\n", p.Warn("The search stopped without an answer:"), termfmt.Safe(f.Reason))
	case f.Ceiling == nil:
		fmt.Printf("%s at least %s. The highest level passed; raise -max to find the limit.\n", p.Good("Capacity:"), capacity)
	case f.Ceiling.Bottleneck != "":
		fmt.Printf("%s at least %s. At %s, %s\n", p.Warn("Capacity:"), capacity, levelNumber(f.Ceiling.Level), termfmt.Safe(f.Ceiling.Bottleneck))
	default:
		fmt.Printf("%s %s. At %s, %s; see `simload report %s`.\n",
			p.Good("Capacity:"), capacity, levelNumber(f.Ceiling.Level), termfmt.Safe(f.Ceiling.Reason), f.Ceiling.Run)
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

func newSearchJSON(f *search.Result) searchJSON {
	j := searchJSON{FormatVersion: formatVersion, Result: f.Result, Reason: f.Reason, Trials: []stepJSON{}}
	if f.Result == state.ResultPassed {
		j.Capacity, j.LimitedBy = &f.Capacity, new("target")
		if f.Ceiling == nil {
			j.LimitedBy = new("max")
		} else if f.Ceiling.Bottleneck != "" {
			j.LimitedBy = new("generator")
		}
	}
	for _, t := range f.Steps {
		j.Trials = append(j.Trials, stepJSON{t.Level, t.Passed, t.Run, t.Reason, t.Bottleneck != "", t.Throughput, t.Figures.ErrorRate, t.Figures.Latency})
	}
	j.Contradictions = []contradictionJSON{}
	for _, c := range f.Contradictions() {
		j.Contradictions = append(j.Contradictions,
			contradictionJSON{c.Failed.Level, c.Failed.Run, c.Passed.Level, c.Passed.Run})
	}
	return j
}
