//go:build unix

package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// fencedBlock matches a Markdown code block. It captures the language, the NAME of any title="NAME", and the text.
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
		examples, files := parseBlocks(string(text))
		equal(t, page+": hcl blocks recognised", len(examples),
			strings.Count(string(text), "```hcl")-strings.Count(string(text), "```hcl title="))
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

func parseBlocks(page string) (examples []string, files map[string]string) {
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

// readModuleFiles returns the text of the module's files with that extension, by path.
func readModuleFiles(t *testing.T, extension string) map[string]string {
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
	headings := regexp.MustCompile(`(?m)^#+ (.*)`)
	for _, heading := range headings.FindAllStringSubmatch(fencedBlock.ReplaceAllString(page, ""), -1) {
		anchors = append(anchors, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}

func TestEveryRelativeLinkLeadsSomewhere(t *testing.T) {
	t.Parallel()
	pages := readModuleFiles(t, ".md")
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
	pages := readModuleFiles(t, ".md")
	for path := range pages {
		name := strings.TrimPrefix(path, moduleRoot+"/")
		if strings.HasPrefix(name, "docs/") && !strings.Contains(pages[moduleRoot+"/README.md"], "("+name+")") {
			t.Errorf("README.md has no link to %s", name)
		}
	}
}

func TestTheManualHasEveryEnvironmentVariable(t *testing.T) {
	t.Parallel()
	pages := readModuleFiles(t, ".md")
	reference := pages[moduleRoot+"/docs/commands.md"] + pages[moduleRoot+"/docs/protocol.md"]
	variable := regexp.MustCompile(`"(SIMLOAD_[A-Z_]+)`)
	for path, text := range readModuleFiles(t, ".go") {
		for _, name := range variable.FindAllStringSubmatch(text, -1) {
			if !strings.HasSuffix(path, "_test.go") && !regexp.MustCompile("`"+name[1]+"(name)?`").MatchString(reference) {
				t.Errorf("%s reads %s, which docs/commands.md does not list", path, name[1])
			}
		}
	}
}

// titledBlocks returns the blocks with a title on a page of the module.
func titledBlocks(t *testing.T, page string) map[string]string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(moduleRoot, page))
	must(t, err)
	_, files := parseBlocks(string(text))
	return files
}

// manualsBank is the service that the manual's provider talks to. Its accounts start empty.
type manualsBank struct {
	mu                            sync.Mutex
	balances                      map[string]int
	payments, overdrafts, refills int
}

func (b *manualsBank) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	user := r.FormValue("user")
	amount, _ := strconv.Atoi(r.FormValue("amount"))
	switch r.Method + " " + r.URL.Path {
	case "POST /pay":
		b.payments++
		b.balances[user] -= amount
		if b.balances[user] < 0 {
			b.overdrafts++
		}
	case "PUT /balance":
		b.refills++
		b.balances[user] = amount
	case "GET /balance":
	default:
		w.WriteHeader(http.StatusNotFound)
	}
	fmt.Fprintf(w, `{"balance": %d}`, b.balances[user])
}

func TestTheManualsProviderRunsFromAModuleOfItsOwn(t *testing.T) {
	t.Parallel()
	files := titledBlocks(t, "docs/write-a-provider.md")
	if lines := strings.Count(files["main.go"], "\n"); lines == 0 || lines > 60 {
		t.Errorf("the program has %d lines, want at most 60", lines)
	}
	bank := &manualsBank{balances: map[string]int{}}
	serverURL := startServer(t, bank)

	parent := t.TempDir()
	checkout, err := filepath.Abs(moduleRoot)
	must(t, err)
	must(t, os.Symlink(checkout, filepath.Join(parent, "simload")))
	w := newWorkspaceWith(t, usualBinary, filepath.Join(parent, "bank"))
	w.empty()
	for name, content := range files {
		w.write(name, content)
	}
	install := exec.Command("sh", "-e", "install.sh")
	install.Dir = w.dir
	// The checkout's own build has verified these modules, so the checksum database need not be reached.
	install.Env = slices.Concat([]string{"GOSUMDB=off"}, os.Environ(), w.onPath().env)
	mustRun(t, install)
	w.wantValidAndFormatted()

	url := "-var=url=" + serverURL
	w.run(exitOK, "plan", url).prints(strings.TrimPrefix(serverURL, "http://"))
	w.apply(exitOK, url)
	w.awaitQuiet()
	equal(t, "the report's payments", w.report().Metrics.Action["buy"].OK, 300)
	w.wantPool("users", poolCounts{Free: 100})
	w.run(exitOK, "pool", "status").prints("check.credit: 200")

	bank.mu.Lock()
	defer bank.mu.Unlock()
	equal(t, "the bank's payments", bank.payments, 300)
	equal(t, "overdrafts", bank.overdrafts, 0)
	equal(t, "refills: one for each account, and one after each lease", bank.refills, 100+100)
}
