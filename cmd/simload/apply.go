package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/apply"
	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

// applyFlags say how to carry out a plan; apply and destroy share them.
type applyFlags struct{ approved, input, asJSON, detach, takeOver bool }

func (f *applyFlags) add(c *cobra.Command) {
	c.Flags().BoolVar(&f.approved, "auto-approve", false, "do not ask for approval")
	addInputFlag(c, &f.input)
	addJSONFlag(c, &f.asJSON)
}

func (a *app) apply() *cobra.Command {
	var planning planFlags
	var flags applyFlags
	c := &cobra.Command{
		Use:   "apply [PLAN]",
		Short: "Bring the load to what the files say",
		Long: "Shows the plan, asks for approval, and brings the load there. It stays with a simulation that has\n" +
			"an end and exits by its result; one without an end is left running once its load is reached.\n" +
			"Ctrl-C drains, and a second Ctrl-C halts. Given a saved plan, it asks nothing.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, args []string) (err error) {
			var p *plan.Plan
			switch {
			case len(args) == 0:
				p, err = a.makePlan(c.Context(), planning)
			case len(planning.inputs)+len(planning.scope.Only)+len(planning.scope.Replace) > 0 || planning.destroy:
				err = errors.New("a saved plan carries its own variables, targets and mode; give those flags to `simload plan`")
			default:
				p, err = plan.Open(c.Context(), a.workspace, args[0])
				flags.approved = true
			}
			if err != nil {
				return err
			}
			return a.runPlan(c.Context(), p, flags)
		},
	}
	planning.add(c)
	flags.add(c)
	c.Flags().BoolVar(&flags.detach, "detach", false, "return once the load has started, and leave it running")
	c.Flags().BoolVar(&flags.takeOver, "take-over", false, "apply to a workspace that another configuration owns")
	return c
}

func (a *app) runPlan(ctx context.Context, p *plan.Plan, flags applyFlags) error {
	ignoreSIGPIPE()
	if err := p.CheckOwner(flags.takeOver); err != nil {
		return err
	}
	// That there is nothing to destroy is said only once the workspace is known to be in use.
	planLast := p.Destroys() && p.Empty()
	if !flags.asJSON && !planLast {
		a.printPlanText(p)
	}
	if err := a.approve(p, flags); err != nil {
		return err
	}
	signals, release := catchSignals()
	defer release()

	progress := a.newProgress()
	outcome, err := apply.Run(ctx, a.workspace, p, apply.Options{Detach: flags.detach, TakeOver: flags.takeOver, Signals: signals, Watcher: progress})
	progress.draw(nil)
	if outcome == nil {
		return err
	}
	if flags.asJSON {
		err = errors.Join(err, printJSON(newOutcomeJSON(p, outcome)))
	} else {
		if planLast {
			a.printPlanText(p)
		}
		a.printOutcome(outcome)
	}
	return cmp.Or(err, exitFor(outcome.Result))
}

func (a *app) approve(p *plan.Plan, flags applyFlags) error {
	canAsk := flags.input && !flags.asJSON && isTerminal(os.Stdin)
	switch {
	case flags.approved || p.Empty() && !p.Export.Changes():
		return nil
	case p.Destroys() && canAsk:
		return a.confirm("Drain all of this load?")
	case p.Destroys():
		return nil // a missing flag must not keep load running
	case canAsk && p.Empty():
		return a.confirm("Change the export?")
	case canAsk:
		return a.confirm("Send this load?")
	}
	return errors.New("apply needs approval and cannot ask for it here; pass -auto-approve, or apply a saved plan")
}

func (a *app) printOutcome(o *apply.Outcome) {
	for _, r := range o.Reports {
		fmt.Print("\n", r.Text(a.color(os.Stdout)))
	}
	p := a.palette(os.Stdout)
	if len(o.Pools)+len(o.Dependencies)+len(o.Closed) > 0 {
		fmt.Println()
	}
	for _, d := range o.Dependencies {
		fmt.Println(dependencyLine(p, d))
	}
	for _, d := range o.Closed {
		fmt.Println(proxyRoute(p, d) + "closed")
	}
	for _, pool := range o.Pools {
		fmt.Println(poolLine(p, pool))
		if n := pool.Counts; !pool.Busy && n.Dirty > 0 {
			fmt.Printf("  %s were not restored, and stay dirty until the next apply or destroy.\n", termfmt.Count(int64(n.Dirty)))
		}
	}
	if len(o.Schedules) > 0 {
		fmt.Print("\n", strings.Join(scheduleLines(p, o.Schedules), "\n"))
	}
	if len(o.Running) == 0 {
		return
	}
	fmt.Println()
	for _, r := range o.Running {
		fmt.Printf("%s is running, as run %s.\n", p.Good("simulation."+termfmt.Safe(r.Simulation)), r.ID)
	}
	fmt.Println("See it with `simload status`; end it with `simload destroy`.")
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
		withSchedules(newSimulationsJSON(o.Running), o.Schedules), newPoolsJSON(o.Pools), newDependenciesJSON(o.Dependencies),
	}
}
