package attempt

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
)

// Precedents is what any of a run's clients has got through, which a wait that is cut off is compared with. It is safe
// for concurrent use.
type Precedents struct {
	mu             sync.Mutex
	slowestAnswers map[metrics.Key]*Slowest
	passedWaits    map[*program.Step]bool
}

// SlowestAnswer returns where a series keeps its slowest answer.
func (p *Precedents) SlowestAnswer(key metrics.Key) *Slowest {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.slowestAnswers[key] == nil {
		p.slowestAnswers[key] = new(Slowest)
	}
	return p.slowestAnswers[key]
}

// MarkPassed records that a client has got past the wait of a step.
func (p *Precedents) MarkPassed(wait *program.Step) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.passedWaits[wait] = true
}

// HasPassed reports whether any client has got past the wait of a step.
func (p *Precedents) HasPassed(wait *program.Step) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.passedWaits[wait]
}

// NewPrecedents returns those of a run that has just begun.
func NewPrecedents() *Precedents {
	return &Precedents{slowestAnswers: map[metrics.Key]*Slowest{}, passedWaits: map[*program.Step]bool{}}
}

// Slowest is the longest service time of an attempt that was answered, on any worker and under any revision.
type Slowest struct{ nanos atomic.Int64 }

// Get returns 0 until an attempt has been answered.
func (s *Slowest) Get() time.Duration { return time.Duration(s.nanos.Load()) }

// Note writes only for a new longest time, so workers seldom contend.
func (s *Slowest) Note(serviceTime time.Duration) {
	for slowest := s.nanos.Load(); int64(max(serviceTime, 1)) > slowest; slowest = s.nanos.Load() {
		s.nanos.CompareAndSwap(slowest, int64(max(serviceTime, 1)))
	}
}
