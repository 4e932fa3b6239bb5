package redact

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// assignment captures a name, and the quoted string or the rest of the line after its "=".
var assignment = lazyPattern(`(?m)([\w-]+)"?[ \t]*=[ \t]*("(?:[^"\\\n]|\\.)*"?|.*)`)

// Source returns the text of a file for a diagnostic to quote. Each byte of a literal secret becomes a *, so that
// source positions stay valid. The file may have syntax errors.
func Source(name string, file *hcl.File) []byte {
	masked := MaskCredentials(file.Bytes)
	for _, m := range userInfo().FindAllSubmatchIndex(file.Bytes, -1) {
		maskBytes(masked[m[4]:m[5]])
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
	for _, at := range sensitiveDefaults(file.Body) {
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
