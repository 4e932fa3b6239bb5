package value

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/simload/simload/internal/testing/fuzztest"
)

func FuzzDuration(f *testing.F) {
	seeds := []string{"250ms", "1h30m", "7d", "1.5d12h", "0", "106751d23h47m16s", "1d1ns"}
	fuzztest.Run(f, 1000, seeds, func(t *testing.T, text string) {
		d, err := ParseDuration(text)
		if standard, invalid := time.ParseDuration(text); invalid == nil && text[0] != '-' && (err != nil || d != standard) {
			t.Fatalf("got %v (%v), and Go reads %v", d, err, standard)
		}
		if err != nil {
			return
		}
		if again, err := ParseDuration(FormatDuration(d)); d < 0 || again != d || err != nil || strings.Contains(text, "-") {
			t.Fatalf("got %v, written as %s, which reads as %v (%v)", d, FormatDuration(d), again, err)
		}
	})
}

// FuzzJSON takes a document apart, and compares each part with what encoding/json finds there.
func FuzzJSON(f *testing.F) {
	fuzztest.Run(f, 2000, []string{
		`{"id": 2733382000000000049, "fare": -19.99, "tags": ["a", null, true, {"b": []}], "huge": 1e999}`,
		`{"a.b": 1, "*": 2, "#": 3, "@this": 4, "": 5, "\u00e9\n": "\ud83d\ude00", "a|b": {"0": [[1], 2]}}`,
		` [1e3, 0.5, -0, 123456789012345678901234567890, "]", "\\"] `, `"12"`,
	}, func(t *testing.T, text string) {
		if json.Valid([]byte(text)) && utf8.ValidString(text) {
			agreeWithStandard(t, Parse(text), json.RawMessage(strings.TrimSpace(text)))
		}
	})
}

func agreeWithStandard(t *testing.T, v Value, raw json.RawMessage) {
	t.Helper()
	if again := Parse(v.String()); !json.Valid([]byte(v.String())) || !again.Equal(v) {
		t.Fatalf("%s is written as %s, which reads as %s", raw, v, again)
	}
	switch raw[0] {
	case '{':
		agreeOnFields(t, v, decoded[map[string]json.RawMessage](t, raw))
	case '[':
		elements := decoded[[]json.RawMessage](t, raw)
		if _, beyond := v.Index(int64(len(elements))); beyond || v.Len() != len(elements) {
			t.Fatalf("%s has %d elements", raw, v.Len())
		}
		for i, want := range elements {
			element, _ := v.Index(int64(i))
			agreeWithStandard(t, element, want)
		}
	case '"':
		want := decoded[string](t, raw)
		// Readers differ on what replaces half a surrogate pair.
		if got, _ := v.AsString(); got != want && !strings.ContainsRune(want, utf8.RuneError) {
			t.Fatalf("%s reads as %q", raw, got)
		}
	default:
		want, err := strconv.ParseFloat(string(raw), 64)
		exact := err != nil || !strings.ContainsAny(string(raw), ".eE") && want != 0
		if got, _ := v.AsFloat(); exact && v.String() != string(raw) || !exact && got != want {
			t.Fatalf("%s reads as %s", raw, v)
		}
	}
}

func agreeOnFields(t *testing.T, v Value, fields map[string]json.RawMessage) {
	t.Helper()
	if v.Len() > len(fields) {
		return // of a repeated key, encoding/json keeps the last and Field the first
	}
	for name, want := range fields {
		if strings.ContainsRune(name, utf8.RuneError) {
			continue
		}
		field, found := v.Field(name)
		if !found {
			t.Fatalf("%s has no field %q", v, name)
		}
		agreeWithStandard(t, field, want)
	}
}

func decoded[T any](t *testing.T, raw json.RawMessage) (v T) {
	t.Helper()
	if err := json.Unmarshal(raw, &v); err != nil {
		t.Fatal(err)
	}
	return v
}
