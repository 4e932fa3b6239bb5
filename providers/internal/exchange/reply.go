package exchange

import (
	"strings"
	"unicode/utf8"

	"github.com/simload/simload/plugins/sdk"
)

// WholeCharacters returns as much of content as a sample uses, without a character that the cut has split.
func WholeCharacters(content string) string {
	if len(content) < sdk.MaxReplyBytes {
		return content
	}
	content = content[:sdk.MaxReplyBytes]
	last := len(content) - 1
	for last > len(content)-utf8.UTFMax && !utf8.RuneStart(content[last]) {
		last--
	}
	if utf8.FullRuneInString(content[last:]) {
		return content
	}
	return content[:last]
}

// ReplyText returns the start of a reply's content for a sample, or a note if it is binary.
func ReplyText(content string) string {
	text := WholeCharacters(content)
	if !utf8.ValidString(text) || strings.IndexByte(text, 0) >= 0 {
		return "(binary)"
	}
	return text
}

// Mask hides a credential wherever the start of a reply quotes it, also where the reply is cut within it.
func Mask(reply, credential string) string {
	const minPrefixBytes = 4 // a shorter match is likely to be chance, and gives nothing away
	mayBeCut := len(reply) > sdk.MaxReplyBytes-utf8.UTFMax
	reply = strings.ReplaceAll(reply, credential, mask)
	for n := len(credential) - 1; mayBeCut && n >= minPrefixBytes; n-- {
		if before, found := strings.CutSuffix(reply, credential[:n]); found {
			return before + mask
		}
	}
	return reply
}
