//go:build unix

package e2e

import (
	"fmt"
	"io/fs"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/testing/natstest"
)

// changingShop is a simulation that var.later changes in every way that a live apply can. Its verbs are the branches of
// step.look, the guardrails that are not in both revisions, and the address of the probe.
const changingShop = `
variable "later" { default = false }

provider "http" {
  alias    = "monitor"
  base_url = %[3]q
}

action "http_request" "health" {
  provider = http.monitor
  path     = "/health"
}
action "http_request" "buy" { path = "/buy" }
action "http_request" "leave" { path = "/leave" }
action "http_request" "odd" {
  path   = "/odd"
  expect = result.status == 201
}
action "http_request" "even" {
  path   = "/even"
  expect = result.status == 202
}
action "http_request" "audit" {
  path  = "/fail"
  apart = true
}

behavior "shop" {
  step "look" {
    next = step.stumble
    %[1]s
  }
  step "buy" { do = [action.buy] }
  step "leave" { do = [action.leave] }
  step "stumble" { do = [action.odd, action.even] }
}

behavior "picky" {
  step "audit" {
    do         = [action.audit]
    on_failure = step.even
  }
  step "even" { do = [action.even] }
}

simulation "main" {
  population "shoppers" {
    behaviors = { shop = 1 }
    arrivals  = 60
  }
  population "leavers" {
    for_each  = var.later ? {} : { soon = 1 }
    behaviors = { picky = 1 }
    arrivals  = 12.5
    spacing   = "poisson"
  }
  population "opening" {
    behaviors = { browse = 1 }
    clients   = var.later ? null : 3
    arrivals  = var.later ? 9 : null
  }
  population "closing" {
    behaviors = { browse = 1 }
    clients   = var.later ? 6 : null
    arrivals  = var.later ? null : 15
  }

  guardrail "monitor" {
    probe     = action.health
    every     = "1s"
    condition = result.json.up
    on_breach = "notify"
  }
  %[2]s
}`

func branchBlock(condition, to string) string {
	return fmt.Sprintf("branch {\n%s\nto = step.%s\n}\n", condition, to)
}

func notifyingGuardrail(name, condition string) string {
	return fmt.Sprintf("guardrail %q {\ncondition = %s\nwindow = \"1s\"\nmin_samples = 1\non_breach = \"notify\"\n}\n",
		name, condition)
}

type edgeFigures struct {
	From, To, Kind string
	Branch, Count  int
	Removed        bool
}

// changedReport is the part of a report's JSON that the tests of this file read.
type changedReport struct {
	Workspace  string
	Hosts      []string
	DurationS  float64 `json:"duration_s"`
	Guardrails map[string]string
	Revisions  []struct {
		AtS float64 `json:"at_s"`
	}
	Problems []struct {
		Kind, Apart string
		Actions     []string
		FirstS      float64 `json:"first_s"`
		LastS       float64 `json:"last_s"`
	}
	Coverage struct{ Branches struct{ Never []string } }
	Metrics  struct {
		Errors map[string]int
		Flow   map[string]struct{ Edges []edgeFigures }
		Bytes  struct{ Sent, Received float64 }
	}
}

func (w *workspace) changedReport() changedReport {
	w.t.Helper()
	return decode[changedReport](w.run(exitOK, "report", "-json"))
}

// awaitSeconds waits until the run has lasted for that much longer.
func (w *workspace) awaitSeconds(more float64) {
	w.t.Helper()
	until := w.changedReport().DurationS + more
	await(w.t, fmt.Sprint("second ", until), func() bool { return w.changedReport().DurationS >= until })
}

// openReport writes the HTML report, and opens it.
func (b *browser) openReport(w *workspace) {
	b.t.Helper()
	file := filepath.Join(b.t.TempDir(), "report.html")
	w.run(exitOK, "report", "-html", file)
	b.open("file://" + file)
}

// loadChartLines returns the lines of the open report's load charts, by unit and label, up to a second of the run.
func (b *browser) loadChartLines(until float64) map[string][]float64 {
	b.t.Helper()
	return evaluate[map[string][]float64](b, fmt.Sprintf(`Object.fromEntries(
		[...drawnCharts.values()].filter(({chart}) => chart.title.startsWith("Load in")).flatMap(({chart}) =>
			chart.lines.map((line) => [chart.title + ": " + line.label, line.y.filter((_, i) => line.x[i] < %v)])))`, until))
}

func TestPagesAndReportsStayTrueThroughAnApplyOnThreeAgents(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	f := newFleet(t, usualBinary, natstest.Single(t, natstest.Options{}).URL())
	var healthy atomic.Bool
	monitor := startServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !healthy.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, `{"up": true}`)
	}))
	const never, always = "metrics.error_rate == 0", "metrics.error_rate <= 1"
	const allFailed = "map[edited:failed monitor:failed removed:failed]"
	f.write("shop.sim.hcl", fmt.Sprintf(changingShop,
		branchBlock("percent = 30", "buy")+branchBlock("percent = 20", "leave")+branchBlock("percent = 20", "stumble"),
		notifyingGuardrail("edited", never)+notifyingGuardrail("removed", never), monitor))
	f.growTo(3)
	f.apply(exitOK)
	await(t, "three breaches", func() bool { return fmt.Sprint(f.changedReport().Guardrails) == allFailed })
	healthy.Store(true)
	f.awaitSeconds(2)
	b.openReport(f.workspace)
	past := math.Floor(evaluate[float64](b, "embeddedRun.timeline.at_s.at(-1)"))
	linesBefore := b.loadChartLines(past)

	// One branch is removed, one moves and is edited, and one that is never taken is put before another to its step.
	branches := branchBlock("when = self.id < 0", "leave") + branchBlock("percent = 20", "leave") +
		branchBlock("percent = 40", "buy")
	f.write("shop.sim.hcl", fmt.Sprintf(changingShop, branches, notifyingGuardrail("edited", always), monitor))
	f.apply(exitOK, "-var", "later=true")
	f.awaitSeconds(3)
	link := decode[struct {
		Link string `json:"dashboard_link"`
	}](f.run(exitOK, "status", "-json")).Link
	b.open(link)
	b.awaitText("main", "recovered at", "population.closing.model: arrivals -> clients")
	b.wantBreachedGuardrails()
	b.open("about:blank")
	f.run(exitFailed, "destroy", "-auto-approve").prints("✗ edited broke", "✗ removed broke", "✗ monitor broke")

	r := f.changedReport()
	b.openReport(f.workspace)
	b.wantBreachedGuardrails()
	equal(t, "the guardrails", fmt.Sprint(r.Guardrails), allFailed)
	f.run(exitOK, "report", "-markdown", "-").
		prints("❌ `edited`", "❌ `removed`", "❌ `monitor`", "3 probes in a row failed")
	f.run(exitOK, "report").omits("✓ edited")

	lines := b.loadChartLines(past)
	equal(t, "lines before the apply", len(linesBefore), 8)
	for name, before := range linesBefore {
		equal(t, "the past of "+name, fmt.Sprint(lines[name]), fmt.Sprint(before))
	}
	lines = b.loadChartLines(r.DurationS)
	equal(t, "the clients that came later", slices.Max(lines["Load in clients: closing wanted"]), 6)
	equal(t, "the arrivals that came later", slices.Max(lines["Load in arrivals/s: opening wanted"]), 9)

	b.wantBranchesOf(f.target, r)
	b.wantErrorsOf(f.target, r)

	hosts := slices.Sorted(slices.Values([]string{hostOf(f.target.url), hostOf(monitor)}))
	equal(t, "where it ran", fmt.Sprint(r.Workspace, r.Hosts), fmt.Sprint(f.name, hosts))
	equal(t, "on the page", b.text("#destination"), "workspace "+f.name+", against "+strings.Join(hosts, ", "))
	wantContains(t, "the events", b.text(`[aria-label="Events"]`),
		"behavior.shop.step.look.branch[2].percent: 20 -> 40", `delete population.leavers["soon"]: 12.5 arrivals/s`)
}

func hostOf(url string) string { return strings.TrimPrefix(url, "http://") }

func (b *browser) wantBreachedGuardrails() {
	b.t.Helper()
	items := b.texts(".checks li")
	for name, says := range map[string]string{
		"edited":  "an apply has since changed it",
		"removed": "an apply has since removed it",
		"monitor": "could not be judged (3 probes in a row failed: status_503",
	} {
		isCross := func(item string) bool { return strings.HasPrefix(item, "✗"+name) && strings.Contains(item, says) }
		if !slices.ContainsFunc(items, isCross) {
			b.t.Errorf("no check is a cross for %s that says %q: %q", name, says, items)
		}
	}
}

// wantBranchesOf compares the edges that leave step.look with the requests that they led to.
func (b *browser) wantBranchesOf(target *target, r changedReport) {
	b.t.Helper()
	bought, left, stumbled := target.count("/buy"), target.count("/leave"), target.count("/odd")
	edges := slices.DeleteFunc(r.Metrics.Flow["shop"].Edges, func(e edgeFigures) bool { return e.From != "look" })
	if len(edges) != 5 || edges[4].Count == 0 {
		b.t.Fatalf("the edges are %v", edges)
	}
	removed := edges[4].Count
	equal(b.t, "the edges", fmt.Sprint(edges), fmt.Sprint([]edgeFigures{
		{"look", "leave", "branch", 1, 0, false}, {"look", "leave", "branch", 2, left, false},
		{"look", "buy", "branch", 3, bought, false}, {"look", "stumble", "next", 0, stumbled - removed, false},
		{"look", "stumble", "branch", 3, removed, true},
	}))
	equal(b.t, "never taken", fmt.Sprint(r.Coverage.Branches.Never), "[shop.look: branch 1 to leave]")
	wantContains(b.t, "the graph's edges", strings.Join(b.texts(".edge:not(.unused) title"), "\n")+"\n",
		fmt.Sprintf("20%%: %d\n", left), fmt.Sprintf("40%%: %d\n", bought),
		fmt.Sprintf("branch, since removed: %d\n", removed), fmt.Sprintf("failed in this step: %d\n", stumbled))
	wantContains(b.t, "the dashed edges", strings.Join(b.texts(".edge.unused title"), "\n"), "if self.id < 0: 0")
}

func (b *browser) wantErrorsOf(target *target, r changedReport) {
	b.t.Helper()
	equal(b.t, "errors.expect", r.Metrics.Errors["expect"], target.count("/odd")+target.count("/even"))
	var names []string
	for _, p := range r.Problems {
		names = append(names, fmt.Sprint(p.Kind, p.Actions, p.Apart))
	}
	equal(b.t, "the problems", fmt.Sprint(names),
		"[expect[odd] expect[even] status_500[audit]action.audit status_503[health]guardrail.monitor]")
	// Only the population that the apply removed sends action.even.
	odd, even, applied := r.Problems[0], r.Problems[1], r.Revisions[0].AtS
	if even.FirstS >= even.LastS || even.LastS > applied+1 || odd.LastS < applied+2 {
		b.t.Errorf("with an apply at %v, the problems are %+v", applied, r.Problems)
	}
	const cells = `[aria-label="Kinds of error"] tbody td`
	equal(b.t, "the errors' actions", fmt.Sprint(b.texts(cells+":nth-child(3)")), "[odd even]")
	times := evaluate[[]string](b, fmt.Sprintf("[%v, %v].map(formatDuration)", even.FirstS, even.LastS))
	shown := b.texts(cells + ":is(:nth-child(4), :nth-child(5))")
	equal(b.t, "the first and the last", fmt.Sprint(shown[2:]), fmt.Sprint(times))
	wantContains(b.t, "the errors apart", b.text(`[aria-label="Errors counted apart"]`), "guardrail.monitor health")
	apart := b.texts(`[aria-label="Counted apart"] tbody tr > :nth-child(-n+2)`)
	equal(b.t, "the action counted apart", fmt.Sprint(apart[:2]), fmt.Sprint([]any{"action.audit", target.count("/fail")}))
	equal(b.t, "it is among the load's actions", strings.Contains(b.text(`[aria-label="Actions"]`), "audit"), false)
}

// sealedShop has a secret, and takes one of its hosts from the environment. Its verbs are the base_url of a route,
// and that of one which the second apply adds.
const sealedShop = `
variable "later" { default = false }
variable "key" {
  default   = "planted-secret"
  sensitive = true
}

provider "http" {
  base_url = env("TARGET")
  headers  = { X-Key = var.key }
}
provider "http" {
  alias    = "canary"
  base_url = %q
}
provider "http" {
  alias    = "added"
  base_url = %q
}

action "http_request" "page" {
  path    = "/page"
  headers = { X-Edition = var.later ? "sealed-later" : "sealed-first" }
}

behavior "read" {
  step "page" {
    do    = [action.page]
    think = "100ms"
  }
}

simulation "main" {
  population "readers" {
    behaviors = { read = 1 }
    clients   = var.later ? null : 8
    arrivals  = var.later ? 20 : null
  }
  route "canary" {
    percent   = 50
    providers = { http = http.canary }
  }
  dynamic "route" {
    for_each = var.later ? { added = 25 } : {}
    content {
      percent   = route.value
      providers = { http = http.added }
    }
  }
}`

func TestASealedRunNamesItsHostsAndKeepsItsChartsWhenPointsMerge(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	first, second := newTarget(t), newTarget(t)
	w := newEmptyWorkspace(t)
	w.env = append(w.env, "TARGET="+w.target.url+"/planted-path")
	w.write("main.sim.hcl", fmt.Sprintf(sealedShop, first.url, second.url))
	w.apply(exitOK)
	w.awaitSeconds(2)
	w.write("before.json", w.run(exitOK, "report", "-json", "-until", "1s").stdout.String())
	w.apply(exitOK, "-var", "later=true")
	w.awaitSeconds(2)
	w.destroy().prints("workspace default, against", "update action.page (its values are sealed)",
		"population.readers.model: clients -> arrivals")
	w.awaitQuiet()

	hosts := slices.Sorted(slices.Values([]string{hostOf(w.target.url), hostOf(first.url), hostOf(second.url)}))
	r := w.changedReport()
	equal(t, "the hosts", fmt.Sprint(r.Hosts), fmt.Sprint(hosts))
	for _, format := range []string{"-markdown", "-junit", "-csv", "-hlog", "-html"} {
		c := w.run(exitOK, "report", format, "-")
		c.prints(append(hosts, "default")...)
		c.omits("planted")
	}
	w.run(exitOK, "compare", "before.json", "main").prints("The runs differ in where they ran")
	w.wantNoneInStore("planted-secret", "sealed-first", "sealed-later")

	b.openReport(w)
	bySecond := b.chartAreas()
	w.mergeChartPoints()
	b.openReport(w)
	equal(t, "points after merging", evaluate[int](b, "embeddedRun.timeline.at_s.length") <= 2, true)
	merged := b.chartAreas()
	for _, name := range []string{"Load in arrivals/s: readers", "Load in arrivals/s: readers wanted", "Bytes: sent"} {
		if math.Abs(merged[name]-bySecond[name]) > 1e-4*bySecond[name] || bySecond[name] == 0 {
			t.Errorf("%s adds up to %v by the second, and to %v once merged", name, bySecond[name], merged[name])
		}
	}
	// A mean of clients covers whole seconds, and is drawn over the last part of a second too.
	const clients = "Load in clients: readers"
	if ratio := merged[clients] / bySecond[clients]; ratio < 0.999 || ratio > r.DurationS/math.Floor(r.DurationS)+0.001 {
		t.Errorf("%s adds up to %v by the second, and to %v once merged", clients, bySecond[clients], merged[clients])
	}
	equal(t, "the bytes on the chart", math.Abs(merged["Bytes: received"]/r.Metrics.Bytes.Received-1) < 1e-3, true)
	const hasNaN = `document.querySelector("main").innerHTML.includes("NaN")`
	equal(t, "a behavior with no branch is drawn with NaN", evaluate[bool](b, hasNaN), false)
	row := b.texts(`[aria-label="Actions"] tbody td:nth-last-child(-n+2)`)
	wantContains(t, "the terminal's bytes", w.run(exitOK, "report").stdout.String(), row[0], row[1])
}

// chartAreas returns the area under each line of the open report's charts over time, by title and label.
func (b *browser) chartAreas() map[string]float64 {
	b.t.Helper()
	return evaluate[map[string]float64](b, `Object.fromEntries([...drawnCharts.values()].flatMap(({chart}) =>
		chart.lines.map((line) => [chart.title + ": " + line.label,
			embeddedRun.timeline.width_s.reduce((sum, width, i) => sum + width * (line.y[i] ?? 0), 0)])))`)
}

// mergeChartPoints compacts the embedded store's history as it would be two hours on, when only minutes are kept.
func (w *workspace) mergeChartPoints() {
	w.t.Helper()
	s, err := store.Open(w.t.Context(), datadir.Folder(filepath.Join(w.dir, ".simload")), time.Minute)
	must(w.t, err)
	defer s.Close()
	must(w.t, s.NewCompactor().Compact(w.t.Context(), time.Now().Add(2*time.Hour)))
}

func (w *workspace) wantNoneInStore(texts ...string) {
	w.t.Helper()
	folder := os.DirFS(filepath.Join(w.dir, ".simload"))
	must(w.t, fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := fs.ReadFile(folder, name)
		for _, text := range texts {
			if strings.Contains(string(data), text) {
				w.t.Errorf("%s holds %q in clear", name, text)
			}
		}
		return err
	}))
}

func TestAHostFromASensitiveVariableIsMasked(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("provider.sim.hcl", fmt.Sprintf("variable \"url\" {\ndefault = %q\nsensitive = true\n}\n"+
		"provider \"http\" { base_url = \"${var.url}/\" }\n", w.target.url))
	w.simulate("once", "clients = 1\ntotal_sessions = 1")
	w.run(exitOK, "plan").omits(hostOf(w.target.url))
	w.apply(exitOK).prints("Sends to: (sensitive)")
	equal(t, "the hosts", fmt.Sprint(w.changedReport().Hosts), "[(sensitive)]")
}
