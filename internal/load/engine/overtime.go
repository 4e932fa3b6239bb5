package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/plugin/call"
)

// A search shortens grace so that its trials end soon, which says nothing of how long an answer may take.
// So a client stays past that grace until the attempts that it has out are answered or overdue.

// recheckInterval is how often such a client is looked at again.
const recheckInterval = 100 * time.Millisecond

// awaitsLateAnswer reports whether a client whose shortened grace is over has an attempt that may yet be answered.
func (e *Engine) awaitsLateAnswer(c *client) bool {
	d, r := c.departure, c.population.run
	if d.graceOver || d.transferred || e.now-d.began >= r.fullGrace {
		return false
	}
	waits := func(t *task) bool { return e.taskAwaitsAnswer(t, d.began+r.grace) }
	return waits(&c.main) || c.background != nil && slices.ContainsFunc(c.background.polls, waits)
}

func (e *Engine) taskAwaitsAnswer(t *task, sentBy time.Duration) bool {
	for v := t.invocations; v != nil; v = v.next {
		for _, id := range v.calls {
			if c := e.calls.find(id); c.sent <= sentBy && c.mayBeAnswered(e.now) {
				return true
			}
		}
	}
	return false
}

// mayBeAnswered reports whether waiting longer can still tell a slow answer from none.
func (c *pendingCall) mayBeAnswered(now time.Duration) bool {
	a := c.invocation.action
	if c.cancelled || c.closed || a.HeldOpen {
		return false
	}
	silence := now - max(c.sent, c.lastMessage)
	if a.OnMessage != nil && a.OnMessage.Until == nil && *a.slowest == 0 {
		return c.messages == 0 && silence < firstAnswerWait // the stream may be meant to last
	}
	return !c.isOverdue(silence, new(call.Reply))
}
