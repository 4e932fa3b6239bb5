package hclspec_test

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/simload/simload/internal/lang/hclspec"
)

// rejection returns what a command says of a variables file and some environment variables, or "".
func rejection(t *testing.T, values string, envNames ...string) string {
	t.Helper()
	_, diags := hclspec.Load(fstest.MapFS{
		"site.auto.simvars": {Data: []byte(values)},
		"main.sim.hcl": {Data: []byte(`
variable "base_url" { default = "production" }
variable "port" { default = 1 }
variable "sites" {
  type    = map(list(object({ name = string, host = optional(string, "production") })))
  default = {}
}`)},
	}, hclspec.Options{EnvNames: envNames})
	if diags.HasErrors() {
		t.Fatalf("stored sources would not load: %v", diags)
	}
	hclspec.RejectLikelyMistakes(diags)
	if !diags.HasErrors() {
		return ""
	}
	return diags.Error()
}

func TestAnEnvironmentVariableThatMissesItsVariableIsRefused(t *testing.T) {
	for name, meant := range map[string]string{
		"SIMLOAD_VAR_BASE_URL": "base_url", "SIMLOAD_VAR_baseurl": "base_url", "SIMLOAD_VAR_base_ulr": "base_url",
		"SIMLOAD_VAR_url": "base_url", "simload_var_base_url": "base_url", "SIMLOAD_VARS_port": "port",
		"SIMLOAD_VAR_prot": "port",
		"SIMLOAD_VAR_port": "", "SIMLOAD_VAR_host": "", "SIMLOAD_VAR_login_url": "", "SIMLOAD_VAR_": "", "PORT": "",
	} {
		got := rejection(t, "", name)
		if meant == "" && got != "" ||
			meant != "" && !strings.Contains(got, name+", which sets no variable, and nothing sets var."+meant) {
			t.Errorf("%s: got %q", name, got)
		}
	}
	if got := rejection(t, "port = 2", "SIMLOAD_VAR_PORT"); got != "" {
		t.Errorf("a variable that has a value falls back to nothing, but got %q", got)
	}
}

func TestANameInAVariablesFileThatSetsNothingIsRefused(t *testing.T) {
	for values, want := range map[string]string{
		`address = "staging"`: `line 1 sets "address"`,
		`sites = { eu = [{ name = "a", hots = "staging" }] }`: `sets "hots", which the type of var.sites does ` +
			`not have, and leaves out host`,
		`sites = { eu = [{ name = "a" }] }`:                             "",
		`sites = { eu = [{ name = "a", host = "staging", note = 1 }] }`: "",
	} {
		if got := rejection(t, values); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q", values, got)
		}
	}
}
