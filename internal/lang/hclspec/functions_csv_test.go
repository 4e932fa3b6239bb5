package hclspec

import (
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

// withFile gives an expression that reads the file f as JSON, or its error.
func withFile(t *testing.T, source, content string) string {
	t.Helper()
	e, diags := hclsyntax.ParseExpression([]byte(source), "", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	v, diags := e.Value((&Config{fsys: fstest.MapFS{"f": {Data: []byte(content)}}}).EvalContext())
	if diags.HasErrors() {
		return diags.Error()
	}
	text, err := ctyjson.Marshal(v, v.Type())
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestCSVSettings(t *testing.T) {
	const stores = "Stores\n\nZip;Net Sales;Opened\n02134;1.234;03/04/2026 13:05\n94105;null;\n"
	for _, tc := range [][2]string{
		{`{}`, `[{"Net Sales":"1.234","Opened":"03/04/2026 13:05","Zip":"02134"},` +
			`{"Net Sales":"null","Opened":"","Zip":"94105"}]`},
		{
			`{ columns = ["zip"], numbers = ["net_sales"], decimal = ",", times = ["opened"], date_order = "dmy", ` +
				`timezone = "Europe/Paris", separator = null }`,
			`[{"net_sales":1234,"opened":"2026-04-03T13:05:00+02:00","zip":"02134"},` +
				`{"net_sales":null,"opened":null,"zip":"94105"}]`,
		},
		{`{ times = ["opened"], date_order = "mdy", header_line = 3 }`, `"opened":"2026-03-04T13:05:00Z"`},
		{`{ numbers = ["net_sales"] }`, `f line 4: "1.234" could be 1.234 or 1234; set decimal`},
		{`{ times = ["opened"] }`, "set date_order"},
		{`{ columns = ["city"] }`, `f line 3: there is no column "city"`},
		{`{ decimal = "," }`, "decimal is for the columns listed in numbers"},
		{`{ separators = ";" }`, `Did you mean "separator"`},
		{`{ separator = ";;" }`, "one character"},
		{`{ numbers = "zip" }`, "a list of columns"},
		{`";"`, "an object is required"},
	} {
		settings, want := tc[0], tc[1]
		if got := withFile(t, `csv("f", `+settings+")", stores); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", settings, got, want)
		}
	}
}

func TestCSVKeepsEveryRowAndDigit(t *testing.T) {
	rows := "n\n"
	for i := range 2*rowsPerBatch + 1 {
		rows += strconv.Itoa(2733382000000000000+i) + "\n"
	}
	const source = `[for i, row in csv("f", { numbers = ["n"] }) : row.n - i]`
	if got := withFile(t, "[length("+source+"), toset("+source+")]", rows); got != "[2049,[2733382000000000000]]" {
		t.Error(got)
	}
}

func TestTextFilesAsTheyAreSaved(t *testing.T) {
	for _, content := range []string{
		"é\n${a}\n", "\ufeffé\r\n${a}\r\n", "\xff\xfe\xe9\x00\r\x00\n\x00$\x00{\x00a\x00}\x00\r\x00\n\x00",
	} {
		if got := withFile(t, `templatefile("f", { a = 1 })`, content); got != `"é\n1\n"` {
			t.Errorf("%q: got %s", content, got)
		}
	}
	if got := withFile(t, `file("f")`, "\ufeffa\r\n"); got != `"a\r\n"` {
		t.Errorf("file: got %s", got)
	}
}
