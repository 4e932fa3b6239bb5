package importer

import (
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"golang.org/x/net/http/httpguts"

	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/httpmsg"
)

func (d *Draft) writeAction(file *hclwrite.Body, r *Request, providerAlias string) {
	b := appendBlock(file, d.redact(r.Comment), "action", "http_request", r.Name)
	if providerAlias != "" {
		set(b, "provider", ast.Expr("http."+providerAlias))
	}
	content, contentType := d.bodyArgument(r)
	headers := r.Headers
	if contentType != "" && headers.IndexFold("Content-Type") < 0 {
		headers = append(slices.Clone(headers), ast.Field{"Content-Type", ast.Text(contentType)})
	}
	if r.Method != "" && r.Method != "GET" {
		set(b, "method", ast.Text(r.Method))
	}
	writeURL(b, r)
	if headers = d.sendableHeaders(headers); len(headers) > 0 {
		set(b, "headers", headers)
	}
	if r.Bearer != nil {
		set(b, "bearer", r.Bearer)
	} else if r.Username != nil {
		login := ast.Object{{"username", r.Username}}
		if r.Password != nil {
			login = append(login, ast.Field{"password", r.Password})
		}
		set(b, "basic_auth", login)
	}
	if content.Value != nil {
		set(b, content.Name, content.Value)
	}
	if r.Expect != "" || len(r.Set) > 0 {
		b.AppendNewline()
	}
	if r.Expect != "" {
		set(b, "expect", r.Expect)
	}
	if len(r.Set) > 0 {
		set(b, "set", r.Set)
	}
}

// writeURL moves into the path the parameters that the argument query cannot hold.
func writeURL(b *hclwrite.Body, r *Request) {
	place := ast.Template{ast.Text("/")}
	if len(r.Path) > 0 {
		place = ast.MapParts(r.Path, httpmsg.EscapeTarget, nil)
	}
	query, encoded := splitExact(r.Query)
	if len(encoded) > 0 {
		joint := ast.Text("?")
		if slices.ContainsFunc(place, func(v ast.Value) bool { t, _ := v.(ast.Text); return strings.Contains(string(t), "?") }) {
			joint = "&"
		}
		place = append(place, joint, encodeFields(encoded, nil))
	}
	if r.Host == "" {
		set(b, "path", place)
	} else {
		set(b, "url", ast.Template{r.Host, ast.MapParts(place, nil, ast.URLEncode)})
	}
	if len(query) > 0 {
		set(b, "query", groupByName(query))
	}
}

// providerHeaders are those that the provider works out itself.
var providerHeaders = []string{"content-length", "transfer-encoding", "x-simload-run"}

// sendableHeaders joins repeated headers, and leaves out those that the provider would refuse.
func (d *Draft) sendableHeaders(headers ast.Object) (kept ast.Object) {
	index := map[string]int{}
	for _, h := range headers {
		lower, parts := strings.ToLower(h.Name), ast.Template{h.Value}.Flatten()
		control := slices.ContainsFunc(parts, func(v ast.Value) bool { t, _ := v.(ast.Text); return !httpguts.ValidHeaderFieldValue(string(t)) })
		switch i, repeated := index[lower]; {
		case slices.Contains(providerHeaders, lower):
		case !httpguts.ValidHeaderFieldName(h.Name) || control:
			d.Notef("Left out the header %q, which HTTP does not allow as it is.", h.Name)
		case repeated && lower == "cookie":
			kept[i].Value = ast.Template{kept[i].Value, ast.Text("; "), parts}
		case repeated:
			kept[i].Value = ast.Template{kept[i].Value, ast.Text(", "), parts}
		default:
			index[lower], kept = len(kept), append(kept, ast.Field{h.Name, parts})
		}
		if !ast.IsExact(parts) {
			d.Notef("HCL normalises the Unicode in the header %q, so its bytes will differ.", h.Name)
		}
	}
	return kept
}

// groupByName gives a repeated name one field, where it first came, with the list of its values.
func groupByName(fields ast.Object) ast.Object {
	values := map[string]ast.List{}
	var names []string
	for _, f := range fields {
		name := ast.Text(f.Name).HCL() // two names that HCL normalises alike are one
		if values[name] == nil {
			names = append(names, f.Name)
		}
		values[name] = append(values[name], f.Value)
	}
	groups := make(ast.Object, len(names))
	for i, name := range names {
		items := values[ast.Text(name).HCL()]
		groups[i] = ast.Field{name, items}
		if len(items) == 1 {
			groups[i].Value = items[0]
		}
	}
	return groups
}

// splitExact separates the fields that the arguments query and form send as they stand
// from those that must be encoded here. The fields of one name stay together.
func splitExact(fields ast.Object) (held, encoded ast.Object) {
	inexact := map[string]bool{}
	for _, f := range fields {
		if !ast.IsNormalized(f.Name) || needsOrder(f.Name) || !ast.IsExact(exactFieldValue(f.Value)) {
			inexact[f.Name] = true
		}
	}
	for _, f := range fields {
		if inexact[f.Name] {
			encoded = append(encoded, f)
		} else {
			held = append(held, ast.Field{f.Name, exactFieldValue(f.Value)})
		}
	}
	return held, encoded
}

// needsOrder is true of a name such as items[][sku]. Rails and others tell by the order of such fields which item each belongs to.
func needsOrder(name string) bool { return strings.Contains(name, "[][") }

// exactFieldValue spells a number that HCL would change as text, which is how it is sent anyway.
func exactFieldValue(v ast.Value) ast.Value {
	if number, ok := v.(ast.Literal); ok && !ast.IsExact(number) {
		return ast.Text(number)
	}
	return v
}

// encodeFields writes a query or a form. onExpr escapes an expression, where nothing else will.
func encodeFields(fields ast.Object, onExpr func(ast.Value) ast.Value) ast.Template {
	pairs := make(ast.List, len(fields))
	for i, f := range fields {
		pairs[i] = ast.Template{ast.Text(url.QueryEscape(f.Name) + "="), encodeValue(f.Value, onExpr)}
	}
	return ast.Delimited{pairs, "&"}.Join()
}

func encodeValue(v ast.Value, onExpr func(ast.Value) ast.Value) ast.Template {
	array, ok := v.(ast.Delimited)
	if !ok || array.Separator != "," {
		return ast.MapParts(v, url.QueryEscape, onExpr)
	}
	items := make(ast.List, len(array.Items))
	for i, item := range array.Items {
		items[i] = encodeValue(item, onExpr)
	}
	return ast.Delimited{items, ","}.Join()
}
