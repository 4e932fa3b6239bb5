// Package cases decides which cases a test with faults runs, and what the
// proxies' logs say of each.
package cases

import (
	"cmp"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/simload/simload/internal/state"
)

// AnyCall stands for every call to a dependency.
const AnyCall = "*"

// CallSite is a call as it is known from one pass to the next.
type CallSite struct {
	Dependency string `json:"dependency"`
	// Call is the method and the folded path.
	Call string `json:"call"`
	// Occurrence counts the calls of that name in a pass, from 1.
	Occurrence int `json:"occurrence"`
}

func (s CallSite) String() string {
	if s.Occurrence > 1 {
		return fmt.Sprintf("%s:%s#%d", s.Dependency, s.Call, s.Occurrence)
	}
	return s.Dependency + ":" + s.Call
}

func (s CallSite) compare(t CallSite) int {
	return cmp.Or(cmp.Compare(s.Dependency, t.Dependency), cmp.Compare(s.Call, t.Call), cmp.Compare(s.Occurrence, t.Occurrence))
}

// Fault is one way for one call to fail.
type Fault struct {
	CallSite
	Kind state.FaultKind `json:"kind"`
}

// Case is the faults of one pass, in the order of their sites.
type Case []Fault

const joiner = " + "

// String is what ParseCase reads.
func (c Case) String() string {
	parts := make([]string, len(c))
	for i, f := range c {
		parts[i] = f.String() + "=" + string(f.Kind)
	}
	return strings.Join(parts, joiner)
}

var faultText = regexp.MustCompile(`^([^:\s]+):(\*|\S+ .*?)(?:#([1-9]\d{0,8}))?=(\w+)$`)

// ParseCase reads a case of at least one fault.
func ParseCase(text string) (c Case, err error) {
	for part := range strings.SplitSeq(text, joiner) {
		m := faultText.FindStringSubmatch(strings.TrimSpace(part))
		if m == nil {
			return nil, fmt.Errorf("%q is not a fault; write DEPENDENCY:CALL=KIND, such as 'pricing:GET /price=reset', with %q between faults", part, joiner)
		}
		occurrence, _ := strconv.Atoi(cmp.Or(m[3], "1")) // the pattern admits only numbers
		f := Fault{CallSite{m[1], m[2], occurrence}, state.FaultKind(m[4])}
		if c.hits(f.CallSite) {
			return nil, fmt.Errorf("%s is given two faults", f.CallSite)
		}
		c = c.with(f)
	}
	return c, nil
}

func (c Case) hits(s CallSite) bool {
	return slices.ContainsFunc(c, func(f Fault) bool { return f.CallSite == s })
}

func (c Case) with(f Fault) Case {
	i, _ := slices.BinarySearchFunc(c, f, func(x, y Fault) int { return x.compare(y.CallSite) })
	return slices.Concat(c[:i], Case{f}, c[i:])
}

func (c Case) without(i int) Case { return slices.Concat(c[:i], c[i+1:]) }

// parts yields each case that has some of c's faults, but not all.
func (c Case) parts() iter.Seq[Case] {
	return func(yield func(Case) bool) {
		for bits := 1; bits < 1<<len(c)-1; bits++ {
			var part Case
			for i, f := range c {
				if bits>>i&1 == 1 {
					part = append(part, f)
				}
			}
			if !yield(part) {
				return
			}
		}
	}
}
