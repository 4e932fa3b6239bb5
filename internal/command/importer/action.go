package importer

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"golang.org/x/net/http/httpguts"

	jsonvalue "github.com/simload/simload/internal/base/value"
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
		return d.textContent(r, encodeJSON(r.json)), jsonType
	case len(encoded) > 0 || r.hasForeignForm():
		return d.textContent(r, encodeFields(r.form, urlEncoded)), formType
	case r.form != nil:
		return field{"form", grouped(form)}, ""
	case r.multipart != nil:
		return d.multipartContent(r)
	case r.body != nil:
		return d.textContent(r, r.body), ""
	}
	return field{"body_file", r.bodyFile}, ""
}

// hasForeignForm says whether the form has bytes of a charset other than UTF-8, which must not be taken for text.
func (r *request) hasForeignForm() bool {
	i := r.headers.find("Content-Type")
	if i < 0 {
		return false
	}
	contentType, _ := constantText(r.headers[i].value)
	return charsetOf(contentType, "").foreign && !isASCII(r.form.source())
}

// textContent returns the argument for a body whose secrets have been replaced. What HCL cannot hold comes from a file.
func (d *draft) textContent(r *request, body value) field {
	if exact(body) {
		return field{"body", body}
	}
	if content, constant := constantText(body); constant {
		return field{"body_file", d.save(r, content)}
	}
	return field{"body_file", d.fileVariable(r, attachment{name: "its body", reason: "has a secret or state in text that HCL cannot hold exactly"})}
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
		return template{text(stableJSON(string(jsonvalue.AppendString(nil, string(v)))))}
	case rawJSON:
		return template{text(stableJSON(string(v)))}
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

// stableJSON escapes all but ASCII in JSON that HCL would normalise.
func stableJSON(json string) string {
	if stable(json) {
		return json
	}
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
