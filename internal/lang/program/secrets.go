package program

import (
	"cmp"
	"maps"
	"net/url"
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

// ReplyContent says how much of a reply from the system under test a state value may contain.
type ReplyContent uint8

// The amounts of a reply, from least to most.
const (
	NoReply ReplyContent = iota
	// PartOfReply is a field of a reply, or a value computed from one.
	PartOfReply
	// WholeReply is a value such as result.body or result.json.
	WholeReply
)

// SecretSet collects secrets, in each form in which a server might quote them.
type SecretSet []string

// AnyJSON is the type of a value that has no schema.
var AnyJSON = &schema.Type{Kind: schema.JSON}

// AddTainted adds the strings and numbers in v that are secret according to its type or its taint.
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

// ElementType returns the type of the elements of a list or a map, and AnyJSON for any other type.
func ElementType(t *schema.Type) *schema.Type { return cmp.Or(t.Elem, AnyJSON) }

// IsCredentialEntry reports whether an entry of a value of type t is a credential. A map's keys count as header names.
func IsCredentialEntry(name string, t *schema.Type) bool {
	if t.Kind == schema.Map {
		return redact.IsCredentialHeader(name)
	}
	return redact.IsCredentialField(name)
}

// minMaskedLength excludes values such as "1", which any text may contain by chance, so masking would reveal them.
const minMaskedLength = 3

// Maskable removes, in place, the strings that are too short to mask.
func Maskable(found []string) []string {
	return slices.DeleteFunc(found, func(text string) bool { return len(text) < minMaskedLength })
}

// Add adds a scalar, and the passwords, tokens and cookie values inside it.
func (s *SecretSet) Add(v value.Value) {
	text := TextOf(v)
	if text == "" || v.IsNull() || v.Kind() == value.KindBool || v.IsNumber() && len(text) < minMaskedLength {
		return
	}
	*s = append(*s, strings.Clone(text))
	*s = append(*s, Maskable(redact.Passwords(text))...)
	// A server that quotes a token leaves out the "Bearer" before it.
	scheme, token, _ := strings.Cut(text, " ")
	looksLikeToken := len(token) >= minTokenLength && !strings.Contains(token, " ")
	if looksLikeToken || token != "" && slices.Contains(authSchemes, strings.ToLower(scheme)) {
		*s = append(*s, strings.Clone(token))
	}
	for pair := range strings.SplitSeq(text, ";") {
		// A server that quotes a cookie leaves out its name.
		if _, cookie, _ := strings.Cut(pair, "="); len(cookie) >= minTokenLength {
			*s = append(*s, strings.Clone(cookie))
		}
	}
}

var authSchemes = []string{"bearer", "basic", "token"}

// minTokenLength is the length from which a word inside a secret counts as a secret itself.
const minTokenLength = 12

// SecretTexts returns all the strings and numbers in a value that is secret as a whole.
func SecretTexts(v value.Value) []string {
	var found SecretSet
	found.AddTainted(v, AnyJSON, Taint{All: true})
	return found
}

// TextOf returns v as a string if it converts to one, and otherwise as JSON.
func TextOf(v value.Value) string {
	if text, err := v.AsString(); err == nil {
		return text
	}
	return v.String()
}

// AddMarked adds the sensitive parts of a constant. It makes one pass, since the constant may hold a whole pool.
func (s *SecretSet) AddMarked(v cty.Value) {
	switch {
	case v.IsMarked():
		plain, marks := v.Unmark()
		if converted, err := expr.FromCty(v); err == nil {
			*s = append(*s, SecretTexts(converted)...)
		} else if plain.IsKnown() && plain.CanIterateElements() { // a part is unknown, or refers to a block
			for _, element := range plain.Elements() {
				s.AddMarked(element.WithMarks(marks))
			}
		}
	case v.IsKnown() && !v.IsNull() && v.CanIterateElements():
		for _, element := range v.Elements() {
			s.AddMarked(element)
		}
	}
}

// Sorted returns the distinct secrets, longest first, so that masking one never leaves part of a longer one visible.
func (s SecretSet) Sorted() []string {
	slices.SortFunc(s, func(x, y string) int { return cmp.Or(len(y)-len(x), cmp.Compare(x, y)) })
	return slices.Compact(s)
}

// SecretsWithEnv returns s.Secrets, plus the values that the providers' settings read from an environment. Of such a
// value that is a host or a URL without a query it has only a long path, since a trace must say where a request went.
func (s *Simulation) SecretsWithEnv(getenv Getenv) []string {
	var fromEnv SecretSet
	for _, p := range s.UsedProviders() {
		constants := p.Settings.Secrets(nil)
		isConstant := func(text string) bool { return slices.Contains(constants, text) }
		fromEnv = append(fromEnv, slices.DeleteFunc(p.Settings.Secrets(&expr.Env{Getenv: getenv}), isConstant)...)
	}
	isShown := func(text string) bool {
		return slices.Contains(fromEnv, text) && hostIn(text) != "" && !strings.Contains(text, "?")
	}
	found := slices.DeleteFunc(slices.Concat(fromEnv, s.Secrets), isShown)
	return append(found, fromEnv.AddressParts(false)...).Sorted()
}

// AddressParts returns the long paths of the secrets that are URLs without a user, and with withHosts their hosts. A
// provider rewrites the URL that it is given, so the whole may never be found in what it reports.
func (s SecretSet) AddressParts(withHosts bool) (parts SecretSet) {
	for _, text := range s {
		if !strings.Contains(text, "://") {
			continue
		}
		address, err := url.Parse(text)
		if err != nil || address.User != nil {
			continue
		}
		if withHosts && address.Host != "" {
			parts = append(parts, address.Host, strings.ToLower(address.Host))
		}
		if path := strings.Trim(address.Path, "/"); len(path) >= minTokenLength {
			parts = append(parts, path, strings.Trim(address.EscapedPath(), "/"))
		}
	}
	return parts
}

// Taint says which parts of a value are secret: all of it, or some elements, by name or index, or none.
type Taint struct {
	All      bool
	Elements map[string]Taint
}

// Any reports whether any part is secret.
func (t Taint) Any() bool {
	return t.All || slices.ContainsFunc(slices.Collect(maps.Values(t.Elements)), Taint.Any)
}

// At returns the taint of the part that a traversal selects, where t is the taint of its root. The result has its own
// map, since entries may still be added to t's.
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

// Path selects a part of a value, by names and by decimal indexes. The empty Path is the whole value.
type Path []string

// AnyStep is the step of a Path for a name or an index that is known only at run time.
const AnyStep = "*"

// PathOf converts the steps of a traversal, without its root.
func PathOf(steps hcl.Traversal) (path Path) {
	for _, step := range steps {
		name, named := syntax.StepName(step)
		if index, is := step.(hcl.TraverseIndex); is && index.Key.Type() == cty.Number {
			name, named = index.Key.AsBigFloat().Text('f', 0), true
		}
		if !named {
			name = AnyStep
		}
		path = append(path, name)
	}
	return path
}

// Descend returns the rest of the path inside the named element, and false if the path selects nothing in it.
func (p Path) Descend(name string) (rest Path, ok bool) {
	if len(p) == 0 {
		return nil, true
	}
	return p[1:], p[0] == AnyStep || p[0] == name
}

// Overlaps reports whether one path may select a part of what the other selects.
func (p Path) Overlaps(q Path) bool {
	for i := range min(len(p), len(q)) {
		if p[i] != q[i] && p[i] != AnyStep && q[i] != AnyStep {
			return false
		}
	}
	return true
}

// DescendToCredential is Descend for a path to a credential. It skips a user name, such as the one beside a password.
func (p Path) DescendToCredential(name string) (rest Path, ok bool) {
	if len(p) == 0 && redact.IsUserName(name) {
		return nil, false
	}
	return p.Descend(name)
}

// Secrets returns the strings to mask for the credential that p selects in v.
func (p Path) Secrets(v value.Value) []string { return Maskable(p.TextsAt(v)) }

// TextsAt returns the strings and numbers at the path.
func (p Path) TextsAt(v value.Value) []string {
	var found SecretSet
	found.addAt(v, p)
	return found
}

func (s *SecretSet) addAt(v value.Value, path Path) {
	if !v.IsArray() && !v.IsObject() {
		if len(path) == 0 {
			s.Add(v)
		}
		return
	}
	for key, element := range v.Elements() {
		if rest, ok := path.DescendToCredential(TextOf(key)); ok {
			s.addAt(element, rest)
		}
	}
}
