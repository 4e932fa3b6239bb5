package hclspec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
)

// moduleArguments are the arguments of a module block that set no variable.
var moduleArguments = []string{"source", "for_each", "providers"}

// instance is the configuration's own folder, which is the root, or one instance of a module. It has its own copy of
// each syntax tree, whose ranges have a file name that no other instance uses.
type instance struct {
	source *source
	// call is the module block that made it, or nil for the root.
	call *call
	// prefix starts the names of its blocks, as in `shop["eu"].auth.`, and address names it, as in
	// `module.shop["eu"].module.auth`. Both are "" for the root.
	prefix, address string
	// each is the value of `each` in the module block, or cty.NilVal.
	each cty.Value
	// body holds its top-level blocks, and declared holds them by type and then by the name that they are written with.
	body     *Block
	declared map[declaration]*Block

	variables, locals, outputs, modules *namespace
	// calls holds its module blocks by name.
	calls map[string]*call
}

// call is a module block in one instance.
type call struct {
	block  *Block
	parent *instance
	// source is nil after an error.
	source *source
	// instances holds the instances by key, once expanded is computed. Without for_each, the key is "".
	instances map[string]*instance
	// expanded has no value. It is unknown if the instances are.
	expanded *constant
	// providers holds what the block passes, by the provider's name in the module.
	providers map[string]*passedProvider
}

// addressOf returns the address of something in the instance, such as "local.url".
func (m *instance) addressOf(name string) string {
	if m.call == nil {
		return name
	}
	return m.address + "." + name
}

// rootName returns the root name under which the instance's expressions find their `var`, `local` or `module`.
func (m *instance) rootName(written string) string {
	if m.call == nil {
		return written
	}
	return syntax.ScopedName(written, m.prefix)
}

// outputsName returns the root name under which the outputs of one of the instance's modules are found. A module with
// for_each has none.
func (m *instance) outputsName(module string) string {
	return syntax.ScopedName("module."+module, m.prefix)
}

// fileName returns the name that the ranges in one of the instance's files have.
func (m *instance) fileName(name string) string {
	if m.call == nil {
		return name
	}
	return m.address + ": " + name
}

func (m *instance) depth() int {
	if m.call == nil {
		return 0
	}
	return 1 + m.call.parent.depth()
}

// declareInstance declares the constants of an instance whose body is set, resolves the names in its blocks, and makes
// the instances of the modules that it calls without for_each.
func (l *loader) declareInstance(m *instance, declareVariables func(*instance)) {
	m.variables, m.locals = l.newNamespace(m.rootName("var"), "variable"), l.newNamespace(m.rootName("local"), "local")
	m.variables.open, m.locals.open = m.source.incomplete, m.source.incomplete
	m.modules = l.newNamespace(m.rootName("module"), "module")
	m.calls, m.declared = map[string]*call{}, map[declaration]*Block{}
	declareVariables(m)
	l.declareLocals(m)
	l.declareOutputs(m)
	for _, b := range m.body.Nested("module") {
		l.declareCall(m, b)
	}
	for _, b := range m.body.Blocks {
		m.declared[declaration{kind: b.Type, name: b.Name()}] = b
		l.resolveTopLevel(m, b)
	}
	for _, b := range m.body.Nested("module") {
		if c := m.calls[b.Name()]; b.Expr("for_each") == nil {
			l.valueOf(c.expanded, nil)
		}
	}
}

func (l *loader) declareOutputs(m *instance) {
	root := syntax.ScopedName("output", m.prefix)
	if m.call != nil && m.each == cty.NilVal {
		root = m.call.parent.outputsName(m.call.block.Name())
	}
	m.outputs, l.readableWhole[root] = l.newNamespace(root, "output"), true
	for _, b := range m.body.Nested("output") {
		e, sensitive := b.Expr("value"), l.readSensitive(b)
		if e == nil {
			m.outputs.add(b.Name(), fixed(cty.DynamicVal))
			continue
		}
		compute := func() cty.Value {
			if sensitive {
				return l.evaluate(e, cty.NilVal).Mark(Sensitive)
			}
			return l.evaluate(e, cty.NilVal)
		}
		address := m.addressOf(b.Address())
		m.outputs.add(b.Name(), &constant{address: address, definitions: []hcl.Expression{e}, compute: compute})
	}
}

// declareCall declares a module block, and module.NAME: the outputs, or with for_each, the outputs by key.
func (l *loader) declareCall(m *instance, b *Block) {
	c := &call{block: b, parent: m, source: m.source.modules[b.Name()], instances: map[string]*instance{}}
	m.calls[b.Name()] = c
	l.checkCallArguments(c)
	l.readPassedProviders(c)
	address := m.addressOf(b.Address())
	c.expanded = &constant{address: address + ".for_each", compute: func() cty.Value { return l.expand(c) }}
	whole := &constant{address: address}
	whole.compute = func() cty.Value {
		known := l.valueOf(c.expanded, &b.Range).IsKnown()
		values := map[string]cty.Value{}
		for _, key := range slices.Sorted(maps.Keys(c.instances)) {
			outputs := c.instances[key].outputs
			values[key] = l.objectOf(outputs, &b.Range)
			for _, name := range outputs.order {
				whole.definitions = append(whole.definitions, outputs.members[name].definitions...)
			}
		}
		switch {
		case !known:
			return cty.DynamicVal
		case b.Expr("for_each") == nil:
			return values[""]
		}
		return cty.ObjectVal(values)
	}
	m.modules.add(b.Name(), whole)
}

// fromTerraform explains the arguments that Terraform's module block has and this one lacks.
var fromTerraform = map[string]string{
	"count":      " For several instances, use for_each.",
	"version":    ` A version is part of the source, as in "git::URL?ref=v1.2.0".`,
	"depends_on": " Modules need no order: a value is worked out after those that it reads.",
}

// checkCallArguments checks that a module block sets only variables that exist, and all that have no default.
func (l *loader) checkCallArguments(c *call) {
	b := c.block
	for _, nested := range b.Blocks {
		l.errorf(&nested.Range, "Unknown block",
			"A module block holds only arguments. Write %s = { ... }, with the equals sign.", nested.Type)
	}
	if c.source == nil {
		return
	}
	before, variables := len(l.diags), c.source.declared["variable"]
	for _, attr := range inSourceOrder(b.Arguments) {
		if !slices.Contains(moduleArguments, attr.Name) && variables[attr.Name] == nil && !c.source.incomplete {
			hint := suggest.Hint(attr.Name, slices.AppendSeq(slices.Clone(moduleArguments), maps.Keys(variables)))
			l.errorf(&attr.NameRange, "Unknown variable", "%s has no variable named %q.%s", b.Address(), attr.Name,
				cmp.Or(fromTerraform[attr.Name], hint))
		}
	}
	if len(l.diags) > before || len(b.Blocks) > 0 {
		return // a missing variable is most likely the one just reported
	}
	for _, v := range c.source.body.Nested("variable") {
		if v.Expr("default") == nil && b.Expr(v.Name()) == nil && !v.Incomplete {
			l.errorf(&b.Range, "No value for variable", "%s needs a value for %q, which has no default at %s. "+
				"Add %[2]s = VALUE to this block.", b.Address(), v.Name(), syntax.Location(v.Range))
		}
	}
}

// expand makes the instances of a module block. The result is unknown unless they are all known.
func (l *loader) expand(c *call) cty.Value {
	instances, known := l.elementsOf(c)
	if c.source == nil || !l.checkDepth(c.parent.depth()+1, c.block) || !l.checkTotal(c, len(instances)) {
		instances, known = nil, false
	}
	for _, key := range slices.Sorted(maps.Keys(instances)) {
		if l.tooLarge {
			known = false
			break
		}
		suffix := ""
		if instances[key] != cty.NilVal {
			suffix = InstanceSuffix(key)
		}
		l.instantiate(c, key, suffix, instances[key])
	}
	if !known {
		l.Incomplete = true
		return cty.DynamicVal
	}
	return cty.True
}

// elementsOf returns the value of `each` for each instance of a module block, by key, and whether they are known.
func (l *loader) elementsOf(c *call) (map[string]cty.Value, bool) {
	e := c.block.Expr("for_each")
	if e == nil {
		return map[string]cty.Value{"": cty.NilVal}, true
	}
	elements, known, err := ForEachElements(l.evaluate(e, cty.NilVal))
	if err != nil {
		l.errorf(e.Range().Ptr(), "Invalid for_each", "%s.", err)
	}
	if !known { // one instance stands in for them, so that the module's blocks are still checked
		return map[string]cty.Value{"*": EachValue(cty.UnknownVal(cty.String), cty.DynamicVal)}, false
	}
	for key, element := range elements {
		elements[key] = EachValue(cty.StringVal(key), element)
	}
	return elements, true
}

// instantiate makes one instance of a module block. suffix follows the block's name in the instance's.
func (l *loader) instantiate(c *call, key, suffix string, each cty.Value) {
	m := &instance{
		source: c.source, call: c, each: each, body: &Block{},
		prefix: c.parent.prefix + c.block.Name() + suffix + ".", address: c.parent.addressOf(c.block.Address() + suffix),
	}
	c.instances[key] = m
	reported := len(l.diags)
	for _, name := range c.source.files {
		l.decodeBody(m.body, l.parseAgain(m, name), topLevel)
	}
	l.diags = l.diags[:reported] // readSource has reported the errors in the files' structure
	l.declareInstance(m, l.declareModuleVariables)
}

// checkTotal counts further instances of a module block, and reports whether all are within the limits.
func (l *loader) checkTotal(c *call, count int) bool {
	l.instanceCount += count
	l.instanceBytes += count * c.source.size
	if l.instanceCount > limit.Instances || l.instanceBytes > limit.ModuleBytes {
		l.tooLarge = true
		l.errorf(&c.block.Range, "Too many modules", "A configuration may have %d instances of modules, with %d MiB of "+
			"files in all. Use fewer, or move long lists to data files.", limit.Instances, limit.ModuleBytes>>20)
	}
	return !l.tooLarge
}

// parseAgain returns an instance's own copy of the syntax tree of a file, which has been parsed without an error.
func (l *loader) parseAgain(m *instance, name string) *hclsyntax.Body {
	file, _ := hclsyntax.ParseConfig(l.files[name].Bytes, m.fileName(name), hcl.InitialPos)
	body, _ := file.Body.(*hclsyntax.Body)
	anchorFileNames(body, name)
	l.bodies = append(l.bodies, body)
	if m.call != nil {
		l.moduleFiles[m.fileName(name)] = moduleFile{name: name, instance: m}
	}
	return body
}

// declareModuleVariables declares the variables of a module's instance, with the values that its module block gives.
func (l *loader) declareModuleVariables(m *instance) {
	call := m.call.block
	for _, b := range m.body.Nested("variable") {
		v, e := l.declareVariable(m, b), call.Expr(b.Name())
		if e != nil {
			at := e.Range()
			if v.sensitive {
				at = v.Range // a diagnostic prints the line that it points at
				l.sensitiveArguments = append(l.sensitiveArguments, e)
			}
			v.overridden, v.constant.definitions = true, []hcl.Expression{e}
			if m.each != cty.NilVal {
				v.constant.definitions = append(v.constant.definitions, call.Expr("for_each"))
			}
			from := fmt.Sprintf("%s (%s)", m.address, syntax.Location(l.RealRange(e.Range())))
			v.source = &valueSource{from, at, func() (cty.Value, error) { return l.evaluate(e, m.each), nil }}
		}
		v.mayBeUnset = true // checkCallArguments reports it
	}
}

// eachInstance calls visit for m and the instances below it, each before its modules, in the order written.
func (m *instance) eachInstance(visit func(*instance)) {
	visit(m)
	for _, b := range m.body.Nested("module") {
		instances := m.calls[b.Name()].instances
		for _, key := range slices.Sorted(maps.Keys(instances)) {
			instances[key].eachInstance(visit)
		}
	}
}
