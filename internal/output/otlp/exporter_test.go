package otlp

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metricservice "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	traceservice "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	metricpb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/proto"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/span"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/metrics/exemplar"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/state"
)

const testKey = "key-of-the-team"

// fixture is an Exporter with a collector that speaks HTTP. The end-to-end tests use OpenTelemetry's own receiver.
type fixture struct {
	*Exporter
	exports chan []*metricpb.Metric

	mu     sync.Mutex
	logged strings.Builder
}

// newFixture takes the handler of the requests with spans.
func newFixture(t testing.TB, traces http.HandlerFunc, env ...string) *fixture {
	f := &fixture{exports: make(chan []*metricpb.Metric, 100)}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/traces", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // the server notices a client's leaving only after the body
		traces(w, r)
	})
	mux.HandleFunc("POST /v1/metrics", func(_ http.ResponseWriter, r *http.Request) {
		var request metricservice.ExportMetricsServiceRequest
		body, _ := io.ReadAll(r.Body)
		if err := proto.Unmarshal(body, &request); err == nil && len(request.ResourceMetrics) > 0 {
			f.exports <- request.ResourceMetrics[0].ScopeMetrics[0].Metrics
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	block := program.OTLPValues{Endpoint: server.URL, Headers: map[string]string{"x-team": testKey}}
	settings := mustResolve(t, block, append(env, "_TIMEOUT=60000")...)
	f.Exporter = New("1", log.New(f, "", 0))
	f.flushTimeout = time.Minute
	f.SetRuns(&state.Workspace{Specs: []state.RunSpec{{Run: "r", Simulation: "s"}, {Run: "other", Simulation: "o"}}})
	f.Configure(func(context.Context) (*Settings, error) { return settings, nil })
	t.Cleanup(f.cancel)
	return f
}

func (f *fixture) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.logged.Write(line)
}

func (f *fixture) logText() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.logged.String()
}

// flush ends a run as an agent does, and returns all its drops.
func (f *fixture) flush(run string) state.Dropped {
	dropped := f.Status(state.Progress{Run: run}).Dropped
	f.Flush(run, dropped.Add)
	f.flushes.Wait()
	return dropped
}

// lastExport returns the metrics of the latest export so far.
func (f *fixture) lastExport() (last []*metricpb.Metric) {
	for len(f.exports) > 0 {
		last = <-f.exports
	}
	return last
}

func metricNamed(export []*metricpb.Metric, name string) *metricpb.Metric {
	if i := slices.IndexFunc(export, func(m *metricpb.Metric) bool { return m.Name == name }); i >= 0 {
		return export[i]
	}
	return nil
}

// sumOf adds up the points of a counter that have an attribute, given as NAME=VALUE.
func sumOf(export []*metricpb.Metric, name, attribute string) (sum int64) {
	for _, point := range metricNamed(export, name).GetSum().GetDataPoints() {
		if slices.Contains(listAttributes(point.Attributes), attribute) {
			sum += point.GetAsInt()
		}
	}
	return sum
}

func accept(http.ResponseWriter, *http.Request) {}

// oneSession returns the spans of a session with one request.
func oneSession(run string) []span.Span {
	root := span.Span{
		Name: "browse", Run: run, Simulation: "day", Population: "shoppers", Client: 12345, Session: 7,
		Start: time.Now(), End: time.Now(), Context: call.SpanContext{TraceID: [16]byte{1}, SpanID: [8]byte{1}},
	}
	step, attempt := root, root
	step.Kind, step.Name, step.Parent = span.Step, "browse.look", [8]byte{1}
	attempt.Kind, attempt.Name, attempt.Parent, attempt.Provider = span.Attempt, "view", [8]byte{2}, "http"
	attempt.Exchange = call.Exchange{Method: "GET", URL: "http://127.0.0.1:8080/products/17", Status: 200, HasStatus: true}
	return []span.Span{attempt, step, root}
}

func TestEverySpanIsCountedWhenTheCollectorHangs(t *testing.T) {
	t.Parallel()
	f := newFixture(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	f.flushTimeout = time.Second
	const sessions = 20_000
	for range sessions {
		f.AddSpans(oneSession("r"))
	}
	early := f.Status(state.Progress{Run: "r"}).Dropped
	if kept := 3*sessions - early.Spans; kept > (maxBatches+1)*batchSize || early.Cause != queueFull {
		t.Errorf("%d spans are kept, after %+v", kept, early)
	}
	late := f.flush("r")
	if early.Spans+late.Spans != 3*sessions || !strings.Contains(late.Cause, "no answer within 1s") {
		t.Errorf("got %+v and then %+v, want %d spans in all", early, late, 3*sessions)
	}
	if want := "run r has dropped 60000 of its spans"; !strings.Contains(f.logText(), want) {
		t.Errorf("the log lacks %q:\n%s", want, f.logText())
	}
	// On a slow machine the flush may give up on the metrics too, and then exports no count.
	for exported := int64(0); late.MetricExports == 0 && exported != 3*sessions; {
		select {
		case export := <-f.exports:
			exported = sumOf(export, "simload.export.dropped", "simload.signal=spans")
		case <-time.After(time.Minute):
			t.Fatalf("the metric counts %d dropped spans", exported)
		}
	}
}

func TestWhatTheCollectorAnswersDecidesWhatIsDropped(t *testing.T) {
	t.Parallel()
	partial := func(rejected int64) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			body, _ := proto.Marshal(&traceservice.ExportTraceServiceResponse{
				PartialSuccess: &traceservice.ExportTracePartialSuccess{
					RejectedSpans: rejected, ErrorMessage: testKey + " is\x1b over quota (9 spans rejected)",
				},
			})
			w.Header().Set("Content-Type", "application/x-protobuf")
			_, _ = w.Write(body)
		}
	}
	refuse := func(w http.ResponseWriter, _ *http.Request) { http.Error(w, testKey, http.StatusUnauthorized) }
	var tries atomic.Int32
	busyOnce := func(w http.ResponseWriter, _ *http.Request) {
		try := tries.Add(1)
		if try == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		spans   int64
		cause   string
	}{
		"success":         {accept, 0, ""},
		"a warning":       {partial(0), 0, ""},
		"a retry":         {busyOnce, 0, ""},
		"partial success": {partial(2), 2, `(sensitive) is\x1b over quota`},
		"too many":        {partial(99), 3, "over quota"},
		"refusal":         {refuse, 3, "401"},
		"redirect":        {http.RedirectHandler("/v1/metrics", http.StatusTemporaryRedirect).ServeHTTP, 3, "307"},
	} {
		f := newFixture(t, c.handler)
		f.AddSpans(oneSession("r"))
		got := f.flush("r")
		exported := sumOf(f.lastExport(), "simload.export.dropped", "simload.signal=spans")
		if got.Spans != c.spans || exported != c.spans || got.MetricExports != 0 || !strings.Contains(got.Cause, c.cause) ||
			strings.Contains(got.Cause+f.logText(), testKey) {
			t.Errorf("%s: got %+v with %d in the metric, want %d and %q", name, got, exported, c.spans, c.cause)
		}
	}
}

func TestSettingsThatCannotBeLoadedDropEverything(t *testing.T) {
	t.Parallel()
	f := newFixture(t, accept)
	f.Configure(func(context.Context) (*Settings, error) { return nil, errors.New("KEY is not set") })
	f.AddSpans(slices.Concat(oneSession("r"), oneSession("other"), oneSession("r")))
	for run, spans := range map[string]int64{"r": 6, "other": 3} {
		if got := f.flush(run); got.Spans != spans || got.MetricExports == 0 || got.Cause != "KEY is not set" {
			t.Errorf("%s: got %+v", run, got)
		}
	}
}

func TestNothingIsKeptWithoutTheBlock(t *testing.T) {
	t.Parallel()
	f := newFixture(t, func(http.ResponseWriter, *http.Request) { t.Error("spans were sent") })
	f.Configure(nil)
	f.AddSpans(oneSession("r"))
	f.AddSample(sampleOf(1))
	status := f.Status(state.Progress{Run: "r", Revision: 1, Stage: state.StageDone})
	f.Close()
	if status != (state.ExportStatus{}) || len(f.exports) > 0 {
		t.Errorf("got %+v, and %d exports", status, len(f.exports))
	}
}

// sampleOf returns a second with some requests of the load, and as many that are counted apart.
func sampleOf(requests int) metrics.Sample {
	set := new(metrics.Set)
	for _, key := range []metrics.Key{{Population: "p", Action: "a"}, {Auxiliary: "client.admin", Action: "a"}} {
		s := set.Series(key)
		s.OK = int64(requests)
		*s.Counter(metrics.BytesSent), *s.Counter("rows") = 100*s.OK, 2*s.OK
		for range requests {
			s.Latency.Record(time.Millisecond)
		}
	}
	q := set.Queue("q")
	q.Put = int64(requests)
	q.Observe("", 0, metrics.QueueLevel{Depth: int64(requests), Oldest: time.Second})
	x := exemplar.Exemplar{Population: "p", Action: "a", Latency: time.Millisecond, TraceID: [16]byte{byte(requests)}}
	sampled, apart := x, x
	sampled.Sampled, apart.Sampled, apart.Apart = true, true, true
	return metrics.Sample{
		Progress: state.Progress{Run: "r"}, Metrics: set, Exemplars: []exemplar.Exemplar{x, sampled, apart},
	}
}

func TestTemporalityDecidesWhatAnExportHolds(t *testing.T) {
	t.Parallel()
	for preference, want := range map[string]int64{"cumulative": 8, "delta": 5} {
		f := newFixture(t, accept, "_METRICS_TEMPORALITY_PREFERENCE="+preference)
		f.AddSample(sampleOf(3))
		<-f.exports // a run's first sample goes out at once
		f.AddSample(sampleOf(5))
		f.Close()
		export := f.lastExport()
		latency := metricNamed(export, "simload.action.latency").GetExponentialHistogram().GetDataPoints()
		got := []int64{
			sumOf(export, "simload.actions", "simload.result=ok"), int64(latency[0].Count),
			sumOf(export, "simload.bytes", "simload.direction=sent") / 100,
			sumOf(export, "simload.provider.counters", "simload.counter=rows") / 2,
			sumOf(export, "simload.queue.put", "simload.queue=q"),
		}
		if !slices.Equal(got, []int64{want, want, want, want, want}) || len(latency) != 1 {
			t.Errorf("%s: got %v in %d series, want %d each", preference, got, len(latency), want)
		}
		gauge := func(name string) *metricpb.NumberDataPoint {
			return metricNamed(export, name).GetGauge().GetDataPoints()[0]
		}
		depth, oldest := gauge("simload.queue.depth").GetAsInt(), gauge("simload.queue.oldest").GetAsDouble()
		if depth != 5 || oldest != 1 {
			t.Errorf("%s: the queue holds %d values, the oldest for %v s, want the last sample's", preference, depth, oldest)
		}
		if x := latency[0].Exemplars; len(x) != 1 || x[0].TraceId[0] != 5 || x[0].GetAsDouble() != 0.001 {
			t.Errorf("%s: got the exemplars %v, want the sampled one of the last interval", preference, x)
		}
	}
}

// BenchmarkSpan measures a span from AddSpans to the collector's answer. With -cpu 1 that is all its CPU time, and the
// collector's reading of it too.
func BenchmarkSpan(b *testing.B) {
	f := newFixture(b, accept)
	session := oneSession("r")
	const sessions = 10_000
	for b.Loop() {
		for range sessions {
			f.AddSpans(session)
		}
		if dropped := f.flush("r"); dropped.Spans > 0 {
			b.Fatal(dropped)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*sessions*len(session)), "ns/span")
}
