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

// Arguments are what a provider is given for its settings or for one action, with defaults merged and types converted.
type Arguments struct {
	// Block holds the encoded constant arguments, and the names of the others.
	Block schema.Block
	// AllFields encodes every argument, and VaryingFields those that are not in Block.Constants.
	AllFields, VaryingFields *argjson.Object
	// Locations is keyed by PathKey.
	Locations map[string]Location
	// Exprs holds every expression, for finding the secrets among them.
	Exprs []*ArgumentExpr
	// HasErrors is set if an argument had an error, and was left out.
	HasErrors bool
}

// AppendVarying appends the JSON object of the arguments that are not constant, if any. Errors are *expr.Error.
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

// EncodeAll returns one JSON object of all the arguments. Errors are *expr.Error.
func (a *Arguments) EncodeAll(env *expr.Env) ([]byte, error) { return a.AllFields.Encode(nil, env) }

// Location is where an argument, or a part of one, is written.
type Location struct {
	Range hcl.Range
	// ReadsSecret is set if the argument reads a sensitive variable or the environment.
	ReadsSecret bool
}

// PathKey returns the key of an argument's path in Arguments.Locations. The empty path is the block itself.
func PathKey(path []string) string { return strings.Join(path, "\x00") }

// ArgumentExpr is one expression among a provider's arguments.
type ArgumentExpr struct {
	Expr *expr.Expr
	Type *schema.Type
	// InSensitiveField is set if the field that takes the value is secret. Taint marks the parts derived from secrets.
	InSensitiveField bool
	Taint            Taint
}

// Secrets returns the strings in one call's arguments that must be masked, longest first: the values of sensitive
// fields and of authorization and cookie headers, and whatever is derived from a secret. It evaluates the arguments
// again, so use it only for errors and traces. With a nil env it covers only the constant arguments.
func (a *Arguments) Secrets(env *expr.Env) []string {
	if a == nil {
		return nil
	}
	var found SecretSet
	for _, p := range a.Exprs {
		v, known := p.Expr.Constant()
		if !known && env != nil {
			var err error
			v, err = p.Expr.Eval(env)
			known = err == nil // an argument that fails to evaluate was not sent
		}
		if known && p.Type.Kind != schema.File {
			found.AddTainted(v, p.Type, Taint{All: p.InSensitiveField || p.Taint.All, Elements: p.Taint.Elements})
		}
	}
	return found.Sorted()
}

// Diagnostics converts a provider's report. Each diagnostic points at the argument that it names, or else at the block.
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
		summary, detail := redact.Values(d.Summary, secrets), redact.Values(d.Detail, secrets)
		diag := &hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary, Detail: detail, Subject: &where.Range}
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

// Validation is a block for a provider to validate: its settings, an action, or a pool's check or fix.
type Validation struct {
	Provider *Provider
	Block    schema.Block

	Args *Arguments
}

// Secrets returns the secrets among the constant arguments and the provider's settings.
func (v Validation) Secrets() []string {
	return slices.Concat(v.Args.Secrets(nil), v.Provider.Settings.Secrets(nil))
}
