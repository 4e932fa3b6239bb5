package condition

import (
	"regexp"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/metrics"
)

// nameSet is the names that may be read under errors, or under sessions.failures.
type nameSet struct {
	names []string
	// patterns match further names, of which names has examples to suggest.
	patterns []*regexp.Regexp
	// open is set if there may be others, which are not known before the run.
	open bool
}

func (v nameSet) has(name string) bool {
	matches := func(p *regexp.Regexp) bool { return p.MatchString(name) }
	return slices.Contains(v.names, name) || slices.ContainsFunc(v.patterns, matches)
}

func (v nameSet) with(other nameSet) nameSet {
	return nameSet{
		names:    slices.Concat(v.names, other.names),
		patterns: slices.Concat(v.patterns, other.patterns),
		open:     v.open || other.open,
	}
}

func newNameSet(text string, patterns ...string) nameSet {
	v := nameSet{names: strings.Fields(text)}
	for _, pattern := range patterns {
		v.patterns = append(v.patterns, regexp.MustCompile(pattern))
	}
	return v
}

// expressionError matches what a failed expression is counted under, which begins with its file and line.
const expressionError = `^.+ line \d+`

// commonKinds are the kinds of error that the engine and the SDK give to an action of any provider.
var commonKinds = newNameSet(metrics.OtherKind+` expect expression stream_ended unanswered unsent limit pool_empty
	error timeout connection_refused dns unreachable invalid_argument reply_too_large provider_panic
	generator_backlog generator_busy generator_late generator_no_ports generator_no_descriptors`, expressionError)

// errorKinds returns the kinds of error of one action, or of them all if its name is empty.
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
		kinds = kinds.with(newNameSet(own.Names, own.Patterns...))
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
			text, constant := c.Fold(fail)
			if constant && text.Type() == cty.String && !text.IsMarked() && !text.IsNull() && text.AsString() != "" {
				reasons.names = append(reasons.names, text.AsString())
			} else {
				reasons.names, reasons.open = append(reasons.names, "step."+step.Name()), true
			}
		}
	}
	return reasons
}

// namesAllowedAt returns the names that a path's last may be, given that metrics.IsKindPath holds for it.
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

// unverifiedPaths returns those of a condition's paths that end in a kind which is not known to exist.
func (c Compiler) unverifiedPaths(paths [][]string) [][]string {
	return slices.DeleteFunc(slices.Clone(paths), func(path []string) bool {
		return !metrics.IsKindPath(path) || c.namesAllowedAt(path).has(path[len(path)-1])
	})
}
