//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/metrics/exemplar"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/natstest"
)

// Each session of the pickable behavior sends two requests, whose ids are the action's name and the session's number.
const pickable = `
action "http_request" "order" {
  path  = "/order"
  query = { id = self.id, customer = "customer-${self.id}" }
}

behavior "pickable" {
  step "buy" { do = [action.visit, action.order] }
}`

const hostileReply = `<img src=x onerror=obeyed=1> out of stock`

// serveOneSlowAndOneFailed answers the visit of session 20 slowly, and fails the order of session 130.
func serveOneSlowAndOneFailed(out http.ResponseWriter, r *http.Request) {
	id := r.URL.Path[1:] + "-" + r.URL.Query().Get("id")
	out.Header().Set("X-Request-Id", "<b>"+id)
	switch id {
	case "visit-20":
		pause(time.Second)
	case "order-130":
		http.Error(out, hostileReply, http.StatusInternalServerError)
	}
}

func TestAPointOfAChartOpensTheRequestsBehindIt(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	servers := natstest.Single(t, natstest.Options{})
	f := newFleet(t, noRaceBinary, servers.URL())
	f.growTo(3)
	traceRequests := make(chan *http.Request, 8)
	traces := startServer(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/trace/") {
			traceRequests <- r
		}
	}))
	f.serve(serveOneSlowAndOneFailed)
	f.write("pickable.sim.hcl", pickable)
	f.simulate("pickable", "arrivals = 50", `duration = "4s"`,
		fmt.Sprintf("tracing {\npercent = 100\nlink = %q\n}", traces+"/trace/{trace_id}"))
	f.start("apply", "-auto-approve").wait() // its verdict depends on how busy the machine is
	b.do(chromedp.Navigate(f.dashboardClient().link()))
	b.awaitRun(f.runID(), f.report().Result)

	b.clickPoint("Errors", b.highestPoint("error_rate"))
	b.awaitText("#samples li", "order", "status_500", "GET http://", "customer=customer-130", "<b>order-130", hostileReply)
	equal(t, "failures", len(b.texts("#samples li")), 1)
	equal(t, "markup was interpreted", evaluate[bool](b, `"obeyed" in window || document.images.length > 0`), false)
	b.pickSlowestByKeys()

	b.goTo("view=errors")
	b.awaitText("#run", "Kinds of error")
	b.press(`[aria-label="Kinds of error"] tbody button`, kb.Enter)
	b.awaitText("#samples", "in the whole run", "<b>order-130")

	b.goTo("view=actions")
	b.awaitText("#run", "service p99")
	b.press(`[aria-label="Actions"] tbody button`, kb.Enter)
	b.clickPoint("order: latency", b.highestPoint("latency_ms.max"))
	b.awaitText("#samples", "Samples of order", "<b>order-")
	equal(t, "the actions", strings.Join(slices.Compact(b.texts("#samples li b:first-child")), " "), "order")

	b.do(chromedp.Click(chromedp.CSS("#samples li a")))
	await(t, "the trace to be opened", func() bool { return len(traceRequests) > 0 })
	opened := <-traceRequests
	equal(t, "the referrer", opened.Referer(), "")
	wantContains(t, "the sample", b.text("#samples li"), "trace "+strings.TrimPrefix(opened.URL.Path, "/trace/"))
	b.bringToFront()

	f.run(exitOK, "report", "-html", "report.html")
	wantNoSecrets(t, "the report", f.read("report.html"), "out of stock", "customer-", "order-130")
	b.open("file://" + f.dir + "/report.html")
	b.awaitText("#errors", "status_500")
	equal(t, "controls for samples in the report", len(b.texts("#samples, .pickable, #errors tbody button")), 0)

	f.storeLongRun(servers.Backend(f.name))
	b.do(chromedp.Navigate(f.startDashboard().awaitLink(1).link() + "#run=long"))
	b.wantSamplesOfAMergedPoint()
}

// highestPoint returns the index of the highest point in a column of the timeline.
func (b *browser) highestPoint(column string) int {
	b.t.Helper()
	return evaluate[int](b, fmt.Sprintf("((ys) => ys.indexOf(Math.max(...ys)))(live.run.timeline.%s)", column))
}

// clickPoint clicks the point with that index, and misses it by two pixels, as a person would.
func (b *browser) clickPoint(chart string, index int) {
	b.t.Helper()
	container := fmt.Sprintf("[data-chart=%q]", chart)
	await(b.t, "the chart "+chart, func() bool { return len(b.texts(container+" .u-over")) == 1 })
	plot := b.reveal(container + " .u-over")
	const position = "(({plot}) => plot.valToPos(plot.data[0][%d], 'x'))(drawnCharts.get(document.querySelector(`%s`)))"
	left := evaluate[float64](b, fmt.Sprintf(position, index, container))
	b.do(chromedp.MouseClickXY(plot.Left+left-2, plot.Top+5))
}

func (b *browser) pickSlowestByKeys() {
	b.t.Helper()
	const chart = `[data-chart="Latency"] [tabindex]`
	point := b.highestPoint("latency_ms.max")
	slowest := evaluate[string](b, "formatMillis(live.run.report.metrics.latency_ms.max)")
	b.press(chart, strings.Repeat(kb.ArrowLeft, 10)+strings.Repeat(kb.ArrowRight, point)+kb.Enter)
	b.awaitText("#samples li", slowest)
	b.awaitText("#samples", fmt.Sprintf("from %ds to", point))
	b.do(chromedp.KeyEvent(kb.Escape))
	b.awaitEmpty("#samples")
	equal(b.t, "the chart has the focus again", len(b.texts(chart+":focus")), 1)
}

// storeLongRun stops the agents, and stores the run "long": 800 s with a request in each, from three agents in turn.
// The request of second 401 is the slowest, and those of seconds 399 to 402 fail, each with an error of its own.
func (f *fleet) storeLongRun(backend state.Backend) {
	t, id := f.t, f.runID()
	for _, m := range f.members {
		m.signal(syscall.SIGTERM)
		m.wait()
	}
	s, err := store.Connect(t.Context(), backend)
	must(t, err)
	defer s.Close()
	records, err := s.Read(t.Context())
	must(t, err)
	const seconds = 800
	run := records.Runs[id]
	run.ID, run.Elapsed = "long", seconds*time.Second
	run.Declared.TraceLink = "javascript:obeyed='{trace_id}'"
	for second := range int64(seconds) {
		at := time.Duration(second) * time.Second
		x := exemplar.Exemplar{
			Action: "visit", Population: "users", SentAt: run.StartedAt.Add(at).UnixNano(), Ended: at + time.Second/2,
			Latency: time.Millisecond, RequestID: fmt.Sprint("of-second-", second), TraceID: [16]byte{1}, Sampled: true,
		}
		if second == 401 {
			x.Latency = 400 * time.Millisecond
		}
		set := new(metrics.Set)
		series := set.Series(metrics.Key{Population: x.Population, Action: x.Action})
		series.Latency.Record(x.Latency)
		if second >= 399 && second <= 402 {
			x.Error = fmt.Sprint("status_", second+100)
			series.Failed++
		} else {
			series.OK++
		}
		agent := fmt.Sprint("agent", second%3)
		progress := state.Progress{Run: run.ID, Agent: agent, Second: second, Elapsed: at + time.Second}
		sample := metrics.Sample{Progress: progress, Metrics: set, Exemplars: []exemplar.Exemplar{x}}
		must(t, s.PutSample(t.Context(), fmt.Sprint("long", second), sample))
	}
	term, err := s.Campaign(t.Context(), "test", time.Minute, records.Lease)
	must(t, err)
	must(t, term.PutRun(t.Context(), run))
	must(t, term.Resign(t.Context()))
}

func (b *browser) wantSamplesOfAMergedPoint() {
	b.t.Helper()
	b.awaitText("#count", "800")
	equal(b.t, "the width of a point", evaluate[float64](b, "live.run.timeline.step_s"), 2)
	for _, pick := range []struct{ chart, column, first, second string }{
		{"Latency", "latency_ms.max", "of-second-401", "of-second-400"},
		{"Errors", "error_rate", "of-second-400", "of-second-401"},
	} {
		b.clickPoint(pick.chart, b.highestPoint(pick.column))
		b.awaitText("#samples h3", "from 6m40s to 6m42s")
		b.awaitText("#samples li:first-child", pick.first)
		b.awaitText("#samples li:last-child", pick.second)
		equal(b.t, "the samples of the point", len(b.texts("#samples li")), 2)
		equal(b.t, "links that are not http", len(b.texts("#samples a")), 0)
	}
}
