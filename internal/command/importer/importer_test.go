package importer_test

import (
	"bytes"
	"context"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/providers/http"
)

// realProvider validates arguments, as it does for `simload validate`. It exits with the test process.
var realProvider = sync.OnceValues(func() (*host.Process, error) {
	return host.Start(context.Background(), host.Options{Name: "http"})
})

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == host.ServeCommand {
		http.Serve("dev")
	}
	m.Run()
}

// wantValid requires formatted HCL that validates with no variables set, and only sends to loopback.
func wantValid(t *testing.T, result importer.Result) {
	t.Helper()
	source := result.HCL
	folder := fstest.MapFS{"main.sim.hcl": {Data: source}}
	for _, f := range result.Files {
		folder[f.Name] = &fstest.MapFile{Data: f.Content}
	}
	provider, err := realProvider()
	if err != nil {
		t.Fatal(err)
	}
	cfg, diags := hclspec.Load(folder, hclspec.Options{AllowUnset: true})
	compiled, more := compile.Compile(cfg, map[string]*schema.Provider{"http": provider.Schema()})
	diags = diags.Extend(more)
	for _, c := range compiled.Validations {
		report, err := provider.Validate(t.Context(), c.Block)
		if err != nil {
			t.Fatal(err)
		}
		diags = diags.Extend(c.Args.Diagnostics(report))
		for _, target := range report.Targets {
			if !strings.Contains(target, "127.0.0.1:8080") {
				t.Errorf("it sends to %s", target)
			}
		}
	}
	if len(diags) > 0 {
		t.Fatalf("%v\n%s", diags, source)
	}
	if !bytes.Equal(hclwrite.Format(source), source) {
		t.Fatalf("not formatted:\n%s", source)
	}
}

// wantText searches a result's HCL and notes, with whitespace collapsed. A want that starts with "!" must be absent.
func wantText(t *testing.T, result importer.Result, wants ...string) {
	t.Helper()
	wantValid(t, result)
	all := strings.Join(strings.Fields(string(result.HCL)+strings.Join(result.Notes, "\n")), " ")
	for _, want := range wants {
		if text, absent := strings.CutPrefix(want, "!"); strings.Contains(all, text) == absent {
			t.Errorf("want %s", want)
		}
	}
	if t.Failed() {
		t.Logf("%s\n%s", result.HCL, strings.Join(result.Notes, "\n"))
	}
}
