package main

import (
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// lastArgument returns a problem with the argument url of a file's last block.
func lastArgument(t *testing.T, source string) (hcl.Diagnostic, map[string]*hcl.File) {
	file, diags := hclsyntax.ParseConfig([]byte(source), "f", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	blocks := file.Body.(*hclsyntax.Body).Blocks
	at := blocks[len(blocks)-1].Body.Attributes["url"].Expr.Range()
	return hcl.Diagnostic{Severity: hcl.DiagError, Summary: "Bad", Subject: &at}, map[string]*hcl.File{"f": file}
}

func written(d hcl.Diagnostic, files map[string]*hcl.File) string {
	var b strings.Builder
	_ = hcl.NewDiagnosticTextWriter(&b, files, 0, true).WriteDiagnostic(&d) // a builder takes all
	return b.String()
}

func TestAnExcerptPrintsAsItsFileWouldButHoldsOnlyItsLines(t *testing.T) {
	d, files := lastArgument(t, "# é\n\nfirst {}\nlast \"one\" {\n  url = [\n    1]\n}\n")
	cut, cutFiles := excerpt(d, maskedFiles(hcl.Diagnostics{&d}, files))
	if got, want := written(cut, cutFiles), written(d, files); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	if got := string(cutFiles["f"].Bytes); got != "\n\n\n\n  url = [\n    1]\n" {
		t.Errorf("the writer is given %q", got)
	}
}

func TestAPasswordIsMaskedWhereItsLineIsCut(t *testing.T) {
	d, files := lastArgument(t, "backend {\n  url = \"nats://"+strings.Repeat("hunter2", maxSnippetBytes)+"@host\"\n}\n")
	if got := written(excerpt(d, maskedFiles(hcl.Diagnostics{&d}, files))); strings.Contains(got, "hunter2") || !strings.Contains(got, "nats://***") {
		t.Errorf("got %.200s", got)
	}
}
