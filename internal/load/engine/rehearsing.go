package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/state"
)

// Rehearsal is what an engine needs when mocks stand in for its providers.
type Rehearsal struct {
	// OnCall is told of each call as it is made. Of the engine, it may use Sender alone.
	OnCall func(call.Call)
	// FavoredEdges holds, by behavior, the edges to favour: branches, and what no branch takes.
	FavoredEdges map[string][]state.Edge
}

// CallSite is where a call came from.
type CallSite struct {
	Action *program.Action
	// Env is what the action's arguments see. It is valid until the engine is next used.
	Env *expr.Env
	// Behavior and Step are empty in on_start, on_stop and background blocks.
	Behavior, Step string
	// Apart is set for a client that is not load.
	Apart bool
}

// CallSite describes a call that is out.
func (e *Engine) CallSite(id uint64) (CallSite, bool) {
	c := e.calls.find(id)
	if c == nil {
		return CallSite{}, false
	}
	v := c.invocation
	s := CallSite{Action: v.action.Action, Env: e.invocationEnv(v), Apart: v.action.script.apart != ""}
	if t := v.task; t.step != nil {
		s.Behavior, s.Step = t.behavior.Name, t.step.Name
	}
	return s, true
}

// EvalFailure is an expression that failed.
type EvalFailure struct {
	Client ClientRef
	At     time.Duration
	// Message begins with the file and line.
	Message string
}

// FirstEvalFailure returns the first expression that failed in a rehearsal, or nil.
func (e *Engine) FirstEvalFailure() *EvalFailure { return e.evalFailure }

func (e *Engine) noteEvalFailure(c *client, f attemptFailure) {
	if e.rehearsal != nil && e.evalFailure == nil && f.local {
		e.evalFailure = &EvalFailure{c.ref(), e.now, f.kind + ": " + f.message}
	}
}

// biasBranch replaces a branch's draw, half of the time, by one that leads to a
// favoured edge. An edge that no draw could lead to stays out of reach.
func (e *Engine) biasBranch(t *task, env *expr.Env, drawn float64) float64 {
	var favoured []int
	for _, edge := range e.rehearsal.FavoredEdges[t.behavior.Name] {
		if edge.From == t.step.Name && (edge.Kind == state.EdgeBranch || edge.Kind == state.EdgeNext) {
			favoured = append(favoured, edge.Branch)
		}
	}
	pick := int(random(env.Seed, env.Draw, expr.Hash("lean")) * 2 * float64(len(favoured)))
	if pick >= len(favoured) {
		return drawn
	}
	from, to := 0.0, 100.0
	for i, b := range t.step.Branches {
		share := 0.0
		if open, _ := evalCondition(b.When, env); open { // an error is met again when the branch is chosen
			share, _ = evalPercent(b.Percent, env)
		}
		if i+1 == favoured[pick] {
			to = min(from+share, to)
			break
		}
		from += share
	}
	if from >= to {
		return drawn
	}
	return (from + to) / 2
}

// trackEnvValues keeps what env gives, to be masked. A mock may put it anywhere
// in a result, where a target knows only the secrets that it was sent.
func (e *Engine) trackEnvValues() {
	getenv := e.env.Getenv
	e.env.Getenv = func(name string) (string, bool) {
		text, ok := getenv(name)
		if ok && !slices.Contains(e.envValues, text) {
			e.envValues = append(e.envValues, text)
		}
		return text, ok
	}
}
