package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/command/outfile"
	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/state"
)

// planFlags say what to plan; plan and apply share them.
type planFlags struct {
	inputs  []hclspec.Input
	scope   plan.Scope
	destroy bool
}

func (f *planFlags) add(c *cobra.Command) {
	addVariableFlags(c, &f.inputs)
	addTargetFlag(c, &f.scope.Only)
	c.Flags().StringArrayVar(&f.scope.Replace, "replace", nil, "replace the simulation or population at this `address`, changed or not")
	c.Flags().BoolVar(&f.destroy, "destroy", false, "plan to drain all load")
}

func (a *app) makePlan(ctx context.Context, f planFlags) (*plan.Plan, error) {
	if f.destroy && len(f.scope.Replace) > 0 {
		return nil, errors.New("-replace cannot be used with -destroy; to destroy only some load, name it with -target")
	}
	if f.destroy {
		return plan.MakeDestroy(ctx, a.workspace, f.inputs, f.scope.Only)
	}
	p, err := plan.Make(ctx, a.workspace, f.inputs, f.scope)
	if err == nil {
		a.printDiagnostics(p.Warnings)
	}
	return p, err
}

func (a *app) plan() *cobra.Command {
	var (
		flags                   planFlags
		out                     string
		detailed, asJSON, input bool
	)
	c := &cobra.Command{
		Use:   "plan",
		Short: "Show how the files differ from what is running",
		Long:  "Compares the files with what is really running. It sends no traffic and changes nothing.",
		Args:  cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			if out != "" {
				outputs := []outfile.Output{{Format: outfile.SavedPlan, Path: out}}
				if err := outfile.CheckOutputs(c.Context(), a.workspace, flags.inputs, outputs); err != nil {
					return err
				}
			}
			p, err := a.makePlan(c.Context(), flags)
			if err == nil && out != "" {
				err = plan.Save(a.workspace, p, out)
			}
			if err == nil {
				err = a.printPlan(p, asJSON, out)
			}
			if err == nil && detailed && (!p.Empty() || p.FormerHeartbeat > 0 || p.Export.Changes()) {
				return exitChanges
			}
			return err
		},
	}
	flags.add(c)
	addJSONFlag(c, &asJSON)
	addInputFlag(c, &input)
	c.Flags().StringVar(&out, "out", "", "save the plan to this `file`, for apply")
	c.Flags().BoolVar(&detailed, "detailed-exitcode", false, "exit 2 if there are changes")
	return c
}

func (a *app) printPlanText(p *plan.Plan) {
	if p.Backend.Shared() {
		fmt.Printf("In %s:\n\n", termfmt.Safe(p.Backend.String()))
	}
	if p.FormerHeartbeat > 0 {
		fmt.Printf("  ~ heartbeat_timeout  %s -> %s\n\n", value.FormatDuration(p.FormerHeartbeat), value.FormatDuration(cmp.Or(p.Backend.HeartbeatTimeout, state.SharedTimeout)))
	}
	if e := p.Export; e.Changes() {
		fmt.Printf("  ~ export.prometheus  %s -> %s\n\n", termfmt.Safe(cmp.Or(e.Former, "none")), termfmt.Safe(cmp.Or(e.Planned, "none")))
	}
	fmt.Print(p.Text(a.color(os.Stdout)))
}

func (a *app) printPlan(p *plan.Plan, asJSON bool, savedAs string) error {
	if asJSON {
		text, err := p.JSON()
		if err != nil {
			return err
		}
		return printJSON(json.RawMessage(text))
	}
	a.printPlanText(p)
	if savedAs != "" {
		fmt.Printf("\nSaved the plan. To carry it out: simload apply %q\n", savedAs)
	}
	return nil
}
