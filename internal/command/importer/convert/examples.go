package convert

import (
	"cmp"
	"slices"
	"strings"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/command/importer/secrets"
)

// Examples is what an OpenAPI document's schemas say about its example values. It is zero for a recording.
type Examples struct {
	// Generated holds the values that the importer made up, and Enum the values from an enum or a const.
	Generated, Enum map[string]bool
	secret          map[httpmsg.Pair]bool
}

// NewExamples returns an Examples that is ready to be filled.
func NewExamples() Examples {
	generated := map[string]bool{"string": true} // what OpenAPI generators write when they have no example
	return Examples{Generated: generated, Enum: map[string]bool{}, secret: map[httpmsg.Pair]bool{}}
}

// MarkSecret records that a value is secret in the named field. The name is "" for a path segment or a whole body.
func (e Examples) MarkSecret(name, value string) {
	e.secret[httpmsg.Pair{Name: name, Value: value}] = true
}

// IsSecret reports whether MarkSecret was called with this name and value.
func (e Examples) IsSecret(name, value string) bool {
	return e.secret[httpmsg.Pair{Name: name, Value: value}]
}

func (c *Converter) isOpenAPI() bool { return c.examples.Generated != nil }

// ReplaceExampleSecrets replaces with variables the secrets among the example values in d's requests.
func ReplaceExampleSecrets(d *importer.Draft, examples Examples) {
	c := newConverter(d, "", examples, func(first *Converter) {
		for _, r := range d.Requests {
			first.convertExamples(new(*r))
		}
	})
	for _, r := range d.Requests {
		c.convertExamples(r)
	}
}

// convertExamples replaces the secrets in r. It never changes what r's fields point to, so r may be a shallow copy.
func (c *Converter) convertExamples(r *importer.Request) {
	c.current = r
	path, query, _ := strings.Cut(ast.ToString(r.Path[0]), "?")
	suspicion := secrets.Unsuspected
	if secrets.IsLoginPath(path) || secrets.IsLoginName(r.Name) {
		suspicion = secrets.InLogin
	}
	r.Path = c.convertPathAndQuery(path, query)
	r.Query = c.convertExampleFields(r.Query, secrets.QuerySuspicion(path, scalarFields(r.Query)))
	r.Form = c.convertExampleFields(r.Form, max(suspicion, secrets.FieldSuspicion(scalarFields(r.Form))))
	r.Headers = c.convertExampleHeaders(r.Headers)
	r.Multipart = c.convertExampleParts(r.Multipart, suspicion)
	if r.JSON != nil {
		r.JSON = c.convertJSON(secrets.FieldPosition("", suspicion), r.JSON)
	}
	if body := ast.ToString(r.Body); body != "" {
		r.Body = c.convertTextBody(body, suspicion)
	}
}

func (c *Converter) convertExample(at secrets.Position, v ast.Value) ast.Value {
	switch v := v.(type) {
	case ast.Delimited:
		return v.Map(func(item ast.Value) ast.Value { return c.convertExample(at, item) })
	case ast.Text, ast.Literal:
		return cmp.Or(c.substitute(at, ast.ToString(v)), v)
	}
	return v
}

func (c *Converter) convertExampleFields(fields ast.Object, suspicion secrets.Suspicion) ast.Object {
	converted := slices.Clone(fields)
	for i, f := range fields {
		converted[i].Value = c.convertExample(secrets.FieldPosition(f.Name, suspicion), f.Value)
	}
	return converted
}

func (c *Converter) convertExampleHeaders(headers ast.Object) (converted ast.Object) {
	for _, h := range headers {
		if cookie, ok := h.Value.(ast.Template); ok {
			name := strings.TrimSuffix(ast.ToString(cookie[0]), "=")
			value := c.convertExample(secrets.FieldPosition(name, secrets.InUnknownHeader), cookie[1])
			h.Value = ast.Template{cookie[0], escapeCookie(value)}
		}
		converted.Add(h.Name, c.convertExample(secrets.HeaderPosition(h.Name), h.Value))
	}
	return converted
}

func (c *Converter) convertExampleParts(parts []importer.Part, suspicion secrets.Suspicion) []importer.Part {
	var fields httpmsg.Pairs
	for _, p := range parts {
		fields.Add(p.Name, ast.ToString(p.Content))
	}
	suspicion = max(suspicion, secrets.FieldSuspicion(fields))
	parts = slices.Clone(parts)
	for i, p := range parts {
		parts[i].Content = c.convertExample(secrets.FieldPosition(p.Name, suspicion), p.Content)
	}
	return parts
}

// escapeCookie escapes the characters that RFC 6265 forbids in a cookie's value.
func escapeCookie(v ast.Value) ast.Value {
	if array, ok := v.(ast.Delimited); ok {
		return array.Map(escapeCookie)
	}
	return ast.MapParts(v, func(s string) string { return httpmsg.EscapeBytes(s, `",;\`) }, nil)
}
