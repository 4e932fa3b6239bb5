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

type Kind int

const (
	AnyKind Kind = iota
	StringKind
	NumberKind
)

func Cast(wanted, given Kind, e Expr) Expr {
	switch {
	case wanted == StringKind && given == NumberKind:
		return "tostring(" + e + ")"
	case wanted == NumberKind && given != NumberKind:
		return "tonumber(" + e + ")"
	}
	return e
}

// maxDepth keeps a value well within the nesting that a configuration may have.
const MaxDepth = 32

// ParseJSON takes valid JSON apart, keeping its order and every digit.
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

func EncodeJSON(v Value) (t Template) {
	join := func(open, end Text, n int, item func(int) Value) Template {
		t = append(t, open)
		for i := range n {
			if i > 0 {
				t = append(t, Text(","))
			}
			t = append(t, item(i))
		}
		return append(t, end)
	}
	switch v := v.(type) {
	case Text:
		return Template{Text(escapeUnnormalized(string(jsonvalue.AppendString(nil, string(v)))))}
	case RawJSON:
		return Template{Text(escapeUnnormalized(string(v)))}
	case Literal:
		return Template{v}
	case List:
		return join("[", "]", len(v), func(i int) Value { return EncodeJSON(v[i]) })
	case Object:
		return join("{", "}", len(v), func(i int) Value {
			return Template{EncodeJSON(Text(v[i].Name)), Text(":"), EncodeJSON(v[i].Value)}
		})
	}
	return Template{Expr("jsonencode(" + v.HCL() + ")")}
}

// escapeUnnormalized escapes all but ASCII in JSON that HCL would normalise.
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

// ToJSON takes a value with no expression in it.
func ToJSON(v Value) string { return string(EncodeJSON(v).Flatten()[0].(Text)) }

// isJSON says whether s is an object or an array.
func IsJSON(s string) bool {
	s = strings.TrimSpace(s)
	return s != "" && (s[0] == '{' || s[0] == '[') && utf8.ValidString(s) && json.Valid([]byte(s))
}

func IsJSONNumber(s string) bool {
	return s != "" && (s[0] == '-' || '0' <= s[0] && s[0] <= '9') && s == strings.TrimSpace(s) && json.Valid([]byte(s))
}

// surrogateEscape matches JSON's escape of half a character. It also takes whole pairs and escaped backslashes, to pass over them.
var surrogateEscape = regexp.MustCompile(`(?i)\\\\|\\ud[89ab][[:xdigit:]]{2}\\ud[c-f][[:xdigit:]]{2}|\\u(d[89a-f][[:xdigit:]]{2})`)

// loneSurrogates returns where JSON escapes half a character. A parser makes U+FFFD of each.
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
