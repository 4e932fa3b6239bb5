package convert

import (
	"cmp"
	"fmt"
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

// scanResult are what a first look through all the requests finds.
type scanResult struct {
	// words are the runs of letters and digits in their values.
	words map[string]bool
	// credentials holds a name for each value that was sent as one.
	credentials map[string]string
	// secretFinder finds those values inside others, also when they are escaped.
	secretFinder secrets.Finder
}

// usage is a spot in one request.
type usage struct {
	request *importer.Request
	secrets.Position
}

func (p usage) String() string {
	if p.InPath {
		return "the path of action." + p.request.Name
	}
	return cmp.Or(p.Name, "a value") + " in action." + p.request.Name
}

// source says where a variable's value was.
func (p usage) source() string {
	label := secrets.Replace(p.Label, secrets.Mask)
	switch {
	case p.InPath:
		return "a part of " + p.String()
	case p.InHeader:
		return fmt.Sprintf("a value in the header %.60q of action.%s", label, p.request.Name)
	case label != "":
		return fmt.Sprintf("a value in the field %.60q of action.%s", label, p.request.Name)
	}
	return "a value in the body or URL of action." + p.request.Name
}

// substitute returns what to send in place of s, or nil to send s.
func (c *Converter) substitute(at secrets.Position, s string) ast.Value {
	if s == "" || c.examples.Generated[s] {
		return nil
	}
	c.recordWords(s)
	secret := at.IsSecretByName(s) || c.examples.Secret[httpmsg.Pair{at.Label, s}]
	if h := c.correlator.findOrMarkSent(at, s, secret); h != nil {
		if h == c.correlator.short[httpmsg.Pair{anyID, s}] && h.noun != at.Noun {
			c.guessedIDs = append(c.guessedIDs, usage{c.current, at})
		}
		return ast.Cast(at.Kind, h.kind, c.stateFor(h, secret || secrets.KnownFormat(s) != ""))
	}
	if secret {
		return ast.Cast(at.Kind, ast.StringKind, c.variableFor(at, secrets.VariableName(at.Label), s))
	}
	if name := c.credentials[s]; (strings.Contains(name, "pass") || secrets.HasPasswordTerm(name)) && !at.InPath {
		return ast.Cast(at.Kind, ast.StringKind, c.variableFor(at, name, s)) // typed twice, and perhaps too short for the finder
	}
	if name := c.secretNameByContext(at, s); name != "" {
		return ast.Cast(at.Kind, ast.StringKind, c.variableFor(at, name, s))
	}
	if t := c.substituteInText(at, s); len(t) > 1 || t[0] != ast.Value(ast.Text(s)) {
		if whole, ok := t[0].(ast.Expr); ok && len(t) == 1 && at.Kind != ast.AnyKind {
			return ast.Cast(at.Kind, c.correlator.kindOf(s), whole)
		}
		return t
	}
	if secrets.LooksRandom(s) {
		c.keptRandom = append(c.keptRandom, usage{c.current, at})
	}
	return nil
}

// secretNameByContext returns a name for s if its place makes all of it a secret. Text with a reply's value in it must stay, to have state put in.
func (c *Converter) secretNameByContext(at secrets.Position, s string) string {
	name := at.SecretName
	if at.IsSecretByContext(s) && !c.examples.Enum[s] {
		name = secrets.VariableName(at.Label)
	}
	if name == "" || len(c.stateSpans(s)) > 0 {
		return ""
	}
	if at.InPath {
		return cmp.Or(c.credentials[s], name)
	}
	return name
}

var percentEscape = regexp.MustCompile(`%[[:xdigit:]]{2}`)

func (c *Converter) recordWords(s string) {
	if strings.Contains(s, "%") {
		s += " " + percentEscape.ReplaceAllString(s, " ")
	}
	for word := range strings.FieldsFuncSeq(s, ident.IsSeparator) {
		c.words[word] = true
	}
}

// secretFor returns the state or the variable that stands for a secret.
func (c *Converter) secretFor(at secrets.Position, name, s string) ast.Value {
	if s == "" {
		return ast.Text("")
	}
	c.recordWords(s)
	if h := c.correlator.findOrMarkSent(secrets.Position{Name: ident.Snake(name)}, s, true); h != nil {
		return c.stateFor(h, true)
	}
	return c.variableFor(at, name, s)
}

func (c *Converter) variableFor(at secrets.Position, name, s string) ast.Expr {
	key := s
	if (strings.HasPrefix(name, "cookie_") || c.isOpenAPI()) && c.secretVariables["\x00"+name] != "" {
		key = "\x00" + name // a script has changed the cookie since, and examples differ for no reason
	} else if len(s) < secrets.MinTokenLength {
		key = name + "\x00" + s // short values are equal by chance
	}
	if c.secretVariables[key] == "" {
		description := "A credential, first sent by action." + c.current.Name + "."
		c.secretVariables[key] = c.AddSecret(strings.TrimPrefix(name, "x_"), description, usage{c.current, at}.source())
	}
	c.secretVariables["\x00"+name] = c.secretVariables[key]
	// These may be a plain word, such as "checkout", that is no secret elsewhere.
	mayBeWord := name == "username" || strings.HasPrefix(name, "cookie") || c.isOpenAPI() ||
		at.Suspicion == secrets.InUnknownHeader && !secrets.IsCredentialName(name)
	if c.credentials[s] == "" && (secrets.LooksLikeToken(s) || !mayBeWord) {
		c.credentials[s] = name
		c.secretFinder.Add(s, s)
		c.secretFinder.Add(url.QueryEscape(s), s)
	}
	return c.secretVariables[key]
}

// span is a stretch of text, and what to send in its place.
type span struct {
	from, to    int
	replacement func() ast.Value
}

// substituteInText replaces the tokens and credentials inside s, which is not empty or else gives no parts.
func (c *Converter) substituteInText(at secrets.Position, s string) ast.Template {
	c.recordWords(s)
	credentials := slices.DeleteFunc(c.credentialSpans(at, s), func(found span) bool { return c.wrapsResponseValue(s[found.from:found.to]) })
	spans := slices.Concat(c.stateSpans(s), credentials)
	if at.InPath || len(s) < secrets.MinLikelyLength || secrets.IsOpaqueName(at.Name) {
		return c.replaceSpans(at, s, spans)
	}
	// A guess must not take the place of state, or of a secret that is known exactly.
	unclaimed := []byte(s)
	for _, claimed := range spans {
		clear(unclaimed[claimed.from:claimed.to])
	}
	return c.replaceSpans(at, s, append(spans, c.findingSpans(at, s, secrets.FindLikely(string(unclaimed)))...))
}

// wrapsResponseValue says whether s is a reply's value with harmless text around it, such as "order-" before an id.
// The first look knows no replies, and so may have taken all of it for a secret.
func (c *Converter) wrapsResponseValue(s string) bool {
	for m := range c.correlator.finder.All(s) {
		rest := s[:m.From] + s[m.To:]
		if rest != "" && !secrets.LooksLikeToken(rest) && !secrets.LooksLikePassword(rest) {
			return true
		}
	}
	return false
}

// replaceSpans takes the first and longest of spans that overlap. What another has beyond it is a secret of its own.
func (c *Converter) replaceSpans(at secrets.Position, s string, spans []span) (t ast.Template) {
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Or(a.from-b.from, b.to-a.to) })
	done := 0
	for _, found := range spans {
		if found.from >= done {
			t = append(t, ast.Text(s[done:found.from]), found.replacement())
		} else if found.to > done {
			t = append(t, c.secretFor(at, "secret", s[done:found.to]))
		}
		done = max(done, found.to)
	}
	return append(t, ast.Text(s[done:])).Flatten()
}

// hasCredential reports whether s contains a value that was sent as a credential, or that looks like one.
func (c *Converter) HasCredential(s string) bool {
	return len(c.credentialSpans(secrets.Position{}, s)) > 0
}

func (c *Converter) credentialSpans(at secrets.Position, s string) (spans []span) {
	for m := range c.secretFinder.All(s) {
		spans = append(spans, span{m.From, m.To, func() ast.Value {
			v := c.secretFor(at, c.credentials[m.Key], m.Key)
			if s[m.From:m.To] != m.Key {
				return ast.URLEncode(v)
			}
			return v
		}})
	}
	return append(spans, c.findingSpans(at, s, secrets.Find(s, at.Suspicion))...)
}

// findingSpans names a finding that has no name after its spot.
func (c *Converter) findingSpans(at secrets.Position, s string, found []secrets.Finding) (spans []span) {
	for _, f := range found {
		if secret := s[f.From:f.To]; !c.examples.Generated[secret] {
			spans = append(spans, span{f.From, f.To, func() ast.Value { return c.secretFor(at, cmp.Or(f.Name, secrets.VariableName(at.Label)), secret) }})
		}
	}
	return spans
}
