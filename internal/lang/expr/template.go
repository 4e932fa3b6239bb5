package expr

import (
	"bytes"
	"net/url"
	"strings"
	"unsafe"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/value"
)

// textAppender appends plain text to a template's output, which began at dst[start].
type textAppender func(dst []byte, start int, env *Env) ([]byte, error)

// buildPath builds a URL's path. Each template that can become its value escapes the values that it interpolates.
func (c *compiler) buildPath(e hcl.Expression) *node {
	switch e := e.(type) {
	case *hclsyntax.ParenthesesExpr:
		return c.buildPath(e.Expression)
	case *hclsyntax.ConditionalExpr:
		return c.buildConditional(e, c.buildPath)
	case *hclsyntax.TemplateExpr, *hclsyntax.TemplateWrapExpr:
		return c.buildTemplate(e, true)
	case *hclsyntax.FunctionCallExpr:
		if e.Name == "try" {
			return c.buildTry(e, c.buildPath)
		}
	}
	return c.build(e)
}

func (c *compiler) buildTemplate(e hcl.Expression, escape bool) *node {
	write := c.buildText(e, escape)
	plain := func(dst []byte, env *Env) ([]byte, error) { return write(dst, len(dst), env) }
	return &node{
		rng: e.Range(), typ: stringType,
		eval: func(env *Env) (value.Value, error) {
			text, err := env.collect(plain)
			return value.String(text), err
		},
		json: func(dst []byte, env *Env) ([]byte, error) {
			out, err := plain(dst, env)
			if err != nil {
				return dst, err
			}
			return quoteTail(out, len(dst)), nil
		},
	}
}

// quoteTail replaces dst[start:] by its JSON string.
func quoteTail(dst []byte, start int) []byte {
	end := len(dst)
	// The unsafe string is valid during the call, since appending does not change dst[start:end].
	dst = value.AppendString(dst, unsafe.String(unsafe.SliceData(dst[start:]), end-start))
	return append(dst[:start], dst[end:]...)
}

// buildText builds a template, or the body of one of its directives.
func (c *compiler) buildText(e hcl.Expression, escape bool) textAppender {
	switch e := e.(type) {
	case *hclsyntax.TemplateWrapExpr:
		return c.buildPart(e.Wrapped, escape)
	case *hclsyntax.TemplateExpr:
		parts := make([]textAppender, len(e.Parts))
		for i, part := range e.Parts {
			parts[i] = c.buildPart(part, escape)
		}
		return func(dst []byte, start int, env *Env) (_ []byte, err error) {
			for i := 0; i < len(parts) && err == nil; i++ {
				dst, err = parts[i](dst, start, env)
			}
			return dst, err
		}
	}
	return c.buildPart(e, escape)
}

func (c *compiler) buildPart(e hcl.Expression, escape bool) textAppender {
	switch e := e.(type) {
	case *hclsyntax.LiteralValueExpr:
		if e.Val.Type() == cty.String && e.Val.IsKnown() {
			text := e.Val.AsString()
			return func(dst []byte, _ int, _ *Env) ([]byte, error) { return append(dst, text...), nil }
		}
	case *hclsyntax.ConditionalExpr:
		if e.Range().Start.Byte < e.Condition.Range().Start.Byte { // it opens with %{ if
			return c.buildIfDirective(e, escape)
		}
	case *hclsyntax.TemplateJoinExpr:
		if directive, ok := e.Tuple.(*hclsyntax.ForExpr); ok {
			return c.buildForDirective(directive, escape)
		}
	}
	return interpolation(c.build(e), escape)
}

func (c *compiler) buildIfDirective(e *hclsyntax.ConditionalExpr, escape bool) textAppender {
	condition := c.build(e.Condition)
	c.guarded++
	yes, no := c.buildText(e.TrueResult, escape), c.buildText(e.FalseResult, escape)
	c.guarded--
	return func(dst []byte, start int, env *Env) ([]byte, error) {
		switch b, err := evalAs(condition, env, value.Value.AsBool); {
		case err != nil:
			return dst, err
		case b:
			return yes(dst, start, env)
		}
		return no(dst, start, env)
	}
}

func (c *compiler) buildForDirective(e *hclsyntax.ForExpr, escape bool) textAppender {
	l := c.enterLoop(e)
	defer c.leaveLoop()
	body := c.buildText(e.ValExpr, escape)
	return func(dst []byte, start int, env *Env) ([]byte, error) {
		err := l.each(env, func() (err error) {
			dst, err = body(dst, start, env)
			return err
		})
		return dst, err
	}
}

func interpolation(n *node, escape bool) textAppender {
	return func(dst []byte, start int, env *Env) ([]byte, error) {
		v, err := n.eval(env)
		if err != nil {
			return dst, err
		}
		if v.Kind() == value.KindInt || v.Kind() == value.KindFloat {
			return v.AppendJSON(dst), nil
		}
		text, err := v.AsString()
		if err != nil {
			return dst, n.errorf("%s is %s, so it cannot go into a string", n.subject(), v.Describe())
		}
		if len(dst)+len(text) > limit.DataBytes {
			return dst, n.errorf("%v", limit.ErrText)
		}
		if escape {
			text = escapeURL(text, bytes.IndexByte(dst[start:], '?') >= 0)
		}
		return append(dst, text...), nil
	}
}

func escapeURL(text string, inQuery bool) string {
	switch {
	case inQuery:
		return url.QueryEscape(text)
	case text == "." || text == "..":
		return strings.Repeat("%2E", len(text))
	}
	return url.PathEscape(text)
}
