package importer

import (
	"cmp"
	"encoding/base64"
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
	secrets map[string]expr
	handed  ledger
	// jar holds, by a cookie's name, the request whose reply set it.
	jar map[string]*request
	// needs are the requests whose replies the current one draws on.
	needs []*request
	// current is the request being converted.
	current *request
	// guessed are where an id was matched by its value alone, and random where what may be a key was kept.
	guessed, random []place
}

// newConverter looks through all the requests first, since a credential may be
// sent under a harmless name before it is sent under one that gives it away.
func newConverter(d *draft, base location, all []recorded) *converter {
	seen := &sightings{words: map[string]bool{}, credentials: map[string]string{}}
	start := func(d *draft) *converter {
		d.origin = base.origin()
		return &converter{
			draft: d, sightings: seen, handed: newLedger(), jar: map[string]*request{},
			hostVariables: map[string]expr{base.host: ""}, secrets: map[string]expr{},
		}
	}
	scout := start(&draft{})
	for _, r := range all {
		scout.convert(r)
	}
	return start(d)
}

func (c *converter) convert(from recorded) *request {
	r := &request{method: from.method, host: c.hostOf(from.url), transport: from.transport}
	c.current, c.needs = r, nil
	declared := len(c.variables)
	var words []string
	r.path, words = c.path(from.url.path)
	if operation := graphQLOperation(from.body); operation != "" {
		words = []string{operation}
	}
	r.name = c.name("action", from.method+" "+cmp.Or(strings.Join(words[max(0, len(words)-3):], " "), "home"))
	if fields, ok := decodeFields(from.url.query); ok {
		r.query = c.fields(fields)
	} else if from.url.query != "" {
		r.path = append(r.path, text("?"), c.freeText(from.url.query))
	}
	if user := from.url.user; user != nil {
		password, _ := user.Password()
		c.basic(user.Username(), password)
	}
	for _, h := range from.headers {
		c.header(h)
	}
	c.body(from)
	for i, v := range c.variables[declared:] {
		c.variables[declared+i].description = cmp.Or(v.description, "A credential, first sent by action."+r.name+".")
	}
	c.requests = append(c.requests, r)
	return r
}

// finish writes the draft, once every request is in it.
func (c *converter) finish() (Result, error) {
	c.shareHeaders()
	c.notePlaces("Check that the state is the right id in these, where the values agreed but not the names: %s.", c.guessed)
	c.notePlaces("These look like keys or ids, and are printed as they were sent: %s. Put a sensitive variable in place of any secret.", c.random)
	c.noteSecrets()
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
		variable = c.declare(address(l.host+" url", l.origin(), ""))
		c.hostVariables[l.host], c.hosts = variable, append(c.hosts, variable)
	}
	return variable
}

var plainWord = regexp.MustCompile(`^[A-Za-z][A-Za-z._-]{0,30}\d?$`)

// path also returns the segments that are fit to name an action.
func (c *converter) path(escaped string) (path template, words []string) {
	previous := ""
	for segment := range strings.SplitSeq(escaped[1:], "/") {
		// A servlet puts its session after a semicolon.
		segment, parameters, hasParameters := strings.Cut(segment, ";")
		plain := percentDecoded(segment)
		v := c.scalar(spot{noun: singular(previous), inPath: true}, plain)
		if v == value(nil) {
			if v = text(segment); plainWord.MatchString(plain) {
				words = append(words, plain)
			}
		} else if t, ok := v.(template); ok {
			v = mapParts(t, escapeSegment, nil)
		}
		if path, previous = append(path, text("/"), v), plain; hasParameters {
			path = append(path, text(";"), c.freeText(parameters))
		}
	}
	return path, words
}

var escapeSegment = strings.NewReplacer("%", "%25", "/", "%2F", "?", "%3F", ";", "%3B").Replace

func (c *converter) fields(pairs []pair) (fields object) {
	for _, p := range pairs {
		fields = append(fields, field{p.name, c.named(p.name, p.value)})
	}
	return fields
}

// named returns what to send for the value of a field or a header.
func (c *converter) named(name, s string) value {
	if v := c.scalar(spotNamed(name), s); v != nil {
		return v
	}
	return text(s)
}

// connectionHeaders belong to the recording's connection, not to the request.
var connectionHeaders = []string{
	"accept-encoding", "connection", "content-length", "expect", "http2-settings", "keep-alive",
	"proxy-authorization", "proxy-connection", "te", "transfer-encoding", "upgrade",
}

func (c *converter) header(h pair) {
	var v value
	switch name := strings.ToLower(h.name); {
	case strings.HasPrefix(name, ":") || slices.Contains(connectionHeaders, name):
	case name == "authorization":
		v = c.authorization(h.value)
	case name == "cookie":
		v = c.cookies(h.value)
	case name == "origin" || name == "referer":
		v = c.link(h.value)
	case name == "user-agent" || name == "content-type" || strings.HasPrefix(name, "accept"):
		v = text(h.value)
	case strings.HasSuffix(name, "idempotency-key"):
		// Sent again as recorded, it would have the target skip the work.
		if v = c.scalar(spotNamed(name), h.value); v == nil {
			v = expr("uuid()")
		}
	default:
		v = c.named(h.name, h.value)
	}
	if v != nil {
		c.current.headers = append(c.current.headers, field{h.name, v})
	}
}

// authorization returns the header's value, or nil if an argument takes its place.
func (c *converter) authorization(s string) value {
	scheme, token, hasScheme := strings.Cut(strings.TrimSpace(s), " ")
	token = strings.TrimSpace(token)
	decoded, err := base64.StdEncoding.DecodeString(token)
	username, password, paired := strings.Cut(string(decoded), ":")
	switch {
	case !hasScheme || !plainWord.MatchString(scheme):
		return c.credential("authorization", s)
	case strings.EqualFold(scheme, "Bearer"):
		c.current.bearer = c.credential("token", token)
	case strings.EqualFold(scheme, "Basic") && err == nil && paired:
		c.basic(username, password)
	default:
		return template{text(scheme + " "), c.credential("authorization", token)}
	}
	return nil
}

// basic hides the username too, which is where some APIs take their key.
func (c *converter) basic(username, password string) {
	c.current.username, c.current.password = c.credential("username", username), c.credential("password", password)
}

// analyticsCookie is written by a script for a third party, and means nothing to the target.
var analyticsCookie = regexp.MustCompile(`^(_ga($|_|t)|_gid$|_gcl_|__utm|_fb[pc]$|_hj|_pk_|_cl[cs]k$|_uet|ajs_|amp_|mp_)`)

// cookies returns those that the client's jar will not hold, or nil.
func (c *converter) cookies(line string) value {
	var own template
	for cookie := range strings.SplitSeq(line, ";") {
		name, content, paired := strings.Cut(strings.TrimSpace(cookie), "=")
		switch setter := c.jar[name]; {
		case setter != nil:
			c.needs = append(c.needs, setter)
		case analyticsCookie.MatchString(name):
			c.note("Left out the cookies of analytics scripts.")
		case paired:
			own = append(own, text("; "), text(name+"="), c.credential("cookie_"+name, content))
		case name != "":
			own = append(own, text("; "), c.credential("cookie", name))
		}
	}
	if len(own) == 0 {
		return nil
	}
	return own[1:]
}

// link points an Origin or a Referer at the target, which may check that it does.
func (c *converter) link(s string) value {
	l, err := locate(s)
	if err != nil {
		return c.freeText(s)
	}
	var origin value = text(l.origin())
	if variable, known := c.hostVariables[l.host]; known {
		origin = cmp.Or(variable, "var.base_url")
	}
	if l.path == "/" && l.query == "" && !strings.HasSuffix(s, "/") {
		return origin
	}
	path, _ := c.path(l.path)
	if l.query != "" {
		path = append(path, text("?"), c.freeText(l.query))
	}
	return template{origin, mapParts(path, escapeTarget, urlEncoded)}
}

// shareHeaders moves to the provider each constant header that all of several requests have.
func (d *draft) shareHeaders() {
	counts := map[pair]int{}
	constant := func(h field) (pair, bool) {
		t, ok := h.value.(text)
		return pair{strings.ToLower(h.name), string(t)}, ok && !strings.EqualFold(h.name, "Content-Type")
	}
	for _, r := range d.requests {
		times := map[string]int{}
		for _, h := range r.headers {
			times[strings.ToLower(h.name)]++
		}
		for _, h := range r.headers {
			if p, ok := constant(h); ok && times[p.name] == 1 {
				counts[p]++
			}
		}
	}
	for i, r := range d.requests {
		r.headers = slices.DeleteFunc(r.headers, func(h field) bool {
			p, ok := constant(h)
			shared := ok && counts[p] == len(d.requests) && counts[p] > 1
			if shared && i == 0 {
				d.headers = append(d.headers, h)
			}
			return shared
		})
	}
}
