package importer

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// separators are by ImportOpenAPI 3's style or 2.0's collectionFormat. The others separate with a comma.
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
func (s *builder) serialize(p *openapi3.Parameter, v Value) (fields Object) {
	style, explode := styleOf(p)
	v = s.joinInnerArrays(v, s.merge(p.Schema))
	switch {
	case style == "deepObject":
		fields = s.deepFields(p.Name, p.Name, v)
	case isScalar(v) || explode && p.In != "header":
		fields = s.explodedFields(p.Name, v)
	default:
		if items := scalarItems(v, explode); len(items) > 0 {
			fields = Object{{p.Name, Delimited{items, cmp.Or(separators[style], ",")}}}
		}
	}
	s.work += nodeBytes * len(p.Name) * len(fields)
	return fields
}

// explodedFields gives a field to each item of an array, or to each member of an object under the member's name.
func (s *builder) explodedFields(name string, v Value) (fields Object) {
	members, isObject := v.(Object)
	if !isObject {
		members = Object{{name, v}}
	}
	for _, member := range members {
		for _, item := range scalarItems(ToList(member.value), false) {
			s.work += len(member.name)
			fields = append(fields, Field{member.name, item})
		}
	}
	return fields
}

// deepFields names each scalar in v by the way to it, as in filter[tags][0]. property is the last name on that way.
func (s *builder) deepFields(name, property string, v Value) (fields Object) {
	if s.work += nodeBytes * len(name); s.isExhausted() || isNull(v) {
		return nil
	}
	switch v := v.(type) {
	case Object:
		for _, member := range v {
			fields = append(fields, s.deepFields(name+"["+member.name+"]", member.name, member.value)...)
		}
		return fields
	case List:
		for i, item := range v {
			fields = append(fields, s.deepFields(name+"["+strconv.Itoa(i)+"]", property, item)...)
		}
		return fields
	}
	if s.examples.secret[Pair{property, ToString(v)}] {
		s.examples.secret[Pair{name, ToString(v)}] = true
	}
	return Object{{name, ToScalar(v)}}
}

// joinInnerArrays spells the arrays inside an array by the collectionFormat that 2.0 gives them.
func (s *builder) joinInnerArrays(v Value, schema mergedSchema) Value {
	items, isList := v.(List)
	if !isList || !s.swagger {
		return v
	}
	inner := s.merge(schema.items())
	separator := cmp.Or(separators[inner.extension(collectionFormat)], ",")
	joined := make(List, len(items))
	for i, item := range items {
		joined[i] = item
		if _, nested := item.(List); nested {
			joined[i] = Delimited{scalarItems(s.joinInnerArrays(item, inner), false), separator}
		}
	}
	return joined
}

// scalarItems lists an array's items, or an object's names and values: as name=value when exploded. It leaves out null.
func scalarItems(v Value, explode bool) (items List) {
	members, isObject := v.(Object)
	if !isObject {
		for _, item := range ToList(v) {
			if !isNull(item) {
				items = append(items, ToScalar(item))
			}
		}
	}
	for _, member := range members {
		switch {
		case isNull(member.value):
		case explode:
			items = append(items, Text(member.name+"="+ToString(member.value)))
		default:
			items = append(items, Text(member.name), ToScalar(member.value))
		}
	}
	return items
}

func (s *builder) pathSegment(p *openapi3.Parameter, v Value) string {
	style, explode := styleOf(p)
	var items []string
	for _, item := range scalarItems(s.joinInnerArrays(v, s.merge(p.Schema)), explode) {
		escaped := url.PathEscape(ToString(item))
		if strings.Trim(escaped, ".") == "" { // dots alone would name another path
			escaped = strings.Repeat("%2E", len(escaped))
		}
		items = append(items, escaped)
	}
	_, isObject := v.(Object)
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
