package compile

import (
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/argjson"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// body is a block that holds arguments for a provider.
type body struct {
	block *hclspec.Block
	scope expr.Scope
	// reserved and reservedBlocks name what the block holds that is not the provider's.
	reserved, reservedBlocks []string
}

// given is what one body gives for a field: an expression, or nested blocks.
type given struct {
	e      hcl.Expression
	blocks []*hclspec.Block
	scope  expr.Scope
}

func (g given) at() hcl.Range {
	if g.e != nil {
		return g.e.Range()
	}
	return g.blocks[0].Range
}

// assembly matches what was written with a provider's schema.
type assembly struct {
	*compiler
	places map[string]program.Location
	parts  []*program.ArgumentExpr
	// hidden says that what is being built is secret for where it is written.
	hidden bool
	// partial says that something written was refused, so what is required may
	// only seem to be missing.
	partial bool
}

// arguments binds bodies, weakest first, to fields. Unless they are complete,
// required fields may come from elsewhere.
func (c *compiler) arguments(kind string, fields []schema.Field, bodies []body, complete bool) *program.Arguments {
	before, own := c.errors, bodies[len(bodies)-1].block
	a := &assembly{compiler: c, places: map[string]program.Location{program.PathKey(nil): {Range: own.Range}}}
	written := a.collect(fields, bodies)
	required := fields
	if !complete {
		required = slices.Clone(fields)
		for i := range required {
			required[i].Required = required[i].Required && written[required[i].Name] != nil
			a.partial = a.partial || required[i].Required != fields[i].Required
		}
	}
	args := &program.Arguments{ProviderBlock: schema.Block{Action: kind}, AllFields: a.fields(nil, required, written, own.Range), VaryingFields: &argjson.Object{}, Locations: a.places}
	args.Exprs = a.parts
	constants := &argjson.Object{}
	for _, m := range args.AllFields.Members {
		if argjson.IsConstant(m.Value) {
			constants.Members = append(constants.Members, m)
		} else {
			args.VaryingFields.Members = append(args.VaryingFields.Members, m)
			args.ProviderBlock.Varying = append(args.ProviderBlock.Varying, m.Name)
		}
	}
	args.ProviderBlock.Constants = argjson.EncodeConstant(constants)
	args.HasErrors = a.partial || c.errors > before
	return args
}

// collect sorts what bodies hold by field, and reports what fits none.
func (a *assembly) collect(fields []schema.Field, bodies []body) map[string][]given {
	written := map[string][]given{}
	for _, b := range bodies {
		a.partial = a.partial || b.block.Incomplete
		for name, attr := range b.block.Arguments {
			if slices.Contains(b.reserved, name) {
				continue
			}
			// A block may be cleared as any other default is.
			if f := argjson.FieldNamed(fields, name); f != nil && (!f.Block || a.isNull(attr.Expr)) {
				written[name] = append(written[name], given{e: attr.Expr, scope: b.scope})
			} else {
				a.misfit("argument", name, attr.NameRange, fields, b)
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
				a.misfit("block", block.Type, block.Range, fields, b)
			}
		}
		for name, blocks := range blocks {
			written[name] = append(written[name], given{blocks: blocks, scope: b.scope})
		}
	}
	return written
}

func (a *assembly) misfit(form, name string, at hcl.Range, fields []schema.Field, b body) {
	a.partial = true
	switch known := append(argjson.FieldNames(fields), b.reserved...); {
	case !slices.Contains(known, name):
		known = append(known, b.reservedBlocks...)
		a.errorf(at, "Unknown "+form, "There is no %s named %q in this %s block.%s", form, name, b.block.Type, suggest.Hint(name, known))
	case form == "block":
		a.errorf(at, "Unknown block", "%q is an argument: write it with an equals sign.", name)
	default:
		a.errorf(at, "Unknown argument", "%q is a block: write it without the equals sign.", name)
	}
}

// fields builds an object of the given fields; at is where one that is missing belongs.
func (a *assembly) fields(path []string, fields []schema.Field, written map[string][]given, at hcl.Range) *argjson.Object {
	o := &argjson.Object{}
	var missing []string
	for i := range fields {
		f, layers := &fields[i], written[fields[i].Name]
		m := argjson.NewMember(f.Name, argjson.Constant(nil))
		before := a.errors
		if len(layers) > 0 {
			m.Value, m.Range = a.value(append(slices.Clip(path), f.Name), f, &f.Type, layers), layers[len(layers)-1].at()
		}
		m.Default = f.Default
		if constant, ok := m.Value.(argjson.Constant); !ok {
			m.Required = f.Required
		} else if len(constant) == 0 && f.Required && f.Default == "" && a.errors == before {
			missing = append(missing, strconv.Quote(f.Name))
		}
		o.Members = append(o.Members, m)
	}
	if len(missing) > 0 && !a.partial {
		a.errorf(at, "Missing argument", "The provider needs a value here for %s.", strings.Join(missing, " and "))
	}
	return o
}

// blocks builds a field that is written as nested blocks.
func (a *assembly) blocks(path []string, t *schema.Type, g given) argjson.Encoder {
	if t.Kind != schema.List {
		for _, extra := range g.blocks[1:] {
			a.errorf(extra.Range, "Duplicate "+extra.Type, "There may be only one %s block here, and the first is at %s.", extra.Type, syntax.Location(g.at()))
		}
		written := a.collect(t.Fields, []body{{block: g.blocks[0], scope: g.scope}})
		return a.fields(path, t.Fields, written, g.at()).Fold()
	}
	var elements argjson.List
	for i := range g.blocks {
		elements = append(elements, a.blocks(append(slices.Clip(path), strconv.Itoa(i)), t.Elem, given{blocks: g.blocks[i : i+1], scope: g.scope}))
	}
	return elements.Fold()
}
