package render

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/simload/simload/internal/command/workspace"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/command/apply"
	"github.com/simload/simload/internal/command/halt"
	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/command/search"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

// Plan prints a plan. savedAs is the file that it was saved to, or "".
func (out *Printer) Plan(p *plan.Plan, savedAs string) error {
	if out.JSON {
		text, err := p.JSON(workspace.NameOf(p.Backend))
		if err != nil {
			return err
		}
		return printJSON(json.RawMessage(text))
	}
	out.PlanText(p)
	if savedAs != "" {
		command := "simload apply"
		if name := out.workspaceName(); name != "" {
			command += " -workspace " + name
		}
		fmt.Printf("\nSaved the plan. To carry it out: %s %q\n", command, savedAs)
	}
	return nil
}

// PlanText prints a plan for the user to review. It prints nothing with -json.
func (out *Printer) PlanText(p *plan.Plan) {
	if out.JSON {
		return
	}
	out.printHeading(p.Backend)
	fmt.Print(p.MovesText(out.Color(os.Stdout)))
	if p.OldHeartbeatTimeout > 0 {
		fmt.Printf("  ~ heartbeat_timeout  %s -> %s\n\n", value.FormatDuration(p.OldHeartbeatTimeout),
			value.FormatDuration(cmp.Or(p.Backend.HeartbeatTimeout, state.SharedTimeout)))
	}
	if e := p.Prometheus; e.Changes() {
		fmt.Printf("  ~ export.prometheus  %s -> %s\n\n", termfmt.Safe(cmp.Or(e.Applied, "none")),
			termfmt.Safe(cmp.Or(e.Planned, "none")))
	}
	if len(p.OTLPChanges) > 0 {
		for _, line := range p.OTLPChanges {
			fmt.Println("  " + termfmt.Safe(line))
		}
		fmt.Println()
	}
	fmt.Print(p.Text(out.Color(os.Stdout)))
}

// Outcome prints what an apply or a destroy did.
func (out *Printer) Outcome(planned *plan.Plan, o *apply.Outcome) error {
	if out.JSON {
		return printJSON(outcomeJSON{
			formatVersion, workspace.NameOf(planned.Backend), planned.Moves,
			append([]planner.Change{}, planned.Changes...), append([]report.Report{}, o.Reports...),
			newSimulationsJSON(o.Running, o.Schedules), newPoolsJSON(o.Pools), newDependenciesJSON(o.Dependencies),
		})
	}
	for _, r := range o.Reports {
		fmt.Print("\n", out.named(r.Text(out.Color(os.Stdout))))
		out.SummarySamples(o.Samples[r.Run])
	}
	p := out.palette()
	if len(o.Pools)+len(o.Dependencies)+len(o.ClosedDependencies) > 0 {
		fmt.Println()
	}
	for _, d := range o.Dependencies {
		fmt.Println(dependencyLine(p, d))
	}
	for _, d := range o.ClosedDependencies {
		fmt.Println(proxyRoute(p, d) + "closed")
	}
	for _, record := range o.Pools {
		fmt.Println(poolLine(p, record))
		if n := record.Counts; !record.Busy && n.Dirty > 0 {
			fmt.Printf("  %s were not restored, and stay dirty until the next apply or destroy.\n", formatCount(n.Dirty))
		}
	}
	if len(o.Schedules) > 0 {
		fmt.Print("\n", strings.Join(scheduleLines(p, o.Schedules), "\n"))
	}
	if len(o.Running) == 0 {
		return nil
	}
	fmt.Println()
	for _, r := range o.Running {
		fmt.Printf("%s is running%s, as run %s.\n", p.Good("simulation."+termfmt.Safe(r.Simulation)), out.inWorkspace(), r.ID)
	}
	fmt.Println(out.named("See it with `simload status`; end it with `simload destroy`."))
	return nil
}

type outcomeJSON struct {
	FormatVersion int                          `json:"format_version"`
	Workspace     string                       `json:"workspace"`
	Moves         []planner.Move               `json:"target_changes,omitempty"`
	Changes       []planner.Change             `json:"changes"`
	Reports       []report.Report              `json:"reports"`
	Simulations   map[string]simulationJSON    `json:"simulations"`
	Pools         map[string]state.ItemCounts  `json:"pools"`
	Dependencies  map[string]status.Dependency `json:"dependencies,omitempty"`
}

// Halt prints what a halt stopped in one workspace. confirmed says whether all its traffic is known to have stopped.
func (out *Printer) Halt(w *workspace.Workspace, halted *halt.Result, confirmed bool) {
	name, in, where := w.NameForMessages(), "", "this workspace"
	if !w.Backend.Shared() && w.HasNamedEmbedded() {
		name = w.Name()
	}
	if name != "" {
		in, where = " in workspace "+name, "workspace "+name
	}
	if w.Backend.Shared() {
		where = termfmt.Safe(w.Backend.String())
	}
	say := func(format string, args ...any) {
		fmt.Println(workspace.NameInCommands(fmt.Sprintf(format, args...), name))
	}
	if halted.KilledPID != 0 {
		say("The agent (process %d)%s did not answer, and was killed.", halted.KilledPID, in)
	}
	for _, r := range halted.Runs {
		say("simulation.%s was stopped; `simload report %s` has its figures.", termfmt.Safe(r.Simulation), r.ID)
	}
	if !confirmed {
		return
	}
	if len(halted.Runs) == 0 && halted.KilledPID == 0 {
		say("It found no simulation running%s.", in)
	}
	say("%s Nothing is sent from %s until the next apply.", out.palette().Bold("Halted."), where)
	if halted.HasProxies {
		say("No fault is in force. The dependencies' proxies pass every call on, until `simload destroy`.")
	}
}

// Report prints a run's report, or the comparison of two.
func (out *Printer) Report(r interface{ Text(color bool) string }) error {
	if out.JSON {
		return printJSON(r)
	}
	_, err := fmt.Print(out.named(r.Text(out.Color(os.Stdout))))
	return err
}

// Runs prints a list of runs.
func (out *Printer) Runs(runs []*state.Run) error {
	if out.JSON {
		return printJSON(newRunsJSON(out.Workspace.Name(), runs))
	}
	if len(runs) == 0 {
		return printLines([]string{"Nothing has run" + out.inWorkspace() + "."})
	}
	if out.workspaceName() != "" {
		out.printHeading(out.Workspace.Backend)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RUN\tSIMULATION\tSTARTED\tLENGTH\tRESULT\tCOUNT\tERRORS")
	for _, r := range runs {
		started := "-"
		if !r.StartedAt.IsZero() {
			started = r.StartedAt.Local().Format("2006-01-02 15:04:05 MST")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", r.ID, termfmt.Safe(r.Simulation), started,
			r.Elapsed.Round(time.Second), r.Result, termfmt.Count(r.Live.Count), termfmt.Count(r.Live.Failed))
	}
	return table.Flush()
}

type runsJSON struct {
	FormatVersion int             `json:"format_version"`
	Workspace     string          `json:"workspace"`
	Runs          []listedRunJSON `json:"runs"`
}

type listedRunJSON struct {
	Run        string       `json:"run"`
	Simulation string       `json:"simulation"`
	StartedAt  *time.Time   `json:"started_at"`
	DurationS  float64      `json:"duration_s"`
	Result     state.Result `json:"result"`
	Reason     string       `json:"reason"`
	Count      int64        `json:"count"`
	Failed     int64        `json:"failed"`
}

func newRunsJSON(workspaceName string, runs []*state.Run) runsJSON {
	out := runsJSON{FormatVersion: formatVersion, Workspace: workspaceName, Runs: []listedRunJSON{}}
	for _, r := range runs {
		listed := listedRunJSON{
			Run: r.ID, Simulation: r.Simulation, DurationS: report.Seconds(r.Elapsed),
			Result: r.Result, Reason: r.Reason, Count: r.Live.Count, Failed: r.Live.Failed,
		}
		if !r.StartedAt.IsZero() {
			listed.StartedAt = new(r.StartedAt.UTC())
		}
		out.Runs = append(out.Runs, listed)
	}
	return out
}

// SearchPlan prints a search for the user to review. It prints nothing with -json.
func (out *Printer) SearchPlan(p *search.Plan) {
	if out.JSON {
		return
	}
	out.printHeading(p.Peak.Backend)
	fmt.Printf("The search runs population.%s from %s to %s, holding each level for %s and resting for %s.\n",
		termfmt.Safe(p.Population), levelNumber(p.Min), levelText(p, p.Max),
		value.FormatDuration(p.Hold), value.FormatDuration(p.Rest))
	fmt.Print("Its highest trial would be:\n\n", p.Peak.Text(out.Color(os.Stdout)))
}

// SearchStep prints a line about a step, which is a search's run at one load level, when it has ended.
func (p *Progress) SearchStep(planned *search.Plan, step search.Step) {
	p.Clear()
	fmt.Fprintf(os.Stderr, "%s: %s\n", levelText(planned, step.Level), stepVerdict(p.Palette, step))
}

// Search prints the result of a search.
func (out *Printer) Search(planned *search.Plan, r *search.Result) error {
	if out.JSON {
		return printJSON(newSearchJSON(out.Workspace.Name(), r))
	}
	printSteps(out.palette(), r.Steps)
	printContradictions(out.palette(), r.Contradictions())
	out.printCapacity(planned, r)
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

func printContradictions(p termfmt.Palette, contradictions []search.Contradiction) {
	if len(contradictions) == 0 {
		return
	}
	fmt.Println("\n" + p.Warn("The trials contradict each other:"))
	for _, c := range contradictions {
		fmt.Printf("  %s failed in run %s, but %s passed in run %s.\n",
			levelNumber(c.Failed.Level), c.Failed.Run, levelNumber(c.Passed.Level), c.Passed.Run)
	}
	fmt.Println("The target does not behave the same from trial to trial. Try a longer -hold or -rest.")
}

func (out *Printer) printCapacity(planned *search.Plan, r *search.Result) {
	p, found := out.palette(), levelText(planned, r.Capacity)+out.inWorkspace()
	fmt.Println()
	switch {
	case r.Result == state.ResultFailed:
		fmt.Printf("%s %s.\n", p.Bad("No capacity found:"), termfmt.Safe(r.Reason))
	case r.Result == state.ResultStopped:
		fmt.Printf("%s %s\n", p.Warn("The search stopped without an answer:"), termfmt.Safe(r.Reason))
	case r.LimitingStep == nil:
		fmt.Printf("%s at least %s. The highest level passed; raise -max to find the limit.\n", p.Good("Capacity:"), found)
	case r.LimitingStep.Bottleneck != "":
		fmt.Printf("%s at least %s. At %s, %s\n", p.Warn("Capacity:"), found, levelNumber(r.LimitingStep.Level),
			termfmt.Safe(r.LimitingStep.Bottleneck))
	default:
		fmt.Printf("%s %s. At %s, %s; see %s.\n",
			p.Good("Capacity:"), found, levelNumber(r.LimitingStep.Level), termfmt.Safe(r.LimitingStep.Reason),
			out.named("`simload report "+r.LimitingStep.Run+"`"))
	}
}

type searchJSON struct {
	FormatVersion int          `json:"format_version"`
	Workspace     string       `json:"workspace"`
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

func newSearchJSON(workspaceName string, r *search.Result) searchJSON {
	j := searchJSON{
		FormatVersion: formatVersion, Workspace: workspaceName, Result: r.Result, Reason: r.Reason, Trials: []stepJSON{},
	}
	if r.Result == state.ResultPassed {
		j.Capacity, j.LimitedBy = &r.Capacity, new("target")
		if r.LimitingStep == nil {
			j.LimitedBy = new("max")
		} else if r.LimitingStep.Bottleneck != "" {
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
