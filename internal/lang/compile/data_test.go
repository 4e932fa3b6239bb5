package compile_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
)

// withData builds a population that plays curve.c and runs one action, beside some data files.
func withData(curve, population, json, template string) (*program.Program, string) {
	prog, diags := build(map[string]string{
		"main.sim.hcl": `curve "c" {` + "\n" + curve + "\n}\n" + `
action "http_request" "a" { json = ` + json + ` }
behavior "b" {
  step "s" { do = [action.a] }
}
simulation "s" {
  population "p" {
    behaviors = { b = 1 }
    arrivals  = curve.c
    ` + population + "\n}\n}\n",
		"rides.csv": "\ufeffn;at\r\n40;2014-10-31 20:00\r\n10;2014-10-31 18:00\r\n20;2014-10-31 18:30\r\n" +
			"-1;2014-11-01 00:00\r\n",
		"users.csv":  "\ufeffid,name\r\n007,Ann\r\n",
		"ragged.csv": "id,name\n1\n",
		"city.json":  `{"type":"Polygon","coordinates":[[[10,50],[11,50],[11,51],[10,50]]]}`,
		"body.tpl":   template,
	})
	if len(diags) > 0 {
		return nil, diags.Error()
	}
	return prog, ""
}

const (
	oneHour = `stages = [{ to = 1 }, { hold = "1h" }]` + "\n"
	rides   = "series {\nfile = \"rides.csv\"\ntime = \"at\"\nvalue = \"n\"\n"
)

func TestASeriesIsWindowedCompressedAndScaled(t *testing.T) {
	prog, problem := withData(rides+"until = \"2014-10-31 20:00\"\ncompress_to = \"40s\"\npeak = 100\n}",
		`area { geojson = "city.json" }`, "1", "")
	if problem != "" {
		t.Fatal(problem)
	}
	p := prog.Simulations[0].Populations[0]
	if want := traffic.NewCurve([]traffic.Point{{Value: 25}, {At: 10 * time.Second, Value: 50},
		{At: 40 * time.Second, Value: 100}}); !p.Load.Equal(want) {
		t.Errorf("got %v", p.Load.Points())
	}
	if lat, lon := p.Area.Point(func() float64 { return 0.5 }); lat < 50 || lon > 11 || lat-50 > lon-10 {
		t.Errorf("%v, %v is outside the area", lat, lon)
	}
}

func TestDataErrorsAreDiagnostics(t *testing.T) {
	for _, tc := range []struct{ curve, population, json, want string }{
		{rides + "}", "", "1", "rides.csv line 5: the value must be"},
		{rides + "from = \"2020-01-01\"\n}", "", "1", "main.sim.hcl:6,8-20: Series has no rows"},
		{rides + "from = \"1/2/2020\"\n}", "", "1", "main.sim.hcl:6,8-18: Invalid value"},
		{oneHour + rides + "}", "", "1", "cannot have stages"},
		{oneHour + `timezone = "UTC"`, "", "1", "Add repeat = true"},
		{oneHour + "repeat = true\ntimezone = \"Chicago\"", "", "1", `no time zone named "Chicago"`},
		{"stages = [{ hold = \"7h\" }]\nrepeat = true\ntimezone = \"UTC\"", "", "1", "this one lasts 7h"},
		{oneHour, `area { geojson = "users.csv" }`, "1", "line 1 is not JSON"},
		{oneHour, `area { radius_m = 1 }`, "1", "needs center and radius_m"},
		{oneHour, "", `csv("ragged.csv")`, "ragged.csv line 2"},
		{oneHour, "", `fake("emial")`, `Did you mean "email"?`},
		{oneHour, "", `css(self.run, "a[")`, "not a CSS selector"},
		{oneHour, "", `templatefile("body.tpl", { di = self.id })`, "body.tpl line 1 uses id"},
		{oneHour, "", `templatefile(self.run, {})`, "the file's name cannot"},
	} {
		if _, got := withData(tc.curve, tc.population, tc.json, "${id}"); !strings.Contains(got, tc.want) {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

func TestDataFunctions(t *testing.T) {
	const page = `"<p class=a> x &amp; y </p><input name=t value='${self.id}'><input name=u>"`
	for call, want := range map[string]string{
		`csv("users.csv")`:                           `[{"id":"007","name":"Ann"}]`,
		`filebase64("ragged.csv")`:                   `"aWQsbmFtZQoxCg=="`,
		`templatefile("body.tpl", { id = self.id })`: `"No. 7"`,
		`templatefile("body.tpl", { id = 1 })`:       `"No. 1"`,
		`css(` + page + `, "[name=t]", "value")`:     `"7"`,
		`css(` + page + `, "p.a") == "x & y"`:        `true`,
		`[css(` + page + `, "table")]`:               `[null]`,
		`css_all(` + page + `, "input", "name")`:     `["t","u"]`,
		`strcontains(fake("email"), "@")`:            `true`,
		// RFC 4231, case 2.
		`hmac_sha256("Jefe", "what do ya want for ` +
			`nothing?")`: `"5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"`,
	} {
		prog, problem := withData(oneHour, "", call, "No. ${id}")
		if problem != "" {
			t.Fatal(call, problem)
		}
		got, err := prog.Simulations[0].Actions[0].Args.EncodeAll(&expr.Env{Self: expr.Identity{ID: 7}})
		if err != nil || !strings.Contains(string(got), `"json":`+want) {
			t.Errorf("%s: got %s, %v", call, got, err)
		}
	}
}

func TestAPlanSeesAChangedTemplate(t *testing.T) {
	digests := map[string]bool{}
	for _, template := range []string{"a${id}", "b${id}"} {
		prog, problem := withData(oneHour, "", `templatefile("body.tpl", { id = self.id })`, template)
		if problem != "" {
			t.Fatal(problem)
		}
		settings := prog.Simulations[0].Definitions[0].Settings
		digests[settings[len(settings)-1].Digest] = true
	}
	if len(digests) != 2 {
		t.Errorf("digests: %v", digests)
	}
}

func TestASeriesSaysWhichOfSeveralColumnsItPlays(t *testing.T) {
	for setting, warnings := range map[string]int{"": 1, `value = "requests"`: 0} {
		_, diags := build(map[string]string{
			"main.sim.hcl": "curve \"day\" {\nseries {\nfile = \"day.csv\"\n" + setting + "\n}\n}\n",
			"day.csv":      "date,hour,requests\n2026-03-04,9,500\n2026-03-05,9,700\n",
		})
		if got := render(diags); diags.HasErrors() || strings.Count(got, "Set value to the name") != warnings {
			t.Errorf("with %q, want %d warnings and got:\n%s", setting, warnings, got)
		}
	}
}

// Commands refuse a likely mistake, but an agent still runs stored sources that have one.
func TestAnAmbiguousDataFileIsALikelyMistake(t *testing.T) {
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
		var mistakes hcl.Diagnostics
		for _, d := range diags {
			if _, isMistake := d.Extra.(hclspec.LikelyMistake); isMistake {
				mistakes = append(mistakes, d)
			}
		}
		if diags.HasErrors() || (mistakes == nil) != (tc.want == "") || !strings.Contains(mistakes.Error(), tc.want) {
			t.Errorf("%s of %q: got %v, want %q", tc.rows, tc.content, diags, tc.want)
		}
	}
}
