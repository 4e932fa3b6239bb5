package importer

import (
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"golang.org/x/net/http/httpguts"
)

func (d *Draft) writeAction(file *hclwrite.Body, r *request, providerAlias string) {
	b := appendBlock(file, d.redact(r.comment), "action", "http_request", r.name)
	if providerAlias != "" {
		set(b, "provider", Expr("http."+providerAlias))
	}
	content, contentType := d.bodyArgument(r)
	headers := r.headers
	if contentType != "" && headers.IndexFold("Content-Type") < 0 {
		headers = append(slices.Clone(headers), Field{"Content-Type", Text(contentType)})
	}
	if r.method != "" && r.method != "GET" {
		set(b, "method", Text(r.method))
	}
	writeURL(b, r)
	if headers = d.sendableHeaders(headers); len(headers) > 0 {
		set(b, "headers", headers)
	}
	if r.bearer != nil {
		set(b, "bearer", r.bearer)
	} else if r.username != nil {
		login := Object{{"username", r.username}}
		if r.password != nil {
			login = append(login, Field{"password", r.password})
		}
		set(b, "basic_auth", login)
	}
	if content.value != nil {
		set(b, content.name, content.value)
	}
	if r.expect != "" || len(r.set) > 0 {
		b.AppendNewline()
	}
	if r.expect != "" {
		set(b, "expect", r.expect)
	}
	if len(r.set) > 0 {
		set(b, "set", r.set)
	}
}

// writeURL moves into the path the parameters that the argument query cannot hold.
func writeURL(b *hclwrite.Body, r *request) {
	place := Template{Text("/")}
	if len(r.path) > 0 {
		place = mapParts(r.path, escapeTarget, nil)
	}
	query, encoded := splitExact(r.query)
	if len(encoded) > 0 {
		joint := Text("?")
		if slices.ContainsFunc(place, func(v Value) bool { t, _ := v.(Text); return strings.Contains(string(t), "?") }) {
			joint = "&"
		}
		place = append(place, joint, encodeFields(encoded, nil))
	}
	if r.host == "" {
		set(b, "path", place)
	} else {
		set(b, "url", Template{r.host, mapParts(place, nil, URLEncode)})
	}
	if len(query) > 0 {
		set(b, "query", groupByName(query))
	}
}

// providerHeaders are those that the provider works out itself.
var providerHeaders = []string{"content-length", "transfer-encoding", "x-simload-run"}

// sendableHeaders joins repeated headers, and leaves out those that the provider would refuse.
func (d *Draft) sendableHeaders(headers Object) (kept Object) {
	index := map[string]int{}
	for _, h := range headers {
		lower, parts := strings.ToLower(h.name), Template{h.value}.Flatten()
		control := slices.ContainsFunc(parts, func(v Value) bool { t, _ := v.(Text); return !httpguts.ValidHeaderFieldValue(string(t)) })
		switch i, repeated := index[lower]; {
		case slices.Contains(providerHeaders, lower):
		case !httpguts.ValidHeaderFieldName(h.name) || control:
			d.Notef("Left out the header %q, which HTTP does not allow as it is.", h.name)
		case repeated && lower == "cookie":
			kept[i].value = Template{kept[i].value, Text("; "), parts}
		case repeated:
			kept[i].value = Template{kept[i].value, Text(", "), parts}
		default:
			index[lower], kept = len(kept), append(kept, Field{h.name, parts})
		}
		if !IsExact(parts) {
			d.Notef("HCL normalises the Unicode in the header %q, so its bytes will differ.", h.name)
		}
	}
	return kept
}

// groupByName gives a repeated name one field, where it first came, with the list of its values.
func groupByName(fields Object) Object {
	values := map[string]List{}
	var names []string
	for _, f := range fields {
		name := Text(f.name).HCL() // two names that HCL normalises alike are one
		if values[name] == nil {
			names = append(names, f.name)
		}
		values[name] = append(values[name], f.value)
	}
	groups := make(Object, len(names))
	for i, name := range names {
		items := values[Text(name).HCL()]
		groups[i] = Field{name, items}
		if len(items) == 1 {
			groups[i].value = items[0]
		}
	}
	return groups
}

// splitExact separates the fields that the arguments query and form send as they stand
// from those that must be encoded here. The fields of one name stay together.
func splitExact(fields Object) (held, encoded Object) {
	inexact := map[string]bool{}
	for _, f := range fields {
		if !IsNormalized(f.name) || needsOrder(f.name) || !IsExact(exactFieldValue(f.value)) {
			inexact[f.name] = true
		}
	}
	for _, f := range fields {
		if inexact[f.name] {
			encoded = append(encoded, f)
		} else {
			held = append(held, Field{f.name, exactFieldValue(f.value)})
		}
	}
	return held, encoded
}

// needsOrder is true of a name such as items[][sku]. Rails and others tell by the order of such fields which item each belongs to.
func needsOrder(name string) bool { return strings.Contains(name, "[][") }

// exactFieldValue spells a number that HCL would change as text, which is how it is sent anyway.
func exactFieldValue(v Value) Value {
	if number, ok := v.(Literal); ok && !IsExact(number) {
		return Text(number)
	}
	return v
}

// encodeFields writes a query or a form. onExpr escapes an expression, where nothing else will.
func encodeFields(fields Object, onExpr func(Value) Value) Template {
	pairs := make(List, len(fields))
	for i, f := range fields {
		pairs[i] = Template{Text(url.QueryEscape(f.name) + "="), encodeValue(f.value, onExpr)}
	}
	return Delimited{pairs, "&"}.Join()
}

func encodeValue(v Value, onExpr func(Value) Value) Template {
	array, ok := v.(Delimited)
	if !ok || array.separator != "," {
		return mapParts(v, url.QueryEscape, onExpr)
	}
	items := make(List, len(array.items))
	for i, item := range array.items {
		items[i] = encodeValue(item, onExpr)
	}
	return Delimited{items, ","}.Join()
}
