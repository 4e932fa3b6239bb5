package importer

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// bodyKind is a way to send a body. Of several on offer, the least is taken.
type bodyKind int

const (
	plainJSONBody bodyKind = iota
	otherJSONBody
	formBody
	multipartBody
	// anyBody is */*, which stands for JSON unless its schema is a file.
	anyBody
	textBody
	xmlBody
)

func bodyKindOf(contentType string) bodyKind {
	switch bare := mediaType(contentType); {
	case bare == jsonType, bare == "application/*+json":
		return plainJSONBody
	case strings.HasSuffix(bare, "+json"), strings.HasSuffix(bare, "/json"):
		return otherJSONBody
	case bare == formType:
		return formBody
	case bare == multipartType:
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
	mediaType = slices.MinFunc(slices.Sorted(maps.Keys(content)), func(a, b string) int { return cmp.Compare(bodyKindOf(a), bodyKindOf(b)) })
	return mediaType, content[mediaType]
}

func (s *specImport) body(r *request, content openapi3.Content) {
	mediaType, media := preferredMedia(content)
	if s.work += nodeBytes * len(content); media == nil {
		return
	}
	schema, example := s.merge(media.Schema), firstExample(media.Examples, media.Example)
	kind, v := settleBody(bodyKindOf(mediaType), content, schema), s.valueFor(r, media.Schema, example)
	if example == nil && schema.given() == nil && schema.kind() == "" && kind < textBody {
		v = object{}
	}
	s.markSecret("", v, schema)
	fields, isObject := v.(object)
	_, isList := v.(list)
	switch {
	case kind == plainJSONBody:
		r.json = v
		return
	case kind == formBody && isObject:
		for _, f := range fields {
			r.form = append(r.form, s.serialize(formField(f.name, schema, media), f.value)...)
		}
		return
	case kind == multipartBody && isObject:
		for _, f := range fields {
			r.multipart = append(r.multipart, s.formPart(f, s.merge(schema.property(f.name)...), media.Encoding[f.name]))
		}
		return
	case kind == otherJSONBody:
		r.json = v
	case isObject || isList || kind == xmlBody && example == nil && schema.given() == nil:
		r.body = text("")
		s.note("action.%s has an empty body, since the document has no text of it as %s.", r.name, mediaType)
	default:
		r.body = text(spelling(v))
	}
	if strings.Contains(mediaType, "*") {
		mediaType = "application/octet-stream"
	}
	r.headers = append(r.headers, field{"Content-Type", text(mediaType)})
}

// settleBody decides what the media type leaves open, and keeps 2.0's formData a form whatever else its operation consumes.
func settleBody(kind bodyKind, content openapi3.Content, schema merged) bodyKind {
	formData, file := false, false
	for _, part := range schema.all {
		for _, property := range part.Properties {
			if property.Value.Extensions["x-formData-name"] != nil {
				formData, file = true, file || property.Value.Format == "binary"
			}
		}
	}
	switch {
	case file, formData && content[formType] == nil && content[multipartType] != nil:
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

// formField describes a field as the query parameter that is spelled like it.
func formField(name string, form merged, media *openapi3.MediaType) *openapi3.Parameter {
	encoding := cmp.Or(media.Encoding[name], &openapi3.Encoding{})
	p := &openapi3.Parameter{In: "query", Name: name, Style: encoding.Style, Explode: encoding.Explode}
	if described := form.property(name); len(described) > 0 {
		p.Extensions = described[0].Value.Extensions
	}
	return p
}

// formPart takes the first item of an array, since http_request has one part for each name.
func (s *specImport) formPart(f field, schema merged, encoding *openapi3.Encoding) part {
	if items, ok := f.value.(list); ok && len(items) > 0 {
		f.value, schema = items[0], s.merge(schema.items())
	}
	p := part{name: f.name, content: text(spelling(f.value))}
	if _, ok := f.value.(object); ok {
		p.contentType = jsonType
	} else if schema.isFile() {
		p.filename, p.contentType = "example", "application/octet-stream"
	}
	if encoding != nil {
		if first, _, _ := strings.Cut(encoding.ContentType, ","); first != "" && !strings.Contains(first, "*") {
			p.contentType = first
		}
	}
	return p
}
