package importer

import (
	"slices"
	"strings"
)

// Examples are what a document's schemas say about the values in its requests. For a recording, they are nil.
type Examples struct {
	// Generated holds the values that the importer made, and choice those of an enum or a const.
	Generated, Enum map[string]bool
	// secret holds those that a schema calls secret, by their field's name. In a path or as a whole body, that is "".
	secret map[Pair]bool
}

func NewExamples() Examples {
	// Generators write "string" where they have no example.
	return Examples{Generated: map[string]bool{"string": true}, Enum: map[string]bool{}, secret: map[Pair]bool{}}
}

func (c *Converter) isOpenAPI() bool { return c.examples.Generated != nil }

// replaceExampleSecrets replaces with variables the secrets among the example values in d's requests.
func replaceExampleSecrets(d *Draft, examples Examples) {
	c := newConverter(d, "", examples, func(scout *Converter) {
		for _, r := range d.requests {
			scout.convertExamples(new(*r))
		}
	})
	for _, r := range d.requests {
		c.convertExamples(r)
	}
}

// convertExamples changes only r's own fields, not what they point to.
func (c *Converter) convertExamples(r *request) {
	c.current = r
	path, query, _ := strings.Cut(ToString(r.path[0]), "?")
	around := unsuspected
	if isLoginPath(path) || IsLoginName(r.name) {
		around = inLogin
	}
	r.path = c.convertPath(path)
	if query != "" {
		r.path = append(r.path, Text("?"), c.convertRawQuery(path, query))
	}
	r.query = c.convertExampleFields(r.query, querySuspicion(path, scalarFields(r.query)))
	r.form = c.convertExampleFields(r.form, max(around, FieldSuspicion(scalarFields(r.form))))
	r.headers = c.convertExampleHeaders(r.headers)
	r.multipart = c.convertExampleParts(r.multipart, around)
	if r.JSON != nil {
		r.JSON = c.convertJSON(FieldPosition("", around), r.JSON)
	}
	if body := ToString(r.body); body != "" {
		r.body = c.convertTextBody(body, around)
	}
}

func (c *Converter) convertExample(at Position, v Value) Value {
	switch v := v.(type) {
	case Delimited:
		items := make(List, len(v.items))
		for i, item := range v.items {
			items[i] = c.convertExample(at, item)
		}
		return Delimited{items, v.separator}
	case Text, Literal:
		if changed := c.substitute(at, ToString(v)); changed != nil {
			return changed
		}
	}
	return v
}

func (c *Converter) convertExampleFields(fields Object, around suspicion) Object {
	hidden := slices.Clone(fields)
	for i, f := range fields {
		hidden[i].value = c.convertExample(FieldPosition(f.name, around), f.value)
	}
	return hidden
}

func (c *Converter) convertExampleHeaders(headers Object) (hidden Object) {
	for _, h := range headers {
		if cookie, ok := h.value.(Template); ok {
			name := strings.TrimSuffix(ToString(cookie[0]), "=")
			h.value = Template{cookie[0], escapeCookie(c.convertExample(FieldPosition(name, inUnknownHeader), cookie[1]))}
		}
		hidden = append(hidden, Field{h.name, c.convertExample(HeaderPosition(h.name), h.value)})
	}
	return hidden
}

func (c *Converter) convertExampleParts(parts []part, around suspicion) []part {
	var fields []Pair
	for _, p := range parts {
		fields = append(fields, Pair{p.name, ToString(p.content)})
	}
	around, parts = max(around, FieldSuspicion(fields)), slices.Clone(parts)
	for i, p := range parts {
		parts[i].content = c.convertExample(FieldPosition(p.name, around), p.content)
	}
	return parts
}

// escapeCookie escapes the characters that RFC 6265 keeps out of a cookie's value.
func escapeCookie(v Value) Value {
	if array, ok := v.(Delimited); ok {
		items := make(List, len(array.items))
		for i, item := range array.items {
			items[i] = escapeCookie(item)
		}
		return Delimited{items, array.separator}
	}
	return mapParts(v, func(s string) string { return escapeBytes(s, `",;\`) }, nil)
}
