package suggest

import "testing"

func TestHint(t *testing.T) {
	known := []string{"ride", "token", "rider"}
	for name, want := range map[string]string{
		"rid":      ` Did you mean "ride"?`,
		"TOKEN":    ` Did you mean "token"?`,
		"position": " The choices are: ride, rider, token.",
	} {
		if got := Hint(name, known); got != want {
			t.Errorf("Hint(%q) = %q, want %q", name, got, want)
		}
	}
	if got := Hint("x", nil); got != "" {
		t.Errorf("with nothing known: %q", got)
	}
}
