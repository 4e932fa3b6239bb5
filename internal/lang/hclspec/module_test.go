package hclspec_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/simload/simload/internal/lang/hclspec"
)

func mustLoadModules(t *testing.T, from files, inputs ...hclspec.Input) *hclspec.Config {
	t.Helper()
	cfg, diags := loadWorkspace("staging", from, inputs...)
	if len(diags) > 0 {
		t.Fatal(cfg.Locate(diags).Errs())
	}
	return cfg
}

func TestValuesPassThroughModules(t *testing.T) {
	cfg := mustLoadModules(t, files{
		"main.sim.hcl": `
variable "text" { default = "root" }
module "a" {
  source = "./pair"
  left   = "1"
  right  = module.b.left
}
module "b" {
  source = "./pair"
  left   = module.a.left
}
module "each" {
  source   = "./outer"
  for_each = { x = module.a.right, y = 2 }
  text     = "${each.key}${each.value}"
}
module "none" {
  source   = "./outer"
  for_each = {}
  text     = ""
}
locals {
  whole    = module.b
  by_key   = { for key, m in module.each : key => m.text }
  optional = try(module.none["on"].text, "off")
  shadowed = [for module in [{ a = 5 }] : module.a]
}`,
		"pair/main.sim.hcl": `
variable "left" { type = number }
variable "right" { default = "unset" }
output "left" { value = var.left }
output "right" { value = var.right }`,
		"outer/main.sim.hcl": `
variable "text" {}
locals { text = "${var.text} ${simload.workspace} ${file("data.txt")}" }
module "inner" {
  source = "../pair"
  left   = 0
  right  = [for var in [local.text] : var][0]
}
output "text" { value = module.inner.right }`,
		"outer/data.txt": "data",
	}, hclspec.Input{Name: "left", Text: "9", FromEnv: true})
	got, err := ctyjson.SimpleJSONValue{Value: cfg.EvalContext().Variables["local"]}.MarshalJSON()
	want := `{"by_key":{"x":"x1 staging data","y":"y2 staging data"},"optional":"off","shadowed":[5],` +
		`"whole":{"left":1,"right":"unset"}}`
	if err != nil || string(got) != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}

func TestBlocksOfModulesGetFullNames(t *testing.T) {
	cfg := mustLoadModules(t, files{
		"main.sim.hcl": `
module "shop" {
  source   = "./shop"
  for_each = toset(["e u"])
}
action "http_request" "login" {}`,
		"shop/main.sim.hcl":     "module \"auth\" { source = \"../auth\" }\nbehavior \"browse\" {}",
		"shop/shop.simtest.hcl": `test "works" {}`,
		"auth/main.sim.hcl":     `action "http_request" "login" {}`,
	})
	tests, diags := cfg.LoadTests()
	var got []string
	for _, b := range append(cfg.Blocks, tests...) {
		got = append(got, b.Address()+" "+b.SeedName())
	}
	want := []string{
		"action.login login", `behavior.shop["e u"].browse browse`, `action.shop["e u"].auth.login shop["e u"].auth.login`,
		`test.shop["e u"].works shop["e u"].works`,
	}
	if len(diags) > 0 || !slices.Equal(got, want) {
		t.Errorf("got %q (%v), want %q", got, diags, want)
	}
}

func TestAVariableForASensitiveOneIsMasked(t *testing.T) {
	inputs := []hclspec.Input{{Name: "pin", Text: "1234"}, {Name: "user", Text: "ann"}}
	cfg := mustLoadModules(t, files{
		"main.sim.hcl": `
variable "pin" {}
variable "user" {}
locals { pin = var.pin }
module "m" {
  source = "./m"
  pin    = local.pin
  user   = var.user
}
locals { back = module.m.login }`,
		"m/main.sim.hcl": `
variable "pin" { sensitive = true }
variable "user" {}
output "login" { value = "${var.user}:${var.pin}" }`,
	}, inputs...)
	if masked := cfg.MaskInputs(inputs); masked[0].Text == "1234" || masked[1].Text != "ann" {
		t.Errorf("got %v", masked)
	}
	if !cfg.SetsSensitive() || !cfg.EvalContext().Variables["local"].GetAttr("back").IsMarked() {
		t.Error("the secret is not known to be one")
	}
}

// chainOfModules returns modules that are depth levels deep. Each calls the next with the given extra line.
func chainOfModules(depth int, line string) files {
	from := files{fmt.Sprintf("m%d/main.sim.hcl", depth): "locals {}"}
	for level := range depth {
		name, next := fmt.Sprintf("m%d/main.sim.hcl", level), fmt.Sprintf("../m%d", level+1)
		if level == 0 {
			name, next = "main.sim.hcl", "m1"
		}
		from[name] = fmt.Sprintf("module \"next\" {\n  source = %q\n  %s\n}\n", next, line)
	}
	return from
}

func TestLimitsOfModulesAndDynamicBlocks(t *testing.T) {
	mustLoadModules(t, chainOfModules(16, ""))
	// The second call finds folders that have been read already, at a lower depth.
	readEarlier := chainOfModules(16, "")
	readEarlier["main.sim.hcl"] += `module "again" { source = "./wrapper" }`
	readEarlier["wrapper/main.sim.hcl"] = `module "next" { source = "../m1" }`
	const thousands = "for_each = toset([for i in range(6000) : tostring(i)])"
	long := chainOfModules(1, thousands)
	long["m1/main.sim.hcl"] = "# " + strings.Repeat("x", 3000)
	for _, c := range []struct {
		summary string
		from    files
	}{
		{"Modules nested too deeply", chainOfModules(17, "")},
		{"Modules nested too deeply", readEarlier},
		{"Too many modules", chainOfModules(16, thousands)},
		{"Too many modules", long},
		{"Too many dynamic blocks", files{"main.sim.hcl": `
behavior "b" {
  dynamic "step" {
    for_each = range(6000)
    content { fail = "` + strings.Repeat("x", 3000) + `" }
  }
}`}},
	} {
		_, diags := loadWorkspace("", c.from)
		if len(diags) != 1 || diags[0].Summary != c.summary || diags[0].Severity != hcl.DiagError {
			t.Errorf("want %q, got %.500v", c.summary, diags.Errs())
		}
	}
}
