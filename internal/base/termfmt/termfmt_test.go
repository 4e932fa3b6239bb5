package termfmt

import (
	"strings"
	"testing"
)

func TestSafe(t *testing.T) {
	for in, want := range map[string]string{
		`naïve "東京" C:\x �`: `naïve "東京" C:\x �`,
		"\x1b[2Jgone\r\n":   `\x1b[2Jgone\r\n`,
		"\u009b\u202e\xff":  `\u009b\u202e\xff`,
	} {
		if got := Safe(in); got != want {
			t.Errorf("Safe(%q) = %s, want %s", in, got, want)
		}
	}
}

func TestFigures(t *testing.T) {
	for ms, want := range map[float64]string{
		0.042: "0.042ms", 1: "1.00ms", 9.999: "10.0ms", 12.34: "12.3ms", 999.4: "999ms", 999.6: "1.00s", 1200: "1.20s",
		3.6e6: "3600s",
	} {
		if got := Millis(&ms); got != want {
			t.Errorf("Millis(%v) = %s, want %s", ms, got, want)
		}
	}
	got := strings.Join([]string{Millis(nil), Count(1020), Number(0), Number(1.0 / 30), Number(12.5), Number(1020.4)}, " ")
	if want := "- 1,020 0 0.0333 12.5 1,020"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestColourOnlyWhenAsked(t *testing.T) {
	if got := New(false).Bad("no"); got != "no" {
		t.Errorf("without colour: %q", got)
	}
	if got := New(true).Bad("no"); !strings.HasPrefix(got, "\x1b[31mno") || Width(got) != 2 {
		t.Errorf("with colour: %q", got)
	}
}
