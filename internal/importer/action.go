package importer

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"golang.org/x/net/http/httpguts"

	jsonvalue "github.com/simload/simload/internal/value"
)

// sendable says whether http_request takes this method.
func sendable(method string) bool {
	return httpguts.ValidHeaderFieldName(method) && method == strings.ToUpper(method) && method != "CONNECT"
}

func (d *draft) writeAction(file *hclwrite.Body, r *request, providerAlias string) {
	b := block(file, d.redact(r.comment), "action", "http_request", r.name)
	if providerAlias != "" {
		set(b, "provider", expr("http."+providerAlias))
	}
	content, contentType := d.content(r)
	headers := r.headers
	if contentType != "" && headers.find("Content-Type") < 0 {
		headers = append(slices.Clone(headers), field{"Content-Type", text(contentType)})
	}
	if r.method != "" && r.method != "GET" {
		set(b, "method", text(r.method))
	}
	writePlace(b, r)
	if headers = d.sendableHeaders(headers); len(headers) > 0 {
		set(b, "headers", headers)
	}
	if r.bearer != nil {
		set(b, "bearer", r.bearer)
	} else if r.username != nil {
		login := object{{"username", r.username}}
		if r.password != nil {
			login = append(login, field{"password", r.password})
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

// writePlace moves into the path the parameters that the argument query cannot hold.
func writePlace(b *hclwrite.Body, r *request) {
	place := template{text("/")}
	if len(r.path) > 0 {
		place = mapParts(r.path, escapeTarget, nil)
	}
	query, encoded := splitExact(r.query)
	if len(encoded) > 0 {
		joint := text("?")
		if slices.ContainsFunc(place, func(v value) bool { t, _ := v.(text); return strings.Contains(string(t), "?") }) {
			joint = "&"
		}
		place = append(place, joint, encodeFields(encoded, nil))
	}
	if r.host == "" {
		set(b, "path", place)
	} else {
		set(b, "url", template{r.host, mapParts(place, nil, urlEncoded)})
	}
	if len(query) > 0 {
		set(b, "query", grouped(query))
	}
}

// escapeTarget escapes the bytes that a request line cannot hold.
func escapeTarget(s string) string { return escapeBytes(s, "#") }

// escapeBytes percent-encodes all but visible ASCII, and the reserved characters too.
func escapeBytes(s, reserved string) string {
	var b strings.Builder
	for _, c := range []byte(s) {
		if c <= ' ' || c > '~' || strings.IndexByte(reserved, c) >= 0 {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}

// mapParts changes the texts of a scalar, its expressions, or both. A nil function changes nothing.
func mapParts(v value, onText func(string) string, onExpr func(value) value) template {
	parts := template{v}.flat()
	for i, p := range parts {
		if s, ok := p.(text); ok && onText != nil {
			parts[i] = text(onText(string(s)))
		} else if !ok && onExpr != nil {
			parts[i] = onExpr(p)
		}
	}
	return parts
}

// content returns the argument for the body. What json or form cannot hold
// exactly is encoded here, and then needs the Content-Type that is returned.
func (d *draft) content(r *request) (argument field, contentType string) {
	switch form, encoded := splitExact(r.form); {
	case r.json != nil && exact(r.json) && r.json != value(literal("null")):
		return field{"json", r.json}, ""
	case r.json != nil:
		return field{"body", encodeJSON(r.json)}, jsonType
	case len(encoded) > 0:
		return field{"body", encodeFields(r.form, urlEncoded)}, formType
	case r.form != nil:
		return field{"form", grouped(form)}, ""
	case r.multipart != nil:
		return field{"multipart", d.parts(r)}, ""
	case r.body != nil && !exact(r.body):
		description := "A file with the body of action." + r.name + "."
		d.note("The body of action.%s is binary, or Unicode that HCL would normalise. Save it as a file, and name that in the action's variable.", r.name)
		return field{"body_file", d.declare(variable{name: r.name + "_file", description: description, source: "the file with the body of action." + r.name})}, ""
	case r.body != nil:
		return field{"body", r.body}, ""
	}
	return field{"body_file", r.bodyFile}, ""
}

func encodeJSON(v value) (t template) {
	join := func(open, end text, n int, item func(int) value) template {
		t = append(t, open)
		for i := range n {
			if i > 0 {
				t = append(t, text(","))
			}
			t = append(t, item(i))
		}
		return append(t, end)
	}
	switch v := v.(type) {
	case text:
		return template{text(asciiJSON(string(jsonvalue.AppendString(nil, string(v)))))}
	case rawJSON:
		return template{text(asciiJSON(string(v)))}
	case literal:
		return template{v}
	case list:
		return join("[", "]", len(v), func(i int) value { return encodeJSON(v[i]) })
	case object:
		return join("{", "}", len(v), func(i int) value {
			return template{encodeJSON(text(v[i].name)), text(":"), encodeJSON(v[i].value)}
		})
	}
	return template{expr("jsonencode(" + v.source() + ")")}
}

// asciiJSON escapes all else, so that nothing is left to normalise.
func asciiJSON(json string) string {
	var b strings.Builder
	for _, r := range json {
		if r < utf8.RuneSelf {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

func (d *draft) parts(r *request) (fields object) {
	for _, p := range r.multipart {
		if !stable(p.name + "/" + p.filename) {
			d.note("In action.%s, HCL normalises the Unicode of a multipart field's name or filename.", r.name)
		}
		fields = append(fields, field{p.name, p.value()})
	}
	return grouped(fields)
}

func (p part) value() value {
	content := field{"content", template{p.content}}
	if bytes, ok := p.content.(text); p.encoded {
		content.name = "content_base64"
	} else if ok && !exact(bytes) {
		content = field{"content_base64", text(base64.StdEncoding.EncodeToString([]byte(bytes)))}
	}
	fields := object{content}
	if p.filename != "" {
		fields = append(fields, field{"filename", text(p.filename)})
	}
	if p.contentType != "" && httpguts.ValidHeaderFieldValue(p.contentType) {
		fields = append(fields, field{"content_type", text(p.contentType)})
	}
	if len(fields) == 1 && content.name == "content" {
		return content.value
	}
	return fields
}

// find returns the index of a header, or -1.
func (o object) find(header string) int {
	return slices.IndexFunc(o, func(f field) bool { return strings.EqualFold(f.name, header) })
}

// ownHeaders are those that the provider works out itself.
var ownHeaders = []string{"content-length", "transfer-encoding", "x-simload-run"}

// sendableHeaders joins repeated headers, and leaves out those that the provider would refuse.
func (d *draft) sendableHeaders(headers object) (kept object) {
	index := map[string]int{}
	for _, h := range headers {
		lower, parts := strings.ToLower(h.name), template{h.value}.flat()
		control := slices.ContainsFunc(parts, func(v value) bool { t, _ := v.(text); return !httpguts.ValidHeaderFieldValue(string(t)) })
		switch i, repeated := index[lower]; {
		case slices.Contains(ownHeaders, lower):
		case !httpguts.ValidHeaderFieldName(h.name) || control:
			d.note("Left out the header %q, which HTTP does not allow as it is.", h.name)
		case repeated && lower == "cookie":
			kept[i].value = template{kept[i].value, text("; "), parts}
		case repeated:
			kept[i].value = template{kept[i].value, text(", "), parts}
		default:
			index[lower], kept = len(kept), append(kept, field{h.name, parts})
		}
		if !exact(parts) {
			d.note("HCL normalises the Unicode in the header %q, so its bytes will differ.", h.name)
		}
	}
	return kept
}
