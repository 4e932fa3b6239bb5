// Package perworker keeps a value for each of an agent's workers, so that their calls share no lock and no cache line.
package perworker

import (
	"slices"
	"sync/atomic"

	"golang.org/x/sys/cpu"
)

// Values holds a T for each worker, which starts as the zero value. One worker's calls run concurrently, so T must
// guard its own fields. The zero Values is ready to use.
type Values[T any] struct {
	values atomic.Pointer[[]*T] // replaced by a longer copy when a worker first appears
}

type padded[T any] struct {
	value T
	_     cpu.CacheLinePad
}

// Of returns the value of a worker, numbered as by sdk.Worker.
func (v *Values[T]) Of(worker int) *T {
	for {
		current := v.values.Load()
		var values []*T
		if current != nil {
			values = *current
		}
		if worker < len(values) {
			return values[worker]
		}
		longer := append(slices.Clip(values), &new(padded[T]).value)
		v.values.CompareAndSwap(current, &longer)
	}
}

// All returns the values up to the highest worker that has been asked for. The caller must not change the slice.
func (v *Values[T]) All() []*T {
	if values := v.values.Load(); values != nil {
		return *values
	}
	return nil
}
