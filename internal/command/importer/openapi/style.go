package openapi

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/httpmsg"
)

// separators are by Import 3's style or 2.0's collectionFormat. The others separate with a comma.
var separators = map[string]string{"spaceDelimited": " ", "ssv": " ", "pipeDelimited": "|", "pipes": "|", "tsv": "\t"}

// styleOf returns a parameter's style or collectionFormat, and whether each item has a field of its own.
func styleOf(p *openapi3.Parameter) (style string, explode bool) {
	format, _ := p.Extensions[collectionFormat].(string)
	style = cmp.Or(format, p.Style, "form")
	if p.Explode != nil {
		return style, *p.Explode
	}
	return style, (p.In == "query" || p.In == "cookie") && (style == "form" || style == "multi")
}

// serialize spells a parameter, or a form's field, in its style. Null, and an array or an object with nothing in it, give no field.
func (s *builder) serialize(p *openapi3.Parameter, v ast.Value) (fields ast.Object) {
	style, explode := styleOf(p)
	v = s.joinInnerArrays(v, s.merge(p.Schema))
	switch {
	case style == "deepObject":
		fields = s.deepFields(p.Name, p.Name, v)
	case ast.IsScalar(v) || explode && p.In != "header":
		fields = s.explodedFields(p.Name, v)
	default:
		if items := scalarItems(v, explode); len(items) > 0 {
			fields = ast.Object{{p.Name, ast.Delimited{items, cmp.Or(separators[style], ",")}}}
		}
	}
	s.work += nodeBytes * len(p.Name) * len(fields)
	return fields
}

// explodedFields gives a field to each item of an array, or to each member of an object under the member's name.
func (s *builder) explodedFields(name string, v ast.Value) (fields ast.Object) {
	members, isObject := v.(ast.Object)
	if !isObject {
		members = ast.Object{{name, v}}
	}
	for _, member := range members {
		for _, item := range scalarItems(ast.ToList(member.Value), false) {
			s.work += len(member.Name)
			fields = append(fields, ast.Field{member.Name, item})
		}
	}
	return fields
}

// deepFields names each scalar in v by the way to it, as in filter[tags][0]. property is the last name on that way.
func (s *builder) deepFields(name, property string, v ast.Value) (fields ast.Object) {
	if s.work += nodeBytes * len(name); s.isExhausted() || ast.IsNull(v) {
		return nil
	}
	switch v := v.(type) {
	case ast.Object:
		for _, member := range v {
			fields = append(fields, s.deepFields(name+"["+member.Name+"]", member.Name, member.Value)...)
		}
		return fields
	case ast.List:
		for i, item := range v {
			fields = append(fields, s.deepFields(name+"["+strconv.Itoa(i)+"]", property, item)...)
		}
		return fields
	}
	if s.examples.Secret[httpmsg.Pair{property, ast.ToString(v)}] {
		s.examples.Secret[httpmsg.Pair{name, ast.ToString(v)}] = true
	}
	return ast.Object{{name, ast.ToScalar(v)}}
}

// joinInnerArrays spells the arrays inside an array by the collectionFormat that 2.0 gives them.
func (s *builder) joinInnerArrays(v ast.Value, schema mergedSchema) ast.Value {
	items, isList := v.(ast.List)
	if !isList || !s.swagger {
		return v
	}
	inner := s.merge(schema.items())
	separator := cmp.Or(separators[inner.extension(collectionFormat)], ",")
	joined := make(ast.List, len(items))
	for i, item := range items {
		joined[i] = item
		if _, nested := item.(ast.List); nested {
			joined[i] = ast.Delimited{scalarItems(s.joinInnerArrays(item, inner), false), separator}
		}
	}
	return joined
}

// scalarItems lists an array's items, or an object's names and values: as name=value when exploded. It leaves out null.
func scalarItems(v ast.Value, explode bool) (items ast.List) {
	members, isObject := v.(ast.Object)
	if !isObject {
		for _, item := range ast.ToList(v) {
			if !ast.IsNull(item) {
				items = append(items, ast.ToScalar(item))
			}
		}
	}
	for _, member := range members {
		switch {
		case ast.IsNull(member.Value):
		case explode:
			items = append(items, ast.Text(member.Name+"="+ast.ToString(member.Value)))
		default:
			items = append(items, ast.Text(member.Name), ast.ToScalar(member.Value))
		}
	}
	return items
}

func (s *builder) pathSegment(p *openapi3.Parameter, v ast.Value) string {
	style, explode := styleOf(p)
	var items []string
	for _, item := range scalarItems(s.joinInnerArrays(v, s.merge(p.Schema)), explode) {
		escaped := url.PathEscape(ast.ToString(item))
		if strings.Trim(escaped, ".") == "" { // dots alone would name another path
			escaped = strings.Repeat("%2E", len(escaped))
		}
		items = append(items, escaped)
	}
	_, isObject := v.(ast.Object)
	prefix, joint := "", cmp.Or(url.PathEscape(separators[style]), ",")
	switch {
	case style == "label":
		prefix = "."
	case style == "matrix" && explode && isObject:
		prefix = ";"
	case style == "matrix":
		prefix = ";" + url.PathEscape(p.Name) + "="
	}
	if explode {
		joint = cmp.Or(prefix, joint)
	}
	return prefix + strings.Join(items, joint)
}
