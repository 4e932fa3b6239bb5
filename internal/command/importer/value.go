package importer

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/tidwall/gjson"
	"github.com/zclconf/go-cty/cty"
	"golang.org/x/text/unicode/norm"
)

// value is an expression of a draft.
type value interface{ source() string }

type (
	// text is a string, whatever it holds.
	text string
	// literal is a number, true, false or null, as JSON spells it.
	literal string
	// expr is HCL of the importer's own making. Imported text enters it only through source.
	expr string
	// template joins scalars into a string.
	template []value
	list     []value
	object   []field
	// rawJSON is valid JSON that is nested too deeply to take apart.
	rawJSON string
)

// delimited is scalars with a separator between them, as OpenAPI sends an array under one name.
type delimited struct {
	items     list
	separator string
}

type field struct {
	name  string
	value value
}

// lineWidth is the longest that a list or an object may be on one line.
const lineWidth = 72

func (t text) source() string    { return `"` + escape(string(t), false) + `"` }
func (l literal) source() string { return string(l) }
func (e expr) source() string    { return string(e) }
func (r rawJSON) source() string { return text(r).source() }

func (d delimited) source() string { return template{d}.source() }

// joined returns the items with the separators between them.
func (d delimited) joined() (t template) {
	for i, item := range d.items {
		if i > 0 {
			t = append(t, text(d.separator))
		}
		t = append(t, item)
	}
	return t
}

func (t template) source() string {
	var b strings.Builder
	parts := t.flat()
	for i, p := range parts {
		if s, ok := p.(text); ok {
			b.WriteString(escape(string(s), i < len(parts)-1))
		} else if len(parts) == 1 {
			return p.source()
		} else {
			b.WriteString("${" + p.source() + "}")
		}
	}
	return `"` + b.String() + `"`
}

// flat returns t with no template or literal inside, and no two texts in a row.
func (t template) flat() (parts template) {
	var run strings.Builder
	flush := func() {
		if run.Len() > 0 {
			parts = append(parts, text(run.String()))
			run.Reset()
		}
	}
	var add func(value)
	add = func(v value) {
		switch v := v.(type) {
		case text:
			run.WriteString(string(v))
		case literal:
			run.WriteString(string(v))
		case delimited:
			add(v.joined())
		case template:
			for _, p := range v {
				add(p)
			}
		default:
			flush()
			parts = append(parts, v)
		}
	}
	add(t)
	flush()
	return parts
}

func (l list) source() string {
	items := make([]string, len(l))
	for i, v := range l {
		items[i] = v.source()
	}
	if line := strings.Join(items, ", "); fits(line) {
		return "[" + line + "]"
	}
	return "[\n" + strings.Join(items, ",\n") + ",\n]"
}

func (o object) source() string {
	items := make([]string, len(o))
	for i, f := range o {
		key := f.name
		if !isIdentifier(key) {
			key = text(key).source()
		}
		items[i] = key + " = " + f.value.source()
	}
	if line := strings.Join(items, ", "); line == "" {
		return "{}"
	} else if fits(line) {
		return "{ " + line + " }"
	}
	return "{\n" + strings.Join(items, "\n") + "\n}"
}

func fits(line string) bool { return len(line) <= lineWidth && !strings.Contains(line, "\n") }

var (
	identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]*$`)
	keywords   = map[string]bool{"for": true, "null": true, "true": true, "false": true}
	// introducers could start an interpolation or a directive, with what follows them.
	introducers = regexp.MustCompile(`[$%]+(\{|$)`)
)

func isIdentifier(name string) bool { return identifier.MatchString(name) && !keywords[name] }

// escape returns s as the inside of a quoted string. Doubling is HCL's escape for
// one "$" or "%" before a brace; a run of them, or one before an interpolation, needs code points.
func escape(s string, beforeInterpolation bool) string {
	var b strings.Builder
	plain := func(s string) {
		quoted := hclwrite.TokensForValue(cty.StringVal(strings.ToValidUTF8(s, "\uFFFD"))).Bytes()
		b.Write(quoted[1 : len(quoted)-1])
	}
	from := 0
	for _, at := range introducers.FindAllStringSubmatchIndex(s, -1) {
		brace := at[2] < at[3]
		if brace && at[2]-at[0] == 1 || !brace && !beforeInterpolation {
			continue
		}
		plain(s[from:at[0]])
		for _, c := range s[at[0]:at[2]] {
			fmt.Fprintf(&b, `\u%04x`, c)
		}
		from = at[2]
	}
	plain(s[from:])
	return b.String()
}

// stable says whether HCL keeps s as it is: it reads only UTF-8, and normalises that.
func stable(s string) bool { return utf8.ValidString(s) && norm.NFC.IsNormalString(s) }

// maxSigns keeps the "$" and "%" in a string well within the limit that a configuration has on them.
const maxSigns = 5000

// constantText returns a scalar's text, unless there is an expression in it.
func constantText(v value) (string, bool) {
	parts := template{v}.flat()
	if len(parts) == 0 {
		return "", true
	}
	first, isText := parts[0].(text)
	return string(first), isText && len(parts) == 1
}

// exact says whether v, written as HCL, is sent as it stands.
func exact(v value) bool {
	switch v := v.(type) {
	case text:
		return stable(string(v)) && strings.Count(string(v), "$")+strings.Count(string(v), "%") <= maxSigns
	case literal:
		return keywords[string(v)] || exactNumber(string(v))
	case rawJSON:
		return false
	case delimited:
		// A query or a form would escape the commas, and they would pass for those inside an item.
		return exact(v.joined()) && (v.separator != "," || len(v.items) < 2)
	case template:
		return exact(list(v.flat()))
	case list:
		return !slices.ContainsFunc(v, func(item value) bool { return !exact(item) })
	case object:
		seen := make(map[string]bool, len(v))
		for _, f := range v {
			if seen[f.name] || !stable(f.name) || !exact(f.value) {
				return false
			}
			seen[f.name] = true
		}
	}
	return true
}

// plainNumber matches a whole number that fits cty's 512 bits, and a fraction with no exponent and no zero at its end.
var plainNumber = regexp.MustCompile(`^(0|-?[1-9]\d{0,149}|-?(0|[1-9]\d*)\.\d*[1-9])$`)

// exactNumber says whether a number comes out of HCL spelled as it went in. 1.0, 0.10 and 1e3 do not.
// A fraction may have the 15 digits that a float64 always keeps.
func exactNumber(digits string) bool {
	const maxFractionLength = 15 + len(".")
	isFraction := strings.Contains(digits, ".")
	return plainNumber.MatchString(digits) && (!isFraction || len(strings.TrimPrefix(digits, "-")) <= maxFractionLength)
}

// maxDepth keeps a value well within the nesting that a configuration may have.
const maxDepth = 32

// fromJSON takes valid JSON apart, keeping its order and every digit.
func fromJSON(json string) value { return fromResult(gjson.Parse(json), 0) }

func fromResult(r gjson.Result, depth int) value {
	switch {
	case r.Type == gjson.String:
		return text(r.Str)
	case r.Type != gjson.JSON:
		return literal(strings.TrimSpace(r.Raw))
	case depth == maxDepth:
		return rawJSON(r.Raw)
	case r.IsArray():
		items := list{}
		for _, item := range r.ForEach {
			items = append(items, fromResult(item, depth+1))
		}
		return items
	}
	fields := object{}
	for name, item := range r.ForEach {
		fields = append(fields, field{name.Str, fromResult(item, depth+1)})
	}
	return fields
}
