package compile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

// clientOf returns the client block that a behavior or a population names, or nil. It returns false if an error hides
// the answer.
func (c *compiler) clientOf(behavior *hclspec.Block) (*hclspec.Block, bool) {
	e := behavior.Expr("client")
	if e == nil || c.IsNull(e) {
		return nil, !behavior.Incomplete
	}
	client := c.ReferencedBlock(e, "client")
	if c.IsShared(client) {
		c.Errorf(e.Range(), "Behavior on a shared client",
			"%s is shared, so it runs only its own on_start, background and on_stop. "+
				"Give this behavior another client, and read client.%s.state.NAME from there.", client.Address(), client.Name())
		return nil, false
	}
	return client, client != nil
}

// runsFor reports whether a behavior that names the client `named`, which may be nil, can run for a client. A module's
// behavior runs for any client from outside the module, and compiling it reports the state that is missing.
func runsFor(behavior, named, client *hclspec.Block) bool {
	return named == nil || named == client || behavior.Module != "" && client != nil && client.Module != behavior.Module
}

// behaviorUse is a behavior block, with binding.guest.
type behaviorUse struct{ block, guest *hclspec.Block }

// compileBehavior compiles a behavior block for this client, once.
func (b *binding) compileBehavior(block *hclspec.Block) *program.Behavior {
	if named, _ := b.clientOf(block); named != nil {
		defer func(outer *hclspec.Block) { b.guest = outer }(b.guest)
		b.guest = nil
		if named != b.block && len(named.Nested("defaults")) > 0 {
			b.guest = named
		}
	}
	use := behaviorUse{block, b.guest}
	if compiled := b.behaviors[use]; compiled != nil {
		return compiled
	}
	behavior := &program.Behavior{Name: block.Name(), LocalName: block.LocalName(), Depth: 1}
	b.behaviors[use] = behavior
	b.bound[block] = true
	b.calling = append(b.calling, block.Name())
	defer func() { b.calling = b.calling[:len(b.calling)-1] }()

	s := &stepCompiler{binding: b, source: block, complete: !block.Incomplete}
	s.steps, s.sources = map[string]*program.Step{}, map[*program.Step]*hclspec.Block{}
	for _, source := range block.Nested("step") {
		step := &program.Step{Name: source.Name()}
		s.steps[step.Name], s.sources[step] = step, source
		behavior.Steps = append(behavior.Steps, step)
	}
	if len(behavior.Steps) == 0 && !block.Incomplete {
		b.Errorf(block.Range, "Behavior has no steps", `Give %s a step, such as step "first" { do = [action.NAME] }.`,
			block.Address())
	}
	for _, step := range behavior.Steps {
		s.compileStep(step)
		for _, entry := range step.Do {
			if entry.Behavior != nil {
				behavior.Depth = max(behavior.Depth, 1+entry.Behavior.Depth)
			}
		}
	}
	behavior.NumberExits()
	s.checkLoops(behavior.Steps)
	s.checkReachable(behavior.Steps)
	return behavior
}

// stepCompiler compiles the steps of one behavior.
type stepCompiler struct {
	*binding
	source  *hclspec.Block
	steps   map[string]*program.Step
	sources map[*program.Step]*hclspec.Block
	// complete is true while no step, and no link between steps, has been dropped because of an error.
	complete bool
}

func (s *stepCompiler) compileStep(step *program.Step) {
	source, errorsBefore := s.sources[step], s.ErrorCount
	scope := s.scopeAt(s.source.SeedAddress() + "." + source.Address())
	entries, ok := s.compileDoEntries("do", source.Expr("do"), []string{"action", "behavior"}, false)
	step.Do = entries
	step.OnFailure = s.resolveLink(source, "on_failure")
	step.Think = s.Argument(source, "think", scope, rule.Duration)
	step.Fail = s.Argument(source, "fail", scope, rule.String)
	if step.Fail != nil {
		step.FailParts = s.secrets.ReasonParts(source.Expr("fail"), decode.Subscope(scope, "fail"))
	}
	step.Next = s.resolveLink(source, "next")
	for _, wait := range source.Nested("wait") {
		step.Wait = s.compileWait(wait, decode.Subscope(scope, "wait"))
	}
	s.compileBranches(step, scope)
	if fail := source.Arguments["fail"]; fail != nil && (source.Expr("next") != nil || len(step.Branches) > 0) {
		s.Errorf(fail.NameRange, "Conflicting arguments",
			"fail ends the session, so this step cannot also have next or a branch. Move fail to a step of its own.")
	}
	s.instant[step] = ok && s.ErrorCount == errorsBefore && !source.Incomplete && !s.takesTime(step)
}

// resolveLink resolves an optional argument that names a step.
func (s *stepCompiler) resolveLink(block *hclspec.Block, name string) *program.Step {
	s.complete = s.complete && !block.Incomplete
	e := block.Expr(name)
	if e == nil {
		return nil
	}
	_, target, ok := s.Reference(e, "step")
	step := s.steps[target]
	if ok && step == nil && !s.source.Incomplete {
		s.Errorf(e.Range(), "Unknown step", "%s has no step named %q.%s", s.source.Address(), target,
			suggest.HintFromKeys(target, s.steps))
	}
	s.complete = s.complete && step != nil
	return step
}

func (s *stepCompiler) compileWait(block *hclspec.Block, scope expr.Scope) *program.Wait {
	if attr := block.Arguments["on_timeout"]; attr != nil && block.Expr("timeout") == nil && !block.Incomplete {
		s.Errorf(attr.NameRange, "Missing argument", `on_timeout needs a timeout beside it, such as timeout = "30s".`)
	}
	return &program.Wait{
		Until:     s.Argument(block, "until", scope, rule.Bool),
		Timeout:   s.Argument(block, "timeout", scope, rule.PositiveDuration),
		OnTimeout: s.resolveLink(block, "on_timeout"),
	}
}

func (s *stepCompiler) compileBranches(step *program.Step, scope expr.Scope) {
	const maxTotal = 100 + program.PercentSlack
	total := 0.0
	for i, block := range s.sources[step].Nested("branch") {
		scope := decode.Subscope(scope, fmt.Sprintf("branch[%d]", i))
		branch := program.Branch{
			When:    s.Argument(block, "when", scope, rule.Bool),
			Percent: s.Argument(block, "percent", scope, rule.Between(0, 100)),
			To:      s.resolveLink(block, "to"),
		}
		if e := block.Expr("when"); e != nil {
			branch.WhenSource = s.SourceText(e)
		}
		if e := block.Expr("percent"); e != nil {
			branch.PercentSource = s.SourceText(e)
		}
		step.Branches = append(step.Branches, branch)
		if branch.Percent == nil || block.Expr("when") != nil || block.Incomplete || total > maxTotal {
			continue
		}
		v, _ := branch.Percent.Constant()
		if percent, err := v.AsFloat(); err == nil {
			total += percent
		}
		if total > maxTotal {
			s.Errorf(block.Expr("percent").Range(), "Branches exceed 100 percent",
				"Each percent is a slice of one draw, and with this one the slices of step.%s come to more than 100.", step.Name)
		}
	}
}

// compileDoEntries compiles a do list, and returns false if an error dropped part of it. With holdOpen, the last entry
// is a stream that stays open.
func (b *binding) compileDoEntries(name string, e hcl.Expression, blockTypes []string,
	holdOpen bool) ([]program.DoEntry, bool) {
	if e == nil {
		return nil, true
	}
	e, known := b.WrittenOut(e)
	if !known {
		return nil, false
	}
	elements, diags := hcl.ExprList(e)
	if diags.HasErrors() {
		b.Errorf(e.Range(), "Invalid value", "%s is a list, written out in brackets: %[1]s = [action.NAME].", name)
		return nil, false
	}
	var entries []program.DoEntry
	complete := true
	for i, element := range elements {
		entry, ok := b.compileDoEntry(element, blockTypes, holdOpen && i == len(elements)-1)
		if entry.Behavior != nil || len(entry.Actions) > 0 {
			entries = append(entries, entry)
		}
		complete = complete && ok
	}
	return entries, complete
}

// compileDoEntry compiles one entry of a do list: a reference, or a list of actions to run concurrently.
func (b *binding) compileDoEntry(e hcl.Expression, blockTypes []string, heldOpen bool) (program.DoEntry, bool) {
	e, known := b.WrittenOut(e)
	if !known {
		return program.DoEntry{}, false
	}
	references, diags := hcl.ExprList(e)
	if diags.HasErrors() {
		references = []hcl.Expression{e}
	} else {
		blockTypes = []string{"action"}
	}
	var entry program.DoEntry
	complete := true
	for _, e := range references {
		block := b.ReferencedBlock(e, blockTypes...)
		switch {
		case block == nil:
			complete = false
		case block.Type == "action":
			if heldOpen {
				b.checkStreams(block, e.Range())
			}
			entry.Actions = append(entry.Actions, b.compileAction(block, heldOpen))
		default:
			entry.Behavior = b.bindCall(block, e.Range())
			complete = entry.Behavior != nil
		}
	}
	return entry, complete
}

// bindCall compiles a behavior that a do list calls, for the right client. It returns nil after an error.
func (b *binding) bindCall(block *hclspec.Block, at hcl.Range) *program.Behavior {
	if b.recursive[at] {
		return nil
	}
	if i := slices.Index(b.calling, block.Name()); i >= 0 {
		b.recursive[at] = true
		b.Errorf(at, "Behavior calls itself",
			"behavior.%s -> %s would never return. To repeat, point a step's next at an earlier step.",
			strings.Join(b.calling[i:], " -> behavior."), block.Address())
		return nil
	}
	client, known := b.clientOf(block)
	switch {
	case b.anyClient && client == nil, known && runsFor(block, client, b.block):
		return b.bindCallee(b, block, at)
	case b.anyClient:
		return b.bindCallee(b.bind(b.simCtx, client), block, at)
	case known && b.block == nil:
		b.Errorf(at, "Behavior of another client", "%s is for %s, but its caller has no client. "+
			"Add client = %s to the calling behavior.", block.Address(), client.Address(), b.writtenAddress(client, at))
	case known:
		b.Errorf(at, "Behavior of another client", "%s is for %s, so %s cannot call it.", block.Address(), client.Address(),
			b.block.Address())
	}
	return nil
}

// writtenAddress returns how an expression at a range refers to a block.
func (c *compiler) writtenAddress(block *hclspec.Block, at hcl.Range) string {
	return hclspec.WrittenAddress(block.Type, strings.TrimPrefix(block.Name(), c.Config.ModuleAt(at)))
}

// bindCallee compiles a called behavior for the client of owner, or returns nil if the calls nest too deeply. It
// reports only the first such call, since a long chain exceeds the limit many times.
func (b *binding) bindCallee(owner *binding, block *hclspec.Block, at hcl.Range) *program.Behavior {
	if len(b.calling) < limit.Nesting {
		called := owner.compileBehavior(block)
		if len(b.calling)+called.Depth <= limit.Nesting {
			return called
		}
	}
	if b.tooDeep {
		b.ErrorCount++
		return nil
	}
	b.tooDeep = true
	b.Errorf(at, "Calls nested too deeply", "Behaviors may call each other %d levels deep, and this call takes "+
		"behavior.%s past that. To run behaviors one after another, list them in one do.", limit.Nesting, b.calling[0])
	return nil
}

// takesTime reports whether a step runs an action, waits or thinks, itself or in a behavior that it calls.
func (s *stepCompiler) takesTime(step *program.Step) bool {
	if step.Wait != nil {
		return true
	}
	if step.Think != nil {
		v, _ := step.Think.Constant()
		if d, err := v.AsDuration(); err != nil || d > 0 {
			return true
		}
	}
	mayTakeTime := func(called *program.Step) bool { return !s.instant[called] }
	return slices.ContainsFunc(step.Do, func(entry program.DoEntry) bool {
		return entry.Behavior == nil || slices.ContainsFunc(entry.Behavior.Steps, mayTakeTime)
	})
}

// checkLoops reports each cycle of steps that takes no time, in which a client would spin forever.
func (s *stepCompiler) checkLoops(steps []*program.Step) {
	visited := map[*program.Step]bool{}
	var visit func(step *program.Step, path []string)
	visit = func(step *program.Step, path []string) {
		if i := slices.Index(path, step.Name); i >= 0 {
			s.Errorf(s.sources[step].Range, "Endless loop",
				"step.%s -> step.%s neither acts nor lets time pass. Give one of these steps an action, a wait or a think time.",
				strings.Join(path[i:], " -> step."), step.Name)
		}
		if visited[step] || !s.instant[step] {
			return
		}
		visited[step] = true
		for _, next := range step.Successors() {
			visit(next, append(path, step.Name))
		}
	}
	for _, step := range steps {
		visit(step, nil)
	}
}

// checkReachable reports the steps that can never run. Users often assume that a step falls through to the next.
func (s *stepCompiler) checkReachable(steps []*program.Step) {
	if !s.complete || len(steps) == 0 {
		return
	}
	linked := map[*program.Step]bool{steps[0]: true}
	for queue := steps[:1:1]; len(queue) > 0; queue = queue[1:] {
		for _, next := range append(queue[0].Successors(), queue[0].OnFailure) {
			if next != nil && !linked[next] {
				linked[next] = true
				queue = append(queue, next)
			}
		}
	}
	report := s.Warnf
	if s.current.sim.Name != "" || s.current.checkedPool != "" {
		report = s.LikelyMistakef // the behavior is in use, so a run could pass without the step's actions
	}
	for _, step := range steps {
		if !linked[step] {
			report(s.sources[step].Range, "Unreachable step",
				"Nothing leads from the first step to this one, so it never runs. Add next = step.%s to the step before it.",
				step.Name)
		}
	}
}
