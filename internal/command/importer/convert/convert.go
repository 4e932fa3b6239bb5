package convert

import (
	"cmp"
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

// Converter turns recorded requests into a draft's, in the order in which they were sent.
type Converter struct {
	*importer.Draft
	*scanResult
	// hostVariables holds "" for base_url's host.
	hostVariables map[string]ast.Expr
	// secretVariables are the variables declared so far, by the value that each stands for.
	secretVariables map[string]ast.Expr
	correlator      correlator
	examples        Examples
	// cookieSetters holds, by a cookie's name, the request whose reply set it.
	cookieSetters map[string]*importer.Request
	// DependsOn are the requests whose replies the current one draws on.
	DependsOn []*importer.Request
	// current is the request being converted.
	current *importer.Request
	// firstPass says that this is the first look, whose draft is thrown away.
	firstPass bool
	// guessedIDs are where an id was matched by its value alone, and random where what may be a key was kept.
	guessedIDs, keptRandom []usage
}

// newConverter has scan convert all the requests first, into a draft that is thrown away,
// since a credential may be sent under a harmless name before it is sent under one that gives it away.
func newConverter(d *importer.Draft, baseHost string, examples Examples, scan func(scout *Converter)) *Converter {
	seen := &scanResult{words: map[string]bool{}, credentials: map[string]string{}}
	start := func(d *importer.Draft) *Converter {
		return &Converter{
			Draft: d, scanResult: seen, examples: examples, correlator: newCorrelator(), cookieSetters: map[string]*importer.Request{},
			hostVariables: map[string]ast.Expr{baseHost: ""}, secretVariables: map[string]ast.Expr{},
		}
	}
	scout := start(&importer.Draft{})
	scout.firstPass = true
	scan(scout)
	d.KnownSecrets = seen.secretFinder
	return start(d)
}

func New(d *importer.Draft, base httpmsg.URL, all []Recorded) *Converter {
	d.Origin = base.Origin()
	return newConverter(d, base.Host, Examples{}, func(scout *Converter) {
		for _, r := range all {
			scout.Convert(r)
		}
	})
}

func (c *Converter) Convert(from Recorded) *importer.Request {
	r := &importer.Request{Method: from.Method, Host: c.hostVariable(from.URL), Transport: from.Transport}
	c.current, c.DependsOn = r, nil
	words := c.pathWords(from.URL.Path)
	if operation := graphQLOperation(from.Body); operation != "" {
		words = []string{operation}
	}
	r.Name = c.UniqueName("action", from.Method+" "+cmp.Or(strings.Join(words[max(0, len(words)-3):], " "), "home"))
	r.Path = c.convertPath(from.URL.Path)
	if fields, ok := httpmsg.DecodeFields(from.URL.Query); ok && !namesHoldSecret(fields) {
		r.Query = c.convertFields(fields, max(from.suspicion(), secrets.QuerySuspicion(from.URL.Path, fields)))
	} else if from.URL.Query != "" {
		r.Path = append(r.Path, ast.Text("?"), c.convertRawQuery(from.URL.Path, from.URL.Query))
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

// finish writes the draft, once every request is in it.
func (c *Converter) Finish() (importer.Result, error) {
	c.ShareHeaders()
	c.noteUsages("Check that the state is the right id in these, where the values agreed but not the names: %s.", c.guessedIDs)
	c.noteUsages("These look like keys or ids, and are printed as they were sent: %s. Put a sensitive variable in place of any secret.", c.keptRandom)
	return c.Write()
}

// noteUsages names each field once, where it came first.
func (c *Converter) noteUsages(format string, places []usage) {
	var names []string
	seen := map[secrets.Position]bool{}
	for _, p := range places {
		if !seen[p.Position] {
			seen[p.Position], names = true, append(names, p.String())
		}
	}
	if len(names) > 0 {
		c.Notef(format, importer.Summarize(names))
	}
}

func (c *Converter) hostVariable(l httpmsg.URL) ast.Expr {
	variable, known := c.hostVariables[l.Host]
	if !known {
		variable = c.AddVariable(importer.URLVariable(secrets.Replace(l.Host, " ")+" url", l.Origin(), ""))
		c.hostVariables[l.Host], c.Hosts = variable, append(c.Hosts, variable)
	}
	return variable
}

var plainWord = regexp.MustCompile(`^[A-Za-z][A-Za-z._-]{0,30}\d?$`)

// segment is a part of a path between slashes.
type segment struct {
	escaped, plain string
	// parameters start with a semicolon, after which a servlet puts its session.
	parameters string
	at         secrets.Position
}

func splitPath(path string) (all []segment) {
	from, previous := 1, ""
	for whole := range strings.SplitSeq(path[1:], "/") {
		escaped, _, _ := strings.Cut(whole, ";")
		plain := httpmsg.PercentDecode(escaped)
		at := secrets.Position{Noun: ident.Singular(previous), InPath: true, SecretName: secrets.SegmentName(path, from, plain)}
		all = append(all, segment{escaped, plain, whole[len(escaped):], at})
		from, previous = from+len(whole)+1, plain
	}
	return all
}

// pathWords returns the segments that are fit to name an action: words with no secret and no state in them.
func (c *Converter) pathWords(path string) (words []string) {
	for _, s := range splitPath(path) {
		hasSecret := s.at.SecretName != "" || len(c.credentialSpans(s.at, s.plain)) > 0
		if plainWord.MatchString(s.plain) && !hasSecret && c.correlator.find(s.at, s.plain, false) == nil && len(c.stateSpans(s.plain)) == 0 {
			words = append(words, s.plain)
		}
	}
	return words
}

func (c *Converter) convertPath(escaped string) (path ast.Template) {
	for _, s := range splitPath(escaped) {
		v := c.substitute(s.at, s.plain)
		if v == ast.Value(nil) {
			v = ast.Text(s.escaped)
		} else if t, ok := v.(ast.Template); ok {
			v = ast.MapParts(t, httpmsg.EscapeSegment, nil)
		}
		path = append(path, ast.Text("/"), v, c.substituteInText(secrets.Position{}, s.parameters))
	}
	return path
}

// convertRawQuery keeps a query as it was written, but for the values that it replaces. Its expressions are not escaped.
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
	around := secrets.QuerySuspicion(path, fields)
	for i, f := range fields {
		var piece ast.Value = ast.Text(pieces[i])
		if v := c.substitute(secrets.FieldPosition(f.Name, around), f.Value); v != nil && f.Name != "" {
			name, _, _ := strings.Cut(pieces[i], "=")
			piece = ast.Template{ast.Text(name + "="), ast.MapParts(v, url.QueryEscape, nil)}
		} else if v != nil {
			piece = ast.MapParts(v, url.PathEscape, nil)
		}
		t = append(t, ast.Text("&"), piece)
	}
	return t[1:]
}

func (c *Converter) convertFields(pairs []httpmsg.Pair, around secrets.Suspicion) (fields ast.Object) {
	for _, p := range pairs {
		fields = append(fields, ast.Field{p.Name, c.convertText(secrets.FieldPosition(p.Name, around), p.Value)})
	}
	return fields
}

// convertText returns what to send for the value of a field or a header.
func (c *Converter) convertText(at secrets.Position, s string) ast.Value {
	if v := c.substitute(at, s); v != nil {
		return v
	}
	return ast.Text(s)
}

// namesHoldSecret is true also of a bare key in base64, which ends in "=" and so passes for a field.
// A name cannot hold a variable, so such fields are sent as text.
func namesHoldSecret(fields []httpmsg.Pair) bool {
	return slices.ContainsFunc(fields, func(f httpmsg.Pair) bool {
		return secrets.KnownFormat(f.Name) != "" || strings.Trim(f.Value, "=") == "" && len(secrets.FindLikely(f.Name)) > 0
	})
}
