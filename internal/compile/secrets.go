package compile

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/expr"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/schema"
	"github.com/simload/simload/internal/value"
)

// part is one expression among a provider's arguments.
type part struct {
	x   *expr.Expr
	typ *schema.Type
	// name is its argument, or its key in a map.
	name string
	// hidden says that it is secret for where it is written, whatever it is made of.
	hidden  bool
	derived taint
}

// Secrets returns the texts that must not be shown of one call's arguments,
// longest first: those of sensitive fields, of authorization and cookie headers,
// and of what is derived from a secret. It evaluates them again, so it is for
// errors and traces. With a nil env it gives the constant ones.
func (a *Arguments) Secrets(env *expr.Env) []string {
	if a == nil {
		return nil
	}
	var found texts
	for _, p := range a.parts {
		v, known := p.x.Constant()
		if !known && env != nil {
			var err error
			v, err = p.x.Eval(env)
			known = err == nil // what has no value was not sent
		}
		if known && p.typ.Kind != schema.File {
			found.gather(p.name, v, p.typ, taint{all: p.hidden || p.derived.all, inside: p.derived.inside})
		}
	}
	return found.sorted()
}

// texts collects secrets as they would be quoted.
type texts []string

var anyJSON = &schema.Type{Kind: schema.JSON}

// gather adds the strings and numbers in v that its type or its taint makes secret.
func (s *texts) gather(name string, v value.Value, typ *schema.Type, t taint) {
	if !v.IsArray() && !v.IsObject() {
		if t.all {
			s.add(name, v)
		}
		return
	}
	for key, element := range v.Elements() {
		name := textOf(key)
		inner, innerType := t.inside[name], cmp.Or(typ.Elem, anyJSON)
		inner.all = inner.all || t.all || typ.Kind == schema.Map && secretHeader.MatchString(name)
		if f := fieldNamed(typ.Fields, name); f != nil {
			inner.all, innerType = inner.all || f.Sensitive, &f.Type
		}
		s.gather(name, element, innerType, inner)
	}
}

func (s *texts) add(name string, v value.Value) {
	text := textOf(v)
	if text == "" || v.IsNull() || v.Kind() == value.KindBool {
		return
	}
	*s = append(*s, strings.Clone(text))
	// A server that quotes a token leaves out the "Bearer" before it.
	if _, token, _ := strings.Cut(text, " "); token != "" && strings.HasSuffix(strings.ToLower(name), "authorization") {
		*s = append(*s, strings.Clone(token))
	}
}

func textOf(v value.Value) string {
	if text, err := v.AsString(); err == nil {
		return text
	}
	return v.String()
}

// gatherMarked adds the sensitive parts of a constant, in one pass, as it may hold a whole pool.
func (s *texts) gatherMarked(name string, v cty.Value) {
	switch {
	case v.IsMarked():
		if converted, err := expr.FromCty(v); err == nil {
			s.gather(name, converted, anyJSON, taint{all: true})
		}
	case v.IsKnown() && !v.IsNull() && v.CanIterateElements():
		for key, element := range v.Elements() {
			if name = ""; key.Type() == cty.String && key.IsKnown() && !key.IsNull() {
				name = key.AsString()
			}
			s.gatherMarked(name, element)
		}
	}
}

// sorted puts the longest first, so that masking one cannot leave the rest of another.
func (s texts) sorted() []string {
	slices.SortFunc(s, func(x, y string) int { return cmp.Or(len(y)-len(x), cmp.Compare(x, y)) })
	return slices.Compact(s)
}

func (c *compiler) gatherConstants() (found texts) {
	for _, root := range []string{"var", "local"} {
		for _, v := range c.global.Variables[root].Elements() {
			found.gatherMarked("", v)
		}
	}
	return found.sorted()
}

// listSecrets gives a simulation the secrets that are known before it runs.
func (c *compiler) listSecrets(sim *Simulation) {
	found := append(texts(sim.Secrets), c.markedTexts()...)
	// With an environment, what a provider's settings read from it is known too.
	known := &expr.Env{Getenv: c.getenv}
	for _, a := range sim.Actions {
		if found = append(found, a.Args.Secrets(nil)...); a.Provider != nil {
			found = append(found, a.Provider.Settings.Secrets(known)...)
		}
	}
	for _, r := range sim.Routes {
		for _, p := range r.Providers {
			found = append(found, p.Settings.Secrets(known)...)
		}
	}
	sim.Secrets = found.sorted()
}

// maskAll hides secrets in a provider's message, as they are and as Go quotes them.
func maskAll(message string, secrets []string) string {
	var pairs []string
	for _, secret := range secrets {
		quoted := strconv.Quote(secret)
		pairs = append(pairs, quoted[1:len(quoted)-1], model.Masked, secret, model.Masked)
	}
	return urlPassword.ReplaceAllString(strings.NewReplacer(pairs...).Replace(message), "${1}"+model.Masked+"@")
}
