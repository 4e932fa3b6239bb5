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

// argumentBlock is a block that holds arguments for a provider.
type argumentBlock struct {
	block *hclspec.Block
	scope expr.Scope
	// reserved and reservedBlocks name what the block holds that is not the provider's.
	reserved, reservedBlocks []string
}

// fieldSource is what one body gives for a field: an expression, or nested blocks.
type fieldSource struct {
	e      hcl.Expression
	blocks []*hclspec.Block
	scope  expr.Scope
}

func (g fieldSource) at() hcl.Range {
	if g.e != nil {
		return g.e.Range()
	}
	return g.blocks[0].Range
}

// argumentBuilder matches what was written with a provider's schema.
type argumentBuilder struct {
	*compiler
	locations map[string]program.Location
	exprs     []*program.ArgumentExpr
	// inSensitiveField says that what is being built is secret for where it is written.
	inSensitiveField bool
	// incomplete says that something written was refused, so what is required may
	// only seem to be missing.
	incomplete bool
}

// arguments binds bodies, weakest first, to fields. Unless they are complete,
// required fields may come from elsewhere.
func (c *compiler) arguments(kind string, fields []schema.Field, bodies []argumentBlock, complete bool) *program.Arguments {
	before, own := c.ErrorCount, bodies[len(bodies)-1].block
	a := &argumentBuilder{compiler: c, locations: map[string]program.Location{program.PathKey(nil): {Range: own.Range}}}
	written := a.collect(fields, bodies)
	required := fields
	if !complete {
		required = slices.Clone(fields)
		for i := range required {
			required[i].Required = required[i].Required && written[required[i].Name] != nil
			a.incomplete = a.incomplete || required[i].Required != fields[i].Required
		}
	}
	args := &program.Arguments{ProviderBlock: schema.Block{Action: kind}, AllFields: a.fields(nil, required, written, own.Range), VaryingFields: &argjson.Object{}, Locations: a.locations}
	args.Exprs = a.exprs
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
	args.HasErrors = a.incomplete || c.ErrorCount > before
	return args
}

// collect sorts what bodies hold by field, and reports what fits none.
func (a *argumentBuilder) collect(fields []schema.Field, bodies []argumentBlock) map[string][]fieldSource {
	written := map[string][]fieldSource{}
	for _, b := range bodies {
		a.incomplete = a.incomplete || b.block.Incomplete
		for name, attr := range b.block.Arguments {
			if slices.Contains(b.reserved, name) {
				continue
			}
			// A block may be cleared as any other default is.
			if f := argjson.FieldNamed(fields, name); f != nil && (!f.Block || a.IsNull(attr.Expr)) {
				written[name] = append(written[name], fieldSource{e: attr.Expr, scope: b.scope})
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
			written[name] = append(written[name], fieldSource{blocks: blocks, scope: b.scope})
		}
	}
	return written
}

func (a *argumentBuilder) reportUnknown(form, name string, at hcl.Range, fields []schema.Field, b argumentBlock) {
	a.incomplete = true
	switch known := append(argjson.FieldNames(fields), b.reserved...); {
	case !slices.Contains(known, name):
		known = append(known, b.reservedBlocks...)
		a.Errorf(at, "Unknown "+form, "There is no %s named %q in this %s block.%s", form, name, b.block.Type, suggest.Hint(name, known))
	case form == "block":
		a.Errorf(at, "Unknown block", "%q is an argument: write it with an equals sign.", name)
	default:
		a.Errorf(at, "Unknown argument", "%q is a block: write it without the equals sign.", name)
	}
}

// fields builds an object of the given fields; at is where one that is missing belongs.
func (a *argumentBuilder) fields(path []string, fields []schema.Field, written map[string][]fieldSource, at hcl.Range) *argjson.Object {
	o := &argjson.Object{}
	var missing []string
	for i := range fields {
		f, layers := &fields[i], written[fields[i].Name]
		m := argjson.NewMember(f.Name, argjson.Constant(nil))
		before := a.ErrorCount
		if len(layers) > 0 {
			m.Value, m.Range = a.value(append(slices.Clip(path), f.Name), f, &f.Type, layers), layers[len(layers)-1].at()
		}
		m.Default = f.Default
		if constant, ok := m.Value.(argjson.Constant); !ok {
			m.Required = f.Required
		} else if len(constant) == 0 && f.Required && f.Default == "" && a.ErrorCount == before {
			missing = append(missing, strconv.Quote(f.Name))
		}
		o.Members = append(o.Members, m)
	}
	if len(missing) > 0 && !a.incomplete {
		a.Errorf(at, "Missing argument", "The provider needs a value here for %s.", strings.Join(missing, " and "))
	}
	return o
}

// blocks builds a field that is written as nested blocks.
func (a *argumentBuilder) blocks(path []string, t *schema.Type, g fieldSource) argjson.Encoder {
	if t.Kind != schema.List {
		for _, extra := range g.blocks[1:] {
			a.Errorf(extra.Range, "Duplicate "+extra.Type, "There may be only one %s block here, and the first is at %s.", extra.Type, syntax.Location(g.at()))
		}
		written := a.collect(t.Fields, []argumentBlock{{block: g.blocks[0], scope: g.scope}})
		return a.fields(path, t.Fields, written, g.at()).Fold()
	}
	var elements argjson.List
	for i := range g.blocks {
		elements = append(elements, a.blocks(append(slices.Clip(path), strconv.Itoa(i)), t.Elem, fieldSource{blocks: g.blocks[i : i+1], scope: g.scope}))
	}
	return elements.Fold()
}
