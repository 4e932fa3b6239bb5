package engine

import (
	"cmp"
	"strings"

	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/load/span"
	"github.com/simload/simload/internal/plugin/call"
)

// beginTrace begins the trace of a task that starts a behavior, if its simulation has a tracing block.
func (w *Worker) beginTrace(t *task, name string) {
	if s := t.script; s.Simulation.Tracing != nil && w.options.Rehearsal == nil {
		t.trace = w.spans.Begin(s.Run.nonce, s.Simulation.Tracing.Percent, w.now, func() span.Span {
			return newSpan(name, s, t.client)
		})
	}
}

func newSpan(name string, s *boundScript, c *client) span.Span {
	return span.Span{
		Name: name, Run: s.Run.id, Simulation: s.Simulation.Name, Population: cmp.Or(s.Auxiliary, s.Name), Route: s.Route,
		Client: c.id, Session: c.session,
	}
}

// recordSpan records the span of an attempt in a sampled trace.
func (w *Worker) recordSpan(c *pendingCall, reply *call.Reply, f attempt.Failure) {
	v := c.invocation
	s := newSpan(v.action.Name, v.action.script, v.client)
	s.Exchange = v.action.lastTraced.Mask(reply.Details.Exchange(), func() []string { return w.secrets(v) })
	s.Provider, s.Resends = v.action.Action.Provider.Type, int(c.resends)
	s.Interrupted = reply.Status == call.StatusCancelled
	if !s.Interrupted {
		s.Error = strings.Clone(f.Kind)
	}
	w.spans.AddAttempt(s, v.parentSpan, c.id, c.SentAt, w.now)
}
