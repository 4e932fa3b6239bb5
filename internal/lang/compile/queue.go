package compile

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// compileQueues compiles every queue, and returns them sorted by name.
func (c *compiler) compileQueues() (queues []*program.Queue) {
	for _, b := range c.BlocksOfType("queue") {
		q := &program.Queue{
			Name:        b.Name(),
			Capacity:    int(c.CountOr(b, "capacity", program.MaxQueueCapacity, program.DefaultQueueCapacity)),
			Credentials: c.secrets.Credentials().Queues[b.Name()], ReplyContent: c.secrets.QueueReplyContent(b.Name()),
		}
		c.queues[q.Name] = q
		queues = append(queues, q)
	}
	return queues
}

// queueNamed returns the queue that an action uses. After an error it returns a placeholder without a name.
func (b *binding) queueNamed(name string, at hcl.Range, action *hclspec.Block) *program.Queue {
	const remedy = "Give it an action without put and take."
	switch {
	case b.IsShared(b.block):
		b.Errorf(at, "Not available here", "%s runs %s, and a shared client cannot use a queue, since each agent runs "+
			"a copy of it. Run the action in a population, which may have one client.", b.block.Address(), action.Address())
	case b.simCtx.checkedPool != "":
		b.Errorf(at, "Not available here", "A check of %s runs %s, and checks cannot use a queue. %s",
			b.simCtx.checkedPool, action.Address(), remedy)
	case b.isProbe:
		b.Errorf(at, "Not available here", "A guardrail sends %s as its probe, and a probe cannot use a queue. %s",
			action.Address(), remedy)
	}
	if b.FindBlock("queue", name, at) == nil {
		return &program.Queue{}
	}
	return b.queues[name]
}

// compileTakeValues gives the next slots of `let` to the entries of `take` that name queues.
func (b *binding) compileTakeValues(a *program.Action, action *hclspec.Block, entries []decode.Entry,
	scope expr.Scope) expr.Scope {
	for _, entry := range entries {
		name, _ := b.QueueName("take", entry)
		q := b.queueNamed(name, entry.Value.Range(), action)
		a.TakeValues, scope.Let = append(a.TakeValues, q), append(scope.Let, entry.Name)
		b.noteQueueUse(queueUse{q, "take"}, entry.Value.Range())
	}
	return scope
}

// compilePuts compiles the `put` of block, which is the action or its on_message.
func (b *binding) compilePuts(block, action *hclspec.Block, scope expr.Scope) (puts []program.Put) {
	if b.PutExpr(block) == nil {
		return nil
	}
	entries, known := b.Entries(block, "put", scope)
	b.hasUnknownPuts = b.hasUnknownPuts || !known
	for _, entry := range entries {
		name, _ := b.QueueName("put", entry)
		q := b.queueNamed(name, entry.Range, action)
		x := b.CheckedExpr("put."+entry.Name, entry.Value, scope, program.CheckQueuedValue)
		puts = append(puts, program.Put{Queue: q, Value: x, MayBeNull: mayBeNull(entry.Value, action)})
		b.noteQueueUse(queueUse{q, "put"}, entry.Range)
	}
	return puts
}

// mayBeNull reports whether an expression of an action is written to give null at times. It cannot tell that of a
// reply or of state, and assumes it of a user's function.
func mayBeNull(e hcl.Expression, action *hclspec.Block) bool {
	switch e := syntax.Unwrap(e).(type) {
	case *hclsyntax.LiteralValueExpr:
		return e.Val.IsNull()
	case *hclsyntax.ConditionalExpr:
		return mayBeNull(e.TrueResult, action) || mayBeNull(e.FalseResult, action)
	case *hclsyntax.FunctionCallExpr:
		isNull := func(arg hclsyntax.Expression) bool { return mayBeNull(arg, action) }
		return strings.Contains(e.Name, "::") || slices.ContainsFunc(e.Args, isNull)
	case *hclsyntax.ScopeTraversalExpr:
		name, _ := syntax.NameAt(e.Traversal, 1)
		if e.Traversal.RootName() != "let" || action == nil || action.Expr("let") == nil {
			return false
		}
		lets, _ := hcl.ExprMap(action.Expr("let"))
		return slices.ContainsFunc(lets, func(let hcl.KeyValuePair) bool {
			return hcl.ExprAsKeyword(let.Key) == name && mayBeNull(let.Value, nil)
		})
	}
	return false
}

// queueUse is a queue with the argument, "put" or "take", that names it.
type queueUse struct {
	queue    *program.Queue
	argument string
}

// noteQueueUse records the first place of a use.
func (c *compiler) noteQueueUse(use queueUse, at hcl.Range) {
	if _, seen := c.queueUses[use]; !seen {
		c.queueUses[use] = at
	}
}

// checkQueues reports each queue that is only taken from, or only put to. It must be called once every action has been
// compiled. Only the simulations count, if they use the queue and are all known.
func (c *compiler) checkQueues(p *program.Program) {
	if c.ErrorCount > 0 || c.Config.Incomplete || c.hasUnknownPuts {
		return
	}
	var actions []*program.Action
	for _, sim := range p.Simulations {
		actions = append(actions, sim.Actions...)
	}
	inSimulations := program.QueuesUsedBy(actions)
	for _, q := range p.Queues {
		putAt, puts := c.queueUses[queueUse{q, "put"}]
		takeAt, takes := c.queueUses[queueUse{q, "take"}]
		nobody := "no action"
		i := slices.IndexFunc(inSimulations, func(use program.QueueUse) bool { return use.Queue == q })
		if i >= 0 && puts && takes && !c.hasUnknownLoad {
			puts, takes, nobody = inSimulations[i].Puts, inSimulations[i].Takes, "no simulation runs an action that"
		}
		switch {
		case takes && !puts:
			c.Errorf(takeAt, "Queue is never filled", "This takes from queue.%s, and %s puts to it, so its clients would "+
				"wait for ever. Run an action with put = { %[1]s = VALUE }.", q.Name, nobody)
		case puts && !takes:
			c.Warnf(putAt, "Queue is never emptied", "This puts to queue.%s, and %s takes from it, so a run fails once it "+
				"has put %[3]d values. Run an action with take = { NAME = queue.%[1]s }.", q.Name, nobody, q.Capacity)
		}
	}
}

// describeQueues describes a simulation's queues for plans: the capacity of each, and the populations that use it.
func (c *compiler) describeQueues(sim *program.Simulation) (definitions []program.Definition) {
	putters, takers := map[string][]string{}, map[string][]string{}
	for _, p := range sim.Populations {
		for _, use := range p.Queues {
			if use.Puts {
				putters[use.Name] = append(putters[use.Name], p.Name)
			}
			if use.Takes {
				takers[use.Name] = append(takers[use.Name], p.Name)
			}
		}
	}
	for _, q := range sim.Queues {
		settings := []program.Setting{program.NewSetting("capacity", termfmt.Count(int64(q.Capacity)))}
		if q.Puts {
			settings = append(settings, program.NewSetting("put by", strings.Join(putters[q.Name], ", ")))
		}
		if q.Takes {
			settings = append(settings, program.NewSetting("taken by", strings.Join(takers[q.Name], ", ")))
		}
		if b := c.Blocks["queue"][q.Name]; b != nil { // it is nil after an error
			settings = append(settings, c.describeRest("", b)...)
		}
		definitions = append(definitions, program.Definition{Address: "queue." + q.Name, Settings: settings})
	}
	return definitions
}

// queues returns the queues that the actions of r use.
func (r reachable) queues() []program.QueueUse {
	return program.QueuesUsedBy(slices.Collect(maps.Values(r.actions)))
}
