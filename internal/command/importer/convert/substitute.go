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
	"github.com/simload/simload/internal/command/importer/ident"
	"github.com/simload/simload/internal/command/importer/secrets"
)

// scanResult is what a preliminary scan of all requests collects, before any is converted.
type scanResult struct {
	sentWords map[string]bool // every word (letters and digits) in the requests' values
	// credentials maps each value that was sent as a credential to a name for its variable.
	credentials map[string]string
	// secretFinder finds those values inside other text, also in URL-encoded form.
	secretFinder secrets.Finder
}

// valueLocation says where a value is: in which request, and in which field, header or path segment.
type valueLocation struct {
	request *importer.Request
	secrets.Position
}

func (u valueLocation) String() string {
	if u.InPath {
		return "the path of action." + u.request.Name
	}
	return cmp.Or(u.SnakeName, "a value") + " in action." + u.request.Name
}

// source describes where a variable's value was found.
func (u valueLocation) source() string {
	label := secrets.Replace(u.RawName, secrets.Mask)
	switch {
	case u.InPath:
		return "a part of " + u.String()
	case u.InHeader:
		return fmt.Sprintf("a value in the header %.60q of action.%s", label, u.request.Name)
	case label != "":
		return fmt.Sprintf("a value in the field %.60q of action.%s", label, u.request.Name)
	}
	return "a value in the body or URL of action." + u.request.Name
}

// substitute returns the state, variable or template to send in place of s, or nil to send s unchanged.
func (c *Converter) substitute(at secrets.Position, s string) ast.Value {
	if s == "" || c.examples.Generated[s] {
		return nil
	}
	c.recordWords(s)
	secret := at.IsSecretByName(s) || c.examples.IsSecret(at.RawName, s)
	if source := c.correlator.findOrMarkSent(at, s, secret); source != nil {
		if source == c.correlator.shortValues[roleValue{anyID, s}] && source.noun != at.IDNoun {
			c.guessedIDs = append(c.guessedIDs, valueLocation{c.current, at})
		}
		return ast.Cast(at.Kind, source.kind, c.stateFor(source, secret || secrets.KnownFormat(s) != ""))
	}
	if secret {
		return ast.Cast(at.Kind, ast.StringKind, c.variableFor(at, secrets.VariableName(at.RawName), s))
	}
	// A password may be typed twice, and may be too short for secretFinder.
	if name := c.credentials[s]; (strings.Contains(name, "pass") || secrets.HasPasswordTerm(name)) && !at.InPath {
		return ast.Cast(at.Kind, ast.StringKind, c.variableFor(at, name, s))
	}
	if name := c.secretNameByContext(at, s); name != "" {
		return ast.Cast(at.Kind, ast.StringKind, c.variableFor(at, name, s))
	}
	if t := c.substituteInText(at, s); len(t) > 1 || t[0] != ast.Value(ast.Text(s)) {
		if expr, ok := t[0].(ast.Expr); ok && len(t) == 1 && at.Kind != ast.AnyKind {
			return ast.Cast(at.Kind, c.correlator.kindOf(s), expr)
		}
		return t
	}
	if secrets.LooksRandom(s) {
		c.unreplacedRandom = append(c.unreplacedRandom, valueLocation{c.current, at})
	}
	return nil
}

// secretNameByContext returns a variable name if the position makes all of s a secret, or else "". Text that contains a
// value from a response is exempt, since that value must become state.
func (c *Converter) secretNameByContext(at secrets.Position, s string) string {
	name := at.SecretName
	if at.IsSecretByContext(s) && !c.examples.Enum[s] {
		name = secrets.VariableName(at.RawName)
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
		c.sentWords[word] = true
	}
}

// secretFor returns the state or the variable that replaces a known secret.
func (c *Converter) secretFor(at secrets.Position, name, s string) ast.Value {
	if s == "" {
		return ast.Text("")
	}
	c.recordWords(s)
	if source := c.correlator.findOrMarkSent(secrets.Position{SnakeName: ident.Snake(name)}, s, true); source != nil {
		return c.stateFor(source, true)
	}
	return c.variableFor(at, name, s)
}

// variableFor returns the variable for the secret s, and declares it on first use.
func (c *Converter) variableFor(at secrets.Position, name, s string) ast.Expr {
	key := s
	if (strings.HasPrefix(name, "cookie_") || c.isOpenAPI()) && c.secretVariables["\x00"+name] != "" {
		key = "\x00" + name // reuse it by name: scripts change cookies, and examples differ arbitrarily
	} else if len(s) < secrets.MinTokenLength {
		key = name + "\x00" + s // short values are equal by chance
	}
	if c.secretVariables[key] == "" {
		description := "A credential, first sent by action." + c.current.Name + "."
		source := valueLocation{c.current, at}.source()
		c.secretVariables[key] = c.AddSecret(strings.TrimPrefix(name, "x_"), description, source)
	}
	c.secretVariables["\x00"+name] = c.secretVariables[key]
	// Such a value may be an ordinary word, such as "checkout", that is not secret elsewhere.
	mayBeWord := name == "username" || strings.HasPrefix(name, "cookie") || c.isOpenAPI() ||
		at.Suspicion == secrets.InUnknownHeader && !secrets.IsCredentialName(name)
	if c.credentials[s] == "" && (secrets.LooksLikeToken(s) || !mayBeWord) {
		c.credentials[s] = name
		c.secretFinder.Add(s, s)
		c.secretFinder.Add(url.QueryEscape(s), s)
	}
	return c.secretVariables[key]
}

// span is a byte range of a text. replacement is only called if the span is used, since it declares variables or state.
type span struct {
	from, to    int
	replacement func() ast.Value
}

// substituteInText replaces the response values and secrets inside s. An empty s gives an empty template.
func (c *Converter) substituteInText(at secrets.Position, s string) ast.Template {
	c.recordWords(s)
	credentials := slices.DeleteFunc(c.credentialSpans(at, s), func(found span) bool {
		return c.wrapsResponseValue(s[found.from:found.to])
	})
	spans := slices.Concat(c.stateSpans(s), credentials)
	if at.InPath || len(s) < secrets.MinLikelyLength || secrets.IsOpaqueName(at.SnakeName) {
		return c.replaceSpans(at, s, spans)
	}
	// Blank the spans found so far, so that a mere guess by FindLikely cannot override state or a known secret.
	unclaimed := []byte(s)
	for _, claimed := range spans {
		clear(unclaimed[claimed.from:claimed.to])
	}
	return c.replaceSpans(at, s, append(spans, c.findingSpans(at, s, secrets.FindLikely(string(unclaimed)))...))
}

// wrapsResponseValue reports whether s is a response value with harmless text around it, as in "order-ID". The
// preliminary scan does not see responses, so it may have classified all of s as a secret.
func (c *Converter) wrapsResponseValue(s string) bool {
	for m := range c.correlator.finder.All(s) {
		rest := s[:m.From] + s[m.To:]
		if rest != "" && !secrets.LooksLikeToken(rest) && !secrets.LooksLikePassword(rest) {
			return true
		}
	}
	return false
}

// replaceSpans applies the spans to s. If spans overlap, the first and longest wins, and the text that another span
// covers beyond it becomes a separate secret.
func (c *Converter) replaceSpans(at secrets.Position, s string, spans []span) (t ast.Template) {
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Or(a.from-b.from, b.to-a.to) })
	offset := 0
	for _, found := range spans {
		if found.from >= offset {
			t = append(t, ast.Text(s[offset:found.from]), found.replacement())
		} else if found.to > offset {
			t = append(t, c.secretFor(at, "secret", s[offset:found.to]))
		}
		offset = max(offset, found.to)
	}
	return append(t, ast.Text(s[offset:])).Flatten()
}

// HasCredential reports whether s contains a value that was sent as a credential, or that looks like one.
func (c *Converter) HasCredential(s string) bool {
	return len(c.credentialSpans(secrets.Position{}, s)) > 0
}

// credentialSpans finds the known credentials inside s, and the secrets that s itself reveals.
func (c *Converter) credentialSpans(at secrets.Position, s string) []span {
	known := matchSpans(&c.secretFinder, s, func(key string) ast.Value { return c.secretFor(at, c.credentials[key], key) })
	return append(known, c.findingSpans(at, s, secrets.Find(s, at.Suspicion))...)
}

// matchSpans returns a span for each match of f in s. A match that was URL-encoded gets a URL-encoded replacement.
func matchSpans(f *secrets.Finder, s string, replacement func(key string) ast.Value) (spans []span) {
	for m := range f.All(s) {
		spans = append(spans, span{m.From, m.To, func() ast.Value {
			if s[m.From:m.To] != m.Key {
				return ast.URLEncode(replacement(m.Key))
			}
			return replacement(m.Key)
		}})
	}
	return spans
}

// findingSpans returns a span for each secret that was found. A secret without a name is named after its position.
func (c *Converter) findingSpans(at secrets.Position, s string, found []secrets.Finding) (spans []span) {
	for _, f := range found {
		if secret := s[f.From:f.To]; !c.examples.Generated[secret] {
			spans = append(spans, span{f.From, f.To, func() ast.Value {
				return c.secretFor(at, cmp.Or(f.Name, secrets.VariableName(at.RawName)), secret)
			}})
		}
	}
	return spans
}
