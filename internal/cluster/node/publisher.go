package node

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/simload/simload/internal/metrics"
)

// publisher stores an incarnation's samples, one at a time and in order. Its queue grows by one a second for each
// run, and only while the store is slow: a store that fails for longer than the heartbeat ends the incarnation.
type publisher struct {
	inc   *incarnation
	queue []metrics.Sample
	// storedCount counts the samples that are in the store, and so numbers their ids.
	storedCount int
}

func (p *publisher) add(s metrics.Sample) {
	inc := p.inc
	s.Agent = inc.id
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
