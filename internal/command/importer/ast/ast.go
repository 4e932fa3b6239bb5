// Package ast represents the values in an imported configuration, and prints them as HCL expressions. Unlike cty, it
// keeps the order of fields, repeated names, arbitrary bytes and every digit of a number.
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

// Value is a node of the tree: one of the types in this package. A scalar is any Value but a List, Object or RawJSON.
type Value interface{ HCL() string }

type (
	// Text is a string of arbitrary bytes.
	Text string
	// Literal is a number, true, false or null, as JSON spells it.
	Literal string
	// Expr is HCL source that the importer generated. Imported text may only enter it through an HCL method.
	Expr string
	// Template concatenates scalars into a string.
	Template []Value
	// List is a JSON array or an HCL tuple.
	List []Value
	// Object is a list of fields in their original order. A name may repeat.
	Object []Field
	// RawJSON is valid JSON that is nested too deeply to parse.
	RawJSON string
)

// Delimited is a list of scalars joined by a separator, which is how OpenAPI sends an array under one name.
type Delimited struct {
	Items     List
	Separator string
}

// Field is one member of an Object.
type Field struct {
	Name  string
	Value Value
}

// The literals that are not numbers.
const (
	Null  Literal = "null"
	True  Literal = "true"
	False Literal = "false"
)

// lineWidth is the longest that a list or an object may be on one line.
const lineWidth = 72

// HCL implements Value.
func (t Text) HCL() string { return `"` + escape(string(t), false) + `"` }

// HCL implements Value.
func (l Literal) HCL() string { return string(l) }

// HCL implements Value.
func (e Expr) HCL() string { return string(e) }

// HCL implements Value.
func (r RawJSON) HCL() string { return Text(r).HCL() }

// HCL implements Value.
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

// HCL implements Value.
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

// Flatten returns t with nested templates expanded, and with adjacent texts and literals merged into one Text.
func (t Template) Flatten() (parts Template) {
	var pending strings.Builder
	flush := func() {
		if pending.Len() > 0 {
			parts = append(parts, Text(pending.String()))
			pending.Reset()
		}
	}
	var add func(Value)
	add = func(v Value) {
		switch v := v.(type) {
		case Text:
			pending.WriteString(string(v))
		case Literal:
			pending.WriteString(string(v))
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

// HCL implements Value.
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

// HCL implements Value.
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
	// templateMarkers matches the "$" and "%" that could start an interpolation or a directive.
	templateMarkers = regexp.MustCompile(`[$%]+(\{|$)`)
)

// IsKeyword reports whether HCL reserves the word, so that it cannot be a bare name.
func IsKeyword(s string) bool { return s == "for" || s == "null" || s == "true" || s == "false" }

func isIdentifier(name string) bool { return identifier.MatchString(name) && !IsKeyword(name) }

// escape returns s as the inside of a quoted string. HCL escapes a single "$" or "%" before a brace by doubling it.
// Several in a row, or one directly before an interpolation, must be written as \uXXXX.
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

// IsNormalized reports whether s is valid UTF-8 in NFC form. HCL alters any other string.
func IsNormalized(s string) bool { return utf8.ValidString(s) && norm.NFC.IsNormalString(s) }

// maxMarkers keeps the number of "$" and "%" in a string well below what simload accepts in a configuration.
const maxMarkers = 5000

// ConstantText returns the text of a scalar, and false if it contains an expression.
func ConstantText(v Value) (string, bool) {
	parts := Template{v}.Flatten()
	if len(parts) == 0 {
		return "", true
	}
	first, isText := parts[0].(Text)
	return string(first), isText && len(parts) == 1
}

// IsExact reports whether v, once written as HCL, is sent byte for byte as it is.
func IsExact(v Value) bool {
	switch v := v.(type) {
	case Text:
		return IsNormalized(string(v)) && strings.Count(string(v), "$")+strings.Count(string(v), "%") <= maxMarkers
	case Literal:
		return IsKeyword(string(v)) || isExactNumber(string(v))
	case RawJSON:
		return false
	case Delimited:
		// A query or form would escape the separating commas, making them look like commas inside an item.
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

// plainNumber matches an integer that fits cty's 512 bits, or a fraction with no exponent and no trailing zero.
var plainNumber = regexp.MustCompile(`^(0|-?[1-9]\d{0,149}|-?(0|[1-9]\d*)\.\d*[1-9])$`)

// isExactNumber reports whether HCL preserves the spelling of a number. It does not for 1.0, 0.10 or 1e3. A fraction
// may have up to 15 digits, which a float64 always keeps.
func isExactNumber(digits string) bool {
	const maxFractionLength = 15 + len(".")
	isFraction := strings.Contains(digits, ".")
	return plainNumber.MatchString(digits) && (!isFraction || len(strings.TrimPrefix(digits, "-")) <= maxFractionLength)
}

// IndexFold returns the index of the first field with this name, ignoring case, or -1.
func (o Object) IndexFold(name string) int {
	return slices.IndexFunc(o, func(f Field) bool { return strings.EqualFold(f.Name, name) })
}

// MapParts applies onText to the texts in a scalar and onExpr to its expressions. Either may be nil.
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

// URLEncode wraps an expression in a call of urlencode.
func URLEncode(e Value) Value { return Expr("urlencode(" + e.HCL() + ")") }

// Attribute returns the expression of.name, or of["name"] where the name needs quotes.
func Attribute(of Expr, name string) Expr {
	if isIdentifier(name) && !strings.Contains(name, "-") {
		return of + "." + Expr(name)
	}
	return of + "[" + Expr(Text(name).HCL()) + "]"
}

// ToList returns v if it is a list, and otherwise a list with v as its only item.
func ToList(v Value) List {
	if items, ok := v.(List); ok {
		return items
	}
	return List{v}
}

// Lookup returns the last field with this name, or nil if there is none or v is not an object.
func Lookup(v Value, name string) (found Value) {
	fields, _ := v.(Object)
	for _, f := range fields {
		if f.Name == name {
			found = f.Value
		}
	}
	return found
}

// IsScalar reports whether v is neither an array nor an object.
func IsScalar(v Value) bool {
	switch v.(type) {
	case List, Object, RawJSON:
		return false
	}
	return true
}

// ToScalar returns a scalar unchanged, and an array or an object as JSON text.
func ToScalar(v Value) Value {
	if IsScalar(v) {
		return v
	}
	return Text(ToString(v))
}

// ToString returns a scalar as it appears unescaped in a URL or a form, and anything else as JSON.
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

// Add appends a field.
func (o *Object) Add(name string, v Value) { *o = append(*o, Field{name, v}) }

// Map returns a copy of d with each item replaced by f(item).
func (d Delimited) Map(f func(Value) Value) Delimited {
	items := make(List, len(d.Items))
	for i, item := range d.Items {
		items[i] = f(item)
	}
	return Delimited{items, d.Separator}
}
