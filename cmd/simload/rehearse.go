package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/analysis/rehearsal"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/outfile"
	"github.com/simload/simload/internal/command/rehearse"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

func (a *app) rehearse() *cobra.Command {
	var o rehearse.Options
	var seed int64
	var asJSON bool
	c := &cobra.Command{
		Use:   "rehearse [SIMULATION]",
		Short: "Run a simulation against its mocks, on virtual time",
		Long: "Runs the clients, pools, thresholds and guardrails of a simulation on virtual time, with mock blocks in\n" +
			"place of the providers. It sends nothing. One seed always gives the same trace and the same report.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			switch given := c.Flags().Changed; {
			case given("seeds") && o.Seeds < 1:
				return errors.New("-seeds must be at least 1")
			case given("for") && o.For <= 0:
				return errors.New("-for must be longer than 0")
			case given("seeds") && (given("vary") || given("lean")):
				return errors.New("-vary and -lean replay one seed, and -seeds chooses its own; leave out one or the other")
			case given("seed"):
				o.Seed = &seed
			}
			if len(args) > 0 {
				o.Simulation = strings.TrimPrefix(args[0], "simulation.")
			}
			return a.runRehearsal(c.Context(), o, asJSON)
		},
	}
	addVariableFlags(c, &o.Inputs)
	addJSONFlag(c, &asJSON)
	addOutputFlag(c, &o.Traces, outfile.Trace, "write all that every client does to this `file`, as lines of JSON")
	c.Flags().Int64Var(&seed, "seed", 0, "make the choices of this `number`, or begin -seeds with it")
	c.Flags().IntVar(&o.Seeds, "seeds", 0, "try this `many` seeds, half of them varied, until one fails")
	c.Flags().DurationVar(&o.For, "for", 0, "drain after this `duration` of virtual time (default: at the simulation's end, or without one after 10m)")
	c.Flags().BoolVar(&o.Vary, "vary", false, "add the failures and delays that -seeds gave this seed")
	c.Flags().StringSliceVar(&o.Lean, "lean", nil, "favour these `branches`, as -seeds did for this seed")
	return c
}

func (a *app) runRehearsal(ctx context.Context, o rehearse.Options, asJSON bool) error {
	quiet, err := takesStdout(o.Traces, asJSON)
	if err != nil {
		return err
	}
	if err := outfile.CheckOutputs(ctx, a.workspace, o.Inputs, o.Traces); err != nil {
		return err
	}
	ctx, release := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer release()
	o.Notice = a.newProgress().Notice
	r, err := rehearse.Run(ctx, a.workspace, o)
	switch {
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "The rehearsal was interrupted.")
		return exitStopped
	case r == nil:
		return err
	case err != nil:
		a.printError(err)
		fmt.Fprintln(os.Stderr, "Replay it with:", termfmt.Safe(a.replay(o, r)))
		return exitError
	case asJSON:
		err = printJSON(newRehearsalJSON(r, a.replay(o, r)))
	case !quiet:
		a.printRehearsal(r, a.replay(o, r))
	}
	return cmp.Or(err, exitOfRehearsal(r))
}

func exitOfRehearsal(r *rehearse.Result) error {
	if stop := r.Run.Stop; stop != nil && stop.Error {
		return errors.New(stop.Reason)
	}
	return exitFor(resultOfRehearsal(r))
}

// resultOfRehearsal is that of all the seeds, where the run's is that of one by itself.
func resultOfRehearsal(r *rehearse.Result) state.Result {
	if r.Explored != nil && r.Failure == nil {
		return state.ResultPassed
	}
	return r.Run.Result
}

// replay is the command that repeats a rehearsal.
func (a *app) replay(o rehearse.Options, r *rehearse.Result) string {
	words := []string{"simload", "rehearse", r.Run.Simulation, "-seed", fmt.Sprint(r.Options.Seed)}
	if r.Options.Vary {
		words = append(words, "-vary")
	}
	var ways []string
	for _, way := range r.Options.Lean {
		ways = append(ways, way.String())
	}
	if len(ways) > 0 {
		words = append(words, "-lean", strings.Join(ways, ","))
	}
	if o.For > 0 {
		words = append(words, "-for", o.For.String())
	}
	return a.commandLine(words, r.Inputs)
}

// commandLine adds the folder and the variables to a command, and quotes it for a shell.
func (a *app) commandLine(words []string, inputs []hclspec.Input) string {
	if a.chdir != "" {
		words = append(words, "-chdir", a.chdir)
	}
	for _, in := range inputs {
		if in.File != "" {
			words = append(words, "-var-file", in.File)
		} else {
			words = append(words, "-var", in.Name+"="+in.Text)
		}
	}
	return shellescape.QuoteCommand(words)
}

func (a *app) printRehearsal(r *rehearse.Result, replay string) {
	p := a.palette(os.Stdout)
	if r.Explored == nil || r.Failure != nil {
		fmt.Print(report.New(r.Run, r.Tally).AsRehearsal().Text(a.color(os.Stdout)))
		if len(r.Pools) > 0 {
			fmt.Println()
		}
		for i := range r.Pools {
			fmt.Println(poolLine(p, &r.Pools[i]) + checksNotMade(p, r.Pools[i].Name, r.NotJudged))
		}
		fmt.Println()
	}
	if r.Explored != nil {
		fmt.Print(seedsText(p, r))
	}
	if f := r.Failure; f != nil && f.Client != nil {
		fmt.Println(p.Bold(fmt.Sprintf("The last steps of client %d of %s", f.Client.ID, termfmt.Safe(f.Client.Population))))
		for _, e := range r.LastSteps {
			at := fmt.Sprintf("%9.3fs", e.At.Seconds())
			for line := range strings.Lines(eventText(p, e)) {
				fmt.Printf("%s  %s", p.Faint(at), line)
				at = strings.Repeat(" ", len(at))
			}
		}
		fmt.Println()
	}
	fmt.Print(notJudgedText(p, r.NotJudged))
	if r.Explored != nil && r.Failure == nil {
		fmt.Println(p.Faint("These were rehearsals: nothing was sent."))
	} else {
		fmt.Printf("%s\n  %s\n", p.Faint("This was a rehearsal: nothing was sent. Replay it with"), termfmt.Safe(replay))
	}
}

// checksNotMade qualifies a pool's counts, which would otherwise say that its items are healthy.
func checksNotMade(p termfmt.Palette, pool string, checks []rehearsal.Unjudged) (text string) {
	for _, check := range checks {
		if name, ok := strings.CutPrefix(check.Address, state.PoolAddress(pool)+".check."); ok {
			text += gutter + p.Warn("check "+termfmt.Safe(name)+" not made")
		}
	}
	return text
}

func notJudgedText(p termfmt.Palette, checks []rehearsal.Unjudged) string {
	if len(checks) == 0 {
		return ""
	}
	var text strings.Builder
	text.WriteString(p.Bold("Not judged in this rehearsal") + "\n")
	for _, check := range checks {
		fmt.Fprintf(&text, "  - %s\n    %s\n", termfmt.Safe(check.Address), p.Warn(check.Reason))
	}
	return text.String() + "\n"
}

func seedsText(p termfmt.Palette, r *rehearse.Result) string {
	s := newSeedsJSON(r)
	if r.Failure != nil && s.Failing != nil {
		return p.Bad(fmt.Sprintf("Seed %d failed, after %s passed: %s", *s.Failing, termfmt.Count(int64(s.Tried-1)), termfmt.Safe(r.Failure.Reason))) + "\n\n"
	}
	text := fmt.Sprintf("%s  %s\n", p.Bold(p.Good("PASSED")), p.Bold("simulation."+termfmt.Safe(r.Run.Simulation)))
	if r.Failure != nil {
		text = p.Bad(termfmt.Safe(r.Failure.Reason)) + "\n"
	}
	text += fmt.Sprintf("Seeds %d to %d reached %d of %d steps and %d of %d branches.\n", s.First, s.First+int64(s.Tried-1),
		s.Steps.Reached, s.Steps.Total, s.Branches.Reached, s.Branches.Total)
	for _, name := range slices.Concat(s.Steps.Never, s.Branches.Never) {
		text += p.Warn("  never  ") + termfmt.Safe(name) + "\n"
	}
	return text + "\n"
}

type rehearsalJSON struct {
	report.Report
	Pools     map[string]state.ItemCounts `json:"pools"`
	NotJudged []rehearsal.Unjudged        `json:"not_judged"`
	Replay    string                      `json:"replay"`
	Failure   *failureJSON                `json:"failure,omitempty"`
	Seeds     *seedsJSON                  `json:"seeds,omitempty"`
}

type failureJSON struct {
	Reason    string           `json:"reason"`
	LastSteps []rehearsal.Line `json:"last_steps"`
}

type seedsJSON struct {
	First    int64                 `json:"first"`
	Tried    int                   `json:"tried"`
	Failing  *int64                `json:"failing"`
	Steps    metrics.CoverageCount `json:"steps"`
	Branches metrics.CoverageCount `json:"branches"`
}

func newRehearsalJSON(r *rehearse.Result, replay string) rehearsalJSON {
	j := rehearsalJSON{Report: report.New(r.Run, r.Tally).AsRehearsal(), Pools: map[string]state.ItemCounts{}, Replay: replay}
	j.NotJudged = r.NotJudged
	for _, p := range r.Pools {
		j.Pools[p.Name] = p.Counts
	}
	if r.Failure != nil {
		j.Failure = &failureJSON{r.Failure.Reason, []rehearsal.Line{}}
		for _, e := range r.LastSteps {
			j.Failure.LastSteps = append(j.Failure.LastSteps, rehearsal.NewLine(e))
		}
	}
	if r.Explored != nil {
		if j.Seeds, j.Result = new(newSeedsJSON(r)), resultOfRehearsal(r); r.Failure == nil {
			j.Reason = "no seed failed"
		}
	}
	return j
}

func newSeedsJSON(r *rehearse.Result) seedsJSON {
	x := r.Explored
	coverage := x.Tally.Coverage(r.Run.Declared)
	s := seedsJSON{First: x.First, Tried: x.Tried, Steps: coverage.Steps, Branches: coverage.Branches}
	if x.Failure != nil && !x.Unmet {
		s.Failing = &r.Options.Seed
	}
	return s
}
