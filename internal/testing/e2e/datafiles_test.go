//go:build unix

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const savedPool = `
pool "users" {
  items     = csv("users.csv")
  key       = "user_id"
  sensitive = ["password"]
}
action "http_request" "enter" {
  path  = "/users/${self.item.user_id}/${try(self.item.city, "nowhere")}"
  query = { password = self.item.password }
}
behavior "entering" {
  step "enter" { do = [action.enter] }
}
`

func TestAPoolReadsItsFileAsASpreadsheetSavesIt(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("pool.sim.hcl", savedPool)
	w.simulate("entering", "clients = 1\npool = pool.users")
	for i, text := range []string{
		"user_id,password,city\n007,hunter2,Oslo\n",
		"\ufeffUsers;;;\r\n;;;\r\n User ID ;PASSWORD;City;\r\n007;hunter2;Oslo;\r\n;;;\r\n",
		"user_id,password,Password,city\n007,hunter2,hunter2b,Oslo\n",
	} {
		w.write("users.csv", text)
		c := w.run(exitOK, "try", "entering")
		equal(t, "requests", w.target.count("/users/007/Oslo"), i+1)
		c.omits("hunter2")
	}
	w.run(exitOK, "plan").prints("Password, password")
	w.write("users.csv", "Users\n\nUser ID,Password\n007,a\n007,b\n")
	w.run(exitError, "validate").complains(`users.csv line 5 has the key "007", as users.csv line 4`)
}

func TestAnAmbiguousSeriesNamesTheSettingToAdd(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("browse", "arrivals = curve.day\nper = \"1h\"")
	plan := func(code int, settings string) *command {
		w.write("curve.sim.hcl", "curve \"day\" {\n series {\n file = \"day.csv\"\n value = \"visits\"\n"+settings+"\n}\n}\n")
		return w.run(code, "plan")
	}
	w.write("day.csv", "time,visits\n2026-03-04 23:00,1200\n2026-03-05 01:00,2400\n")
	clean := plan(exitOK, "")
	clean.prints("3,600")
	w.write("day.csv",
		"Visits\r\n\r\nTime;Visits\r\n05/03/2026 01:00;2.400\r\n05/03/2026 00:00;null\r\n04/03/2026 23:00;1.200\r\n")
	plan(exitError, "").complains("day.csv line 4", "date_order")
	plan(exitError, `date_order = "dmy"`).complains("day.csv line 4", "decimal")
	plan(exitError, `date_order = "day first"`).complains("curve.sim.hcl line 5", `"dmy"`)
	equal(t, "the plan", plan(exitOK, "date_order = \"dmy\"\ndecimal = \",\"").stdout.String(), clean.stdout.String())
}

func TestAnErrorCausedByACSVFileNamesTheSettingToAdd(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("stores.csv", "ZIP;price\n02134;1,5\n")
	use := func(code int, settings string) *command {
		w.write("stores.sim.hcl", `locals { store = csv("stores.csv", `+settings+
			")[0] }\nlocals { zip = local.store.zip }\nlocals { price = tonumber(local.store.price) }\n")
		return w.run(code, "validate", "-json")
	}
	use(exitError, "{}").prints(`stores.csv spells that column \"ZIP\"`, `{ columns = [\"zip\"] }`, "decimal commas")
	use(exitOK, `{ columns = ["zip"], numbers = ["price"] }`)
}

func TestConfigurationFilesAsWindowsSavesThem(t *testing.T) {
	t.Parallel()
	const (
		unformatted = "# é\nvariable \"who\" {}\nlocals {\ntext=<<-END\n    a\n    ${var.who}\n  END\n}\n" +
			"action \"http_request\" \"say\" { path = \"/${sha256(local.text)}\" }\nbehavior \"saying\" {\n" +
			"  step \"say\" { do = [action.say] }\n}\n"
		// The SHA-256 of "a\nb\n".
		path = "/911169ddaaf146aff539f58c26c489af3b892dff0fe283c1c264c65ae5aa59a2"
	)
	formatted := strings.Replace(unformatted, "text=", "  text = ", 1)
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	wide := func(text string) string {
		text, err := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(windows(text))
		must(t, err)
		return text
	}
	w := newWorkspace(t)
	for i, tc := range []struct {
		save      func(string) string
		formatted string
	}{
		{windows, windows(formatted)},
		{wide, formatted},
		{strings.NewReplacer("\n", "\r").Replace, formatted},
	} {
		w.write("say.sim.hcl", tc.save(unformatted))
		w.write("who.auto.simvars", tc.save("who = \"b\"\n"))
		w.run(exitOK, "try", "saying")
		equal(t, "requests", w.target.count(path), i+1)
		w.run(exitOK, "fmt")
		equal(t, "the formatted file", fmt.Sprintf("%q", w.read("say.sim.hcl")), fmt.Sprintf("%q", tc.formatted))
		equal(t, "the file that was already formatted", w.read("who.auto.simvars"), tc.save("who = \"b\"\n"))
	}
}

const creditsPool = `
action "http_request" "enter" { path = "/users/${self.item.id}/${self.item.credit}" }
behavior "entering" {
  step "enter" { do = [action.enter] }
}
`

// writeUsersPool writes a single-use pool that reads users.csv, and a simulation of two sessions that use it.
func writeUsersPool(w *workspace, settings string) {
	w.write("pool.sim.hcl", creditsPool+`pool "users" {
  items = csv("users.csv", { `+settings+` })
  key   = "id"
  reuse = false
}
`)
	w.simulate("entering", "arrivals = 20\ntotal_sessions = 2\npool = pool.users")
}

func TestAPoolLeasesEveryRowOfAFileWithoutAHeaderButItsTotals(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("users.csv", "ana,10\nben,20\nTotal,30\n")
	writeUsersPool(w, `columns = ["id", "credit"]`)
	w.run(exitError, "apply", "-auto-approve").complains("users.csv line 3: this looks like a row of totals")
	writeUsersPool(w, `columns = ["id", "credit"], footer_rows = 1`)
	w.run(exitOK, "apply", "-auto-approve")
	equal(t, "requests for ana", w.target.count("/users/ana/10"), 1)
	equal(t, "requests for ben", w.target.count("/users/ben/20"), 1)
	w.write("users.csv", "ana,10\nana,20\nTotal,30\n")
	w.run(exitError, "validate").complains(`users.csv line 2 has the key "ana", as users.csv line 1`)
}

func TestASeriesPlaysCountsFromAWebServersLog(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("browse", "arrivals = curve.day\nper = \"1h\"")
	w.write("hours.txt", "   1200 04/Mar/2026:23\n   2400 05/Mar/2026:01\n")
	w.write("curve.sim.hcl", `curve "day" {
  series {
    file      = "hours.txt"
    separator = " "
    columns   = ["value", "time"]
  }
}
`)
	w.run(exitOK, "plan").prints("3,600")
}
