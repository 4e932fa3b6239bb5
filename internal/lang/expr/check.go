package expr

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
)

var roots = map[string]Uses{
	"state": State, "param": Param, "self": Self, "let": Let,
	"each": Each, "result": Result, "client": Shared, "metrics": Metrics, "previous": Previous,
}

// availability explains, for an error message, where each member of Uses may be used.
var availability = map[Uses]string{
	State:       "It holds a running client's state, for actions and steps.",
	Param:       "It holds a running simulation's params, for its clients, actions and steps.",
	Self:        "It describes a running client, for its first state, its actions and its steps.",
	Let:         "It exists inside an action, once the action has been chosen to run.",
	Each:        "It exists inside a block that has for_each.",
	Result:      "It exists only once an answer has come, as in an action's expect, set and outcomes.",
	Shared:      "A shared client's state can be read by the actions and steps of other clients.",
	Metrics:     "It exists in conditions that judge a run, such as a threshold's.",
	Random:      "Random values are drawn for a running client, in its first state, its actions and its steps.",
	Clock:       "The clock can be read by a running client, in its first state, its actions and its steps.",
	Previous:    "It holds the state before a set, for a client's invariants.",
	Environment: "The environment is read on the agent, in providers and actions.",
}

// rootUse returns the run-time input that a root name such as `state` refers to, or 0 for any other name.
func (c *compiler) rootUse(name string) Uses {
	if slices.Contains(c.scope.ResultRoots, name) {
		return ResultRoot
	}
	if _, isConstant := syntax.Lookup(c.constants, "each"); name == "each" && isConstant && c.scope.Allow&Each == 0 {
		return 0
	}
	return roots[name]
}

// rootNames returns the root names that the expression may use, for a suggestion.
func (c *compiler) rootNames() []string {
	names := slices.Clone(c.scope.ResultRoots)
	for _, name := range []string{"var", "local", "module", "simload", "each"} {
		if v, exists := syntax.Lookup(c.constants, name); exists && (name != "module" || v.LengthInt() > 0) {
			names = append(names, name)
		}
	}
	for name, use := range roots {
		if c.scope.Allow&use != 0 {
			names = append(names, name)
		}
	}
	return names
}

func (c *compiler) function(name string) (function.Function, bool) {
	for ctx := c.constants; ctx != nil; ctx = ctx.Parent() {
		if f, ok := ctx.Functions[name]; ok {
			return f, true
		}
	}
	return function.Function{}, false
}

// check validates every name and call in e, including those in branches that evaluation would skip.
func (c *compiler) check(e hcl.Expression) {
	for _, t := range e.Variables() {
		use := c.rootUse(t.RootName())
		if use == 0 {
			c.checkConstant(t)
			continue
		}
		c.recordUse(use, fmt.Sprintf("%q", t.RootName()), t.SourceRange())
		if c.scope.Allow&use != 0 {
			c.checkRuntimeReference(use, t)
		}
	}
	for _, fn := range syntax.Calls(e) {
		c.checkCall(fn)
	}
	slices.SortStableFunc(c.diags, func(a, b *hcl.Diagnostic) int { return a.Subject.Start.Byte - b.Subject.Start.Byte })
}

// recordUse adds use to the expression's Uses, or reports an error if the scope does not allow it.
func (c *compiler) recordUse(use Uses, what string, rng hcl.Range) {
	if c.scope.Allow&use == 0 {
		c.errorf(rng, "Not available here", "%s cannot be used here. %s", what, availability[use])
		return
	}
	c.uses |= use
}

// nameAt is syntax.NameAt, but also converts a number or a bool in brackets to a name.
func nameAt(t hcl.Traversal, i int) (string, bool) {
	if i >= len(t) {
		return "", false
	}
	switch step := t[i].(type) {
	case hcl.TraverseAttr:
		return step.Name, true
	case hcl.TraverseIndex:
		if key, err := FromCty(step.Key); err == nil {
			name, err := key.AsString()
			return name, err == nil
		}
	}
	return "", false
}

// checkName reports step i of t unless it is among names. The message starts with prefix.
func (c *compiler) checkName(t hcl.Traversal, i int, names []string, summary, prefix string) {
	if name, ok := nameAt(t, i); ok && !slices.Contains(names, name) {
		c.errorf(t[:i+1].SourceRange(), summary, "%s named %q.%s", prefix, name, suggest.Hint(name, names))
	}
}

func (c *compiler) checkConstant(t hcl.Traversal) {
	root := syntax.WrittenName(t.RootName())
	v, exists := syntax.Lookup(c.constants, t.RootName())
	if !exists && root != "var" && root != "local" {
		c.errorf(t[0].SourceRange(), "Unknown name", "There is no value named %q here.%s", root,
			cmp.Or(syntax.TerraformHints[root], suggest.Hint(root, c.rootNames())))
		return
	}
	if !exists {
		v = cty.EmptyObjectVal
	}
	name, named := nameAt(t, 1)
	if !named || !v.Type().IsObjectType() || v.Type().HasAttribute(name) {
		return
	}
	summary, prefix := "Unknown attribute", root+" has no attribute"
	owner := "The configuration"
	if root != t.RootName() {
		owner = "The module"
	}
	switch root {
	case "var":
		summary, prefix = "Unknown variable", owner+" declares no variable"
	case "local":
		summary, prefix = "Unknown local value", owner+" declares no local value"
	}
	c.errorf(t[:2].SourceRange(), summary, "%s named %q.%s", prefix, name,
		suggest.HintFromKeys(name, v.Type().AttributeTypes()))
}

func (c *compiler) checkRuntimeReference(use Uses, t hcl.Traversal) {
	s := c.scope
	switch {
	case (use == State || use == Previous) && !s.AnyState:
		prefix := declaresPhrase(s.Client, "Without a client block, there is") + " no state"
		c.checkName(t, 1, s.State, "Unknown state name", prefix)
	case use == Param && !s.AnyParam:
		c.checkName(t, 1, s.Params, "Unknown param name", declaresPhrase(s.Simulation, "There is")+" no param")
	case use == Let:
		c.checkName(t, 1, s.Let, "Unknown let name", "This action's let has no value")
	case use == Each:
		c.checkName(t, 1, eachNames, "Unknown attribute", "each has no attribute")
	case use == Self:
		c.checkName(t, 1, selfNames, "Unknown self name", "self has no attribute")
		c.checkOrigin(t)
	case use == Shared:
		c.checkShared(t)
	case use == Result:
		c.checkResult(t, 1, s.Result)
		c.recordRead(t)
	case use == Metrics:
		c.recordRead(t)
	}
}

// checkOrigin checks self.origin.NAME. It suggests both names, since the usual mistake, "lng", is as close to each.
func (c *compiler) checkOrigin(t hcl.Traversal) {
	name, _ := nameAt(t, 1)
	if axis, ok := nameAt(t, 2); ok && name == "origin" && axis != "lat" && axis != "lon" {
		c.errorf(t[:3].SourceRange(), "Unknown self name", `self.origin has no attribute named %q, only "lat" and "lon".`,
			axis)
	}
}

func declaresPhrase(address, otherwise string) string {
	if address == "" {
		return otherwise
	}
	return address + " declares"
}

func (c *compiler) sharedNames() (names []string) {
	for _, client := range c.scope.Shared {
		names = append(names, client.Name)
	}
	return names
}

func (c *compiler) checkShared(t hcl.Traversal) {
	name, named := nameAt(t, 1)
	if part, _ := nameAt(t, 2); !named || part != "state" {
		c.errorf(t.SourceRange(), "Invalid client reference", "A shared client's state is read as client.NAME.state.X.")
		return
	}
	c.checkName(t, 1, c.sharedNames(), "Unknown shared client", "There is no shared client")
	if i := slices.Index(c.sharedNames(), name); i >= 0 {
		c.checkName(t, 3, c.scope.Shared[i].State, "Unknown state name", "client."+name+" declares no state")
	}
}

func (c *compiler) checkResult(t hcl.Traversal, i int, fields []schema.Field) {
	name, ok := nameAt(t, i)
	if !ok || len(fields) == 0 {
		return
	}
	names := make([]string, len(fields))
	for j, field := range fields {
		names[j] = field.Name
		if field.Name == name {
			c.checkResult(t, i+1, field.Type.Fields)
			return
		}
	}
	c.checkName(t, i, names, "Unknown result name", formatTraversal(t[:i])+" has no attribute")
}

func (c *compiler) recordRead(t hcl.Traversal) {
	path := []string{}
	for i, step := range t[1:] {
		name, ok := nameAt(t, i+1)
		// metrics holds no lists, so there a key in brackets is a name. Elsewhere it may be an index.
		if _, attr := step.(hcl.TraverseAttr); !ok || !attr && t.RootName() != "metrics" {
			break
		}
		path = append(path, name)
	}
	if !slices.ContainsFunc(c.reads, func(seen []string) bool { return slices.Equal(seen, path) }) {
		c.reads = append(c.reads, path)
	}
}

func (c *compiler) checkCall(e *hclsyntax.FunctionCallExpr) {
	b := builtins[e.Name]
	f, pure := c.function(e.Name)
	switch {
	case e.ExpandFinal && (b.uses != 0 || e.Name == "try" || e.Name == "can"):
		c.errorf(e.Range(), "Invalid expanding argument", "The arguments of %s must be written out, without \"...\".", e.Name)
	case b.uses != 0:
		// The seed uses the call's number and not its position, so that reformatting a file changes no random value.
		c.callSeeds[e] = Mix(Hash(c.scope.Address), uint64(len(c.callSeeds)))
		c.recordUse(b.uses, e.Name+"()", e.Range())
		c.checkCount(e, b.arity, false)
	case !pure:
		c.errorf(e.NameRange, "Unknown function", "There is no function named %q.%s", e.Name,
			suggest.Hint(e.Name, c.functionNames()))
	case e.Name == "try":
		c.checkCount(e, 1, true)
	case !e.ExpandFinal:
		c.checkCount(e, len(f.Params()), f.VarParam() != nil)
	}
}

func (c *compiler) functionNames() []string {
	names := slices.Collect(maps.Keys(builtins))
	for ctx := c.constants; ctx != nil; ctx = ctx.Parent() {
		names = slices.AppendSeq(names, maps.Keys(ctx.Functions))
	}
	return names
}

func (c *compiler) checkCount(e *hclsyntax.FunctionCallExpr, want int, orMore bool) {
	if len(e.Args) == want || orMore && len(e.Args) > want {
		return
	}
	count := fmt.Sprintf("%d arguments", want)
	if want == 1 {
		count = "1 argument"
	}
	if orMore {
		count = "at least " + count
	}
	c.errorf(e.Range(), "Wrong number of arguments", "%s takes %s, not %d.", e.Name, count, len(e.Args))
}
