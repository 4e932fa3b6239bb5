package hclspec_test

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/hashicorp/hcl/v2"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/simload/simload/internal/lang/hclspec"
)

func loadWorkspace(workspace string, from files, inputs ...hclspec.Input) (*hclspec.Config, hcl.Diagnostics) {
	fsys := fstest.MapFS{}
	for name, text := range from {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	cfg, diags := hclspec.Load(fsys, hclspec.Options{Workspace: workspace, Inputs: inputs})
	hclspec.RejectLikelyMistakes(diags)
	return cfg, diags
}

func TestWorkspaceFileRanksBetweenAutoFilesAndFlags(t *testing.T) {
	from := files{
		"main.sim.hcl": `
variable "a" {}
variable "b" {}
variable "c" {}
locals { all = "${simload.workspace} ${var.a} ${var.b} ${var.c}" }`,
		"x.auto.simvars":               "b = \"auto\"\nc = \"auto\"",
		"workspaces/EU-west_1.simvars": "a = \"own\"\nb = \"own\"\nc = \"own\"",
	}
	for workspace, want := range map[string]string{
		"EU-west_1": `{"all":"EU-west_1 own own flag"}`,
		"other":     `{"all":"other env auto flag"}`,
		"":          `{"all":"default env auto flag"}`,
	} {
		cfg, diags := loadWorkspace(workspace, from,
			hclspec.Input{Name: "a", Text: "env", FromEnv: true}, hclspec.Input{Name: "c", Text: "flag"})
		got, err := ctyjson.SimpleJSONValue{Value: cfg.EvalContext().Variables["local"]}.MarshalJSON()
		if len(diags) > 0 || err != nil || string(got) != want {
			t.Errorf("workspace %q gives %s (%v, %v), want %s", workspace, got, diags, err, want)
		}
	}
}

func TestMisnamedWorkspaceFileIsReported(t *testing.T) {
	for name, want := range map[string]hcl.DiagnosticSeverity{
		"workspaces/Prod.simvars":      hcl.DiagError,
		"Workspaces/prod.simvars":      hcl.DiagError,
		"workspaces/prod.SIMVARS":      hcl.DiagError,
		"workspaces/prod.simvar":       hcl.DiagError,
		"workspaces/prod.simvars.txt":  hcl.DiagError,
		"workspaces/prod.auto.simvars": hcl.DiagError,
		"workspaces/prod.tfvars":       hcl.DiagWarning,
	} {
		from := files{"main.sim.hcl": `variable "a" { default = 1 }`, name: "a = 2"}
		_, diags := loadWorkspace("prod", from)
		if len(diags) != 1 || diags[0].Severity != want || !strings.HasPrefix(diags[0].Detail, name+" is not read") {
			t.Errorf("%s gives %v", name, diags)
		}
		if _, diags := loadWorkspace("prod", from, hclspec.Input{File: name}); len(diags) > 0 {
			t.Errorf("%s as a -var-file gives %v", name, diags)
		}
	}
}

func TestUnknownAttributeOfSimload(t *testing.T) {
	_, diags := loadWorkspace("", files{"main.sim.hcl": `locals { a = true ? 1 : simload.workspac }`})
	if len(diags) != 1 || !strings.Contains(diags[0].Detail, `Did you mean "workspace"?`) {
		t.Errorf("got %v", diags)
	}
}
