package condition

import (
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// figureChecker checks the paths under `metrics` against metrics.Summary, whose structure it reads by reflection.
type figureChecker struct {
	Compiler
	// names holds the allowed keys of each map in the summary, by its JSON name. An unlisted map allows any key.
	names map[string][]string
}

func (c Compiler) newFigureChecker(sim *hclspec.Block) figureChecker {
	names := maps.Clone(c.declaredNames())
	names["route"] = nil
	for _, route := range sim.Nested("route") {
		names["route"] = append(names["route"], route.Name())
	}
	if len(names["route"]) > 0 {
		names["route"] = append(names["route"], state.DefaultRoute)
	}
	if populations, known := c.Expand(sim.Nested("population")); known && !sim.Incomplete {
		names["population"] = decode.InstanceNames(populations)
	}
	for _, guardrail := range sim.Nested("guardrail") {
		if apart, known := names["apart"]; known && guardrail.Expr("probe") != nil {
			names["apart"] = append(slices.Clip(apart), guardrail.Address())
		}
	}
	return figureChecker{c, names}
}

// findDeclaredNames returns those of a figureChecker's names that are the same in every simulation.
func (c Compiler) findDeclaredNames() map[string][]string {
	names := map[string][]string{}
	if c.Config.Incomplete {
		return names
	}
	defer c.UseConstants(c.Global)()
	sendsNothing := func(name string) bool { return c.Blocks["action"][name].Labels[0] == hclspec.SetAction }
	names["action"] = slices.DeleteFunc(decode.SortedKeys(c.Blocks["action"]), sendsNothing)
	// metrics.apart has the traffic that is in no total: that of such actions, of shared clients and of probes.
	names["behavior"], names["apart"] = decode.SortedKeys(c.Blocks["behavior"]), nil
	for _, name := range names["action"] {
		if c.IsApart(c.Blocks["action"][name]) {
			names["apart"] = append(names["apart"], metrics.ApartName(name))
		}
	}
	names["flow"], names["queue"] = names["behavior"], decode.SortedKeys(c.Blocks["queue"])
	for _, name := range c.SharedNames() {
		names["apart"] = append(names["apart"], "client."+name)
	}
	for _, kind := range []string{"outcome", "measure"} {
		if declared, known := c.FigureNames(kind + "s"); known {
			names[kind] = declared
		}
	}
	if timings, counters, known := c.providerFigureNames(); known {
		names["timing"], names["counter"] = timings, counters
	} else {
		delete(names, "apart") // only a provider's schema says whose argument `apart` is
	}
	return names
}

// FigureNames returns the keys of one argument, "outcomes" or "measures", in all action and on_message blocks.
func (c Compiler) FigureNames(kind string) (names []string, known bool) {
	for _, action := range c.Blocks["action"] {
		for _, block := range append(action.Nested("on_message"), action) {
			if block.Expr(kind) == nil {
				continue
			}
			entries, ok := c.SplitObject(block.Expr(kind))
			if !ok {
				return nil, false
			}
			for _, entry := range entries {
				names = append(names, entry.Name)
			}
		}
	}
	return names, true
}

// providerFigureNames returns the keys of metrics.timing and metrics.counter.
func (c Compiler) providerFigureNames() (timings, counters []string, known bool) {
	for _, provider := range c.Config.ProviderTypes() {
		if c.Schemas[provider] == nil {
			return nil, nil, false
		}
		for _, op := range c.Schemas[provider].Actions {
			for _, name := range op.Timings {
				timings = append(timings, name+"_ms")
			}
			counters = append(counters, op.Counters...)
		}
	}
	countsBytes := func(name string) bool { return name == metrics.BytesSent || name == metrics.BytesReceived }
	return timings, slices.DeleteFunc(counters, countsBytes), true
}

func (f figureChecker) check(condition hcl.Expression) {
	// The default of a lookup() would hide a misspelled key.
	for _, call := range syntax.Calls(condition, "lookup") {
		if path := f.lookupPath(call); path != nil {
			f.checkPath(path.Traversal)
		}
	}
	operands := map[hcl.Range]bool{}
	syntax.Visit(condition, func(n hclsyntax.Node) {
		if op, ok := n.(*hclsyntax.BinaryOpExpr); ok {
			operands[syntax.Unwrap(op.LHS).Range()], operands[syntax.Unwrap(op.RHS).Range()] = true, true
		}
	})
	for _, t := range condition.Variables() {
		if t.RootName() != "metrics" {
			continue
		}
		typ, path := f.checkPath(t)
		switch {
		case typ == nil:
		case t.SourceRange() == syntax.Unwrap(condition).Range():
			f.Errorf(t.SourceRange(), "Invalid value",
				"A condition is true or false. Compare a figure with something, as in metrics.error_rate < 0.01.")
		case operands[t.SourceRange()] && typ.Kind() == reflect.Struct:
			f.Errorf(t.SourceRange(), "Not a figure", "%s holds several figures. Add one of: %s.", path,
				strings.Join(decode.SortedKeys(jsonFields(typ)), ", "))
		case operands[t.SourceRange()] && typ.Kind() == reflect.Map:
			f.Errorf(t.SourceRange(), "Not a figure", "%s holds figures by name. Add one, as in %[1]s.NAME.", path)
		}
	}
}

// checkKind reports a path that ends in a kind of error, or a session's failure reason, that cannot occur.
func (f figureChecker) checkKind(path []string, at hcl.Range) {
	if !metrics.IsKindPath(path) {
		return
	}
	name, known := path[len(path)-1], f.namesAllowedAt(path)
	if known.allowsAny || known.has(name) {
		return
	}
	hint := suggest.Hint(name, known.names)
	if path[len(path)-2] == "failures" {
		f.LikelyMistakef(at, "Unknown reason",
			"No session can fail with the reason %q, so this would always be 0.%s", name, hint)
		return
	}
	f.LikelyMistakef(at, "Unknown kind of error", "No action here can fail with the kind %q, so this would always be 0.%s",
		name, cmp.Or(hint, " The manual's page on each provider lists its kinds."))
}

// checkPath checks each step of t, and returns the type and the text of the path. The type is nil after an error.
func (f figureChecker) checkPath(t hcl.Traversal) (reflect.Type, string) {
	typ, path, parent := reflect.TypeFor[metrics.Summary](), "metrics", ""
	names := namesIn(t)
	for i, step := range t[1:] {
		name := names[i]
		var next reflect.Type
		var choices []string
		switch typ.Kind() {
		case reflect.Struct:
			fields := jsonFields(typ)
			next, choices = fields[name], decode.SortedKeys(fields)
		case reflect.Map:
			var limited bool
			choices, limited = f.names[parent]
			if !limited || slices.Contains(choices, name) {
				next = typ.Elem()
			}
		default:
		}
		if next == nil && parent == "apart" && slices.Contains([]string{"action", "client", "guardrail"}, name) {
			f.Errorf(step.SourceRange(), "Unknown figure", `A name with a dot goes in brackets, as in metrics.apart["%s.NAME"].`,
				name)
			return nil, ""
		}
		isQualifiedBy := func(choice string) bool {
			return strings.HasPrefix(choice, name+".") || strings.HasPrefix(choice, name+"[")
		}
		if j := slices.IndexFunc(choices, isQualifiedBy); next == nil && j >= 0 {
			f.Errorf(step.SourceRange(), "Unknown figure",
				"%s has nothing named %q. A whole name goes in brackets, as in %[1]s[%[3]q].", path, name, choices[j])
			return nil, ""
		}
		if next == nil {
			f.Errorf(step.SourceRange(), "Unknown figure", "%s has nothing named %q.%s", path, name, suggest.Hint(name, choices))
			return nil, ""
		}
		apart := metrics.ApartName(name)
		if parent == "action" && names[0] != "apart" && slices.Contains(f.names["apart"], apart) {
			f.Errorf(step.SourceRange(), "Unknown figure", "%s has apart = true, so its figures are in metrics.apart[%[1]q].",
				apart)
			return nil, ""
		}
		f.checkKind(names[:i+1], step.SourceRange())
		typ, path, parent = next, path+"."+name, name
	}
	return typ, path
}

func jsonFields(typ reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(typ) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = field.Type
		}
	}
	return fields
}

// resolveKeys replaces the constant keys in a condition by their values, so that metrics.action[each.key].count is
// checked like any other figure. It copies the nodes that it changes, since for_each instances share a syntax tree.
func (c Compiler) resolveKeys(e hclsyntax.Expression) hclsyntax.Expression {
	switch e := e.(type) {
	case *hclsyntax.ParenthesesExpr:
		return &hclsyntax.ParenthesesExpr{Expression: c.resolveKeys(e.Expression), SrcRange: e.SrcRange}
	case *hclsyntax.UnaryOpExpr:
		out := *e
		out.Val = c.resolveKeys(e.Val)
		return &out
	case *hclsyntax.BinaryOpExpr:
		out := *e
		out.LHS, out.RHS = c.resolveKeys(e.LHS), c.resolveKeys(e.RHS)
		return &out
	case *hclsyntax.ConditionalExpr:
		out := *e
		out.Condition = c.resolveKeys(e.Condition)
		out.TrueResult, out.FalseResult = c.resolveKeys(e.TrueResult), c.resolveKeys(e.FalseResult)
		return &out
	case *hclsyntax.FunctionCallExpr:
		// A kind of error that did not occur counts as 0, so the default of this lookup would never be used.
		if path := c.lookupPath(e); path != nil && metrics.IsKindPath(namesIn(path.Traversal)) {
			return path
		}
		out := *e
		out.Args = slices.Clone(e.Args)
		for i, arg := range e.Args {
			out.Args[i] = c.resolveKeys(arg)
		}
		return &out
	case *hclsyntax.RelativeTraversalExpr:
		return c.extendPath(e, e.Source, e.Traversal...)
	case *hclsyntax.IndexExpr:
		if key, ok := c.FoldString(e.Key); ok {
			return c.extendPath(e, e.Collection, hcl.TraverseIndex{Key: cty.StringVal(key), SrcRange: e.BracketRange})
		}
	}
	return e
}

// lookupPath returns the path that a call of lookup reads, if it is under metrics and has a constant key.
func (c Compiler) lookupPath(call *hclsyntax.FunctionCallExpr) *hclsyntax.ScopeTraversalExpr {
	if call.Name != "lookup" || len(call.Args) < 2 {
		return nil
	}
	index := &hclsyntax.IndexExpr{
		Collection: call.Args[0], Key: call.Args[1], SrcRange: call.Range(), BracketRange: call.Args[1].Range(),
	}
	path, _ := c.resolveKeys(index).(*hclsyntax.ScopeTraversalExpr)
	return path
}

// namesIn returns the names of a path after its root.
func namesIn(t hcl.Traversal) (names []string) {
	for _, step := range t[1:] {
		name, _ := syntax.StepName(step)
		names = append(names, name)
	}
	return names
}

// extendPath returns e as one traversal if source is a path under `metrics`, and otherwise e unchanged.
func (c Compiler) extendPath(e, source hclsyntax.Expression, steps ...hcl.Traverser) hclsyntax.Expression {
	if path, ok := c.resolveKeys(source).(*hclsyntax.ScopeTraversalExpr); ok && path.Traversal.RootName() == "metrics" {
		return &hclsyntax.ScopeTraversalExpr{Traversal: slices.Concat(path.Traversal, steps), SrcRange: e.Range()}
	}
	return e
}

// nameSet holds the names that a condition may read under `errors`, or under `sessions.failures`.
type nameSet struct {
	names []string
	// patterns match further names. names includes examples that match them, for suggestions.
	patterns []*regexp.Regexp
	// allowsAny is set if there may be other names, which are not known before the run.
	allowsAny bool
}

func (s nameSet) has(name string) bool {
	matches := func(p *regexp.Regexp) bool { return p.MatchString(name) }
	return slices.Contains(s.names, name) || slices.ContainsFunc(s.patterns, matches)
}

func (s nameSet) union(other nameSet) nameSet {
	return nameSet{
		names:     slices.Concat(s.names, other.names),
		patterns:  slices.Concat(s.patterns, other.patterns),
		allowsAny: s.allowsAny || other.allowsAny,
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
const expressionError = `^.+\.hcl:\d+`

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

// errorKinds returns the kinds of error that the named action can have, or that any action can if the name is "".
func (c Compiler) errorKinds(action string) nameSet {
	providers := map[string]bool{}
	for name, block := range c.Blocks["action"] {
		if (action == "" || name == action) && block.Labels[0] != hclspec.SetAction {
			providers[decode.ProviderOf(block)] = true
		}
	}
	kinds := commonKinds
	for _, provider := range decode.SortedKeys(providers) {
		ofProvider, listed := providerKinds[provider]
		if !listed {
			// A third-party provider chooses its own kinds, and often uses HTTP's.
			ofProvider = providerKinds["http"].union(nameSet{allowsAny: true})
		}
		kinds = kinds.union(ofProvider)
	}
	kinds.allowsAny = kinds.allowsAny || c.Config.Incomplete
	return kinds
}

// failureReasons returns the reasons for which a session can fail.
func (c Compiler) failureReasons() nameSet {
	defer c.UseConstants(c.Global)()
	reasons := newNameSet(metrics.OtherKind, expressionError, `^on_start: `, `^step ".*" is in a loop`)
	reasons.allowsAny = c.Config.Incomplete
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
			reasons.allowsAny = reasons.allowsAny || text == ""
		}
	}
	return reasons
}

// namesAllowedAt returns the valid last names of a path that ends in a kind of error or a failure reason.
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
