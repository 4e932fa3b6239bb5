package ast

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
	"golang.org/x/text/unicode/norm"
)

// Value is an expression of a draft.
type Value interface{ HCL() string }

type (
	// Text is a string, whatever it holds.
	Text string
	// Literal is a number, true, false or null, as JSON spells it.
	Literal string
	// Expr is HCL of the importer's own making. Imported text enters it only through source.
	Expr string
	// Template joins scalars into a string.
	Template []Value
	List     []Value
	Object   []Field
	// RawJSON is valid JSON that is nested too deeply to take apart.
	RawJSON string
)

// Delimited is scalars with a separator between them, as ImportOpenAPI sends an array under one name.
type Delimited struct {
	Items     List
	Separator string
}

type Field struct {
	Name  string
	Value Value
}

// lineWidth is the longest that a list or an object may be on one line.
const lineWidth = 72

func (t Text) HCL() string    { return `"` + escape(string(t), false) + `"` }
func (l Literal) HCL() string { return string(l) }
func (e Expr) HCL() string    { return string(e) }
func (r RawJSON) HCL() string { return Text(r).HCL() }

func (d Delimited) HCL() string { return Template{d}.HCL() }

// Join returns the items with the separators between them.
func (d Delimited) Join() (t Template) {
	for i, item := range d.Items {
		if i > 0 {
			t = append(t, Text(d.Separator))
		}
		t = append(t, item)
	}
	return t
}

func (t Template) HCL() string {
	var b strings.Builder
	parts := t.Flatten()
	for i, p := range parts {
		if s, ok := p.(Text); ok {
			b.WriteString(escape(string(s), i < len(parts)-1))
		} else if len(parts) == 1 {
			return p.HCL()
		} else {
			b.WriteString("${" + p.HCL() + "}")
		}
	}
	return `"` + b.String() + `"`
}

// Flatten returns t with no template or literal inside, and no two texts in a row.
func (t Template) Flatten() (parts Template) {
	var run strings.Builder
	flush := func() {
		if run.Len() > 0 {
			parts = append(parts, Text(run.String()))
			run.Reset()
		}
	}
	var add func(Value)
	add = func(v Value) {
		switch v := v.(type) {
		case Text:
			run.WriteString(string(v))
		case Literal:
			run.WriteString(string(v))
		case Delimited:
			add(v.Join())
		case Template:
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

func (l List) HCL() string {
	items := make([]string, len(l))
	for i, v := range l {
		items[i] = v.HCL()
	}
	if line := strings.Join(items, ", "); fitsOnLine(line) {
		return "[" + line + "]"
	}
	return "[\n" + strings.Join(items, ",\n") + ",\n]"
}

func (o Object) HCL() string {
	items := make([]string, len(o))
	for i, f := range o {
		key := f.Name
		if !isIdentifier(key) {
			key = Text(key).HCL()
		}
		items[i] = key + " = " + f.Value.HCL()
	}
	if line := strings.Join(items, ", "); line == "" {
		return "{}"
	} else if fitsOnLine(line) {
		return "{ " + line + " }"
	}
	return "{\n" + strings.Join(items, "\n") + "\n}"
}

func fitsOnLine(line string) bool { return len(line) <= lineWidth && !strings.Contains(line, "\n") }

var (
	identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]*$`)
	Keywords   = map[string]bool{"for": true, "null": true, "true": true, "false": true}
	// templateMarkers could start an interpolation or a directive, with what follows them.
	templateMarkers = regexp.MustCompile(`[$%]+(\{|$)`)
)

func isIdentifier(name string) bool { return identifier.MatchString(name) && !Keywords[name] }

// escape returns s as the inside of a quoted string. Doubling is HCL's escape for
// one "$" or "%" before a brace; a run of them, or one before an interpolation, needs code points.
func escape(s string, beforeInterpolation bool) string {
	var b strings.Builder
	plain := func(s string) {
		quoted := hclwrite.TokensForValue(cty.StringVal(strings.ToValidUTF8(s, "\uFFFD"))).Bytes()
		b.Write(quoted[1 : len(quoted)-1])
	}
	from := 0
	for _, at := range templateMarkers.FindAllStringSubmatchIndex(s, -1) {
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

// IsNormalized says whether HCL keeps s as it is: it reads only UTF-8, and normalises that.
func IsNormalized(s string) bool { return utf8.ValidString(s) && norm.NFC.IsNormalString(s) }

// maxMarkers keeps the "$" and "%" in a string well within the limit that a configuration has on them.
const maxMarkers = 5000

// constantText returns a scalar's text, unless there is an expression in it.
func ConstantText(v Value) (string, bool) {
	parts := Template{v}.Flatten()
	if len(parts) == 0 {
		return "", true
	}
	first, isText := parts[0].(Text)
	return string(first), isText && len(parts) == 1
}

// IsExact says whether v, written as HCL, is sent as it stands.
func IsExact(v Value) bool {
	switch v := v.(type) {
	case Text:
		return IsNormalized(string(v)) && strings.Count(string(v), "$")+strings.Count(string(v), "%") <= maxMarkers
	case Literal:
		return Keywords[string(v)] || isExactNumber(string(v))
	case RawJSON:
		return false
	case Delimited:
		// A query or a form would escape the commas, and they would pass for those inside an item.
		return IsExact(v.Join()) && (v.Separator != "," || len(v.Items) < 2)
	case Template:
		return IsExact(List(v.Flatten()))
	case List:
		return !slices.ContainsFunc(v, func(item Value) bool { return !IsExact(item) })
	case Object:
		seen := make(map[string]bool, len(v))
		for _, f := range v {
			if seen[f.Name] || !IsNormalized(f.Name) || !IsExact(f.Value) {
				return false
			}
			seen[f.Name] = true
		}
	}
	return true
}

// plainNumber matches a whole number that fits cty's 512 bits, and a fraction with no exponent and no zero at its end.
var plainNumber = regexp.MustCompile(`^(0|-?[1-9]\d{0,149}|-?(0|[1-9]\d*)\.\d*[1-9])$`)

// isExactNumber says whether a number comes out of HCL spelled as it went in. 1.0, 0.10 and 1e3 do not.
// A fraction may have the 15 digits that a float64 always keeps.
func isExactNumber(digits string) bool {
	const maxFractionLength = 15 + len(".")
	isFraction := strings.Contains(digits, ".")
	return plainNumber.MatchString(digits) && (!isFraction || len(strings.TrimPrefix(digits, "-")) <= maxFractionLength)
}

// IndexFold returns the index of a header, or -1.
func (o Object) IndexFold(header string) int {
	return slices.IndexFunc(o, func(f Field) bool { return strings.EqualFold(f.Name, header) })
}

// mapParts changes the texts of a scalar, its expressions, or both. A nil function changes nothing.
func MapParts(v Value, onText func(string) string, onExpr func(Value) Value) Template {
	parts := Template{v}.Flatten()
	for i, p := range parts {
		if s, ok := p.(Text); ok && onText != nil {
			parts[i] = Text(onText(string(s)))
		} else if !ok && onExpr != nil {
			parts[i] = onExpr(p)
		}
	}
	return parts
}

func URLEncode(e Value) Value { return Expr("urlencode(" + e.HCL() + ")") }

func Attribute(of Expr, name string) Expr {
	if isIdentifier(name) && !strings.Contains(name, "-") {
		return of + "." + Expr(name)
	}
	return of + "[" + Expr(Text(name).HCL()) + "]"
}

func ToList(v Value) List {
	if items, ok := v.(List); ok {
		return items
	}
	return List{v}
}

// Lookup returns the last field of that name, or nil.
func Lookup(v Value, name string) (found Value) {
	fields, _ := v.(Object)
	for _, f := range fields {
		if f.Name == name {
			found = f.Value
		}
	}
	return found
}

func IsNull(v Value) bool { return v == Value(Literal("null")) }

func IsScalar(v Value) bool {
	switch v.(type) {
	case List, Object, RawJSON:
		return false
	}
	return true
}

// ToScalar is v as a scalar: an array or an object becomes JSON.
func ToScalar(v Value) Value {
	if IsScalar(v) {
		return v
	}
	return Text(ToString(v))
}

// ToString is a scalar as it stands in a URL or a form, and anything else as JSON.
func ToString(v Value) string {
	switch v := v.(type) {
	case nil:
		return ""
	case Text:
		return string(v)
	case Literal:
		return string(v)
	case Delimited:
		items := make([]string, len(v.Items))
		for i, item := range v.Items {
			items[i] = ToString(item)
		}
		return strings.Join(items, v.Separator)
	}
	return ToJSON(v)
}
