package compile_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/hashicorp/hcl/v2"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/diagnostics"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/testing/compiletest"
	"github.com/simload/simload/internal/testing/fuzztest"
)

var update = flag.Bool("update", false, "rewrite the expected diagnostics in testdata")

// schemas adds, to compiletest's providers, two that have every other kind of field.
func schemas() map[string]*schema.Provider {
	of := func(kind schema.Kind) schema.Type { return schema.Type{Kind: kind} }
	part := schema.Type{Kind: schema.Object, Fields: []schema.Field{
		{Name: "name", Type: of(schema.String), Required: true},
		{Name: "file", Type: of(schema.File)},
		{Name: "retain", Type: of(schema.Bool), Default: "true"},
		{Name: "key", Type: of(schema.String), Sensitive: true},
	}}
	all := compiletest.Schemas()
	all["vault"] = vaultSchema(part)
	all["queue"] = &schema.Provider{Name: "queue", Actions: map[string]schema.Operation{"put": {
		Timings: []string{"ack"},
		Args: []schema.Field{
			{Name: "topic", Type: of(schema.String), Required: true},
			{Name: "count", Type: of(schema.Int)},
			{Name: "share", Type: of(schema.Number)},
			{Name: "ttl", Type: of(schema.Duration)},
			{Name: "data", Type: of(schema.Bytes)},
			{Name: "waits", Type: schema.Type{Kind: schema.List, Elem: new(of(schema.Duration))}},
			{Name: "owner", Type: part},
			{Name: "first", Type: part, Block: true},
			{Name: "part", Type: schema.Type{Kind: schema.List, Elem: &part}, Block: true},
		},
	}}}
	return all
}

func build(files map[string]string) (*program.Program, hcl.Diagnostics) {
	fsys := fstest.MapFS{}
	for name, text := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	cfg, diags := hclspec.Load(fsys, hclspec.Options{AllowUnset: true})
	prog, more := compile.Compile(cfg, schemas())
	return prog, cfg.Locate(diagnostics.Sorted(append(diags, more...)))
}

func mustBuild(t testing.TB, source string) *program.Program {
	t.Helper()
	prog, diags := build(map[string]string{"main.sim.hcl": source, "a.bin": "hi"})
	if len(diags) > 0 {
		t.Fatal(render(diags))
	}
	return prog
}

func render(diags hcl.Diagnostics) string {
	var out strings.Builder
	for _, d := range diags {
		if d.Subject != nil {
			fmt.Fprintf(&out, "%s:%d: ", d.Subject.Filename, d.Subject.Start.Line)
		}
		if d.Severity == hcl.DiagWarning {
			out.WriteString("warning: ")
		}
		fmt.Fprintf(&out, "%s: %s\n", d.Summary, strings.ReplaceAll(d.Detail, "\n\n", " "))
	}
	return out.String()
}

// archives returns the cases in testdata. The last file of each holds all the diagnostics that the others must give.
func archives(t testing.TB) map[string]*txtar.Archive {
	t.Helper()
	names, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(names) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	all := map[string]*txtar.Archive{}
	for _, name := range names {
		if all[name], err = txtar.ParseFile(name); err != nil {
			t.Fatal(err)
		}
	}
	return all
}

func filesOf(a *txtar.Archive) map[string]string {
	files := map[string]string{}
	for _, f := range a.Files {
		files[f.Name] = string(f.Data)
	}
	return files
}

func TestDiagnostics(t *testing.T) {
	for name, archive := range archives(t) {
		t.Run(filepath.Base(name), func(t *testing.T) {
			_, diags := build(filesOf(archive))
			got, want := render(diags), &archive.Files[len(archive.Files)-1]
			if *update {
				want.Data = []byte(got)
				if err := os.WriteFile(name, txtar.Format(archive), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if got != string(want.Data) {
				t.Errorf("got:\n%s\nwant:\n%s", got, want.Data)
			}
		})
	}
}

// FuzzCompile holds that no text panics, and that every problem has a place.
func FuzzCompile(f *testing.F) {
	var corpus []string
	for _, archive := range archives(f) {
		corpus = append(corpus, filesOf(archive)["main.sim.hcl"])
	}
	slices.Sort(corpus)
	fuzztest.Run(f, 1500, corpus, func(t *testing.T, source string) {
		_, diags := build(map[string]string{"main.sim.hcl": source})
		for _, d := range diags {
			if d.Subject == nil && !strings.Contains(d.Detail, "main.sim.hcl") {
				t.Errorf("no place: %s", d)
			}
		}
	})
}

// FuzzModules holds that no text in a module, or in the file that calls it, panics.
func FuzzModules(f *testing.F) {
	const separator = "\n#\n"
	around := filesOf(archives(f)["testdata/module_blocks.txtar"])
	calls := filesOf(archives(f)["testdata/module_calls.txtar"])
	corpus := []string{
		around["main.sim.hcl"] + separator + around["shop/main.sim.hcl"],
		calls["main.sim.hcl"] + separator + calls["shop/main.sim.hcl"],
		`module "shop" { source = "./shop" }` + separator + filesOf(archives(f)["testdata/dynamic.txtar"])["main.sim.hcl"],
	}
	fuzztest.Run(f, 400, corpus, func(t *testing.T, text string) {
		files := maps.Clone(around)
		files["main.sim.hcl"], files["shop/main.sim.hcl"], _ = strings.Cut(text, separator)
		_, diags := build(files)
		for _, d := range diags {
			if d.Subject != nil && files[d.Subject.Filename] == "" {
				t.Errorf("in no file: %s", d)
			}
		}
	})
}
