package hclspec_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"golang.org/x/tools/txtar"

	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/testing/compiletest"
)

const (
	samplesFile = "testdata/every_argument.txtar"
	mainFile    = "main.sim.hcl"
)

// notInPlans lists the arguments and the blocks that rightly do not show in a plan, each with the reason.
var notInPlans = map[string]string{
	"test":                       "tests are never applied",
	"action.mock":                "only a rehearsal uses mocks",
	"variable.description":       "it only documents the variable",
	"variable.validation":        "it accepts or rejects a value, and does not change it",
	"module":                     "its blocks are compared, as TestPlansShowChangesThroughModules checks",
	"output":                     "the arguments that read it are compared",
	"simload.include":            "it says where the blocks are, and those are compared",
	"simload.backend":            "it selects the store, which holds what a plan compares with",
	"simload.export":             "it configures the agents and not a run, so package plan compares it",
	"simload.required_providers": "a plan compares the installed binary instead, through Desired.AddBinary",
}

// covers reports whether an entry of notInPlans is the argument or block at path, or a block around it.
func covers(entry, path string) bool { return strings.HasPrefix(path+".", entry+".") }

func isInPlans(path string) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Keys(notInPlans)), func(e string) bool { return covers(e, path) })
}

// fixture is a configuration and its applied state, against which it has no changes.
type fixture struct {
	files   fstest.MapFS
	source  []byte
	applied planner.Current
}

func newFixture(t *testing.T, name string) *fixture {
	t.Helper()
	archive, err := txtar.ParseFile(name)
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{files: fstest.MapFS{}}
	for _, file := range archive.Files {
		f.files[file.Name] = &fstest.MapFile{Data: file.Data}
	}
	f.source = f.files[mainFile].Data
	desired, diags := describe(f.load(t, f.source))
	if diags.HasErrors() {
		t.Fatal(diags.Errs())
	}
	stored, _ := json.Marshal(desired)
	if file := f.files["applied.json"]; file != nil {
		stored = file.Data
	}
	f.applied = applied(t, stored)
	if plan := planner.Diff(desired, f.applied, time.Time{}); !plan.Empty() {
		t.Fatalf("the unchanged configuration has a plan:\n%s", plan.Text(false))
	}
	return f
}

func (f *fixture) load(t *testing.T, source []byte) *hclspec.Config {
	t.Helper()
	files := maps.Clone(f.files)
	files[mainFile] = &fstest.MapFile{Data: source}
	cfg, diags := hclspec.Load(files, hclspec.Options{})
	if diags.HasErrors() {
		t.Fatal(diags.Errs())
	}
	return cfg
}

func describe(cfg *hclspec.Config) (planner.Desired, hcl.Diagnostics) {
	schemas := compiletest.Schemas()
	schemas["bank"].Checks["is_open"] = schemas["bank"].Checks["has_credit"]
	prog, diags := compile.Compile(cfg, schemas)
	return planner.NewDesired(prog, nil), diags
}

// applied returns the state in which all of a planner.Desired, given as JSON, is running or armed.
func applied(t *testing.T, data []byte) planner.Current {
	t.Helper()
	var stored planner.Desired
	if err := json.Unmarshal(data, &stored); err != nil {
		t.Fatal(err)
	}
	current := planner.Current{
		Simulations: map[string]planner.CurrentRun{}, Armed: map[string]planner.Simulation{},
		Pools: map[string]planner.CurrentPool{}, Dependencies: map[string]planner.CurrentDependency{},
	}
	for name, sim := range stored.Simulations {
		if sim.Schedule != nil {
			current.Armed[name] = sim
		} else {
			current.Simulations[name] = planner.CurrentRun{Applied: sim, Phase: "running"}
		}
	}
	for name, pool := range stored.Pools {
		current.Pools[name] = planner.CurrentPool{Applied: pool}
	}
	for name, dependency := range stored.Dependencies {
		current.Dependencies[name] = planner.CurrentDependency{Applied: dependency}
	}
	return current
}

// sample is the configuration with one argument changed.
type sample struct {
	path   string
	line   int
	source []byte
}

// findSamples returns a sample for each argument in body that is followed by "# -> VALUE".
func findSamples(source []byte, prefix string, body *hclsyntax.Body) (samples []sample) {
	for name, attr := range body.Attributes {
		at := attr.Expr.Range()
		restOfLine, _, _ := bytes.Cut(source[at.End.Byte:], []byte("\n"))
		if _, other, found := bytes.Cut(restOfLine, []byte("# -> ")); found {
			changed := slices.Concat(source[:at.Start.Byte], other, source[at.End.Byte:])
			samples = append(samples, sample{path: prefix + name, line: at.Start.Line, source: changed})
		}
	}
	for _, b := range body.Blocks {
		samples = append(samples, findSamples(source, prefix+b.Type+".", b.Body)...)
	}
	return samples
}

func (f *fixture) samples(t *testing.T) []sample {
	t.Helper()
	body, _ := f.load(t, f.source).Files()[mainFile].Body.(*hclsyntax.Body)
	return findSamples(f.source, "", body)
}

func TestEveryArgumentHasASampleOrAReason(t *testing.T) {
	grammar, hasSample := hclspec.GrammarArguments(), map[string]bool{}
	for _, s := range newFixture(t, samplesFile).samples(t) {
		if !slices.Contains(grammar, s.path) {
			s.path = s.path[:strings.LastIndex(s.path, ".")] + ".*"
		}
		hasSample[s.path] = true
	}
	for _, path := range grammar {
		if isInPlans(path) && !hasSample[path] {
			t.Errorf("%s has no sample in %s, and no reason in notInPlans", path, samplesFile)
		}
	}
	for entry := range notInPlans {
		if !slices.ContainsFunc(grammar, func(path string) bool { return covers(entry, path) }) {
			t.Errorf("notInPlans lists %s, which is not in the grammar", entry)
		}
	}
}

func TestAPlanShowsAChangeToEveryArgument(t *testing.T) {
	f := newFixture(t, samplesFile)
	for i, s := range f.samples(t) {
		if testing.Short() && i%20 != 0 {
			continue
		}
		t.Run(fmt.Sprintf("%s:%d", s.path, s.line), func(t *testing.T) {
			desired, diags := describe(f.load(t, s.source))
			if diags.HasErrors() {
				t.Fatal(diags.Errs())
			}
			if planner.Diff(desired, f.applied, time.Time{}).Empty() {
				t.Errorf("a plan does not show a change to %s", s.path)
			}
		})
	}
}

// forEachBlock calls visit for each block, nested ones too, in the order written.
func forEachBlock(prefix string, blocks []*hclspec.Block, visit func(path string, b *hclspec.Block)) {
	for _, b := range blocks {
		visit(prefix+b.Type, b)
		forEachBlock(prefix+b.Type+".", b.Blocks, visit)
	}
}

// The test adds an argument that no code knows of to each type of block, as a later grammar might.
func TestAPlanShowsANewArgumentByDefault(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles the samples once for each type of block")
	}
	f := newFixture(t, samplesFile)
	cfg, tried := f.load(t, f.source), map[string]bool{}
	forEachBlock("", cfg.Blocks, func(path string, b *hclspec.Block) {
		if tried[path] || !isInPlans(path) {
			return
		}
		tried[path] = true
		b.Arguments["brand_new"] = &hcl.Attribute{Name: "brand_new", Expr: &hclsyntax.LiteralValueExpr{Val: cty.True}}
		defer delete(b.Arguments, "brand_new")
		desired, _ := describe(cfg) // a block with a provider's schema rejects the argument, but is still described
		text := planner.Diff(desired, f.applied, time.Time{}).Text(false)
		// A plan lists only a dependency's addresses, since its other settings are stored as one digest.
		isShown := strings.Contains(text, "brand_new") || covers("dependency", path) && strings.Contains(text, "~ dependency")
		if !isShown {
			t.Errorf("a plan does not show a new argument of %s:\n%s", path, text)
		}
	})
}

func TestWhatAnEarlierVersionAppliedHasNoChanges(t *testing.T) {
	newFixture(t, "testdata/applied_earlier.txtar")
}

func TestMarkingAVariableUpdatesWhatReadsIt(t *testing.T) {
	const source = `
variable "tenant" {
  default   = "acme"
  sensitive = %t
}
locals {
  tenant = var.tenant
  prefix = "/${local.tenant}"
}
provider "http" { base_url = "http://127.0.0.1:1" }
action "http_request" "reads" { path = "${local.prefix}/${self.id}" }
action "http_request" "other" { path = "/" }
pool "checked" {
  items = [{ id = "a" }]
  key   = "id"
  check "up" { do = [action.reads] }
}
pool "other" {
  items = [{ id = "a" }]
  key   = "id"
}
behavior "reads" {
  step "s" { do = [action.reads] }
}
behavior "other" {
  step "s" { do = [action.other] }
}
simulation "s" {
  for_each = toset(["reads", "other"])
  population "p" {
    clients   = 1
    behaviors = { (each.key) = 1 }
  }
}`
	desire := func(sensitive bool) planner.Desired {
		f := fixture{files: fstest.MapFS{}}
		desired, diags := describe(f.load(t, fmt.Appendf(nil, source, sensitive)))
		if diags.HasErrors() {
			t.Fatal(diags.Errs())
		}
		return desired
	}
	for _, before := range []bool{false, true} {
		stored, _ := json.Marshal(desire(before))
		if plan := planner.Diff(desire(before), applied(t, stored), time.Time{}); !plan.Empty() {
			t.Errorf("the unchanged configuration has a plan:\n%s", plan.Text(false))
		}
		plan := planner.Diff(desire(!before), applied(t, stored), time.Time{})
		const want = `[{pool.checked update} {simulation.s["reads"] update}]`
		text := plan.Text(false)
		if fmt.Sprint(plan.Changes) != want || !strings.Contains(text, "~ var.tenant.sensitive") {
			t.Errorf("from sensitive = %t, the plan is:\n%s\nwant %s", before, text, want)
		}
	}
}
