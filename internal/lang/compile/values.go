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
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/argjson"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
)

// value builds the encoder of a field f, or of a part of it that has type t.
// Collections are taken apart where they can be, so that a call pays only for
// the parts that vary, and an error points at the part at fault.
func (a *assembly) value(path []string, f *schema.Field, t *schema.Type, layers []given) argjson.Encoder {
	g := layers[len(layers)-1]
	a.places[program.PathKey(path)] = program.Location{Range: g.at(), ReadsSecret: g.e != nil && (a.readsSecret(g.e) || callsEnv(g.e))}
	defer func(outer bool) { a.hidden = outer }(a.hidden)
	isEntry := f.Type.Kind == schema.Map && t != &f.Type
	a.hidden = a.hidden || f.Sensitive || isEntry && redact.IsCredentialHeader(path[len(path)-1])
	if g.e == nil {
		return a.blocks(path, t, g)
	}
	switch t.Kind {
	case schema.Map:
		return a.mapValue(path, f, t, layers)
	case schema.Object:
		if entries, ok := a.splitObject(g.e); ok {
			return a.objectValue(path, t, entries, g)
		}
	case schema.List:
		if elements, ok := a.splitList(g.e); ok {
			var l argjson.List
			for i, e := range elements {
				l = append(l, a.value(append(slices.Clip(path), strconv.Itoa(i)), f, t.Elem, []given{{e: e, scope: g.scope}}))
			}
			return l.Fold()
		}
	default:
	}
	return a.whole(path, f, t, g)
}

func (a *assembly) objectValue(path []string, t *schema.Type, entries []entry, g given) argjson.Encoder {
	written := map[string][]given{}
	for _, e := range entries {
		if argjson.FieldNamed(t.Fields, e.name) == nil {
			a.partial = true
			a.errorf(e.at, "Unknown name", "There is no %q in %s.%s", e.name, strings.Join(path, "."), suggest.Hint(e.name, argjson.FieldNames(t.Fields)))
		}
		written[e.name] = []given{{e: e.value, scope: g.scope}}
	}
	return a.fields(path, t.Fields, written, g.at()).Fold()
}

// mapValue merges a map of defaults, if there is one, with an action's own.
func (a *assembly) mapValue(path []string, f *schema.Field, t *schema.Type, layers []given) argjson.Encoder {
	own := layers[len(layers)-1]
	if a.isNull(own.e) || a.isNull(layers[0].e) {
		layers = []given{own}
	}
	// Names of headers are the same in any case.
	anyCase := f.Name == "headers"
	o := &argjson.Object{}
	for _, g := range layers {
		entries, ok := a.splitObject(g.e)
		if !ok {
			return a.computedMap(path, f, t, layers, anyCase)
		}
		o.Members = slices.DeleteFunc(o.Members, func(m argjson.Member) bool {
			return slices.ContainsFunc(entries, func(e entry) bool { return argjson.SameKey(m.Name, e.name, anyCase) })
		})
		for _, e := range entries {
			v := a.value(append(slices.Clip(path), e.name), f, t.Elem, []given{{e: e.value, scope: g.scope}})
			o.Members = append(o.Members, argjson.NewMember(e.name, v))
		}
	}
	return o.Fold()
}

func (a *assembly) computedMap(path []string, f *schema.Field, t *schema.Type, layers []given, anyCase bool) argjson.Encoder {
	if len(layers) == 1 {
		return a.whole(path, f, t, layers[0])
	}
	var parts [2]*argjson.Computed
	for i, g := range layers {
		if parts[i] = a.compute(path, f, t, g); parts[i] != nil {
			a.settle(parts[i], g)
		}
	}
	if parts[0] == nil || parts[1] == nil {
		return argjson.Constant(nil)
	}
	return &argjson.Merged{Defaults: parts[0], Own: parts[1], IgnoreCase: anyCase}
}

// whole builds the encoder of an expression that is not taken apart.
func (a *assembly) whole(path []string, f *schema.Field, t *schema.Type, g given) argjson.Encoder {
	if c := a.compute(path, f, t, g); c != nil {
		return a.settle(c, g)
	}
	return argjson.Constant(nil)
}

func compilerFor(segments bool) func(hcl.Expression, *expr.Scope) (*expr.Expr, hcl.Diagnostics) {
	if segments {
		return expr.CompilePath
	}
	return expr.Compile
}

// compute returns nil after an error.
func (a *assembly) compute(path []string, f *schema.Field, t *schema.Type, g given) *argjson.Computed {
	name := strings.Join(path, ".")
	x := a.compile(g.e, under(g.scope, name), f.Segments)
	if x == nil {
		return nil
	}
	a.parts = append(a.parts, &program.ArgumentExpr{Expr: x, Type: t, InSensitiveField: a.hidden})
	return &argjson.Computed{Name: name, Expr: x, Type: t, Sensitive: x.Sensitive() || a.hidden && t.Kind != schema.File}
}

// settle converts c now if it is constant, and reports what is wrong with it.
func (a *assembly) settle(c *argjson.Computed, g given) argjson.Encoder {
	v, constant := c.Expr.Constant()
	var out []byte
	var err error
	switch {
	case isFiles(c.Type) && c.Expr.Uses() != 0:
		err = argjson.ErrLateFile
	case !constant:
		return c
	case c.Type.Kind == schema.File && !v.IsNull():
		out, err = a.file(v, g)
	default:
		out, err = argjson.AppendAs(nil, v, c.Type)
	}
	if err != nil {
		a.invalid(c.Name, g.at(), c.Sensitive, err)
		return argjson.Constant(nil)
	}
	return argjson.Constant(out)
}

// isFiles reports whether t is a file, or a collection of nothing else.
func isFiles(t *schema.Type) bool { return t.Kind == schema.File || t.Elem != nil && isFiles(t.Elem) }

func (a *assembly) file(v value.Value, g given) ([]byte, error) {
	name, err := v.AsString()
	if err != nil {
		return nil, err
	}
	content, err := a.cfg.ReadFile(name, g.at().Filename)
	if err != nil {
		return nil, fmt.Errorf("%q cannot be read: %w", name, err)
	}
	a.files[dataFile{g.at(), name}] = digest(string(content))
	out := append(value.AppendString([]byte(`{"name":`), name), `,"content":`...)
	return append(argjson.AppendBase64(out, content), '}'), nil
}
