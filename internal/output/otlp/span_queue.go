package otlp

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"

	"github.com/simload/simload/internal/load/span"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/state"
)

const (
	// A request has at most batchSize spans. With texts of maxTextBytes it stays below gRPC's usual limit of 4 MiB.
	batchSize    = 1024
	maxTextBytes = 1024
	// maxBatches bounds the queue. Further spans are dropped.
	maxBatches = 32
	// batchDelay is the longest that a span waits for its batch to fill.
	batchDelay = time.Second
)

var queueFull = fmt.Sprintf("the collector is too slow, and the queue of %d spans was full", maxBatches*batchSize)

type queuedSpan struct {
	span.Span
	run *run
}

// batchPool holds batches that have been sent, cleared.
var batchPool = sync.Pool{New: func() any { return new([batchSize]queuedSpan) }}

// spanQueue holds batches, oldest first. Only the last may have room.
type spanQueue [][]queuedSpan

// add returns the place for one more span, or nil if the queue is full.
func (q *spanQueue) add() *queuedSpan {
	if n := len(*q); n == 0 || len((*q)[n-1]) == batchSize {
		if n == maxBatches {
			return nil
		}
		*q = append(*q, batchPool.Get().(*[batchSize]queuedSpan)[:0])
	}
	last := &(*q)[len(*q)-1]
	*last = (*last)[:len(*last)+1]
	return &(*last)[len(*last)-1]
}

// AddSpans queues copies of the spans, or drops them. It never waits for the collector.
func (e *Exporter) AddSpans(spans []span.Span) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.source == nil {
		return
	}
	for i := range spans {
		s := &spans[i]
		r, queued := e.runOf(s.Run), e.queue.add()
		if queued == nil {
			e.drop(r, state.Dropped{Spans: 1, Cause: queueFull})
			continue
		}
		r.pendingSpans++
		queued.Span, queued.run, queued.Error = *s, r, clip(s.Error, maxTextBytes)
		queued.Exchange = call.Exchange{
			Method: clip(s.Exchange.Method, maxTextBytes), URL: clip(s.Exchange.URL, maxTextBytes),
			Status: s.Exchange.Status, HasStatus: s.Exchange.HasStatus,
		}
		if r.flushing {
			signal(e.spansDue)
		}
	}
	if len(e.queue) > 1 {
		signal(e.spansDue)
	}
}

// sendSpans empties the queue whenever a batch is full, a run is flushed or batchDelay has passed.
func (e *Exporter) sendSpans() {
	defer e.spanSender.close()
	ticker := time.NewTicker(batchDelay)
	defer ticker.Stop()
	for {
		select {
		case <-e.ctx.Done():
			return
		case <-e.spansDue:
		case <-ticker.C:
		}
		// Spans that come meanwhile wait for the next round, so that a steady trickle does not make a request each.
		e.mu.Lock()
		batches := len(e.queue)
		e.mu.Unlock()
		for range batches {
			batch := e.takeBatch()
			dropped, cause := e.upload(batch)
			e.endBatch(batch, dropped, cause)
			clear(batch)
			batchPool.Put((*[batchSize]queuedSpan)(batch[:batchSize]))
		}
	}
}

// takeBatch removes the oldest batch from the queue, and returns its spans that have not been counted as dropped.
func (e *Exporter) takeBatch() []queuedSpan {
	e.mu.Lock()
	defer e.mu.Unlock()
	batch := e.queue[0]
	e.queue = slices.Delete(e.queue, 0, 1)
	return slices.DeleteFunc(batch, func(s queuedSpan) bool { return s.run.closed })
}

func (e *Exporter) upload(batch []queuedSpan) (dropped int, cause string) {
	settings, err := e.settings()
	if err != nil {
		return len(batch), describe(nil, err)
	}
	if len(batch) == 0 || settings == nil || settings.traces == nil {
		return 0, ""
	}
	request := e.spanEncoder.encode(e.resource(settings), e.version, batch)
	return e.spanSender.send(e.ctx, settings, settings.traces, len(batch),
		func(ctx context.Context, client otlptrace.Client) error { return client.UploadTraces(ctx, request) })
}

// endBatch counts a batch's drops. A collector does not say which spans it rejected, so the runs share them.
func (e *Exporter) endBatch(batch []queuedSpan, dropped int, cause string) {
	spans := map[*run]int{}
	for i := range batch {
		spans[batch[i].run]++
	}
	left := len(batch)
	for r, n := range spans {
		share := dropped * n / left
		dropped, left = dropped-share, left-n
		e.mu.Lock()
		if !r.closed {
			r.pendingSpans -= n
			if share > 0 {
				e.drop(r, state.Dropped{Spans: int64(share), Cause: cause})
			}
		}
		e.mu.Unlock()
		signal(r.progressed)
		e.logDrops(r, false /* final */)
	}
}
