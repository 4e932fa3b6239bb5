package graph

import (
	"flag"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/simload/simload/internal/lang/hclspec"
)

var update = flag.Bool("update", false, "rewrite the golden files")

type folder struct{ fs.FS }

func (f folder) ReadFile(name string) ([]byte, error)  { return fs.ReadFile(f.FS, name) }
func (f folder) Glob(pattern string) ([]string, error) { return fs.Glob(f.FS, pattern) }

func config(t *testing.T) *hclspec.Config {
	t.Helper()
	cfg, diags := hclspec.Load(folder{os.DirFS("testdata")}, hclspec.Options{})
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	return cfg
}

func TestABehaviorIsDrawnWithThoseItCalls(t *testing.T) {
	g, err := New(config(t), []string{"shop", "behavior.shop"})
	if err != nil {
		t.Fatal(err)
	}
	for file, got := range map[string]string{"testdata/shop.dot": g.DOT(), "testdata/shop.mmd": g.Mermaid()} {
		if *update {
			if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(file); err != nil || got != string(want) {
			t.Errorf("%s: got\n%s\nwant\n%s%v", file, got, want, err)
		}
		if strings.Contains(got, "hunter2") {
			t.Errorf("%s shows a secret", file)
		}
	}
}

func TestWithoutNamesAllAreDrawnOnce(t *testing.T) {
	if g, err := New(config(t), nil); err != nil || strings.Count(g.DOT(), "subgraph") != 3 {
		t.Errorf("got %v, %v", g, err)
	}
}

func TestAnUnknownBehaviorGetsAHint(t *testing.T) {
	if _, err := New(config(t), []string{"shopp"}); err == nil || !strings.Contains(err.Error(), `Did you mean "shop"?`) {
		t.Errorf("got %v", err)
	}
}
