//go:build unix

package e2e

import (
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/PuerkitoBio/goquery"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/metrics"
)

// markupText would be interpreted, unless escaped, by a browser, a spreadsheet, GitHub or a terminal.
const markupText = "=cmd() </script><script>x()</script> a|b `c` @all \x1b[2J"

// mixedRun is a run of 832 actions that succeed and 208 that fail: counts that put percentiles between samples.
const mixedRun = `
locals { text = "=cmd() </script><script>x()</script> a|b ` + "`c`" + ` @all \u001b[2J" }

action "http_request" "many" {
  for_each = range(4)
  path     = "/work"
}

action "http_request" "bad" {
  path   = "/work"
  expect = result.headers["<script>x()</script> @all"] == "" # its error quotes this
}

behavior "mixed" {
  step "work" {
    do         = [action.many, action.bad]
    on_failure = step.give_up
  }
  step "give_up" { fail = "=cmd() </script><script>x()</script> a|b ` + "`c`" + ` @all \u001b[2J" }
}

simulation "main" {
  for_each = toset([local.text])
  population "users" {
    for_each       = toset([local.text])
    behaviors      = { mixed = 1 }
    arrivals       = 100
    total_sessions = 208
  }
  threshold "busy" { condition = metrics.count == 1040 }
  threshold "sound" { condition = metrics.failed == 0 || "<script>" == "|" }
}
`

type exportedReport struct {
	Run       string
	StartedAt time.Time `json:"started_at"`
	Metrics   metrics.Summary
	Problems  []metrics.Problem
}

func TestOneRunInEveryFormat(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("main.sim.hcl", mixedRun)
	w.write("summary.txt", w.apply(exitFailed).stdout.String())
	c := w.run(exitOK, "report", "-json", "-html", "r.html", "-csv", "r.csv", "-markdown", "r.md", "-junit", "r.xml",
		"-hlog", "r.hlog")
	w.write("r.json", c.stdout.String())
	w.write("r.txt", w.run(exitOK, "report").stdout.String())
	r := decode[exportedReport](c)
	equal(t, "the count", r.Metrics.Count, 1040)

	w.wantSamePercentiles(r)
	w.wantMarkupEscaped(r)
	w.wantJUnit()
	w.wantWindows()
	w.wantFilesKept()
	w.wantComparisons(r)
	t.Run("Java", func(t *testing.T) { wantJavaToAgree(t, filepath.Join(w.dir, "r.hlog"), r) })
}

func (w *workspace) csvCell(text, action, column string) string {
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	must(w.t, err)
	row := slices.IndexFunc(rows, func(row []string) bool { return row[slices.Index(rows[0], "action")] == action })
	return rows[row][slices.Index(rows[0], column)]
}

func (w *workspace) pageData() (r exportedReport, scripts int) {
	page, err := goquery.NewDocumentFromReader(strings.NewReader(w.read("r.html")))
	must(w.t, err)
	var data struct{ Report exportedReport }
	must(w.t, json.Unmarshal([]byte(page.Find("script#data").Text()), &data))
	return data.Report, page.Find("script").Length()
}

func (w *workspace) wantSamePercentiles(r exportedReport) {
	inPage, _ := w.pageData()
	for action, figures := range r.Metrics.Action {
		p99 := figures.Latency.P99
		equal(w.t, "p99 in the page", *inPage.Metrics.Action[action].Latency.P99, *p99)
		equal(w.t, "p99 in the CSV", w.csvCell(w.read("r.csv"), action, "latency_p99_ms"), fmt.Sprint(*p99))
		for _, name := range []string{"summary.txt", "r.txt", "r.md"} {
			text := strings.NewReplacer("|", "", "`", "").Replace(w.read(name))
			cells := strings.Fields(regexp.MustCompile(`(?m)^ +` + action + ` +\d.*`).FindString(text))
			if len(cells) != 8 || cells[6] != termfmt.Millis(p99) {
				w.t.Errorf("%s has %q, want a p99 of %s", name, cells, termfmt.Millis(p99))
			}
		}
	}
}

func (w *workspace) wantMarkupEscaped(r exportedReport) {
	t := w.t
	for _, name := range []string{"summary.txt", "r.txt", "r.json", "r.html", "r.csv", "r.md", "r.xml", "r.hlog"} {
		equal(t, "escapes in "+name, strings.Count(w.read(name), "\x1b"), 0)
	}
	inPage, scripts := w.pageData()
	equal(t, "the page's scripts", scripts, 2)
	equal(t, "the reason in the page's data", inPage.Metrics.Sessions.Failures[markupText], 208)
	equal(t, "the reason in the JSON", r.Metrics.Sessions.Failures[markupText], 208)
	wantContains(t, "the error", r.Problems[0].Message, "<script>x()")
	equal(t, "the terminal shows the escape", strings.Contains(w.read("r.txt"), `\x1b[2J`), true)

	rows, err := csv.NewReader(strings.NewReader(w.read("r.csv"))).ReadAll()
	must(t, err)
	equal(t, "the CSV names the population", strings.HasPrefix(rows[len(rows)-1][5], `users["=cmd() </script>`), true)
	isFormula := func(cell string) bool { return strings.IndexAny(cell, "=+-@") == 0 }
	equal(t, "a cell is a formula", slices.ContainsFunc(slices.Concat(rows...), isFormula), false)

	// The name, the error and the reason each appear once, and only in code spans.
	equal(t, "mentions in the Markdown", strings.Count(w.read("r.md"), "@all"), 3)
	markup := regexp.MustCompile("`` .*? ``|`[^`\n]+`").ReplaceAllString(w.read("r.md"), "")
	if strings.ContainsAny(markup, "<@`") {
		t.Errorf("outside its code spans, the Markdown has:\n%s", markup)
	}
}

func (w *workspace) wantJUnit() {
	var got struct {
		Tests int `xml:"tests,attr"`
		Cases []struct {
			Name    string `xml:"name,attr"`
			Class   string `xml:"classname,attr"`
			Failure string `xml:"failure"`
		} `xml:"testsuite>testcase"`
	}
	must(w.t, xml.Unmarshal([]byte(w.read("r.xml")), &got))
	equal(w.t, "tests", got.Tests, len(got.Cases))
	failures := map[string]string{}
	for _, c := range got.Cases {
		failures[c.Name] = c.Failure
		equal(w.t, "the class has the name as text", strings.Contains(c.Class, "<script>x()</script>"), true)
	}
	equal(w.t, "why sound failed", failures["threshold.sound"],
		`metrics.failed == 0 || "<script>" == "|"`+"\nfailed is 208")
	equal(w.t, "why busy failed", failures["threshold.busy"], "")
}

func (w *workspace) wantWindows() {
	c := w.run(exitOK, "report", "-until", "1s", "-json", "-markdown", "part.md", "-hlog", "part.hlog")
	first := decode[exportedReport](c).Metrics.Count
	rest := w.csvCell(w.run(exitOK, "report", "-after", "1s", "-csv", "-").stdout.String(), "", "count")
	equal(w.t, "the count after the first second", rest, fmt.Sprint(1040-first))
	equal(w.t, "the Markdown names its window", strings.Contains(w.read("part.md"), "from 0s to 1s"), true)
	intervals := regexp.MustCompile(`(?m)^\d`).FindAllString(w.read("part.hlog"), -1)
	equal(w.t, "intervals in the first second", len(intervals), 1)
	w.run(exitError, "report", "-after", "1h").complains("has nothing after")
	w.run(exitError, "report", "-after", "2s", "-until", "1s").complains("later than -after")
	w.run(exitError, "report", "-after", "1.5s").complains("whole seconds")
}

func (w *workspace) wantFilesKept() {
	old := w.run(exitOK, "report", "-until", "1s", "-csv", "-").stdout.String()
	w.write("old.csv", old)
	w.run(exitError, "report", "-csv", "old.csv", "-html", "missing/r.html").
		complains("-html to missing/r.html: no such file")
	w.run(exitError, "report", "-csv", "old.csv", "-csv", "./old.csv").complains("another format")
	w.run(exitError, "report", "-csv", "new.csv", "-junit", "./new.csv").complains("another format")
	w.run(exitError, "report", "-csv", "-", "-json").complains("cannot share standard output")
	w.run(exitError, "report", "-markdown", "-json").complains("name a file")
	equal(w.t, "the old file", w.read("old.csv"), old)
	drafts, _ := filepath.Glob(filepath.Join(w.dir, ".simload-*"))
	equal(w.t, "drafts left", len(drafts), 0)

	must(w.t, os.Symlink("old.csv", filepath.Join(w.dir, "link.csv")))
	w.run(exitOK, "report", "-csv", "link.csv")
	equal(w.t, "the file behind a link", w.read("old.csv"), w.read("r.csv"))
}

// wantComparisons compares the run with baselines that are edited copies of its own report.
func (w *workspace) wantComparisons(r exportedReport) {
	same := strings.ReplaceAll(w.read("r.json"), r.Run, "earlier")
	w.write("same.json", "\ufeff"+same)
	w.write("sound.json", regexp.MustCompile(`"(failed|error_rate)": [\d.]+`).
		ReplaceAllString(strings.ReplaceAll(same, `"ok": 0`, `"ok": 208`), `"$1": 0`))
	w.write("renamed.json", strings.ReplaceAll(same, `"many"`, `"gone"`))
	w.write("other.json", `{"format_version": 1}`)

	c := w.run(exitStopped, "compare", "same.json", r.Run, "-fail-over", "10%")
	c.prints("INCONCLUSIVE", "run B failed", "too few samples", "many (p99)")
	equal(w.t, "escapes in a comparison", strings.Count(c.stdout.String(), "\x1b"), 0)
	w.run(exitOK, "compare", "sound.json", r.Run).prints("from 0")
	w.run(exitFailed, "compare", "sound.json", r.Run, "-fail-over", "10%").prints("REGRESSED", "bad (errors)")
	w.run(exitStopped, "compare", "renamed.json", "r.json", "-fail-over", "10%", "-json").
		prints(`"format_version": 1`, `"inconclusive"`, "\"only_in_a\": [\n    \"gone\"", "\"only_in_b\": [\n    \"many\"")
	w.run(exitError, "compare", "r.json", r.Run).complains("the same run")
	w.run(exitError, "compare", "other.json", "r.json").complains("other.json: it is not a report")
	w.run(exitError, "compare", "same.json", "r.json", "-fail-over", "0.1").complains("such as 10%")
}

func wantJavaToAgree(t *testing.T, log string, r exportedReport) {
	const jar = "/usr/share/java/hdrhistogram.jar"
	_, err := os.Stat(jar)
	requireTool(t, err, "Debian's libhdrhistogram-java and default-jdk-headless")
	java := exec.Command("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", jar, "testdata/ReadLog.java", log)
	java.Env = baseEnv()
	out := mustRun(t, java)
	want := map[string]metrics.Figures{
		"(all)": r.Metrics.Figures, "many": r.Metrics.Action["many"], "bad": r.Metrics.Action["bad"],
	}
	equal(t, "tags", strings.Count(out, "\n"), len(want))
	for line := range strings.Lines(out) {
		var tag string
		var count, started int64
		var ns [4]float64
		_, err := fmt.Sscan(line, &tag, &count, &started, &ns[0], &ns[1], &ns[2], &ns[3])
		must(t, err)
		equal(t, "the count of "+tag, count, want[tag].Count)
		if tag == "(all)" && time.UnixMilli(started).Sub(r.StartedAt).Abs() > 2*time.Millisecond {
			t.Errorf("the log starts at %s, and the run at %s", time.UnixMilli(started), r.StartedAt)
		}
		d := want[tag].Latency
		for i, ms := range []*float64{d.P50, d.P90, d.P95, d.P99} {
			// A report caps a percentile at the exact maximum, which the log does not have.
			equal(t, fmt.Sprint("percentile ", i, " of ", tag), min(math.Round(ns[i]/1e3)/1e3, *d.Max), *ms)
		}
	}
}

func TestCompareJudgesTheTailOfAShortRun(t *testing.T) {
	t.Parallel()
	var served atomic.Int64
	var degraded atomic.Bool
	w := newWorkspace(t)
	w.serve(func(http.ResponseWriter, *http.Request) {
		delay := 400 * time.Millisecond
		if served.Add(1)%4 == 0 && degraded.Load() {
			delay = 2500 * time.Millisecond
		}
		pause(delay)
	})
	w.simulate("once", "arrivals = 80", `duration = "1s"`)
	w.apply(exitOK)
	w.write("baseline.json", w.run(exitOK, "report", "-json").stdout.String())

	degraded.Store(true)
	w.apply(exitOK)
	equal(t, "requests", served.Load(), 160)
	w.run(exitFailed, "compare", "baseline.json", "main", "-fail-over", "100%").prints("REGRESSED", "work (p95, p99)")
}
