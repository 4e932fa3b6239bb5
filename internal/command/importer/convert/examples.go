package convert

import (
	"slices"
	"strings"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/command/importer/secrets"
)

// Examples are what a document's schemas say about the values in its requests. For a recording, they are nil.
type Examples struct {
	// Generated holds the values that the importer made, and choice those of an enum or a const.
	Generated, Enum map[string]bool
	// secret holds those that a schema calls secret, by their field's name. In a path or as a whole body, that is "".
	Secret map[httpmsg.Pair]bool
}

func NewExamples() Examples {
	// Generators write "string" where they have no example.
	return Examples{Generated: map[string]bool{"string": true}, Enum: map[string]bool{}, Secret: map[httpmsg.Pair]bool{}}
}

func (c *Converter) isOpenAPI() bool { return c.examples.Generated != nil }

// replaceExampleSecrets replaces with variables the secrets among the example values in d's requests.
func ReplaceExampleSecrets(d *importer.Draft, examples Examples) {
	c := newConverter(d, "", examples, func(scout *Converter) {
		for _, r := range d.Requests {
			scout.convertExamples(new(*r))
		}
	})
	for _, r := range d.Requests {
		c.convertExamples(r)
	}
}

// convertExamples changes only r's own fields, not what they point to.
func (c *Converter) convertExamples(r *importer.Request) {
	c.current = r
	path, query, _ := strings.Cut(ast.ToString(r.Path[0]), "?")
	around := secrets.Unsuspected
	if secrets.IsLoginPath(path) || secrets.IsLoginName(r.Name) {
		around = secrets.InLogin
	}
	r.Path = c.convertPath(path)
	if query != "" {
		r.Path = append(r.Path, ast.Text("?"), c.convertRawQuery(path, query))
	}
	r.Query = c.convertExampleFields(r.Query, secrets.QuerySuspicion(path, scalarFields(r.Query)))
	r.Form = c.convertExampleFields(r.Form, max(around, secrets.FieldSuspicion(scalarFields(r.Form))))
	r.Headers = c.convertExampleHeaders(r.Headers)
	r.Multipart = c.convertExampleParts(r.Multipart, around)
	if r.JSON != nil {
		r.JSON = c.convertJSON(secrets.FieldPosition("", around), r.JSON)
	}
	if body := ast.ToString(r.Body); body != "" {
		r.Body = c.convertTextBody(body, around)
	}
}

func (c *Converter) convertExample(at secrets.Position, v ast.Value) ast.Value {
	switch v := v.(type) {
	case ast.Delimited:
		items := make(ast.List, len(v.Items))
		for i, item := range v.Items {
			items[i] = c.convertExample(at, item)
		}
		return ast.Delimited{items, v.Separator}
	case ast.Text, ast.Literal:
		if changed := c.substitute(at, ast.ToString(v)); changed != nil {
			return changed
		}
	}
	return v
}

func (c *Converter) convertExampleFields(fields ast.Object, around secrets.Suspicion) ast.Object {
	hidden := slices.Clone(fields)
	for i, f := range fields {
		hidden[i].Value = c.convertExample(secrets.FieldPosition(f.Name, around), f.Value)
	}
	return hidden
}

func (c *Converter) convertExampleHeaders(headers ast.Object) (hidden ast.Object) {
	for _, h := range headers {
		if cookie, ok := h.Value.(ast.Template); ok {
			name := strings.TrimSuffix(ast.ToString(cookie[0]), "=")
			h.Value = ast.Template{cookie[0], escapeCookie(c.convertExample(secrets.FieldPosition(name, secrets.InUnknownHeader), cookie[1]))}
		}
		hidden = append(hidden, ast.Field{h.Name, c.convertExample(secrets.HeaderPosition(h.Name), h.Value)})
	}
	return hidden
}

func (c *Converter) convertExampleParts(parts []importer.Part, around secrets.Suspicion) []importer.Part {
	var fields []httpmsg.Pair
	for _, p := range parts {
		fields = append(fields, httpmsg.Pair{p.Name, ast.ToString(p.Content)})
	}
	around, parts = max(around, secrets.FieldSuspicion(fields)), slices.Clone(parts)
	for i, p := range parts {
		parts[i].Content = c.convertExample(secrets.FieldPosition(p.Name, around), p.Content)
	}
	return parts
}

// escapeCookie escapes the characters that RFC 6265 keeps out of a cookie's value.
func escapeCookie(v ast.Value) ast.Value {
	if array, ok := v.(ast.Delimited); ok {
		items := make(ast.List, len(array.Items))
		for i, item := range array.Items {
			items[i] = escapeCookie(item)
		}
		return ast.Delimited{items, array.Separator}
	}
	return ast.MapParts(v, func(s string) string { return httpmsg.EscapeBytes(s, `",;\`) }, nil)
}
