package hclspec

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
)

// runtimeNames have a value only while a simulation runs.
var runtimeNames = []string{"state", "param", "self", "let", "each", "result", "metrics"}

// constant is a value that is known before the run, such as a variable, a local or a module's output. It is computed
// on first use, after the constants that it reads. So two modules may read each other's outputs.
type constant struct {
	// address names it in the error for a cycle, as in "module.shop.local.url".
	address string
	// definitions are the expressions that give its value.
	definitions []hcl.Expression
	// variablesRead is VariablesRead of the definitions, once the value is set.
	variablesRead []string
	// compute is nil once value is set.
	compute   func() cty.Value
	value     cty.Value
	computing bool
	// missing is the error for reading a block of a module's instance that does not exist. It counts only if the value is
	// needed, which it is not on the side of a ?: that is not taken.
	missing hcl.Diagnostics
}

func fixed(v cty.Value) *constant { return &constant{value: v} }

// namespace holds the constants under one root name, such as `local`.
type namespace struct {
	// noun says what a member is, for messages.
	noun    string
	members map[string]*constant
	// order lists the members as they were declared, which is the order of their errors.
	order []string
	// open is set if a file could not be read. It may declare any name.
	open bool
	// isIterator is set for the key and the value of one element of a dynamic block.
	isIterator bool
}

// newNamespace adds a namespace under a root name.
func (l *loader) newNamespace(root, noun string) *namespace {
	ns := &namespace{noun: noun, members: map[string]*constant{}}
	l.namespaces[root] = ns
	l.namespaceOrder = append(l.namespaceOrder, root)
	return ns
}

func (ns *namespace) add(name string, c *constant) {
	ns.members[name] = c
	ns.order = append(ns.order, name)
}

// valueOf returns a constant's value. at is where it is read, or nil.
func (l *loader) valueOf(c *constant, at *hcl.Range) cty.Value {
	switch {
	case c.compute == nil:
		return c.value
	case c.computing:
		l.reportCycle(c, at)
		return cty.DynamicVal
	}
	c.computing = true
	l.computing = append(l.computing, c)
	c.value = c.compute()
	l.computing = l.computing[:len(l.computing)-1]
	c.compute, c.computing, c.variablesRead = nil, false, l.VariablesRead(c.definitions...)
	return c.value
}

func (l *loader) reportCycle(c *constant, at *hcl.Range) {
	var path []string
	onlyLocals := true
	for _, step := range append(slices.Clone(l.computing[slices.Index(l.computing, c):]), c) {
		path = append(path, step.address)
		onlyLocals = onlyLocals && strings.HasPrefix(step.address, "local.")
	}
	if onlyLocals {
		l.errorf(at, "Cycle in locals", "A local cannot depend on itself: %s.", strings.Join(path, " -> "))
	} else {
		l.errorf(at, "Cycle of values", "A value cannot depend on itself: %s.", strings.Join(path, " -> "))
	}
}

// objectOf returns all the members of a namespace as an object.
func (l *loader) objectOf(ns *namespace, at *hcl.Range) cty.Value {
	values := map[string]cty.Value{}
	for _, name := range ns.order {
		values[name] = l.valueOf(ns.members[name], at)
	}
	return cty.ObjectVal(values)
}

// computeAll computes every constant, and makes the namespaces that are new available to EvalContext. Computing a
// module's for_each adds further namespaces.
func (l *loader) computeAll() {
	for ; len(l.namespaceOrder) > 0; l.namespaceOrder = l.namespaceOrder[1:] {
		root := l.namespaceOrder[0]
		l.values[root] = l.objectOf(l.namespaces[root], nil)
	}
}

// Constants returns the values of all variables and locals, also those of modules, and of the modules' outputs.
func (c *Config) Constants() []cty.Value { return slices.Collect(maps.Values(c.values)) }

// constantsRead returns the constants that a traversal reads: one, or all under its root name.
func (c *Config) constantsRead(t hcl.Traversal) []*constant {
	ns := c.namespaces[t.RootName()]
	name, named := syntax.NameAt(t, 1)
	switch {
	case ns == nil, named && ns.members[name] == nil:
		return nil
	case named:
		return []*constant{ns.members[name]}
	}
	return slices.Collect(maps.Values(ns.members))
}

// WithDefinitions returns the expressions, followed by those that they depend on through locals, through the variables
// and outputs of modules, and through the iterators of dynamic blocks.
func (c *Config) WithDefinitions(expressions ...hcl.Expression) []hcl.Expression {
	result, seen := slices.Clone(expressions), map[*constant]bool{}
	for i := 0; i < len(result); i++ {
		for _, t := range result[i].Variables() {
			for _, read := range c.constantsRead(t) {
				if !seen[read] {
					seen[read] = true
					result = append(result, read.definitions...)
				}
			}
		}
	}
	return result
}

// VariablesRead returns, sorted, the variables of the configuration's own folder that the expressions depend on.
func (c *Config) VariablesRead(expressions ...hcl.Expression) (names []string) {
	for _, e := range expressions {
		for _, t := range e.Variables() {
			if name, _ := syntax.NameAt(t, 1); t.RootName() == "var" && c.Declares(name) {
				names = append(names, name)
			}
			for _, read := range c.constantsRead(t) {
				names = append(names, read.variablesRead...)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// evaluate evaluates an expression that may read constants and refer to blocks. each is the value of `each`, or
// cty.NilVal. After an error the result is unknown.
func (l *loader) evaluate(e hcl.Expression, each cty.Value) cty.Value {
	before := len(l.diags)
	ctx, valid := l.contextFor(e, each)
	if !valid || l.stopped || l.tooLarge {
		return cty.DynamicVal
	}
	evaluated := len(l.diags)
	val := l.evaluateIn(e, ctx)
	if missing := l.missingReads(e); len(missing) > 0 && len(l.diags) > evaluated {
		l.diags = append(l.diags[:evaluated], missing...) // they say more than HCL's error
	}
	l.stopped = slices.ContainsFunc(l.diags[before:], limit.IsExceeded)
	return val
}

// contextFor computes the constants that e reads, and returns a context with only those, so that the total cost stays
// linear. It checks every name, including those in branches that evaluation would skip, and reports whether all exist.
func (l *loader) contextFor(e hcl.Expression, each cty.Value) (*hcl.EvalContext, bool) {
	ctx, valid := l.functions.NewChild(), l.checkCalls(e)
	ctx.Variables = map[string]cty.Value{}
	read := map[string]map[string]cty.Value{}
	for _, t := range e.Variables() {
		root, at := t.RootName(), t.SourceRange()
		name, named := syntax.NameAt(t, 1)
		ns := l.namespaces[root]
		switch {
		case root == "each" && each != cty.NilVal:
			ctx.Variables[root] = each
		case ns != nil && !named && l.readableWhole[root]:
			ctx.Variables[root] = l.objectOf(ns, &at)
		case ns != nil && ns.members[name] != nil:
			if read[root] == nil {
				read[root] = map[string]cty.Value{}
			}
			if _, seen := read[root][name]; !seen {
				read[root][name] = l.valueOf(ns.members[name], &at)
			}
			if ns.members[name].missing != nil {
				delete(read[root], name)
			}
		default:
			l.reportUnknownName(t, ns)
			valid = false
		}
	}
	for root, values := range read {
		if _, whole := ctx.Variables[root]; !whole {
			ctx.Variables[root] = cty.ObjectVal(values)
		}
	}
	return ctx, valid
}

func (l *loader) missingReads(e hcl.Expression) (diags hcl.Diagnostics) {
	for _, t := range e.Variables() {
		for _, read := range l.constantsRead(t) {
			diags = diags.Extend(read.missing)
		}
	}
	return diags
}

// reportUnknownName reports a traversal that names no constant. ns is the namespace of its root, or nil.
func (l *loader) reportUnknownName(t hcl.Traversal, ns *namespace) {
	root, at := syntax.WrittenName(t.RootName()), t.SourceRange()
	name, _ := syntax.NameAt(t, 1)
	switch {
	case slices.Contains(runtimeNames, root):
		l.errorf(&at, "Value exists only while running", "Variables and locals are worked out once, before the run, "+
			"so they cannot read %q. Use it in an action or a step.", root)
	case ns == nil:
		hint := suggest.Hint(root, append([]string{"var", "local", "module", "simload"}, AddressedTypes...))
		l.errorf(&at, "Unknown name", "Only var, local, module, simload and the addresses of blocks can be read here, "+
			"not %q.%s", root, cmp.Or(syntax.TerraformHints[root], hint))
	case name == "":
		l.errorf(&at, "Incomplete reference", "Name one value, as in %s.NAME.", root)
	case ns.noun == "attribute":
		l.errorf(&at, "Unknown attribute", "%s has no attribute named %q.%s", root, name, suggest.Hint(name, ns.order))
	default:
		l.errorf(&at, "Unknown "+ns.noun, "There is no %s named %q.%s", ns.noun, name, suggest.HintFromKeys(name, ns.members))
	}
}

// checkCalls reports whether every function that e calls exists before the run.
func (l *loader) checkCalls(e hcl.Expression) bool {
	before := len(l.diags)
	for _, funcCall := range syntax.Calls(e) {
		if slices.Contains(syntax.RuntimeFunctions, funcCall.Name) {
			l.errorf(&funcCall.NameRange, "Function exists only while running",
				"Variables and locals are worked out once, before the run, so they cannot call %s(). "+
					"Call it where the value is used, such as in an action's let.", funcCall.Name)
		} else if _, known := l.functions.Functions[funcCall.Name]; !known {
			l.errorf(&funcCall.NameRange, "Unknown function", "There is no function named %q.%s",
				funcCall.Name, suggest.HintFromKeys(funcCall.Name, l.functions.Functions))
		}
	}
	return len(l.diags) == before
}

// evaluateIn evaluates e, or reports an error and returns unknown. With a nil context, e may refer to nothing.
func (l *loader) evaluateIn(e hcl.Expression, ctx *hcl.EvalContext) cty.Value {
	val, diags := limit.Evaluate(e, ctx)
	syntax.HideSensitive(diags, e, ctx)
	for _, d := range diags {
		d.Expression, d.EvalContext = nil, nil // they would be printed, and could show a secret
	}
	l.diags = append(l.diags, diags...)
	if diags.HasErrors() {
		return cty.DynamicVal
	}
	return val
}

// convertTo converts the value of an argument that must have a primitive type.
func (l *loader) convertTo(want cty.Type, attr *hcl.Attribute, val cty.Value) cty.Value {
	val, err := convert.Convert(val, want)
	if err != nil || val.IsNull() {
		l.errorf(attr.Expr.Range().Ptr(), "Invalid value", "%s must be a %s.", attr.Name, want.FriendlyName())
		return cty.UnknownVal(want)
	}
	return val
}

// literalArgument returns the value of an argument that may refer to nothing, or null if b lacks the argument.
func (l *loader) literalArgument(b *Block, name string, want cty.Type) cty.Value {
	attr := b.Arguments[name]
	if attr == nil {
		return cty.NullVal(want)
	}
	return l.convertTo(want, attr, l.evaluateIn(attr.Expr, nil))
}

// readSensitive checks the description of a variable or an output, and reports whether it may be sensitive.
func (l *loader) readSensitive(b *Block) bool {
	l.literalArgument(b, "description", cty.String)
	sensitive := l.literalArgument(b, "sensitive", cty.Bool)
	return !sensitive.IsNull() && !sensitive.RawEquals(cty.False)
}

// declareLocals adds the locals of a module instance to its namespace.
func (l *loader) declareLocals(m *instance) {
	first := map[string]*hcl.Attribute{}
	for _, b := range m.body.Nested("locals") {
		for _, nested := range b.Blocks {
			l.errorf(&nested.Range, "Unknown block",
				"A locals block holds only values. Write %s = { ... }, with the equals sign.", nested.Type)
			m.locals.add(nested.Type, fixed(cty.DynamicVal))
		}
		for _, attr := range inSourceOrder(b.Arguments) {
			if earlier := first[attr.Name]; earlier != nil {
				l.errorf(&attr.NameRange, "Duplicate local", "The local %q is already declared at %s. "+
					"Rename or remove one of them.", attr.Name, syntax.Location(earlier.Range))
				continue
			}
			first[attr.Name] = attr
			m.locals.add(attr.Name, &constant{
				address: m.addressOf("local." + attr.Name), definitions: []hcl.Expression{attr.Expr},
				compute: func() cty.Value { return l.evaluate(attr.Expr, cty.NilVal) },
			})
		}
	}
}
