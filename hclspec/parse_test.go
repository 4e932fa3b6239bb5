package hclspec

import "testing"

func TestACommentEndsAtAnyLineEnd(t *testing.T) {
	for _, end := range []string{"\n", "\r\n", "\r"} {
		file, diags := Parse("a.simvars", []byte("# rates"+end+"n = 12"+end))
		if diags.HasErrors() {
			t.Fatal(diags)
		}
		if attributes, _ := file.Body.JustAttributes(); attributes["n"] == nil {
			t.Errorf("with %q, n is lost", end)
		}
	}
}
