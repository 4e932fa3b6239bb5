package prometheus

import (
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/simload/simload/internal/state"
)

// levelsStand is how long a sample speaks for the clients. An agent that has lost its share sends no more.
const levelsStand = 5 * time.Second

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("simload_"+name, help, append([]string{"simulation"}, labels...), nil)
}

func describeSeries(name, help string, labels ...string) *prometheus.Desc {
	return describe(name, help, append([]string{"population", "action", "route"}, labels...)...)
}

// The names are promised for good.
var (
	actionsDesc  = describeSeries("actions_total", "Attempts that were sent, by how they ended.", "result")
	refusedDesc  = describeSeries("actions_refused_total", "Failed attempts that were never sent.")
	skippedDesc  = describeSeries("actions_skipped_total", "Actions that were not sent.")
	errorsDesc   = describeSeries("action_errors_total", "Errors, by kind.", "kind")
	latencyDesc  = describeSeries("action_latency_seconds", "Time from when an action was due to its answer.")
	serviceDesc  = describeSeries("action_service_seconds", "Time from when an action was sent to its answer.")
	lagDesc      = describe("lag_seconds", "How late simload itself was in sending.")
	startedDesc  = describe("sessions_started_total", "Sessions that began.", "population")
	sessionsDesc = describe("sessions_total", "Sessions that ended or never began, by result.", "population", "result")
	outcomesDesc = describe("outcomes_total", "The configuration's business counters.", "outcome")
	activeDesc   = describe("clients_active", "Clients that are running.", "population")
	desiredDesc  = describe("clients_desired", "Clients that are wanted.", "population")
)

// Describe is for prometheus.Collector.
func (e *Exporter) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{
		actionsDesc, refusedDesc, skippedDesc, errorsDesc, latencyDesc, serviceDesc, lagDesc,
		startedDesc, sessionsDesc, outcomesDesc, activeDesc, desiredDesc,
	} {
		out <- d
	}
}

// Collect is for prometheus.Collector. It works on a copy, so that a scrape holds up no sample.
func (e *Exporter) Collect(out chan<- prometheus.Metric) {
	e.mu.Lock()
	copies := map[string]*simulation{}
	for name, s := range e.simulations {
		copies[name] = s.clone()
	}
	e.mu.Unlock()
	for name, s := range copies {
		s.collect(scrape{out, []string{name}})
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

func (s *simulation) collect(to scrape) {
	to.histogram(lagDesc, &s.lag)
	for key, series := range s.series {
		series.collect(to.with(key.Population, key.Action, key.Route))
	}
	for name, total := range s.outcomes {
		to.with(name).value(outcomesDesc, prometheus.CounterValue, total)
	}
	for population, n := range s.sessions {
		to.with(population).count(startedDesc, n.started)
		for result, count := range map[string]int64{
			"completed": n.completed, "failed": n.failed, "interrupted": n.interrupted, "dropped": n.dropped, "missed": n.missed,
		} {
			to.with(population, result).count(sessionsDesc, count)
		}
	}
	for population, level := range s.levels {
		if time.Since(s.heard) > levelsStand {
			level = state.Level{}
		}
		to.with(population).value(activeDesc, prometheus.GaugeValue, float64(level.Active))
		to.with(population).value(desiredDesc, prometheus.GaugeValue, float64(level.Desired))
	}
}

func (s *series) collect(to scrape) {
	to.with("ok").count(actionsDesc, s.ok)
	to.with("failed").count(actionsDesc, s.failed)
	to.with("interrupted").count(actionsDesc, s.interrupted)
	to.count(refusedDesc, s.refused)
	to.count(skippedDesc, s.skipped)
	for kind, n := range s.errors {
		to.with(kind).count(errorsDesc, n)
	}
	to.histogram(latencyDesc, &s.latency)
	to.histogram(serviceDesc, &s.service)
}

// scrape sends metrics under some label values.
type scrape struct {
	out    chan<- prometheus.Metric
	labels []string
}

func (s scrape) with(labels ...string) scrape { return scrape{s.out, slices.Concat(s.labels, labels)} }

func (s scrape) count(d *prometheus.Desc, n int64) { s.value(d, prometheus.CounterValue, float64(n)) }

func (s scrape) value(d *prometheus.Desc, kind prometheus.ValueType, v float64) {
	s.out <- prometheus.MustNewConstMetric(d, kind, v, s.labels...)
}

func (s scrape) histogram(d *prometheus.Desc, h *histogram) {
	cumulative, below := map[float64]uint64{}, uint64(0)
	for i, bound := range bounds {
		below += h.buckets[i]
		cumulative[bound.Seconds()] = below
	}
	s.out <- prometheus.MustNewConstHistogram(d, h.count, h.seconds, cumulative, s.labels...)
}
