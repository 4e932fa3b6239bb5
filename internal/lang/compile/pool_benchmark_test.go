package compile_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/planner"
)

// BenchmarkPlanPool loads and compiles a pool, and compares it with itself as applied.
func BenchmarkPlanPool(b *testing.B) {
	for _, size := range []int{10_000, 100_000, 1_000_000} {
		var rows strings.Builder
		for n := range size {
			fmt.Fprintf(&rows, "rider-%d,secret-%[1]d,chicago\n", n)
		}
		for _, source := range []struct{ name, items string }{
			{"csv", `csv("riders.csv")`},
			{"for",
				fmt.Sprintf(`[for n in range(%d) : { id = "rider-${n}", password = "secret-${n}", region = "chicago" }]`, size)},
		} {
			files := map[string]string{
				"main.sim.hcl": "pool \"riders\" {\nkey = \"id\"\nsensitive = [\"password\"]\nitems = " + source.items + "\n}\n",
				"riders.csv":   "id,password,region\n" + rows.String(),
			}
			b.Run(fmt.Sprintf("%s/%d", source.name, size), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					planPool(b, files)
				}
			})
		}
	}
}

func planPool(b *testing.B, files map[string]string) {
	b.Helper()
	prog, diags := build(files)
	if len(diags) > 0 {
		b.Fatal(render(diags))
	}
	pool := planner.Pool{Items: planner.NewItems(prog.Pools[0].Keys, prog.Pools[0].Rows, false)}
	plan := planner.Diff(
		planner.Desired{Pools: map[string]planner.Pool{"riders": pool}},
		planner.Current{Pools: map[string]planner.CurrentPool{"riders": {Applied: pool}}}, time.Time{})
	if !plan.Empty() {
		b.Fatal(plan.Text(false))
	}
}
