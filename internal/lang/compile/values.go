package compile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/argjson"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/secretflow"
)

// value builds the encoder of a field f, or of a part of it that has type t.
// Collections are taken apart where they can be, so that a call pays only for
// the parts that vary, and an error points at the part at fault.
func (a *argumentBuilder) value(path []string, f *schema.Field, t *schema.Type, layers []fieldSource) argjson.Encoder {
	g := layers[len(layers)-1]
	a.locations[program.PathKey(path)] = program.Location{Range: g.at(), ReadsSecret: g.e != nil && (a.ReadsSecret(g.e) || secretflow.CallsEnv(g.e))}
	defer func(outer bool) { a.inSensitiveField = outer }(a.inSensitiveField)
	isEntry := f.Type.Kind == schema.Map && t != &f.Type
	a.inSensitiveField = a.inSensitiveField || f.Sensitive || isEntry && redact.IsCredentialHeader(path[len(path)-1])
	if g.e == nil {
		return a.blocks(path, t, g)
	}
	switch t.Kind {
	case schema.Map:
		return a.mapValue(path, f, t, layers)
	case schema.Object:
		if entries, ok := a.SplitObject(g.e); ok {
			return a.objectValue(path, t, entries, g)
		}
	case schema.List:
		if elements, ok := a.SplitList(g.e); ok {
			var l argjson.List
			for i, e := range elements {
				l = append(l, a.value(append(slices.Clip(path), strconv.Itoa(i)), f, t.Elem, []fieldSource{{e: e, scope: g.scope}}))
			}
			return l.Fold()
		}
	default:
	}
	return a.complete(path, f, t, g)
}

func (a *argumentBuilder) objectValue(path []string, t *schema.Type, entries []decode.Entry, g fieldSource) argjson.Encoder {
	written := map[string][]fieldSource{}
	for _, e := range entries {
		if argjson.FieldNamed(t.Fields, e.Name) == nil {
			a.incomplete = true
			a.Errorf(e.Range, "Unknown name", "There is no %q in %s.%s", e.Name, strings.Join(path, "."), suggest.Hint(e.Name, argjson.FieldNames(t.Fields)))
		}
		written[e.Name] = []fieldSource{{e: e.Value, scope: g.scope}}
	}
	return a.fields(path, t.Fields, written, g.at()).Fold()
}

// mapValue merges a map of defaults, if there is one, with an action's own.
func (a *argumentBuilder) mapValue(path []string, f *schema.Field, t *schema.Type, layers []fieldSource) argjson.Encoder {
	own := layers[len(layers)-1]
	if a.IsNull(own.e) || a.IsNull(layers[0].e) {
		layers = []fieldSource{own}
	}
	// Names of headers are the same in any case.
	anyCase := f.Name == "headers"
	o := &argjson.Object{}
	for _, g := range layers {
		entries, ok := a.SplitObject(g.e)
		if !ok {
			return a.computedMap(path, f, t, layers, anyCase)
		}
		o.Members = slices.DeleteFunc(o.Members, func(m argjson.Member) bool {
			return slices.ContainsFunc(entries, func(e decode.Entry) bool { return argjson.SameKey(m.Name, e.Name, anyCase) })
		})
		for _, e := range entries {
			v := a.value(append(slices.Clip(path), e.Name), f, t.Elem, []fieldSource{{e: e.Value, scope: g.scope}})
			o.Members = append(o.Members, argjson.NewMember(e.Name, v))
		}
	}
	return o.Fold()
}

func (a *argumentBuilder) computedMap(path []string, f *schema.Field, t *schema.Type, layers []fieldSource, anyCase bool) argjson.Encoder {
	if len(layers) == 1 {
		return a.complete(path, f, t, layers[0])
	}
	var parts [2]*argjson.Computed
	for i, g := range layers {
		if parts[i] = a.computed(path, f, t, g); parts[i] != nil {
			a.foldConstant(parts[i], g)
		}
	}
	if parts[0] == nil || parts[1] == nil {
		return argjson.Constant(nil)
	}
	return &argjson.Merged{Defaults: parts[0], Own: parts[1], IgnoreCase: anyCase}
}

// complete builds the encoder of an expression that is not taken apart.
func (a *argumentBuilder) complete(path []string, f *schema.Field, t *schema.Type, g fieldSource) argjson.Encoder {
	if c := a.computed(path, f, t, g); c != nil {
		return a.foldConstant(c, g)
	}
	return argjson.Constant(nil)
}

// computed returns nil after an error.
func (a *argumentBuilder) computed(path []string, f *schema.Field, t *schema.Type, g fieldSource) *argjson.Computed {
	name := strings.Join(path, ".")
	x := a.CompileExpr(g.e, decode.Subscope(g.scope, name), f.Segments)
	if x == nil {
		return nil
	}
	a.exprs = append(a.exprs, &program.ArgumentExpr{Expr: x, Type: t, InSensitiveField: a.inSensitiveField})
	return &argjson.Computed{Name: name, Expr: x, Type: t, Sensitive: x.Sensitive() || a.inSensitiveField && t.Kind != schema.File}
}

// foldConstant converts c now if it is constant, and reports what is wrong with it.
func (a *argumentBuilder) foldConstant(c *argjson.Computed, g fieldSource) argjson.Encoder {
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
		a.ReportInvalid(c.Name, g.at(), c.Sensitive, err)
		return argjson.Constant(nil)
	}
	return argjson.Constant(out)
}

// isFiles reports whether t is a file, or a collection of nothing else.
func isFiles(t *schema.Type) bool { return t.Kind == schema.File || t.Elem != nil && isFiles(t.Elem) }

func (a *argumentBuilder) file(v value.Value, g fieldSource) ([]byte, error) {
	name, err := v.AsString()
	if err != nil {
		return nil, err
	}
	content, err := a.Config.ReadFile(name, g.at().Filename)
	if err != nil {
		return nil, fmt.Errorf("%q cannot be read: %w", name, err)
	}
	a.files[dataFile{g.at(), name}] = decode.Digest(string(content))
	out := append(value.AppendString([]byte(`{"name":`), name), `,"content":`...)
	return append(argjson.AppendBase64(out, content), '}'), nil
}
