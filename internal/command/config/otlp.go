package config

import (
	"errors"
	"os"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/output/otlp"
)

// checkOTLPBlock checks the constant arguments of an `export "otlp"` block, which may be nil.
func checkOTLPBlock(export *program.OTLP) hcl.Diagnostics {
	if export == nil || export.Arguments.HasErrors {
		return nil
	}
	return otlpDiagnostics(export, otlp.Check(export.Constants()))
}

// CheckOTLPEnvironment checks the `export "otlp"` block in this process's environment, which the embedded agent will be
// given. It returns the warnings, or an error.
func (l *Loaded) CheckOTLPEnvironment() (warnings hcl.Diagnostics, err error) {
	export := l.Program.OTLP
	if export == nil {
		return nil, nil
	}
	if missing := export.EnvReads(os.LookupEnv).MissingErrors(); len(missing) > 0 {
		return nil, NewDiagnostics(l.Config, missing...)
	}
	settings, err := otlp.Resolve(export, os.LookupEnv)
	if err != nil {
		return nil, NewDiagnostics(l.Config, otlpDiagnostics(export, err)...)
	}
	for _, text := range settings.Warnings {
		warnings = warnings.Append(&hcl.Diagnostic{
			Severity: hcl.DiagWarning, Summary: "Environment variable is ignored", Detail: text + ".", Subject: &export.Range,
		})
	}
	return warnings, nil
}

// otlpDiagnostics reports each error that err joins: at the argument that it is about, or else at the block.
func otlpDiagnostics(export *program.OTLP, err error) (diags hcl.Diagnostics) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			diags = diags.Extend(otlpDiagnostics(export, each))
		}
		return diags
	}
	if err == nil {
		return nil
	}
	at := export.Range
	if invalid, ok := errors.AsType[otlp.ArgumentError](err); ok {
		at = export.Arguments.Locations[program.PathKey([]string{invalid.Name})].Range
	}
	return diags.Append(&hcl.Diagnostic{
		Severity: hcl.DiagError, Summary: "Invalid value", Detail: strings.TrimSuffix(err.Error(), ".") + ".", Subject: &at,
	})
}
