package program

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/schema"
)

// Validation is a block for a provider to validate: its settings, an action, or a pool's check or fix.
type Validation struct {
	Provider *Provider
	Block    schema.Block

	Args *Arguments
}

// place is where an argument was written.
type Place struct {
	At hcl.Range
	// secret says that the argument reads a sensitive variable or the environment.
	Secret bool
}

func PathKey(path []string) string { return strings.Join(path, "\x00") }

// Checks lists every provider's settings, then every distinct action, used or
// not. A block whose arguments had an error is left out.
func (p *Program) Checks() []Validation { return slices.Clone(p.Validations) }

// Secrets returns those among the block's constants.
func (c Validation) Secrets() []string {
	return slices.Concat(c.Args.Secrets(nil), c.Provider.Settings.Secrets(nil))
}

// Diagnostics places a provider's complaints about the block in its source.
func (c Validation) Diagnostics(r schema.Report) hcl.Diagnostics { return c.Args.Diagnostics(r) }

// Diagnostics places a provider's complaints about these arguments in their
// source: each at the argument that it names, else at the block.
func (a *Arguments) Diagnostics(r schema.Report) hcl.Diagnostics {
	var diags hcl.Diagnostics
	secrets := a.Secrets(nil)
	for _, d := range r.Diagnostics {
		var where Place
		for n := range len(d.At) + 1 {
			if p, ok := a.Places[PathKey(d.At[:n])]; ok {
				where = p
			}
		}
		diag := &hcl.Diagnostic{Severity: hcl.DiagError, Summary: redact.Values(d.Summary, secrets), Detail: redact.Values(d.Detail, secrets), Subject: &where.At}
		if d.Warning {
			diag.Severity = hcl.DiagWarning
		}
		if where.Secret {
			diag.Detail = "The provider's reason is not shown, as it may quote a sensitive value."
		}
		diags = append(diags, diag)
	}
	return diags
}
