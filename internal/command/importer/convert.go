package importer

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Converter turns recorded requests into a draft's, in the order in which they were sent.
type Converter struct {
	*Draft
	*scanResult
	// hostVariables holds "" for base_url's host.
	hostVariables map[string]Expr
	// secretVariables are the variables declared so far, by the value that each stands for.
	secretVariables map[string]Expr
	correlator      correlator
	examples        Examples
	// cookieSetters holds, by a cookie's name, the request whose reply set it.
	cookieSetters map[string]*request
	// DependsOn are the requests whose replies the current one draws on.
	DependsOn []*request
	// current is the request being converted.
	current *request
	// firstPass says that this is the first look, whose draft is thrown away.
	firstPass bool
	// guessedIDs are where an id was matched by its value alone, and random where what may be a key was kept.
	guessedIDs, keptRandom []usage
}

// newConverter has scan convert all the requests first, into a draft that is thrown away,
// since a credential may be sent under a harmless name before it is sent under one that gives it away.
func newConverter(d *Draft, baseHost string, examples Examples, scan func(scout *Converter)) *Converter {
	seen := &scanResult{words: map[string]bool{}, credentials: map[string]string{}}
	start := func(d *Draft) *Converter {
		return &Converter{
			Draft: d, scanResult: seen, examples: examples, correlator: newCorrelator(), cookieSetters: map[string]*request{},
			hostVariables: map[string]Expr{baseHost: ""}, secretVariables: map[string]Expr{},
		}
	}
	scout := start(&Draft{})
	scout.firstPass = true
	scan(scout)
	d.knownSecrets = seen.secretFinder
	return start(d)
}

func New(d *Draft, base URL, all []Recorded) *Converter {
	d.origin = base.origin()
	return newConverter(d, base.host, Examples{}, func(scout *Converter) {
		for _, r := range all {
			scout.convert(r)
		}
	})
}

func (c *Converter) convert(from Recorded) *request {
	r := &request{method: from.method, host: c.hostVariable(from.URL), transport: from.transport}
	c.current, c.DependsOn = r, nil
	words := c.pathWords(from.URL.path)
	if operation := graphQLOperation(from.body); operation != "" {
		words = []string{operation}
	}
	r.name = c.UniqueName("action", from.method+" "+cmp.Or(strings.Join(words[max(0, len(words)-3):], " "), "home"))
	r.path = c.convertPath(from.URL.path)
	if fields, ok := DecodeFields(from.URL.query); ok && !namesHoldSecret(fields) {
		r.query = c.convertFields(fields, max(from.suspicion(), querySuspicion(from.URL.path, fields)))
	} else if from.URL.query != "" {
		r.path = append(r.path, Text("?"), c.convertRawQuery(from.URL.path, from.URL.query))
	}
	if user := from.URL.user; user != nil {
		password, _ := user.Password()
		c.setBasicAuth(user.Username(), password)
	}
	for _, h := range from.headers {
		c.convertHeader(h)
	}
	c.convertBody(from)
	c.requests = append(c.requests, r)
	return r
}

// finish writes the draft, once every request is in it.
func (c *Converter) finish() (Result, error) {
	c.shareHeaders()
	c.noteUsages("Check that the state is the right id in these, where the values agreed but not the names: %s.", c.guessedIDs)
	c.noteUsages("These look like keys or ids, and are printed as they were sent: %s. Put a sensitive variable in place of any secret.", c.keptRandom)
	return c.write()
}

// noteUsages names each field once, where it came first.
func (c *Converter) noteUsages(format string, places []usage) {
	var names []string
	seen := map[Position]bool{}
	for _, p := range places {
		if !seen[p.Position] {
			seen[p.Position], names = true, append(names, p.String())
		}
	}
	if len(names) > 0 {
		c.Notef(format, Summarize(names))
	}
}

func (c *Converter) hostVariable(l URL) Expr {
	variable, known := c.hostVariables[l.host]
	if !known {
		variable = c.AddVariable(URLVariable(Replace(l.host, " ")+" url", l.origin(), ""))
		c.hostVariables[l.host], c.hosts = variable, append(c.hosts, variable)
	}
	return variable
}

var plainWord = regexp.MustCompile(`^[A-Za-z][A-Za-z._-]{0,30}\d?$`)

// segment is a part of a path between slashes.
type segment struct {
	escaped, plain string
	// parameters start with a semicolon, after which a servlet puts its session.
	parameters string
	at         Position
}

func splitPath(path string) (all []segment) {
	from, previous := 1, ""
	for whole := range strings.SplitSeq(path[1:], "/") {
		escaped, _, _ := strings.Cut(whole, ";")
		plain := PercentDecode(escaped)
		at := Position{noun: singular(previous), inPath: true, SecretName: SegmentName(path, from, plain)}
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

func (c *Converter) convertPath(escaped string) (path Template) {
	for _, s := range splitPath(escaped) {
		v := c.substitute(s.at, s.plain)
		if v == Value(nil) {
			v = Text(s.escaped)
		} else if t, ok := v.(Template); ok {
			v = mapParts(t, escapeSegment, nil)
		}
		path = append(path, Text("/"), v, c.substituteInText(Position{}, s.parameters))
	}
	return path
}

// convertRawQuery keeps a query as it was written, but for the values that it replaces. Its expressions are not escaped.
func (c *Converter) convertRawQuery(path, query string) (t Template) {
	var fields []Pair
	pieces := strings.Split(query, "&")
	for _, piece := range pieces {
		f := Pair{value: PercentDecode(piece)}
		if decoded, ok := DecodeFields(piece); ok && !namesHoldSecret(decoded) {
			f = decoded[0]
		}
		fields = append(fields, f)
	}
	around := querySuspicion(path, fields)
	for i, f := range fields {
		var piece Value = Text(pieces[i])
		if v := c.substitute(FieldPosition(f.name, around), f.value); v != nil && f.name != "" {
			name, _, _ := strings.Cut(pieces[i], "=")
			piece = Template{Text(name + "="), mapParts(v, url.QueryEscape, nil)}
		} else if v != nil {
			piece = mapParts(v, url.PathEscape, nil)
		}
		t = append(t, Text("&"), piece)
	}
	return t[1:]
}

func (c *Converter) convertFields(pairs []Pair, around suspicion) (fields Object) {
	for _, p := range pairs {
		fields = append(fields, Field{p.name, c.convertText(FieldPosition(p.name, around), p.value)})
	}
	return fields
}

// convertText returns what to send for the value of a field or a header.
func (c *Converter) convertText(at Position, s string) Value {
	if v := c.substitute(at, s); v != nil {
		return v
	}
	return Text(s)
}

// namesHoldSecret is true also of a bare key in base64, which ends in "=" and so passes for a field.
// A name cannot hold a variable, so such fields are sent as text.
func namesHoldSecret(fields []Pair) bool {
	return slices.ContainsFunc(fields, func(f Pair) bool {
		return KnownFormat(f.name) != "" || strings.Trim(f.value, "=") == "" && len(FindLikely(f.name)) > 0
	})
}
