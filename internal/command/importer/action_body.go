package importer

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
)

// bodyArgument returns the argument for the body. What json or form cannot hold
// exactly is encoded here, and then needs the Content-Type that is returned.
func (d *Draft) bodyArgument(r *request) (argument Field, contentType string) {
	switch form, encoded := splitExact(r.form); {
	case r.JSON != nil && IsExact(r.JSON) && r.JSON != Value(Literal("null")):
		return Field{"json", r.JSON}, ""
	case r.JSON != nil:
		return d.textArgument(r, EncodeJSON(r.JSON)), JSONType
	case len(encoded) > 0 || r.hasNonUTF8Form():
		return d.textArgument(r, encodeFields(r.form, URLEncode)), FormType
	case r.form != nil:
		return Field{"form", groupByName(form)}, ""
	case r.multipart != nil:
		return d.multipartArgument(r)
	case r.body != nil:
		return d.textArgument(r, r.body), ""
	}
	return Field{"body_file", r.bodyFile}, ""
}

// hasNonUTF8Form says whether the form has bytes of a charset other than UTF-8, which must not be taken for text.
func (r *request) hasNonUTF8Form() bool {
	i := r.headers.IndexFold("Content-Type")
	if i < 0 {
		return false
	}
	contentType, _ := constantText(r.headers[i].value)
	return CharsetOf(contentType, "").NonUTF8 && !IsASCII(r.form.HCL())
}

// textArgument returns the argument for a body whose secrets have been replaced. What HCL cannot hold comes from a file.
func (d *Draft) textArgument(r *request, body Value) Field {
	if IsExact(body) {
		return Field{"body", body}
	}
	if content, constant := constantText(body); constant {
		return Field{"body_file", d.AddFile(r, content)}
	}
	return Field{"body_file", d.AddFileVariable(r, Attachment{name: "its body", reason: "has a secret or state in text that HCL cannot hold exactly"})}
}

// part is a field of a multipart form, or with a filename a file.
type part struct {
	PartHeader
	// content is a scalar. With isBytes its text is any bytes, and with encoded it gives base64.
	content           Value
	isBytes, IsBase64 bool
}

// multipartArgument encodes a form here if the argument multipart would change it, and then returns its Content-Type.
func (d *Draft) multipartArgument(r *request) (argument Field, contentType string) {
	if lost := unsupportedInMultipart(r.multipart); lost != "" {
		body, contentType := encodeMultipart(r.multipart)
		_, constant := constantText(body)
		hasFile := slices.ContainsFunc(r.multipart, func(p part) bool { return p.IsBase64 })
		if !hasFile && (constant || IsExact(body)) {
			return d.textArgument(r, body), contentType
		}
		d.Notef("action.%s sends its multipart form without %s.", r.name, lost)
	}
	fields := make(Object, len(r.multipart))
	for i, p := range r.multipart {
		fields[i] = Field{p.name, p.hclValue()}
	}
	return Field{"multipart", groupByName(fields)}, ""
}

// unsupportedInMultipart names what the argument multipart cannot say about these parts, or returns "".
func unsupportedInMultipart(parts []part) string {
	for i, p := range parts {
		switch {
		case p.noFileChosen:
			return fmt.Sprintf("the empty filename of the field %q", p.name)
		case len(p.Extra) > 0:
			return fmt.Sprintf("the header %s of the field %q", p.Extra[0].name, p.name)
		case !IsNormalized(p.name + "/" + p.filename):
			return "the exact bytes of a field's name or filename"
		case needsOrder(p.name), p.name == "map" && i > 0 && parts[i-1].name == "operations": // a GraphQL upload
			return "the order of its fields"
		}
	}
	return ""
}

func encodeMultipart(parts []part) (body Template, contentType string) {
	hash := sha256.New()
	for _, p := range parts {
		hash.Write([]byte(p.content.HCL()))
	}
	boundary := fmt.Sprintf("simload-%x", hash.Sum(nil)[:12])
	for _, p := range parts {
		body = append(body, Text("--"+boundary+"\r\n"+p.Format()), p.content, Text("\r\n"))
	}
	return append(body, Text("--"+boundary+"--\r\n")), MultipartType + "; boundary=" + boundary
}

func (p part) hclValue() Value {
	content := Field{"content", Template{p.content}}
	if bytes, constant := constantText(p.content); p.IsBase64 {
		content.name = "content_base64"
	} else if p.isBytes || constant && !IsExact(Text(bytes)) {
		content = Field{"content_base64", Text(base64.StdEncoding.EncodeToString([]byte(bytes)))}
	}
	fields := Object{content}
	if p.filename != "" {
		fields = append(fields, Field{"filename", Text(p.filename)})
	}
	if p.hasContentType() {
		fields = append(fields, Field{"content_type", Text(p.contentType)})
	}
	if len(fields) == 1 && content.name == "content" {
		return content.value
	}
	return fields
}
