package agent

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/load/runner"
	"github.com/simload/simload/internal/metrics/exemplar"
)

const (
	// checksInterval is the least time between two writes of the exemplars of pools' checks.
	checksInterval = time.Second
	// checksTimeout bounds such a write, and so how long it can delay the agent's exit.
	checksTimeout = 2 * time.Second
)

// checkWriter stores the exemplars of pools' checks and fixes. A write that fails loses them, and is only logged.
type checkWriter struct {
	store *store.Store
	log   func(text string)

	mu      sync.Mutex
	pending map[string][]exemplar.Exemplar // by pool
	wakeups chan struct{}
	// closing asks for the last write, and done is closed after it.
	closing, done chan struct{}
}

func startCheckWriter(s *store.Store, log func(text string)) *checkWriter {
	w := &checkWriter{
		store: s, log: log, pending: map[string][]exemplar.Exemplar{},
		wakeups: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{}),
	}
	go func() {
		defer close(w.done)
		defer w.write()
		for awaitUnless(w.wakeups, w.closing) {
			w.write()
			awaitUnless(time.After(checksInterval), w.closing)
		}
	}()
	return w
}

// awaitUnless waits for a value, and reports false if closing is closed first.
func awaitUnless[T any](values <-chan T, closing <-chan struct{}) bool {
	select {
	case <-values:
		return true
	case <-closing:
		return false
	}
}

func (w *checkWriter) add(checks engine.CheckExemplars) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending[checks.Pool] = append(w.pending[checks.Pool], checks.Exemplars...)
	runner.Wake(w.wakeups)
}

func (w *checkWriter) write() {
	w.mu.Lock()
	pending := w.pending
	w.pending = map[string][]exemplar.Exemplar{}
	w.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), checksTimeout)
	defer cancel()
	for pool, exemplars := range pending {
		if err := w.store.PutCheckExemplars(ctx, pool, exemplars); err != nil {
			w.log(fmt.Sprintf("pool %s: %d samples of its checks were not stored: %v", pool, len(exemplars), err))
		}
	}
}

func (w *checkWriter) close() {
	close(w.closing)
	<-w.done
}
