package node

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// publisher stores an incarnation's samples, one at a time and in order. Its queue grows by one a second for each
// run, and only while the store is slow: a store that fails for longer than the heartbeat ends the incarnation.
type publisher struct {
	inc   *incarnation
	queue []metrics.Sample
	// storedCount counts the samples that are in the store, and so numbers their ids.
	storedCount int
	// flushing has the last progress of each run whose export is being flushed.
	flushing map[string]state.Progress
}

func (p *publisher) add(s metrics.Sample) {
	inc := p.inc
	s.Agent = inc.id
	delete(p.flushing, s.Run)
	if s.Export.Flushing {
		p.flushing[s.Run] = s.Progress
	}
	p.queue = append(p.queue, s)
	if len(p.queue) > 1 || inc.ended() {
		return // a flush is in progress, or signOff will start one
	}
	p.flush(inc.scope, inc.electionProofTimeout(0), func(err error) {
		if err != nil {
			inc.stop(fmt.Errorf("halted, because figures could not be stored: %w", err))
		}
	})
}

// endFlush repeats a run's last progress, with the result of flushing its export.
func (p *publisher) endFlush(run string, dropped state.Dropped) {
	last, known := p.flushing[run]
	delete(p.flushing, run)
	if record := p.inc.records.Runs[run]; !known || record != nil && record.Phase.Ended() {
		return
	}
	last.Probes, last.Export = nil, state.ExportStatus{Dropped: dropped}
	p.add(metrics.Sample{Progress: last, Metrics: new(metrics.Set)})
}

// flush empties the queue, with a timeout for each sample. A sample keeps its place and its id until it is stored,
// so a later flush loses none and counts none twice.
func (p *publisher) flush(s scope, timeout time.Duration, done func(error)) {
	if len(p.queue) == 0 {
		done(nil)
		return
	}
	sample, id := p.queue[0], p.inc.id+"."+strconv.Itoa(p.storedCount+1)
	put := write("sample", func(ctx context.Context, io IO) error { return io.PutSample(ctx, id, sample) })
	retry(s, put.withTimeout(timeout), func(_ none, err error) {
		if err != nil {
			done(err)
			return
		}
		p.queue = slices.Delete(p.queue, 0, 1)
		p.storedCount++
		p.flush(s, timeout, done)
	})
}
