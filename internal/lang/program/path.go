package program

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
)

// Path leads into a value, by names and by indexes in decimal. An empty one is the whole value.
type Path []string

// anyStep stands in a Path for a name or an index that is known only while running.
const AnyStep = "*"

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

// Descend returns the rest of the path inside an element of a value, and whether the path leads there.
// The whole value has all its elements.
func (p Path) Descend(name string) (rest Path, leads bool) {
	if len(p) == 0 {
		return nil, true
	}
	return p[1:], p[0] == AnyStep || p[0] == name
}

// overlaps reports whether one path may lead to a part of what the other leads to.
func (p Path) Overlaps(q Path) bool {
	for i := range min(len(p), len(q)) {
		if p[i] != q[i] && p[i] != AnyStep && q[i] != AnyStep {
			return false
		}
	}
	return true
}

// intoCredential is Into for a path to a credential, which the user's name beside a password is not.
func (p Path) DescendToCredential(name string) (rest Path, leads bool) {
	if len(p) == 0 && redact.IsUserName(name) {
		return nil, false
	}
	return p.Descend(name)
}

// Secrets returns the texts to mask of the credential that the path leads to in v.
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
		if rest, leads := path.DescendToCredential(TextOf(key)); leads {
			s.addAt(element, rest)
		}
	}
}
