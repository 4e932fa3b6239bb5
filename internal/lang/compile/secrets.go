package compile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
)

// part is one expression among a provider's arguments.
type part struct {
	x   *expr.Expr
	typ *schema.Type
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
			found.gather(v, p.typ, taint{all: p.hidden || p.derived.all, inside: p.derived.inside})
		}
	}
	return found.sorted()
}

// texts collects secrets as they would be quoted.
type texts []string

var anyJSON = &schema.Type{Kind: schema.JSON}

// gather adds the strings and numbers in v that its type or its taint makes secret.
func (s *texts) gather(v value.Value, typ *schema.Type, t taint) {
	if !v.IsArray() && !v.IsObject() {
		if t.all {
			s.add(v)
		}
		return
	}
	for key, element := range v.Elements() {
		name := textOf(key)
		inner, innerType := t.inside[name], elementType(typ)
		inner.all = inner.all || t.all
		if f := fieldNamed(typ.Fields, name); f != nil {
			inner.all, innerType = inner.all || f.Sensitive, &f.Type
		}
		if isCredentialEntry(name, typ) {
			*s = append(*s, Path{}.Secrets(element)...)
		}
		s.gather(element, innerType, inner)
	}
}

func elementType(t *schema.Type) *schema.Type { return cmp.Or(t.Elem, anyJSON) }

// isCredentialEntry reports whether a name in a value of some type stands for a credential.
func isCredentialEntry(name string, t *schema.Type) bool {
	if t.Kind == schema.Map {
		return redact.IsCredentialHeader(name)
	}
	return redact.IsCredentialField(name)
}

// shortestMasked leaves out values such as "1", which a text has by chance. Masking them would give them away.
const shortestMasked = 3

func maskable(found []string) []string {
	return slices.DeleteFunc(found, func(text string) bool { return len(text) < shortestMasked })
}

func (s *texts) add(v value.Value) {
	text := textOf(v)
	if text == "" || v.IsNull() || v.Kind() == value.KindBool || v.IsNumber() && len(text) < shortestMasked {
		return
	}
	*s = append(*s, strings.Clone(text))
	*s = append(*s, maskable(redact.Passwords(text))...)
	// A server that quotes a token leaves out the "Bearer" before it.
	scheme, token, _ := strings.Cut(text, " ")
	if token != "" && (slices.Contains(authSchemes, strings.ToLower(scheme)) || len(token) >= longToken && !strings.Contains(token, " ")) {
		*s = append(*s, strings.Clone(token))
	}
	for pair := range strings.SplitSeq(text, ";") {
		// So does one that quotes a cookie.
		if _, cookie, _ := strings.Cut(pair, "="); len(cookie) >= longToken {
			*s = append(*s, strings.Clone(cookie))
		}
	}
}

var authSchemes = []string{"bearer", "basic", "token"}

// longToken is the length from which a word inside a secret is taken for the secret itself.
const longToken = 12

// SecretTexts returns all the strings and numbers in a value that is secret as a whole.
func SecretTexts(v value.Value) []string {
	var found texts
	found.gather(v, anyJSON, taint{all: true})
	return found
}

func textOf(v value.Value) string {
	if text, err := v.AsString(); err == nil {
		return text
	}
	return v.String()
}

// gatherMarked adds the sensitive parts of a constant, in one pass, as it may hold a whole pool.
func (s *texts) gatherMarked(v cty.Value) {
	switch {
	case v.IsMarked():
		if converted, err := expr.FromCty(v); err == nil {
			s.gather(converted, anyJSON, taint{all: true})
		}
	case v.IsKnown() && !v.IsNull() && v.CanIterateElements():
		for _, element := range v.Elements() {
			s.gatherMarked(element)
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
			found.gatherMarked(v)
		}
	}
	return found.sorted()
}

// listSecrets gives a simulation the secrets that are known before it runs.
func (c *compiler) listSecrets(sim *Simulation) {
	found := slices.Concat(sim.Secrets, c.markedTexts(), c.credentials().texts)
	// With an environment, what a provider's settings read from it is known too.
	known := &expr.Env{Getenv: c.getenv}
	for _, a := range sim.Actions {
		if found = append(found, a.Args.Secrets(nil)...); a.Provider != nil {
			found = append(found, a.Provider.Settings.Secrets(known)...)
		}
	}
	for slot, name := range sim.ParamNames {
		if c.credentials().params[name] {
			found = append(found, Path{}.Secrets(sim.Params[slot])...)
		}
	}
	for _, r := range sim.Routes {
		for _, p := range r.Providers {
			found = append(found, p.Settings.Secrets(known)...)
		}
	}
	sim.Secrets = found.sorted()
}

// SecretsIn returns Secrets, and what the providers' settings read from an environment.
// An address is left out, since a trace must say where a request went.
func (s *Simulation) SecretsIn(getenv Getenv) []string {
	var found texts
	for _, p := range s.UsedProviders() {
		found = append(found, p.Settings.Secrets(&expr.Env{Getenv: getenv})...)
	}
	found = slices.DeleteFunc(found, func(text string) bool { return hostIn(text) != "" && !strings.Contains(text, "?") })
	return append(found, s.Secrets...).sorted()
}

// holdsSecrets reports whether the files or the variables of a program have anything that it treats as a secret.
func (c *compiler) holdsSecrets(p *Program) bool {
	return c.credentials().configured || c.cfg.SetsSensitive() || len(c.markedTexts()) > 0 || slices.ContainsFunc(p.Pools, (*Pool).HoldsSecrets)
}

// HoldsSecrets reports whether a column is sensitive, or is named like a credential.
func (p *Pool) HoldsSecrets() bool {
	return len(p.Sensitive) > 0 || slices.ContainsFunc(p.columns, redact.IsCredentialField)
}

// maskDefinitions hides, in what a plan shows, the secrets that stand in other places than their own.
func maskDefinitions(definitions []Definition, secrets []string) {
	secrets = redact.DropShort(secrets)
	for _, d := range definitions {
		for i, s := range d.Settings {
			shown := redact.CredentialValues(s.Text)
			for _, secret := range secrets {
				if strings.Contains(s.Text, secret) {
					shown = append(shown, secret)
				}
			}
			if len(shown) > 0 {
				d.Settings[i].Text = redact.Values(s.Text, shown)
			}
		}
	}
}
