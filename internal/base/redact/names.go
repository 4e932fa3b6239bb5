// Package redact finds secrets in text and masks them: by their values, and by the names that they stand under.
package redact

import (
	"bytes"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// credentialEndings end the name of a credential, once that is in lower case and has lost its punctuation.
var credentialEndings = []string{
	"password", "passwd", "passphrase", "pwd", "secret", "token", "jwt",
	"apikey", "accesskey", "secretkey", "privatekey", "authkey", "subscriptionkey",
}

// otherTokens begin the names of tokens that only mark a place or a request.
var otherTokens = []string{"page", "next", "continuation", "cursor", "sync", "resume", "idempotency", "first", "last"}

func normalized(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || r == '.' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

// IsCredentialField reports whether a field of a body or a query holds a credential, going by its name.
func IsCredentialField(name string) bool {
	name = normalized(name)
	if slices.ContainsFunc(otherTokens, func(kind string) bool { return strings.HasSuffix(name, kind+"token") }) {
		return false
	}
	return slices.ContainsFunc(credentialEndings, func(ending string) bool { return strings.HasSuffix(name, ending) })
}

// IsCredentialHeader reports whether a header, or an entry of any other map, holds a credential.
func IsCredentialHeader(name string) bool {
	lower := strings.ToLower(name)
	return strings.Contains(lower, "authorization") || strings.Contains(lower, "cookie") || IsCredentialField(name)
}

// IsUserName reports whether a field beside a password only says whose that is.
func IsUserName(name string) bool {
	return slices.Contains([]string{"id", "user", "userid", "username", "name", "login", "email"}, normalized(name))
}

// Each pattern has a name as its first group, and a value as its second.
var (
	namedValues = sync.OnceValue(func() []*regexp.Regexp {
		return []*regexp.Regexp{
			regexp.MustCompile(`"([\w.-]+)"\s*[:=]\s*"((?:[^"\\\n]|\\.)+)`),
			regexp.MustCompile(`([\w.-]+) *= *"((?:[^"\\\n]|\\.)+)`),
			regexp.MustCompile(`(?m)^[<>] ([\w-]+): (.+)$`),
			regexp.MustCompile(`([\w.-]+)=([^\s&;"'<>\\]+)`),
		}
	})
	openName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`([\w.-]+)(?:=|"\s*:\s*"|>)$`)
	})
	// passwordForms are those of a URL, of a MySQL DSN, and of a PostgreSQL one with and without quotes.
	passwordForms = sync.OnceValue(func() []*regexp.Regexp {
		return []*regexp.Regexp{
			regexp.MustCompile(`^[\w+.-]+://[^/:@\s]*:([^/\s]+)@`),
			regexp.MustCompile(`^[^:@/\s]*:(/?[^/].*)@(?:\w+(?:\(.*\))?)?/`),
			regexp.MustCompile(`(?:^|\s)password *= *'((?:[^'\\]|\\.)+)'`),
			regexp.MustCompile(`(?:^|[\s?&])password *= *([^\s&]+)`),
		}
	})
	// userInfo has the password of a URL, or the token of a NATS address.
	userInfo = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(://[^/:@\s"]*:)([^/\s"]*)@`)
	})
)

// EndsInCredentialName reports whether what follows some text is a credential, as after "?api_key=".
func EndsInCredentialName(text string) bool {
	const longestName = 80
	match := openName().FindStringSubmatch(text[max(len(text)-longestName, 0):])
	return match != nil && IsCredentialField(match[1])
}

// CredentialValues returns the values in JSON, forms, queries and traced headers that stand under a credential's name.
// The bare name "token" does not count, since a stream of text may call its pieces that.
func CredentialValues(text string) (values []string) {
	for _, pattern := range namedValues() {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			name, value := match[1], match[2]
			if name != "token" && IsCredentialField(name) && !strings.Contains(value, "${") && value != Masked {
				values = append(values, value)
			}
		}
	}
	return values
}

// Passwords returns the password in a URL or in a database's DSN, both as it is written and as it is sent.
func Passwords(address string) (found []string) {
	if !strings.ContainsAny(address, "@=") {
		return nil
	}
	for _, pattern := range passwordForms() {
		if match := pattern.FindStringSubmatch(address); match != nil {
			found = append(found, strings.Clone(match[1]))
			if sent, err := url.PathUnescape(match[1]); err == nil && sent != match[1] {
				found = append(found, sent)
			}
			return found
		}
	}
	return nil
}

// URLPasswords masks the password of each URL in a text.
func URLPasswords(text string) string {
	return userInfo().ReplaceAllString(text, "${1}"+Masked+"@")
}

// HoldsSecret reports whether a file has a private key or a URL with a password. A password
// that is interpolated does not count, since the file does not hold it.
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

// shortestCookie leaves out such values as "en", which a text has by chance.
const shortestCookie = 8

// Cookies masks the values in a trace's Cookie and Set-Cookie lines, and returns those that are to be masked elsewhere too.
// It keeps names and attributes, which show why a cookie was or was not sent.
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
			kept, value := splitCookie(pair)
			pairs[j] = kept + Masked
			if len(value) >= shortestCookie {
				values = append(values, value)
			}
		}
		lines[i] = start + ": " + strings.Join(parts, ";")
	}
	return strings.Join(lines, "\n"), values
}

func splitCookie(pair string) (kept, value string) {
	// With nothing but "=" after it, the name may be a bare token in base64.
	if name, value, _ := strings.Cut(pair, "="); strings.Trim(value, "=") != "" {
		return name + "=", strings.Trim(value, `"`)
	}
	return "", strings.TrimSpace(pair)
}
