package compile

import (
	"cmp"
	"slices"

	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// What may be read as a client is born, and for the rest of its life.
const (
	atBirth      = expr.Param | expr.Self | expr.Random | expr.Clock | expr.Shared
	whileRunning = atBirth | expr.State
)

// target is the simulation that blocks are being bound to.
type target struct {
	sim *program.Simulation
	// anyParam stands for params whose names are not known.
	anyParam bool
	// checkedPool is the address of the pool whose checks are being bound, if any.
	checkedPool string
	// test is the address of the test that sim stands for, if any.
	test string
	// clients has the key nil for the client of behaviors that name none.
	clients map[*hclspec.Block]*binding
	// shared describes sim.Shared, and starting names the shared clients being compiled.
	shared   []expr.SharedClient
	starting []string
}

// enter makes sim the simulation that blocks are bound to.
func (c *compiler) enter(sim *program.Simulation) *target {
	c.current = &target{sim: sim, clients: map[*hclspec.Block]*binding{}}
	return c.current
}

// binding compiles behaviors and actions for one client in one simulation.
type binding struct {
	*compiler
	in *target
	// block is nil if no client is named.
	block  *hclspec.Block
	client *program.Client
	// anyClient stands for a client that is not known, and so may have any state
	// and any defaults.
	anyClient bool
	base      expr.Scope
	behaviors map[*hclspec.Block]*program.Behavior
	actions   map[actionUse]*program.Action
	// pools are those that the client's item may come from.
	pools []*program.Pool
	// scopes holds the names that each action can read.
	scopes map[*program.Action]expr.Scope
	// calling holds the behaviors being compiled, outermost first.
	calling []string
	// instant marks the steps that neither act nor let time pass.
	instant map[*program.Step]bool
}

func (c *compiler) newBinding(in *target, block *hclspec.Block) *binding {
	b := &binding{
		compiler: c, in: in, block: block, client: &program.Client{}, base: c.Scope("", whileRunning),
		behaviors: map[*hclspec.Block]*program.Behavior{}, actions: map[actionUse]*program.Action{}, instant: map[*program.Step]bool{},
		scopes: map[*program.Action]expr.Scope{},
	}
	b.base.Params, b.base.AnyParam = in.sim.ParamNames, in.anyParam
	if in.sim.Name != "" {
		b.base.Simulation = cmp.Or(in.test, "simulation."+in.sim.Name)
	}
	return b
}

func (c *compiler) bindAnyClient(in *target) *binding {
	b := c.newBinding(in, nil)
	b.anyClient, b.base.AnyState = true, true
	return b
}

// bind returns the one binding of a client block, which may be nil, in a simulation.
func (c *compiler) bind(in *target, block *hclspec.Block) *binding {
	if b := in.clients[block]; b != nil {
		return b
	}
	b := c.newBinding(in, block)
	in.clients[block] = b
	c.bound[block] = true
	if c.IsShared(block) {
		b.compileShared()
	} else if block != nil {
		b.compileClient("action", "behavior")
	}
	return b
}

// scopeAt returns the client's scope, for the expressions of one block.
func (b *binding) scopeAt(name string) expr.Scope {
	s := b.base
	s.Address = name
	return s
}

// compileNameAndState compiles what a client is, as against what it runs.
func (b *binding) compileNameAndState() {
	b.client.Name, b.base.Client = b.block.Name(), b.block.Address()
	b.compileState()
	b.declareSensitive()
}

// compileClient lets on_start and on_stop name the given kinds of block.
func (b *binding) compileClient(kinds ...string) {
	b.compileNameAndState()
	for _, defaults := range b.block.Nested("defaults") {
		// Checked alone too, since no action may take them or all may replace them.
		if op := b.operation(defaults); op != nil {
			b.arguments(op.Name, op.Args, []argumentBlock{{block: defaults, scope: b.defaultsScope(defaults)}}, false)
		}
	}
	b.client.OnStart = b.doList(b.block, "on_start", kinds...)
	b.client.OnStop = b.doList(b.block, "on_stop", kinds...)
	for _, block := range b.block.Nested("background") {
		b.client.Backgrounds = append(b.client.Backgrounds, b.background(block))
	}
	b.compileInvariants()
}

func (b *binding) compileState() {
	scope := b.scopeAt(b.block.Address())
	scope.Allow &= atBirth
	state := b.block.Expr("state")
	entries, ok := b.ObjectEntries("state", state, scope)
	slices.SortFunc(entries, func(x, y decode.Entry) int { return cmp.Compare(x.Name, y.Name) })
	for _, e := range entries {
		b.client.StateNames = append(b.client.StateNames, e.Name)
		b.client.Initial = append(b.client.Initial, b.CheckedExpr("state."+e.Name, e.Value, scope, nil))
	}
	b.base.State, b.base.AnyState = b.client.StateNames, !ok || state == nil && b.block.Incomplete
}

func (b *binding) defaultsScope(defaults *hclspec.Block) expr.Scope {
	s := b.scopeAt(b.block.Address() + "." + defaults.Address())
	s.Allow |= expr.Environment
	return s
}

// doList wraps a do list as a nameless behavior; it is nil for an empty list.
func (b *binding) doList(block *hclspec.Block, name string, kinds ...string) *program.Behavior {
	items, ok := b.doEntries(name, block.Expr(name), kinds, false)
	if ok && len(items) == 0 {
		return nil
	}
	return oneStep(items...)
}

func oneStep(items ...program.DoEntry) *program.Behavior {
	return &program.Behavior{Steps: []*program.Step{{Do: items}}}
}
