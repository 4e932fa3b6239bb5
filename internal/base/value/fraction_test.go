package value

import (
	"errors"
	"math/big"
	"regexp"
	"testing"

	"github.com/simload/simload/internal/testing/fuzztest"
)

func TestFractionsKeepEveryDigit(t *testing.T) {
	for text, want := range map[string]string{
		"1234.123456789012345678":       "1234.123456789012345678",
		"-1234.12345678901234567800":    "-1234.123456789012345678",
		"19.990000000000000000":         "19.99",
		"5.000000000000000000":          "5",
		"9007199254740993.5":            "9007199254740993.5",
		"1.234123456789012345678E3":     "1234.123456789012345678",
		"100000000000000000001e-20":     "1.00000000000000000001",
		"0.30000000000000004":           "0.30000000000000004",
		"1.0000000000000000e-999999999": "0",
	} {
		fromString, err := String(text).AsNumber()
		if got := Parse(text); got.String() != want || err != nil || !fromString.Equal(got) {
			t.Errorf("%s reads as %s, and in a string as %s (%v); want %s", text, got, fromString, err, want)
		}
	}
	if got, _ := String("+.12345678901234567891").AsNumber(); got.String() != "0.12345678901234567891" {
		t.Errorf("got %s", got)
	}
	if _, err := Parse("1.00000000000000000001").AsInt(); !errors.Is(err, errNotWhole) {
		t.Errorf("got %v", err)
	}
}

func FuzzFraction(f *testing.F) {
	seeds := []string{
		"1234.123456789012345678", "-0.000000000000000000012345678901234567", "98765432109876543210.5",
		"1.2345678901234567891e-5", "0.1",
	}
	fuzztest.Run(f, 2000, seeds, func(t *testing.T, text string) {
		if !shortNumber.MatchString(text) {
			return
		}
		v := Parse(text)
		want, _ := new(big.Rat).SetString(text)
		if got, ok := new(big.Rat).SetString(v.String()); !ok || got.Cmp(want) != 0 {
			t.Fatalf("%s reads as %s", text, v)
		}
		nearest, _ := want.Float64()
		rounded, _ := new(big.Rat).SetString(Float(nearest).String())
		if got := Compare(v, Float(nearest)); got != want.Cmp(rounded) {
			t.Fatalf("%s compares with %v as %d", text, nearest, got)
		}
	})
}

var shortNumber = regexp.MustCompile(`^-?(0|[1-9]\d{0,40})(\.\d{1,60})?([eE][-+]?[1-4]?\d)?$`)
