//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// fencedBlock finds a language, a file name if the fence has title="NAME", and the text.
var fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)(?: title=\"(.+?)\")?\n(.*?)^```$")

func (w *workspace) wantValidAndFormatted() {
	w.t.Helper()
	c := w.run(exitOK, "validate", "-json")
	if decode[struct {
		Warnings int `json:"warning_count"`
	}](c).Warnings > 0 {
		w.t.Errorf("want no warnings: %s", c)
	}
	w.run(exitOK, "fmt", "-check", "-diff", "-recursive")
}

// Each hcl block without a title is a whole configuration. The blocks with a
// title on the same page are the files that it may read.
func TestEveryExampleInTheManualIsValid(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob(moduleRoot + "/docs/*.md")
	must(t, err)
	checked := 0
	for _, page := range append(pages, moduleRoot+"/README.md") {
		text, err := os.ReadFile(page)
		must(t, err)
		examples, files := blocksOf(string(text))
		equal(t, page+": hcl blocks recognised", len(examples), strings.Count(string(text), "```hcl")-strings.Count(string(text), "```hcl title="))
		for i, example := range examples {
			checked++
			t.Run(fmt.Sprintf("%s/%d", filepath.Base(page), i+1), func(t *testing.T) {
				w := newEmptyWorkspace(t)
				for name, content := range files {
					w.write(name, content)
				}
				w.write("example.sim.hcl", example)
				w.wantValidAndFormatted()
			})
		}
	}
	if checked == 0 {
		t.Error("found no examples")
	}
}

func blocksOf(page string) (examples []string, files map[string]string) {
	files = map[string]string{}
	for _, block := range fencedBlock.FindAllStringSubmatch(page, -1) {
		switch language, name, text := block[1], block[2], block[3]; {
		case name != "":
			files[name] = text
		case language == "hcl":
			examples = append(examples, text)
		}
	}
	return examples, files
}
