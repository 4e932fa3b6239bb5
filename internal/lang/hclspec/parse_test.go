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

func TestSpacesAfterAHeredocsMarkerAreNamed(t *testing.T) {
	_, diags := Parse("main.sim.hcl", []byte("locals {\n  a = <<-EOT \r\n    two words\n  EOT\n}\n"))
	if len(diags) != 1 || diags[0].Summary != "Invalid heredoc" || diags[0].Subject.Start.Line != 2 {
		t.Errorf("got %v", diags.Errs())
	}
}
