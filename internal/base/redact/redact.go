// Package redact masks secrets in text. It finds them by their known values, and by the names of their fields.
package redact

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"golang.org/x/text/encoding/charmap"

	"github.com/simload/simload/internal/base/value"
)

// minPartLength is the shortest fragment of a secret that is masked. Shorter ones occur in text by chance.
const minPartLength = 6

// Values masks the secrets in a text, in every common encoding, and the passwords of URLs.
func Values(text string, secrets []string) string {
	if text == "" {
		return ""
	}
	return NewMasker(secrets).Mask(text)
}

// Masker does what Values does, for several texts with the same secrets.
type Masker struct{ encodings []string }

// NewMasker encodes the secrets in every common way.
func NewMasker(secrets []string) Masker {
	var encodings []string
	for i, secret := range secrets {
		isRepeat := i > 0 && slices.Contains(secrets[max(i-maxRepeatDistance, 0):i], secret)
		if secret != "" && !isRepeat {
			encodings = appendEncodings(encodings, secret)
		}
	}
	return Masker{encodings}
}

// maxRepeatDistance bounds the search for a repeat of a secret, which only saves time.
const maxRepeatDistance = 8

// Mask masks the secrets in a text, and the passwords of URLs.
func (m Masker) Mask(text string) string {
	var found []string
	for _, encoding := range m.encodings {
		if strings.Contains(text, encoding) {
			found = append(found, encoding)
		}
	}
	if len(found) > 0 {
		// Replace the longest first, or the end of a secret that begins with another secret would stay visible.
		slices.SortFunc(found, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
		pairs := []string{Masked, Masked}
		for _, encoding := range slices.Compact(found) {
			pairs = append(pairs, encoding, Masked)
		}
		text = strings.NewReplacer(pairs...).Replace(text)
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = maskTruncated(line, m.encodings)
	}
	return URLPasswords(strings.Join(lines, "\n"))
}

// Text is Values, and also masks the values that have a credential's name in the text.
func Text(text string, secrets []string) string {
	return Values(text, slices.Concat(secrets, DropShort(CredentialValues(text))))
}

// Error returns an error that matches err in errors.Is, and whose message has its secrets masked.
func Error(err error, secrets []string) error { return maskedError{err, Text(err.Error(), secrets)} }

type maskedError struct {
	cause   error
	message string
}

func (e maskedError) Error() string        { return e.message }
func (e maskedError) Is(target error) bool { return errors.Is(e.cause, target) }

// DropShort returns the secrets that are too long to occur in ordinary text by chance.
func DropShort(secrets []string) []string {
	return slices.DeleteFunc(slices.Clone(secrets), func(secret string) bool { return len(secret) < minPartLength })
}

func appendEncodings(encodings []string, secret string) []string {
	encodings = append(encodings, secret, base64.StdEncoding.EncodeToString([]byte(secret)))
	// A query escapes every character that any of the others does, so most tokens need none of them.
	if inQuery := url.QueryEscape(secret); inQuery != secret {
		asJSON := trimQuotes(string(value.AppendString(nil, secret)))
		forHTML, _ := json.Marshal(secret) // cannot fail for a string
		encodings = append(encodings, inQuery, url.PathEscape(secret), html.EscapeString(secret),
			asJSON, strings.ReplaceAll(asJSON, "/", `\/`), trimQuotes(string(forHTML)), trimQuotes(strconv.Quote(secret)))
		encodings = append(encodings, windows1252Encodings(secret)...)
	}
	if len(secret) < minPartLength {
		return encodings
	}
	// Inside other base64, as after the user's name in basic authentication, a secret
	// starts at any of three offsets. Its first and last bytes are mixed with their neighbours.
	for offset := range 3 {
		whole := []byte(secret[offset:])
		whole = whole[:len(whole)-len(whole)%3]
		if len(whole) >= minPartLength {
			encodings = append(encodings, base64.StdEncoding.EncodeToString(whole), base64.URLEncoding.EncodeToString(whole))
		}
	}
	return encodings
}

// windows1252Encodings returns the forms of a non-ASCII secret in the commonest legacy charset: its UTF-8 bytes misread
// as Windows-1252, as in a reply with the wrong charset, and its encoding in a form.
func windows1252Encodings(secret string) []string {
	if utf8.RuneCountInString(secret) == len(secret) {
		return nil
	}
	misread, _ := charmap.Windows1252.NewDecoder().String(secret) // every byte decodes
	encoded, err := charmap.Windows1252.NewEncoder().String(secret)
	if err != nil {
		return []string{misread}
	}
	return []string{misread, url.QueryEscape(encoded)}
}

func trimQuotes(text string) string { return text[1 : len(text)-1] }

// maskTruncated masks the start of a secret at the end of a line, where the text was cut off.
func maskTruncated(line string, encodings []string) string {
	longest := minPartLength - 1
	for _, encoding := range encodings {
		for n := min(len(encoding), len(line)); n > longest; n-- {
			if line[len(line)-n] == encoding[0] && strings.HasSuffix(line, encoding[:n]) {
				longest = n
			}
		}
	}
	if longest < minPartLength {
		return line
	}
	return line[:len(line)-longest] + Masked
}

// Masked is shown in place of a secret.
const Masked = "(sensitive)"

// assignment captures a name, and the quoted string or the rest of the line after its "=".
var assignment = lazyPattern(`(?m)([\w-]+)"?[ \t]*=[ \t]*("(?:[^"\\\n]|\\.)*"?|.*)`)

// Source returns the text of a file for a diagnostic to quote. Each byte of a literal secret becomes a *, so that
// source positions stay valid. The file may have syntax errors.
func Source(name string, file *hcl.File) []byte {
	masked := MaskCredentials(file.Bytes)
	for _, m := range userInfo().FindAllSubmatchIndex(file.Bytes, -1) {
		maskBytes(masked[m[4]:m[5]])
	}
	for _, m := range gitLogin().FindAllSubmatchIndex(file.Bytes, -1) {
		maskBytes(masked[m[2]:m[3]])
	}
	if strings.HasSuffix(name, ".simvars") {
		// Which of its variables are sensitive is not known until all the files have been read.
		maskStrings(masked)
		return masked
	}
	for rest := masked; ; {
		m := assignment().FindSubmatchIndex(rest)
		if m == nil {
			break
		}
		key, value := string(rest[m[2]:m[3]]), rest[m[4]:m[5]]
		if bytes.HasPrefix(value, []byte(`"`)) && (IsCredentialHeader(key) || key == "bearer" || key == "dsn") {
			maskStrings(value)
		}
		rest = rest[m[4]:]
	}
	for _, at := range slices.Concat(sensitiveDefaults(file.Body), exportHeaders(file.Body), moduleVariables(file.Body)) {
		maskStrings(at.SliceBytes(masked))
	}
	return masked
}

func sensitiveDefaults(body hcl.Body) (ranges []hcl.Range) {
	parsed, _ := body.(*hclsyntax.Body)
	if parsed == nil {
		return nil
	}
	for _, block := range parsed.Blocks {
		attributes := block.Body.Attributes
		if block.Type == "variable" && attributes["sensitive"] != nil && attributes["default"] != nil {
			ranges = append(ranges, attributes["default"].Expr.Range())
		}
	}
	return ranges
}

// gitLogin matches the user in the HTTP URL of a module's source, which is often a token.
var gitLogin = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)"git::https?://([^\s"/]*)@`) })

// moduleVariables returns where module blocks give values to variables. Only the module says which are sensitive, and
// a misspelt name matches none.
func moduleVariables(body hcl.Body) (ranges []hcl.Range) {
	parsed, _ := body.(*hclsyntax.Body)
	if parsed == nil {
		return nil
	}
	for _, block := range parsed.Blocks {
		for name, attr := range block.Body.Attributes {
			if block.Type == "module" && name != "source" && name != "for_each" && name != "providers" {
				ranges = append(ranges, attr.Expr.Range())
			}
		}
	}
	return ranges
}

// exportHeaders returns where the headers of export blocks are. They are secret whatever their names.
func exportHeaders(body hcl.Body) (ranges []hcl.Range) {
	parsed, _ := body.(*hclsyntax.Body)
	if parsed == nil {
		return nil
	}
	for _, block := range parsed.Blocks {
		if headers := block.Body.Attributes["headers"]; block.Type == "export" && headers != nil {
			ranges = append(ranges, headers.Expr.Range())
		}
		ranges = append(ranges, exportHeaders(block.Body)...)
	}
	return ranges
}

// maskStrings masks the literal parts of each string in place, and leaves interpolations.
func maskStrings(text []byte) {
	tokens, _ := hclsyntax.LexConfig(bytes.Clone(text), "", hcl.InitialPos) // a string that is not closed is masked too
	for _, t := range tokens {
		if t.Type == hclsyntax.TokenQuotedLit || t.Type == hclsyntax.TokenStringLit {
			maskBytes(t.Range.SliceBytes(text))
		}
	}
}

func maskBytes(text []byte) {
	for i, b := range text {
		if b != '\n' {
			text[i] = '*'
		}
	}
}

var backendUserInfo = regexp.MustCompile(`(?:nats|tls|wss?)://([^\s"]*)@|\burl\s*=\s*\[?\s*"(?:\w+://)?([^\s"/]*)@`)

// MaskCredentials returns a copy of a configuration's text with a * for each byte of the passwords and tokens in its
// backend's URLs, so that source positions stay valid.
func MaskCredentials(source []byte) []byte {
	masked := slices.Clone(source)
	for _, m := range backendUserInfo.FindAllSubmatchIndex(source, -1) {
		maskBytes(masked[max(m[2], m[4]):max(m[3], m[5])])
	}
	return masked
}
