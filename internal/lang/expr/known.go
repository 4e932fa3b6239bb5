package expr

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
)

// KnownStart returns the text with which the expression's value begins in every evaluation, given an environment and a
// simulation's params. It is the whole text if nothing else is needed, and "" if nothing is known.
func (e *Expr) KnownStart(getenv func(string) (string, bool), params []value.Value) string {
	if v, known := e.Resolve(getenv, params); known {
		text, _ := v.AsString()
		return text
	}
	if e.source == nil {
		return ""
	}
	f := envFinder{scope: *e.scope, getenv: getenv, params: params}
	return f.knownStart(e.source)
}

func (f *envFinder) knownStart(e hcl.Expression) (start string) {
	template, ok := syntax.Unwrap(e).(*hclsyntax.TemplateExpr)
	if !ok {
		return ""
	}
	for _, part := range template.Parts {
		v, known := f.compile(part).Resolve(f.getenv, f.params)
		text, err := v.AsString()
		if !known || err != nil {
			break
		}
		start += text
	}
	return start
}

// KnownParts returns the values of the largest subexpressions that need only an environment and a simulation's params.
// Of a template that needs more, it returns the text with which that begins, or else the parts of its first element.
func (e *Expr) KnownParts(getenv func(string) (string, bool), params []value.Value) (parts []value.Value) {
	if e.source == nil {
		return nil
	}
	f := envFinder{scope: *e.scope, getenv: getenv, params: params}
	syntax.Visit(e.source, func(n hclsyntax.Node) {
		part, ok := n.(hclsyntax.Expression)
		if !ok || isInside(part.Range(), f.skipped) {
			return
		}
		v, known := f.compile(part).Resolve(getenv, params)
		if start := f.knownStart(part); !known && start != "" {
			v, known = value.String(start), true
		}
		if known {
			parts, f.skipped = append(parts, v), append(f.skipped, part.Range())
		} else if template, ok := part.(*hclsyntax.TemplateExpr); ok && len(template.Parts) > 1 {
			f.skipped = append(f.skipped, hcl.RangeBetween(template.Parts[1].Range(), template.Range()))
		}
	})
	return parts
}
