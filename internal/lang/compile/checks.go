package compile

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/schema"
)

// Check is a block for a provider to validate: its settings, an action, or a pool's check or fix.
type Check struct {
	Provider *Provider
	Block    schema.Block

	args *Arguments
}

// place is where an argument was written.
type place struct {
	at hcl.Range
	// secret says that the argument reads a sensitive variable or the environment.
	secret bool
}

func pathKey(path []string) string { return strings.Join(path, "\x00") }

// Checks lists every provider's settings, then every distinct action, used or
// not. A block whose arguments had an error is left out.
func (p *Program) Checks() []Check { return slices.Clone(p.checks) }

// checkKey tells apart the versions of a block that different clients make.
type checkKey struct {
	at                 hcl.Range
	constants, varying string
	role               schema.Role
}

func (c *compiler) addCheck(p *Provider, args *Arguments) {
	key := checkKey{args.places[pathKey(nil)].at, string(args.block.Constants), pathKey(args.block.Varying), args.block.Role}
	if !args.faulty && !c.checked[key] {
		c.checked[key] = true
		check := Check{Provider: p, Block: args.block, args: args}
		if s := p.Settings; s != nil && s != args && !s.faulty {
			check.Block.Settings = &s.block
		}
		c.checks = append(c.checks, check)
	}
}

// Secrets returns those among the block's constants.
func (c Check) Secrets() []string {
	return slices.Concat(c.args.Secrets(nil), c.Provider.Settings.Secrets(nil))
}

// Diagnostics places a provider's complaints about the block in its source.
func (c Check) Diagnostics(r schema.Report) hcl.Diagnostics { return c.args.Diagnostics(r) }

// Diagnostics places a provider's complaints about these arguments in their
// source: each at the argument that it names, else at the block.
func (a *Arguments) Diagnostics(r schema.Report) hcl.Diagnostics {
	var diags hcl.Diagnostics
	secrets := a.Secrets(nil)
	for _, d := range r.Diagnostics {
		var where place
		for n := range len(d.At) + 1 {
			if p, ok := a.places[pathKey(d.At[:n])]; ok {
				where = p
			}
		}
		diag := &hcl.Diagnostic{Severity: hcl.DiagError, Summary: redact.Values(d.Summary, secrets), Detail: redact.Values(d.Detail, secrets), Subject: &where.at}
		if d.Warning {
			diag.Severity = hcl.DiagWarning
		}
		if where.secret {
			diag.Detail = "The provider's reason is not shown, as it may quote a sensitive value."
		}
		diags = append(diags, diag)
	}
	return diags
}
