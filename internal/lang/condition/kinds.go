package condition

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/metrics"
)

// nameSet holds the names that a condition may read under `errors`, or under `sessions.failures`.
type nameSet struct {
	names []string
	// patterns match further names. names has examples of those, for suggestions.
	patterns []*regexp.Regexp
	// open is set if there may be others, which are not known before the run.
	open bool
}

func (s nameSet) has(name string) bool {
	matches := func(p *regexp.Regexp) bool { return p.MatchString(name) }
	return slices.Contains(s.names, name) || slices.ContainsFunc(s.patterns, matches)
}

func (s nameSet) union(other nameSet) nameSet {
	return nameSet{
		names:    slices.Concat(s.names, other.names),
		patterns: slices.Concat(s.patterns, other.patterns),
		open:     s.open || other.open,
	}
}

func newNameSet(text string, patterns ...string) nameSet {
	s := nameSet{names: strings.Fields(text)}
	for _, pattern := range patterns {
		s.patterns = append(s.patterns, regexp.MustCompile(pattern))
	}
	return s
}

// expressionError matches the name under which a failed expression is counted, which starts with its file and line.
const expressionError = `^.+ line \d+`

// commonKinds are the kinds of error that the engine and the SDK report for any provider.
var commonKinds = newNameSet(metrics.OtherKind+` expect expression stream_ended unanswered unsent limit pool_empty
	error timeout connection_refused dns unreachable invalid_argument reply_too_large provider_panic
	generator_backlog generator_busy generator_late generator_no_ports generator_no_descriptors`, expressionError)

// errorKinds returns the kinds of error that an action can have, or that any can if action is "".
func (c Compiler) errorKinds(action string) nameSet {
	providers := map[string]bool{}
	for name, block := range c.Blocks["action"] {
		if (action == "" || name == action) && block.Labels[0] != hclspec.SetAction {
			providers[decode.ProviderOf(block)] = true
		}
	}
	kinds := commonKinds
	for _, provider := range decode.SortedKeys(providers) {
		var own schema.ErrorKinds
		if s := c.Schemas[provider]; s != nil {
			own = s.ErrorKinds
		}
		kinds = kinds.union(newNameSet(own.Names, own.Patterns...))
		kinds.open = kinds.open || !own.Complete
	}
	kinds.open = kinds.open || c.Config.Incomplete
	return kinds
}

// failureReasons returns the reasons for which a session can fail.
func (c Compiler) failureReasons() nameSet {
	defer c.UseConstants(c.Global)()
	reasons := newNameSet(metrics.OtherKind, expressionError, `^on_start: `, `^step ".*" is in a loop`)
	reasons.open = c.Config.Incomplete
	for name := range c.Blocks["action"] {
		reasons.names = append(reasons.names, metrics.ActionFailed(name))
	}
	for _, behavior := range c.Blocks["behavior"] {
		for _, step := range behavior.Nested("step") {
			fail := step.Expr("fail")
			if fail == nil {
				continue
			}
			text, _ := c.FoldString(fail)
			reasons.names = append(reasons.names, cmp.Or(text, "step."+step.Name()))
			reasons.open = reasons.open || text == ""
		}
	}
	return reasons
}

// namesAllowedAt returns the valid last names of a path for which metrics.IsKindPath is true.
func (c Compiler) namesAllowedAt(path []string) nameSet {
	n := len(path)
	switch {
	case path[n-2] == "failures":
		return c.failureReasons()
	case n >= 4 && path[n-4] == "action":
		return c.errorKinds(path[n-3])
	}
	return c.errorKinds("")
}

// unverifiedPaths returns the paths that end in a kind of error or a failure reason that is not known to exist.
func (c Compiler) unverifiedPaths(paths [][]string) [][]string {
	return slices.DeleteFunc(slices.Clone(paths), func(path []string) bool {
		return !metrics.IsKindPath(path) || c.namesAllowedAt(path).has(path[len(path)-1])
	})
}
