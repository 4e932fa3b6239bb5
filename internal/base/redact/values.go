package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"html"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/simload/simload/internal/base/value"
)

// shortestPart is the least of a secret that is masked where only a part of it can be recognised.
// A text may have less by chance.
const shortestPart = 6

// Values masks secrets in a text, in the spellings that protocols give them, and the passwords of URLs.
func Values(text string, secrets []string) string {
	if text == "" {
		return ""
	}
	var spellings []string
	for _, secret := range secrets {
		if secret != "" {
			spellings = appendSpellings(spellings, secret)
		}
	}
	// Longest first, or a secret that begins with another would show its tail.
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	spellings = slices.Compact(spellings)
	pairs := []string{Masked, Masked}
	for _, spelling := range spellings {
		if strings.Contains(text, spelling) {
			pairs = append(pairs, spelling, Masked)
		}
	}
	lines := strings.Split(strings.NewReplacer(pairs...).Replace(text), "\n")
	for i, line := range lines {
		lines[i] = maskCut(line, spellings)
	}
	return URLPasswords(strings.Join(lines, "\n"))
}

// Text is Values, and also masks what the text itself names as a credential.
func Text(text string, secrets []string) string {
	return Values(text, slices.Concat(secrets, DropShort(CredentialValues(text))))
}

// Error returns an error like err, whose message is masked.
func Error(err error, secrets []string) error { return maskedError{err, Text(err.Error(), secrets)} }

type maskedError struct {
	cause   error
	message string
}

func (e maskedError) Error() string        { return e.message }
func (e maskedError) Is(target error) bool { return errors.Is(e.cause, target) }

// DropShort returns the secrets that are too long for an ordinary text to have by chance.
func DropShort(secrets []string) []string {
	return slices.DeleteFunc(slices.Clone(secrets), func(secret string) bool { return len(secret) < shortestPart })
}

func appendSpellings(spellings []string, secret string) []string {
	asJSON := unquoted(string(value.AppendString(nil, secret)))
	forHTML, _ := json.Marshal(secret) // a string always has a form in JSON
	spellings = append(spellings,
		secret, url.QueryEscape(secret), url.PathEscape(secret), html.EscapeString(secret),
		asJSON, strings.ReplaceAll(asJSON, "/", `\/`), unquoted(string(forHTML)), unquoted(strconv.Quote(secret)),
		base64.StdEncoding.EncodeToString([]byte(secret)))
	spellings = append(spellings, inWindows1252(secret)...)
	if len(secret) < shortestPart {
		return spellings
	}
	// Inside other base64, as after the user's name in basic authentication, a secret
	// starts at any of three offsets. Its first and last bytes are mixed with their neighbours.
	for offset := range 3 {
		whole := []byte(secret[offset:])
		whole = whole[:len(whole)-len(whole)%3]
		if len(whole) >= shortestPart {
			spellings = append(spellings, base64.StdEncoding.EncodeToString(whole), base64.URLEncoding.EncodeToString(whole))
		}
	}
	return spellings
}

// inWindows1252 returns what the commonest older charset makes of a secret that is not
// ASCII: its bytes in a form, and its UTF-8 in a reply that is declared to be in that charset.
func inWindows1252(secret string) []string {
	if utf8.RuneCountInString(secret) == len(secret) {
		return nil
	}
	misread, _ := charmap.Windows1252.NewDecoder().String(secret) // every byte has a reading
	encoded, err := charmap.Windows1252.NewEncoder().String(secret)
	if err != nil {
		return []string{misread}
	}
	return []string{misread, url.QueryEscape(encoded)}
}

func unquoted(text string) string { return text[1 : len(text)-1] }

// maskCut hides the start of a secret at the end of a line, where a text was cut off.
func maskCut(line string, spellings []string) string {
	for _, spelling := range spellings {
		for n := min(len(spelling), len(line)); n >= shortestPart; n-- {
			if start, found := strings.CutSuffix(line, spelling[:n]); found {
				return start + Masked
			}
		}
	}
	return line
}

// Masked stands for a secret wherever it would be shown.
const Masked = "(sensitive)"
