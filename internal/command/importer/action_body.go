package importer

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/httpmsg"
)

// bodyArgument returns the argument for the body. What json or form cannot hold
// exactly is encoded here, and then needs the Content-Type that is returned.
func (d *Draft) bodyArgument(r *Request) (argument ast.Field, contentType string) {
	switch form, encoded := splitExact(r.Form); {
	case r.JSON != nil && ast.IsExact(r.JSON) && r.JSON != ast.Value(ast.Literal("null")):
		return ast.Field{"json", r.JSON}, ""
	case r.JSON != nil:
		return d.textArgument(r, ast.EncodeJSON(r.JSON)), httpmsg.JSONType
	case len(encoded) > 0 || r.hasNonUTF8Form():
		return d.textArgument(r, encodeFields(r.Form, ast.URLEncode)), httpmsg.FormType
	case r.Form != nil:
		return ast.Field{"form", groupByName(form)}, ""
	case r.Multipart != nil:
		return d.multipartArgument(r)
	case r.Body != nil:
		return d.textArgument(r, r.Body), ""
	}
	return ast.Field{"body_file", r.BodyFile}, ""
}

// hasNonUTF8Form says whether the form has bytes of a charset other than UTF-8, which must not be taken for text.
func (r *Request) hasNonUTF8Form() bool {
	i := r.Headers.IndexFold("Content-Type")
	if i < 0 {
		return false
	}
	contentType, _ := ast.ConstantText(r.Headers[i].Value)
	return httpmsg.CharsetOf(contentType, "").NonUTF8 && !httpmsg.IsASCII(r.Form.HCL())
}

// textArgument returns the argument for a body whose secrets have been replaced. What HCL cannot hold comes from a file.
func (d *Draft) textArgument(r *Request, body ast.Value) ast.Field {
	if ast.IsExact(body) {
		return ast.Field{"body", body}
	}
	if content, constant := ast.ConstantText(body); constant {
		return ast.Field{"body_file", d.AddFile(r, content)}
	}
	return ast.Field{"body_file", d.AddFileVariable(r, Attachment{Name: "its body", Reason: "has a secret or state in text that HCL cannot hold exactly"})}
}

// part is a field of a multipart form, or with a filename a file.
type Part struct {
	httpmsg.PartHeader
	// content is a scalar. With isBytes its text is any bytes, and with encoded it gives base64.
	Content           ast.Value
	IsBytes, IsBase64 bool
}

// multipartArgument encodes a form here if the argument multipart would change it, and then returns its Content-Type.
func (d *Draft) multipartArgument(r *Request) (argument ast.Field, contentType string) {
	if lost := unsupportedInMultipart(r.Multipart); lost != "" {
		body, contentType := encodeMultipart(r.Multipart)
		_, constant := ast.ConstantText(body)
		hasFile := slices.ContainsFunc(r.Multipart, func(p Part) bool { return p.IsBase64 })
		if !hasFile && (constant || ast.IsExact(body)) {
			return d.textArgument(r, body), contentType
		}
		d.Notef("action.%s sends its multipart form without %s.", r.Name, lost)
	}
	fields := make(ast.Object, len(r.Multipart))
	for i, p := range r.Multipart {
		fields[i] = ast.Field{p.Name, p.hclValue()}
	}
	return ast.Field{"multipart", groupByName(fields)}, ""
}

// unsupportedInMultipart names what the argument multipart cannot say about these parts, or returns "".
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
	content := ast.Field{"content", ast.Template{p.Content}}
	if bytes, constant := ast.ConstantText(p.Content); p.IsBase64 {
		content.Name = "content_base64"
	} else if p.IsBytes || constant && !ast.IsExact(ast.Text(bytes)) {
		content = ast.Field{"content_base64", ast.Text(base64.StdEncoding.EncodeToString([]byte(bytes)))}
	}
	fields := ast.Object{content}
	if p.Filename != "" {
		fields = append(fields, ast.Field{"filename", ast.Text(p.Filename)})
	}
	if p.HasContentType() {
		fields = append(fields, ast.Field{"content_type", ast.Text(p.ContentType)})
	}
	if len(fields) == 1 && content.Name == "content" {
		return content.Value
	}
	return fields
}
