package importer

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// converter turns recorded requests into a draft's, in the order in which they were sent.
type converter struct {
	*draft
	*sightings
	// hostVariables holds "" for base_url's host.
	hostVariables map[string]expr
	// secrets are the variables declared so far, by the value that each stands for.
	secrets  map[string]expr
	handed   ledger
	examples exampleFacts
	// jar holds, by a cookie's name, the request whose reply set it.
	jar map[string]*request
	// needs are the requests whose replies the current one draws on.
	needs []*request
	// current is the request being converted.
	current *request
	// scouting says that this is the first look, whose draft is thrown away.
	scouting bool
	// guessed are where an id was matched by its value alone, and random where what may be a key was kept.
	guessed, random []place
}

// newConverter has scan convert all the requests first, into a draft that is thrown away,
// since a credential may be sent under a harmless name before it is sent under one that gives it away.
func newConverter(d *draft, baseHost string, examples exampleFacts, scan func(scout *converter)) *converter {
	seen := &sightings{words: map[string]bool{}, credentials: map[string]string{}}
	start := func(d *draft) *converter {
		return &converter{
			draft: d, sightings: seen, examples: examples, handed: newLedger(), jar: map[string]*request{},
			hostVariables: map[string]expr{baseHost: ""}, secrets: map[string]expr{},
		}
	}
	scout := start(&draft{})
	scout.scouting = true
	scan(scout)
	d.knownSecrets = seen.hidden
	return start(d)
}

func newRecordingConverter(d *draft, base location, all []recorded) *converter {
	d.origin = base.origin()
	return newConverter(d, base.host, exampleFacts{}, func(scout *converter) {
		for _, r := range all {
			scout.convert(r)
		}
	})
}

func (c *converter) convert(from recorded) *request {
	r := &request{method: from.method, host: c.hostOf(from.url), transport: from.transport}
	c.current, c.needs = r, nil
	words := c.pathWords(from.url.path)
	if operation := graphQLOperation(from.body); operation != "" {
		words = []string{operation}
	}
	r.name = c.name("action", from.method+" "+cmp.Or(strings.Join(words[max(0, len(words)-3):], " "), "home"))
	r.path = c.path(from.url.path)
	if fields, ok := decodeFields(from.url.query); ok && !namesHoldSecret(fields) {
		r.query = c.fields(fields, max(from.suspicion(), querySuspicion(from.url.path, fields)))
	} else if from.url.query != "" {
		r.path = append(r.path, text("?"), c.rawQuery(from.url.path, from.url.query))
	}
	if user := from.url.user; user != nil {
		password, _ := user.Password()
		c.basic(user.Username(), password)
	}
	for _, h := range from.headers {
		c.header(h)
	}
	c.body(from)
	c.requests = append(c.requests, r)
	return r
}

// finish writes the draft, once every request is in it.
func (c *converter) finish() (Result, error) {
	c.shareHeaders()
	c.notePlaces("Check that the state is the right id in these, where the values agreed but not the names: %s.", c.guessed)
	c.notePlaces("These look like keys or ids, and are printed as they were sent: %s. Put a sensitive variable in place of any secret.", c.random)
	return c.write()
}

// notePlaces names each field once, where it came first.
func (c *converter) notePlaces(format string, places []place) {
	var names []string
	seen := map[spot]bool{}
	for _, p := range places {
		if !seen[p.spot] {
			seen[p.spot], names = true, append(names, p.String())
		}
	}
	if len(names) > 0 {
		c.note(format, listed(names))
	}
}

func (c *converter) hostOf(l location) expr {
	variable, known := c.hostVariables[l.host]
	if !known {
		variable = c.declare(address(withoutSecrets(l.host, " ")+" url", l.origin(), ""))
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
	at         spot
}

func segments(path string) (all []segment) {
	from, previous := 1, ""
	for whole := range strings.SplitSeq(path[1:], "/") {
		escaped, _, _ := strings.Cut(whole, ";")
		plain := percentDecoded(escaped)
		at := spot{noun: singular(previous), inPath: true, pathSecret: segmentSecret(path, from, plain)}
		all = append(all, segment{escaped, plain, whole[len(escaped):], at})
		from, previous = from+len(whole)+1, plain
	}
	return all
}

// pathWords returns the segments that are fit to name an action: words with no secret and no state in them.
func (c *converter) pathWords(path string) (words []string) {
	for _, s := range segments(path) {
		hasSecret := s.at.pathSecret != "" || len(c.credentialSpans(s.at, s.plain)) > 0
		if plainWord.MatchString(s.plain) && !hasSecret && c.handed.find(s.at, s.plain, false) == nil && len(c.handedSpans(s.plain)) == 0 {
			words = append(words, s.plain)
		}
	}
	return words
}

func (c *converter) path(escaped string) (path template) {
	for _, s := range segments(escaped) {
		v := c.scalar(s.at, s.plain)
		if v == value(nil) {
			v = text(s.escaped)
		} else if t, ok := v.(template); ok {
			v = mapParts(t, escapeSegment, nil)
		}
		path = append(path, text("/"), v, c.freeText(spot{}, s.parameters))
	}
	return path
}

// rawQuery keeps a query as it was written, but for the values that it replaces. Its expressions are not escaped.
func (c *converter) rawQuery(path, query string) (t template) {
	var fields []pair
	pieces := strings.Split(query, "&")
	for _, piece := range pieces {
		f := pair{value: percentDecoded(piece)}
		if decoded, ok := decodeFields(piece); ok && !namesHoldSecret(decoded) {
			f = decoded[0]
		}
		fields = append(fields, f)
	}
	around := querySuspicion(path, fields)
	for i, f := range fields {
		var piece value = text(pieces[i])
		if v := c.scalar(spotNamed(f.name, around), f.value); v != nil && f.name != "" {
			name, _, _ := strings.Cut(pieces[i], "=")
			piece = template{text(name + "="), mapParts(v, url.QueryEscape, nil)}
		} else if v != nil {
			piece = mapParts(v, url.PathEscape, nil)
		}
		t = append(t, text("&"), piece)
	}
	return t[1:]
}

var escapeSegment = strings.NewReplacer("%", "%25", "/", "%2F", "?", "%3F", ";", "%3B").Replace

func (c *converter) fields(pairs []pair, around suspicion) (fields object) {
	for _, p := range pairs {
		fields = append(fields, field{p.name, c.orText(spotNamed(p.name, around), p.value)})
	}
	return fields
}

// orText returns what to send for the value of a field or a header.
func (c *converter) orText(at spot, s string) value {
	if v := c.scalar(at, s); v != nil {
		return v
	}
	return text(s)
}

// namesHoldSecret is true also of a bare key in base64, which ends in "=" and so passes for a field.
// A name cannot hold a variable, so such fields are sent as text.
func namesHoldSecret(fields []pair) bool {
	return slices.ContainsFunc(fields, func(f pair) bool {
		return shapeName(f.name) != "" || strings.Trim(f.value, "=") == "" && len(likelySecrets(f.name)) > 0
	})
}
