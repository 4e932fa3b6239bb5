package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/hashicorp/hcl/v2"
	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/lang/hclspec"
)

func (a *app) validate() *cobra.Command {
	var inputs []hclspec.Input
	var asJSON bool
	c := &cobra.Command{
		Use:   "validate",
		Short: "Check the configuration",
		Long:  "Checks every block and reference. It needs no values for variables, and contacts nothing.",
		Args:  cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			diags, err := a.workspace.Loader().Validate(c.Context(), inputs)
			if invalid, ok := errors.AsType[*config.Diagnostics](err); ok {
				diags, err = *invalid, exitError
			} else if err != nil {
				return err
			}
			if asJSON {
				return cmp.Or(printJSON(newValidateJSON(diags.Diagnostics)), err)
			}
			if a.printDiagnostics(diags); err == nil {
				fmt.Println(a.palette(os.Stdout).Good("Success!"), "The configuration is valid.")
			}
			return err
		},
	}
	addVariableFlags(c, &inputs)
	addJSONFlag(c, &asJSON)
	return c
}

// validateJSON has the shape of Terraform's, which editors know.
type validateJSON struct {
	FormatVersion int              `json:"format_version"`
	Valid         bool             `json:"valid"`
	ErrorCount    int              `json:"error_count"`
	WarningCount  int              `json:"warning_count"`
	Diagnostics   []diagnosticJSON `json:"diagnostics"`
}

type diagnosticJSON struct {
	Severity string     `json:"severity"`
	Summary  string     `json:"summary"`
	Detail   string     `json:"detail"`
	Range    *rangeJSON `json:"range,omitempty"`
}

type rangeJSON struct {
	Filename string  `json:"filename"`
	Start    posJSON `json:"start"`
	End      posJSON `json:"end"`
}

type posJSON struct {
	Line   int `json:"line"`
	Column int `json:"column"`
	Byte   int `json:"byte"`
}

func newValidateJSON(diags hcl.Diagnostics) validateJSON {
	out := validateJSON{FormatVersion: formatVersion, Valid: !diags.HasErrors(), Diagnostics: []diagnosticJSON{}}
	for _, d := range diags {
		entry := diagnosticJSON{Severity: "error", Summary: d.Summary, Detail: d.Detail}
		if d.Severity == hcl.DiagWarning {
			entry.Severity = "warning"
			out.WarningCount++
		} else {
			out.ErrorCount++
		}
		if r := d.Subject; r != nil {
			entry.Range = &rangeJSON{r.Filename, posJSON(r.Start), posJSON(r.End)}
		}
		out.Diagnostics = append(out.Diagnostics, entry)
	}
	return out
}
