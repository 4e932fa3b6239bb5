package importer

import (
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// exampleFacts are what a document's schemas say about the values in its requests. For a recording, they are nil.
type exampleFacts struct {
	// madeUp holds the values that the importer made, and choice those of an enum or a const.
	madeUp, choice map[string]bool
	// secret holds those that a schema calls secret, by their field's name. In a path or as a whole body, that is "".
	secret map[pair]bool
}

func newExampleFacts() exampleFacts {
	// Generators write "string" where they have no example.
	return exampleFacts{madeUp: map[string]bool{"string": true}, choice: map[string]bool{}, secret: map[pair]bool{}}
}

func (c *converter) fromDocument() bool { return c.examples.madeUp != nil }

func (m merged) isChoice() bool {
	return firstOf(m, func(s *openapi3.Schema) bool { return len(s.Enum) > 0 || s.Extensions["const"] != nil })
}

func (m merged) isSecret() bool {
	writeOnly := firstOf(m, func(s *openapi3.Schema) bool { return s.WriteOnly })
	return m.format() == "password" || writeOnly && !m.isChoice()
}

// markSecret records v, or its items, if its schema calls it secret.
func (s *sampler) markSecret(name string, v value, m merged) {
	if !m.isSecret() && (m.items() == nil || !s.merge(m.items()).isSecret()) {
		return
	}
	for _, item := range asList(v) {
		if spelled := spelling(item); m.format() == "password" || !isHarmlessValue(spelled) {
			s.examples.secret[pair{name, spelled}] = true
		}
	}
}

// serverPath splits the path of a server between its variable's default and each request.
// A default cannot hold a variable, so a path with a secret in it goes to the requests.
func (s *specImport) serverPath(server specServer) (inDefault, inRequest string) {
	hasSecret := withoutSecrets("http://host"+server.path, "") != "http://host"+server.path
	for segment := range strings.SplitSeq(percentDecoded(server.path), "/") {
		if isCredential(specPlaceholder.FindString(segment)) {
			hasSecret, s.examples.secret[pair{"", segment}] = true, true
		}
	}
	if hasSecret {
		return "", server.path
	}
	return server.path, ""
}

// replaceExampleSecrets replaces with variables the secrets among the example values in d's requests.
func replaceExampleSecrets(d *draft, examples exampleFacts) {
	c := newConverter(d, "", examples, func(scout *converter) {
		for _, r := range d.requests {
			scout.hideExamples(new(*r))
		}
	})
	for _, r := range d.requests {
		c.hideExamples(r)
	}
}

// hideExamples changes only r's own fields, not what they point to.
func (c *converter) hideExamples(r *request) {
	c.current = r
	path, query, _ := strings.Cut(spelling(r.path[0]), "?")
	around := unsuspected
	if isLoginPath(path) || namesLogin(r.name) {
		around = inLogin
	}
	r.path = c.path(path)
	if query != "" {
		r.path = append(r.path, text("?"), c.rawQuery(path, query))
	}
	r.query = c.exampleFields(r.query, querySuspicion(path, scalarFields(r.query)))
	r.form = c.exampleFields(r.form, max(around, suspicionAmong(scalarFields(r.form))))
	r.headers = c.exampleHeaders(r.headers)
	r.multipart = c.exampleParts(r.multipart, around)
	if r.json != nil {
		r.json = c.json(spotNamed("", around), r.json)
	}
	if body := spelling(r.body); body != "" {
		r.body = c.textBody(body, around)
	}
}

func (c *converter) example(at spot, v value) value {
	switch v := v.(type) {
	case delimited:
		items := make(list, len(v.items))
		for i, item := range v.items {
			items[i] = c.example(at, item)
		}
		return delimited{items, v.separator}
	case text, literal:
		if changed := c.scalar(at, spelling(v)); changed != nil {
			return changed
		}
	}
	return v
}

func (c *converter) exampleFields(fields object, around suspicion) object {
	hidden := slices.Clone(fields)
	for i, f := range fields {
		hidden[i].value = c.example(spotNamed(f.name, around), f.value)
	}
	return hidden
}

func (c *converter) exampleHeaders(headers object) (hidden object) {
	for _, h := range headers {
		if cookie, ok := h.value.(template); ok {
			name := strings.TrimSuffix(spelling(cookie[0]), "=")
			h.value = template{cookie[0], escapeCookie(c.example(spotNamed(name, inUnknownHeader), cookie[1]))}
		}
		hidden = append(hidden, field{h.name, c.example(headerSpot(h.name), h.value)})
	}
	return hidden
}

func (c *converter) exampleParts(parts []part, around suspicion) []part {
	var fields []pair
	for _, p := range parts {
		fields = append(fields, pair{p.name, spelling(p.content)})
	}
	around, parts = max(around, suspicionAmong(fields)), slices.Clone(parts)
	for i, p := range parts {
		parts[i].content = c.example(spotNamed(p.name, around), p.content)
	}
	return parts
}

// markPathSecret records the example of a path's parameter that is named like a credential, or whose schema calls it secret.
func (s *specImport) markPathSecret(p *openapi3.Parameter, segment string) {
	if isCredential(p.Name) || s.merge(p.Schema).isSecret() {
		s.examples.secret[pair{"", percentDecoded(segment)}] = true
	}
}
