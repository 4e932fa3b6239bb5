package prometheus

import (
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/simload/simload/internal/state"
)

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
	for _, d := range []*prometheus.Desc{
		actionsDesc, refusedDesc, skippedDesc, errorsDesc, latencyDesc, serviceDesc, lagDesc,
		startedDesc, sessionsDesc, outcomesDesc, activeDesc, desiredDesc,
	} {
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
	for key, from := range s.series {
		c.series[key] = new(*from)
		c.series[key].errors = maps.Clone(from.errors)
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
	for population, level := range s.levels {
		if time.Since(s.sampledAt) > clientGaugeTTL {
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
	to.histogram(latencyDesc, &s.latency)
	to.histogram(serviceDesc, &s.service)
}

// emitter sends metrics to a scrape, with a fixed list of label values.
type emitter struct {
	out    chan<- prometheus.Metric
	labels []string
}

func (s emitter) with(labels ...string) emitter {
	return emitter{s.out, slices.Concat(s.labels, labels)}
}

func (s emitter) counter(d *prometheus.Desc, n int64) {
	s.value(d, prometheus.CounterValue, float64(n))
}

func (s emitter) value(d *prometheus.Desc, kind prometheus.ValueType, v float64) {
	s.out <- prometheus.MustNewConstMetric(d, kind, v, s.labels...)
}

func (s emitter) histogram(d *prometheus.Desc, h *histogram) {
	cumulative, below := map[float64]uint64{}, uint64(0)
	for i, bound := range bucketBounds {
		below += h.buckets[i]
		cumulative[bound.Seconds()] = below
	}
	s.out <- prometheus.MustNewConstHistogram(d, h.count, h.seconds, cumulative, s.labels...)
}
