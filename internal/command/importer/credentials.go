package importer

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// scanResult are what a first look through all the requests finds.
type scanResult struct {
	// words are the runs of letters and digits in their values.
	words map[string]bool
	// credentials holds a name for each value that was sent as one.
	credentials map[string]string
	// secretFinder finds those values inside others, also when they are escaped.
	secretFinder Finder
}

// usage is a spot in one request.
type usage struct {
	request *request
	Position
}

func (p usage) String() string {
	if p.inPath {
		return "the path of action." + p.request.name
	}
	return cmp.Or(p.name, "a value") + " in action." + p.request.name
}

// source says where a variable's value was.
func (p usage) source() string {
	label := Replace(p.label, Mask)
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

// substitute returns what to send in place of s, or nil to send s.
func (c *Converter) substitute(at Position, s string) Value {
	if s == "" || c.examples.Generated[s] {
		return nil
	}
	c.recordWords(s)
	secret := at.IsSecretByName(s) || c.examples.secret[Pair{at.label, s}]
	if h := c.correlator.findOrMarkSent(at, s, secret); h != nil {
		if h == c.correlator.short[Pair{anyID, s}] && h.noun != at.noun {
			c.guessedIDs = append(c.guessedIDs, usage{c.current, at})
		}
		return Cast(at.Kind, h.kind, c.stateFor(h, secret || KnownFormat(s) != ""))
	}
	if secret {
		return Cast(at.Kind, StringKind, c.variableFor(at, VariableName(at.label), s))
	}
	if name := c.credentials[s]; (strings.Contains(name, "pass") || hasPasswordTerm(name)) && !at.inPath {
		return Cast(at.Kind, StringKind, c.variableFor(at, name, s)) // typed twice, and perhaps too short for the finder
	}
	if name := c.secretNameByContext(at, s); name != "" {
		return Cast(at.Kind, StringKind, c.variableFor(at, name, s))
	}
	if t := c.substituteInText(at, s); len(t) > 1 || t[0] != Value(Text(s)) {
		if whole, ok := t[0].(Expr); ok && len(t) == 1 && at.Kind != AnyKind {
			return Cast(at.Kind, c.correlator.kindOf(s), whole)
		}
		return t
	}
	if looksRandom(s) {
		c.keptRandom = append(c.keptRandom, usage{c.current, at})
	}
	return nil
}

// secretNameByContext returns a name for s if its place makes all of it a secret. Text with a reply's value in it must stay, to have state put in.
func (c *Converter) secretNameByContext(at Position, s string) string {
	name := at.SecretName
	if at.IsSecretByContext(s) && !c.examples.Enum[s] {
		name = VariableName(at.label)
	}
	if name == "" || len(c.stateSpans(s)) > 0 {
		return ""
	}
	if at.inPath {
		return cmp.Or(c.credentials[s], name)
	}
	return name
}

var percentEscape = regexp.MustCompile(`%[[:xdigit:]]{2}`)

func (c *Converter) recordWords(s string) {
	if strings.Contains(s, "%") {
		s += " " + percentEscape.ReplaceAllString(s, " ")
	}
	for word := range strings.FieldsFuncSeq(s, IsSeparator) {
		c.words[word] = true
	}
}

// secretFor returns the state or the variable that stands for a secret.
func (c *Converter) secretFor(at Position, name, s string) Value {
	if s == "" {
		return Text("")
	}
	c.recordWords(s)
	if h := c.correlator.findOrMarkSent(Position{name: Snake(name)}, s, true); h != nil {
		return c.stateFor(h, true)
	}
	return c.variableFor(at, name, s)
}

func (c *Converter) variableFor(at Position, name, s string) Expr {
	key := s
	if (strings.HasPrefix(name, "cookie_") || c.isOpenAPI()) && c.secretVariables["\x00"+name] != "" {
		key = "\x00" + name // a script has changed the cookie since, and examples differ for no reason
	} else if len(s) < MinTokenLength {
		key = name + "\x00" + s // short values are equal by chance
	}
	if c.secretVariables[key] == "" {
		description := "A credential, first sent by action." + c.current.name + "."
		c.secretVariables[key] = c.AddSecret(strings.TrimPrefix(name, "x_"), description, usage{c.current, at}.source())
	}
	c.secretVariables["\x00"+name] = c.secretVariables[key]
	// These may be a plain word, such as "checkout", that is no secret elsewhere.
	mayBeWord := name == "username" || strings.HasPrefix(name, "cookie") || c.isOpenAPI() ||
		at.suspicion == inUnknownHeader && !IsCredentialName(name)
	if c.credentials[s] == "" && (LooksLikeToken(s) || !mayBeWord) {
		c.credentials[s] = name
		c.secretFinder.add(s, s)
		c.secretFinder.add(url.QueryEscape(s), s)
	}
	return c.secretVariables[key]
}

// span is a stretch of text, and what to send in its place.
type span struct {
	from, to    int
	replacement func() Value
}

// substituteInText replaces the tokens and credentials inside s, which is not empty or else gives no parts.
func (c *Converter) substituteInText(at Position, s string) Template {
	c.recordWords(s)
	credentials := slices.DeleteFunc(c.credentialSpans(at, s), func(found span) bool { return c.wrapsResponseValue(s[found.from:found.to]) })
	spans := slices.Concat(c.stateSpans(s), credentials)
	if at.inPath || len(s) < MinLikelyLength || isOpaqueName(at.name) {
		return c.replaceSpans(at, s, spans)
	}
	// A guess must not take the place of state, or of a secret that is known exactly.
	unclaimed := []byte(s)
	for _, claimed := range spans {
		clear(unclaimed[claimed.from:claimed.to])
	}
	return c.replaceSpans(at, s, append(spans, c.findingSpans(at, s, FindLikely(string(unclaimed)))...))
}

// wrapsResponseValue says whether s is a reply's value with harmless text around it, such as "order-" before an id.
// The first look knows no replies, and so may have taken all of it for a secret.
func (c *Converter) wrapsResponseValue(s string) bool {
	for m := range c.correlator.finder.all(s) {
		rest := s[:m.from] + s[m.to:]
		if rest != "" && !LooksLikeToken(rest) && !looksLikePassword(rest) {
			return true
		}
	}
	return false
}

// replaceSpans takes the first and longest of spans that overlap. What another has beyond it is a secret of its own.
func (c *Converter) replaceSpans(at Position, s string, spans []span) (t Template) {
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Or(a.from-b.from, b.to-a.to) })
	done := 0
	for _, found := range spans {
		if found.from >= done {
			t = append(t, Text(s[done:found.from]), found.replacement())
		} else if found.to > done {
			t = append(t, c.secretFor(at, "secret", s[done:found.to]))
		}
		done = max(done, found.to)
	}
	return append(t, Text(s[done:])).Flatten()
}

// hasCredential reports whether s contains a value that was sent as a credential, or that looks like one.
func (c *Converter) hasCredential(s string) bool { return len(c.credentialSpans(Position{}, s)) > 0 }

func (c *Converter) credentialSpans(at Position, s string) (spans []span) {
	for m := range c.secretFinder.all(s) {
		spans = append(spans, span{m.from, m.to, func() Value {
			v := c.secretFor(at, c.credentials[m.key], m.key)
			if s[m.from:m.to] != m.key {
				return URLEncode(v)
			}
			return v
		}})
	}
	return append(spans, c.findingSpans(at, s, Find(s, at.suspicion))...)
}

// findingSpans names a finding that has no name after its spot.
func (c *Converter) findingSpans(at Position, s string, found []finding) (spans []span) {
	for _, f := range found {
		if secret := s[f.from:f.to]; !c.examples.Generated[secret] {
			spans = append(spans, span{f.from, f.to, func() Value { return c.secretFor(at, cmp.Or(f.name, VariableName(at.label)), secret) }})
		}
	}
	return spans
}
