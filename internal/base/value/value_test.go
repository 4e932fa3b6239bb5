package value

import (
	"encoding/json"
	"math"
	"testing"
	"time"
	"unsafe"

	"pgregory.net/rapid"
)

func TestAValueFitsIn32Bytes(t *testing.T) {
	if size := unsafe.Sizeof(Value{}); size > 32 {
		t.Errorf("a Value takes %d bytes", size)
	}
}

func TestParse(t *testing.T) {
	for text, want := range map[string]struct {
		kind Kind
		json string
	}{
		"":                      {KindNull, "null"},
		" true\n":               {KindBool, "true"},
		"2733382000000000049":   {KindInt, "2733382000000000049"},
		"2733382000000000049.0": {KindInt, "2733382000000000049"},
		"-9223372036854775809":  {KindJSON, "-9223372036854775809"},
		"1e999":                 {KindJSON, "1e999"},
		"-0.0":                  {KindFloat, "0"},
		"2.5e-1":                {KindFloat, "0.25"},
		`"a\u0041\n"`:           {KindString, `"aA\n"`},
		" [1, 2] ":              {KindJSON, "[1, 2]"},
	} {
		if v := Parse(text); v.Kind() != want.kind || v.String() != want.json {
			t.Errorf("%q: kind %d and %s, want %v", text, v.Kind(), v, want)
		}
	}
	if !Float(math.NaN()).IsNull() || !Float(math.Inf(1)).IsNull() {
		t.Error("NaN and infinity must be null")
	}
}

func TestEqual(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{`{"a":1,"b":["x"]}`, `{ "b": ["\u0078"], "a": 1.0 }`}: true,
		{`{"a":null}`, `{}`}: false,
		{`[1,2]`, `[2,1]`}:   false,
		{`[]`, `{}`}:         false,
		{`1`, `"1"`}:         false,
		{`9007199254740993`, `9007199254740992.0`}: false,
		{`1e20`, `100000000000000000000`}:          true,
	} {
		if a, b := Parse(pair[0]), Parse(pair[1]); a.Equal(b) != want || b.Equal(a) != want {
			t.Errorf("%v: want %v", pair, want)
		}
	}
	if !Duration(90 * time.Minute).Equal(String("1h30m")) {
		t.Error("a duration must equal its text")
	}
}

func TestAsInt(t *testing.T) {
	for _, v := range []Value{Int(12), Float(12), String("12"), String("1.2e1")} {
		if n, err := v.AsInt(); n != 12 || err != nil {
			t.Errorf("%v: %d, %v", v, n, err)
		}
	}
	for _, v := range []Value{
		{}, Bool(true), Float(1.5), Float(1e19), String(""), String("0x10"), String("1_0"), String("Inf"), Duration(1),
		Parse("[1]"),
	} {
		if n, err := v.AsInt(); err == nil {
			t.Errorf("%v became %d", v, n)
		}
	}
}

func TestAnyNameIsAField(t *testing.T) {
	names := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.SampledFrom([]rune(`a0.*?#@|\!{["~:-`))))
	rapid.Check(t, func(t *rapid.T) {
		fields, name := rapid.MapOf(names, rapid.Int64()).Draw(t, "fields"), names.Draw(t, "name")
		text, _ := json.Marshal(fields)
		object := Parse(string(text))
		for name, want := range fields {
			if got, ok := object.Field(name); !ok || got != Int(want) {
				t.Fatalf("%q in %s is %v", name, text, got)
			}
		}
		_, want := fields[name]
		if _, ok := object.Field(name); ok != want || object.Len() != len(fields) {
			t.Fatalf("%q in %s: found %v among %d", name, text, ok, object.Len())
		}
	})
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0s": 0, "250ms": 250 * time.Millisecond, "35s": 35 * time.Second, "1h30m": 90 * time.Minute, "7d": 7 * day,
		"1d1.5s": day + 1500*time.Millisecond,
	} {
		if got, err := ParseDuration(text); got != want || err != nil || FormatDuration(want) != text {
			t.Errorf("%s: parsed %v (%v), formatted %s", text, got, err, FormatDuration(want))
		}
	}
	for _, text := range []string{"", "5", "-1s", "d", "1d-1h", "1h2d", "1d5", "999999d", "106751d24h", "soon"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q became %v", text, got)
		}
	}
}
