// Package convert turns recorded requests into the actions of an importer.Draft. It replaces each secret with a
// variable, and each value that came from an earlier response with client state.
package convert

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/command/importer/ident"
	"github.com/simload/simload/internal/command/importer/secrets"
)

// Converter adds recorded requests to a draft. They must be converted in the order in which they were sent.
type Converter struct {
	*importer.Draft
	*scanResult
	// hostVariables holds the variable for each host, and "" for the host of base_url.
	hostVariables map[string]ast.Expr
	// secretVariables holds the variables declared so far, by the value that each replaces and by "\x00" + name.
	secretVariables map[string]ast.Expr
	correlator      correlator
	examples        Examples
	// cookieSetters holds, by cookie name, the request whose response set the cookie.
	cookieSetters map[string]*importer.Request
	// DependsOn lists the requests whose responses the last converted request uses.
	DependsOn []*importer.Request
	current   *importer.Request // the request being converted
	scanOnly  bool              // set while newConverter collects the scanResult
	// guessedIDs matched a response by value but not by name. unreplacedRandom look like keys, but were left as text.
	guessedIDs, unreplacedRandom []valueLocation
}

// newConverter first calls scan to convert all requests into a throwaway draft. That finds every credential, even a
// value that is sent under a harmless name before it is sent under a credential's name.
func newConverter(d *importer.Draft, baseHost string, examples Examples, scan func(first *Converter)) *Converter {
	seen := &scanResult{sentWords: map[string]bool{}, credentials: map[string]string{}}
	start := func(d *importer.Draft) *Converter {
		return &Converter{
			Draft: d, scanResult: seen, examples: examples, correlator: newCorrelator(),
			cookieSetters: map[string]*importer.Request{},
			hostVariables: map[string]ast.Expr{baseHost: ""}, secretVariables: map[string]ast.Expr{},
		}
	}
	first := start(&importer.Draft{})
	first.scanOnly = true
	scan(first)
	d.KnownSecrets = seen.secretFinder
	return start(d)
}

// New returns a converter that is prepared for these requests. The host of base becomes base_url.
func New(d *importer.Draft, base httpmsg.URL, all []Recorded) *Converter {
	d.Origin = base.Origin()
	return newConverter(d, base.Host, Examples{}, func(first *Converter) {
		for _, r := range all {
			first.Convert(r)
		}
	})
}

// Convert adds an action for the request to the draft, and returns it.
func (c *Converter) Convert(from Recorded) *importer.Request {
	r := &importer.Request{Method: from.Method, Host: c.hostVariable(from.URL), Transport: from.Transport}
	c.current, c.DependsOn = r, nil
	words := c.pathWords(from.URL.Path)
	if operation := graphQLOperation(from.Body); operation != "" {
		words = []string{operation}
	}
	r.Name = c.UniqueName("action", from.Method+" "+cmp.Or(strings.Join(words[max(0, len(words)-3):], " "), "home"))
	if fields, ok := httpmsg.DecodeFields(from.URL.Query); ok && !namesHoldSecret(fields) {
		r.Path = c.convertPathAndQuery(from.URL.Path, "")
		r.Query = c.convertFields(fields, max(from.suspicion(), secrets.QuerySuspicion(from.URL.Path, fields)))
	} else {
		r.Path = c.convertPathAndQuery(from.URL.Path, from.URL.Query)
	}
	if user := from.URL.User; user != nil {
		password, _ := user.Password()
		c.setBasicAuth(user.Username(), password)
	}
	for _, h := range from.Headers {
		c.convertHeader(h)
	}
	c.convertBody(from)
	c.Requests = append(c.Requests, r)
	return r
}

// Finish writes the draft. Call it after the last request.
func (c *Converter) Finish() (importer.Result, error) {
	c.MoveCommonHeaders()
	c.noteLocations("Check that the state is the right id in these, where the values agreed but not the names: %s.",
		c.guessedIDs)
	c.noteLocations("These look like keys or ids, and are printed as they were sent: %s. "+
		"Put a sensitive variable in place of any secret.", c.unreplacedRandom)
	return c.Write()
}

// noteLocations adds a note that lists the locations, with each field or header only once.
func (c *Converter) noteLocations(format string, places []valueLocation) {
	var names []string
	seen := map[secrets.Position]bool{}
	for _, p := range places {
		if !seen[p.Position] {
			seen[p.Position] = true
			names = append(names, p.String())
		}
	}
	if len(names) > 0 {
		c.Notef(format, importer.Summarize(names))
	}
}

func (c *Converter) hostVariable(address httpmsg.URL) ast.Expr {
	variable, known := c.hostVariables[address.Host]
	if !known {
		variable = c.AddVariable(importer.URLVariable(secrets.Replace(address.Host, " ")+" url", address.Origin(), ""))
		c.hostVariables[address.Host] = variable
		c.Hosts = append(c.Hosts, variable)
	}
	return variable
}

var plainWord = regexp.MustCompile(`^[A-Za-z][A-Za-z._-]{0,30}\d?$`)

// segment is a part of a path between slashes.
type segment struct {
	escaped, plain string
	// parameters start with a semicolon. Java servlets put their session id there.
	parameters string
	at         secrets.Position
}

func splitPath(path string) (all []segment) {
	from, previous := 1, ""
	for whole := range strings.SplitSeq(path[1:], "/") {
		escaped, _, _ := strings.Cut(whole, ";")
		plain := httpmsg.PercentDecode(escaped)
		at := secrets.Position{IDNoun: ident.Singular(previous), InPath: true}
		at.SecretName = secrets.SecretSegmentName(path, from, plain)
		all = append(all, segment{escaped, plain, whole[len(escaped):], at})
		from, previous = from+len(whole)+1, plain
	}
	return all
}

// pathWords returns the segments that can name an action: plain words without secrets or state.
func (c *Converter) pathWords(path string) (words []string) {
	for _, s := range splitPath(path) {
		hasSecret := s.at.SecretName != "" || len(c.credentialSpans(s.at, s.plain)) > 0
		hasState := c.correlator.find(s.at, s.plain, false) != nil || len(c.stateSpans(s.plain)) > 0
		if plainWord.MatchString(s.plain) && !hasSecret && !hasState {
			words = append(words, s.plain)
		}
	}
	return words
}

// convertPathAndQuery converts an escaped path, and a query that may be empty.
func (c *Converter) convertPathAndQuery(path, query string) (t ast.Template) {
	for _, s := range splitPath(path) {
		v := c.substitute(s.at, s.plain)
		if v == nil {
			v = ast.Text(s.escaped)
		} else if parts, ok := v.(ast.Template); ok {
			v = ast.MapParts(parts, httpmsg.EscapeSegment, nil)
		}
		t = append(t, ast.Text("/"), v, c.substituteInText(secrets.Position{}, s.parameters))
	}
	if query != "" {
		t = append(t, ast.Text("?"), c.convertRawQuery(path, query))
	}
	return t
}

// convertRawQuery keeps a query's spelling, except for the values it replaces. Expressions are not escaped.
func (c *Converter) convertRawQuery(path, query string) (t ast.Template) {
	var fields []httpmsg.Pair
	pieces := strings.Split(query, "&")
	for _, piece := range pieces {
		f := httpmsg.Pair{Value: httpmsg.PercentDecode(piece)}
		if decoded, ok := httpmsg.DecodeFields(piece); ok && !namesHoldSecret(decoded) {
			f = decoded[0]
		}
		fields = append(fields, f)
	}
	suspicion := secrets.QuerySuspicion(path, fields)
	for i, f := range fields {
		var piece ast.Value = ast.Text(pieces[i])
		if v := c.substitute(secrets.FieldPosition(f.Name, suspicion), f.Value); v != nil && f.Name != "" {
			name, _, _ := strings.Cut(pieces[i], "=")
			piece = ast.Template{ast.Text(name + "="), ast.MapParts(v, url.QueryEscape, nil)}
		} else if v != nil {
			piece = ast.MapParts(v, url.PathEscape, nil)
		}
		t = append(t, ast.Text("&"), piece)
	}
	return t[1:]
}

func (c *Converter) convertFields(pairs []httpmsg.Pair, suspicion secrets.Suspicion) (fields ast.Object) {
	for _, p := range pairs {
		fields.Add(p.Name, c.convertText(secrets.FieldPosition(p.Name, suspicion), p.Value))
	}
	return fields
}

// convertText returns the substitute for the value of a field or a header, or the value itself.
func (c *Converter) convertText(at secrets.Position, s string) ast.Value {
	return cmp.Or[ast.Value](c.substitute(at, s), ast.Text(s))
}

// namesHoldSecret reports whether a field's name is a secret, as when a bare base64 key ending in "=" parses as a
// field. A name cannot hold a variable, so such fields are sent as text.
func namesHoldSecret(fields []httpmsg.Pair) bool {
	return slices.ContainsFunc(fields, func(f httpmsg.Pair) bool {
		hasNoValue := strings.Trim(f.Value, "=") == ""
		return secrets.KnownFormat(f.Name) != "" || hasNoValue && len(secrets.FindLikely(f.Name)) > 0
	})
}

// connectionHeaders belong to the recording's connection, not to the request.
var connectionHeaders = []string{
	"accept-encoding", "connection", "content-length", "expect", "http2-settings", "keep-alive",
	"proxy-authorization", "proxy-connection", "te", "transfer-encoding", "upgrade",
}

func (c *Converter) convertHeader(h httpmsg.Pair) {
	var v ast.Value
	switch name, at := strings.ToLower(h.Name), secrets.HeaderPosition(h.Name); {
	case strings.HasPrefix(name, ":") || slices.Contains(connectionHeaders, name):
	case name == "authorization":
		v = c.convertAuthorization(h.Value)
	case name == "cookie":
		v = c.convertCookies(h.Value)
	case name == "origin" || name == "referer":
		v = c.convertLink(at, h.Value)
	case name == "user-agent" || name == "content-type" || strings.HasPrefix(name, "accept"):
		spans := c.findingSpans(at, h.Value, secrets.Find(h.Value, secrets.Unsuspected))
		v = unwrapSingle(c.replaceSpans(at, h.Value, spans))
	case strings.HasSuffix(name, "idempotency-key"):
		// Replaying the recorded key would make the target skip the work.
		v = cmp.Or[ast.Value](c.substitute(at, h.Value), ast.Expr("uuid()"))
	default:
		v = c.convertText(at, h.Value)
	}
	if v != nil {
		c.current.Headers.Add(h.Name, v)
	}
}

// unwrapSingle returns the only part of t if it has just one, so that MoveCommonHeaders recognises constant text.
func unwrapSingle(t ast.Template) ast.Value {
	if len(t) == 1 {
		return t[0]
	}
	return t
}

// convertAuthorization returns the header's value, or nil if it has become the action's bearer or basic_auth argument.
func (c *Converter) convertAuthorization(s string) ast.Value {
	at := secrets.HeaderPosition("Authorization")
	scheme, token, hasScheme := strings.Cut(strings.TrimSpace(s), " ")
	token = strings.TrimSpace(token)
	decoded, err := base64.StdEncoding.DecodeString(token)
	username, password, paired := strings.Cut(string(decoded), ":")
	switch {
	case !hasScheme || !plainWord.MatchString(scheme):
		return c.secretFor(at, "authorization", s)
	case strings.EqualFold(scheme, "Bearer"):
		c.current.Bearer = c.secretFor(at, "token", token)
	case strings.EqualFold(scheme, "Basic") && err == nil && paired:
		c.setBasicAuth(username, password)
	default:
		return ast.Template{ast.Text(scheme + " "), c.secretFor(at, "authorization", token)}
	}
	return nil
}

// setBasicAuth treats the username as a secret too, since some APIs take their key there.
func (c *Converter) setBasicAuth(username, password string) {
	at := secrets.HeaderPosition("Authorization")
	c.current.Username = c.secretFor(at, "username", username)
	c.current.Password = c.secretFor(at, "password", password)
}

// analyticsCookie matches cookies that third-party scripts set, and that the target ignores.
var analyticsCookie = regexp.MustCompile(
	`^(_ga($|_|t)|_gid$|_gcl_|__utm|_fb[pc]$|_hj|_pk_|_cl[cs]k$|_uet|ajs_|amp_|mp_)`)

// convertCookies returns the cookies that the client's cookie jar will not supply, or nil if there are none.
func (c *Converter) convertCookies(line string) ast.Value {
	var cookies ast.Template
	at := secrets.HeaderPosition("Cookie")
	for cookie := range strings.SplitSeq(line, ";") {
		name, content, paired := strings.Cut(strings.TrimSpace(cookie), "=")
		switch setter := c.cookieSetters[name]; {
		case setter != nil:
			c.DependsOn = append(c.DependsOn, setter)
		case analyticsCookie.MatchString(name):
			c.Notef("Left out the cookies of analytics scripts.")
		case paired:
			secret := c.secretFor(at, "cookie_"+secrets.Replace(name, " "), content)
			cookies = append(cookies, ast.Text("; "), ast.Text(name+"="), secret)
		case name != "":
			cookies = append(cookies, ast.Text("; "), c.secretFor(at, "cookie", name))
		}
	}
	if len(cookies) == 0 {
		return nil
	}
	return cookies[1:]
}

// convertLink rewrites an Origin or a Referer to point at the target, which may check it.
func (c *Converter) convertLink(at secrets.Position, s string) ast.Value {
	address, err := httpmsg.ParseURL(s)
	if err != nil {
		return c.substituteInText(at, s)
	}
	origin := unwrapSingle(c.substituteInText(at, address.Origin()))
	if variable, known := c.hostVariables[address.Host]; known {
		origin = cmp.Or(variable, "var.base_url")
	}
	if address.Path == "/" && address.Query == "" && !strings.HasSuffix(s, "/") {
		return origin
	}
	return ast.Template{
		origin, ast.MapParts(c.convertPathAndQuery(address.Path, address.Query), httpmsg.EscapeRequestURI, ast.URLEncode),
	}
}
