package condition

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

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

const (
	networkKinds = ` connection_reset connection_closed network tls `
	statusKinds  = ` status_4xx status_5xx status_400 status_401 status_403 status_404 status_409 status_429
		status_500 status_502 status_503 status_504 `
)

// providerKinds are the further kinds of error of built-in providers. A provider without an entry may report any kind.
// They are here, and not in the schemas, because the coordinator compiles thresholds without starting providers.
var providerKinds = map[string]nameSet{
	"http": newNameSet(networkKinds+statusKinds+`stream_reset proxy http2 bad_response not_event_stream
		too_many_redirects host_not_allowed generator_stopped`, `^status_([3-9]\d\d|3xx)$`),
	"websocket": newNameSet(networkKinds+statusKinds+`close_1011 not_connected bad_response`,
		`^status_([1-9]\d\d|[1-3]xx)$`, `^close_[1-4]\d\d\d$`),
	"grpc": newNameSet(networkKinds + `stream_reset bad_response reflection unknown_method unsupported_method
		status_cancelled status_unknown status_invalid_argument status_deadline_exceeded status_not_found
		status_already_exists status_permission_denied status_resource_exhausted status_failed_precondition
		status_aborted status_out_of_range status_unimplemented status_internal status_unavailable
		status_data_loss status_unauthenticated`),
	"sql": newNameSet(networkKinds+`login open_transaction sqlstate_23505`, `^sqlstate_[0-9A-Z]{5}$`),
}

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
		own, listed := providerKinds[provider]
		if !listed {
			// An outside provider's author chooses its kinds, and often uses HTTP's.
			own = providerKinds["http"].union(nameSet{open: true})
		}
		kinds = kinds.union(own)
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
