package hclspec

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
)

type variable struct {
	*Block
	typ       cty.Type
	defaults  *typeexpr.Defaults
	sensitive bool
	// source provides the value with the highest precedence so far, or is nil.
	source *valueSource
	// overridden is set if source is not the default.
	overridden bool
	// mayBeUnset makes the value unknown, rather than an error, if there is no source.
	mayBeUnset bool
	constant   *constant
}

// valueSource is one place that sets a variable. It is read only if nothing overrides it, so that a flag can override
// an invalid value in the environment.
type valueSource struct {
	from string
	at   hcl.Range
	read func() (cty.Value, error)
}

// declareRootVariables declares the variables of the configuration's own folder, with the values from the inputs.
func (l *loader) declareRootVariables(root *instance, opts Options) {
	variables := map[string]*variable{}
	for _, b := range root.body.Nested("variable") {
		variables[b.Name()] = l.declareVariable(root, b)
	}
	complete := l.applyInputs(variables, opts.Inputs)
	l.checkEnvironment(variables, opts.EnvNames)
	for _, v := range variables {
		v.mayBeUnset = opts.AllowUnset || !complete
	}
}

// declareVariable adds a variable to an instance. Its source may be replaced until its value is first read.
func (l *loader) declareVariable(m *instance, b *Block) *variable {
	v := &variable{Block: b, typ: cty.DynamicPseudoType}
	v.constant = &constant{address: m.addressOf("var." + b.Name()), compute: func() cty.Value { return l.finalValue(v) }}
	m.variables.add(b.Name(), v.constant)
	l.allVariables = append(l.allVariables, v)
	if attr := b.Arguments["type"]; attr != nil {
		typ, defaults, diags := typeexpr.TypeConstraintWithDefaults(attr.Expr)
		l.diags = append(l.diags, diags...)
		if diags.HasErrors() {
			b.Incomplete = true
		} else {
			v.typ, v.defaults = typ, defaults
		}
	}
	v.sensitive = l.readSensitive(b)
	if attr := b.Arguments["default"]; attr != nil {
		val := l.evaluateIn(attr.Expr, nil)
		v.source = &valueSource{"the default", attr.Expr.Range(), func() (cty.Value, error) { return val, nil }}
		val = l.convertValue(v, v.source) // a bad default is reported even when overridden, and only once
	}
	return v
}

// applyInputs applies the inputs in order of precedence, and reports whether there was no error.
func (l *loader) applyInputs(variables map[string]*variable, inputs []Input) bool {
	fromEnv := slices.DeleteFunc(slices.Clone(inputs), func(in Input) bool { return !in.FromEnv })
	rest := slices.DeleteFunc(slices.Clone(inputs), func(in Input) bool { return in.FromEnv })
	var auto []Input
	for _, name := range l.glob("*.auto.simvars") {
		auto = append(auto, Input{File: name})
	}
	if name := l.findWorkspaceFile(rest); name != "" {
		rest = slices.Insert(rest, 0, Input{File: name})
	}
	before := len(l.diags)
	for _, in := range slices.Concat(fromEnv, auto, rest) {
		if in.File == "" {
			l.applyText(variables, in)
			continue
		}
		l.applyFile(variables, in.File)
		if slices.Contains(rest, in) {
			l.checkNotEmpty(in.File)
		}
	}
	return !l.diags[before:].HasErrors()
}

func (l *loader) applyText(variables map[string]*variable, in Input) {
	v, from := variables[in.Name], "-var"
	if in.FromEnv {
		from = "SIMLOAD_VAR_" + in.Name
	}
	switch {
	case v != nil:
		v.overridden = true
		v.source = &valueSource{from, v.Range, func() (cty.Value, error) { return v.parse(in.Text) }}
	case !in.FromEnv && !l.Incomplete:
		l.errorf(nil, "Unknown variable", "-var sets %q, but there is no variable of that name.%s",
			in.Name, suggest.HintFromKeys(in.Name, variables))
	}
}

// parse reads text from a shell: as a string if the type is primitive or not declared, and otherwise as HCL.
func (v *variable) parse(text string) (cty.Value, error) {
	if v.Arguments["type"] == nil || v.typ.IsPrimitiveType() {
		return cty.StringVal(text), nil
	}
	if diag := limit.CheckSyntax(hclsyntax.LexExpression, []byte(text), ""); diag != nil {
		return cty.NilVal, errors.New(strings.ToLower(strings.TrimSuffix(diag.Detail, ".")))
	}
	e, diags := hclsyntax.ParseExpression([]byte(text), "", hcl.InitialPos)
	var val cty.Value
	if !diags.HasErrors() {
		val, diags = limit.Evaluate(e, nil)
	}
	if diags.HasErrors() {
		return cty.NilVal, fmt.Errorf(`it must be written as in a file, such as ["a", "b"] or { a = 1 } (%s)`,
			strings.ToLower(diags[0].Summary))
	}
	return val, nil
}

func (l *loader) applyFile(variables map[string]*variable, name string) {
	body := l.parse(name)
	if body == nil {
		return
	}
	for _, b := range body.Blocks {
		l.errorf(&b.TypeRange, "Unknown block", "A variables file holds only lines such as name = value.")
	}
	for _, attr := range attributes(body) {
		v := variables[attr.Name]
		if v == nil {
			if !l.Incomplete { // the variable that was meant would keep its default
				l.mistakef("Unknown variable", "%s sets %q, but there is no variable of that name.%s "+
					"Correct the name, remove the line, or declare the variable.",
					syntax.Location(attr.Range), attr.Name, suggest.HintFromKeys(attr.Name, variables))
			}
			continue
		}
		at := attr.Expr.Range()
		if v.sensitive {
			at = v.Range // a diagnostic prints the line that it points at
		}
		v.overridden = true
		v.source = &valueSource{syntax.Location(attr.Range), at, func() (cty.Value, error) {
			val, diags := limit.Evaluate(attr.Expr, nil)
			if diags.HasErrors() {
				return val, fmt.Errorf("it must be a plain value, with text in quotes (%s)", strings.ToLower(diags[0].Summary))
			}
			return val, nil
		}}
	}
}

func (l *loader) finalValue(v *variable) cty.Value {
	val := cty.DynamicVal
	switch {
	case v.Incomplete, l.invalid[v.constant.address]:
	case v.source != nil:
		val = l.convertValue(v, v.source)
	case !v.mayBeUnset:
		l.errorf(&v.Range, "No value for variable", "The variable %q has no default. "+
			"Set it with -var %[1]s=VALUE, with SIMLOAD_VAR_%[1]s, or in a *.auto.simvars file.", v.Name())
	}
	if v.sensitive {
		l.setsSensitive = l.setsSensitive || v.overridden
		return val.Mark(Sensitive)
	}
	return val
}

// convertValue reads a value and converts it to the variable's type, or reports an error and returns unknown.
func (l *loader) convertValue(v *variable, source *valueSource) cty.Value {
	val, err := source.read()
	if err == nil {
		l.checkAttributes(v, source.from, val)
		if v.defaults != nil && !val.IsNull() {
			val = v.defaults.Apply(val)
		}
		val, err = convert.Convert(limit.Preconvert(v.typ, val), v.typ)
	}
	if err != nil {
		l.errorf(&source.at, "Invalid value for variable", "The value from %s does not suit var.%s, of type %s: %s.",
			source.from, v.Name(), typeexpr.TypeString(v.typ), err)
		return cty.DynamicVal
	}
	return val
}

// validate checks the validation blocks of all variables. It returns the addresses of those that fail, with the errors.
func (l *loader) validate() (invalid map[string]bool, failures hcl.Diagnostics) {
	invalid = map[string]bool{}
	for _, v := range l.allVariables {
		for _, validation := range v.Blocks {
			if validation.Incomplete {
				continue
			}
			condition, message := validation.Arguments["condition"], validation.Arguments["error_message"]
			holds, _ := l.convertTo(cty.Bool, condition, l.evaluate(condition.Expr, cty.NilVal)).Unmark()
			reason := l.convertTo(cty.String, message, l.evaluate(message.Expr, cty.NilVal))
			if !holds.RawEquals(cty.False) {
				continue
			}
			text := "Its error_message cannot be shown, as it is sensitive or has an error."
			if reason.IsKnown() && !reason.IsMarked() {
				text = reason.AsString()
			}
			failures = failures.Extend(errorAt(condition.Expr.Range(), "Invalid value for variable",
				"var.%s fails this validation. %s", v.Name(), text))
			invalid[v.constant.address] = true
		}
	}
	return invalid, failures
}

// SetsSensitive reports whether a flag, a file or the environment gives a sensitive variable a value.
func (c *Config) SetsSensitive() bool { return c.setsSensitive }

// Declares reports whether there is a variable of that name.
func (c *Config) Declares(variable string) bool { return c.namespaces["var"].members[variable] != nil }

// ModuleSensitivity returns whether each variable, local and output that the expressions read is sensitive, by its
// address. It leaves out the variables of the configuration's own folder, and is empty without modules.
func (c *Config) ModuleSensitivity(expressions ...hcl.Expression) map[string]bool {
	sensitive := map[string]bool{}
	for _, e := range expressions {
		for _, t := range e.Variables() {
			if len(c.moduleFiles) == 0 || t.RootName() == "var" || slices.Contains(AddressedTypes, t.RootName()) {
				continue
			}
			for _, read := range c.constantsRead(t) {
				sensitive[read.address] = read.value.ContainsMarked()
			}
		}
	}
	delete(sensitive, "") // iterators have no address
	return sensitive
}

// VariableSensitivity returns the names of the variables, and whether each is sensitive.
func (c *Config) VariableSensitivity() map[string]bool {
	sensitive := map[string]bool{}
	for name, v := range c.variables {
		sensitive[name] = v.IsMarked()
	}
	return sensitive
}

// MaskInputs returns the inputs, without the values of variables that are sensitive, or are given to a module's
// sensitive variable.
func (c *Config) MaskInputs(inputs []Input) (masked []Input) {
	passedOn := c.VariablesRead(c.sensitiveArguments...)
	for _, in := range inputs {
		if v, ok := c.variables[in.Name]; ok && v.ContainsMarked() || slices.Contains(passedOn, in.Name) {
			in.Text = redact.Masked
		}
		masked = append(masked, in)
	}
	return masked
}

// variablePrefixes matches SIMLOAD_VAR_ and its likely misspellings.
var variablePrefixes = regexp.MustCompile(`(?i)^simload_?vars?_`)

// checkEnvironment reports an environment variable that looks like a misspelt name for a variable that was left at its
// default. Other unknown names are allowed, since one shell serves many configurations.
func (l *loader) checkEnvironment(variables map[string]*variable, envNames []string) {
	for _, envName := range envNames {
		prefix := variablePrefixes.FindString(envName)
		name := envName[len(prefix):]
		if l.Incomplete || prefix == "" || prefix == "SIMLOAD_VAR_" && variables[name] != nil {
			continue
		}
		for _, meant := range slices.Sorted(maps.Keys(variables)) {
			if !variables[meant].overridden && suggest.Resembles(name, meant) {
				l.mistakef("Unknown variable",
					"The environment has %s, which sets no variable, and nothing sets var.%s. "+
						"Rename it to SIMLOAD_VAR_%[2]s, unset it, or give var.%[2]s a value with -var.", envName, meant)
				break
			}
		}
	}
}

// findUnknownAttribute finds a likely misspelling: an attribute that converting val to typ would silently drop, in an
// object that also omits optional attributes. It returns the names of the omitted attributes too.
func findUnknownAttribute(val cty.Value, typ cty.Type) (unknown string, omitted []string) {
	val, _ = val.Unmark()
	if !val.IsKnown() || val.IsNull() || !val.CanIterateElements() {
		return "", nil
	}
	if typ.IsObjectType() && val.Type().IsObjectType() {
		for _, name := range slices.Sorted(maps.Keys(typ.OptionalAttributes())) {
			if !val.Type().HasAttribute(name) {
				omitted = append(omitted, name)
			}
		}
	}
	for key, element := range val.Elements() {
		inner, declared := elementType(typ, key)
		if !declared && len(omitted) > 0 {
			return key.AsString(), omitted
		}
		if unknown, omitted := findUnknownAttribute(element, inner); unknown != "" {
			return unknown, omitted
		}
	}
	return "", nil
}

// elementType returns the type that typ declares for the element with that key, if it declares one.
func elementType(typ cty.Type, key cty.Value) (cty.Type, bool) {
	switch {
	case typ.IsCollectionType():
		return typ.ElementType(), true
	case typ.IsObjectType() && key.Type() == cty.String && typ.HasAttribute(key.AsString()):
		return typ.AttributeType(key.AsString()), true
	case typ.IsTupleType() && key.Type() == cty.Number:
		if i, _ := key.AsBigFloat().Int64(); int(i) < typ.Length() {
			return typ.TupleElementType(int(i)), true
		}
	}
	return cty.DynamicPseudoType, false
}

// checkAttributes reports a misspelt attribute in a variable's value, which would leave the real one at its default.
func (l *loader) checkAttributes(v *variable, from string, val cty.Value) {
	if v.typ == cty.DynamicPseudoType {
		return
	}
	unknown, omitted := findUnknownAttribute(val, v.typ)
	if unknown == "" {
		return
	}
	name := strconv.Quote(unknown)
	if v.sensitive {
		name = "an attribute"
	}
	l.mistakef("Unknown attribute",
		"The value from %s sets %s, which the type of var.%s does not have, and leaves out %s. "+
			"Correct the name, or remove it.", from, name, v.Name(), strings.Join(omitted, ", "))
}

// checkNotEmpty reports an empty variables file. The file must have been parsed.
func (l *loader) checkNotEmpty(name string) {
	if file := l.files[name]; file != nil && len(bytes.TrimSpace(file.Bytes)) == 0 {
		l.mistakef("Empty variables file", "%s is empty, as a failed export leaves a file, so it would change no "+
			"default. If that is meant, put a comment in it.", name)
	}
}
