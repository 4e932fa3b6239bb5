package secrets

import (
	"cmp"
	"errors"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/simload/simload/internal/command/importer/ident"
)

// Find finds the secrets in text of any format, by their shape, their name or their place. The findings may overlap.
func Find(s string, around Suspicion) []Finding {
	found := slices.Concat(findByFormat(s), findInFields(s, around), findInPaths(s))
	if u := unescape(s); u.text != s {
		found = append(found, u.mapBack(slices.Concat(findByFormat(u.text), findInFields(u.text, Unsuspected), findInPaths(u.text)))...)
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

// mapBack moves findings in u.text to where they were in the escaped text.
func (u unescaped) mapBack(found []Finding) []Finding {
	if u.offsets == nil {
		return found
	}
	for i, f := range found {
		found[i].From, found[i].To = u.offsets[f.From], u.offsets[f.To]
	}
	return found
}

var (
	// nameBefore ends with what gives a value to a name.
	nameBefore      = lazyPattern(`([\w-]+)[\\"']*\s*[:=>]\s*[\\"']*$`)
	staticExtension = lazyPattern(`^[\w.-]*\.(css|m?js|map|png|jpe?g|gif|webp|avif|svg|ico|woff2?|mp[34]|pdf)\b`)
)

// MinLikelyLength is the length of the shortest number of a card.
const MinLikelyLength = 15

// FindLikely finds random text and card numbers outside paths, unless what is around them says that they are ids or content.
func FindLikely(escaped string) (found []Finding) {
	if len(escaped) < MinLikelyLength {
		return nil
	}
	u := unescape(escaped)
	blanked := []byte(strings.ReplaceAll(u.text, "://", "   "))
	for _, at := range findPaths(u.text) {
		copy(blanked[at[0]:], strings.Repeat(" ", at[1]-at[0]))
	}
	s := string(blanked)
	for _, at := range randomRun().FindAllStringIndex(s, -1) {
		if isRandomKey(s[at[0]:at[1]]) {
			found = append(found, Finding{at[0], at[1], ""})
		}
	}
	for _, at := range cardPattern().FindAllStringIndex(s, -1) {
		if passesLuhn(s[at[0]:at[1]]) && !strings.HasSuffix(s[:at[0]], ".") {
			found = append(found, Finding{at[0], at[1], "card_number"})
		}
	}
	return u.mapBack(slices.DeleteFunc(found, func(f Finding) bool { return isIDOrContent(s, f) }))
}

func isIDOrContent(s string, f Finding) bool {
	const context = 64
	before, after := s[max(0, f.From-context):f.From], s[f.To:min(len(s), f.To+context)]
	if m := nameBefore().FindStringSubmatch(before); m != nil && IsOpaqueName(ident.Snake(m[1])) {
		return true
	}
	return strings.HasSuffix(before, ";base64,") || staticExtension().MatchString(after)
}

// Replace is for text that is only read, such as a comment or a message. more are further findings in s.
func Replace(s, replacement string, more ...Finding) string {
	found := slices.Concat(Find(s, Unsuspected), FindLikely(s), more)
	slices.SortFunc(found, func(a, b Finding) int { return cmp.Compare(a.From, b.From) })
	var b strings.Builder
	done := 0
	for _, f := range found {
		if f.From >= done {
			b.WriteString(s[done:f.From] + replacement)
		}
		done = max(done, f.To)
	}
	return b.String() + s[done:]
}

const Mask = "[secret]"

// redactError takes the secrets out of an error that quotes the input.
func RedactError(err *error) {
	if *err == nil {
		return
	}
	if message := Replace((*err).Error(), Mask); message != (*err).Error() {
		*err = errors.New(message)
	}
}

// MinTokenLength is the length from which equal text is taken to be the same value.
const MinTokenLength = 8

// Finder looks for many strings at once. Its cost grows with the text, and with how
// many lengths the strings of one beginning have, but not with how many strings there are.
type Finder struct {
	keys map[string]string
	// lengths are in rising order, by the first MinTokenLength bytes.
	lengths map[string][]int
}

type match struct {
	From, To int
	Key      string
}

// add ignores a string that is too short to tell from chance.
func (f *Finder) Add(s, key string) {
	if len(s) < MinTokenLength {
		return
	}
	if f.keys == nil {
		f.keys, f.lengths = map[string]string{}, map[string][]int{}
	}
	f.keys[s] = key
	if i, known := slices.BinarySearch(f.lengths[s[:MinTokenLength]], len(s)); !known {
		f.lengths[s[:MinTokenLength]] = slices.Insert(f.lengths[s[:MinTokenLength]], i, len(s))
	}
}

// all yields the longest match at each place, with no overlaps.
func (f *Finder) All(s string) iter.Seq[match] {
	return func(yield func(match) bool) {
		for from := 0; from+MinTokenLength <= len(s) && len(f.keys) > 0; from++ {
			if m, ok := f.matchAt(s, from); ok {
				if from = m.To - 1; !yield(m) {
					return
				}
			}
		}
	}
}

func (f *Finder) matchAt(s string, from int) (match, bool) {
	if splitsWord(s, from) {
		return match{}, false
	}
	for _, length := range slices.Backward(f.lengths[s[from:from+MinTokenLength]]) {
		if to := from + length; to <= len(s) && !splitsWord(s, to) {
			if key, ok := f.keys[s[from:to]]; ok {
				return match{from, to, key}, true
			}
		}
	}
	return match{}, false
}

// splitsWord takes an escape such as %3D for the punctuation that it is.
func splitsWord(s string, i int) bool {
	return i > 0 && i < len(s) && !ident.IsSeparator(rune(s[i-1])) && !ident.IsSeparator(rune(s[i])) && (i < 3 || s[i-3] != '%')
}
