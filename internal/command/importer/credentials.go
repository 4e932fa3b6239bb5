package importer

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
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

// source says where a variable's value was.
func (p place) source() string {
	label := withoutSecrets(p.label, redacted)
	switch {
	case p.inPath:
		return "a part of " + p.String()
	case p.inHeader:
		return fmt.Sprintf("a value in the header %.60q of action.%s", label, p.request.name)
	case label != "":
		return fmt.Sprintf("a value in the field %.60q of action.%s", label, p.request.name)
	}
	return "a value in the body or URL of action." + p.request.name
}

type jsonKind int

const (
	anyKind jsonKind = iota
	jsonString
	jsonNumber
)

// scalar returns what to send in place of s, or nil to send s.
func (c *converter) scalar(at spot, s string) value {
	if s == "" || c.examples.madeUp[s] {
		return nil
	}
	c.sight(s)
	secret := at.holdsCredential(s) || c.examples.secret[pair{at.label, s}]
	if h := c.handed.lookUp(at, s, secret); h != nil {
		if h == c.handed.short[pair{anyID, s}] && h.noun != at.noun {
			c.guessed = append(c.guessed, place{c.current, at})
		}
		return as(at.wants, h.kind, c.stateOf(h, secret || shapeName(s) != ""))
	}
	if secret {
		return as(at.wants, jsonString, c.variableFor(at, secretName(at.label), s))
	}
	if name := c.credentials[s]; (strings.Contains(name, "pass") || hasPasswordTerm(name)) && !at.inPath {
		return as(at.wants, jsonString, c.variableFor(at, name, s)) // typed twice, and perhaps too short for the finder
	}
	if name := c.secretByPlace(at, s); name != "" {
		return as(at.wants, jsonString, c.variableFor(at, name, s))
	}
	if t := c.freeText(at, s); len(t) > 1 || t[0] != value(text(s)) {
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

// secretByPlace returns a name for s if its place makes all of it a secret. Text with a reply's value in it must stay, to have state put in.
func (c *converter) secretByPlace(at spot, s string) string {
	name := at.pathSecret
	if at.suspects(s) && !c.examples.choice[s] {
		name = secretName(at.label)
	}
	if name == "" || len(c.handedSpans(s)) > 0 {
		return ""
	}
	if at.inPath {
		return cmp.Or(c.credentials[s], name)
	}
	return name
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

var percentEscape = regexp.MustCompile(`%[[:xdigit:]]{2}`)

func (c *converter) sight(s string) {
	if strings.Contains(s, "%") {
		s += " " + percentEscape.ReplaceAllString(s, " ")
	}
	for word := range strings.FieldsFuncSeq(s, notInWord) {
		c.words[word] = true
	}
}

// credential returns the state or the variable that stands for a secret.
func (c *converter) credential(at spot, name, s string) value {
	if s == "" {
		return text("")
	}
	c.sight(s)
	if h := c.handed.lookUp(spot{name: snake(name)}, s, true); h != nil {
		return c.stateOf(h, true)
	}
	return c.variableFor(at, name, s)
}

func (c *converter) variableFor(at spot, name, s string) expr {
	key := s
	if (strings.HasPrefix(name, "cookie_") || c.fromDocument()) && c.secrets["\x00"+name] != "" {
		key = "\x00" + name // a script has changed the cookie since, and examples differ for no reason
	} else if len(s) < minToken {
		key = name + "\x00" + s // short values are equal by chance
	}
	if c.secrets[key] == "" {
		description := "A credential, first sent by action." + c.current.name + "."
		c.secrets[key] = c.secret(strings.TrimPrefix(name, "x_"), description, place{c.current, at}.source())
	}
	c.secrets["\x00"+name] = c.secrets[key]
	// These may be a plain word, such as "checkout", that is no secret elsewhere.
	mayBeWord := name == "username" || strings.HasPrefix(name, "cookie") || c.fromDocument() ||
		at.suspicion == inUnknownHeader && !isCredential(name)
	if c.credentials[s] == "" && (tokenLike(s) || !mayBeWord) {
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
func (c *converter) freeText(at spot, s string) template {
	c.sight(s)
	credentials := slices.DeleteFunc(c.credentialSpans(at, s), func(found span) bool { return c.wrapsHandout(s[found.from:found.to]) })
	spans := slices.Concat(c.handedSpans(s), credentials)
	if at.inPath || len(s) < minLikely || isOpaqueName(at.name) {
		return c.replace(at, s, spans)
	}
	// A guess must not take the place of state, or of a secret that is known exactly.
	unclaimed := []byte(s)
	for _, claimed := range spans {
		clear(unclaimed[claimed.from:claimed.to])
	}
	return c.replace(at, s, append(spans, c.spansOf(at, s, likelySecrets(string(unclaimed)))...))
}

// wrapsHandout says whether s is a reply's value with harmless text around it, such as "order-" before an id.
// The first look knows no replies, and so may have taken all of it for a secret.
func (c *converter) wrapsHandout(s string) bool {
	for m := range c.handed.inside.all(s) {
		rest := s[:m.from] + s[m.to:]
		if rest != "" && !tokenLike(rest) && !looksLikePassword(rest) {
			return true
		}
	}
	return false
}

// replace takes the first and longest of spans that overlap. What another has beyond it is a secret of its own.
func (c *converter) replace(at spot, s string, spans []span) (t template) {
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Or(a.from-b.from, b.to-a.to) })
	done := 0
	for _, found := range spans {
		if found.from >= done {
			t = append(t, text(s[done:found.from]), found.with())
		} else if found.to > done {
			t = append(t, c.credential(at, "secret", s[done:found.to]))
		}
		done = max(done, found.to)
	}
	return append(t, text(s[done:])).flat()
}

// hasCredential reports whether s contains a value that was sent as a credential, or that looks like one.
func (c *converter) hasCredential(s string) bool { return len(c.credentialSpans(spot{}, s)) > 0 }

func (c *converter) credentialSpans(at spot, s string) (spans []span) {
	for m := range c.hidden.all(s) {
		spans = append(spans, span{m.from, m.to, func() value {
			v := c.credential(at, c.credentials[m.key], m.key)
			if s[m.from:m.to] != m.key {
				return urlEncoded(v)
			}
			return v
		}})
	}
	return append(spans, c.spansOf(at, s, secretsIn(s, at.suspicion))...)
}

// spansOf names a finding that has no name after its spot.
func (c *converter) spansOf(at spot, s string, found []finding) (spans []span) {
	for _, f := range found {
		if secret := s[f.from:f.to]; !c.examples.madeUp[secret] {
			spans = append(spans, span{f.from, f.to, func() value { return c.credential(at, cmp.Or(f.name, secretName(at.label)), secret) }})
		}
	}
	return spans
}
