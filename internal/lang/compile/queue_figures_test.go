package compile_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/testing/compiletest"
)

func TestConditionsReadOnlyTheQueuesThatAreUsed(t *testing.T) {
	const source = `
queue "issues" {}
queue "spare" {}
action "simload_set" "file" { put = { issues = 1 } }
action "simload_set" "review" { take = { issue = queue.issues } }
behavior "b" {
  step "s" {
    do    = [action.file, action.review]
    think = "1s"
  }
}
simulation "s" {
  population "p" {
    behaviors = { b = 1 }
    clients   = 1
  }
  %s "c" { condition = metrics.queue.%s < 1 }
}`
	for path, want := range map[string]string{
		"issues.age_ms.p95": "",
		"isues.left":        `Did you mean "issues"?`,
		"issues.droped":     `Did you mean "dropped"?`,
		"issues.age_ms":     "holds several figures",
		"spare.left":        "No action of simulation.s puts to or takes from queue.spare",
	} {
		for _, block := range []string{"threshold", "guardrail"} {
			files := fstest.MapFS{"main.sim.hcl": {Data: fmt.Appendf(nil, source, block, path)}}
			cfg, loadDiags := hclspec.Load(files, hclspec.Options{})
			_, diags := compile.Compile(cfg, compiletest.Schemas())
			errs := append(loadDiags, diags...).Errs()
			if want == "" && len(errs) > 0 || want != "" && (len(errs) != 1 || !strings.Contains(errs[0].Error(), want)) {
				t.Errorf("a %s on %s: got %v, want %q", block, path, errs, want)
			}
		}
	}
}
