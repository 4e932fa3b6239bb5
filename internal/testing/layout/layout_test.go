package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const (
	module = "github.com/simload/simload/"
	root   = "../../.."
)

// layers lists the module from the ground up. A package imports from its own layer and earlier ones.
// A path that ends in "/..." takes in everything below it.
var layers = [][]string{
	{"internal/base/..."},
	{"internal/plugin/call", "internal/plugin/wire", "plugins/..."},
	{"providers/..."},
	{"internal/state", "internal/metrics/..."},
	{"internal/lang/..."},
	{"internal/planner/..."},
	{"internal/plugin/..."},
	{"internal/load/..."},
	{"internal/fault/..."},
	{"internal/output/..."},
	{"internal/cluster/..."},
	{"internal/analysis/..."},
	{"internal/server/..."},
	{"internal/agent/..."},
	{"internal/command/..."},
	{"cmd/simload"},
	{"examples/..."},
	// Being last, the code for tests and benchmarks is out of the product's reach.
	{"internal/testing/..."},
}

// pure lists the packages that do no I/O, read no clock, start no goroutine and use no global randomness.
// impure lists the exceptions within those groups.
var (
	pure = []string{
		"internal/base/...", "internal/plugin/call", "internal/state", "internal/metrics/...",
		"internal/lang/...", "internal/planner/...", "internal/load/...", "internal/fault/...", "internal/output/...",
		"internal/cluster/...", "internal/analysis/...", "internal/command/importer/...",
	}
	impure = []string{
		"internal/base/gctune", "internal/load/runner", "internal/fault/proxyctl", "internal/output/webhook",
		"internal/output/prometheus", "internal/output/terminal/...", "internal/cluster/store/...",
		"internal/cluster/keyring", "internal/output/otlp",
	}
)

func isPure(pkg string) bool { return matches(pkg, pure...) && !matches(pkg, impure...) }

// impureImports do I/O. net/url and net/netip only parse, and so are not here.
var impureImports = []string{
	"os/...", "net", "net/http/...", "net/rpc/...", "net/smtp", "syscall/...", "golang.org/x/sys/...",
	"io/ioutil", "log/...", "crypto/rand", "crypto/tls", "database/...",
}

var impureNames = map[string][]string{
	"time": {"Now", "Since", "Until", "Sleep", "After", "AfterFunc", "Tick", "NewTimer", "NewTicker", "Local",
		"LoadLocation"},
	"context":       {"WithTimeout", "WithTimeoutCause", "WithDeadline", "WithDeadlineCause", "AfterFunc"},
	"fmt":           {"Print", "Printf", "Println", "Scan", "Scanf", "Scanln"},
	"path/filepath": {"Abs", "EvalSymlinks", "Glob", "Walk", "WalkDir"},
}

// seededNames are all of math/rand that leaves its global source alone.
var seededNames = []string{
	"New", "NewSource", "NewPCG", "NewChaCha8", "NewZipf", "Rand", "Source", "PCG", "ChaCha8", "Zipf",
}

func matches(pkg string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		base, below := strings.CutSuffix(pattern, "/...")
		return pkg == base || below && strings.HasPrefix(pkg, base+"/")
	})
}

// layerOf is -1 for a package that is in no layer.
func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(paths []string) bool { return matches(pkg, paths...) })
}

type source struct {
	name, pkg string
	syntax    *ast.File
	imports   map[string]string // path to local name
}

func parse(t *testing.T, name string, text any) source {
	t.Helper()
	syntax, err := parser.ParseFile(token.NewFileSet(), filepath.Join(root, name), text, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	s := source{name: name, pkg: path.Dir(name), syntax: syntax, imports: map[string]string{}}
	for _, spec := range syntax.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		s.imports[imported] = path.Base(strings.TrimSuffix(imported, "/v2"))
		if spec.Name != nil {
			s.imports[imported] = spec.Name.Name
		}
	}
	return s
}

// sources parses every file but tests, whatever system it is built for.
func sources(t *testing.T) (all []source) {
	t.Helper()
	err := filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || file == root {
			return err
		}
		base := entry.Name()
		if entry.IsDir() && (base == "testdata" || base[0] == '.' || base[0] == '_') {
			return fs.SkipDir
		}
		if strings.HasSuffix(base, ".go") && !strings.HasSuffix(base, "_test.go") {
			all = append(all, parse(t, strings.TrimPrefix(filepath.ToSlash(file), root+"/"), nil))
		}
		return nil
	})
	if err != nil || len(all) == 0 {
		t.Fatalf("found %d files: %v", len(all), err)
	}
	return all
}

func (s source) faults() []string {
	own := layerOf(s.pkg)
	if own < 0 {
		return []string{"is in a package that has no layer in internal/testing/layout"}
	}
	var faults []string
	for imported := range s.imports {
		if fault := s.importFault(own, imported); fault != "" {
			faults = append(faults, "imports "+imported+": "+fault)
		}
	}
	if isPure(s.pkg) {
		faults = append(faults, s.impurities()...)
	}
	return faults
}

func (s source) importFault(own int, imported string) string {
	pkg, ours := strings.CutPrefix(imported, module)
	switch {
	case !ours && isPure(s.pkg) && matches(imported, impureImports...):
		return "a pure package does no I/O"
	case !ours:
		return ""
	case layerOf(pkg) > own:
		return "that is a later layer"
	case isPure(s.pkg) && !isPure(pkg):
		return "a pure package builds on pure ones"
	case strings.HasPrefix(s.pkg, "providers/") &&
		!matches(pkg, "plugins/sdk/...", "providers/internal/...", "providers/"+strings.Split(s.pkg, "/")[1]+"/..."):
		return "a provider is written on the SDK alone"
	}
	return ""
}

func (s source) impurities() (found []string) {
	ast.Inspect(s.syntax, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.GoStmt:
			found = append(found, "starts a goroutine in a pure package")
		case *ast.SelectorExpr:
			if from, ok := node.X.(*ast.Ident); ok && s.impure(from.Name, node.Sel.Name) {
				found = append(found, "uses "+from.Name+"."+node.Sel.Name+" in a pure package")
			}
		}
		return true
	})
	return found
}

func (s source) impure(qualifier, name string) bool {
	// This file embeds the zone data, so a name resolves on any machine.
	if s.name == "internal/base/tz/tz.go" && name == "LoadLocation" {
		return false
	}
	for imported, local := range s.imports {
		if local == qualifier {
			return slices.Contains(impureNames[imported], name) ||
				matches(imported, "math/rand/...") && !slices.Contains(seededNames, name)
		}
	}
	return false
}

func TestPackagesKeepToTheirLayers(t *testing.T) {
	for _, s := range sources(t) {
		for _, fault := range s.faults() {
			t.Errorf("%s %s", s.name, fault)
		}
	}
}

func TestEachRuleCatchesABreach(t *testing.T) {
	for _, breach := range []struct{ pkg, code, want string }{
		{"internal/unlisted", ``, "no layer"},
		{"internal/base/value", `import "` + module + `internal/lang/expr"`, "later layer"},
		{"internal/load/engine", `import "` + module + `plugins/sdk"`, "builds on pure"},
		{"providers/http", `import "` + module + `internal/base/value"`, "SDK alone"},
		{"internal/planner", `import "os/exec"`, "no I/O"},
		{"internal/planner", `import clock "time"; var f = clock.Now`, "clock.Now"},
		{"internal/planner", `import "math/rand/v2"; var n = rand.IntN(2)`, "rand.IntN"},
		{"internal/lang/traffic", `import "time"; var f = time.LoadLocation`, "time.LoadLocation"},
		{"internal/planner", `func f() { go f() }`, "goroutine"},
	} {
		got := parse(t, breach.pkg+"/x.go", "package x\n"+breach.code).faults()
		if len(got) != 1 || !strings.Contains(got[0], breach.want) {
			t.Errorf("%s with `%s`: got %q, want one fault about %q", breach.pkg, breach.code, got, breach.want)
		}
	}
}

// Whatever the SDK depends on, every provider's author has to build.
func TestProvidersDoNotDependOnTheLanguageOrTheStore(t *testing.T) {
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./plugins/...", "./providers/...")
	list.Dir = root
	var stderr strings.Builder
	list.Stderr = &stderr
	out, err := list.Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list: %v\n%s", err, &stderr)
	}
	for line := range strings.Lines(string(out)) {
		packages := strings.Fields(line)
		for _, dependency := range packages[1:] {
			if matches(dependency, "github.com/zclconf/...", "github.com/hashicorp/hcl/...", "github.com/nats-io/...") {
				t.Errorf("%s depends on %s", packages[0], dependency)
			}
		}
	}
}
