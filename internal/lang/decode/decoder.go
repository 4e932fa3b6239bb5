package decode

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/diagnostics"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

type Decoder struct {
	diagnostics.Collector
	Config            *hclspec.Config
	Schemas           map[string]*schema.Provider
	Getenv            program.Getenv
	Global, Constants *hcl.EvalContext
	Files             map[string]*hcl.File
	Blocks            map[string]map[string]*hclspec.Block
	SyntaxOf          map[*expr.Expr]hcl.Expression
	BindShared        func(hcl.Expression, *expr.Scope) bool
	instanceCache     map[string]map[string]cty.Value
}

func New(cfg *hclspec.Config, schemas map[string]*schema.Provider) *Decoder {
	d := &Decoder{
		Config:        cfg,
		Schemas:       schemas,
		Global:        cfg.EvalContext(),
		Files:         cfg.Files(),
		Blocks:        map[string]map[string]*hclspec.Block{},
		SyntaxOf:      map[*expr.Expr]hcl.Expression{},
		instanceCache: map[string]map[string]cty.Value{},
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

// scope is the scope of an expression that belongs to no client.
func (d *Decoder) Scope(place string, allow expr.Uses) expr.Scope {
	return expr.Scope{Constants: d.Constants, Address: place, Allow: allow, Getenv: d.Getenv}
}

// Subscope returns the scope of one named part of what s is the scope of.
func Subscope(s expr.Scope, name string) expr.Scope {
	s.Address += "." + name
	return s
}

// CheckedExpr compiles the argument called name, and holds it to check if it is
// constant. It returns nil if e is nil or has an error.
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

// CompileExpr is the way to every expression that a run evaluates. It binds the shared
// clients that e reads, and notes its source for tracing secrets. It returns nil
// after an error.
func (d *Decoder) CompileExpr(e hcl.Expression, s expr.Scope, segments bool) *expr.Expr {
	if s.Allow&expr.Shared != 0 {
		ready := d.BindShared(e, &s)
		if !ready {
			d.ErrorCount++ // the cause may have been reported at the shared client
			return nil
		}
	}
	x, diags := CompilerFor(segments)(e, &s)
	if d.Add(diags...); diags.HasErrors() {
		return nil
	}
	d.SyntaxOf[x] = e
	return x
}

func (d *Decoder) ReportInvalid(name string, at hcl.Range, sensitive bool, err error) {
	if sensitive {
		err = rule.ErrSensitive
	}
	d.Errorf(at, "Invalid value", "This value does not suit %s: %s.", name, err)
}

// constant evaluates an argument that must be known before the run. It returns
// false if e is nil, has an error, or reads an unknown variable.
func (d *Decoder) Constant(name string, e hcl.Expression, check rule.Func) (value.Value, bool) {
	if x := d.CheckedExpr(name, e, d.Scope("", 0), check); x != nil {
		return x.Constant()
	}
	return value.Value{}, false
}

// number is constant, for a rule that admits only numbers.
func (d *Decoder) Number(name string, e hcl.Expression, check rule.Func) (float64, bool) {
	v, ok := d.Constant(name, e, check)
	f, err := v.AsFloat()
	return f, ok && err == nil
}

// duration is constant, for a rule that admits only durations.
func (d *Decoder) Duration(name string, e hcl.Expression, check rule.Func) (time.Duration, bool) {
	v, ok := d.Constant(name, e, check)
	duration, err := v.AsDuration()
	return duration, ok && err == nil
}

func CompilerFor(segments bool) func(hcl.Expression, *expr.Scope) (*expr.Expr, hcl.Diagnostics) {
	if segments {
		return expr.CompilePath
	}
	return expr.Compile
}

// constantsRead returns the values of the variables and locals that e mentions.
func (d *Decoder) ConstantsRead(e hcl.Expression) []cty.Value {
	if literal, ok := e.(*hclsyntax.LiteralValueExpr); ok {
		return []cty.Value{literal.Val}
	}
	var values []cty.Value
	for _, t := range e.Variables() {
		if v, diags := t.TraverseAbs(d.Constants); !diags.HasErrors() {
			values = append(values, v)
		}
	}
	return values
}

func (d *Decoder) ReadsSecret(e hcl.Expression) bool {
	return slices.ContainsFunc(d.ConstantsRead(e), cty.Value.ContainsMarked)
}

// SourceText returns e on one line, the same whatever its layout and comments.
func (d *Decoder) SourceText(e hcl.Expression) string {
	at := e.Range()
	// A heredoc's closing marker needs the end of its line.
	src := append(bytes.Clone(at.SliceBytes(d.Files[at.Filename].Bytes)), '\n')
	tokens, _ := hclsyntax.LexExpression(src, "", hcl.InitialPos) // it has been parsed already
	itemEnds := map[int]bool{}
	syntax.Visit(e, func(n hclsyntax.Node) {
		if object, ok := n.(*hclsyntax.ObjectConsExpr); ok {
			for _, item := range object.Items[min(1, len(object.Items)):] {
				itemEnds[item.KeyExpr.Range().Start.Byte-at.Start.Byte] = true
			}
		}
	})
	var line hclwrite.Tokens
	for _, t := range tokens {
		afterComma := len(line) > 0 && line[len(line)-1].Type == hclsyntax.TokenComma
		switch t.Type {
		case hclsyntax.TokenComment, hclsyntax.TokenNewline, hclsyntax.TokenEOF:
			continue
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen:
			if afterComma {
				line = line[:len(line)-1]
			}
		default:
			if itemEnds[t.Range.Start.Byte] && !afterComma {
				line = append(line, &hclwrite.Token{Type: hclsyntax.TokenComma, Bytes: []byte(",")})
			}
		}
		line = append(line, &hclwrite.Token{Type: t.Type, Bytes: t.Bytes})
	}
	file := hclwrite.NewEmptyFile()
	file.Body().AppendUnstructuredTokens(line)
	return strings.ReplaceAll(strings.TrimSpace(string(file.Bytes())), "\n", `\n`)
}
