package compile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

// What an action holds that is not its provider's.
var (
	actionArguments = []string{"provider", "for_each", "parallel", "when", "percent", "timeout", "take", "let", "expect", "set", "outcomes", "measures"}
	actionBlocks    = []string{"retry", "impatience", "on_message", "mock"}
)

const defaultTimeout = "30s"

// operation looks up the type of an action or defaults block. The operation is
// nil if there is none.
func (c *compiler) operation(block *hclspec.Block) *schema.Operation {
	name, kind, _ := strings.Cut(block.Labels[0], "_")
	s := c.Schemas[name]
	if s == nil {
		// A provider in use has been reported already; any other has no schema here.
		if !c.Config.Incomplete && !slices.ContainsFunc(c.blocksAndChecks(), func(b *hclspec.Block) bool {
			return impliedProvider(b) == name || b.Type == "provider" && b.Labels[0] == name
		}) {
			c.Errorf(block.LabelRanges[0], "Unknown action type", "No action is of the type %q.%s", block.Labels[0], suggest.Hint(block.Labels[0], c.actionTypes()))
		}
		return nil
	}
	op, ok := s.Actions[kind]
	if !ok {
		c.Errorf(block.LabelRanges[0], "Unknown action type", "The provider %q has no action of the type %q.%s",
			name, block.Labels[0], suggest.Hint(block.Labels[0], c.actionTypes()))
		return nil
	}
	op.Name = kind
	return &op
}

// selectProvider returns the provider block that an action or a check uses, or nil after an error.
func (c *compiler) selectProvider(action *hclspec.Block) *program.Provider {
	kind, e := decode.ProviderOf(action), action.Expr("provider")
	if e == nil || hcl.ExprAsKeyword(e) == kind {
		return c.providers[kind]
	}
	_, alias, ok := c.Reference(e, kind)
	if !ok || c.FindBlock("provider", kind+"."+alias, e.Range()) == nil {
		return nil
	}
	return c.providers[kind+"."+alias]
}

func (c *compiler) actionTypes() []string {
	types := []string{hclspec.SetAction}
	for name, s := range c.Schemas {
		for kind := range s.Actions {
			types = append(types, name+"_"+kind)
		}
	}
	return types
}

// actionUse is an action block, and whether a background holds it open.
type actionUse struct {
	block *hclspec.Block
	held  bool
}

func (b *binding) action(block *hclspec.Block, held bool) *program.Action {
	use := actionUse{block, held}
	if done := b.actions[use]; done != nil {
		return done
	}
	a := &program.Action{Name: block.Name(), Index: len(b.in.sim.Actions), HeldOpen: held}
	if !held {
		a.Timeout = expr.Literal(value.String(defaultTimeout))
	}
	b.actions[use], b.bound[block] = a, true
	b.in.sim.Actions = append(b.in.sim.Actions, a)

	scope := b.scopeAt(block.Address())
	scope.Allow |= expr.Environment
	scope = b.compileForEach(a, block, scope)
	a.When = b.Argument(block, "when", scope, rule.Bool)
	a.Percent = b.Argument(block, "percent", scope, rule.Between(0, 100))
	scope, ok := b.compileLet(a, block, scope)
	if block.Labels[0] == hclspec.SetAction {
		b.checkSetOnly(block)
	} else if op := b.operation(block); op != nil && ok {
		scope = b.compileCall(a, block, op, scope)
	} else {
		ok = false
	}
	if ok { // else the rest would be wrongly blamed for reading let or result
		b.scopes[a] = scope
		b.compileEffects(a, block, scope)
		b.checkTaken(a, scope.Let)
	}
	return a
}

// compileCall compiles what an action sends, and returns the scope that has its result.
func (b *binding) compileCall(a *program.Action, block *hclspec.Block, op *schema.Operation, scope expr.Scope) expr.Scope {
	a.Timeout = cmp.Or(b.Argument(block, "timeout", scope, rule.PositiveDuration), a.Timeout)
	a.Provider, a.Timings = b.selectProvider(block), op.Timings
	a.Args = b.arguments(op.Name, op.Args, b.argumentBlocks(block, scope), !b.anyClient && (b.block == nil || !b.block.Incomplete))
	if a.Provider != nil {
		// What is secret by derivation from state is marked later, and only in a simulation.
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

// compileLet returns the scope in which all of let can be read, and false if its
// names are not known.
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

// argumentBlocks returns what gives an action's provider its arguments, weakest first.
func (b *binding) argumentBlocks(action *hclspec.Block, scope expr.Scope) []argumentBlock {
	var bodies []argumentBlock
	if b.block != nil {
		for _, defaults := range b.block.Nested("defaults") {
			if defaults.Labels[0] == action.Labels[0] {
				bodies = append(bodies, argumentBlock{block: defaults, scope: b.defaultsScope(defaults)})
			}
		}
	}
	return append(bodies, argumentBlock{block: action, scope: scope, reserved: actionArguments, reservedBlocks: actionBlocks})
}

// compileEffects compiles what an action does with its result.
func (b *binding) compileEffects(a *program.Action, block *hclspec.Block, scope expr.Scope) {
	a.Effects = b.effects(block, scope)
	a.Reads = unionOfReads(a.ResultReaders())
}

// effects compiles the set, outcomes and measures of an action or its on_message.
func (b *binding) effects(block *hclspec.Block, scope expr.Scope) program.Effects {
	effects := program.Effects{Outcomes: b.figures("outcomes", block, scope), Measures: b.figures("measures", block, scope)}
	effects.Credentials = b.secrets.Credentials().Results[block]
	set, _ := b.Entries(block, "set", scope)
	for _, e := range set {
		effects.Set = append(effects.Set, program.StateUpdate{Slot: b.stateSlot(e), Value: b.CheckedExpr("set."+e.Name, e.Value, scope, nil)})
	}
	return effects
}

// figures compiles an action's outcomes or measures.
func (b *binding) figures(name string, block *hclspec.Block, scope expr.Scope) (figures []program.NamedExpr) {
	entries, _ := b.Entries(block, name, scope)
	for _, e := range entries {
		figures = append(figures, program.NamedExpr{Name: e.Name, Value: b.CheckedExpr(name+"."+e.Name, e.Value, scope, rule.OrNull(rule.Number))})
	}
	return figures
}

func (b *binding) stateSlot(e decode.Entry) int {
	slot := slices.Index(b.base.State, e.Name)
	switch {
	case slot >= 0, b.base.AnyState:
	case b.block == nil:
		b.Errorf(e.Range, "Unknown state name",
			"There is no state to set, since this action runs without a client. Declare %q in a client block's state, and name that client in the behavior.", e.Name)
	default:
		b.Errorf(e.Range, "Unknown state name", "%s declares no state named %q.%s", b.block.Address(), e.Name, suggest.Hint(e.Name, b.base.State))
	}
	return slot
}

// unionOfReads returns the paths that are read, sorted, less those inside another.
func unionOfReads(readers []*expr.Expr) [][]string {
	var all, union [][]string
	for _, x := range readers {
		if x != nil {
			all = append(all, x.Reads()...)
		}
	}
	slices.SortFunc(all, slices.Compare)
	for _, path := range all {
		if n := len(union); n == 0 || !hasPrefix(path, union[n-1]) {
			union = append(union, path)
		}
	}
	return union
}

func hasPrefix(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}
