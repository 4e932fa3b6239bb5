package openapi

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/httpmsg"
)

// bodyKind is a way to send a body. If an operation accepts several, the lowest is chosen.
type bodyKind int

const (
	plainJSONBody bodyKind = iota
	otherJSONBody
	formBody
	multipartBody
	// anyBody is */*, which is sent as JSON unless its schema is a file.
	anyBody
	textBody
	xmlBody
)

func bodyKindOf(contentType string) bodyKind {
	switch bare := httpmsg.MediaType(contentType); {
	case bare == httpmsg.JSONType, bare == "application/*+json":
		return plainJSONBody
	case strings.HasSuffix(bare, "+json"), strings.HasSuffix(bare, "/json"):
		return otherJSONBody
	case bare == httpmsg.FormType:
		return formBody
	case bare == httpmsg.MultipartType:
		return multipartBody
	case bare == "*/*", bare == "application/*":
		return anyBody
	case strings.HasSuffix(bare, "xml"):
		return xmlBody
	}
	return textBody
}

func preferredMedia(content openapi3.Content) (mediaType string, media *openapi3.MediaType) {
	if len(content) == 0 {
		return "", nil
	}
	byKind := func(a, b string) int { return cmp.Compare(bodyKindOf(a), bodyKindOf(b)) }
	mediaType = slices.MinFunc(slices.Sorted(maps.Keys(content)), byKind)
	return mediaType, content[mediaType]
}

func (s *builder) addBody(r *importer.Request, content openapi3.Content) {
	mediaType, media := preferredMedia(content)
	s.workDone += nodeBytes * len(content)
	if media == nil {
		return
	}
	schema, example := s.merge(media.Schema), firstExample(media.Examples, media.Example)
	kind := resolveBodyKind(bodyKindOf(mediaType), content, schema)
	v := s.valueFor(r, media.Schema, example)
	if example == nil && schema.example() == nil && schema.kind() == "" && kind < textBody {
		v = ast.Object{}
	}
	s.markSecret("", v, schema)
	fields, isObject := v.(ast.Object)
	_, isList := v.(ast.List)
	switch {
	case kind == plainJSONBody:
		r.JSON = v
		return
	case kind == formBody && isObject:
		r.Form = ast.Object{}
		for _, f := range fields {
			r.Form = append(r.Form, s.formFields(f, schema, media)...)
		}
		return
	case kind == multipartBody && isObject:
		r.Multipart = []importer.Part{}
		for _, f := range fields {
			r.Multipart = append(r.Multipart, s.formParts(f, schema, media)...)
		}
		return
	case kind == otherJSONBody:
		r.JSON = v
	case isObject || isList || kind == xmlBody && example == nil && schema.example() == nil:
		r.Body = ast.Text("")
		s.Notef("action.%s has an empty body, since the document has no text of it as %s.", r.Name, mediaType)
	default:
		r.Body = ast.Text(ast.ToString(v))
	}
	if strings.Contains(mediaType, "*") {
		mediaType = "application/octet-stream"
	}
	r.Headers.Add("Content-Type", ast.Text(mediaType))
}

// resolveBodyKind resolves */*, and makes OpenAPI 2.0's formData a form, whatever media type its operation declares.
func resolveBodyKind(kind bodyKind, content openapi3.Content, schema mergedSchema) bodyKind {
	formData, file := false, false
	for _, part := range schema.schemas {
		for _, property := range part.Properties {
			if property.Value.Extensions["x-formData-name"] != nil {
				formData, file = true, file || property.Value.Format == "binary"
			}
		}
	}
	switch {
	case file, formData && content[httpmsg.FormType] == nil && content[httpmsg.MultipartType] != nil:
		return multipartBody
	case formData:
		return formBody
	case kind == anyBody && schema.isFile():
		return textBody
	case kind == anyBody:
		return plainJSONBody
	}
	return kind
}

// formFieldParameter describes a form's field as a query parameter, since both are serialized alike.
func formFieldParameter(name string, form mergedSchema, media *openapi3.MediaType) *openapi3.Parameter {
	encoding := cmp.Or(media.Encoding[name], &openapi3.Encoding{})
	p := &openapi3.Parameter{In: "query", Name: name, Style: encoding.Style, Explode: encoding.Explode}
	if described := form.property(name); len(described) > 0 {
		p.Schema, p.Extensions = described[0], described[0].Value.Extensions
	}
	return p
}

// hasStyle reports whether a form's field has an OpenAPI style (a serialization), which overrides its content type.
func hasStyle(p *openapi3.Parameter) bool {
	return p.Style != "" || p.Explode != nil || p.Extensions[collectionFormat] != nil
}

// fieldContentType returns the content type that the document gives a form's field, or "" if that is a wildcard.
func fieldContentType(name string, media *openapi3.MediaType) string {
	first, _, _ := strings.Cut(cmp.Or(media.Encoding[name], &openapi3.Encoding{}).ContentType, ",")
	if strings.Contains(first, "*") {
		return ""
	}
	return first
}

// formFields returns what a property adds to a URL-encoded form.
func (s *builder) formFields(f ast.Field, form mergedSchema, media *openapi3.MediaType) ast.Object {
	p := formFieldParameter(f.Name, form, media)
	_, isObject := f.Value.(ast.Object)
	if isObject && !hasStyle(p) && bodyKindOf(fieldContentType(f.Name, media)) <= otherJSONBody {
		return ast.Object{{Name: f.Name, Value: ast.ToScalar(f.Value)}}
	}
	return s.serialize(p, f.Value)
}

// formParts returns what a property adds to a multipart form. Without a style, each array item is a part.
func (s *builder) formParts(f ast.Field, form mergedSchema, media *openapi3.MediaType) (parts []importer.Part) {
	schema := s.merge(form.property(f.Name)...)
	isFile := schema.isFile() || s.merge(schema.items()).isFile()
	if p := formFieldParameter(f.Name, form, media); hasStyle(p) && !isFile {
		for _, styled := range s.serialize(p, f.Value) {
			parts = append(parts, importer.Part{PartHeader: httpmsg.PartHeader{Name: styled.Name}, Content: styled.Value})
		}
		return parts
	}
	for _, item := range ast.ToList(f.Value) {
		if item == ast.Null {
			continue
		}
		s.workDone += nodeBytes * len(f.Name)
		p := importer.Part{PartHeader: httpmsg.PartHeader{Name: f.Name}, Content: ast.Text(ast.ToString(item))}
		if !ast.IsScalar(item) {
			p.ContentType = httpmsg.JSONType
		} else if isFile {
			p.Filename, p.ContentType = "example", "application/octet-stream"
		}
		p.ContentType = cmp.Or(fieldContentType(f.Name, media), p.ContentType)
		parts = append(parts, p)
	}
	return parts
}
