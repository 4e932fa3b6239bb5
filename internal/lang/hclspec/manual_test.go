package hclspec

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/simload/simload/internal/base/syntax"
)

// codeWord finds a name in backquotes, and whether it is bold.
var codeWord = regexp.MustCompile("(\\*\\*)?`([\\w.]+)[`(]")

func manualPage(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// indexRow is what docs/blocks.md says of one block.
type indexRow struct {
	page               string
	required, optional []string
}

func readIndex(t *testing.T) map[string]indexRow {
	t.Helper()
	rows := map[string]indexRow{}
	// The cells are the blocks, with a link to their page; the labels; and the arguments.
	for _, cells := range regexp.MustCompile(`(?m)^\| (\[[^|]+?\]\((.+?\.md)[^|]*)\|[^|\n]*\|(.*)\|$`).
		FindAllStringSubmatch(manualPage(t, "blocks.md"), -1) {
		row := indexRow{page: cells[2]}
		for _, word := range codeWord.FindAllStringSubmatch(cells[3], -1) {
			if bold := word[1] != ""; bold {
				row.required = append(row.required, word[2])
			} else {
				row.optional = append(row.optional, word[2])
			}
		}
		for _, path := range codeWord.FindAllStringSubmatch(cells[1], -1) {
			rows[path[2]] = row
		}
	}
	return rows
}

// addShapes adds every block below s, by a path such as client.background.
func addShapes(all map[string]*shape, prefix string, s *shape) {
	for name, inner := range s.blocks {
		if inner.kinds != nil {
			addShapes(all, prefix+name+".", &shape{blocks: inner.kinds})
			continue
		}
		all[prefix+name] = inner
		addShapes(all, prefix+name+".", inner)
	}
}

func sorted(names []string) []string { return slices.Sorted(slices.Values(names)) }

func TestTheManualIndexesEveryBlockAndArgument(t *testing.T) {
	shapes, rows := map[string]*shape{}, readIndex(t)
	addShapes(shapes, "", topLevel)
	addShapes(shapes, "", testFile)
	if got, want := slices.Sorted(maps.Keys(rows)), slices.Sorted(maps.Keys(shapes)); !slices.Equal(got, want) {
		t.Fatalf("docs/blocks.md lists\n%v\nand the grammar has\n%v", got, want)
	}
	for path, s := range shapes {
		row := rows[path]
		if !s.allowsOthers && (!slices.Equal(sorted(row.required), sorted(s.required)) ||
			!slices.Equal(sorted(row.optional), sorted(s.optional))) {
			t.Errorf("docs/blocks.md gives %s %v and optionally %v, want %v and %v", path, row.required, row.optional,
				s.required, s.optional)
		}
		page := manualPage(t, row.page)
		for _, name := range slices.Concat(row.required, row.optional) {
			// for_each is the same on every block, and has a section of its own.
			if name != "for_each" && !regexp.MustCompile("`"+name+"[` ]|\\b"+name+" +=").MatchString(page) {
				t.Errorf("docs/%s says nothing of %s in %s", row.page, name, path)
			}
		}
	}
}

func TestFileFunctionsAreTheDeclaredOnes(t *testing.T) {
	if names := slices.Sorted(maps.Keys(new(Config).fileFunctions())); !slices.Equal(names, syntax.FileFunctions) {
		t.Errorf("fileFunctions has %v, but syntax.FileFunctions lists %v", names, syntax.FileFunctions)
	}
}

func TestTheManualListsEveryFunction(t *testing.T) {
	page := manualPage(t, "functions.md")
	names := slices.Concat(syntax.RuntimeFunctions, slices.Collect(maps.Keys(Functions())),
		slices.Collect(maps.Keys(new(Config).fileFunctions())))
	for _, name := range names {
		if !strings.Contains(page, "`"+name+"`") && !strings.Contains(page, "`"+name+"(") {
			t.Errorf("docs/functions.md does not list %s", name)
		}
	}
}
