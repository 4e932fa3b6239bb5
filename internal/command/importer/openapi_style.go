package importer

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// separators are by OpenAPI 3's style or 2.0's collectionFormat. The others separate with a comma.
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
func (s *specImport) serialize(p *openapi3.Parameter, v value) (fields object) {
	style, explode := styleOf(p)
	v = s.joinInnerArrays(v, s.merge(p.Schema))
	switch {
	case style == "deepObject":
		fields = s.deepFields(p.Name, p.Name, v)
	case isScalar(v) || explode && p.In != "header":
		fields = s.explodedFields(p.Name, v)
	default:
		if items := scalarItems(v, explode); len(items) > 0 {
			fields = object{{p.Name, delimited{items, cmp.Or(separators[style], ",")}}}
		}
	}
	s.work += nodeBytes * len(p.Name) * len(fields)
	return fields
}

// explodedFields gives a field to each item of an array, or to each member of an object under the member's name.
func (s *specImport) explodedFields(name string, v value) (fields object) {
	members, isObject := v.(object)
	if !isObject {
		members = object{{name, v}}
	}
	for _, member := range members {
		for _, item := range scalarItems(asList(member.value), false) {
			s.work += len(member.name)
			fields = append(fields, field{member.name, item})
		}
	}
	return fields
}

// deepFields names each scalar in v by the way to it, as in filter[tags][0]. property is the last name on that way.
func (s *specImport) deepFields(name, property string, v value) (fields object) {
	if s.work += nodeBytes * len(name); s.exhausted() || isNull(v) {
		return nil
	}
	switch v := v.(type) {
	case object:
		for _, member := range v {
			fields = append(fields, s.deepFields(name+"["+member.name+"]", member.name, member.value)...)
		}
		return fields
	case list:
		for i, item := range v {
			fields = append(fields, s.deepFields(name+"["+strconv.Itoa(i)+"]", property, item)...)
		}
		return fields
	}
	if s.examples.secret[pair{property, spelling(v)}] {
		s.examples.secret[pair{name, spelling(v)}] = true
	}
	return object{{name, flattened(v)}}
}

// joinInnerArrays spells the arrays inside an array by the collectionFormat that 2.0 gives them.
func (s *specImport) joinInnerArrays(v value, schema merged) value {
	items, isList := v.(list)
	if !isList || !s.swagger {
		return v
	}
	inner := s.merge(schema.items())
	separator := cmp.Or(separators[inner.extension(collectionFormat)], ",")
	joined := make(list, len(items))
	for i, item := range items {
		joined[i] = item
		if _, nested := item.(list); nested {
			joined[i] = delimited{scalarItems(s.joinInnerArrays(item, inner), false), separator}
		}
	}
	return joined
}

// scalarItems lists an array's items, or an object's names and values: as name=value when exploded. It leaves out null.
func scalarItems(v value, explode bool) (items list) {
	members, isObject := v.(object)
	if !isObject {
		for _, item := range asList(v) {
			if !isNull(item) {
				items = append(items, flattened(item))
			}
		}
	}
	for _, member := range members {
		switch {
		case isNull(member.value):
		case explode:
			items = append(items, text(member.name+"="+spelling(member.value)))
		default:
			items = append(items, text(member.name), flattened(member.value))
		}
	}
	return items
}

func (s *specImport) pathSegment(p *openapi3.Parameter, v value) string {
	style, explode := styleOf(p)
	var items []string
	for _, item := range scalarItems(s.joinInnerArrays(v, s.merge(p.Schema)), explode) {
		escaped := url.PathEscape(spelling(item))
		if strings.Trim(escaped, ".") == "" { // dots alone would name another path
			escaped = strings.Repeat("%2E", len(escaped))
		}
		items = append(items, escaped)
	}
	_, isObject := v.(object)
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

// escapeCookie escapes the characters that RFC 6265 keeps out of a cookie's value.
func escapeCookie(v value) value {
	if array, ok := v.(delimited); ok {
		items := make(list, len(array.items))
		for i, item := range array.items {
			items[i] = escapeCookie(item)
		}
		return delimited{items, array.separator}
	}
	return mapParts(v, func(s string) string { return escapeBytes(s, `",;\`) }, nil)
}

func isNull(v value) bool { return v == value(literal("null")) }

func isScalar(v value) bool {
	switch v.(type) {
	case list, object, rawJSON:
		return false
	}
	return true
}

// flattened is v as a scalar: an array or an object becomes JSON.
func flattened(v value) value {
	if isScalar(v) {
		return v
	}
	return text(spelling(v))
}
