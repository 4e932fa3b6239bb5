package compile_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/lang/hclspec"
)

// A command refuses a guess, and an agent still runs what was stored with one.
func TestADoubtAboutADataFileIsAGuess(t *testing.T) {
	const totals = "id,credit\nana,10\nben,20\nTotal,30\n"
	for _, tc := range []struct{ rows, content, want string }{
		{`csv("f.csv")`, totals, "f.csv line 4: this looks like a row of totals"},
		{`[for name in ["f.csv"] : csv(name)]`, totals, "f.csv line 4: this looks like a row of totals"},
		{`csv(var.secret)`, totals, "(sensitive) line 4: this looks like a row of totals"},
		{`csv("f.csv", { footer_rows = 1 })`, totals, ""},
		{`csvdecode(file("f.csv"))`, totals, "f.csv line 4: this looks like a row of totals"},
		{`csvdecode(file("f.csv"))`, "id,credit\rana,10\r", `Read it with csv("f.csv")`},
		{`csvdecode(file("f.csv"))`, "id;credit\nana;10\n", `Read it with csv("f.csv")`},
		{`csvdecode(file("f.csv"))`, "id,credit\nana,10\n,\n", `Read it with csv("f.csv")`},
		{`csvdecode(file("f.csv"))`, "\ufeffid,cre\u0301dit\r\nana,10\r\n", ""},
	} {
		_, diags := build(map[string]string{"f.csv": tc.content, "main.sim.hcl": `
variable "secret" {
  default   = "f.csv"
  sensitive = ` + strconv.FormatBool(strings.Contains(tc.rows, "var.")) + `
}
locals { rows = ` + tc.rows + ` }
`})
		var guesses hcl.Diagnostics
		for _, d := range diags {
			if _, isGuess := d.Extra.(hclspec.LikelyMistake); isGuess {
				guesses = append(guesses, d)
			}
		}
		if diags.HasErrors() || (guesses == nil) != (tc.want == "") || !strings.Contains(guesses.Error(), tc.want) {
			t.Errorf("%s of %q: got %v, want %q", tc.rows, tc.content, diags, tc.want)
		}
	}
}
