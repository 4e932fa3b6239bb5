package hclspec_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/testing/fuzztest"
)

// chained gives locals that each make something of the one before.
func chained(n int, first, next string) string {
	source := "locals {\na0 = " + first + "\n"
	for i := range n {
		source += fmt.Sprintf("a%d = %s\n", i+1, strings.ReplaceAll(next, "@", fmt.Sprint("local.a", i)))
	}
	return source + "}\n"
}

func TestSmallConfigurationsCannotExceedTheLimits(t *testing.T) {
	const text, list = "limit of 256 MiB", "limit of 1000000 elements"
	data := files{
		"deep.json": strings.Repeat("[", 201), "deep.txt": strings.Repeat("%{if true}", 201),
		"large.txt": strings.Repeat(" ", 8<<20+1),
	}
	for _, tc := range [][2]string{
		{chained(0, `setproduct(range(200), range(200), range(200))`, ""), list},
		{chained(1, `range(1000)`, `concat([for i in range(1001) : @]...)`), list},
		{chained(0, `format("%9999999999s", "a")`, ""), text},
		{chained(0, `formatlist("%.999999f", range(1000))`, ""), text},
		{chained(0, `indent(9999999999, "a\nb")`, ""), text},
		{chained(1, `format("%20000s", "")`, `replace(@, " ", @)`), text},
		{chained(1, `format("%20000s", "")`, `replace(@, "/ /", @)`), text},
		{chained(1, `format("%999999s", "")`, `join(@, range(1000))`), text},
		{chained(0, `try([for a in range(3000) : [for b in range(3000) : 1]], [])`, ""), "limit of 5000000 iterations"},
		{chained(500, "1", "[@]"), "limit of 200 levels"},
		{chained(30, "10", "@ * @"), "limit of 16384 bits"},
		{chained(0, `jsondecode(file("deep.json"))`, ""), "limit of 200 levels"},
		{chained(0, `templatefile("deep.txt", {})`, ""), "200 levels"},
		{chained(0, `templatefile("large.txt", {})`, ""), "limit of 8 MiB"},
		{chained(0, strings.Repeat("try(", 100)+"[][0]"+strings.Repeat(")", 100), ""), "Invalid index"},
		{"variable \"v\" { default = " + strings.Repeat("[for a in [1, 2] : ", 40) + "1" + strings.Repeat("]", 40) + " }",
			"limit of 5000000 iterations"},
	} {
		source, want := tc[0], tc[1]
		data["m.sim.hcl"] = source
		if _, got := load(data); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%.90s: got %.300q, want one error with %q", source, got, want)
		}
	}
}

func TestBoundedFunctionsKeepTheirResults(t *testing.T) {
	wantValues(t, "local", `{"a0":[["b","a"],[],"100%   x","b-b","(a)",200,3,2]}`, files{"m.sim.hcl": chained(0, `[
		distinct(["b", "a", "b"]), distinct([]), format("100%%%4s", "x"),
		replace("a-a", "a", "b"), replace("a", "/(a)/", "($1)"),
		length(toset([for i in range(400) : "k${i % 200}"])), try([][0], 3), length(tomap({ a = 1, b = 2 })),
	]`, "")})
}

// FuzzLoad puts one text in each place that a variable's value comes from, and in a local.
// It checks that loading never panics, and that no message shows a sensitive variable.
func FuzzLoad(f *testing.F) {
	fuzztest.Run(f, 300, []string{
		`{ a = ["x", 1.5], b = [] }`, `{ "k" : [for i in [1, 2] : "${i}"] }`, "{ a = [<<-E\n  text\n  E\n] }",
		`{ a = [format("%5d", 1), try(var.v.a[0], null), jsondecode("[1]")[0], upper(var.secret)] }`,
	}, func(t *testing.T, text string) {
		const declared = "variable \"v\" { type = map(list(string)) }\nvariable \"secret\" {\nsensitive = true\n}\n"
		secret := hclspec.Input{Name: "secret", Text: "hunter2"}
		_, byFlag := load(files{"m.sim.hcl": declared}, secret, hclspec.Input{Name: "v", Text: text})
		_, byFile := load(files{"m.sim.hcl": declared, "a.auto.simvars": "v = " + text + "\n"}, secret)
		_, inLocal := load(files{"m.sim.hcl": declared + "locals {\na = " + text + "\n}\n"}, secret, hclspec.Input{
			Name: "v", Text: "{}",
		})
		if all := fmt.Sprint(byFlag, byFile, inLocal); strings.Contains(all, "goroutine") ||
			strings.Contains(all, "hunter2") && !strings.Contains(text, "hunter2") {
			t.Fatalf("the errors show a stack or a secret: %s", all)
		}
	})
}
