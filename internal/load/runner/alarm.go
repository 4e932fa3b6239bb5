package runner

import (
	"time"

	"github.com/simload/simload/internal/lang/traffic"
)

// minWakeInterval is the least time between two timer wake-ups. Work that falls due more often is handled in batches,
// since a wake-up costs far more than an arrival.
const minWakeInterval = 500 * time.Microsecond

// A wakeTimer fires once, a given time after it was last set.
type wakeTimer interface {
	set(after time.Duration)
	close()
}

// alarm wakes the loop when the engine is next due.
type alarm struct {
	timer wakeTimer
	epoch time.Time
	// at is when the timer will fire.
	at, lastFired time.Duration
}

func newAlarm(epoch time.Time, fire func()) *alarm {
	return &alarm{timer: newWakeTimer(fire), epoch: epoch, at: traffic.Never}
}

// set ensures a wake-up by next. It keeps an earlier timer, since an idle iteration costs less than resetting it.
func (a *alarm) set(now, next time.Duration) {
	if a.at <= now {
		a.lastFired, a.at = a.at, traffic.Never
	}
	next = max(next, a.lastFired+minWakeInterval)
	if next < a.at {
		a.at = next
		a.timer.set(next - time.Since(a.epoch))
	}
}

// runtimeTimer is the runtime's timer, which an idle process rounds up to a millisecond.
type runtimeTimer struct{ timer *time.Timer }

func newRuntimeTimer(fire func()) wakeTimer { return runtimeTimer{time.AfterFunc(traffic.Never, fire)} }

func (t runtimeTimer) set(after time.Duration) { t.timer.Reset(after) }
func (t runtimeTimer) close()                  { t.timer.Stop() }
