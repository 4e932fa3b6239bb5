package prometheus

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

func TestCountersAddUpAndBytesHaveADirection(t *testing.T) {
	e, err := Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	e.SetWorkspace(&state.Workspace{Specs: []state.RunSpec{{Run: "r", Simulation: "s"}}})
	set := new(metrics.Set)
	s := set.Series(metrics.Key{Population: "p", Action: "a"})
	*s.Counter(metrics.BytesSent), *s.Counter(metrics.BytesReceived), *s.Counter("rows") = 1, 2, 3
	for range 2 {
		e.AddSample(metrics.Sample{Progress: state.Progress{Run: "r"}, Metrics: set})
	}
	scrape := httptest.NewRecorder()
	e.server.Handler.ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, want := range []string{
		`simload_bytes_total{action="a",direction="sent",population="p",route="",simulation="s"} 2`,
		`simload_bytes_total{action="a",direction="received",population="p",route="",simulation="s"} 4`,
		`simload_provider_counters_total{action="a",counter="rows",population="p",route="",simulation="s"} 6`,
	} {
		if !strings.Contains(scrape.Body.String(), want+"\n") {
			t.Errorf("the scrape lacks %s:\n%s", want, scrape.Body)
		}
	}
}

func TestAQueueHasItsTotalsAndItsLatestLevel(t *testing.T) {
	e := &Exporter{simulations: map[string]*simulation{}}
	e.SetWorkspace(&state.Workspace{Specs: []state.RunSpec{{Run: "r", Simulation: "s"}}})
	add := func(stage state.Stage, depth int64) {
		set := new(metrics.Set)
		q := set.Queue(`shop["eu"].orders`)
		q.Put, q.Taken, q.Dropped = 5, 1, 2
		q.Age.Record(time.Second)
		q.Observe("", 0, metrics.QueueLevel{Depth: depth, Oldest: 1500 * time.Millisecond})
		progress := state.Progress{Run: "r", Stage: stage, Populations: map[string]state.Level{}}
		e.AddSample(metrics.Sample{Progress: progress, Metrics: set})
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(e)
	scrape := func() string {
		out := httptest.NewRecorder()
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(out, httptest.NewRequest(http.MethodGet, "/", nil))
		return strings.ReplaceAll(out.Body.String(), `{queue="shop[\"eu\"].orders",simulation="s"}`, "")
	}
	add(state.StageSettled, 9)
	add(state.StageSettled, 4)
	for _, want := range []string{
		"put_total 10", "taken_total 2", "dropped_total 4", "age_seconds_sum 2", "depth 4", "oldest_seconds 1.5",
	} {
		if !strings.Contains(scrape(), "simload_queue_"+want+"\n") {
			t.Errorf("the scrape lacks %s:\n%s", want, scrape())
		}
	}
	add(state.StageDone, 4)
	if strings.Contains(scrape(), "simload_queue_depth") {
		t.Error("a run that has ended still has a depth")
	}
}

func TestKindsOfErrorAreBoundedAndStayText(t *testing.T) {
	const seconds = 100
	s := &series{errors: map[string]int64{}}
	for i := range seconds {
		var second metrics.Series
		second.RecordError(fmt.Sprint("\x1b[2J", i), "", time.Second)
		s.add(&second)
	}
	if len(s.errors) != maxErrorKinds+1 || s.errors[metrics.OtherKind] != seconds-maxErrorKinds ||
		s.errors[`\x1b[2J0`] != 1 {
		t.Errorf("the kinds are %#v", s.errors)
	}
}
