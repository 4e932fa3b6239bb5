package hclspec_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/simload/simload/internal/lang/hclspec"
)

func requiring(entries string) *fstest.MapFile {
	return &fstest.MapFile{Data: []byte("simload {\nrequired_providers {\n" + entries + "\n}\n}\n")}
}

func TestRequiredProviders(t *testing.T) {
	const shared = `bank = { source = "example.com/bank/v2/cmd/simload-provider-bank", version = "v2.0.1-rc.1" }`
	cfg, diags := hclspec.Load(fstest.MapFS{
		"a.sim.hcl": requiring(shared + "\n" + `my-queue = { path = "/opt/queue", mtls = false }`),
		"b.sim.hcl": {Data: []byte("simload { include = [\"team\"] }\npool \"p\" {\nitems = []\nkey = \"id\"\n" +
			"check \"c\" { uses = \"bank_has_credit\" }\n}")},
		"team/a.sim.hcl": requiring(shared + "\n" + `cars = { path = "bin/cars" }`),
	}, hclspec.Options{})
	if len(diags) > 0 {
		t.Fatal(diags)
	}
	var got []string
	for _, p := range cfg.RequiredProviders() {
		got = append(got, fmt.Sprintf("%s|%s|%s|%s|%t|%s:%d", p.Name, p.Path, p.Source, p.Version, p.MTLS, p.Range.Filename,
			p.Range.Start.Line))
	}
	want := []string{
		"bank||example.com/bank/v2/cmd/simload-provider-bank|v2.0.1-rc.1|true|a.sim.hcl:3",
		"cars|team/bin/cars|||true|team/a.sim.hcl:4",
		"my-queue|/opt/queue|||false|a.sim.hcl:4",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if types := cfg.ProviderTypes(); !slices.Equal(types, []string{"bank"}) {
		t.Errorf("types = %q, want only the one that a check uses", types)
	}
}

func TestRequiredProvidersRefused(t *testing.T) {
	for entry, want := range map[string]string{
		`a = "bin/a"`:                              "written out",
		`a { path = "x" }`:                         "equals sign",
		`a = {}`:                                   "needs a path",
		`a = { pth = "x" }`:                        `Did you mean "path"?`,
		`a = { path = "x", path = "y" }`:           "given twice",
		`a = { path = "" }`:                        "not empty",
		`a = { path = var.x }`:                     "before variables",
		`a = { path = "x", mtls = "no" }`:          "true or false",
		`a = { path = "x", source = "a.b/c" }`:     "not from both",
		`a = { path = "x", version = "v1" }`:       "not from both",
		`a = { source = "a.b/c" }`:                 "needs a version",
		`a = { source = "-x", version = "v1" }`:    "import path",
		`a = { source = "./x", version = "v1" }`:   "import path",
		`a = { source = "a/...", version = "v1" }`: "import path",
		`a = { source = "a@v1", version = "v1" }`:  "import path",
		`a = { source = "a", version = "-x" }`:     "module's version",
		`sql = { path = "x" }`:                     "built into simload",
		`simload = { path = "x" }`:                 "built into simload",
		`my_bank = { path = "x" }`:                 "cannot name a provider",
		`b = { path = "other" }`:                   "in another way at a.sim.hcl line 3",
	} {
		cfg, diags := hclspec.Load(fstest.MapFS{"a.sim.hcl": requiring(`b = { path = "b" }`), "b.sim.hcl": requiring(entry)},
			hclspec.Options{BuiltInProviders: []string{"sql"}})
		if len(diags) != 1 || !strings.Contains(diags[0].Detail, want) || diags[0].Subject.Start.Line != 3 ||
			len(cfg.RequiredProviders()) != 1 {
			t.Errorf("%s: got %v and %v, want %q at line 3", entry, diags, cfg.RequiredProviders(), want)
		}
	}
}
