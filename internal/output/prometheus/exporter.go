// Package prometheus serves the metrics of the load that one agent sends, for Prometheus to scrape.
package prometheus

import (
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const (
	transferTimeout = 30 * time.Second
	// maxConcurrentScrapes bounds the CPU that scraping can take from generating load.
	maxConcurrentScrapes = 4
)

// Exporter accumulates an agent's samples, and serves the totals over HTTP. It is safe for concurrent use.
type Exporter struct {
	listener net.Listener
	server   *http.Server

	mu                sync.Mutex
	simulations, runs map[string]*simulation // by name, and by run id
}

// Listen starts to serve /metrics at a host:port.
func Listen(address string) (*Exporter, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	e := &Exporter{listener: listener, simulations: map[string]*simulation{}}
	registry, mux := prometheus.NewRegistry(), http.NewServeMux()
	registry.MustRegister(e)
	options := promhttp.HandlerOpts{MaxRequestsInFlight: maxConcurrentScrapes}
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, options))
	e.server = &http.Server{Handler: mux, ReadTimeout: transferTimeout, WriteTimeout: transferTimeout}
	go e.server.Serve(listener) //nolint:errcheck // it ends with Close
	return e, nil
}

// URL returns the address to scrape.
func (e *Exporter) URL() string { return "http://" + e.listener.Addr().String() + "/metrics" }

// Close stops serving and releases the address.
func (e *Exporter) Close() {
	e.server.Close()
	e.listener.Close()
}

// SetWorkspace updates the set of known runs, and drops the simulations that have left the workspace.
func (e *Exporter) SetWorkspace(w *state.Workspace) {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.simulations, func(name string, _ *simulation) bool { return w.Latest(name) == nil })
	runs := map[string]*simulation{}
	for _, spec := range w.Specs {
		s := e.simulations[spec.Simulation]
		if s == nil {
			s = &simulation{
				series: map[metrics.Key]*series{}, sessions: map[string]sessions{}, outcomes: map[string]float64{},
				queues: map[string]queue{},
			}
			e.simulations[spec.Simulation] = s
		}
		runs[spec.Run] = s
		if e.runs[spec.Run] == nil {
			s.retainDeclared(spec.Declared)
		}
	}
	e.runs = runs
}

// AddSample adds a sample to the totals. It ignores runs that SetWorkspace has not listed.
func (e *Exporter) AddSample(sample metrics.Sample) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s := e.runs[sample.Run]; s != nil {
		s.add(sample)
	}
}

// maxErrorKinds bounds the kinds of error of one series, as a report does.
const maxErrorKinds = 32

var bucketBounds = [...]time.Duration{
	500 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond,
	25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second, time.Minute,
}

// histogram keeps only the exported buckets, so that a series takes little memory.
type histogram struct {
	count   uint64
	seconds float64
	buckets [len(bucketBounds)]uint64
}

func (h *histogram) add(from *metrics.Histogram) {
	h.count += uint64(from.Count())
	h.seconds += from.SumSeconds()
	from.AddToBuckets(bucketBounds[:], h.buckets[:])
}

type series struct {
	ok, failed, interrupted, skipped int64
	refused                          int64
	errors, counters                 map[string]int64
	latency, service                 histogram
}

func (s *series) add(from *metrics.Series) {
	s.ok += from.OK
	s.failed += from.Failed
	s.interrupted += from.Interrupted
	s.refused += from.Refused
	s.skipped += from.Skipped
	s.latency.add(&from.Latency)
	s.service.add(&from.Service)
	for name, n := range from.EachCounter() {
		s.counters[termfmt.Safe(name)] += *n
	}
	for kind, n := range from.EachError() {
		kind = termfmt.Safe(kind)
		if _, known := s.errors[kind]; !known && len(s.errors) >= maxErrorKinds {
			kind = metrics.OtherKind
		}
		s.errors[kind] += n
	}
}

type sessions struct{ started, completed, failed, interrupted, dropped, missed int64 }

func (s sessions) plus(from *metrics.Sessions) sessions {
	return sessions{
		s.started + from.Started, s.completed + from.Completed, s.failed + from.Failed,
		s.interrupted + from.Interrupted, s.dropped + from.Dropped, s.missed + from.Missed,
	}
}

// simulation holds this agent's totals over all runs of one simulation. Outcome names and error kinds
// are stored escaped: they can be any text, and Prometheus's format lets control characters through.
type simulation struct {
	series   map[metrics.Key]*series
	sessions map[string]sessions
	outcomes map[string]float64
	queues   map[string]queue
	lag      histogram
	// levels has each population's clients in the latest sample, which arrived at sampledAt. It is nil between runs.
	levels    map[string]state.Level
	sampledAt time.Time
}

func (s *simulation) add(sample metrics.Sample) {
	s.levels, s.sampledAt = maps.Clone(sample.Populations), time.Now()
	if sample.Stage == state.StageDone {
		s.levels = nil
	}
	for key, from := range sample.Metrics.EachSeries() {
		if key.Auxiliary != "" { // not part of the load
			continue
		}
		if s.series[key] == nil {
			s.series[key] = &series{errors: map[string]int64{}, counters: map[string]int64{}}
		}
		s.series[key].add(from)
		s.lag.add(&from.Lag)
	}
	for population, from := range sample.Metrics.EachSessions() {
		s.sessions[population] = s.sessions[population].plus(from)
	}
	for name, n := range sample.Metrics.EachOutcome() {
		s.outcomes[termfmt.Safe(name)] += *n
	}
	for name, from := range sample.Metrics.EachQueue() {
		s.queues[name] = s.queues[name].plus(from)
	}
}

// retainDeclared drops the series that a new run no longer declares. Otherwise labels would pile up with each edit.
func (s *simulation) retainDeclared(names state.Declared) {
	maps.DeleteFunc(s.series, func(key metrics.Key, _ *series) bool {
		return !slices.Contains(names.Actions[key.Population], key.Action) || slices.Contains(names.Apart, key.Action) ||
			key.Route != "" && !slices.Contains(names.Routes, key.Route)
	})
	maps.DeleteFunc(s.sessions, func(population string, _ sessions) bool {
		_, named := names.Actions[population]
		return !named
	})
	maps.DeleteFunc(s.queues, func(name string, _ queue) bool { return !slices.Contains(names.Queues, name) })
	maps.DeleteFunc(s.outcomes, func(label string, _ float64) bool {
		return !slices.ContainsFunc(names.Outcomes, func(name string) bool { return termfmt.Safe(name) == label })
	})
}

// clientGaugeTTL is how long the client gauges last without a sample. An agent that has lost its shards sends no more.
const clientGaugeTTL = 5 * time.Second

func newDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("simload_"+name, help, append([]string{"simulation"}, labels...), nil)
}

func newSeriesDesc(name, help string, labels ...string) *prometheus.Desc {
	return newDesc(name, help, append([]string{"population", "action", "route"}, labels...)...)
}

// The metric names are a public interface, and must not change.
var (
	actionsDesc  = newSeriesDesc("actions_total", "Attempts that were sent, by how they ended.", "result")
	refusedDesc  = newSeriesDesc("actions_refused_total", "Failed attempts that were never sent.")
	skippedDesc  = newSeriesDesc("actions_skipped_total", "Actions that were not sent.")
	errorsDesc   = newSeriesDesc("action_errors_total", "Errors, by kind.", "kind")
	bytesDesc    = newSeriesDesc("bytes_total", "Bytes of requests and replies, without TLS.", "direction")
	countersDesc = newSeriesDesc("provider_counters_total", "The other counters that providers report.", "counter")
	latencyDesc  = newSeriesDesc("action_latency_seconds", "Time from when an action was due to its answer.")
	serviceDesc  = newSeriesDesc("action_service_seconds", "Time from when an action was sent to its answer.")
	lagDesc      = newDesc("lag_seconds", "How late simload itself was in sending.")
	startedDesc  = newDesc("sessions_started_total", "Sessions that began.", "population")
	sessionsDesc = newDesc("sessions_total", "Sessions that ended or never began, by result.", "population", "result")
	outcomesDesc = newDesc("outcomes_total", "The configuration's business counters.", "outcome")
	activeDesc   = newDesc("clients_active", "Clients that are running.", "population")
	desiredDesc  = newDesc("clients_desired", "Clients that are wanted.", "population")
)

// Describe implements prometheus.Collector.
func (e *Exporter) Describe(out chan<- *prometheus.Desc) {
	for _, d := range append([]*prometheus.Desc{
		actionsDesc, refusedDesc, skippedDesc, errorsDesc, bytesDesc, countersDesc, latencyDesc, serviceDesc, lagDesc,
		startedDesc, sessionsDesc, outcomesDesc, activeDesc, desiredDesc,
	}, queueDescs...) {
		out <- d
	}
}

// Collect implements prometheus.Collector. It works on a copy, so that a slow scrape does not block AddSample.
func (e *Exporter) Collect(out chan<- prometheus.Metric) {
	e.mu.Lock()
	copies := map[string]*simulation{}
	for name, s := range e.simulations {
		copies[name] = s.clone()
	}
	e.mu.Unlock()
	for name, s := range copies {
		s.collect(emitter{out, []string{name}})
	}
}

func (s *simulation) clone() *simulation {
	c := *s
	c.series, c.sessions, c.outcomes = maps.Clone(s.series), maps.Clone(s.sessions), maps.Clone(s.outcomes)
	c.queues = maps.Clone(s.queues)
	for key, from := range s.series {
		c.series[key] = new(*from)
		c.series[key].errors, c.series[key].counters = maps.Clone(from.errors), maps.Clone(from.counters)
	}
	return &c
}

func (s *simulation) collect(to emitter) {
	to.histogram(lagDesc, &s.lag)
	for key, series := range s.series {
		series.collect(to.with(key.Population, key.Action, key.Route))
	}
	for name, total := range s.outcomes {
		to.with(name).value(outcomesDesc, prometheus.CounterValue, total)
	}
	for population, n := range s.sessions {
		to.with(population).counter(startedDesc, n.started)
		for result, count := range map[string]int64{
			"completed": n.completed, "failed": n.failed, "interrupted": n.interrupted, "dropped": n.dropped, "missed": n.missed,
		} {
			to.with(population, result).counter(sessionsDesc, count)
		}
	}
	isStale := time.Since(s.sampledAt) > clientGaugeTTL
	for name, q := range s.queues {
		q.collectTotals(to.with(name))
		if s.levels != nil && !isStale {
			q.collectLevel(to.with(name))
		}
	}
	for population, level := range s.levels {
		if isStale {
			level = state.Level{}
		}
		to.with(population).value(activeDesc, prometheus.GaugeValue, float64(level.Active))
		to.with(population).value(desiredDesc, prometheus.GaugeValue, float64(level.Desired))
	}
}

func (s *series) collect(to emitter) {
	to.with("ok").counter(actionsDesc, s.ok)
	to.with("failed").counter(actionsDesc, s.failed)
	to.with("interrupted").counter(actionsDesc, s.interrupted)
	to.counter(refusedDesc, s.refused)
	to.counter(skippedDesc, s.skipped)
	for kind, n := range s.errors {
		to.with(kind).counter(errorsDesc, n)
	}
	for name, n := range s.counters {
		switch name {
		case metrics.BytesSent:
			to.with("sent").counter(bytesDesc, n)
		case metrics.BytesReceived:
			to.with("received").counter(bytesDesc, n)
		default:
			to.with(name).counter(countersDesc, n)
		}
	}
	to.histogram(latencyDesc, &s.latency)
	to.histogram(serviceDesc, &s.service)
}

// emitter sends metrics to a scrape, with a fixed list of label values.
type emitter struct {
	out    chan<- prometheus.Metric
	labels []string
}

func (e emitter) with(labels ...string) emitter {
	return emitter{e.out, slices.Concat(e.labels, labels)}
}

func (e emitter) counter(d *prometheus.Desc, n int64) {
	e.value(d, prometheus.CounterValue, float64(n))
}

func (e emitter) value(d *prometheus.Desc, kind prometheus.ValueType, v float64) {
	e.out <- prometheus.MustNewConstMetric(d, kind, v, e.labels...)
}

func (e emitter) histogram(d *prometheus.Desc, h *histogram) {
	cumulative, below := map[float64]uint64{}, uint64(0)
	for i, bound := range bucketBounds {
		below += h.buckets[i]
		cumulative[bound.Seconds()] = below
	}
	e.out <- prometheus.MustNewConstHistogram(d, h.count, h.seconds, cumulative, e.labels...)
}
