package secrets

import (
	"slices"
	"strings"

	"github.com/simload/simload/internal/command/importer/httpmsg"
)

// textField is a name and its value found in text: XML, JSON, JSON inside a string, GraphQL, YAML or a query.
type textField struct {
	httpmsg.Pair
	// from is the offset of the value.
	from int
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
		holdsText := at[6] >= 0 && !strings.HasPrefix(s[at[1]:], "<")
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
	done := 0
	for _, at := range xmlElement().FindAllStringSubmatchIndex(s, -1) {
		if at[0] < done || s[at[1]-2] == '/' {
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
		done = from + len(content)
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
