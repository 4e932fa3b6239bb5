package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/simload/simload/internal/command/workspace"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/gctune"
	"github.com/simload/simload/internal/command/apply"
	"github.com/simload/simload/internal/command/halt"
	"github.com/simload/simload/internal/command/outfile"
	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/command/poolctl"
	"github.com/simload/simload/internal/command/search"
	"github.com/simload/simload/internal/output/terminal"
)

// planFlags say what to plan. The plan and apply commands share them.
type planFlags struct {
	scope   plan.Scope
	destroy bool
}

func (a *app) addPlanFlags(c *cobra.Command, f *planFlags) {
	a.addVariableFlags(c)
	addTargetFlag(c, &f.scope.Only)
	c.Flags().StringArrayVar(&f.scope.Replace, "replace", nil,
		"replace the simulation or population at this `address`, changed or not")
	c.Flags().BoolVar(&f.destroy, "destroy", false, "plan to drain all load")
}

func (a *app) makePlan(ctx context.Context, f planFlags) (*plan.Plan, error) {
	gctune.Tune() // the forecast rehearses
	if f.destroy && len(f.scope.Replace) > 0 {
		return nil, errors.New("-replace cannot be used with -destroy; to destroy only some load, name it with -target")
	}
	if f.destroy {
		return a.makeDestroyPlan(ctx, f.scope.Only)
	}
	p, err := plan.Make(ctx, a.workspace, a.inputs, f.scope)
	if err == nil {
		a.out.Problems(p.Warnings)
	}
	return p, err
}

func (a *app) makeDestroyPlan(ctx context.Context, only []string) (*plan.Plan, error) {
	p, err := plan.MakeDestroy(ctx, a.workspace, a.inputs, only)
	if refusal, ok := errors.AsType[*plan.OtherTargetsError](err); ok {
		return nil, fmt.Errorf("%w\nIf you meant another workspace, name it with -workspace. "+
			"To stop the load that is running, give no variables:\n  %s", err, a.destroyCommand(refusal.Environment, only))
	}
	if err == nil {
		a.out.Problems(p.Warnings)
	}
	return p, err
}

// destroyCommand returns the command line that destroys the same load without variables.
func (a *app) destroyCommand(unsetEnv, only []string) string {
	var words []string
	if len(unsetEnv) > 0 {
		words = []string{"env"}
	}
	for _, name := range unsetEnv {
		words = append(words, "-u", name)
	}
	words = append(words, "simload", "destroy")
	for _, address := range only {
		words = append(words, "-target", address)
	}
	return a.commandLine(words, nil)
}

func (a *app) plan() *cobra.Command {
	var flags planFlags
	var out string
	var detailedExitCode bool
	c := &cobra.Command{
		Use:   "plan",
		Short: "Show how the files differ from what is running",
		Long:  "Compares the files with what is really running. It sends no traffic and changes nothing.",
		Args:  cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			if out != "" {
				output := outfile.Output{Format: plan.FileFormat, Path: out}
				if err := outfile.Check(c.Context(), a.workspace, a.inputs, output); err != nil {
					return err
				}
			}
			p, err := a.makePlan(c.Context(), flags)
			if err == nil && out != "" {
				err = plan.Save(a.workspace, p, out)
			}
			if err == nil {
				err = a.out.Plan(p, out)
			}
			if err == nil && detailedExitCode && (!p.Empty() || p.OldHeartbeatTimeout > 0 || p.ChangesExports()) {
				return exitChanges
			}
			return err
		},
	}
	a.addPlanFlags(c, &flags)
	addInputFlag(c, new(bool))
	c.Flags().StringVar(&out, "out", "", "save the plan to this `file`, for apply")
	c.Flags().BoolVar(&detailedExitCode, "detailed-exitcode", false, "exit 2 if there are changes")
	return a.withJSONFlag(c)
}

// applyFlags say how to carry out a plan. The apply, destroy and search commands share them.
type applyFlags struct{ approved, input, detach, takeOver bool }

func (a *app) addApplyFlags(c *cobra.Command, f *applyFlags) {
	c.Flags().BoolVar(&f.approved, "auto-approve", false, "do not ask for approval")
	addInputFlag(c, &f.input)
	a.withJSONFlag(c)
}

func (a *app) canAsk(f applyFlags) bool {
	return f.input && !a.out.JSON && terminal.IsTerminal(os.Stdin)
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
			case len(a.inputs)+len(planning.scope.Only)+len(planning.scope.Replace) > 0 || planning.destroy:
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
	a.addPlanFlags(c, &planning)
	a.addApplyFlags(c, &flags)
	c.Flags().BoolVar(&flags.detach, "detach", false, "return once the load has started, and leave it running")
	c.Flags().BoolVar(&flags.takeOver, "take-over", false, "apply to a workspace that another configuration owns")
	return c
}

func (a *app) destroy() *cobra.Command {
	var flags applyFlags
	var targets []string
	c := &cobra.Command{
		Use:   "destroy",
		Short: "Drain all load, and print its summary",
		Long: "Starts no more sessions, gives the running ones their grace, runs on_stop, and prints the summary.\n" +
			"It works from what was applied, so it needs no valid files, and no variables.\n" +
			"It refuses variables that point at other targets than the running ones.\n" +
			"It exits with 3 if a run failed, and with 4 if one was incomplete.",
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			p, err := a.makeDestroyPlan(c.Context(), targets)
			if err != nil {
				return err
			}
			a.out.Note(poolctl.StaleChecksNotice(c.Context(), a.workspace))
			return a.runPlan(c.Context(), p, flags)
		},
	}
	a.addApplyFlags(c, &flags)
	addTargetFlag(c, &targets)
	a.addVariableFlags(c)
	return c
}

// runPlan shows a plan, gets approval, carries the plan out and prints the outcome.
func (a *app) runPlan(ctx context.Context, p *plan.Plan, flags applyFlags) error {
	ignoreSIGPIPE()
	if err := p.CheckOwner(flags.takeOver); err != nil {
		return err
	}
	// An empty plan to destroy is printed last: "Nothing to destroy" would mislead if this is the wrong workspace.
	planLast := p.Destroys() && p.Empty()
	if !planLast {
		a.out.PlanText(p)
	}
	if err := a.approve(p, flags); err != nil {
		return err
	}
	signals, release := catchSignals()
	defer release()

	progress := a.out.NewProgress()
	options := apply.Options{Detach: flags.detach, TakeOver: flags.takeOver, Signals: signals, Watcher: progress}
	outcome, err := apply.Run(ctx, a.workspace, p, options)
	progress.Clear()
	if outcome == nil {
		return err
	}
	if planLast {
		a.out.PlanText(p)
	}
	return cmp.Or(errors.Join(err, a.out.Outcome(p, outcome)), exitFor[outcome.Result])
}

func (a *app) approve(p *plan.Plan, flags applyFlags) error {
	canAsk := a.canAsk(flags)
	switch {
	case flags.approved || p.Empty() && !p.ChangesExports():
		return nil
	case p.Destroys() && canAsk:
		return a.out.Confirm("Drain all of this load")
	case p.Destroys():
		return nil // a missing flag must not keep load running
	case canAsk && p.Empty():
		return a.out.Confirm("Change the exports")
	case canAsk && len(p.Moves) > 0:
		return a.out.Confirm("Send this load to the new targets")
	case canAsk:
		return a.out.Confirm("Send this load")
	}
	return errors.New("apply needs approval and cannot ask for it here; pass -auto-approve, or apply a saved plan")
}

func (a *app) halt() *cobra.Command {
	var reason string
	c := &cobra.Command{
		Use:   "halt",
		Short: "Stop all traffic now",
		Long: "Stops all traffic at once, with no question and no on_stop. It needs no valid files. Plans made\n" +
			"before it are stale, and nothing is sent again until the next apply. On the embedded store it\n" +
			"stops every workspace, unless -workspace names one.",
		Args: func(c *cobra.Command, args []string) error {
			if reason != "" {
				return nil // a reason typed without quotes must still halt
			}
			return cobra.NoArgs(c, args)
		},
		RunE: func(c *cobra.Command, args []string) error {
			ignoreSIGPIPE() // one workspace's line must not end the halt of another
			if !c.Flags().Changed("workspace") {
				a.out.Workspace = nil // the result is not about the selected workspace alone
			}
			why := strings.Join(append([]string{reason}, args...), " ")
			err := halt.RunCommand(c.Context(), a.workspace, why, a.nameErr, a.reportHalt)
			// The user may think that every store known to this folder was halted.
			for _, flags := range a.workspace.OtherBackends() {
				a.out.Warning("this folder also knows another store, which was left as it is: " +
					"`simload halt " + flags + "` halts it.")
			}
			return err
		},
	}
	c.Flags().StringVar(&reason, "reason", "", "why, for the runs' reports and for status")
	// In an emergency, a flag typed out of habit must not be an error.
	c.FParseErrWhitelist.UnknownFlags = true
	return withAnySelection(c)
}

func (a *app) reportHalt(w *workspace.Workspace, halted *halt.Result, confirmed bool) {
	a.out.Halt(w, halted, confirmed)
	if damage := w.Damage(); damage != nil && w.Folder != a.workspace.Folder { // warnOfDamage has the command's own
		a.out.Warning(workspace.NameInCommands(damage.Error(), w.Name()))
	}
}

func (a *app) search() *cobra.Command {
	var o search.Options
	var flags applyFlags
	c := &cobra.Command{
		Use:   "search SIMULATION -population NAME -min N -max N",
		Short: "Find the highest level at which the thresholds hold",
		Long: "Runs the simulation again and again with one population at a plain level: clients, or arrivals\n" +
			"as the population writes them. It doubles the level until a trial fails, bisects to within 5%, and\n" +
			"confirms the answer with a last trial. A level that fails is tried again before it is believed.\n" +
			"Ctrl-C drains, and a second Ctrl-C halts.",
		Args: cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			o.Simulation = strings.TrimPrefix(args[0], "simulation.")
			if !c.Flags().Changed("rest") {
				o.Rest = min(o.Hold/2, 30*time.Second)
			}
			p, err := search.NewPlan(c.Context(), a.workspace, a.inputs, o)
			if err != nil {
				return err
			}
			a.out.Problems(p.Peak.Warnings)
			return a.runSearch(c.Context(), p, flags)
		},
	}
	c.Flags().StringVar(&o.Population, "population", "", "vary the population of this `name`")
	c.Flags().Float64Var(&o.Min, "min", 0, "start at this `level`")
	c.Flags().Float64Var(&o.Max, "max", 0, "go no higher than this `level`")
	c.Flags().DurationVar(&o.Hold, "hold", 30*time.Second, "judge each level for this long")
	c.Flags().DurationVar(&o.Rest, "rest", 0,
		"send no load for this long between trials (default half the hold, at most 30s)")
	for _, name := range []string{"population", "min", "max"} {
		cobra.CheckErr(c.MarkFlagRequired(name))
	}
	a.addVariableFlags(c)
	a.addApplyFlags(c, &flags)
	return c
}

func (a *app) runSearch(ctx context.Context, p *search.Plan, flags applyFlags) error {
	ignoreSIGPIPE()
	a.out.SearchPlan(p)
	if !flags.approved {
		if !a.canAsk(flags) {
			return errors.New("search needs approval and cannot ask for it here; pass -auto-approve")
		}
		if err := a.out.Confirm("Send load up to this level"); err != nil {
			return err
		}
	}
	signals, release := catchSignals()
	defer release()

	progress := a.out.NewProgress()
	onStep := func(step search.Step) { progress.SearchStep(p, step) }
	result, err := search.Run(ctx, a.workspace, p, apply.Options{Signals: signals, Watcher: progress}, onStep)
	progress.Clear()
	return cmp.Or(errors.Join(err, a.out.Search(p, result)), exitFor[result.Result])
}
