package redact

import (
	"bytes"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// credentialSuffixes end the normalized name of a credential.
var credentialSuffixes = []string{
	"password", "passwd", "passphrase", "pwd", "secret", "token", "jwt",
	"apikey", "accesskey", "secretkey", "privatekey", "authkey", "subscriptionkey",
}

// nonSecretTokens are the kinds of token, as in "page_token", that only identify a position or a request.
var nonSecretTokens = strings.Fields("page next continuation cursor sync resume idempotency first last")

var punctuation = strings.NewReplacer("-", "", "_", "", ".", "", " ", "")

func normalizeName(name string) string { return punctuation.Replace(strings.ToLower(name)) }

// IsCredentialField reports whether a field of a body or a query holds a credential, going by its name.
func IsCredentialField(name string) bool {
	name = normalizeName(name)
	if slices.ContainsFunc(nonSecretTokens, func(kind string) bool { return strings.HasSuffix(name, kind+"token") }) {
		return false
	}
	return slices.ContainsFunc(credentialSuffixes, func(ending string) bool { return strings.HasSuffix(name, ending) })
}

// IsCredentialHeader reports whether a header, or an entry of any other map, holds a credential.
func IsCredentialHeader(name string) bool {
	lower := strings.ToLower(name)
	return strings.Contains(lower, "authorization") || strings.Contains(lower, "cookie") || IsCredentialField(name)
}

// IsUserName reports whether a field's name is a usual one for the user that a password belongs to.
func IsUserName(name string) bool {
	return slices.Contains([]string{"id", "user", "userid", "username", "name", "login", "email"}, normalizeName(name))
}

func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	// namedValues capture a name and its value: in JSON, in HCL, in a logged header, and in a form or a query.
	namedValues = []func() *regexp.Regexp{
		lazyPattern(`"([\w.-]+)"\s*[:=]\s*"((?:[^"\\\n]|\\.)+)`),
		lazyPattern(`([\w.-]+) *= *"((?:[^"\\\n]|\\.)+)`),
		lazyPattern(`(?m)^[<>] ([\w-]+): (.+)$`),
		lazyPattern(`([\w.-]+)=([^\s&;"'<>\\]+)`),
	}
	// trailingName captures a name at the end of a text, just before its value.
	trailingName = lazyPattern(`([\w.-]+)(?:=|"\s*:\s*"|>)$`)
	// passwordForms capture the password of a URL, a MySQL DSN, and a PostgreSQL DSN with and without quotes.
	passwordForms = []func() *regexp.Regexp{
		lazyPattern(`^[\w+.-]+://[^/:@\s]*:([^/\s]+)@`),
		lazyPattern(`^[^:@/\s]*:(/?[^/].*)@(?:\w+(?:\(.*\))?)?/`),
		lazyPattern(`(?:^|\s)password *= *'((?:[^'\\]|\\.)+)'`),
		lazyPattern(`(?:^|[\s?&])password *= *([^\s&]+)`),
	}
	// userInfo captures the "://user:" of a URL, and then its password.
	userInfo = lazyPattern(`(://[^/:@\s"]*:)([^/\s"]*)@`)
)

// EndsInCredentialName reports whether text ends where a credential would start, as "?api_key=" does.
func EndsInCredentialName(text string) bool {
	const maxNameLength = 80
	match := trailingName().FindStringSubmatch(text[max(len(text)-maxNameLength, 0):])
	return match != nil && IsCredentialField(match[1])
}

// CredentialValues returns the values that have a credential's name in JSON, forms, queries and logged headers. The
// bare name "token" does not count, since APIs that stream text use it for their chunks.
func CredentialValues(text string) (values []string) {
	for _, pattern := range namedValues {
		for _, match := range pattern().FindAllStringSubmatch(text, -1) {
			name, value := match[1], match[2]
			if name != "token" && IsCredentialField(name) && !strings.Contains(value, "${") && value != Masked {
				values = append(values, value)
			}
		}
	}
	return values
}

// Passwords returns the password in a URL or in a database's DSN, both as written and percent-decoded.
func Passwords(address string) (found []string) {
	if !strings.ContainsAny(address, "@=") {
		return nil
	}
	for _, pattern := range passwordForms {
		if match := pattern().FindStringSubmatch(address); match != nil {
			found = append(found, strings.Clone(match[1]))
			if decoded, err := url.PathUnescape(match[1]); err == nil && decoded != match[1] {
				found = append(found, decoded)
			}
			return found
		}
	}
	return nil
}

// URLPasswords masks the password of each URL in a text.
func URLPasswords(text string) string {
	if !strings.Contains(text, "@") {
		return text
	}
	return userInfo().ReplaceAllString(text, "${1}"+Masked+"@")
}

// HoldsSecret reports whether a file has a private key, or a URL whose password is literal rather than interpolated.
func HoldsSecret(content []byte) bool {
	if bytes.Contains(content, []byte("PRIVATE KEY-----")) {
		return true
	}
	if !bytes.Contains(content, []byte("@")) {
		return false
	}
	return slices.ContainsFunc(userInfo().FindAllSubmatch(content, -1), func(match [][]byte) bool {
		return len(match[2]) > 0 && !bytes.Contains(match[2], []byte("${"))
	})
}

// minCookieLength excludes values such as "en", which other text contains by chance.
const minCookieLength = 8

// Cookies masks the values in the Cookie and Set-Cookie lines of a logged HTTP exchange, and returns the values to mask
// elsewhere too. It keeps names and attributes, which show why a cookie was or was not sent.
func Cookies(trace string) (masked string, values []string) {
	lines := strings.Split(trace, "\n")
	for i, line := range lines {
		start, header, _ := strings.Cut(line, ": ")
		name := strings.ToLower(strings.TrimLeft(start, "<> "))
		if name != "cookie" && name != "set-cookie" {
			continue
		}
		parts := strings.Split(header, ";")
		pairs := parts
		if name == "set-cookie" {
			pairs = parts[:1]
		}
		for j, pair := range pairs {
			prefix, value := splitCookie(pair)
			pairs[j] = prefix + Masked
			if len(value) >= minCookieLength {
				values = append(values, value)
			}
		}
		lines[i] = start + ": " + strings.Join(parts, ";")
	}
	return strings.Join(lines, "\n"), values
}

func splitCookie(pair string) (prefix, value string) {
	// If only "=" follows, the pair may be a nameless base64 token with its padding.
	if name, value, _ := strings.Cut(pair, "="); strings.Trim(value, "=") != "" {
		return name + "=", strings.Trim(value, `"`)
	}
	return "", strings.TrimSpace(pair)
}
