// Package cases runs the fault cases of a test. It decides which combinations of faults to inject, and reads
// the proxies' call logs to give each a verdict. A pass is one run of the test's clients; a case is the
// faults injected in one pass; a stage (isolated, integrated or mechanism) is how the cases are chosen.
package cases

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/simload/simload/internal/fault/proxymsg"
	"github.com/simload/simload/internal/state"
)

// AnyCall is the CallSite.Call that matches every call to a dependency.
const AnyCall = "*"

// CallSite identifies a call to a dependency in a way that is stable from one pass to the next.
type CallSite struct {
	Dependency string `json:"dependency"`
	// Call is the method and the path with placeholders for ids, as in "GET /riders/{id}".
	Call string `json:"call"`
	// Occurrence counts the calls of that name in a pass, from 1.
	Occurrence int `json:"occurrence"`
}

func siteOf(c proxymsg.Call) CallSite { return CallSite{c.Dependency, c.Name(), c.Occurrence} }

func (s CallSite) String() string {
	if s.Occurrence > 1 {
		return fmt.Sprintf("%s:%s#%d", s.Dependency, s.Call, s.Occurrence)
	}
	return s.Dependency + ":" + s.Call
}

// Fault is one kind of failure, injected into one call.
type Fault struct {
	CallSite
	Kind state.FaultKind `json:"kind"`
}

// Case is the faults injected in one pass, sorted by call site.
type Case []Fault

const faultSeparator = " + "

// String returns the form that ParseCase accepts.
func (c Case) String() string {
	parts := make([]string, len(c))
	for i, f := range c {
		parts[i] = f.String() + "=" + string(f.Kind)
	}
	return strings.Join(parts, faultSeparator)
}

// faultPattern matches DEPENDENCY:CALL#OCCURRENCE=KIND, in which the occurrence is optional.
var faultPattern = regexp.MustCompile(`^([^:\s]+):(\*|\S+ .*?)(?:#([1-9]\d{0,8}))?=(\w+)$`)

// ParseCase parses a case of at least one fault.
func ParseCase(text string) (c Case, err error) {
	for part := range strings.SplitSeq(text, faultSeparator) {
		m := faultPattern.FindStringSubmatch(strings.TrimSpace(part))
		if m == nil {
			return nil, fmt.Errorf("%q is not a fault; write DEPENDENCY:CALL=KIND, such as 'pricing:GET /price=reset', "+
				"with %q between faults", part, faultSeparator)
		}
		occurrence, _ := strconv.Atoi(cmp.Or(m[3], "1")) // the pattern admits only numbers
		f := Fault{CallSite{m[1], m[2], occurrence}, state.FaultKind(m[4])}
		if slices.ContainsFunc(c, func(other Fault) bool { return other.CallSite == f.CallSite }) {
			return nil, fmt.Errorf("%s is given two faults", f.CallSite)
		}
		c = c.with(f)
	}
	return c, nil
}

func (c Case) with(f Fault) Case {
	i, _ := slices.BinarySearchFunc(c, f, func(a, b Fault) int {
		return cmp.Or(cmp.Compare(a.Dependency, b.Dependency), cmp.Compare(a.Call, b.Call), a.Occurrence-b.Occurrence)
	})
	return slices.Concat(c[:i], Case{f}, c[i:])
}

func (c Case) without(i int) Case { return slices.Concat(c[:i], c[i+1:]) }

// hasSubsetIn reports whether set, which is keyed by Case.String, has a non-empty proper subset of c.
func (c Case) hasSubsetIn(set map[string]bool) bool {
	for bits := 1; bits < 1<<len(c)-1; bits++ {
		var part Case
		for i, f := range c {
			if bits>>i&1 == 1 {
				part = append(part, f)
			}
		}
		if set[part.String()] {
			return true
		}
	}
	return false
}

// CallLog is the calls that the proxies saw in one pass. Calls to the same dependency are in arrival order.
type CallLog []proxymsg.Call

func (l CallLog) filter(keep func(proxymsg.Call) bool) CallLog {
	return slices.DeleteFunc(slices.Clone(l), func(c proxymsg.Call) bool { return !keep(c) })
}

func (l CallLog) toDependency(dependency string) CallLog {
	return l.filter(func(c proxymsg.Call) bool { return c.Dependency == dependency })
}

func (l CallLog) find(s CallSite) (proxymsg.Call, bool) {
	for _, c := range l {
		if c.Dependency == s.Dependency && (s.Call == AnyCall || siteOf(c) == s) {
			return c, true
		}
	}
	return proxymsg.Call{}, false
}

func (l CallLog) has(s CallSite) bool {
	_, found := l.find(s)
	return found
}

func (l CallLog) wasInjected(f Fault) bool {
	c, _ := l.find(f.CallSite)
	return c.Injected != ""
}

// identicalCalls returns the call at a site and the later calls with the same request digest, which may be retries.
// Digests are never compared between passes, as a call may carry a new id in each.
func (l CallLog) identicalCalls(s CallSite) CallLog {
	first, found := l.find(s)
	return l.filter(func(c proxymsg.Call) bool {
		return found && c.Dependency == first.Dependency && c.Digest == first.Digest && c.Occurrence >= first.Occurrence
	})
}
