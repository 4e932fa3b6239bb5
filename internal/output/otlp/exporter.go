// Package otlp sends one agent's spans and metrics to an OpenTelemetry collector.
//
// Nothing that produces load waits for the collector. Spans wait in a bounded queue and metrics in running totals, and
// a goroutine for each signal sends them. What does not arrive is counted for its run.
package otlp

import (
	"context"
	"log"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/sdk/resource"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/simload/simload/internal/state"
)

const (
	// flushTimeout is how long the collector has to confirm a run's last spans and metrics.
	flushTimeout = 2 * time.Second
	// logInterval is the least time between two lines in the log about a run's drops, until it ends.
	logInterval = 10 * time.Second
	// scopeName names simload as the instrumentation.
	scopeName = "github.com/simload/simload"
)

// Exporter exports nothing until it is configured. It is safe for concurrent use, and only Close waits.
type Exporter struct {
	version, instance string
	log               *log.Logger
	flushTimeout      time.Duration

	ctx     context.Context
	cancel  context.CancelFunc
	start   sync.Once
	flushes sync.WaitGroup

	spanEncoder  spanEncoder
	spanSender   sender[otlptrace.Client]
	metricSender sender[metricClient]
	// These wake the signals' goroutines.
	spansDue, metricsDue chan struct{}

	// mu is held only briefly, since workers take it. It also guards the fields of a run, except for its totals.
	mu sync.Mutex
	// source is nil while there is no block.
	source *source
	// simulations and runs are by a run's id.
	simulations map[string]string
	runs        map[string]*run
	queue       spanQueue
	// unsent is the set of the runs whose totals have changed since they were last exported.
	unsent map[*run]bool
}

// run is the state of the export of one run.
type run struct {
	id     string
	totals *totals
	// pendingSpans counts the spans that are queued or being sent. sendingMetrics is set during an export of the totals.
	pendingSpans   int
	sendingMetrics bool

	// dropped covers the whole run, unreported the time since the last Status, and logged the time until loggedAt.
	dropped, unreported, logged state.Dropped
	loggedAt                    time.Time

	// flushing is set by Flush. progressed then gets a signal whenever a request with some of the run has ended.
	flushing   bool
	progressed chan struct{}
	// closed is set once the flush is over. What was pending then has been counted as dropped.
	closed bool
}

// New returns an Exporter, given simload's version.
func New(version string, logger *log.Logger) *Exporter {
	e := &Exporter{
		version: version, instance: uuid.NewString(), log: logger, flushTimeout: flushTimeout,
		spansDue: make(chan struct{}, 1), metricsDue: make(chan struct{}, 1),
		runs: map[string]*run{}, unsent: map[*run]bool{},
	}
	e.spanSender.newClient, e.metricSender.newClient = (*connection).spanClient, (*connection).metricClient
	e.ctx, e.cancel = context.WithCancel(context.Background())
	return e
}

// Configure sets where the settings come from. A nil load ends the export, and discards what has not been sent.
func (e *Exporter) Configure(load Load) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.source = nil
	if load == nil {
		return
	}
	e.source = &source{load: load, warn: func(text string) { e.log.Printf("otlp: %s", text) }}
	e.start.Do(func() {
		go e.sendSpans()
		go e.sendMetrics()
	})
}

// settings returns the current settings, which may take a request to the store. They are nil if there is no block.
func (e *Exporter) settings() (*Settings, error) {
	e.mu.Lock()
	source := e.source
	e.mu.Unlock()
	if source == nil {
		return nil, nil
	}
	return source.get(e.ctx)
}

// SetRuns says which simulation each run belongs to, and forgets the runs that have left the workspace.
func (e *Exporter) SetRuns(w *state.Workspace) {
	simulations := make(map[string]string, len(w.Specs))
	for _, spec := range w.Specs {
		simulations[spec.Run] = spec.Simulation
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.simulations = simulations
	maps.DeleteFunc(e.runs, func(id string, _ *run) bool { return simulations[id] == "" })
}

// runOf returns a run's state, which it creates if necessary. The caller holds e.mu.
func (e *Exporter) runOf(id string) *run {
	r := e.runs[id]
	if r == nil {
		r = &run{id: id, totals: newTotals(id, e.simulations[id], time.Now()), progressed: make(chan struct{}, 1)}
		e.runs[id] = r
	}
	return r
}

// Status returns what a sample says of the export. If it has Flushing set, call Flush after adding the sample.
func (e *Exporter) Status(p state.Progress) (status state.ExportStatus) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if r := e.runs[p.Run]; r != nil {
		status.Dropped, r.unreported = r.unreported, state.Dropped{}
	}
	status.Flushing = e.source != nil && p.Stage == state.StageDone && p.IsRun()
	return status
}

// drop counts what did not arrive, and has that count exported. The caller holds e.mu.
func (e *Exporter) drop(r *run, d state.Dropped) {
	r.dropped.Add(d)
	r.unreported.Add(d)
	if d.Spans > 0 {
		e.markUnsent(r)
	}
}

// logDrops logs a run's drops if there are new ones. Only the flush, which sets final, logs those of a closed run.
func (e *Exporter) logDrops(r *run, final bool) {
	e.mu.Lock()
	dropped := r.dropped
	isDue := dropped != r.logged && (final || !r.closed && time.Since(r.loggedAt) >= logInterval)
	if isDue {
		r.logged, r.loggedAt = dropped, time.Now()
	}
	e.mu.Unlock()
	if isDue {
		e.log.Printf("otlp: run %s has dropped %d of its spans and %d of its exports of metrics; the last cause: %s",
			r.id, dropped.Spans, dropped.MetricExports, dropped.Cause)
	}
}

// Flush sends the rest of a run in the background. Within two seconds it calls done with what was dropped since the
// last Status, which includes all that the collector has not confirmed by then.
func (e *Exporter) Flush(id string, done func(state.Dropped)) {
	e.mu.Lock()
	r := e.runOf(id)
	r.flushing = true
	e.mu.Unlock()
	signal(e.spansDue)
	signal(e.metricsDue)
	e.flushes.Go(func() {
		e.await(r, e.flushTimeout)
		dropped, countIsUnsent := e.closeRun(r)
		done(dropped)
		e.logDrops(r, true /* final */)
		if countIsUnsent {
			e.await(r, e.flushTimeout/2)
		}
	})
}

// await waits until nothing of a run is pending, or for timeout.
func (e *Exporter) await(r *run, timeout time.Duration) {
	expired := time.After(timeout)
	for {
		e.mu.Lock()
		isPending := r.pendingSpans > 0 || r.sendingMetrics || e.unsent[r]
		e.mu.Unlock()
		if !isPending {
			return
		}
		select {
		case <-r.progressed:
		case <-expired:
			return
		}
	}
}

// closeRun counts what is pending of a run as dropped. If that is only spans, one more export of metrics follows with
// their count, and countIsUnsent is set.
func (e *Exporter) closeRun(r *run) (unreported state.Dropped, countIsUnsent bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if r.closed {
		return state.Dropped{}, false
	}
	metricsAreStuck := r.sendingMetrics || e.unsent[r]
	if r.pendingSpans > 0 {
		e.drop(r, state.Dropped{Spans: int64(r.pendingSpans), Cause: e.spanSender.whyUnconfirmed(e.flushTimeout)})
	}
	if metricsAreStuck {
		e.drop(r, state.Dropped{MetricExports: 1, Cause: e.metricSender.whyUnconfirmed(e.flushTimeout)})
		delete(e.unsent, r)
	}
	r.pendingSpans, r.closed = 0, true
	delete(e.runs, r.id)
	return r.unreported, e.unsent[r]
}

// Close flushes every run, which takes three seconds at most, and ends the export.
func (e *Exporter) Close() {
	e.mu.Lock()
	runs := slices.DeleteFunc(slices.Collect(maps.Values(e.runs)), func(r *run) bool { return r.flushing })
	e.mu.Unlock()
	for _, r := range runs {
		e.Flush(r.id, func(state.Dropped) {})
	}
	flushed := make(chan struct{})
	go func() {
		e.flushes.Wait()
		close(flushed)
	}()
	select {
	case <-flushed:
	case <-time.After(e.flushTimeout * 3 / 2): // a flush may be stuck in writing to the log
	}
	e.cancel()
}

// resource describes this process.
func (e *Exporter) resource(settings *Settings) *resource.Resource {
	attributes := []attribute.KeyValue{
		semconv.ServiceName("simload"), semconv.ServiceVersion(e.version), semconv.ServiceInstanceID(e.instance),
	}
	if host, err := os.Hostname(); err == nil {
		attributes = append(attributes, semconv.HostName(host))
	}
	for name, text := range settings.resource { // of two with one name, the later counts
		attributes = append(attributes, attribute.String(name, text))
	}
	return resource.NewWithAttributes(semconv.SchemaURL, attributes...)
}

// signal wakes the goroutine that receives from a channel with room for one value. It never waits.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
