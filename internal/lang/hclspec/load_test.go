package hclspec_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/hashicorp/hcl/v2"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/simload/simload/internal/lang/hclspec"
)

type files = map[string]string

func load(from files, inputs ...hclspec.Input) (*hclspec.Config, []string) {
	fsys := fstest.MapFS{}
	for name, text := range from {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	cfg, diags := hclspec.Load(fsys, hclspec.Options{Inputs: inputs})
	var lines []string
	for _, d := range diags {
		line := d.Summary + ": " + d.Detail
		if d.Subject != nil {
			line = fmt.Sprintf("%s:%d: %s", d.Subject.Filename, d.Subject.Start.Line, line)
		}
		if d.Severity == hcl.DiagWarning {
			line = "warning: " + line
		}
		lines = append(lines, line)
	}
	return cfg, lines
}

func wantValues(t *testing.T, root, want string, from files, inputs ...hclspec.Input) {
	t.Helper()
	cfg, diags := load(from, inputs...)
	if len(diags) > 0 {
		t.Fatal(diags)
	}
	got, err := ctyjson.SimpleJSONValue{Value: cfg.EvalContext().Variables[root]}.MarshalJSON()
	if err != nil || string(got) != want {
		t.Errorf("%s = %s (%v), want %s", root, got, err, want)
	}
}

func TestVariablePrecedence(t *testing.T) {
	var source string
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		source += fmt.Sprintf("variable %q { default = \"default\" }\n", name)
	}
	wantValues(t, "var", `{"a":"default","b":"env","c":"auto2","d":"file","e":"flag"}`,
		files{
			"main.sim.hcl":   source,
			"1.auto.simvars": "c = \"auto1\"\nd = \"auto1\"",
			"2.auto.simvars": `c = "auto2"`,
			"my.simvars":     "d = \"file\"\ne = \"file\"",
		},
		hclspec.Input{Name: "b", Text: "env", FromEnv: true}, hclspec.Input{Name: "c", Text: "env", FromEnv: true},
		hclspec.Input{Name: "other", Text: "env", FromEnv: true},
		hclspec.Input{Name: "d", Text: "flag"}, hclspec.Input{File: "my.simvars"}, hclspec.Input{Name: "e", Text: "flag"})
}

func TestVariablesParseAsTheirType(t *testing.T) {
	wantValues(t, "var", `{"list":[1,2],"n":5,"object":{"a":"x","b":2},"untyped":"[1]"}`,
		files{"main.sim.hcl": `
variable "untyped" {}
variable "n" { type = number }
variable "list" { type = list(number) }
variable "object" { type = object({ a = string, b = optional(number, 2) }) }`},
		hclspec.Input{Name: "n", Text: "bad", FromEnv: true}, hclspec.Input{Name: "n", Text: "5"}, hclspec.Input{
			Name: "untyped", Text: "[1]",
		},
		hclspec.Input{Name: "list", Text: `[1, "2"]`}, hclspec.Input{Name: "object", Text: `{ a = "x" }`})
}

func TestLocalsInAnyOrderAndFilesAsSaved(t *testing.T) {
	wantValues(t, "local", `{"a":"X\nY\n","b":"x\ny\n"}`, files{
		"a.sim.hcl":   `locals { a = upper(local.b) }`,
		"b.sim.hcl":   "\uFEFFlocals {\r\n  b = <<END\r\nx\r\ny\r\nEND\r\n}\r\n",
		"._b.sim.hcl": "\x00\x05",
	})
}

func TestFileFunction(t *testing.T) {
	wantValues(t, "local", `{"a":{"n":1}}`, files{
		"a.sim.hcl": `locals { a = jsondecode(file("data/a.json")) }`, "data/a.json": "\uFEFF{\"n\": 1}",
	})
	_, got := load(files{"a.sim.hcl": `locals { a = file("b") }`})
	if len(got) != 1 || !strings.Contains(got[0], `"b" cannot be read: file does not exist`) {
		t.Errorf("got %q", got)
	}
}

func TestProviderTypes(t *testing.T) {
	cfg, _ := load(files{
		"a.sim.hcl": "provider \"queue\" {}\naction \"http_request\" \"a\" {}\naction \"queue_put_all\" \"b\" {}",
	})
	if got := cfg.ProviderTypes(); !slices.Equal(got, []string{"http", "queue"}) {
		t.Errorf("ProviderTypes() = %v", got)
	}
}

func TestProblems(t *testing.T) {
	const tooDeep = "m.sim.hcl:1: Nested too deeply: A file may nest 200 levels deep, and an expression may chain 5000 " +
		"operators."
	const notUTF8 = "File is not UTF-8: m.sim.hcl is in another encoding, such as Latin-1. Save it as UTF-8."
	nest := func(n int) string {
		return "locals { a = " + strings.Repeat("[", n-1) + strings.Repeat("]", n-1) + " }"
	}
	for _, c := range []struct {
		name, source, vars string
		input              hclspec.Input
		want               []string
	}{
		{name: "latin-1", source: "# caf\xe9", want: []string{notUTF8}},
		{name: "utf-16", source: "l\x00o\x00", want: []string{notUTF8}},
		{name: "large", source: strings.Repeat(" ", 8<<20+1),
			want: []string{"Cannot read file: m.sim.hcl cannot be read: it is over the limit of 8 MiB."}},
		{name: "deepest", source: nest(200)},
		{name: "too deep", source: nest(201), want: []string{tooDeep}},
		{name: "long chain", source: "locals { a = " + strings.Repeat("!", 6000) + "true }", want: []string{tooDeep}},
		{name: "long list", source: "locals { a = [" + strings.Repeat("-1,", 6000) + "] }"},
		{name: "locals", source: "locals {\na = local.b\nb = local.a\nc = true ? local.a : local.bb\nd = uuid()\n" +
			"e = state.x\nf = uper(local.d)\n}\nlocals { a = 1 }", want: []string{
			`m.sim.hcl:9: Duplicate local: The local "a" is already declared at m.sim.hcl line 2. Rename or remove one of them.`,
			"m.sim.hcl:3: Cycle in locals: A local cannot depend on itself: local.a -> local.b -> local.a.",
			`m.sim.hcl:4: Unknown local: There is no local named "bb". Did you mean "b"?`,
			"m.sim.hcl:5: Function exists only while running: Variables and locals are worked out once, before the run, so " +
				"they cannot call uuid(). Call it where the value is used, such as in an action's let.",
			`m.sim.hcl:6: Value exists only while running: Variables and locals are worked out once, before the run, so they ` +
				`cannot read "state". Use it in an action or a step.`,
			`m.sim.hcl:7: Unknown function: There is no function named "uper". Did you mean "upper"?`,
		}},
		{name: "unset", source: `variable "n" {}`, want: []string{
			`m.sim.hcl:1: No value for variable: The variable "n" has no default. ` +
				`Set it with -var n=VALUE, with SIMLOAD_VAR_n, or in a *.auto.simvars file.`,
		}},
		{name: "misspelt", source: `variable "rate" {}`, vars: "rte = 1", input: hclspec.Input{Name: "rat", Text: "1"},
			want: []string{
				`warning: Unknown variable: a.auto.simvars line 1 sets "rte", but there is no variable of that name. ` +
					`Did you mean "rate"? Correct the name, remove the line, or declare the variable.`,
				`Unknown variable: -var sets "rat", but there is no variable of that name. Did you mean "rate"?`,
			}},
		{name: "missing file", source: `variable "n" {}`, input: hclspec.Input{File: "x.simvars"}, want: []string{
			"Cannot read file: x.simvars cannot be read: file does not exist.",
		}},
		{name: "secret of the wrong type", source: "\nvariable \"n\" {\ntype = number\nsensitive = true\n}",
			vars: `n = "hunter2"`, want: []string{
				"m.sim.hcl:2: Invalid value for variable: The value from a.auto.simvars line 1 does not suit var.n, of type " +
					"number: a number is required.",
			}},
		{name: "validation", vars: "n = 3", source: `variable "n" {
  validation {
    condition     = var.n < length(local.list)
    error_message = "${var.n} is too many."
  }
}
locals {
  list = [1]
  item = local.list[var.n]
}`, want: []string{"m.sim.hcl:3: Invalid value for variable: var.n fails this validation. 3 is too many."}},
		{name: "blocks", source: "behaviour \"a\" {}\naction \"a\" {}\nclient \"a b\" {}\naction \"get\" \"a\" {}\n" +
			"action \"sql_query\" \"b\" {}", want: []string{
			`m.sim.hcl:1: Unknown block: There is no "behaviour" block in the top level of a file. Did you mean "behavior"?`,
			`m.sim.hcl:2: Wrong number of labels: This block is written as action "TYPE" "NAME" { ... }.`,
			`m.sim.hcl:3: Invalid name: "a b" cannot be a name. ` +
				`A name starts with a letter or an underscore, and holds letters, digits, underscores and dashes.`,
			`m.sim.hcl:4: Invalid action type: An action's type is its provider and its kind, such as "http_request"; "get" ` +
				`is not.`,
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var inputs []hclspec.Input
			if c.input != (hclspec.Input{}) {
				inputs = append(inputs, c.input)
			}
			if _, got := load(files{"m.sim.hcl": c.source, "a.auto.simvars": c.vars}, inputs...); !slices.Equal(got, c.want) {
				t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(c.want, "\n"))
			}
		})
	}
}

func TestEmptyFolder(t *testing.T) {
	_, got := load(files{"main.hcl": ""})
	if want := "No configuration files: This folder has no *.sim.hcl file. " +
		"Write one with `simload init`, or name another folder with -chdir."; !slices.Equal(got, []string{want}) {
		t.Errorf("got %q", got)
	}
}

func TestIncludeLoadsEachFolderOnceWithItsOwnFiles(t *testing.T) {
	wantValues(t, "local", `{"a":"A","b":[{"n":"B"}],"c":"(A)","name":"x.txt","top":"top"}`, files{
		"main.sim.hcl": "simload { include = [\"teams/*\", \"teams/a\", \".\"] }\nlocals { top = file(\"x.txt\") }",
		"teams/a/a.sim.hcl": "simload { include = [\"../*\", \"../..\"] }\nlocals {\na = file(local.name)\n" +
			"c = templatefile(\"t.tpl\", { v = local.a })\n}",
		"teams/b[1]/b.sim.hcl": "simload { include = [\".\"] }\nlocals {\nb = csv(\"x.csv\")\nname = \"x.txt\"\n}",
		"x.txt":                "top",
		"teams/a/x.txt":        "A",
		"teams/a/t.tpl":        "(${v})",
		"teams/b[1]/x.csv":     "n\nB\n",
	})
}

func TestTestsAreReadFromIncludedFoldersOnce(t *testing.T) {
	fsys := fstest.MapFS{}
	for name, text := range map[string]string{
		"main.sim.hcl":             `simload { include = ["teams/*", "."] }`,
		"z.simtest.hcl":            `test "top" {}`,
		"teams/a[1]/a.sim.hcl":     `simload { include = ["../*"] }`,
		"teams/a[1]/a.simtest.hcl": `test "team" { params = file("x.txt") }`,
		"teams/a[1]/x.txt":         "A",
		"other/o.simtest.hcl":      `test "other" {}`,
	} {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	cfg, diags := hclspec.Load(fsys, hclspec.Options{})
	tests, more := cfg.LoadTests()
	diags = diags.Extend(more)
	if diags.HasErrors() || len(tests) != 2 || tests[0].Name() != "top" ||
		tests[1].Name() != "team" {
		t.Fatalf("got %d tests and %v, want top and team", len(tests), diags)
	}
	if v, diags := tests[1].Arguments["params"].Expr.Value(cfg.EvalContext()); diags.HasErrors() || v.AsString() != "A" {
		t.Errorf("the file beside the test reads as %#v, with %v", v, diags)
	}
}
