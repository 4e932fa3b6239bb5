package engine

import (
	"slices"

	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/state"
)

// Rehearsal configures an engine whose providers are replaced by mocks.
type Rehearsal struct {
	// OnCall is called for each call as it is made. The only method of the engine that it may use is CallSite.
	OnCall func(call.Call)
	// FavoredEdges holds, by behavior, the edges to make more likely: branches, and the next step after them.
	FavoredEdges map[string][]state.Edge
}

// CallSite describes a call that is in flight.
func (e *Engine) CallSite(id uint64) (trace.CallSite, bool) {
	c := e.first.calls.Find(id)
	if c == nil {
		return trace.CallSite{}, false
	}
	v := c.invocation
	s := trace.CallSite{Action: v.action.Action, Env: e.first.invocationEnv(v), Auxiliary: v.action.script.Auxiliary != ""}
	if t := v.task; t.step != nil {
		s.Behavior, s.Step = t.behavior.Name, t.step.Name
	}
	return s, true
}

// FirstEvalFailure returns the first expression that failed in a rehearsal, or nil.
func (e *Engine) FirstEvalFailure() *trace.EvalFailure { return e.evalFailure }

func (w *Worker) noteEvalFailure(c *client, f attempt.Failure) {
	if w.options.Rehearsal != nil && w.engine.evalFailure == nil && f.Local {
		w.engine.evalFailure = &trace.EvalFailure{Client: c.ref(), At: w.now, Message: f.Kind + ": " + f.Message}
	}
}

// trackEnvValues records what env() returns, so that it is masked. A mock can put it anywhere in a result, whereas a
// real target knows only the secrets that it was sent.
func (e *Engine) trackEnvValues() {
	getenv := e.options.Getenv
	e.options.Getenv = func(name string) (string, bool) {
		text, ok := getenv(name)
		if ok && !slices.Contains(e.envValues, text) {
			e.envValues = append(e.envValues, text)
		}
		return text, ok
	}
}
