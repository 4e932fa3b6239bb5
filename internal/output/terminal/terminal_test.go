package terminal

import (
	"slices"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/termfmt"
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
	got := written(excerpt(d, maskedFiles(hcl.Diagnostics{&d}, files)))
	if strings.Contains(got, "hunter2") || !strings.Contains(got, "nats://***") {
		t.Errorf("got %.200s", got)
	}
}

func TestAFrameStaysOnTheScreenAndErasesWhatHasWrapped(t *testing.T) {
	var d Display
	frame := d.frame(slices.Repeat([]string{strings.Repeat("東京", 40)}, 12), 80, 10)
	if strings.Count(frame, "\n") != 9 || !strings.HasSuffix(frame, "and 4 more\n") {
		t.Errorf("12 lines in 10 rows:\n%s", frame)
	}
	// Eight full lines take two rows each now, and the last still one.
	if frame := d.frame(nil, 40, 30); !strings.HasPrefix(frame, "\r"+ansi.CursorUp(17)) {
		t.Errorf("after narrowing, got %q", frame)
	}
}

func TestANoticeIsWrappedUnlessItHasALink(t *testing.T) {
	for _, line := range wrapNotice(strings.Repeat("the target answered 500 ", 9), MaxWidth) {
		if termfmt.Width(line) > MaxWidth || strings.Contains(line, "\x1b") {
			t.Errorf("the line %q takes %d columns, or has an escape", line, termfmt.Width(line))
		}
	}
	link := "Dashboard: http://load-runner-17.example:38913/?token=" + strings.Repeat("A", 40)
	if wrapNotice(link, MaxWidth)[0] != link {
		t.Error("a link was broken")
	}
}
