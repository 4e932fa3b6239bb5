// Package decode reads the arguments of a configuration's blocks. It compiles expressions, evaluates constants and
// checks them against rules, resolves references, expands for_each, and collects the diagnostics. It does not know what
// the arguments mean: the packages that compile each kind of block share one Decoder.
//
// A configuration may have errors, and variables whose values are unknown, as in `simload validate`. So most methods
// also return whether the result is known, and report nothing about a value that is merely unknown.
package decode

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/diagnostics"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

// Decoder reads one configuration, and collects the diagnostics of everything that compiles it.
type Decoder struct {
	diagnostics.Collector
	Config *hclspec.Config
	// Schemas is by provider type, and may be nil. Getenv, unless it is nil, serves every call of env().
	Schemas map[string]*schema.Provider
	Getenv  program.Getenv
	// Global holds the variables, locals and functions. Constants is Global, plus `each` inside a for_each.
	Global, Constants *hcl.EvalContext
	// Blocks holds the top-level blocks by type and then by full name.
	Blocks map[string]map[string]*hclspec.Block
	// SyntaxOf holds the syntax tree of each compiled expression.
	SyntaxOf map[*expr.Expr]hcl.Expression
	// BindShared compiles the shared clients that an expression reads, adds them to its scope, and reports whether
	// all can be read. It must be set before compiling in a scope that allows expr.Shared.
	BindShared func(hcl.Expression, *expr.Scope) bool

	// referenceCache holds the results of referenceValues, by block type.
	referenceCache map[string]cty.Value
}

// New returns a Decoder for cfg, which may have had errors.
func New(cfg *hclspec.Config, schemas map[string]*schema.Provider) *Decoder {
	d := &Decoder{
		Config:         cfg,
		Schemas:        schemas,
		Global:         cfg.EvalContext(),
		Blocks:         map[string]map[string]*hclspec.Block{},
		SyntaxOf:       map[*expr.Expr]hcl.Expression{},
		referenceCache: map[string]cty.Value{},
	}
	d.Constants = d.Global
	for _, b := range cfg.Blocks {
		if d.Blocks[b.Type] == nil {
			d.Blocks[b.Type] = map[string]*hclspec.Block{}
		}
		d.Blocks[b.Type][b.Name()] = b
	}
	return d
}

// ConstantScope returns the scope of an expression that must be known before the run.
func (d *Decoder) ConstantScope() expr.Scope { return d.Scope("", 0) }

// Scope returns the scope of an expression that belongs to no client.
func (d *Decoder) Scope(address string, allow expr.Uses) expr.Scope {
	return expr.Scope{Constants: d.Constants, Address: address, Allow: allow, Getenv: d.Getenv}
}

// Subscope returns s with name added to its address, for an argument or a nested block.
func Subscope(s expr.Scope, name string) expr.Scope {
	s.Address += "." + name
	return s
}

// UseConstants sets Constants to ctx until restore is called.
func (d *Decoder) UseConstants(ctx *hcl.EvalContext) (restore func()) {
	before := d.Constants
	d.Constants = ctx
	return func() { d.Constants = before }
}

// CheckedExpr compiles the value of the argument called name. A constant must pass check, unless that is nil. It
// returns nil if e is nil or has an error.
func (d *Decoder) CheckedExpr(name string, e hcl.Expression, s expr.Scope, check rule.Func) *expr.Expr {
	if e == nil {
		return nil
	}
	x := d.CompileExpr(e, Subscope(s, name), false)
	if x == nil {
		return nil
	}
	if v, ok := x.Constant(); ok && check != nil {
		if err := check(v); err != nil {
			d.ReportInvalid(name, e.Range(), x.Sensitive(), err)
			return nil
		}
	}
	return x
}

// CompileExpr compiles an expression that a run evaluates, or returns nil after an error. All such expressions must
// come through here, so that the shared clients that they read are compiled and their secrets can be traced.
func (d *Decoder) CompileExpr(e hcl.Expression, s expr.Scope, escapePath bool) *expr.Expr {
	if s.Allow&expr.Shared != 0 {
		ready := d.BindShared(e, &s)
		if !ready {
			d.ErrorCount++ // the cause may have been reported at the shared client
			return nil
		}
	}
	x, diags := CompilerFor(escapePath)(e, &s)
	d.Add(diags...)
	if diags.HasErrors() {
		return nil
	}
	d.SyntaxOf[x] = e
	return x
}

// CompilerFor returns the function that compiles a value. escapePath escapes interpolated values as URL segments.
func CompilerFor(escapePath bool) func(hcl.Expression, *expr.Scope) (*expr.Expr, hcl.Diagnostics) {
	if escapePath {
		return expr.CompilePath
	}
	return expr.Compile
}

// ReportInvalid reports a value that does not suit an argument. The reason is hidden if the value is sensitive.
func (d *Decoder) ReportInvalid(name string, at hcl.Range, sensitive bool, err error) {
	if sensitive {
		err = rule.ErrSensitive
	}
	d.Errorf(at, "Invalid value", "This value does not suit %s: %s.", name, err)
}

// Constant evaluates a value before the run. It returns false if e is nil, has an error or is unknown.
func (d *Decoder) Constant(name string, e hcl.Expression, check rule.Func) (value.Value, bool) {
	if x := d.CheckedExpr(name, e, d.ConstantScope(), check); x != nil {
		return x.Constant()
	}
	return value.Value{}, false
}

// Number is Constant for a rule that accepts only numbers.
func (d *Decoder) Number(name string, e hcl.Expression, check rule.Func) (float64, bool) {
	v, ok := d.Constant(name, e, check)
	f, err := v.AsFloat()
	return f, ok && err == nil
}

// ConstantsRead returns the values of the variables and locals that e mentions.
func (d *Decoder) ConstantsRead(e hcl.Expression) []cty.Value {
	if literal, ok := e.(*hclsyntax.LiteralValueExpr); ok {
		return []cty.Value{literal.Val}
	}
	var values []cty.Value
	for _, t := range e.Variables() {
		if !d.isConstantRoot(t.RootName()) {
			continue
		}
		if v, diags := t.TraverseAbs(d.Constants); !diags.HasErrors() {
			values = append(values, v)
		}
	}
	return values
}

// ReadsSecret reports whether e mentions a sensitive variable or local.
func (d *Decoder) ReadsSecret(e hcl.Expression) bool {
	return slices.ContainsFunc(d.ConstantsRead(e), cty.Value.ContainsMarked)
}
