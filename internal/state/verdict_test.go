package state

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestLongFiguresAreCut(t *testing.T) {
	for _, c := range []struct{ value, limit, want string }{
		{"0.1111111111111111", "0.01", "0.111111…"},
		{"0.6666666666666666", "var.most", "0.666666…"},
		{"0.009999999900000001", "0.01", "0.00999999…"},
		{"0.010000000300000009", "var.most", "0.0100000003…"},
		{"0.1111111111111111", "0.11111111", "0.111111111…"},
		{"-12345.678901234", "0", "-12345.678…"},
		{"3.3333333333333335e-7", "1e-7", "3.33333…e-7"},
		{"0.25", "0.2", "0.25"},
		{"12345.678", "300", "12345.678"},
		{"0.0166667", "1", "0.0166667"},
		{"123456789012", "1", "123456789012"},
		{"null", "1", "null"},
		{`{"load":0.1111111111111111}`, "1", `{"load":0.1111111111111111}`},
	} {
		if got := (Figure{Value: c.value}).Format("metrics.p99 < " + c.limit); got != c.want {
			t.Errorf("%s against %s: got %s, want %s", c.value, c.limit, got, c.want)
		}
	}
}

func TestAShownFigureStaysOnItsSideOfTheLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := float64(rapid.IntRange(-1e6, 1e6).Draw(t, "n")) / float64(rapid.IntRange(1, 1e6).Draw(t, "of"))
		f := Figure{Value: strconv.FormatFloat(v, 'f', -1, 64)}
		limit := fmt.Sprintf("%.*f", rapid.IntRange(0, 16).Draw(t, "decimals"), v)
		side := func(figure string) int {
			a, _ := new(big.Rat).SetString(strings.TrimSuffix(figure, "…"))
			b, _ := new(big.Rat).SetString(limit)
			return a.Cmp(b)
		}
		if shown := f.Format("metrics.error_rate <= " + limit); side(shown) != side(f.Value) {
			t.Fatalf("%s is shown as %s against %s", f.Value, shown, limit)
		}
	})
}

func TestABreachedGuardrailNeverPasses(t *testing.T) {
	r := Run{Phase: Finished, Breaches: []Breach{{Guardrail: "edited"}, {Guardrail: "unjudged"}, {Guardrail: "removed"}}}
	r.Guardrails = []GuardrailStatus{
		{Name: "edited", Verdict: Passed}, {Name: "unjudged", Verdict: NoData}, {Name: "held", Verdict: Passed},
	}
	var got []string
	for _, g := range r.AllGuardrails() {
		got = append(got, g.Name+" "+string(r.GuardrailVerdict(g)))
	}
	if want := "edited failed, unjudged no_data, held passed, removed failed"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}
