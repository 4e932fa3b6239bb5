package render

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/command/apply"
	"github.com/simload/simload/internal/command/halt"
	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

// Plan prints a plan. savedAs is the file that it was saved to, or "".
func (out *Printer) Plan(p *plan.Plan, savedAs string) error {
	if out.JSON {
		text, err := p.JSON()
		if err != nil {
			return err
		}
		return printJSON(json.RawMessage(text))
	}
	out.PlanText(p)
	if savedAs != "" {
		fmt.Printf("\nSaved the plan. To carry it out: simload apply %q\n", savedAs)
	}
	return nil
}

// PlanText prints a plan for the user to review. It prints nothing with -json.
func (out *Printer) PlanText(p *plan.Plan) {
	if out.JSON {
		return
	}
	if p.Backend.Shared() {
		fmt.Printf("In %s:\n\n", termfmt.Safe(p.Backend.String()))
	}
	if p.FormerHeartbeat > 0 {
		fmt.Printf("  ~ heartbeat_timeout  %s -> %s\n\n", value.FormatDuration(p.FormerHeartbeat),
			value.FormatDuration(cmp.Or(p.Backend.HeartbeatTimeout, state.SharedTimeout)))
	}
	if e := p.Export; e.Changes() {
		fmt.Printf("  ~ export.prometheus  %s -> %s\n\n", termfmt.Safe(cmp.Or(e.Former, "none")),
			termfmt.Safe(cmp.Or(e.Planned, "none")))
	}
	fmt.Print(p.Text(out.Color(os.Stdout)))
}

// Outcome prints what an apply or a destroy did.
func (out *Printer) Outcome(planned *plan.Plan, o *apply.Outcome) error {
	if out.JSON {
		return printJSON(newOutcomeJSON(planned, o))
	}
	for _, r := range o.Reports {
		fmt.Print("\n", r.Text(out.Color(os.Stdout)))
	}
	p := out.palette()
	if len(o.Pools)+len(o.Dependencies)+len(o.Closed) > 0 {
		fmt.Println()
	}
	for _, d := range o.Dependencies {
		fmt.Println(dependencyLine(p, d))
	}
	for _, d := range o.Closed {
		fmt.Println(proxyRoute(p, d) + "closed")
	}
	for _, record := range o.Pools {
		fmt.Println(poolLine(p, record))
		if n := record.Counts; !record.Busy && n.Dirty > 0 {
			fmt.Printf("  %s were not restored, and stay dirty until the next apply or destroy.\n", count(n.Dirty))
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
		fmt.Printf("%s is running, as run %s.\n", p.Good("simulation."+termfmt.Safe(r.Simulation)), r.ID)
	}
	fmt.Println("See it with `simload status`; end it with `simload destroy`.")
	return nil
}

type outcomeJSON struct {
	FormatVersion int                          `json:"format_version"`
	Changes       []planner.Change             `json:"changes"`
	Reports       []report.Report              `json:"reports"`
	Simulations   map[string]simulationJSON    `json:"simulations"`
	Pools         map[string]state.ItemCounts  `json:"pools"`
	Dependencies  map[string]status.Dependency `json:"dependencies,omitempty"`
}

func newOutcomeJSON(p *plan.Plan, o *apply.Outcome) outcomeJSON {
	return outcomeJSON{
		formatVersion, append([]planner.Change{}, p.Changes...), append([]report.Report{}, o.Reports...),
		newSimulationsJSON(o.Running, o.Schedules),
		newPoolsJSON(o.Pools), newDependenciesJSON(o.Dependencies),
	}
}

// Halt prints what a halt stopped. confirmed says whether all traffic is known to have stopped.
func (out *Printer) Halt(halted *halt.Result, confirmed bool) {
	if halted.Killed != 0 {
		fmt.Printf("The agent (process %d) did not answer, and was killed.\n", halted.Killed)
	}
	for _, r := range halted.Runs {
		fmt.Printf("simulation.%s was stopped; `simload report %s` has its figures.\n", termfmt.Safe(r.Simulation), r.ID)
	}
	if !confirmed {
		return
	}
	if len(halted.Runs) == 0 && halted.Killed == 0 {
		fmt.Println("It found no simulation running.")
	}
	where := "this workspace"
	if halted.Backend.Shared() {
		where = termfmt.Safe(halted.Backend.String())
	}
	fmt.Println(out.palette().Bold("Halted."), "Nothing is sent from", where, "until the next apply.")
	if halted.Proxied {
		fmt.Println("No fault is in force. The dependencies' proxies pass every call on, until `simload destroy`.")
	}
}

// Report prints a run's report, or the comparison of two.
func (out *Printer) Report(r interface{ Text(color bool) string }) error {
	if out.JSON {
		return printJSON(r)
	}
	_, err := fmt.Print(r.Text(out.Color(os.Stdout)))
	return err
}

// Runs prints a list of runs.
func (out *Printer) Runs(runs []*state.Run) error {
	if out.JSON {
		return printJSON(newRunsJSON(runs))
	}
	if len(runs) == 0 {
		return printLines([]string{"Nothing has run."})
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

func newRunsJSON(runs []*state.Run) runsJSON {
	out := runsJSON{FormatVersion: formatVersion, Runs: []listedRunJSON{}}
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
