package importer

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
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
		setArgument(b, "provider", ast.Expr("http."+providerAlias))
	}
	content, contentType := d.bodyArgument(r)
	headers := r.Headers
	if contentType != "" && headers.IndexFold("Content-Type") < 0 {
		headers = append(slices.Clone(headers), ast.Field{Name: "Content-Type", Value: ast.Text(contentType)})
	}
	if r.Method != "" && r.Method != "GET" {
		setArgument(b, "method", ast.Text(r.Method))
	}
	writeURL(b, r)
	headers = d.sendableHeaders(headers)
	if len(headers) > 0 {
		setArgument(b, "headers", headers)
	}
	if r.Bearer != nil {
		setArgument(b, "bearer", r.Bearer)
	} else if r.Username != nil {
		login := ast.Object{{Name: "username", Value: r.Username}}
		if r.Password != nil {
			login.Add("password", r.Password)
		}
		setArgument(b, "basic_auth", login)
	}
	if content.Value != nil {
		setArgument(b, content.Name, content.Value)
	}
	if r.Expect != "" || len(r.Set) > 0 {
		b.AppendNewline()
	}
	if r.Expect != "" {
		setArgument(b, "expect", r.Expect)
	}
	if len(r.Set) > 0 {
		setArgument(b, "set", r.Set)
	}
}

// writeURL writes path or url, and query. Parameters that the query argument would alter go into the path.
func writeURL(b *hclwrite.Body, r *Request) {
	requestURI := ast.Template{ast.Text("/")}
	if len(r.Path) > 0 {
		requestURI = ast.MapParts(r.Path, httpmsg.EscapeRequestURI, nil)
	}
	query, encoded := splitExact(r.Query)
	if len(encoded) > 0 {
		separator := ast.Text("?")
		if containsText(requestURI, func(s string) bool { return strings.Contains(s, "?") }) {
			separator = "&"
		}
		requestURI = append(requestURI, separator, encodeFields(encoded, nil))
	}
	if r.Host == "" {
		setArgument(b, "path", requestURI)
	} else {
		setArgument(b, "url", ast.Template{r.Host, ast.MapParts(requestURI, nil, ast.URLEncode)})
	}
	if len(query) > 0 {
		setArgument(b, "query", groupByName(query))
	}
}

// containsText reports whether any text part of t matches.
func containsText(t ast.Template, matches func(string) bool) bool {
	return slices.ContainsFunc(t, func(v ast.Value) bool {
		text, _ := v.(ast.Text)
		return matches(string(text))
	})
}

// providerHeaders are set by the http provider itself.
var providerHeaders = []string{"content-length", "transfer-encoding", "x-simload-run"}

// sendableHeaders joins repeated headers, and leaves out those that the provider would refuse.
func (d *Draft) sendableHeaders(headers ast.Object) (kept ast.Object) {
	index := map[string]int{}
	for _, h := range headers {
		lower, parts := strings.ToLower(h.Name), ast.Template{h.Value}.Flatten()
		hasControl := containsText(parts, func(s string) bool { return !httpguts.ValidHeaderFieldValue(s) })
		switch i, repeated := index[lower]; {
		case slices.Contains(providerHeaders, lower):
		case !httpguts.ValidHeaderFieldName(h.Name) || hasControl:
			d.Notef("Left out the header %q, which HTTP does not allow as it is.", h.Name)
		case repeated && lower == "cookie":
			kept[i].Value = ast.Template{kept[i].Value, ast.Text("; "), parts}
		case repeated:
			kept[i].Value = ast.Template{kept[i].Value, ast.Text(", "), parts}
		default:
			index[lower] = len(kept)
			kept.Add(h.Name, parts)
		}
		if !ast.IsExact(parts) {
			d.Notef("HCL normalises the Unicode in the header %q, so its bytes will differ.", h.Name)
		}
	}
	return kept
}

// groupByName merges the fields that share a name into one list, at the position of the first.
func groupByName(fields ast.Object) (groups ast.Object) {
	index := map[string]int{}
	for _, f := range fields {
		name := ast.Text(f.Name).HCL() // names that HCL normalises to the same string are one name
		if i, repeated := index[name]; repeated {
			groups[i].Value = append(ast.ToList(groups[i].Value), f.Value)
		} else {
			index[name] = len(groups)
			groups = append(groups, f)
		}
	}
	return groups
}

// splitExact separates the fields that the query and form arguments send byte for byte (exact) from the fields that
// must be URL-encoded here. Fields with the same name stay together.
func splitExact(fields ast.Object) (exact, encoded ast.Object) {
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
			exact.Add(f.Name, exactFieldValue(f.Value))
		}
	}
	return exact, encoded
}

// needsOrder reports whether a name is like items[][sku]. Web frameworks group such fields into items by their order.
func needsOrder(name string) bool { return strings.Contains(name, "[][") }

// exactFieldValue turns a number that HCL would change, such as 1.0, into text, which is how a field is sent anyway.
func exactFieldValue(v ast.Value) ast.Value {
	if number, ok := v.(ast.Literal); ok && !ast.IsExact(number) {
		return ast.Text(number)
	}
	return v
}

// encodeFields URL-encodes a query or a form. onExpr, if not nil, escapes the expressions in it.
func encodeFields(fields ast.Object, onExpr func(ast.Value) ast.Value) ast.Template {
	pairs := make(ast.List, len(fields))
	for i, f := range fields {
		pairs[i] = ast.Template{ast.Text(url.QueryEscape(f.Name) + "="), encodeValue(f.Value, onExpr)}
	}
	return ast.Delimited{Items: pairs, Separator: "&"}.Join()
}

func encodeValue(v ast.Value, onExpr func(ast.Value) ast.Value) ast.Template {
	if array, ok := v.(ast.Delimited); ok && array.Separator == "," {
		return array.Map(func(item ast.Value) ast.Value { return encodeValue(item, onExpr) }).Join()
	}
	return ast.MapParts(v, url.QueryEscape, onExpr)
}

// bodyArgument returns the argument that holds r's body. A body that the json or form argument would alter is encoded
// here instead, and the action must then send the returned Content-Type.
func (d *Draft) bodyArgument(r *Request) (argument ast.Field, contentType string) {
	switch form, encoded := splitExact(r.Form); {
	case r.JSON != nil && ast.IsExact(r.JSON) && r.JSON != ast.Null:
		return ast.Field{Name: "json", Value: r.JSON}, ""
	case r.JSON != nil:
		return d.textArgument(r, ast.EncodeJSON(r.JSON)), httpmsg.JSONType
	case len(encoded) > 0 || r.hasNonUTF8Form():
		return d.textArgument(r, encodeFields(r.Form, ast.URLEncode)), httpmsg.FormType
	case r.Form != nil:
		return ast.Field{Name: "form", Value: groupByName(form)}, ""
	case r.Multipart != nil:
		return d.multipartArgument(r)
	case r.Body != nil:
		return d.textArgument(r, r.Body), ""
	}
	return ast.Field{Name: "body_file", Value: r.BodyFile}, ""
}

// hasNonUTF8Form reports whether the form has bytes in another charset, which must not be written as text.
func (r *Request) hasNonUTF8Form() bool {
	i := r.Headers.IndexFold("Content-Type")
	if i < 0 {
		return false
	}
	contentType, _ := ast.ConstantText(r.Headers[i].Value)
	return httpmsg.CharsetOf(contentType, "").NonUTF8 && !httpmsg.IsASCII(r.Form.HCL())
}

// textArgument returns body, or body_file if HCL would alter the text. Secrets must already be replaced.
func (d *Draft) textArgument(r *Request, body ast.Value) ast.Field {
	if ast.IsExact(body) {
		return ast.Field{Name: "body", Value: body}
	}
	if content, constant := ast.ConstantText(body); constant {
		return ast.Field{Name: "body_file", Value: d.AddFile(r, content)}
	}
	file := Attachment{Name: "its body", Reason: "has a secret or state in text that HCL cannot hold exactly"}
	return ast.Field{Name: "body_file", Value: d.AddFileVariable(r, file)}
}

// Part is one field of a multipart form. With a filename, it is a file.
type Part struct {
	httpmsg.PartHeader
	// Content is a scalar. With IsBytes it is Text of arbitrary bytes, and with IsBase64 it evaluates to base64.
	Content           ast.Value
	IsBytes, IsBase64 bool
}

// multipartArgument is bodyArgument for a multipart form.
func (d *Draft) multipartArgument(r *Request) (argument ast.Field, contentType string) {
	if unsupported := unsupportedInMultipart(r.Multipart); unsupported != "" {
		body, contentType := encodeMultipart(r.Multipart)
		_, constant := ast.ConstantText(body)
		hasFile := slices.ContainsFunc(r.Multipart, func(p Part) bool { return p.IsBase64 })
		if !hasFile && (constant || ast.IsExact(body)) {
			return d.textArgument(r, body), contentType
		}
		d.Notef("action.%s sends its multipart form without %s.", r.Name, unsupported)
	}
	fields := make(ast.Object, len(r.Multipart))
	for i, p := range r.Multipart {
		fields[i] = ast.Field{Name: p.Name, Value: p.hclValue()}
	}
	return ast.Field{Name: "multipart", Value: groupByName(fields)}, ""
}

// unsupportedInMultipart describes what the multipart argument cannot express about these parts, or returns "".
func unsupportedInMultipart(parts []Part) string {
	for i, p := range parts {
		switch {
		case p.NoFileChosen:
			return fmt.Sprintf("the empty filename of the field %q", p.Name)
		case len(p.Extra) > 0:
			return fmt.Sprintf("the header %s of the field %q", p.Extra[0].Name, p.Name)
		case !ast.IsNormalized(p.Name + "/" + p.Filename):
			return "the exact bytes of a field's name or filename"
		case needsOrder(p.Name), p.Name == "map" && i > 0 && parts[i-1].Name == "operations": // a GraphQL upload
			return "the order of its fields"
		}
	}
	return ""
}

func encodeMultipart(parts []Part) (body ast.Template, contentType string) {
	hash := sha256.New()
	for _, p := range parts {
		hash.Write([]byte(p.Content.HCL()))
	}
	boundary := fmt.Sprintf("simload-%x", hash.Sum(nil)[:12])
	for _, p := range parts {
		body = append(body, ast.Text("--"+boundary+"\r\n"+p.Format()), p.Content, ast.Text("\r\n"))
	}
	return append(body, ast.Text("--"+boundary+"--\r\n")), httpmsg.MultipartType + "; boundary=" + boundary
}

func (p Part) hclValue() ast.Value {
	content := ast.Field{Name: "content", Value: ast.Template{p.Content}}
	if bytes, constant := ast.ConstantText(p.Content); p.IsBase64 {
		content.Name = "content_base64"
	} else if p.IsBytes || constant && !ast.IsExact(ast.Text(bytes)) {
		content = ast.Field{Name: "content_base64", Value: ast.Text(base64.StdEncoding.EncodeToString([]byte(bytes)))}
	}
	fields := ast.Object{content}
	if p.Filename != "" {
		fields.Add("filename", ast.Text(p.Filename))
	}
	if p.HasContentType() {
		fields.Add("content_type", ast.Text(p.ContentType))
	}
	if len(fields) == 1 && content.Name == "content" {
		return content.Value
	}
	return fields
}
