// Package secrets detects credentials in HTTP requests, so that an import never prints one. A value is a secret because
// of its name (names.go), its position in the request (position.go), or its own format (formats.go).
//
// It hides more than package redact does, since a false positive here only costs the user a variable to set.
package secrets

import (
	"cmp"
	"errors"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/command/importer/ident"
)

// Find finds the secrets in any text, by their format, name or position. The findings may overlap. suspicion says how
// likely the text's context, such as a login request, makes secrets.
func Find(s string, suspicion Suspicion) []Finding {
	found := slices.Concat(findByFormat(s), findInFields(s, suspicion), findInPaths(s))
	if u := unescape(s); u.text != s {
		inner := slices.Concat(findByFormat(u.text), findInFields(u.text, Unsuspected), findInPaths(u.text))
		found = append(found, u.mapBack(inner)...)
	}
	return found
}

// unescaped is a text whose URL and JSON escapes have been decoded.
type unescaped struct {
	text string
	// offsets maps each byte of text, and its end, to an offset in the original. It is nil if nothing was escaped.
	offsets []int
}

var textEscape = lazyPattern(`%(?:25)*([[:xdigit:]]{2})|\\u00([2-7][[:xdigit:]])|\\+([/nrt])`)

func unescape(s string) unescaped {
	if !strings.ContainsAny(s, `%\`) {
		return unescaped{text: s}
	}
	var plain []byte
	var offsets []int
	offset := 0
	copyTo := func(end int) {
		for ; offset < end; offset++ {
			plain, offsets = append(plain, s[offset]), append(offsets, offset)
		}
	}
	for _, at := range textEscape().FindAllStringSubmatchIndex(s, -1) {
		copyTo(at[0])
		c := s[at[1]-1]
		if at[6] < 0 { // a hexadecimal escape, and not one such as \n
			code, _ := strconv.ParseUint(s[at[1]-2:at[1]], 16, 8) // the pattern guarantees hex digits
			c = byte(code)
		} else if c != '/' {
			c = ' '
		}
		plain, offsets = append(plain, c), append(offsets, at[0])
		offset = at[1]
	}
	copyTo(len(s))
	return unescaped{string(plain), append(offsets, len(s))}
}

// mapBack converts findings in u.text to offsets in the original text.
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
	// nameBefore captures the name at the end of a text such as `"name": "` or `name=`.
	nameBefore      = lazyPattern(`([\w-]+)[\\"']*\s*[:=>]\s*[\\"']*$`)
	staticExtension = lazyPattern(`^[\w.-]*\.(css|m?js|map|png|jpe?g|gif|webp|avif|svg|ico|woff2?|mp[34]|pdf)\b`)
)

// MinLikelyLength is the length of the shortest text that FindLikely finds: a card number.
const MinLikelyLength = 15

// FindLikely finds random text and card numbers outside paths, unless their context marks them as ids or content.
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

// Replace replaces the secrets in text for people, such as a comment or a message. more are extra findings in s.
func Replace(s, replacement string, more ...Finding) string {
	found := slices.Concat(Find(s, Unsuspected), FindLikely(s), more)
	slices.SortFunc(found, func(a, b Finding) int { return cmp.Compare(a.From, b.From) })
	var b strings.Builder
	offset := 0
	for _, f := range found {
		if f.From >= offset {
			b.WriteString(s[offset:f.From] + replacement)
		}
		offset = max(offset, f.To)
	}
	return b.String() + s[offset:]
}

// Mask is shown in place of a secret.
const Mask = "[secret]"

// RedactError masks the secrets in an error that quotes the input.
func RedactError(err *error) {
	if *err == nil {
		return
	}
	if message := Replace((*err).Error(), Mask); message != (*err).Error() {
		*err = errors.New(message)
	}
}

// MinTokenLength is the length from which two equal strings are assumed to be the same value, not a coincidence.
const MinTokenLength = 8

// Finder searches a text for many strings at once. Its cost grows with the text, and with the number of distinct
// lengths among strings of one prefix, but not with the number of strings. The zero value is empty.
type Finder struct {
	keys map[string]string
	// lengths holds the sorted lengths of the strings, by their first MinTokenLength bytes.
	lengths map[string][]int
}

// Match is the byte range of a string that a Finder found, and the key that it was added with.
type Match struct {
	From, To int
	Key      string
}

// Add makes the finder report key wherever s occurs. It ignores strings shorter than MinTokenLength.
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

// All yields the longest match at each offset, without overlaps.
func (f *Finder) All(s string) iter.Seq[Match] {
	return func(yield func(Match) bool) {
		for from := 0; from+MinTokenLength <= len(s) && len(f.keys) > 0; from++ {
			if m, ok := f.matchAt(s, from); ok {
				if !yield(m) {
					return
				}
				from = m.To - 1
			}
		}
	}
}

func (f *Finder) matchAt(s string, from int) (Match, bool) {
	if splitsWord(s, from) {
		return Match{}, false
	}
	for _, length := range slices.Backward(f.lengths[s[from:from+MinTokenLength]]) {
		if to := from + length; to <= len(s) && !splitsWord(s, to) {
			if key, ok := f.keys[s[from:to]]; ok {
				return Match{from, to, key}, true
			}
		}
	}
	return Match{}, false
}

// splitsWord reports whether offset i is inside a word. An escape such as %3D counts as punctuation.
func splitsWord(s string, i int) bool {
	return i > 0 && i < len(s) && !ident.IsSeparator(rune(s[i-1])) && !ident.IsSeparator(rune(s[i])) &&
		(i < 3 || s[i-3] != '%')
}

// textField is a name and its value found in text: XML, JSON, JSON inside a string, GraphQL, YAML or a query.
type textField struct {
	httpmsg.Pair
	from int // the offset of the value
}

var (
	xmlElement = lazyPattern(`<(?:[\w.-]+:)?([\pL\pM\w.-]+)(\s[^<>]*)?>`)
	xmlLabel   = lazyPattern(`\b(?:name|key)=["']([^"']+)`)
	// assignment captures a name, the ":" or "=" after it, and the opening quote of its value, if any.
	assignment = lazyPattern(`([\pL\pM\w-]+)\]?(?:\\*["'])?([ \t]*[:=][ \t]*)(\\*["'])?`)
	graphQL    = lazyPattern(`^\s*(query|mutation|subscription)\b[^{]*\{|^\s*\{\s*\w`)
	// operationInText captures the name of a GraphQL mutation, a GraphQL field with arguments, or an XML element.
	operationInText = lazyPattern(`\bmutation\s+(\w+)|[{:]\s*(\w+)\s*\(|<(?:\w+:)?(\w+)(?:\s[^<>]*)?>\s*`)
)

// findInFields finds the fields in s that are secret because of their name or their context.
func findInFields(s string, suspicion Suspicion) (found []Finding) {
	fields := textFields(s)
	if len(fields) == 0 {
		return nil
	}
	suspicion = textSuspicion(s, fields, suspicion)
	for _, f := range fields {
		if at := FieldPosition(f.Name, suspicion); at.IsSecretByName(f.Value) || at.IsSecretByContext(f.Value) {
			found = append(found, Finding{f.from, f.from + len(f.Value), VariableName(f.Name)})
		}
	}
	return found
}

func textSuspicion(s string, fields []textField, suspicion Suspicion) Suspicion {
	pairs := make([]httpmsg.Pair, len(fields))
	for i, f := range fields {
		pairs[i] = f.Pair
	}
	if linkPattern().MatchString(s) {
		path, _, _ := strings.Cut(s, "?")
		return QuerySuspicion(path, pairs)
	}
	if HasLoginOperation(s) {
		return InLogin
	}
	return max(min(suspicion, InLogin), FieldSuspicion(pairs))
}

// HasLoginOperation reports whether s is GraphQL or XML with an operation that is named like a login.
func HasLoginOperation(s string) bool {
	if !graphQL().MatchString(s) && !strings.Contains(s, "</") {
		return false
	}
	return slices.ContainsFunc(operationInText().FindAllStringSubmatchIndex(s, -1), func(at []int) bool {
		holdsText := at[6] >= 0 && !strings.HasPrefix(s[at[1]:], "<") // an XML element with text is a field
		return !holdsText && IsLoginName(s[max(at[2], at[4], at[6]):max(at[3], at[5], at[7])])
	})
}

// textFields returns the fields in s that have a value.
func textFields(s string) []textField {
	var fields []textField
	if strings.Contains(s, "</") {
		fields = elementFields(s)
	}
	if strings.ContainsAny(s, "=:") {
		fields = append(fields, assignedFields(s)...)
	}
	fields = slices.DeleteFunc(fields, func(f textField) bool { return strings.TrimSpace(f.Value) == "" })
	// In name="password" value="x", the first attribute names the second.
	for i := 1; i < len(fields); i++ {
		if label := fields[i-1]; strings.EqualFold(fields[i].Name, "value") && IsCredentialName(label.Value) {
			fields[i].Name = label.Value
		}
	}
	return fields
}

func elementFields(s string) (fields []textField) {
	offset := 0
	for _, at := range xmlElement().FindAllStringSubmatchIndex(s, -1) {
		if at[0] < offset || s[at[1]-2] == '/' {
			continue
		}
		name, from, end := s[at[2]:at[3]], at[1], "<"
		if label := xmlLabel().FindStringSubmatch(s[at[3]:at[1]]); label != nil && !IsCredentialName(name) {
			name = label[1]
		}
		if rest, isData := strings.CutPrefix(strings.TrimSpace(s[from:]), "<![CDATA["); isData {
			from, end = from+strings.Index(s[from:], rest), "]]>"
		}
		content, _, _ := strings.Cut(s[from:], end)
		fields = append(fields, textField{httpmsg.Pair{Name: name, Value: content}, from})
		offset = from + len(content)
	}
	return fields
}

// maxNesting limits the search for fields inside the values of other fields, which keeps it linear.
const maxNesting = 4

func assignedFields(s string) (fields []textField) {
	isGraphQL := graphQL().MatchString(s)
	var open []int // the end offsets of the enclosing values
	for _, at := range assignment().FindAllStringSubmatchIndex(s, -1) {
		open = slices.DeleteFunc(open, func(end int) bool { return end <= at[0] })
		if len(open) == maxNesting {
			continue
		}
		name, sign, quote := s[at[2]:at[3]], s[at[4]:at[5]], s[max(at[6], 0):max(at[7], 0)]
		rest := s[at[1]:max(at[1], slices.Min(append([]int{len(s)}, open...)))]
		var value string
		switch {
		case quote != "":
			value = quotedValue(rest, quote)
		case sign == "=":
			value = upTo(rest, "&; \t\r\n\"'<")
		default:
			value = bareValue(rest, startsLine(s[:at[0]]) && !isGraphQL)
		}
		fields = append(fields, textField{httpmsg.Pair{Name: name, Value: value}, at[1]})
		open = append(open, at[1]+len(value))
	}
	return fields
}

func upTo(s, ends string) string {
	if i := strings.IndexAny(s, ends); i >= 0 {
		return s[:i]
	}
	return s
}

func quotedValue(s, quote string) string {
	for i := 0; i < len(s); i++ {
		if strings.HasPrefix(s[i:], quote) {
			return s[:i]
		} else if s[i] == '\\' {
			i++
		}
	}
	return s
}

func startsLine(before string) bool {
	before = strings.TrimRight(before, " \t-")
	return before == "" || strings.HasSuffix(before, "\n")
}

// bareValue returns the unquoted value at the start of s. Unless the field has its own line, the value must contain a
// digit, or else it may be prose or a GraphQL type.
func bareValue(s string, ownLine bool) string {
	if s == "" || strings.ContainsAny(s[:1], "${[/") {
		return ""
	}
	if ownLine {
		return strings.TrimSpace(upTo(s, "\r\n"))
	}
	word := upTo(s, ",;:(){}] \t\r\n\"'<>\\")
	if !strings.ContainsAny(word, "0123456789") {
		return ""
	}
	return word
}
