package redact

import (
	"regexp"
	"slices"
)

// Masked stands for a secret wherever it would be shown.
const Masked = "(sensitive)"

var backendUserInfo = regexp.MustCompile(`(?:nats|tls|wss?)://([^\s"]*)@|\burl\s*=\s*\[?\s*"(?:\w+://)?([^\s"/]*)@`)

// MaskCredentials returns a copy of a configuration's text with a * for each byte of
// the passwords and tokens in its backend's URLs, so that every position stays.
func MaskCredentials(source []byte) []byte {
	masked := slices.Clone(source)
	for _, m := range backendUserInfo.FindAllSubmatchIndex(source, -1) {
		for i := max(m[2], m[4]); i < max(m[3], m[5]); i++ {
			masked[i] = '*'
		}
	}
	return masked
}
