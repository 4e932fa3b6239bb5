package ast

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	jsonvalue "github.com/simload/simload/internal/base/value"
)

// Kind is the JSON type that a value has or needs.
type Kind int

// The kinds. AnyKind is for values outside JSON, where everything is text.
const (
	AnyKind Kind = iota
	StringKind
	NumberKind
)

// Cast wraps e in tostring or tonumber, if that is needed to turn the given kind into the wanted one.
func Cast(wanted, given Kind, e Expr) Expr {
	switch {
	case wanted == StringKind && given == NumberKind:
		return "tostring(" + e + ")"
	case wanted == NumberKind && given != NumberKind:
		return "tonumber(" + e + ")"
	}
	return e
}

// MaxDepth keeps the nesting of a value well below what simload accepts in a configuration.
const MaxDepth = 32

// ParseJSON parses valid JSON, keeping the order of fields and every digit.
func ParseJSON(json string) Value { return fromGJSON(gjson.Parse(json), 0) }

func fromGJSON(r gjson.Result, depth int) Value {
	switch {
	case r.Type == gjson.String:
		return Text(r.Str)
	case r.Type != gjson.JSON:
		return Literal(strings.TrimSpace(r.Raw))
	case depth == MaxDepth:
		return RawJSON(r.Raw)
	case r.IsArray():
		items := List{}
		for _, item := range r.ForEach {
			items = append(items, fromGJSON(item, depth+1))
		}
		return items
	}
	fields := Object{}
	for name, item := range r.ForEach {
		fields = append(fields, Field{name.Str, fromGJSON(item, depth+1)})
	}
	return fields
}

// EncodeJSON returns a template that evaluates to v as JSON text.
func EncodeJSON(v Value) Template {
	switch v := v.(type) {
	case Text:
		return Template{Text(escapeUnnormalized(string(jsonvalue.AppendString(nil, string(v)))))}
	case RawJSON:
		return Template{Text(escapeUnnormalized(string(v)))}
	case Literal:
		return Template{v}
	case List:
		items := Delimited{v, ","}.Map(func(item Value) Value { return EncodeJSON(item) })
		return Template{Text("["), items.Join(), Text("]")}
	case Object:
		members := make(List, len(v))
		for i, f := range v {
			members[i] = Template{EncodeJSON(Text(f.Name)), Text(":"), EncodeJSON(f.Value)}
		}
		return Template{Text("{"), Delimited{members, ","}.Join(), Text("}")}
	}
	return Template{Expr("jsonencode(" + v.HCL() + ")")}
}

// escapeUnnormalized escapes all non-ASCII characters in JSON that HCL would otherwise normalise.
func escapeUnnormalized(json string) string {
	if IsNormalized(json) {
		return json
	}
	var b strings.Builder
	for _, r := range json {
		if r < utf8.RuneSelf {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// ToJSON returns v as JSON text. v must not contain an expression.
func ToJSON(v Value) string { return string(EncodeJSON(v).Flatten()[0].(Text)) }

// IsJSON reports whether s is a valid JSON object or array.
func IsJSON(s string) bool {
	s = strings.TrimSpace(s)
	return s != "" && (s[0] == '{' || s[0] == '[') && utf8.ValidString(s) && json.Valid([]byte(s))
}

// IsJSONNumber reports whether s is exactly one JSON number.
func IsJSONNumber(s string) bool {
	return s != "" && (s[0] == '-' || '0' <= s[0] && s[0] <= '9') && s == strings.TrimSpace(s) && json.Valid([]byte(s))
}

// surrogateEscape captures the escape of a lone surrogate. It also matches pairs and escaped backslashes, to skip them.
var surrogateEscape = regexp.MustCompile(
	`(?i)\\\\|\\ud[89ab][[:xdigit:]]{2}\\ud[c-f][[:xdigit:]]{2}|\\u(d[89a-f][[:xdigit:]]{2})`)

// LoneSurrogates returns the start and end of each escape of a lone surrogate, which a parser turns into U+FFFD.
func LoneSurrogates(json string) (found [][]int) {
	if !strings.Contains(json, `\ud`) && !strings.Contains(json, `\uD`) {
		return nil
	}
	for _, at := range surrogateEscape.FindAllStringSubmatchIndex(json, -1) {
		if at[2] >= 0 {
			found = append(found, at[:2])
		}
	}
	return found
}
