// Package openapi imports OpenAPI 2.0, 3.0 and 3.1 documents. It parses the files (parse.go), reduces them to one
// document that kin-openapi accepts (load.go), and builds an action with example values for each operation.
package openapi

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/convert"
	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/command/importer/ident"
	"github.com/simload/simload/internal/command/importer/secrets"
)

// methods are in the order in which the actions of a path are written.
var methods = []string{"GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE", "TRACE"}

// builder adds the operations of an OpenAPI document to a draft.
type builder struct {
	*importer.Draft
	generator
	doc *openapi3.T
	// servers and secretVariables hold the variables declared so far.
	servers         map[serverURL]ast.Expr
	secretVariables map[string]ast.Expr
}

// Import returns a configuration with an action for each operation, and a behavior that runs the GETs and HEADs. data
// is the content of the file called name. read loads the other files that its $refs point to.
func Import(name string, data []byte, read func(name string) ([]byte, error)) (_ importer.Result, err error) {
	defer secrets.RedactError(&err)
	s := builder{Draft: &importer.Draft{Behavior: "read"}, secretVariables: map[string]ast.Expr{}}
	if s.doc, err = load(s.Draft, name, data, read); err != nil {
		return importer.Result{}, err
	}
	s.generator = generator{refTargets: s.doc.Components.Schemas, patterns: map[[2]string]string{}}
	s.examples = convert.NewExamples()
	defaultServer := firstServer(s.doc.Servers)
	s.Origin = defaultServer.origin
	s.servers = map[serverURL]ast.Expr{defaultServer: ""}
	s.BasePath, _ = s.splitServerPath(defaultServer)
	paths := s.doc.Paths.Map()
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		for _, method := range methods {
			if op := paths[path].GetOperation(method); op != nil {
				s.addOperation(method, path, paths[path], op)
			}
			if s.isOverLimit() {
				return importer.Result{},
					fmt.Errorf("the example values of %s are too large or too many; import fewer operations", name)
			}
		}
	}
	if len(s.Requests) == 0 {
		notes := strings.Join(append([]string{""}, s.Notes...), ". ")
		return importer.Result{}, fmt.Errorf("%s has no operations under paths%s", name, notes)
	}
	s.addIntroduction()
	convert.ReplaceExampleSecrets(s.Draft, s.examples)
	return s.Write()
}

func (s *builder) addIntroduction() {
	title := "an OpenAPI document"
	if s.doc.Info != nil && s.doc.Info.Title != "" {
		title = firstLine(s.doc.Info.Title)
	}
	s.Comment = "An action for each operation of " + title + ".\nThe values are examples: put in ids and names that exist."
	switch others := len(s.Requests) - len(s.Steps); {
	case len(s.Steps) == 0:
		s.Notef(
			"No operation is a GET or a HEAD, so there are only actions. Write a behavior that does the ones you mean to send.")
	case others > 0:
		s.Comment += "\nbehavior.read does each GET and HEAD. " +
			"The rest may change data, and are sent only once you add them to a step."
		s.Notef("behavior.read does the %d of %d operations that are a GET or a HEAD. "+
			"The rest are actions that nothing sends yet.", len(s.Steps), len(s.Requests))
	}
}

func firstLine(s string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(s), "\n")
	return strings.TrimSpace(line)
}

func (s *builder) addOperation(method, path string, item *openapi3.PathItem, op *openapi3.Operation) {
	hint := cmp.Or(ident.Snake(secrets.Replace(op.OperationID, " ")),
		ident.Snake(strings.ToLower(method)+" "+secrets.Replace(path, " ")))
	r := &importer.Request{Name: s.UniqueName("action", hint), Method: method, Comment: method + " " + firstLine(path)}
	if op.Deprecated {
		r.Comment += " (deprecated)"
	}
	if summary := firstLine(op.Summary); summary != "" {
		r.Comment += ": " + summary
	}
	server := firstServer(s.doc.Servers)
	if op.Servers != nil && len(*op.Servers) > 0 {
		server = firstServer(*op.Servers)
	} else if len(item.Servers) > 0 {
		server = firstServer(item.Servers)
	}
	basePath, prefix := s.splitServerPath(server)
	r.Host = s.serverVariable(server, basePath)
	s.authorize(r, *cmp.Or(op.Security, &s.doc.Security))
	s.addParameters(r, path, slices.Concat(op.Parameters, item.Parameters))
	r.Path = ast.Template{ast.Text(prefix), r.Path}.Flatten()
	isReadOnly := method == "GET" || method == "HEAD"
	if op.RequestBody != nil && (!isReadOnly || op.RequestBody.Value.Required) {
		s.addBody(r, op.RequestBody.Value.Content)
	}
	s.Requests = append(s.Requests, r)
	s.workDone += nodeBytes * len(r.Comment)
	if isReadOnly {
		s.Steps = append(s.Steps, importer.Step{Name: r.Name, Do: [][]*importer.Request{{r}}, ContinueOnFailure: true})
	}
}

// serverURL is a server's origin, which is empty for a relative URL, and its escaped path without a trailing slash.
type serverURL struct{ origin, path string }

var (
	serverPlaceholder = regexp.MustCompile(`\{[^{}]*\}`)
	// serverParts is more lenient than a URL parser, since the host may still contain a placeholder.
	serverParts = regexp.MustCompile(`(?s)^(?:([^/]*//)(?:[^/]*@)?([^/?#]*)|` +
		`([^/?#]*[^./?#][.:][^/?#]+|\{[^/]*\}))?\.?([^?#]*)`)
)

func firstServer(servers openapi3.Servers) serverURL {
	if len(servers) == 0 {
		return serverURL{}
	}
	address := serverPlaceholder.ReplaceAllStringFunc(strings.TrimSpace(servers[0].URL), func(placeholder string) string {
		v := servers[0].Variables[placeholder[1:len(placeholder)-1]]
		if v != nil && !secrets.IsCredentialName(placeholder) {
			return v.Default
		}
		return placeholder
	})
	parts := serverParts.FindStringSubmatch(address)
	path := url.URL{Path: strings.TrimRight("/"+strings.TrimLeft(httpmsg.PercentDecode(parts[4]), "/"), "/")}
	return serverURL{parts[1] + parts[2] + parts[3], path.EscapedPath()}
}

// serverVariable returns the variable for a server, or "" for the document's default server.
func (s *builder) serverVariable(server serverURL, path string) ast.Expr {
	if _, known := s.servers[server]; !known {
		_, host, _ := strings.Cut(server.origin, "//")
		name := cmp.Or(ident.Snake(secrets.Replace(host, " ")+path), "server") + "_url"
		s.servers[server] = s.AddVariable(importer.URLVariable(name, server.origin, path))
		s.Hosts = append(s.Hosts, s.servers[server])
	}
	return s.servers[server]
}

// authorize adds credentials for the first of the security requirements that is not empty and that simload supports.
func (s *builder) authorize(r *importer.Request, alternatives openapi3.SecurityRequirements) {
	var unsupportedScheme string
	for _, requirement := range alternatives {
		s.workDone += nodeBytes * (1 + len(requirement))
		names := slices.Sorted(maps.Keys(requirement))
		if i := slices.IndexFunc(names, func(name string) bool { return s.supportedScheme(name) == nil }); i >= 0 {
			unsupportedScheme = cmp.Or(unsupportedScheme, names[i])
		} else if len(names) > 0 {
			for _, name := range names {
				s.addCredentials(r, name, s.supportedScheme(name))
			}
			return
		}
	}
	if unsupportedScheme != "" {
		s.Notef("Actions that need the security scheme %q have no credentials: it is not defined, or is not a key, a token "+
			"or a password.", unsupportedScheme)
	}
}

// supportedScheme returns nil for a scheme that needs more than a fixed secret, such as digest or mutual TLS.
func (s *builder) supportedScheme(name string) *openapi3.SecurityScheme {
	ref := s.doc.Components.SecuritySchemes[name]
	if ref == nil {
		return nil
	}
	scheme := ref.Value
	kind := strings.ToLower(scheme.Type + " " + scheme.Scheme)
	isKey := strings.EqualFold(scheme.Type, "apiKey") && scheme.Name != ""
	if isKey || slices.Contains([]string{"http bearer", "http basic", "oauth2 ", "openidconnect "}, kind) {
		return scheme
	}
	return nil
}

func (s *builder) addCredentials(r *importer.Request, name string, scheme *openapi3.SecurityScheme) {
	source := fmt.Sprintf("the security scheme %.60q", name)
	switch {
	case strings.EqualFold(scheme.Type, "apiKey"):
		in := cmp.Or(scheme.In, "header")
		description := fmt.Sprintf("The whole value of %s, in the %s.", scheme.Name, in)
		addParameter(r, in, scheme.Name, s.secretVariable(name, description, source))
	case strings.EqualFold(scheme.Scheme, "basic"):
		r.Username = s.secretVariable(name+"_username", "For basic authentication.", "the username of "+source)
		r.Password = s.secretVariable(name+"_password", "For basic authentication.", "the password of "+source)
	default:
		r.Bearer = s.secretVariable(name, "A bearer token.", source)
	}
}

func (s *builder) secretVariable(hint, description, source string) ast.Expr {
	key := hint + "\n" + description
	if s.secretVariables[key] == "" {
		s.secretVariables[key] = s.AddSecret(hint, description, source)
	}
	s.workDone += len(key)
	return s.secretVariables[key]
}

// splitServerPath decides whether a server's path goes into the default of its variable or into each request. A default
// cannot refer to a variable, so a path with a secret goes into the requests.
func (s *builder) splitServerPath(server serverURL) (inDefault, inRequest string) {
	hasSecret := secrets.Replace("http://host"+server.path, "") != "http://host"+server.path
	for segment := range strings.SplitSeq(httpmsg.PercentDecode(server.path), "/") {
		if secrets.IsCredentialName(serverPlaceholder.FindString(segment)) {
			hasSecret = true
			s.examples.MarkSecret("", segment)
		}
	}
	if hasSecret {
		return "", server.path
	}
	return server.path, ""
}
