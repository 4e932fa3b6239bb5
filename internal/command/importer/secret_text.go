package importer

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
)

// secretsIn finds the secrets in text of any format, by their shape, their name or their place. The findings may overlap.
func secretsIn(s string, around suspicion) []finding {
	found := slices.Concat(shapedSecrets(s), assignedSecrets(s, around), pathSecrets(s))
	if u := unescape(s); u.text != s {
		found = append(found, u.restore(slices.Concat(shapedSecrets(u.text), assignedSecrets(u.text, unsuspected), pathSecrets(u.text)))...)
	}
	return found
}

// unescaped is a text with the escapes of URLs and of JSON undone.
type unescaped struct {
	text string
	// offsets holds where each byte and the end were, or nothing if there was no escape.
	offsets []int
}

var textEscape = lazyPattern(`%(?:25)*([[:xdigit:]]{2})|\\u00([2-7][[:xdigit:]])|\\+([/nrt])`)

func unescape(s string) unescaped {
	if !strings.ContainsAny(s, `%\`) {
		return unescaped{text: s}
	}
	var plain []byte
	var offsets []int
	done := 0
	copyTo := func(end int) {
		for ; done < end; done++ {
			plain, offsets = append(plain, s[done]), append(offsets, done)
		}
	}
	for _, at := range textEscape().FindAllStringSubmatchIndex(s, -1) {
		copyTo(at[0])
		c := s[at[1]-1]
		if at[6] < 0 {
			code, _ := strconv.ParseUint(s[at[1]-2:at[1]], 16, 8) // the pattern has checked it
			c = byte(code)
		} else if c != '/' {
			c = ' '
		}
		plain, offsets, done = append(plain, c), append(offsets, at[0]), at[1]
	}
	copyTo(len(s))
	return unescaped{string(plain), append(offsets, len(s))}
}

// restore moves findings in u.text to where they were in the escaped text.
func (u unescaped) restore(found []finding) []finding {
	if u.offsets == nil {
		return found
	}
	for i, f := range found {
		found[i].from, found[i].to = u.offsets[f.from], u.offsets[f.to]
	}
	return found
}

var (
	// nameBefore ends with what gives a value to a name.
	nameBefore      = lazyPattern(`([\w-]+)[\\"']*\s*[:=>]\s*[\\"']*$`)
	staticExtension = lazyPattern(`^[\w.-]*\.(css|m?js|map|png|jpe?g|gif|webp|avif|svg|ico|woff2?|mp[34]|pdf)\b`)
)

// minLikely is the length of the shortest number of a card.
const minLikely = 15

// likelySecrets finds random text and card numbers outside paths, unless what is around them says that they are ids or content.
func likelySecrets(escaped string) (found []finding) {
	if len(escaped) < minLikely {
		return nil
	}
	u := unescape(escaped)
	blanked := []byte(strings.ReplaceAll(u.text, "://", "   "))
	for _, at := range pathsIn(u.text) {
		copy(blanked[at[0]:], strings.Repeat(" ", at[1]-at[0]))
	}
	s := string(blanked)
	for _, at := range randomRun().FindAllStringIndex(s, -1) {
		if isRandomKey(s[at[0]:at[1]]) {
			found = append(found, finding{at[0], at[1], ""})
		}
	}
	for _, at := range cardForm().FindAllStringIndex(s, -1) {
		if passesLuhn(s[at[0]:at[1]]) && !strings.HasSuffix(s[:at[0]], ".") {
			found = append(found, finding{at[0], at[1], "card_number"})
		}
	}
	return u.restore(slices.DeleteFunc(found, func(f finding) bool { return isExplained(s, f) }))
}

func isExplained(s string, f finding) bool {
	const context = 64
	before, after := s[max(0, f.from-context):f.from], s[f.to:min(len(s), f.to+context)]
	if m := nameBefore().FindStringSubmatch(before); m != nil && isOpaqueName(snake(m[1])) {
		return true
	}
	return strings.HasSuffix(before, ";base64,") || staticExtension().MatchString(after)
}

// withoutSecrets is for text that is only read, such as a comment or a message. more are further findings in s.
func withoutSecrets(s, replacement string, more ...finding) string {
	found := slices.Concat(secretsIn(s, unsuspected), likelySecrets(s), more)
	slices.SortFunc(found, func(a, b finding) int { return cmp.Compare(a.from, b.from) })
	var b strings.Builder
	done := 0
	for _, f := range found {
		if f.from >= done {
			b.WriteString(s[done:f.from] + replacement)
		}
		done = max(done, f.to)
	}
	return b.String() + s[done:]
}

const redacted = "[secret]"

// redactError takes the secrets out of an error that quotes the input.
func redactError(err *error) {
	if *err == nil {
		return
	}
	if message := withoutSecrets((*err).Error(), redacted); message != (*err).Error() {
		*err = errors.New(message)
	}
}
