package engine

import (
	"cmp"
	"strings"
	"time"

	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/load/sampler"
	"github.com/simload/simload/internal/load/sanitize"
	"github.com/simload/simload/internal/metrics/exemplar"
	"github.com/simload/simload/internal/plugin/call"
)

// offerExemplar offers an attempt to its action's selector. latency is 0 if the attempt has none.
func (w *Worker) offerExemplar(c *pendingCall, reply *call.Reply, f attempt.Failure, latency time.Duration) {
	if w.options.Rehearsal != nil || w.options.Observe != nil {
		return
	}
	v, s := c.invocation, c.invocation.action.script
	details := call.Details(strings.Clone(string(reply.Details)))
	x := &sampler.Candidate{Details: details, Secrets: w.secrets(v), Call: c.id}
	x.Action, x.Apart, x.Route = v.action.Name, s.Auxiliary != "" || v.action.Apart, s.Route
	x.Population, x.Client, x.Session = cmp.Or(s.Auxiliary, s.Name), v.client.id, v.client.session
	x.SentAt, x.Ended = w.engine.epochNanos+int64(c.SentAt), max(w.now-s.Run.start, 0)
	x.Latency, x.Service, x.MustSeal = latency, min(reply.ServiceTime, latency), s.Simulation.Sealed
	if reply.Status == call.StatusCancelled {
		x.Interrupted = true
	} else if f.Kind != "" {
		x.Error, x.Message = f.Kind, f.Message
		x.Secrets = sanitize.AppendReplySecrets(x.Secrets, s.Client, &v.action.Effects, w.invocationEnv(v), reply.Result)
	}
	if c.id != 0 {
		var context call.SpanContext
		v.parentSpan.SetContext(&context, c.id)
		x.TraceID, x.SpanID, x.Sampled = context.TraceID, context.SpanID, context.Sampled
	}
	v.action.selector.Add(x)
}

// takeCheckExemplars passes on the exemplars of a pool's checks and fixes, whose run has no clock and gives no samples.
func (e *Engine) takeCheckExemplars(r *restorer) {
	selectors := &r.population.run.parts[0].exemplars
	if exemplars := sampler.Exemplars(selectors.Take(nil), 0); len(exemplars) > 0 {
		e.checks = append(e.checks, CheckExemplars{r.cache.Name, exemplars})
	}
	if e.now-r.stretchBegan >= time.Second {
		r.stretchBegan = e.now
		selectors.Forget()
	}
}

// CheckExemplars are exemplars of a pool's checks and fixes.
type CheckExemplars struct {
	Pool      string
	Exemplars []exemplar.Exemplar
}
