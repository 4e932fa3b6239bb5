package compile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/argjson"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/secretflow"
)

// argumentBlock is a block that holds arguments for a provider.
type argumentBlock struct {
	block *hclspec.Block
	scope expr.Scope
	// reserved and reservedBlocks name the arguments and blocks that are simload's own, and not the provider's.
	reserved, reservedBlocks []string
}

// fieldSource is what one argumentBlock gives for a field: an expression, or nested blocks.
type fieldSource struct {
	e      hcl.Expression
	blocks []*hclspec.Block
	scope  expr.Scope
}

func (s fieldSource) at() hcl.Range {
	if s.e != nil {
		return s.e.Range()
	}
	return s.blocks[0].Range
}

// part returns the layers of one element of the value. It has just one, e.
func (s fieldSource) part(e hcl.Expression) []fieldSource {
	return []fieldSource{{e: e, scope: s.scope}}
}

func childPath(path []string, name string) []string { return append(slices.Clip(path), name) }

// argumentBuilder builds the encoders of a block's arguments, following a provider's schema. Its methods take the path
// of a value and its layers: what the defaults give for it, and then what the action gives.
type argumentBuilder struct {
	*compiler
	locations map[string]program.Location
	exprs     []*program.ArgumentExpr
	// inSensitiveField is set while the value being built is inside a sensitive field or a credential header.
	inSensitiveField bool
	// incomplete is set once an argument has been rejected. A required argument that seems missing may be misspelled.
	incomplete bool
}

// compileArguments compiles the blocks against a provider's fields. Later blocks override earlier ones. Unless
// checkRequired is set, required fields may be missing, since other blocks may supply them.
func (c *compiler) compileArguments(operation string, fields []schema.Field, blocks []argumentBlock,
	checkRequired bool) *program.Arguments {
	errorsBefore, last := c.ErrorCount, blocks[len(blocks)-1].block
	a := &argumentBuilder{compiler: c, locations: map[string]program.Location{program.PathKey(nil): {Range: last.Range}}}
	sources := a.collect(fields, blocks)
	required := fields
	if !checkRequired {
		required = slices.Clone(fields)
		for i := range required {
			required[i].Required = required[i].Required && sources[required[i].Name] != nil
			a.incomplete = a.incomplete || required[i].Required != fields[i].Required
		}
	}
	args := &program.Arguments{Block: schema.Block{Action: operation}, VaryingFields: &argjson.Object{}}
	args.AllFields = a.buildObject(nil, required, sources, last.Range)
	args.Locations, args.Exprs = a.locations, a.exprs
	constants := &argjson.Object{}
	for _, m := range args.AllFields.Members {
		if argjson.IsConstant(m.Value) {
			constants.Members = append(constants.Members, m)
		} else {
			args.VaryingFields.Members = append(args.VaryingFields.Members, m)
			args.Block.Varying = append(args.Block.Varying, m.Name)
		}
	}
	args.Block.Constants = argjson.EncodeConstant(constants)
	args.HasErrors = a.incomplete || c.ErrorCount > errorsBefore
	return args
}

// collect groups the arguments and nested blocks of the layers by field, and reports those that match no field.
func (a *argumentBuilder) collect(fields []schema.Field, layers []argumentBlock) map[string][]fieldSource {
	sources := map[string][]fieldSource{}
	for _, b := range layers {
		a.incomplete = a.incomplete || b.block.Incomplete
		for name, attr := range b.block.Arguments {
			if slices.Contains(b.reserved, name) {
				continue
			}
			// A nested block in the defaults can be cleared with NAME = null, like any other default.
			if f := argjson.FieldNamed(fields, name); f != nil && (!f.Block || a.IsNull(attr.Expr)) {
				sources[name] = append(sources[name], fieldSource{e: attr.Expr, scope: b.scope})
			} else {
				a.reportUnknown("argument", name, attr.NameRange, fields, b)
			}
		}
		blocks := map[string][]*hclspec.Block{}
		for _, block := range b.block.Blocks {
			if slices.Contains(b.reservedBlocks, block.Type) {
				continue
			}
			if f := argjson.FieldNamed(fields, block.Type); f != nil && f.Block {
				blocks[block.Type] = append(blocks[block.Type], block)
			} else {
				a.reportUnknown("block", block.Type, block.Range, fields, b)
			}
		}
		for name, blocks := range blocks {
			sources[name] = append(sources[name], fieldSource{blocks: blocks, scope: b.scope})
		}
	}
	return sources
}

func (a *argumentBuilder) reportUnknown(kind, name string, at hcl.Range, fields []schema.Field, b argumentBlock) {
	a.incomplete = true
	switch known := append(argjson.FieldNames(fields), b.reserved...); {
	case !slices.Contains(known, name):
		known = append(known, b.reservedBlocks...)
		a.Errorf(at, "Unknown "+kind, "There is no %s named %q in this %s block.%s", kind, name, b.block.Type,
			suggest.Hint(name, known))
	case kind == "block":
		a.Errorf(at, "Unknown block", "%q is an argument: write it with an equals sign.", name)
	default:
		a.Errorf(at, "Unknown argument", "%q is a block: write it without the equals sign.", name)
	}
}

// buildObject builds an object of the given fields. A missing required field is reported at `at`.
func (a *argumentBuilder) buildObject(path []string, fields []schema.Field, sources map[string][]fieldSource,
	at hcl.Range) *argjson.Object {
	o := &argjson.Object{}
	var missing []string
	for i := range fields {
		f, layers := &fields[i], sources[fields[i].Name]
		m := argjson.NewMember(f.Name, argjson.Constant(nil))
		errorsBefore := a.ErrorCount
		if len(layers) > 0 {
			m.Value, m.Range = a.buildValue(childPath(path, f.Name), f, &f.Type, layers), layers[len(layers)-1].at()
		}
		m.Default = f.Default
		if constant, ok := m.Value.(argjson.Constant); !ok {
			m.Required = f.Required
		} else if len(constant) == 0 && f.Required && f.Default == "" && a.ErrorCount == errorsBefore {
			missing = append(missing, strconv.Quote(f.Name))
		}
		o.Members = append(o.Members, m)
	}
	if len(missing) > 0 && !a.incomplete {
		a.Errorf(at, "Missing argument", "The provider needs a value here for %s.", strings.Join(missing, " and "))
	}
	return o
}

func (a *argumentBuilder) buildBlocks(path []string, t *schema.Type, src fieldSource) argjson.Encoder {
	if t.Kind != schema.List {
		for _, extra := range src.blocks[1:] {
			a.Errorf(extra.Range, "Duplicate "+extra.Type, "There may be only one %s block here, and the first is at %s.",
				extra.Type, syntax.Location(src.at()))
		}
		sources := a.collect(t.Fields, []argumentBlock{{block: src.blocks[0], scope: src.scope}})
		return a.buildObject(path, t.Fields, sources, src.at()).Fold()
	}
	var elements argjson.List
	for i := range src.blocks {
		element := fieldSource{blocks: src.blocks[i : i+1], scope: src.scope}
		elements = append(elements, a.buildBlocks(childPath(path, strconv.Itoa(i)), t.Elem, element))
	}
	return elements.Fold()
}

// buildValue builds the encoder of the field f, or of a part of f that has the type t. It splits collections where it
// can, so that a call evaluates only the elements that vary, and an error points at the right element.
func (a *argumentBuilder) buildValue(path []string, f *schema.Field, t *schema.Type,
	layers []fieldSource) argjson.Encoder {
	src := layers[len(layers)-1]
	readsSecret := src.e != nil && (a.ReadsSecret(src.e) || secretflow.CallsEnv(src.e))
	a.locations[program.PathKey(path)] = program.Location{Range: src.at(), ReadsSecret: readsSecret}
	defer func(outer bool) { a.inSensitiveField = outer }(a.inSensitiveField)
	isMapEntry := f.Type.Kind == schema.Map && t != &f.Type
	a.inSensitiveField = a.inSensitiveField || f.Sensitive || isMapEntry && redact.IsCredentialHeader(path[len(path)-1])
	if src.e == nil {
		return a.buildBlocks(path, t, src)
	}
	switch t.Kind {
	case schema.Map:
		return a.buildMap(path, f, t, layers)
	case schema.Object:
		if entries, ok := a.SplitObject(src.e); ok {
			return a.buildObjectValue(path, t, entries, src)
		}
	case schema.List:
		if elements, ok := a.SplitList(src.e); ok {
			var l argjson.List
			for i, e := range elements {
				l = append(l, a.buildValue(childPath(path, strconv.Itoa(i)), f, t.Elem, src.part(e)))
			}
			return l.Fold()
		}
	default:
	}
	return a.buildUnsplit(path, f, t, src)
}

func (a *argumentBuilder) buildObjectValue(path []string, t *schema.Type, entries []decode.Entry,
	src fieldSource) argjson.Encoder {
	sources := map[string][]fieldSource{}
	for _, e := range entries {
		if argjson.FieldNamed(t.Fields, e.Name) == nil {
			a.incomplete = true
			a.Errorf(e.Range, "Unknown name", "There is no %q in %s.%s", e.Name, strings.Join(path, "."),
				suggest.Hint(e.Name, argjson.FieldNames(t.Fields)))
		}
		sources[e.Name] = src.part(e.Value)
	}
	return a.buildObject(path, t.Fields, sources, src.at()).Fold()
}

// buildMap merges a map of defaults, if there is one, with an action's own.
func (a *argumentBuilder) buildMap(path []string, f *schema.Field, t *schema.Type,
	layers []fieldSource) argjson.Encoder {
	for i, src := range slices.Backward(layers) { // a null clears the layers before it
		if a.IsNull(src.e) {
			layers = layers[min(i+1, len(layers)-1):]
			break
		}
	}
	ignoreCase := f.Name == "headers"
	o := &argjson.Object{}
	for _, src := range layers {
		entries, ok := a.SplitObject(src.e)
		if !ok {
			return a.buildComputedMap(path, f, t, layers, ignoreCase)
		}
		o.Members = slices.DeleteFunc(o.Members, func(m argjson.Member) bool {
			return slices.ContainsFunc(entries, func(e decode.Entry) bool { return argjson.SameKey(m.Name, e.Name, ignoreCase) })
		})
		for _, e := range entries {
			v := a.buildValue(childPath(path, e.Name), f, t.Elem, src.part(e.Value))
			o.Members = append(o.Members, argjson.NewMember(e.Name, v))
		}
	}
	return o.Fold()
}

// buildComputedMap builds a map whose keys are not all known before the run.
func (a *argumentBuilder) buildComputedMap(path []string, f *schema.Field, t *schema.Type, layers []fieldSource,
	ignoreCase bool) argjson.Encoder {
	if len(layers) == 1 {
		return a.buildUnsplit(path, f, t, layers[0])
	}
	parts := make([]*argjson.Computed, len(layers))
	for i, src := range layers {
		parts[i] = a.buildComputed(path, f, t, src)
		if parts[i] != nil {
			a.foldConstant(parts[i], src) // only for its diagnostics
		}
	}
	if slices.Contains(parts, nil) {
		return argjson.Constant(nil)
	}
	return &argjson.Merged{Layers: parts, IgnoreCase: ignoreCase}
}

// buildUnsplit builds the encoder of an expression that cannot be split into elements.
func (a *argumentBuilder) buildUnsplit(path []string, f *schema.Field, t *schema.Type,
	src fieldSource) argjson.Encoder {
	if c := a.buildComputed(path, f, t, src); c != nil {
		return a.foldConstant(c, src)
	}
	return argjson.Constant(nil)
}

// buildComputed compiles an expression, or returns nil after an error.
func (a *argumentBuilder) buildComputed(path []string, f *schema.Field, t *schema.Type,
	src fieldSource) *argjson.Computed {
	name := strings.Join(path, ".")
	x := a.CompileExpr(src.e, decode.Subscope(src.scope, name), f.Segments)
	if x == nil {
		return nil
	}
	a.exprs = append(a.exprs, &program.ArgumentExpr{Expr: x, Type: t, InSensitiveField: a.inSensitiveField})
	sensitive := x.Sensitive() || a.inSensitiveField && t.Kind != schema.File
	return &argjson.Computed{Name: name, Expr: x, Type: t, Sensitive: sensitive}
}

// foldConstant encodes c now if it is constant, and reports a value that does not suit its type.
func (a *argumentBuilder) foldConstant(c *argjson.Computed, src fieldSource) argjson.Encoder {
	v, constant := c.Expr.Constant()
	var out []byte
	var err error
	switch {
	case isFiles(c.Type) && c.Expr.Uses() != 0:
		err = argjson.ErrLateFile
	case !constant:
		return c
	case c.Type.Kind == schema.File && !v.IsNull():
		out, err = a.encodeFile(v, src)
	default:
		out, err = argjson.AppendAs(nil, v, c.Type)
	}
	if err != nil {
		a.ReportInvalid(c.Name, src.at(), c.Sensitive, err)
		return argjson.Constant(nil)
	}
	return argjson.Constant(out)
}

// isFiles reports whether t is a file, or a list or a map of files.
func isFiles(t *schema.Type) bool { return t.Kind == schema.File || t.Elem != nil && isFiles(t.Elem) }

func (a *argumentBuilder) encodeFile(v value.Value, src fieldSource) ([]byte, error) {
	name, err := v.AsString()
	if err != nil {
		return nil, err
	}
	content, err := a.Config.ReadFile(name, src.at().Filename)
	if err != nil {
		return nil, fmt.Errorf("%q cannot be read: %w", name, err)
	}
	a.files[dataFile{src.at(), name}] = program.Digest(string(content))
	return argjson.AppendFile(nil, name, content), nil
}
