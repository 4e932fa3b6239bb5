package compile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/secretflow"
	"github.com/simload/simload/internal/state"
)

// What an expression may read in a client's initial state, and at any later time.
const (
	usesAtStart   = expr.Param | expr.Self | expr.Random | expr.Clock | expr.Shared
	usesInSession = usesAtStart | expr.State
)

// simulationContext holds what has been compiled so far for one simulation, one test, or the checks of one pool.
type simulationContext struct {
	sim *program.Simulation
	// anyParam allows any param to be read, because their names are not known.
	anyParam bool
	// checkedPool is the address of the pool whose checks sim runs, if any.
	checkedPool string
	// test is the address of the test that sim runs, if any.
	test string
	// clients is keyed by client block, by nil for behaviors without a client, and by guardrail block for a probe.
	clients map[*hclspec.Block]*binding
	// shared has the names of sim.Shared and their state. sharedInProgress names the shared clients being compiled.
	shared           []expr.SharedClient
	sharedInProgress []string
}

// enter makes sim the simulation that blocks are compiled for.
func (c *compiler) enter(sim *program.Simulation) *simulationContext {
	c.current = &simulationContext{sim: sim, clients: map[*hclspec.Block]*binding{}}
	return c.current
}

// binding compiles behaviors and actions for one client in one simulation. To bind a block is to compile it that way.
type binding struct {
	*compiler
	simCtx *simulationContext
	// block is the client block, or nil for behaviors that name no client.
	block  *hclspec.Block
	client *program.Client
	// guest is set while a module's behavior is compiled for another client than the one that it names, if that one has
	// defaults. It is the client that it names, whose defaults its actions keep.
	guest *hclspec.Block
	// anyClient is set if the client is not known, and so may have any state and any defaults.
	anyClient bool
	// isProbe is set for the client of a guardrail's probe.
	isProbe bool
	// baseScope is the scope of the client's expressions.
	baseScope expr.Scope
	behaviors map[behaviorUse]*program.Behavior
	actions   map[actionUse]*program.Action
	// pools are the pools that self.item may come from.
	pools []*program.Pool
	// scopes holds the names that each action can read.
	scopes map[*program.Action]expr.Scope
	// calling holds the behaviors being compiled, outermost first.
	calling []string
	// instant marks the steps that neither run an action nor let time pass.
	instant map[*program.Step]bool
}

func (c *compiler) newBinding(simCtx *simulationContext, block *hclspec.Block) *binding {
	b := &binding{
		compiler: c, simCtx: simCtx, block: block, client: &program.Client{}, baseScope: c.Scope("", usesInSession),
		behaviors: map[behaviorUse]*program.Behavior{}, actions: map[actionUse]*program.Action{},
		scopes: map[*program.Action]expr.Scope{}, instant: map[*program.Step]bool{},
	}
	b.baseScope.Params, b.baseScope.AnyParam = simCtx.sim.ParamNames, simCtx.anyParam
	if simCtx.sim.Name != "" {
		b.baseScope.Simulation = cmp.Or(simCtx.test, "simulation."+simCtx.sim.Name)
	}
	return b
}

func (c *compiler) bindAnyClient(simCtx *simulationContext) *binding {
	b := c.newBinding(simCtx, nil)
	b.anyClient, b.baseScope.AnyState = true, true
	return b
}

// bind returns the binding of a client block in a simulation, and compiles the client on first use. block may be nil.
func (c *compiler) bind(simCtx *simulationContext, block *hclspec.Block) *binding {
	if b := simCtx.clients[block]; b != nil {
		return b
	}
	b := c.newBinding(simCtx, block)
	simCtx.clients[block] = b
	c.bound[block] = true
	if c.IsShared(block) {
		b.compileShared()
	} else if block != nil {
		b.compileClient("action", "behavior")
	}
	return b
}

func (b *binding) scopeAt(name string) expr.Scope {
	s := b.baseScope
	s.Address = name
	return s
}

func (b *binding) compileNameAndState() {
	b.client.Name, b.client.SeedName, b.baseScope.Client = b.block.Name(), b.block.SeedName(), b.block.Address()
	b.compileState()
	b.declareSensitive()
}

// compileClient compiles the whole client. on_start and on_stop may name blocks of the given types.
func (b *binding) compileClient(blockTypes ...string) {
	b.compileNameAndState()
	for _, defaults := range b.block.Nested("defaults") {
		// Check the defaults on their own too, since they may be unused, or overridden by every action.
		if op := b.findOperation(defaults); op != nil {
			alone := argumentBlock{block: defaults, scope: b.defaultsScope(b.block, defaults)}
			b.compileArguments(op.Name, op.Args, []argumentBlock{alone}, false)
		}
	}
	b.client.OnStart = b.compileDoList(b.block, "on_start", blockTypes...)
	b.client.OnStop = b.compileDoList(b.block, "on_stop", blockTypes...)
	for _, block := range b.block.Nested("background") {
		b.client.Backgrounds = append(b.client.Backgrounds, b.compileBackground(block))
	}
	b.compileInvariants()
}

func (b *binding) compileState() {
	scope := b.scopeAt(b.block.SeedAddress())
	scope.Allow &= usesAtStart
	entries, ok := b.Entries(b.block, "state", scope)
	slices.SortFunc(entries, func(x, y decode.Entry) int { return cmp.Compare(x.Name, y.Name) })
	for _, e := range entries {
		b.client.StateNames = append(b.client.StateNames, e.Name)
		b.client.Initial = append(b.client.Initial, b.CheckedExpr("state."+e.Name, e.Value, scope, nil))
	}
	b.baseScope.State = b.client.StateNames
	b.baseScope.AnyState = !ok || b.block.Expr("state") == nil && b.block.Incomplete
}

func (b *binding) defaultsScope(client, defaults *hclspec.Block) expr.Scope {
	s := b.scopeAt(client.SeedAddress() + "." + defaults.Address())
	s.Allow |= expr.Environment
	return s
}

// compileDoList compiles a list such as on_start as an unnamed behavior. It returns nil for an empty list.
func (b *binding) compileDoList(block *hclspec.Block, name string, blockTypes ...string) *program.Behavior {
	entries, ok := b.compileDoEntries(name, block.Expr(name), blockTypes, false)
	if ok && len(entries) == 0 {
		return nil
	}
	return oneStep(entries...)
}

func oneStep(entries ...program.DoEntry) *program.Behavior {
	return &program.Behavior{Steps: []*program.Step{{Do: entries}}}
}

func oneAction(a *program.Action) *program.Behavior {
	return oneStep(program.DoEntry{Actions: []*program.Action{a}})
}

// compileBackground compiles a background block, which polls, or without `every`, holds a stream open.
func (b *binding) compileBackground(block *hclspec.Block) *program.Background {
	every, do := block.Expr("every"), block.Expr("do")
	entries, ok := b.compileDoEntries("do", do, []string{"action"}, every == nil && !block.Incomplete)
	if do != nil && ok && len(entries) == 0 {
		b.Errorf(do.Range(), "Nothing to do", "A background block needs at least one action.")
	}
	return &program.Background{
		Name:  block.Name(),
		Every: b.CheckedExpr("every", every, b.scopeAt(b.block.SeedAddress()+"."+block.Address()), rule.PositiveDuration),
		Do:    oneStep(entries...),
	}
}

// bindShared compiles the shared clients that e reads, adds them to s, and reports whether all can be read. It also
// rejects a read of `param` in a shared client or a pool's check.
func (c *compiler) bindShared(e hcl.Expression, s *expr.Scope) bool {
	ready := true
	for _, t := range e.Variables() {
		if s.Allow&expr.Param == 0 && t.RootName() == "param" {
			if simCtx := c.current; simCtx.checkedPool != "" && len(simCtx.sharedInProgress) == 0 {
				c.Errorf(t.SourceRange(), "Not available here", "The checks of %s use this, and they run outside any simulation, "+
					"so it cannot read params. Use a variable.", simCtx.checkedPool)
			} else {
				c.Errorf(t.SourceRange(), "Not available here",
					"%s is shared between simulations, so it cannot read one's params. Use a variable.", s.Client)
			}
			ready = false
		}
		if name, ok := syntax.NameAt(t, 1); ok && t.RootName() == "client" {
			readable := c.readShared(name, t.SourceRange())
			ready = ready && readable
		}
	}
	s.Shared = c.current.shared
	return ready
}

// readShared compiles the shared client with that name if necessary, and reports whether its state can be read.
func (c *compiler) readShared(name string, at hcl.Range) bool {
	simCtx, block := c.current, c.Blocks["client"][name]
	switch i := slices.Index(simCtx.sharedInProgress, name); {
	case block == nil && c.Config.Incomplete:
	case block == nil:
		c.Errorf(at, "Unknown shared client", "There is no shared client named %q.%s", name,
			suggest.Hint(name, c.SharedNames()))
	case !c.MayBeShared(block):
		c.Errorf(at, "Client is not shared",
			"Only a client with shared = true can be read by others. A client reads its own state as state.NAME.")
	case i >= 0:
		c.Errorf(at, "Cycle of shared clients", "A shared client starts after those that it reads, so client.%s -> "+
			"client.%s could never start. A client reads its own state as state.NAME.",
			strings.Join(simCtx.sharedInProgress[i:], " -> client."), name)
	case c.IsShared(block):
		return !c.bind(simCtx, block).baseScope.AnyState
	}
	return false
}

// compileShared compiles a shared client and adds it to the simulation, after the shared clients that it reads.
func (b *binding) compileShared() {
	simCtx := b.simCtx
	b.baseScope.Allow &^= expr.Param
	simCtx.sharedInProgress = append(simCtx.sharedInProgress, b.block.Name())
	b.compileClient("action")
	reason := b.block.Address() + " is shared, and leases nothing. Read a variable"
	b.checkItemUse(itemSource{reason: reason}, b.client, reachableFromClient(b.client))
	simCtx.sharedInProgress = simCtx.sharedInProgress[:len(simCtx.sharedInProgress)-1]
	simCtx.sim.Shared = append(simCtx.sim.Shared, b.client)
	simCtx.shared = append(simCtx.shared, expr.SharedClient{Name: b.client.Name, State: b.client.StateNames})
}

// declareSensitive marks the state names that are sent as credentials, and those that the client lists as sensitive.
func (b *binding) declareSensitive() {
	for _, name := range b.client.StateNames {
		paths := b.secrets.Credentials().State[name]
		isWhole := slices.ContainsFunc(paths, func(p program.Path) bool { return len(p) == 0 })
		b.client.Sensitive = append(b.client.Sensitive, isWhole)
		b.client.Credentials = append(b.client.Credentials, paths)
		b.client.ReplyContent = append(b.client.ReplyContent, b.secrets.StateReplyContent()[name])
		b.sensitiveNames[name] = b.sensitiveNames[name] || isWhole
	}
	for _, listed := range b.SensitiveNames(b.block, b.isStateName, `a list of state names, such as ["token"]`) {
		if slot := slices.Index(b.client.StateNames, listed.Name); slot >= 0 {
			b.client.Sensitive[slot], b.sensitiveNames[listed.Name] = true, true
		}
	}
}

func (b *binding) isStateName(v value.Value) error {
	name, err := v.AsString()
	if err == nil && !b.baseScope.AnyState && !slices.Contains(b.client.StateNames, name) {
		return fmt.Errorf("%s declares no state named %q, only %q", b.block.Address(), name, b.client.StateNames)
	}
	return err
}

func (b *binding) compileInvariants() {
	for _, block := range b.block.Nested("invariant") {
		if kind, ok := b.invariantKind(block); ok {
			e, scope := block.Expr(string(kind)), b.scopeAt(b.block.SeedAddress()+"."+block.Address())
			scope.Allow = scope.Allow&^expr.Random | expr.Previous
			key := state.InvariantKey{Name: block.Name(), Client: b.client.Name, Kind: kind}
			b.client.Invariants = append(b.client.Invariants, &program.Invariant{
				Invariant: state.Invariant{InvariantKey: key, Condition: b.SourceText(e)},
				Expr:      b.CheckedExpr(string(kind), e, scope, rule.Bool),
				Reads:     secretflow.StatePaths(e, b.client.StateNames),
			})
		}
	}
}

func (b *binding) invariantKind(block *hclspec.Block) (state.InvariantKind, bool) {
	always, sometimes := block.Expr("always"), block.Expr("sometimes")
	switch {
	case always != nil && sometimes != nil:
		b.Errorf(sometimes.Range(), "Invariant has two conditions",
			"%s has both always and sometimes. Give each an invariant block of its own.", block.Address())
	case always != nil:
		return state.Always, true
	case sometimes != nil:
		return state.Sometimes, true
	case !block.Incomplete:
		b.Errorf(block.Range, "Invariant has no condition", "%s needs always, for what must be true after each set, or "+
			"sometimes, for what must be true at least once in a run.", block.Address())
	}
	return "", false
}
