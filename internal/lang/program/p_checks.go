package program

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/lang/argjson"
	"github.com/simload/simload/internal/lang/expr"
)

// Validation is a block for a provider to validate: its settings, an action, or a pool's check or fix.
type Validation struct {
	Provider *Provider
	Block    schema.Block

	Args *Arguments
}

// place is where an argument was written.
type Location struct {
	Range hcl.Range
	// secret says that the argument reads a sensitive variable or the environment.
	ReadsSecret bool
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
		var where Location
		for n := range len(d.At) + 1 {
			if p, ok := a.Locations[PathKey(d.At[:n])]; ok {
				where = p
			}
		}
		diag := &hcl.Diagnostic{Severity: hcl.DiagError, Summary: redact.Values(d.Summary, secrets), Detail: redact.Values(d.Detail, secrets), Subject: &where.Range}
		if d.Warning {
			diag.Severity = hcl.DiagWarning
		}
		if where.ReadsSecret {
			diag.Detail = "The provider's reason is not shown, as it may quote a sensitive value."
		}
		diags = append(diags, diag)
	}
	return diags
}

// Arguments are what a provider is given for its settings or for one action,
// with defaults merged and types converted.
type Arguments struct {
	ProviderBlock schema.Block
	// AllFields holds every argument, and varying those that are not in block.Constants.
	AllFields, VaryingFields *argjson.Object
	// places says where each argument and part of one was written, by pathKey.
	Locations map[string]Location
	// parts holds every expression, for finding the secrets among them.
	Exprs []*ArgumentExpr
	// HasErrors says that some argument had an error, and was left out.
	HasErrors bool
}

// Block returns the constant arguments and the names of the others.
func (a *Arguments) Block() schema.Block { return a.ProviderBlock }

// AppendVarying appends the JSON object of the arguments that are not constant,
// or nothing if there are none. Errors are *expr.Error.
func (a *Arguments) AppendVarying(dst []byte, env *expr.Env) ([]byte, error) {
	if len(a.VaryingFields.Members) == 0 {
		return dst, nil
	}
	out, err := a.VaryingFields.Encode(dst, env)
	if err != nil {
		return dst, err
	}
	return out, nil
}

// All returns one JSON object of all the arguments. Errors are *expr.Error.
func (a *Arguments) All(env *expr.Env) ([]byte, error) { return a.AllFields.Encode(nil, env) }
