//go:build unix

package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// sourcesOf returns the text of the module's files with that extension, by path.
func sourcesOf(t *testing.T, extension string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	must(t, filepath.WalkDir(moduleRoot, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "dist", "node_modules", "testdata"}, entry.Name()):
			return fs.SkipDir
		case filepath.Ext(path) != extension:
			return nil
		}
		text, err := os.ReadFile(path)
		texts[path] = string(text)
		return err
	}))
	return texts
}

// anchorsOf names a page's headings as GitHub does.
func anchorsOf(page string) (anchors []string) {
	dropped := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(fencedBlock.ReplaceAllString(page, ""), -1) {
		anchors = append(anchors, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}

func TestEveryRelativeLinkLeadsSomewhere(t *testing.T) {
	t.Parallel()
	pages := sourcesOf(t, ".md")
	relativeLink := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	for path, text := range pages {
		for _, link := range relativeLink.FindAllStringSubmatch(fencedBlock.ReplaceAllString(text, ""), -1) {
			target, anchor := path, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if anchor != "" && !slices.Contains(anchorsOf(pages[target]), anchor) {
				t.Errorf("%s: %s has no heading for #%s", path, target, anchor)
			}
		}
	}
}

func TestTheReadmeLeadsToEveryPage(t *testing.T) {
	t.Parallel()
	pages := sourcesOf(t, ".md")
	for path := range pages {
		if name := strings.TrimPrefix(path, moduleRoot+"/"); strings.HasPrefix(name, "docs/") && !strings.Contains(pages[moduleRoot+"/README.md"], "("+name+")") {
			t.Errorf("README.md has no link to %s", name)
		}
	}
}

func TestTheManualHasEveryEnvironmentVariable(t *testing.T) {
	t.Parallel()
	pages := sourcesOf(t, ".md")
	reference := pages[moduleRoot+"/docs/commands.md"] + pages[moduleRoot+"/docs/protocol.md"]
	variable := regexp.MustCompile(`"(SIMLOAD_[A-Z_]+)`)
	for path, text := range sourcesOf(t, ".go") {
		for _, name := range variable.FindAllStringSubmatch(text, -1) {
			if !strings.HasSuffix(path, "_test.go") && !regexp.MustCompile("`"+name[1]+"(name)?`").MatchString(reference) {
				t.Errorf("%s reads %s, which docs/commands.md does not list", path, name[1])
			}
		}
	}
}
