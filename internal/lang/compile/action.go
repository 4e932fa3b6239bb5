package compile

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/argjson"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

var defaultTimeout, defaultBackoff = durationLiteral(30 * time.Second), durationLiteral(100 * time.Millisecond)

// actionUse is an action block, and whether it is a stream that a background block holds open.
type actionUse struct {
	block    *hclspec.Block
	heldOpen bool
	// guest is binding.guest.
	guest *hclspec.Block
}

// compileAction compiles an action block for this client, once for each value of heldOpen.
func (b *binding) compileAction(block *hclspec.Block, heldOpen bool) *program.Action {
	use := actionUse{block, heldOpen, b.guest}
	if compiled := b.actions[use]; compiled != nil {
		return compiled
	}
	a := &program.Action{Name: block.Name(), Index: len(b.simCtx.sim.Actions), HeldOpen: heldOpen}
	if !heldOpen {
		a.Timeout = defaultTimeout
	}
	b.actions[use] = a
	b.bound[block] = true
	b.simCtx.sim.Actions = append(b.simCtx.sim.Actions, a)

	scope := b.scopeAt(block.SeedAddress())
	scope.Allow |= expr.Environment
	scope = b.compileForEach(a, block, scope)
	a.When = b.Argument(block, "when", scope, rule.Bool)
	a.Percent = b.Argument(block, "percent", scope, rule.Between(0, 100))
	scope, ok := b.compileLet(a, block, scope)
	if block.Labels[0] == hclspec.SetAction {
		b.checkSetOnly(block)
	} else if op := b.findOperation(block); op != nil && ok {
		scope = b.compileCall(a, block, op, scope)
	} else {
		ok = false
	}
	if ok { // otherwise the scope is incomplete, and every read of let or result would be reported too
		b.scopes[a] = scope
		a.Effects = b.compileEffects(block, block, scope)
		a.Reads = unionOfReads(a.ResultReaders())
		b.checkTaken(a, scope.Let)
	}
	return a
}

// compileCall compiles the request that an action sends to its provider, and returns a scope that includes `result`.
func (b *binding) compileCall(a *program.Action, block *hclspec.Block, op *schema.Operation,
	scope expr.Scope) expr.Scope {
	a.Timeout = cmp.Or(b.Argument(block, "timeout", scope, rule.PositiveDuration), a.Timeout)
	a.Provider, a.Timings, a.Counters = b.selectProvider(block), op.Timings, op.Counters
	defaultsKnown := !b.anyClient && (b.block == nil || !b.block.Incomplete)
	own := b.OwnActionArguments(block)
	a.Apart = slices.Contains(own, "apart") && b.Bool(block, "apart")
	a.Args = b.compileArguments(op.Name, op.Args, b.argumentBlocks(block, scope, own), defaultsKnown)
	if a.Provider != nil {
		// This marks the secrets that do not come from state. compiler.finish marks the others, in a simulation.
		b.secrets.MarkArguments(a.Args)
		b.addValidation(a.Provider, a.Args)
	}
	scope.Result = op.Result
	b.compileRetries(a, block, scope)
	b.compileMock(a, block, op, scope)
	scope.Allow |= expr.Result
	a.Expect = b.Argument(block, "expect", scope, rule.Bool)
	if a.Expect != nil {
		a.ExpectFields = expectFieldsOf(block.Expr("expect"), op.Result)
	}
	b.compileStream(a, block, op, scope)
	return scope
}

// compileLet compiles `take` and `let`. It returns a scope that includes their names, and false if those are not known.
func (b *binding) compileLet(a *program.Action, block *hclspec.Block, scope expr.Scope) (expr.Scope, bool) {
	scope.Allow |= expr.Let
	scope, takeKnown := b.compileTake(a, block, scope)
	if !takeKnown {
		return scope, false
	}
	entries, ok := b.Entries(block, "let", scope)
	for _, e := range entries {
		if slices.Contains(scope.Let, e.Name) {
			b.Errorf(e.Range, "Duplicate name", "%q is already given in take, which is read as let.%s too.", e.Name, e.Name)
		}
		a.Let = append(a.Let, b.CheckedExpr("let."+e.Name, e.Value, scope, nil))
		scope.Let = append(scope.Let, e.Name)
	}
	return scope, ok
}

// argumentBlocks returns the client's defaults for an action's type, the guest's, and then the action.
// own names the action's arguments that are not for the provider.
func (b *binding) argumentBlocks(action *hclspec.Block, scope expr.Scope, own []string) []argumentBlock {
	var blocks []argumentBlock
	for _, client := range []*hclspec.Block{b.block, b.guest} {
		if client == nil {
			continue
		}
		for _, defaults := range client.Nested("defaults") {
			if defaults.Labels[0] == action.Labels[0] {
				blocks = append(blocks, argumentBlock{block: defaults, scope: b.defaultsScope(client, defaults)})
			}
		}
	}
	return append(blocks, argumentBlock{action, scope, own, hclspec.ActionBlocks})
}

// compileEffects compiles the effects of block, which is the action or its on_message.
func (b *binding) compileEffects(block, action *hclspec.Block, scope expr.Scope) program.Effects {
	effects := program.Effects{Credentials: b.secrets.Credentials().Results[block]}
	effects.Outcomes = b.compileFigures("outcomes", block, scope)
	effects.Measures = b.compileFigures("measures", block, scope)
	effects.Put = b.compilePuts(block, action, scope)
	set, _ := b.Entries(block, "set", scope)
	for _, e := range set {
		update := program.StateUpdate{Slot: b.stateSlot(e), Value: b.CheckedExpr("set."+e.Name, e.Value, scope, nil)}
		effects.Set = append(effects.Set, update)
	}
	return effects
}

// compileFigures compiles an action's outcomes or measures.
func (b *binding) compileFigures(name string, block *hclspec.Block, scope expr.Scope) (figures []program.NamedExpr) {
	entries, _ := b.Entries(block, name, scope)
	for _, e := range entries {
		x := b.CheckedExpr(name+"."+e.Name, e.Value, scope, rule.OrNull(rule.Number))
		figures = append(figures, program.NamedExpr{Name: e.Name, Value: x})
	}
	return figures
}

// stateSlot returns the slot of the state that an entry of `set` names, or -1.
func (b *binding) stateSlot(e decode.Entry) int {
	slot := slices.Index(b.baseScope.State, e.Name)
	switch {
	case slot >= 0, b.baseScope.AnyState:
	case b.block == nil:
		b.Errorf(e.Range, "Unknown state name",
			"There is no state to set, since this action runs without a client. "+
				"Declare %q in a client block's state, and name that client in the behavior.", e.Name)
	default:
		b.Errorf(e.Range, "Unknown state name", "%s declares no state named %q.%s", b.block.Address(), e.Name,
			suggest.Hint(e.Name, b.baseScope.State))
	}
	return slot
}

// unionOfReads returns the sorted paths that the expressions read under `result`. A path inside another is left out.
func unionOfReads(readers []*expr.Expr) [][]string {
	var paths, union [][]string
	for _, x := range readers {
		if x != nil {
			paths = append(paths, x.Reads()...)
		}
	}
	slices.SortFunc(paths, slices.Compare)
	for _, path := range paths {
		if n := len(union); n == 0 || !hasPrefix(path, union[n-1]) {
			union = append(union, path)
		}
	}
	return union
}

func hasPrefix(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

const (
	defaultAttempts = 3
	// maxAttempts and maxParallel bound the requests that one use of an action can have in flight.
	maxAttempts = 1000
	maxParallel = 10_000
)

// setActionArguments are the only arguments that simload_set takes.
var setActionArguments = []string{"when", "percent", "take", "let", "for_each", "set", "put", "outcomes", "measures"}

// compileForEach compiles `for_each` and `parallel`, and returns the scope for the rest of the action.
func (b *binding) compileForEach(a *program.Action, block *hclspec.Block, scope expr.Scope) expr.Scope {
	a.Parallel = int(b.CountOr(block, "parallel", maxParallel, 1))
	if e := block.Expr("for_each"); e != nil {
		a.ForEach = b.CheckedExpr("for_each", e, scope, rule.OrNull(isCollection))
		scope.Allow |= expr.Each
	} else if attr := b.NonNull(block, "parallel"); attr != nil && !block.Incomplete {
		b.Errorf(attr.NameRange, "Missing argument",
			"parallel says how many elements are sent at a time, so it needs a for_each beside it.")
	}
	return scope
}

func isCollection(v value.Value) error {
	if !v.IsArray() && !v.IsObject() {
		return fmt.Errorf("a list or an object is required, not %s", v.Describe())
	}
	return nil
}

// compileRetries compiles the retry and impatience blocks. scope does not allow `result` yet.
func (b *binding) compileRetries(a *program.Action, block *hclspec.Block, scope expr.Scope) {
	for _, retry := range block.Nested("retry") {
		scope := decode.Subscope(scope, "retry")
		a.Retry = &program.Retry{
			Attempts: int(b.CountOr(retry, "attempts", maxAttempts, defaultAttempts)),
			Backoff:  cmp.Or(b.Argument(retry, "backoff", scope, rule.NotTooLong(rule.Duration)), defaultBackoff),
		}
		scope.Allow |= expr.Result
		a.Retry.When = b.Argument(retry, "when", scope, rule.Bool)
	}
	for _, impatience := range block.Nested("impatience") {
		a.Impatience = &program.Impatience{
			After: b.Argument(impatience, "after", decode.Subscope(scope, "impatience"),
				rule.NotTooLong(rule.PositiveDuration)),
			Refreshes: int(b.CountOr(impatience, "refreshes", maxAttempts, 1)),
		}
	}
}

func (b *binding) checkSetOnly(block *hclspec.Block) {
	for name, attr := range block.Arguments {
		if !slices.Contains(setActionArguments, name) {
			b.Errorf(attr.NameRange, "Unknown argument", "simload_set sends nothing, and has no argument named %q.%s", name,
				suggest.Hint(name, setActionArguments))
		}
	}
	for _, inner := range block.Blocks {
		b.Errorf(inner.Range, "Unknown block", "simload_set sends nothing, and has no %s block.", inner.Type)
	}
}

func expectFieldsOf(expect hcl.Expression, result []schema.Field) program.ExpectFields {
	fields := program.ExpectFields{All: argjson.FieldNames(result)}
	for _, t := range expect.Variables() {
		if name, ok := syntax.NameAt(t, 1); ok && t.RootName() == "result" {
			fields.Read = append(fields.Read, name)
		}
	}
	return fields
}

// compileMock compiles an action's mock block. scope does not allow `result` yet.
func (b *binding) compileMock(a *program.Action, block *hclspec.Block, op *schema.Operation, scope expr.Scope) {
	for _, mock := range block.Nested("mock") {
		scope := decode.Subscope(scope, "mock")
		a.Mock = program.Mock{
			Latency:     b.Argument(mock, "latency", scope, rule.NotTooLong(rule.Duration)),
			Result:      b.Argument(mock, "result", scope, rule.Object),
			FailPercent: b.Argument(mock, "fail_percent", scope, rule.Between(0, 100)),
			Messages:    b.Argument(mock, "messages", scope, rule.Objects),
			Every:       b.Argument(mock, "every", scope, rule.NotTooLong(rule.PositiveDuration)),
		}
		if len(block.Nested("on_message")) == 0 {
			b.RejectArguments(mock, "Missing block",
				"%s is for a stream, and this action has no on_message to take its messages.", "messages", "every")
		}
		if a.Mock.Result != nil && len(op.Result) > 0 {
			b.checkMockResult(mock.Expr("result"), block.Labels[0], op.Result)
			a.Mock.ActionType = block.Labels[0]
			a.Mock.MayHaveErrorStatus = block.Labels[0] == "http_request" && b.mayHaveErrorStatus(mock.Expr("result"))
		}
	}
}

func (c *compiler) checkMockResult(e hcl.Expression, actionType string, fields []schema.Field) {
	names := argjson.FieldNames(fields)
	entries, _ := c.SplitObject(e)
	for _, entry := range entries {
		if !slices.Contains(names, entry.Name) {
			c.Errorf(entry.Range, "Unknown result name", "The result of %s has nothing named %q.%s", actionType, entry.Name,
				suggest.Hint(entry.Name, names))
		}
	}
}

// mayHaveErrorStatus reports whether a mock's result may have an HTTP status of 400 or more.
func (c *compiler) mayHaveErrorStatus(result hcl.Expression) bool {
	entries, ok := c.SplitObject(result)
	return !ok || slices.ContainsFunc(entries, func(entry decode.Entry) bool {
		if entry.Name != "status" {
			return false
		}
		status, ok := c.Fold(entry.Value)
		status, _ = status.Unmark()
		return !ok || status.IsNull() || status.Type() != cty.Number || status.LessThan(cty.NumberIntVal(400)).False()
	})
}

// messageExtras are the fields that the engine adds to each message.
var messageExtras = []schema.Field{
	{Name: "index", Type: schema.Type{Kind: schema.Int}},
	{Name: "elapsed_ms", Type: schema.Type{Kind: schema.Number}},
}

// compileStream compiles the on_message block, and rejects impatience on a stream.
func (b *binding) compileStream(a *program.Action, block *hclspec.Block, op *schema.Operation, scope expr.Scope) {
	for _, inner := range block.Nested("on_message") {
		if !op.Streams {
			b.Errorf(inner.Range, "Action does not stream", "%s gives one result and no messages. "+
				"Remove on_message, and read the result in the action's own set.", block.Labels[0])
			return
		}
		a.OnMessage = b.compileOnMessage(inner, block, slices.Concat(op.Message, messageExtras),
			decode.Subscope(scope, "on_message"))
	}
	if a.OnMessage != nil || a.HeldOpen && op.Streams {
		for _, impatience := range block.Nested("impatience") {
			b.Errorf(impatience.Range, "Impatience on a stream", "%s is a stream, whose messages would come twice if it were "+
				"sent again while open. Remove impatience; timeout and retry do apply.", block.Address())
		}
	}
}

func (b *binding) compileOnMessage(block, action *hclspec.Block, fields []schema.Field,
	scope expr.Scope) *program.OnMessage {
	scope.Result = fields
	m := &program.OnMessage{
		When:          b.Argument(block, "when", scope, rule.Bool),
		Until:         b.Argument(block, "until", scope, rule.Bool),
		Effects:       b.compileEffects(block, action, scope),
		MessageFields: fields,
	}
	m.Reads = slices.DeleteFunc(unionOfReads(m.Expressions()), func(path []string) bool {
		return len(path) > 0 && argjson.FieldNamed(messageExtras, path[0]) != nil
	})
	return m
}

// checkStreams reports an action that a background block holds open, if it is known not to stream.
func (c *compiler) checkStreams(action *hclspec.Block, at hcl.Range) {
	if action.Labels[0] != hclspec.SetAction {
		op := c.findOperation(action)
		if op == nil || op.Streams {
			return
		}
	}
	c.Errorf(at, "Action does not stream", `Without every, a background block holds its last action open, and %s does `+
		`not stream. To repeat it, add every, such as every = "3s".`, action.Address())
}
