package importer

import (
	"net/url"
	"strings"
)

// grouped gives a repeated name one field, where it first came, with the list of its values.
func grouped(fields object) object {
	values := map[string]list{}
	var names []string
	for _, f := range fields {
		name := text(f.name).source() // two names that HCL normalises alike are one
		if values[name] == nil {
			names = append(names, f.name)
		}
		values[name] = append(values[name], f.value)
	}
	groups := make(object, len(names))
	for i, name := range names {
		items := values[text(name).source()]
		groups[i] = field{name, items}
		if len(items) == 1 {
			groups[i].value = items[0]
		}
	}
	return groups
}

// splitExact separates the fields that the arguments query and form send as they stand
// from those that must be encoded here. The fields of one name stay together.
func splitExact(fields object) (held, encoded object) {
	inexact := map[string]bool{}
	for _, f := range fields {
		if !stable(f.name) || needsOrder(f.name) || !exact(fieldValue(f.value)) {
			inexact[f.name] = true
		}
	}
	for _, f := range fields {
		if inexact[f.name] {
			encoded = append(encoded, f)
		} else {
			held = append(held, field{f.name, fieldValue(f.value)})
		}
	}
	return held, encoded
}

// needsOrder is true of a name such as items[][sku]. Rails and others tell by the order of such fields which item each belongs to.
func needsOrder(name string) bool { return strings.Contains(name, "[][") }

// fieldValue spells a number that HCL would change as text, which is how it is sent anyway.
func fieldValue(v value) value {
	if number, ok := v.(literal); ok && !exact(number) {
		return text(number)
	}
	return v
}

// encodeFields writes a query or a form. onExpr escapes an expression, where nothing else will.
func encodeFields(fields object, onExpr func(value) value) template {
	pairs := make(list, len(fields))
	for i, f := range fields {
		pairs[i] = template{text(url.QueryEscape(f.name) + "="), encodeValue(f.value, onExpr)}
	}
	return delimited{pairs, "&"}.joined()
}

func encodeValue(v value, onExpr func(value) value) template {
	array, ok := v.(delimited)
	if !ok || array.separator != "," {
		return mapParts(v, url.QueryEscape, onExpr)
	}
	items := make(list, len(array.items))
	for i, item := range array.items {
		items[i] = encodeValue(item, onExpr)
	}
	return delimited{items, ","}.joined()
}

func urlEncoded(e value) value { return expr("urlencode(" + e.source() + ")") }
