package program

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/argjson"
	"github.com/simload/simload/internal/lang/expr"
)

// Origin says how much of a target's reply a state name may hold.
type Origin uint8

// The origins, from least to most.
const (
	NoReply Origin = iota
	// PartOfReply is a field of a reply, or something worked out from one.
	PartOfReply
	// WholeReply is such as result.body or result.json.
	WholeReply
)

// part is one expression among a provider's arguments.
type ArgumentExpr struct {
	Expr *expr.Expr
	Type *schema.Type
	// hidden says that it is secret for where it is written, whatever it is made of.
	InSensitiveField bool
	Taint            Taint
}

// Secrets returns the texts that must not be shown of one call's arguments,
// longest first: those of sensitive fields, of authorization and cookie headers,
// and of what is derived from a secret. It evaluates them again, so it is for
// errors and traces. With a nil env it gives the constant ones.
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
			known = err == nil // what has no value was not sent
		}
		if known && p.Type.Kind != schema.File {
			found.AddTainted(v, p.Type, Taint{All: p.InSensitiveField || p.Taint.All, Elements: p.Taint.Elements})
		}
	}
	return found.Sorted()
}

// texts collects secrets as they would be quoted.
type SecretSet []string

var AnyJSON = &schema.Type{Kind: schema.JSON}

// gather adds the strings and numbers in v that its type or its taint makes secret.
func (s *SecretSet) AddTainted(v value.Value, typ *schema.Type, t Taint) {
	if !v.IsArray() && !v.IsObject() {
		if t.All {
			s.Add(v)
		}
		return
	}
	for key, element := range v.Elements() {
		name := TextOf(key)
		inner, innerType := t.Elements[name], ElementType(typ)
		inner.All = inner.All || t.All
		if f := argjson.FieldNamed(typ.Fields, name); f != nil {
			inner.All, innerType = inner.All || f.Sensitive, &f.Type
		}
		if IsCredentialEntry(name, typ) {
			*s = append(*s, Path{}.Secrets(element)...)
		}
		s.AddTainted(element, innerType, inner)
	}
}

func ElementType(t *schema.Type) *schema.Type { return cmp.Or(t.Elem, AnyJSON) }

// isCredentialEntry reports whether a name in a value of some type stands for a credential.
func IsCredentialEntry(name string, t *schema.Type) bool {
	if t.Kind == schema.Map {
		return redact.IsCredentialHeader(name)
	}
	return redact.IsCredentialField(name)
}

// shortestMasked leaves out values such as "1", which a text has by chance. Masking them would give them away.
const shortestMasked = 3

func Maskable(found []string) []string {
	return slices.DeleteFunc(found, func(text string) bool { return len(text) < shortestMasked })
}

func (s *SecretSet) Add(v value.Value) {
	text := TextOf(v)
	if text == "" || v.IsNull() || v.Kind() == value.KindBool || v.IsNumber() && len(text) < shortestMasked {
		return
	}
	*s = append(*s, strings.Clone(text))
	*s = append(*s, Maskable(redact.Passwords(text))...)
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
	var found SecretSet
	found.AddTainted(v, AnyJSON, Taint{All: true})
	return found
}

func TextOf(v value.Value) string {
	if text, err := v.AsString(); err == nil {
		return text
	}
	return v.String()
}

// gatherMarked adds the sensitive parts of a constant, in one pass, as it may hold a whole pool.
func (s *SecretSet) AddMarked(v cty.Value) {
	switch {
	case v.IsMarked():
		if converted, err := expr.FromCty(v); err == nil {
			s.AddTainted(converted, AnyJSON, Taint{All: true})
		}
	case v.IsKnown() && !v.IsNull() && v.CanIterateElements():
		for _, element := range v.Elements() {
			s.AddMarked(element)
		}
	}
}

// sorted puts the longest first, so that masking one cannot leave the rest of another.
func (s SecretSet) Sorted() []string {
	slices.SortFunc(s, func(x, y string) int { return cmp.Or(len(y)-len(x), cmp.Compare(x, y)) })
	return slices.Compact(s)
}

// SecretsWithEnv returns Secrets, and what the providers' settings read from an environment.
// An address is left out, since a trace must say where a request went.
func (s *Simulation) SecretsWithEnv(getenv Getenv) []string {
	var found SecretSet
	for _, p := range s.UsedProviders() {
		found = append(found, p.Settings.Secrets(&expr.Env{Getenv: getenv})...)
	}
	found = slices.DeleteFunc(found, func(text string) bool { return hostIn(text) != "" && !strings.Contains(text, "?") })
	return append(found, s.Secrets...).Sorted()
}

// taint says where the secrets are in a value: all of it, or in some elements, by
// name or index. The zero taint has none.
type Taint struct {
	All      bool
	Elements map[string]Taint
}

func (t Taint) Any() bool {
	return t.All || slices.ContainsFunc(slices.Collect(maps.Values(t.Elements)), Taint.Any)
}

// along returns the taint of what a traversal picks, given that of its root. It
// shares no map with the root's own, which may yet grow.
func (t Taint) At(path hcl.Traversal) Taint {
	for _, step := range path[1:] {
		name, named := syntax.StepName(step)
		if t.All || !named {
			return Taint{All: t.Any()}
		}
		t = t.Elements[name]
	}
	return Taint{All: t.All, Elements: maps.Clone(t.Elements)}
}
