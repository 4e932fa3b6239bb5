package importer

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// sightings are what a first look through all the requests finds.
type sightings struct {
	// words are the runs of letters and digits in their values.
	words map[string]bool
	// credentials holds a name for each value that was sent as one.
	credentials map[string]string
	// hidden finds those values inside others, also when they are escaped.
	hidden finder
}

// spot is where in a request a value stands.
type spot struct {
	name string
	// noun is what an id in this spot would be the id of.
	noun   string
	inPath bool
	wants  jsonKind
}

// place is a spot in one request.
type place struct {
	request *request
	spot
}

func (p place) String() string {
	if p.inPath {
		return "the path of action." + p.request.name
	}
	return cmp.Or(p.name, "a value") + " in action." + p.request.name
}

type jsonKind int

const (
	anyKind jsonKind = iota
	jsonString
	jsonNumber
)

func spotNamed(name string) spot {
	name = snake(name)
	noun, _ := idNoun(name)
	return spot{name: name, noun: noun}
}

var (
	credentialName = regexp.MustCompile(`passw(or)?d|passphrase|(^|_)(pass(code)?|pwd?|pin|t?otp|cv[vc]|card_number|sig(nature)?|jwt|auth(orization|entication)?|credentials?|sid|session(_key)?|assertion|[cx]srf)\d?$|(secret|token|sess(ion)?_?id|(api|access|secret|private|subscription|auth|app|license|functions)_?key)\d?$`)
	// keyName is as often that of something harmless, so it counts only with a value that looks like a key.
	keyName      = regexp.MustCompile(`key$|(^|_)(secrets?|tokens|auth|signature|hmac|verifier)(_|$)|^(code|app_?id)$`)
	plainKeyName = regexp.MustCompile(`(^|_)(idempotency|cache|sort|partition|row|object|public|start)_?key$`)
	pagingName   = regexp.MustCompile(`(page|next|continuation)_?token$`)
	jwt          = regexp.MustCompile(`eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`)
	// announced is a credential that the text before it gives away: a bearer token, or the password in a URL.
	announced     = regexp.MustCompile(`\bBearer ([\w.~+/-]{16,}=*)|://[^\s/:@]*:([^\s/@"'<>]+)@`)
	opaqueRun     = regexp.MustCompile(`[A-Za-z0-9]{20,}`)
	percentEscape = regexp.MustCompile(`%[[:xdigit:]]{2}`)
	// assignment finds a name and what opens its value, in XML, JSON, JSON within a string, GraphQL or a query.
	assignment = regexp.MustCompile(`<(?:\w+:)?([\w-]+)(?: [^<>]*)?(>)|([\w-]+)(?:\\?["'])? ?(?:[:=] ?(\\?["'])|=)`)
)

func isCredential(name string) bool {
	name = snake(name)
	return credentialName.MatchString(name) && !pagingName.MatchString(name)
}

func isKeyName(name string) bool { return keyName.MatchString(name) && !plainKeyName.MatchString(name) }

func (at spot) holdsCredential(s string) bool {
	return s != "true" && s != "false" && isCredential(at.name) || len(s) >= 16 && tokenLike(s) && isKeyName(at.name)
}

// looksRandom says whether s could be a key that its name does not give away. A UUID is taken for an id.
func looksRandom(s string) bool {
	return slices.ContainsFunc(opaqueRun.FindAllString(s, -1), func(run string) bool {
		return strings.ContainsFunc(run, unicode.IsDigit) && strings.ContainsFunc(run, unicode.IsLetter)
	})
}

// scalar returns what to send in place of s, or nil to send s.
func (c *converter) scalar(at spot, s string) value {
	if s == "" {
		return nil
	}
	c.sight(s)
	secret := at.holdsCredential(s)
	if h := c.handed.lookUp(at, s, secret); h != nil {
		if h == c.handed.short[pair{anyID, s}] && h.noun != at.noun {
			c.guessed = append(c.guessed, place{c.current, at})
		}
		return as(at.wants, h.kind, c.stateOf(h, secret))
	}
	if secret {
		return as(at.wants, jsonString, c.variableFor(at.name, s))
	}
	if name := c.credentials[s]; strings.Contains(name, "pass") && !at.inPath {
		return as(at.wants, jsonString, c.variableFor(name, s)) // typed twice, and perhaps too short for the finder
	}
	if t := c.freeText(s); len(t) > 1 || t[0] != value(text(s)) {
		if whole, ok := t[0].(expr); ok && len(t) == 1 && at.wants != anyKind {
			return as(at.wants, c.handed.kindOf(s), whole)
		}
		return t
	}
	if looksRandom(s) {
		c.random = append(c.random, place{c.current, at})
	}
	return nil
}

func as(wanted, given jsonKind, e expr) expr {
	switch {
	case wanted == jsonString && given == jsonNumber:
		return "tostring(" + e + ")"
	case wanted == jsonNumber && given != jsonNumber:
		return "tonumber(" + e + ")"
	}
	return e
}

func (c *converter) sight(s string) {
	if strings.Contains(s, "%") {
		s += " " + percentEscape.ReplaceAllString(s, " ")
	}
	for word := range strings.FieldsFuncSeq(s, notInWord) {
		c.words[word] = true
	}
}

// credential returns the state or the variable that stands for a secret.
func (c *converter) credential(name, s string) value {
	if s == "" {
		return text("")
	}
	c.sight(s)
	if h := c.handed.lookUp(spot{name: snake(name)}, s, true); h != nil {
		return c.stateOf(h, true)
	}
	return c.variableFor(name, s)
}

func (c *converter) variableFor(name, s string) expr {
	key := s
	if strings.HasPrefix(name, "cookie_") && c.secrets["\x00"+name] != "" {
		return c.secrets["\x00"+name] // a script has changed it since
	} else if len(s) < minToken {
		key = name + "\x00" + s // short values are equal by chance
	}
	if c.secrets[key] == "" {
		c.secrets[key] = c.secret(strings.TrimPrefix(name, "x_"), "")
	}
	c.secrets["\x00"+name] = c.secrets[key]
	// A username or a cookie may be a plain word, such as "checkout", that is no secret elsewhere.
	if c.credentials[s] == "" && (tokenLike(s) || name != "username" && !strings.HasPrefix(name, "cookie")) {
		c.credentials[s] = name
		c.hidden.add(s, s)
		c.hidden.add(url.QueryEscape(s), s)
	}
	return c.secrets[key]
}

// span is a stretch of text, and what to send in its place.
type span struct {
	from, to int
	with     func() value
}

// freeText replaces the tokens and credentials inside s, which is not empty or else gives no parts.
func (c *converter) freeText(s string) (t template) {
	c.sight(s)
	spans := slices.Concat(c.handedSpans(s), c.credentialSpans(s))
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Or(a.from-b.from, b.to-a.to) })
	done := 0
	for _, found := range spans {
		if found.from >= done {
			t, done = append(t, text(s[done:found.from]), found.with()), found.to
		}
	}
	return append(t, text(s[done:])).flat()
}

func (c *converter) credentialSpans(s string) (spans []span) {
	add := func(from, to int, name string) {
		spans = append(spans, span{from, to, func() value { return c.credential(name, s[from:to]) }})
	}
	for m := range c.hidden.all(s) {
		if s[m.from:m.to] == m.key {
			add(m.from, m.to, c.credentials[m.key])
		} else {
			spans = append(spans, span{m.from, m.to, func() value { return urlEncoded(c.credential(c.credentials[m.key], m.key)) }})
		}
	}
	for _, at := range jwt.FindAllStringIndex(s, -1) {
		add(at[0], at[1], "token")
	}
	for _, at := range announced.FindAllStringSubmatchIndex(s, -1) {
		if at[2] >= 0 {
			add(at[2], at[3], "token")
		} else {
			add(at[4], at[5], "password")
		}
	}
	findAssigned(s, add)
	return spans
}

// findAssigned calls add for each value in s that is given to a credential's name.
func findAssigned(s string, add func(from, to int, name string)) {
	if !strings.ContainsAny(s, "=:>") {
		return
	}
	done := 0
	for _, at := range assignment.FindAllStringSubmatchIndex(s, -1) {
		if at[2] < 0 {
			copy(at[2:], at[6:])
		}
		if name := snake(s[at[2]:at[3]]); at[0] >= done && (isCredential(name) || isKeyName(name)) {
			done = at[1] + valueLength(s[at[1]:], s[max(at[4], 0):max(at[5], 0)])
			if secret := s[at[1]:done]; strings.TrimSpace(secret) != "" && (spot{name: name}).holdsCredential(secret) {
				add(at[1], done, name)
			}
		}
	}
}

// valueLength says how much of s belongs to a value that began with opener.
func valueLength(s, opener string) int {
	for i := 0; i < len(s); i++ {
		switch {
		case opener == ">":
			if s[i] == '<' && !strings.HasPrefix(s[i:], "<![CDATA[") {
				return i
			}
		case opener == "":
			if strings.IndexByte("&; \t\r\n\"'<", s[i]) >= 0 {
				return i
			}
		case strings.HasPrefix(s[i:], opener):
			return i
		case s[i] == '\\':
			i++
		}
	}
	return len(s)
}
