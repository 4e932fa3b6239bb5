package otlp

import (
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// instrument is one metric.
type instrument struct{ name, unit, description string }

// The names are a public interface, and follow those of export "prometheus".
var (
	actionsCounter  = &instrument{"simload.actions", "{attempt}", "Attempts, by how they ended."}
	refusedCounter  = &instrument{"simload.actions.refused", "{attempt}", "Failed attempts that were never sent."}
	skippedCounter  = &instrument{"simload.actions.skipped", "{action}", "Actions that were not sent."}
	errorsCounter   = &instrument{"simload.action.errors", "{error}", "Errors, by kind."}
	bytesCounter    = &instrument{"simload.bytes", "By", "Bytes of requests and replies, without TLS."}
	providerCounter = &instrument{"simload.provider.counters", "", "The other counters that providers report."}
	startedCounter  = &instrument{"simload.sessions.started", "{session}", "Sessions that began."}
	sessionsCounter = &instrument{"simload.sessions", "{session}", "Sessions that ended or never began, by result."}
	droppedCounter  = &instrument{"simload.export.dropped", "{item}", "Spans and exports of metrics that were dropped."}
	// An outcome may fall.
	outcomesSum = &instrument{"simload.outcomes", "{outcome}", "The configuration's business counters."}

	activeGauge  = &instrument{"simload.clients.active", "{client}", "Clients that are running."}
	desiredGauge = &instrument{"simload.clients.desired", "{client}", "Clients that are wanted."}

	latencyHistogram = &instrument{"simload.action.latency", "s", "Time from when an action was due to its answer."}
	serviceHistogram = &instrument{"simload.action.service", "s", "Time from when an action was sent to its answer."}
	lagHistogram     = &instrument{"simload.lag", "s", "How late simload itself was in sending."}
)

var directions = map[string]string{metrics.BytesSent: "sent", metrics.BytesReceived: "received"}

// maxErrorKinds bounds the kinds of error of one series, as a report does.
const maxErrorKinds = 32

// pointKey identifies one data point of a run. Its empty parts are not attributes.
type pointKey struct {
	instrument *instrument
	series     metrics.Key
	label      attribute.KeyValue
}

type counter struct{ total, exported int64 }

// totals is the sum of this agent's samples of one run.
type totals struct {
	run, simulation string

	mu sync.Mutex
	// Cumulative points begin at startedAt, and the next deltas at collectedAt.
	startedAt, collectedAt time.Time
	counters               map[pointKey]*counter
	histograms             map[pointKey]*histogram
	outcomes               map[string]float64
	errorKinds             map[metrics.Key]int
	// levels has each population's clients in the latest sample, and queueLevels each queue's level.
	levels      map[string]state.Level
	queueLevels map[string]metrics.QueueLevel
}

func newTotals(run, simulation string, now time.Time) *totals {
	return &totals{
		run: run, simulation: simulation, startedAt: now, collectedAt: now,
		counters: map[pointKey]*counter{}, histograms: map[pointKey]*histogram{},
		outcomes: map[string]float64{}, errorKinds: map[metrics.Key]int{}, levels: map[string]state.Level{},
		queueLevels: map[string]metrics.QueueLevel{},
	}
}

func (t *totals) add(s metrics.Sample) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, series := range s.Metrics.EachSeries() {
		if key.Auxiliary == "" { // the rest is not part of the load
			t.addSeries(key, series)
		}
	}
	for population, n := range s.Metrics.EachSessions() {
		key := metrics.Key{Population: population}
		t.counter(pointKey{instrument: startedCounter, series: key}).total += n.Started
		t.addResults(sessionsCounter, key, map[string]int64{
			"completed": n.Completed, "failed": n.Failed, "interrupted": n.Interrupted, "dropped": n.Dropped, "missed": n.Missed,
		})
	}
	for name, n := range s.Metrics.EachOutcome() {
		t.outcomes[termfmt.Safe(name)] += *n
	}
	t.addQueues(s)
	for population := range t.levels {
		t.levels[population] = state.Level{}
	}
	for population, level := range s.Populations {
		if s.Stage == state.StageDone {
			level = state.Level{}
		}
		t.levels[population] = level
	}
	for i := range s.Exemplars {
		x := &s.Exemplars[i]
		key := metrics.Key{Population: x.Population, Action: x.Action, Route: x.Route}
		for of, d := range map[*instrument]time.Duration{latencyHistogram: x.Latency, serviceHistogram: x.Service} {
			if h := t.histograms[pointKey{instrument: of, series: key}]; h != nil && x.Sampled && !x.Apart {
				h.offer(x, d)
			}
		}
	}
}

func (t *totals) addSeries(key metrics.Key, s *metrics.Series) {
	t.addResults(actionsCounter, key, map[string]int64{"ok": s.OK, "failed": s.Failed, "interrupted": s.Interrupted})
	t.counter(pointKey{instrument: refusedCounter, series: key}).total += s.Refused
	t.counter(pointKey{instrument: skippedCounter, series: key}).total += s.Skipped
	for kind, n := range s.EachError() {
		point := pointKey{errorsCounter, key, semconv.ErrorTypeKey.String(termfmt.Safe(kind))}
		switch {
		case t.counters[point] != nil:
		case t.errorKinds[key] < maxErrorKinds:
			t.errorKinds[key]++
		default:
			point.label = semconv.ErrorTypeKey.String(metrics.OtherKind)
		}
		t.counter(point).total += n
	}
	for name, n := range s.EachCounter() {
		point := pointKey{providerCounter, key, counterKey.String(name)}
		if direction, isBytes := directions[name]; isBytes {
			point = pointKey{bytesCounter, key, directionKey.String(direction)}
		}
		t.counter(point).total += *n
	}
	t.addHistogram(pointKey{instrument: latencyHistogram, series: key}, &s.Latency)
	t.addHistogram(pointKey{instrument: serviceHistogram, series: key}, &s.Service)
	t.addHistogram(pointKey{instrument: lagHistogram}, &s.Lag)
}

func (t *totals) addResults(of *instrument, key metrics.Key, counts map[string]int64) {
	for result, n := range counts {
		t.counter(pointKey{of, key, resultKey.String(result)}).total += n
	}
}

func (t *totals) counter(key pointKey) *counter {
	if t.counters[key] == nil {
		t.counters[key] = new(counter)
	}
	return t.counters[key]
}

func (t *totals) addHistogram(key pointKey, from *metrics.Histogram) {
	if from.Count() == 0 {
		return
	}
	if t.histograms[key] == nil {
		t.histograms[key] = new(histogram)
	}
	t.histograms[key].add(from)
}

// collect adds the run's data points to an export, and begins the next deltas.
func (t *totals) collect(c *collection, dropped state.Dropped) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counter(pointKey{instrument: droppedCounter, label: signalKey.String("spans")}).total = dropped.Spans
	t.counter(pointKey{instrument: droppedCounter, label: signalKey.String("metrics")}).total = dropped.MetricExports
	start, isDelta := t.startedAt, c.temporality == metricdata.DeltaTemporality
	if isDelta {
		start = t.collectedAt
	}
	t.collectedAt = c.now
	for key, n := range t.counters {
		point := metricdata.DataPoint[int64]{Attributes: t.attributes(key), StartTime: start, Time: c.now, Value: n.total}
		if isDelta {
			point.Value -= n.exported
		}
		n.exported = n.total
		c.counters[key.instrument] = append(c.counters[key.instrument], point)
	}
	for key, h := range t.histograms {
		if point := h.collect(isDelta); point.Count > 0 {
			point.Attributes, point.StartTime, point.Time = t.attributes(key), start, c.now
			c.histograms[key.instrument] = append(c.histograms[key.instrument], point)
		}
	}
	for name, total := range t.outcomes {
		c.outcomes = append(c.outcomes, metricdata.DataPoint[float64]{
			Attributes: t.attributes(pointKey{label: outcomeKey.String(name)}),
			StartTime:  t.startedAt, Time: c.now, Value: total,
		})
	}
	t.collectQueueLevels(c)
	for population, level := range t.levels {
		labels := t.attributes(pointKey{series: metrics.Key{Population: population}})
		for of, n := range map[*instrument]int{activeGauge: level.Active, desiredGauge: level.Desired} {
			c.gauges[of] = append(c.gauges[of], metricdata.DataPoint[int64]{Attributes: labels, Time: c.now, Value: int64(n)})
		}
	}
}

func (t *totals) attributes(key pointKey) attribute.Set {
	all := []attribute.KeyValue{
		runKey.String(t.run), simulationKey.String(t.simulation), populationKey.String(key.series.Population),
		actionKey.String(key.series.Action), routeKey.String(key.series.Route), key.label,
	}
	return attribute.NewSet(slices.DeleteFunc(all, func(a attribute.KeyValue) bool { return a.Value.AsString() == "" })...)
}

// collection is the data points of one export.
type collection struct {
	now                    time.Time
	temporality            metricdata.Temporality
	counters, gauges       map[*instrument][]metricdata.DataPoint[int64]
	histograms             map[*instrument][]metricdata.ExponentialHistogramDataPoint[float64]
	outcomes, oldestValues []metricdata.DataPoint[float64]
}

func newCollection(now time.Time, delta bool) *collection {
	c := &collection{
		now: now, temporality: metricdata.CumulativeTemporality,
		counters:   map[*instrument][]metricdata.DataPoint[int64]{},
		gauges:     map[*instrument][]metricdata.DataPoint[int64]{},
		histograms: map[*instrument][]metricdata.ExponentialHistogramDataPoint[float64]{},
	}
	if delta {
		c.temporality = metricdata.DeltaTemporality
	}
	return c
}

func (c *collection) metrics() (all []metricdata.Metrics) {
	add := func(of *instrument, data metricdata.Aggregation) {
		all = append(all, metricdata.Metrics{Name: of.name, Unit: of.unit, Description: of.description, Data: data})
	}
	for of, points := range c.counters {
		add(of, metricdata.Sum[int64]{DataPoints: points, Temporality: c.temporality, IsMonotonic: true})
	}
	for of, points := range c.gauges {
		add(of, metricdata.Gauge[int64]{DataPoints: points})
	}
	for of, points := range c.histograms {
		add(of, metricdata.ExponentialHistogram[float64]{DataPoints: points, Temporality: c.temporality})
	}
	if len(c.oldestValues) > 0 {
		add(queueOldestGauge, metricdata.Gauge[float64]{DataPoints: c.oldestValues})
	}
	if len(c.outcomes) > 0 { // a sum that may fall is cumulative under every preference
		add(outcomesSum, metricdata.Sum[float64]{DataPoints: c.outcomes, Temporality: metricdata.CumulativeTemporality})
	}
	return all
}
