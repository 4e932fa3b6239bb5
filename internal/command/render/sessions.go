package render

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/analysis/acceptance"
	"github.com/simload/simload/internal/analysis/rehearsal"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/command/rehearse"
	"github.com/simload/simload/internal/command/try"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

// Event prints one event of `simload try`.
func (out *Printer) Event(e trace.Event) { fmt.Print(eventText(out.palette(), e)) }

// Try prints the verdict of `simload try`.
func (out *Printer) Try(r try.Result) {
	p := out.palette()
	fmt.Print(report.InvariantsText(r.Invariants, p))
	if len(r.Failures) > 0 {
		fmt.Println()
	}
	for _, failure := range r.Failures {
		fmt.Println(p.Bad(termfmt.Safe(failure)))
	}
	verdict := map[state.Result]string{
		state.ResultPassed:  p.Good("PASSED"),
		state.ResultFailed:  p.Bad("FAILED"),
		state.ResultStopped: p.Warn("STOPPED") + "  " + r.Reason,
	}
	seed := p.Faint(fmt.Sprintf("(-seed %d repeats these choices)", r.Seed))
	fmt.Printf("\n%s%s  %s\n", verdict[r.Result], out.inWorkspace(), seed)
}

func eventText(p termfmt.Palette, e trace.Event) string {
	name, problem, source := termfmt.Safe(e.Name), termfmt.Safe(e.Error), ""
	if e.Source != "" {
		source = p.Faint("  in " + termfmt.Safe(e.Source))
	}
	switch e.Kind {
	case trace.Entered:
		return p.Bold(name) + source + "\n"
	case trace.Acted, trace.Received:
		return actionText(p, e, source)
	case trace.Skipped:
		return p.Faint("  - action."+name+" skipped") + source + "\n"
	case trace.Waiting:
		if e.Took == traffic.Never {
			return p.Faint("  waits") + "\n"
		}
		return p.Faint("  waits up to "+value.FormatDuration(e.Took)) + "\n"
	case trace.TimedOut:
		return p.Warn("  the wait timed out") + "\n"
	case trace.Thinking:
		return p.Faint("  would think for "+value.FormatDuration(e.Took.Round(time.Millisecond))) + "\n"
	case trace.AwaitingValue:
		return p.Faint("  waits for a value from "+name) + source + "\n"
	case trace.TookValue:
		return "  takes from queue." + name + ": " + termfmt.Safe(e.Value) + source + "\n"
	case trace.PutValue:
		if problem != "" {
			problem = "  " + p.Bad(problem)
		}
		return "      put to queue." + name + ": " + termfmt.Safe(e.Value) + problem + "\n"
	case trace.FailedToStart:
		return p.Bad("The client could not start: "+problem) + source + "\n"
	}
	if problem != "" {
		return p.Bad("The session failed: "+problem) + "\n"
	}
	return "The session completed.\n"
}

func actionText(p termfmt.Palette, e trace.Event, source string) string {
	var b strings.Builder
	mark, took := p.Good("✓"), ""
	if e.Error != "" {
		mark = p.Bad("✗")
	} else if e.Kind == trace.Received {
		mark = "←"
	}
	if e.Took > 0 {
		took = "  " + termfmt.Millis(new(e.Took.Seconds()*1000))
	}
	fmt.Fprintf(&b, "  %s action.%s%s%s\n", mark, termfmt.Safe(e.Name), p.Faint(took), source)
	for line := range strings.Lines(e.Exchange) {
		fmt.Fprintf(&b, "      %s\n", p.Faint(termfmt.Safe(strings.TrimRight(line, "\r\n"))))
	}
	if e.Error != "" {
		fmt.Fprintf(&b, "      %s\n", p.Bad(termfmt.Safe(e.Error)))
	}
	for _, c := range e.Changes {
		fmt.Fprintf(&b, "      state.%s: %s -> %s\n", termfmt.Safe(c.Name), termfmt.Safe(c.Before), termfmt.Safe(c.After))
	}
	return b.String()
}

// Tests prints the summary line of `simload test` to a file, and with -json also the results to standard output.
func (out *Printer) Tests(to *os.File, results acceptance.Results) error {
	fmt.Fprintf(to, "\n%s\n", out.Palette(to).Bold(results.Summary())+out.workspaceLine())
	if !out.JSON {
		return nil
	}
	return printJSON(struct {
		FormatVersion int                `json:"format_version"`
		Workspace     string             `json:"workspace"`
		Tests         acceptance.Results `json:"tests"`
	}{formatVersion, out.Workspace.Name(), results})
}

// Rehearsal prints the result of a rehearsal. replay is the command line that repeats it.
func (out *Printer) Rehearsal(r *rehearse.Result, replay string) error {
	if out.JSON {
		return printJSON(newRehearsalJSON(r, replay))
	}
	p := out.palette()
	if name := out.workspaceName(); name != "" {
		out.printHeading(state.Backend{Workspace: name})
	}
	if r.Explored == nil || r.Failure != nil {
		var reports []string
		for _, run := range r.Runs() {
			reports = append(reports, report.New(run.Run, run.Metrics).AsRehearsal().Text(out.Color(os.Stdout)))
		}
		fmt.Print(strings.Join(reports, "\n"))
		if len(r.Pools) > 0 {
			fmt.Println()
		}
		for i := range r.Pools {
			fmt.Println(poolLine(p, &r.Pools[i]) + checksNotMade(p, r.Pools[i].Name, r.SkippedChecks))
		}
		fmt.Println()
	}
	if r.Explored != nil {
		fmt.Print(seedsText(p, r))
	}
	if f := r.Failure; f != nil && f.Client != nil {
		title := fmt.Sprintf("The last steps of client %d of %s", f.Client.ID, f.Client.Population)
		if len(r.Partners) > 0 {
			title += ", in simulation." + f.Client.Simulation
		}
		fmt.Println(p.Bold(termfmt.Safe(title)))
		for _, e := range r.LastEvents {
			at := fmt.Sprintf("%9.3fs", e.At.Seconds())
			for line := range strings.Lines(eventText(p, e)) {
				fmt.Printf("%s  %s", p.Faint(at), line)
				at = strings.Repeat(" ", len(at))
			}
		}
		fmt.Println()
	}
	printNotJudged(p, r.SkippedChecks)
	if r.Explored != nil && r.Failure == nil {
		fmt.Println(p.Faint("These were rehearsals: nothing was sent."))
	} else {
		fmt.Printf("%s\n  %s\n", p.Faint("This was a rehearsal: nothing was sent. Replay it with"), termfmt.Safe(replay))
	}
	return nil
}

// checksNotMade lists a pool's checks that the rehearsal skipped, since the item counts alone suggest healthy items.
func checksNotMade(p termfmt.Palette, poolName string, checks []rehearsal.SkippedCheck) (text string) {
	for _, check := range checks {
		if name, ok := strings.CutPrefix(check.Address, state.PoolAddress(poolName)+".check."); ok {
			text += gutter + p.Warn("check "+termfmt.Safe(name)+" not made")
		}
	}
	return text
}

func printNotJudged(p termfmt.Palette, checks []rehearsal.SkippedCheck) {
	if len(checks) == 0 {
		return
	}
	fmt.Println(p.Bold("Not judged in this rehearsal"))
	for _, check := range checks {
		fmt.Printf("  - %s\n    %s\n", termfmt.Safe(check.Address), p.Warn(check.Reason))
	}
	fmt.Println()
}

func seedsText(p termfmt.Palette, r *rehearse.Result) string {
	s := newSeedsJSON(r)
	if r.Failure != nil && s.Failing != nil {
		reason := termfmt.Safe(r.Failure.Reason)
		return p.Bad(fmt.Sprintf("Seed %d failed, after %s passed: %s", *s.Failing, formatCount(s.Tried-1), reason)) + "\n\n"
	}
	text := fmt.Sprintf("%s  %s\n", p.Bold(p.Good("PASSED")), p.Bold("simulation."+termfmt.Safe(r.Run.Simulation)))
	if r.Failure != nil {
		text = p.Bad(termfmt.Safe(r.Failure.Reason)) + "\n"
	}
	text += fmt.Sprintf("Seeds %d to %d reached %d of %d steps and %d of %d branches.\n",
		s.First, s.First+int64(s.Tried-1), s.Steps.Reached, s.Steps.Total, s.Branches.Reached, s.Branches.Total)
	for _, name := range slices.Concat(s.Steps.Never, s.Branches.Never) {
		text += p.Warn("  never  ") + termfmt.Safe(name) + "\n"
	}
	return text + "\n"
}

type rehearsalJSON struct {
	report.Report
	Pools     map[string]state.ItemCounts `json:"pools"`
	NotJudged []rehearsal.SkippedCheck    `json:"not_judged"`
	Replay    string                      `json:"replay"`
	Partners  []report.Report             `json:"partners,omitempty"`
	Failure   *failureJSON                `json:"failure,omitempty"`
	Seeds     *seedsJSON                  `json:"seeds,omitempty"`
}

type failureJSON struct {
	Reason    string                `json:"reason"`
	LastSteps []rehearsal.TraceLine `json:"last_steps"`
}

type seedsJSON struct {
	First    int64                 `json:"first"`
	Tried    int                   `json:"tried"`
	Failing  *int64                `json:"failing"`
	Steps    metrics.CoverageCount `json:"steps"`
	Branches metrics.CoverageCount `json:"branches"`
}

func newRehearsalJSON(r *rehearse.Result, replay string) rehearsalJSON {
	j := rehearsalJSON{Pools: map[string]state.ItemCounts{}, NotJudged: r.SkippedChecks, Replay: replay}
	j.Report = report.New(r.Run, r.Metrics).AsRehearsal()
	for _, partner := range r.Partners {
		j.Partners = append(j.Partners, report.New(partner.Run, partner.Metrics).AsRehearsal())
	}
	if worst := r.WorstRun(); worst.Run != r.Run {
		j.Result, j.Reason = worst.Run.Result, rehearsal.InPartner(worst.Simulation, worst.Run.Reason)
	}
	for _, p := range r.Pools {
		j.Pools[p.Name] = p.Counts
	}
	if r.Failure != nil {
		j.Failure = &failureJSON{r.Failure.Reason, []rehearsal.TraceLine{}}
		for _, e := range r.LastEvents {
			j.Failure.LastSteps = append(j.Failure.LastSteps, rehearsal.NewTraceLine(e))
		}
	}
	if r.Explored != nil {
		j.Seeds, j.Result = new(newSeedsJSON(r)), r.OverallResult()
		if r.Failure == nil {
			j.Reason = "no seed failed"
		}
	}
	return j
}

func newSeedsJSON(r *rehearse.Result) seedsJSON {
	x := r.Explored
	coverage := x.Metrics.Coverage(r.Run.Declared)
	s := seedsJSON{First: x.FirstSeed, Tried: x.Tried, Steps: coverage.Steps, Branches: coverage.Branches}
	if x.Failure != nil && !x.NeverChecked {
		s.Failing = &r.Options.Seed
	}
	return s
}
