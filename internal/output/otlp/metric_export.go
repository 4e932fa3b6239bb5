package otlp

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// AddSample adds a sample to its run's totals.
func (e *Exporter) AddSample(s metrics.Sample) {
	if s.Stage == state.StageDone && !s.Export.Flushing {
		return // it only reports on the flush, and must not begin the run's totals again
	}
	e.mu.Lock()
	if e.source == nil {
		e.mu.Unlock()
		return
	}
	r := e.runOf(s.Run)
	e.mu.Unlock()
	r.totals.add(s)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.markUnsent(r)
}

// markUnsent has a run's totals exported, at the next interval or with its flush. The caller holds e.mu.
func (e *Exporter) markUnsent(r *run) {
	if !e.unsent[r] {
		e.unsent[r] = true
		signal(e.metricsDue)
	}
}

// sendMetrics exports the totals that have changed: once an interval, and at once for a run that is being flushed.
func (e *Exporter) sendMetrics() {
	defer e.metricSender.close()
	var exportedAt time.Time
	var intervalOver <-chan time.Time
	for {
		select {
		case <-e.ctx.Done():
			return
		case <-e.metricsDue:
		case <-intervalOver:
		}
		e.mu.Lock()
		runs := slices.Collect(maps.Keys(e.unsent))
		isUrgent := slices.ContainsFunc(runs, func(r *run) bool { return r.flushing })
		e.mu.Unlock()
		if len(runs) == 0 {
			continue
		}
		settings, err := e.settings()
		interval := defaultInterval
		if settings != nil {
			interval = settings.interval
		}
		if wait := interval - time.Since(exportedAt); wait > 0 && !isUrgent {
			intervalOver = time.After(wait)
			continue
		}
		exportedAt = time.Now()
		taken := e.takeUnsent()
		switch {
		case err != nil:
			e.endExport(taken, describe(nil, err))
		case settings == nil || settings.metrics == nil || len(taken) == 0:
			e.endExport(taken, "")
		default:
			e.endExport(taken, e.export(settings, taken))
		}
	}
}

// takeUnsent returns the runs to export, each with its drops so far.
func (e *Exporter) takeUnsent() map[*run]state.Dropped {
	e.mu.Lock()
	defer e.mu.Unlock()
	runs := map[*run]state.Dropped{}
	for r := range e.unsent {
		runs[r], r.sendingMetrics = r.dropped, true
	}
	clear(e.unsent)
	return runs
}

// export sends the totals of runs, and returns why some did not arrive, or "".
func (e *Exporter) export(settings *Settings, runs map[*run]state.Dropped) (cause string) {
	c := newCollection(time.Now(), settings.delta)
	for r, dropped := range runs {
		r.totals.collect(c, dropped)
	}
	request := &metricdata.ResourceMetrics{Resource: e.resource(settings), ScopeMetrics: []metricdata.ScopeMetrics{{
		Scope:   instrumentation.Scope{Name: scopeName, Version: e.version, SchemaURL: semconv.SchemaURL},
		Metrics: c.metrics(),
	}}}
	_, cause = e.metricSender.send(e.ctx, settings, settings.metrics, 1,
		func(ctx context.Context, client metricClient) error { return client.Export(ctx, request) })
	return cause
}

// endExport counts an export as dropped for each of its runs, unless cause is empty.
func (e *Exporter) endExport(runs map[*run]state.Dropped, cause string) {
	for r := range runs {
		e.mu.Lock()
		r.sendingMetrics = false
		if cause != "" && !r.closed {
			e.drop(r, state.Dropped{MetricExports: 1, Cause: cause})
		}
		e.mu.Unlock()
		signal(r.progressed)
		e.logDrops(r, false /* final */)
	}
}
