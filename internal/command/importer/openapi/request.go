package openapi

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/command/importer/secrets"
)

// addParameter adds to the query, the cookies or the headers.
func addParameter(r *importer.Request, in, name string, v ast.Value) {
	switch in {
	case "query":
		r.Query = append(r.Query, ast.Field{name, v})
	case "cookie":
		r.Headers = append(r.Headers, ast.Field{"Cookie", ast.Template{ast.Text(name + "="), v}})
	case "header":
		r.Headers = append(r.Headers, ast.Field{name, v})
	}
}

// addParameters takes the operation's own before those of its path, which they override.
func (s *builder) addParameters(r *importer.Request, path string, declared openapi3.Parameters) {
	inPath, seen := map[string]string{}, filledBySecurity(r)
	var left []string
	for _, ref := range declared {
		p, key := ref.Value, parameterKey(ref.Value.In, ref.Value.Name)
		if s.work += nodeBytes * len(key); seen[key] || p.Name == "" {
			continue
		}
		seen[key] = true
		if !slices.Contains([]string{"query", "header", "path", "cookie"}, p.In) {
			s.Notef("Left out the parameter %.60q of action.%s, which is not in the query, a header, the path or a cookie.", p.Name, r.Name)
			continue
		}
		switch v := s.parameterValue(r, p); {
		case v == nil:
			left = append(left, firstLine(p.Name))
		case p.In == "path":
			inPath[p.Name] = s.pathSegment(p, v)
			s.markPathSecret(p, inPath[p.Name])
		default:
			for _, f := range s.serialize(p, v) {
				addParameter(r, p.In, f.Name, f.Value)
			}
		}
	}
	if len(left) > 0 {
		r.Comment += "\nOptional, and left out: " + strings.Join(left, ", ")
	}
	r.Path = ast.Template{ast.Text(s.fillPath(path, inPath))}
}

var (
	// pathPlaceholder may hold a pattern, which may hold braces.
	pathPlaceholder = regexp.MustCompile(`\{(?:[^{}]|\{[^{}]*\})*\}`)
	// queryTemplate is how Springfox ends a path, as in /users{?page,size}. Those are declared as parameters too.
	queryTemplate = regexp.MustCompile(`\{[?&][^{}]*\}`)
)

// fillPath also takes the placeholders of routers: {id:[0-9]+}, {*rest}, {path+} and {id?}.
func (s *builder) fillPath(path string, segments map[string]string) string {
	// A fragment only tells two operations on one path apart.
	path, _, _ = strings.Cut(queryTemplate.ReplaceAllString(path, ""), "#")
	path = pathPlaceholder.ReplaceAllStringFunc(path, func(placeholder string) string {
		whole := placeholder[1 : len(placeholder)-1]
		name, _, _ := strings.Cut(whole, ":")
		segment := cmp.Or(segments[whole], segments[strings.Trim(name, "*+? ")], "1")
		if s.work += nodeBytes * len(segment); s.isExhausted() {
			return ""
		}
		return segment
	})
	return "/" + strings.TrimPrefix(path, "/")
}

// parameterKey ignores the case of a header's name.
func parameterKey(in, name string) string {
	if in == "header" {
		name = strings.ToLower(name)
	}
	return in + " " + name
}

// filledBySecurity lists the parameters that r has already, and Content-Type, which its body sets.
func filledBySecurity(r *importer.Request) map[string]bool {
	filled := map[string]bool{"header content-type": true, "header authorization": r.Bearer != nil || r.Username != nil}
	for _, f := range r.Query {
		filled[parameterKey("query", f.Name)] = true
	}
	for _, f := range r.Headers {
		if cookie, ok := f.Value.(ast.Template); ok {
			filled[parameterKey("cookie", strings.TrimSuffix(ast.ToString(cookie[0]), "="))] = true
		}
		filled[parameterKey("header", f.Name)] = true
	}
	return filled
}

// parameterValue returns nil for an optional one that the document has no value for, since a made-up filter finds nothing.
func (s *builder) parameterValue(r *importer.Request, p *openapi3.Parameter) ast.Value {
	schema, example := p.Schema, firstExample(p.Examples, p.Example, p.Extensions["x-example"])
	_, media := preferredMedia(p.Content)
	if media != nil {
		schema, example = media.Schema, cmp.Or(example, firstExample(media.Examples, media.Example))
	}
	required, m := p.Required || p.In == "path", s.merge(schema)
	switch credential := p.In != "path" && secrets.IsCredentialName(p.Name); {
	case credential && required:
		return s.secretVariable(secrets.VariableName(p.Name), "The whole value of "+p.Name+", in the "+p.In+".", fmt.Sprintf("the parameter %.60q of action.%s", p.Name, r.Name))
	case credential, !required && example == nil && !s.hasValue(m):
		return nil
	case media != nil:
		return ast.Text(ast.ToString(s.valueFor(r, schema, example)))
	}
	v := s.valueFor(r, schema, example)
	if items, isList := v.(ast.List); isList && len(items) == 0 && p.In == "path" {
		v = ast.List{s.valueFor(r, m.items(), nil)} // with nothing in its place, the path would be another one
	}
	s.markSecret(p.Name, v, m)
	if fields, ok := v.(ast.Object); ok && p.In == "query" && example == nil && m.example() == nil {
		return slices.DeleteFunc(fields, func(f ast.Field) bool { return !m.requires(f.Name) && !s.hasValue(s.merge(m.property(f.Name)...)) })
	}
	return v
}

// hasValue says whether the document offers one for a schema, or for its items.
func (s *builder) hasValue(m mergedSchema) bool {
	return m.example() != nil || s.merge(m.items()).example() != nil
}

func firstExample(named openapi3.Examples, fields ...any) ast.Value {
	for _, name := range slices.Sorted(maps.Keys(named)) {
		fields = append(fields, named[name].Value.Value)
	}
	return firstEncoded(fields...)
}

func (s *builder) valueFor(r *importer.Request, schema *openapi3.SchemaRef, example ast.Value) ast.Value {
	v, whole := s.sample(cmp.Or(schema, openapi3.NewSchema().NewRef()), example)
	if !whole {
		s.Notef("action.%s lacks some required values, since their schema is recursive or very large.", r.Name)
	}
	return v
}

// markPathSecret records the example of a path's parameter that is named like a credential, or whose schema calls it secret.
func (s *builder) markPathSecret(p *openapi3.Parameter, segment string) {
	if secrets.IsCredentialName(p.Name) || s.merge(p.Schema).isSecret() {
		s.examples.Secret[httpmsg.Pair{"", httpmsg.PercentDecode(segment)}] = true
	}
}
