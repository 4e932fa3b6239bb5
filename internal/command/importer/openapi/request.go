package openapi

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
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
		r.Query.Add(name, v)
	case "cookie":
		r.Headers.Add("Cookie", ast.Template{ast.Text(name + "="), v})
	case "header":
		r.Headers.Add(name, v)
	}
}

// addParameters adds the declared parameters. If a name repeats the first wins, so the operation's must come first.
func (s *builder) addParameters(r *importer.Request, path string, declared openapi3.Parameters) {
	inPath, seen := map[string]string{}, filledBySecurity(r)
	var omitted []string
	for _, ref := range declared {
		p, key := ref.Value, parameterKey(ref.Value.In, ref.Value.Name)
		s.workDone += nodeBytes * len(key)
		if seen[key] || p.Name == "" {
			continue
		}
		seen[key] = true
		if !slices.Contains([]string{"query", "header", "path", "cookie"}, p.In) {
			s.Notef("Left out the parameter %.60q of action.%s, which is not in the query, a header, the path or a cookie.",
				p.Name, r.Name)
			continue
		}
		switch v := s.parameterValue(r, p); {
		case v == nil:
			omitted = append(omitted, firstLine(p.Name))
		case p.In == "path":
			inPath[p.Name] = s.pathSegment(p, v)
			if secrets.IsCredentialName(p.Name) || s.merge(p.Schema).isSecret() {
				s.examples.MarkSecret("", httpmsg.PercentDecode(inPath[p.Name]))
			}
		default:
			for _, f := range s.serialize(p, v) {
				addParameter(r, p.In, f.Name, f.Value)
			}
		}
	}
	if len(omitted) > 0 {
		r.Comment += "\nOptional, and left out: " + strings.Join(omitted, ", ")
	}
	r.Path = ast.Template{ast.Text(s.fillPath(path, inPath))}
}

var (
	// pathPlaceholder matches {name}, which may include a pattern with braces of its own.
	pathPlaceholder = regexp.MustCompile(`\{(?:[^{}]|\{[^{}]*\})*\}`)
	// queryTemplate matches the suffix in /users{?page,size}. Those names are also declared as parameters.
	queryTemplate = regexp.MustCompile(`\{[?&][^{}]*\}`)
)

// fillPath replaces the placeholders in a path, including router syntax: {id:[0-9]+}, {*rest}, {path+} and {id?}.
func (s *builder) fillPath(path string, segments map[string]string) string {
	// A fragment only serves to distinguish two operations on one path.
	path, _, _ = strings.Cut(queryTemplate.ReplaceAllString(path, ""), "#")
	path = pathPlaceholder.ReplaceAllStringFunc(path, func(placeholder string) string {
		whole := placeholder[1 : len(placeholder)-1]
		name, _, _ := strings.Cut(whole, ":")
		segment := cmp.Or(segments[whole], segments[strings.Trim(name, "*+? ")], "1")
		s.workDone += nodeBytes * len(segment)
		if s.isOverLimit() {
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

// filledBySecurity returns the keys of the parameters that r already has, and of Content-Type, which its body sets.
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

// parameterValue returns nil for an optional parameter with no example, since a made-up filter would find nothing.
func (s *builder) parameterValue(r *importer.Request, p *openapi3.Parameter) ast.Value {
	schema, example := p.Schema, firstExample(p.Examples, p.Example, p.Extensions["x-example"])
	_, media := preferredMedia(p.Content)
	if media != nil {
		schema, example = media.Schema, cmp.Or(example, firstExample(media.Examples, media.Example))
	}
	required, m := p.Required || p.In == "path", s.merge(schema)
	switch credential := p.In != "path" && secrets.IsCredentialName(p.Name); {
	case credential && required:
		description := "The whole value of " + p.Name + ", in the " + p.In + "."
		source := fmt.Sprintf("the parameter %.60q of action.%s", p.Name, r.Name)
		return s.secretVariable(secrets.VariableName(p.Name), description, source)
	case credential, !required && example == nil && !s.hasValue(m):
		return nil
	case media != nil:
		return ast.Text(ast.ToString(s.valueFor(r, schema, example)))
	}
	v := s.valueFor(r, schema, example)
	if items, isList := v.(ast.List); isList && len(items) == 0 && p.In == "path" {
		v = ast.List{s.valueFor(r, m.items(), nil)} // an empty segment would give a different path
	}
	s.markSecret(p.Name, v, m)
	if fields, ok := v.(ast.Object); ok && p.In == "query" && example == nil && m.example() == nil {
		return slices.DeleteFunc(fields, func(f ast.Field) bool {
			return !m.requires(f.Name) && !s.hasValue(s.merge(m.property(f.Name)...))
		})
	}
	return v
}

// hasValue reports whether the document has an example for a schema, or for its items.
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
	v, whole := s.exampleValue(cmp.Or(schema, openapi3.NewSchema().NewRef()), example)
	if !whole {
		s.Notef("action.%s lacks some required values, since their schema is recursive or very large.", r.Name)
	}
	return v
}

// separators holds the separator for each OpenAPI 3 style and 2.0 collectionFormat that does not use a comma.
var separators = map[string]string{"spaceDelimited": " ", "ssv": " ", "pipeDelimited": "|", "pipes": "|", "tsv": "\t"}

// styleOf returns a parameter's style or collectionFormat, and whether each item has a field of its own.
func styleOf(p *openapi3.Parameter) (style string, explode bool) {
	format, _ := p.Extensions[collectionFormat].(string)
	style = cmp.Or(format, p.Style, "form")
	if p.Explode != nil {
		return style, *p.Explode
	}
	return style, (p.In == "query" || p.In == "cookie") && (style == "form" || style == "multi")
}

// serialize returns the fields for a parameter in its OpenAPI style. Null and empty arrays or objects give no field.
func (s *builder) serialize(p *openapi3.Parameter, v ast.Value) (fields ast.Object) {
	style, explode := styleOf(p)
	v = s.joinInnerArrays(v, s.merge(p.Schema))
	switch {
	case style == "deepObject":
		fields = s.deepFields(p.Name, p.Name, v)
	case ast.IsScalar(v) || explode && p.In != "header":
		fields = s.explodedFields(p.Name, v)
	default:
		if items := scalarItems(v, explode); len(items) > 0 {
			fields.Add(p.Name, ast.Delimited{Items: items, Separator: cmp.Or(separators[style], ",")})
		}
	}
	s.workDone += nodeBytes * len(p.Name) * len(fields)
	return fields
}

// explodedFields returns a field for each item of an array, or for each member of an object.
func (s *builder) explodedFields(name string, v ast.Value) (fields ast.Object) {
	members, isObject := v.(ast.Object)
	if !isObject {
		members = ast.Object{{Name: name, Value: v}}
	}
	for _, member := range members {
		for _, item := range scalarItems(ast.ToList(member.Value), false) {
			s.workDone += len(member.Name)
			fields.Add(member.Name, item)
		}
	}
	return fields
}

// deepFields names each scalar in v by its path, as in filter[tags][0]. property is the last name in that path.
func (s *builder) deepFields(name, property string, v ast.Value) (fields ast.Object) {
	s.workDone += nodeBytes * len(name)
	if s.isOverLimit() || v == ast.Null {
		return nil
	}
	switch v := v.(type) {
	case ast.Object:
		for _, member := range v {
			fields = append(fields, s.deepFields(name+"["+member.Name+"]", member.Name, member.Value)...)
		}
		return fields
	case ast.List:
		for i, item := range v {
			fields = append(fields, s.deepFields(name+"["+strconv.Itoa(i)+"]", property, item)...)
		}
		return fields
	}
	if s.examples.IsSecret(property, ast.ToString(v)) {
		s.examples.MarkSecret(name, ast.ToString(v))
	}
	return ast.Object{{Name: name, Value: ast.ToScalar(v)}}
}

// joinInnerArrays joins the arrays nested in an array according to their 2.0 collectionFormat.
func (s *builder) joinInnerArrays(v ast.Value, schema mergedSchema) ast.Value {
	items, isList := v.(ast.List)
	if !isList || s.doc.Extensions[fromSwagger] == nil {
		return v
	}
	inner := s.merge(schema.items())
	separator := cmp.Or(separators[inner.extension(collectionFormat)], ",")
	joined := make(ast.List, len(items))
	for i, item := range items {
		joined[i] = item
		if _, nested := item.(ast.List); nested {
			joined[i] = ast.Delimited{Items: scalarItems(s.joinInnerArrays(item, inner), false), Separator: separator}
		}
	}
	return joined
}

// scalarItems lists an array's items, or an object's names and values (name=value if exploded). It skips null.
func scalarItems(v ast.Value, explode bool) (items ast.List) {
	members, isObject := v.(ast.Object)
	if !isObject {
		for _, item := range ast.ToList(v) {
			if item != ast.Null {
				items = append(items, ast.ToScalar(item))
			}
		}
	}
	for _, member := range members {
		switch {
		case member.Value == ast.Null:
		case explode:
			items = append(items, ast.Text(member.Name+"="+ast.ToString(member.Value)))
		default:
			items = append(items, ast.Text(member.Name), ast.ToScalar(member.Value))
		}
	}
	return items
}

func (s *builder) pathSegment(p *openapi3.Parameter, v ast.Value) string {
	style, explode := styleOf(p)
	var items []string
	for _, item := range scalarItems(s.joinInnerArrays(v, s.merge(p.Schema)), explode) {
		escaped := url.PathEscape(ast.ToString(item))
		if strings.Trim(escaped, ".") == "" { // dots alone would name another path
			escaped = strings.Repeat("%2E", len(escaped))
		}
		items = append(items, escaped)
	}
	_, isObject := v.(ast.Object)
	prefix, separator := "", cmp.Or(url.PathEscape(separators[style]), ",")
	switch {
	case style == "label":
		prefix = "."
	case style == "matrix" && explode && isObject:
		prefix = ";"
	case style == "matrix":
		prefix = ";" + url.PathEscape(p.Name) + "="
	}
	if explode {
		separator = cmp.Or(prefix, separator)
	}
	return prefix + strings.Join(items, separator)
}
