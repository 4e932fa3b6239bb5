//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/simload/simload/internal/base/termfmt"
)

// markup is the failure reason of some sessions, and shownMarkup is how a page must display it.
const (
	markup      = `</script><script>window.obeyed=1</script><img src=x onerror=obeyed=1>=cmd()\u001b[2J`
	shownMarkup = `</script><script>window.obeyed=1</script><img src=x onerror=obeyed=1>=cmd()\x1b[2J`
	markedName  = `<img src=x onerror=obeyed=1>`
)

const longName = "slow_recommendations_for_the_carousel_on_the_home_page_of_a_returning_customer"

const watched = `
action "http_request" "` + longName + `" { path = "/slow" }

behavior "watched" {
  step "look" {
    do    = [action.open_ticket, action.` + longName + `]
    think = "50ms"
    next  = step.stumble
    branch {
      percent = 50
      to      = step.give_up
    }
  }
  step "stumble" { do = [action.fail] }
  step "give_up" { fail = "` + markup + `" }
}

simulation "main" {
  duration = "3m"
  population "users" {
    for_each  = toset(["` + markedName + `"])
    behaviors = { watched = 1 }
    arrivals  = 20
  }
  population "staff" {
    behaviors = { support = 1 }
    clients   = 1
  }
}` + watchedQueue

func TestDashboardWatchesAndHaltsARunAndItsReportAgrees(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	w := newWorkspace(t)
	w.write("watched.sim.hcl", watched)
	apply := w.start("apply", "-auto-approve")
	w.target.awaitCount("/fail", 1)
	addresses := decode[struct {
		Bare string `json:"dashboard"`
		Link string `json:"dashboard_link"`
	}](w.run(exitOK, "status", "-json"))

	equal(t, "the answer with no token", pageStatus(t, addresses.Bare, ""), http.StatusUnauthorized)
	equal(t, "the answer for a foreign Host", pageStatus(t, addresses.Link, "elsewhere.example"), http.StatusForbidden)

	b.do(chromedp.Navigate(addresses.Link), chromedp.Reload())
	counts := map[string]bool{"": true, "0": true}
	await(t, "two counts on the page", func() bool {
		counts[b.text("#count")] = true
		return len(counts) >= 4
	})
	equal(t, "a load chart is drawn for each unit", len(b.texts(`[data-chart^="Load"] canvas`)), 2)
	b.watchQueue()
	b.visitViews()
	b.goTo("run=<b>other")
	b.awaitText("#run", "No such run", "“<b>other”")
	equal(t, "the notices about an unknown run", b.text("#notices"), "")
	b.goTo("")

	w.target.awaitCount("/slow", 100) // enough points to zoom in on
	b.do(chromedp.Click("#halt"))
	b.awaitText("#notices", "Halted by dashboard@")
	apply.exits(exitStopped)
	sent := w.target.total()
	w.endProcesses()
	w.awaitQuiet()
	equal(t, "requests after the halt", w.target.total()-sent, 0)
	b.awaitText("#notices", "The agent has gone", "simload dashboard")
	equal(t, "a page without a connection claims a halt", strings.Contains(b.text("#notices"), "Halted"), false)
	b.goTo("run=another")
	b.awaitText("#run", "cannot be shown")

	file := filepath.Join(w.dir, "report.html")
	w.run(exitOK, "report", "-html", file)
	requests := b.open("file://" + file)
	equal(t, "the verdict", b.text(".verdict .badge"), "stopped")
	equal(t, "the percentile plot is drawn", len(b.texts(`[data-chart="All actions"] canvas`)), 1)
	b.wantMarkupAsText()
	b.wantFiguresOf(w)
	b.wantQueueOf(w)
	b.wantTerminalNumberFormats()
	b.useKeys()
	b.useKeysAfterAZoom()
	b.wantTheThemeKeptButNotPrinted()
	b.usePhone()
	equal(t, "all that the report asked for", strings.Join(slices.Compact(requests()), " "), "file://"+file)
}

// useKeys sorts a table and reads a chart without the pointer.
func (b *browser) useKeys() {
	b.t.Helper()
	const table, chart = `table[aria-label="Actions"] `, `[data-chart="Throughput"] `
	for _, want := range []string{"fail " + longName, longName + " fail"} {
		b.press(table+"thead button", kb.Enter)
		equal(b.t, "actions by name", strings.Join(b.texts(table+"tbody th"), " "), want)
	}
	b.press(chart+"[tabindex]", kb.ArrowRight)
	await(b.t, "the first point in the legend", func() bool { return b.text(chart+".legend > span") == "at 500ms" })
}

// pageStatus returns the status of a GET of url. host, unless empty, replaces the Host header.
func pageStatus(t *testing.T, url, host string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	must(t, err)
	request.Host = host
	answer, err := http.DefaultClient.Do(request)
	must(t, err)
	must(t, answer.Body.Close())
	return answer.StatusCode
}

func (b *browser) visitViews() {
	b.t.Helper()
	for view, text := range map[string]string{
		"actions": "slow", "errors": shownMarkup, "behaviors": "stumble", "workspace": "coordinates", "runs": "running",
	} {
		b.do(chromedp.Click(`#views a[href*="` + view + `"]`))
		await(b.t, "the view of "+view, func() bool {
			return b.text("#views [aria-current]") == view && strings.Contains(b.text("main"), text)
		})
		if view == "errors" {
			b.wantMarkupAsText()
		}
	}
}

func (b *browser) wantMarkupAsText() {
	b.t.Helper()
	wantContains(b.t, "the reasons", b.text(`[aria-label="Why sessions failed"]`), shownMarkup)
	wantContains(b.t, "the populations", b.text(`[aria-label="Sessions"]`), markedName)
	equal(b.t, "markup was interpreted", evaluate[bool](b, `"obeyed" in window || document.images.length > 0`), false)
}

// wantFiguresOf compares the page with the terminal, row by row, and with the JSON.
func (b *browser) wantFiguresOf(w *workspace) {
	b.t.Helper()
	terminal := strings.Join(strings.Fields(w.run(exitOK, "report").String()), " ")
	for _, row := range []string{"tbody tr:first-child", "tbody tr:last-child", "tfoot tr"} {
		cells := b.texts(`table[aria-label="Actions"] ` + row + " > :nth-child(-n+8)")
		if len(cells) != 8 || !strings.Contains(terminal, strings.Join(cells, " ")) {
			b.t.Errorf("the page has the row %q, and the terminal has not:\n%s", cells, terminal)
		}
	}
	latency := decode[struct {
		Metrics struct {
			Latency map[string]*float64 `json:"latency_ms"`
		}
	}](w.run(exitOK, "report", "-json")).Metrics.Latency
	for _, rank := range []string{"p50", "p95", "p99"} {
		equal(b.t, rank, b.text("#"+rank), termfmt.Millis(latency[rank]))
		index := "embeddedRun.percentiles.percent.indexOf(" + rank[1:] + ")"
		plotted := evaluate[float64](b, "embeddedRun.percentiles.latency_ms["+index+"]")
		equal(b.t, rank+" in the plot", plotted, *latency[rank])
	}
}

// wantTerminalNumberFormats requires the page to format numbers as the terminal does: ties, changes of unit and a sweep
// of sizes.
func (b *browser) wantTerminalNumberFormats() {
	b.t.Helper()
	values := []float64{
		0, 0.0625, 0.9995, 1.015, 1.125, 1.375, 9.995, 12.25, 99.95, 100.5, 101.5, 999.4, 999.5, 1125, 12250, 1234567.5,
	}
	for v := 0.001; v < 1e7; v *= 1.01 {
		values = append(values, math.Round(v*1000)/1000)
	}
	list, err := json.Marshal(values)
	must(b.t, err)
	const script = "%s.map(v => [formatMillis(v), formatNumber(v), formatCount(Math.trunc(v))])"
	got := evaluate[[][]string](b, fmt.Sprintf(script, list))
	for i, v := range values {
		if want := []string{termfmt.Millis(&v), termfmt.Number(v), termfmt.Count(int64(v))}; !slices.Equal(got[i], want) {
			b.t.Errorf("the page writes %v as %q, and the terminal as %q", v, got[i], want)
		}
	}
}
