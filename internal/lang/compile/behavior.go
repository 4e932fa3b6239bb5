package compile

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

// clientOf returns the client that a behavior names, or nil. It returns false
// if an error hides the answer.
func (c *compiler) clientOf(behavior *hclspec.Block) (*hclspec.Block, bool) {
	e := behavior.Expr("client")
	if e == nil {
		return nil, !behavior.Incomplete
	}
	_, name, ok := c.Reference(e, "client")
	if !ok {
		return nil, false
	}
	client := c.FindBlock("client", name, e.Range())
	if c.IsShared(client) {
		c.Errorf(e.Range(), "Behavior on a shared client",
			"%s is shared, so it runs only its own on_start, background and on_stop. Give this behavior another client, and read client.%s.state.NAME from there.", client.Address(), name)
		return nil, false
	}
	return client, client != nil
}

func (b *binding) behavior(block *hclspec.Block) *program.Behavior {
	if done := b.behaviors[block]; done != nil {
		return done
	}
	behavior := &program.Behavior{Name: block.Name(), Depth: 1}
	b.behaviors[block], b.bound[block] = behavior, true
	b.calling = append(b.calling, block.Name())
	defer func() { b.calling = b.calling[:len(b.calling)-1] }()

	g := &stepCompiler{binding: b, source: block, steps: map[string]*program.Step{}, sources: map[*program.Step]*hclspec.Block{}, complete: !block.Incomplete}
	for _, source := range block.Nested("step") {
		step := &program.Step{Name: source.Name()}
		g.steps[step.Name], g.sources[step] = step, source
		behavior.Steps = append(behavior.Steps, step)
	}
	if len(behavior.Steps) == 0 && !block.Incomplete {
		b.Errorf(block.Range, "Behavior has no steps", `Give %s a step, such as step "first" { do = [action.NAME] }.`, block.Address())
	}
	for _, step := range behavior.Steps {
		g.compileStep(step)
		for _, item := range step.Do {
			if item.Behavior != nil {
				behavior.Depth = max(behavior.Depth, 1+item.Behavior.Depth)
			}
		}
	}
	behavior.NumberExits()
	g.checkLoops(behavior.Steps)
	g.checkReach(behavior.Steps)
	return behavior
}

// stepCompiler compiles the steps of one behavior.
type stepCompiler struct {
	*binding
	source  *hclspec.Block
	steps   map[string]*program.Step
	sources map[*program.Step]*hclspec.Block
	// complete says that no step or link between steps was lost to an error.
	complete bool
}

func (g *stepCompiler) compileStep(step *program.Step) {
	source, before := g.sources[step], g.ErrorCount
	scope := g.scopeAt(g.source.Address() + "." + source.Address())
	items, ok := g.doEntries("do", source.Expr("do"), []string{"action", "behavior"}, false)
	step.Do = items
	step.OnFailure = g.link(source, "on_failure")
	step.Think = g.Argument(source, "think", scope, rule.Duration)
	step.Fail = g.Argument(source, "fail", scope, rule.String)
	if step.Fail != nil {
		step.FailParts = g.secrets.ReasonParts(source.Expr("fail"), decode.Subscope(scope, "fail"))
	}
	step.Next = g.link(source, "next")
	for _, wait := range source.Nested("wait") {
		step.Wait = g.wait(wait, decode.Subscope(scope, "wait"))
	}
	g.branches(step, scope)
	if fail := source.Arguments["fail"]; fail != nil && (source.Expr("next") != nil || len(step.Branches) > 0) {
		g.Errorf(fail.NameRange, "Conflicting arguments",
			"fail ends the session, so this step cannot also have next or a branch. Move fail to a step of its own.")
	}
	g.instant[step] = ok && g.ErrorCount == before && !source.Incomplete && !g.takesTime(step)
}

// link resolves an argument that names a step; it is nil if not written.
func (g *stepCompiler) link(block *hclspec.Block, name string) *program.Step {
	g.complete = g.complete && !block.Incomplete
	e := block.Expr(name)
	if e == nil {
		return nil
	}
	_, target, ok := g.Reference(e, "step")
	step := g.steps[target]
	if ok && step == nil && !g.source.Incomplete {
		g.Errorf(e.Range(), "Unknown step", "%s has no step named %q.%s", g.source.Address(), target, suggest.HintFromKeys(target, g.steps))
	}
	g.complete = g.complete && step != nil
	return step
}

func (g *stepCompiler) wait(block *hclspec.Block, scope expr.Scope) *program.Wait {
	if attr := block.Arguments["on_timeout"]; attr != nil && block.Expr("timeout") == nil && !block.Incomplete {
		g.Errorf(attr.NameRange, "Missing argument", `on_timeout needs a timeout beside it, such as timeout = "30s".`)
	}
	return &program.Wait{
		Until:     g.Argument(block, "until", scope, rule.Bool),
		Timeout:   g.Argument(block, "timeout", scope, rule.PositiveDuration),
		OnTimeout: g.link(block, "on_timeout"),
	}
}

func (g *stepCompiler) branches(step *program.Step, scope expr.Scope) {
	const all = 100 + program.PercentSlack
	total := 0.0
	for i, block := range g.sources[step].Nested("branch") {
		scope := decode.Subscope(scope, decode.Indexed("branch", i))
		branch := program.Branch{
			When:    g.Argument(block, "when", scope, rule.Bool),
			Percent: g.Argument(block, "percent", scope, rule.Between(0, 100)),
			To:      g.link(block, "to"),
		}
		step.Branches = append(step.Branches, branch)
		if branch.Percent == nil || block.Expr("when") != nil || block.Incomplete || total > all {
			continue
		}
		v, _ := branch.Percent.Constant()
		if percent, err := v.AsFloat(); err == nil {
			total += percent
		}
		if total > all {
			g.Errorf(block.Expr("percent").Range(), "Branches exceed 100 percent",
				"Each percent is a slice of one draw, and with this one the slices of step.%s come to more than 100.", step.Name)
		}
	}
}

// doEntries compiles a do list, and returns false if some of it was left out.
// With hold, its last entry is a stream that stays open.
func (b *binding) doEntries(name string, e hcl.Expression, kinds []string, hold bool) ([]program.DoEntry, bool) {
	if e == nil {
		return nil, true
	}
	elements, diags := hcl.ExprList(syntax.Unwrap(e))
	if diags.HasErrors() {
		b.Errorf(e.Range(), "Invalid value", "%s is a list, written out in brackets: %[1]s = [action.NAME].", name)
		return nil, false
	}
	var items []program.DoEntry
	complete := true
	for i, element := range elements {
		item, ok := b.doEntry(element, kinds, hold && i == len(elements)-1)
		if item.Behavior != nil || len(item.Actions) > 0 {
			items = append(items, item)
		}
		complete = complete && ok
	}
	return items, complete
}

func (b *binding) doEntry(e hcl.Expression, kinds []string, held bool) (program.DoEntry, bool) {
	together, diags := hcl.ExprList(e)
	if diags.HasErrors() {
		together = []hcl.Expression{e}
	} else {
		kinds = []string{"action"}
	}
	var item program.DoEntry
	complete := true
	for _, e := range together {
		var block *hclspec.Block
		if kind, name, ok := b.Reference(e, kinds...); ok {
			block = b.FindBlock(kind, name, e.Range())
		}
		switch {
		case block == nil:
			complete = false
		case block.Type == "action":
			if held && !b.mayStream(block) {
				b.Errorf(e.Range(), "Action does not stream", `Without every, a background block holds its last action open, and %s does not stream. To repeat it, add every, such as every = "3s".`, block.Address())
			}
			item.Actions = append(item.Actions, b.action(block, held))
		default:
			item.Behavior = b.bindCall(block, e.Range())
			complete = item.Behavior != nil
		}
	}
	return item, complete
}

// bindCall binds a behavior that a do list names, or returns nil.
func (b *binding) bindCall(block *hclspec.Block, at hcl.Range) *program.Behavior {
	if b.recursive[at] {
		return nil
	}
	if i := slices.Index(b.calling, block.Name()); i >= 0 {
		b.recursive[at] = true
		b.Errorf(at, "Behavior calls itself", "behavior.%s -> %s would never return. To repeat, point a step's next at an earlier step.",
			strings.Join(b.calling[i:], " -> behavior."), block.Address())
		return nil
	}
	client, known := b.clientOf(block)
	switch {
	case b.anyClient && client == nil, known && (client == nil || client == b.block):
		return b.bindCallee(b, block, at)
	case b.anyClient:
		return b.bindCallee(b.bind(b.in, client), block, at)
	case known && b.block == nil:
		b.Errorf(at, "Behavior of another client", "%s is for %s, but its caller has no client. Add client = %[2]s to the calling behavior.", block.Address(), client.Address())
	case known:
		b.Errorf(at, "Behavior of another client", "%s is for %s, so %s cannot call it.", block.Address(), client.Address(), b.block.Address())
	}
	return nil
}

// bindCallee binds a called behavior to its owner, or returns nil if the calls would nest too deeply.
// Only the first such call is reported, as a long chain passes the limit again and again.
func (b *binding) bindCallee(owner *binding, block *hclspec.Block, at hcl.Range) *program.Behavior {
	if len(b.calling) < limit.Nesting {
		if called := owner.behavior(block); len(b.calling)+called.Depth <= limit.Nesting {
			return called
		}
	}
	if b.tooDeep {
		b.ErrorCount++
		return nil
	}
	b.tooDeep = true
	b.Errorf(at, "Calls nested too deeply", "Behaviors may call each other %d levels deep, and this call takes behavior.%s past that. To run behaviors one after another, list them in one do.", limit.Nesting, b.calling[0])
	return nil
}
