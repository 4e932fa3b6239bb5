package engine

import (
	"fmt"
	"math/bits"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/metrics"
)

// runStage runs the next stage of a task's step: do, wait, think, and then the exit.
func (e *Engine) runStage(t *task) error {
	switch t.stage {
	case inDo:
		e.runDoEntry(t)
		return nil
	case beforeWait:
		return e.wait(t)
	case beforeThink:
		return e.think(t)
	default:
		e.stepWork++
		return e.leaveStep(t)
	}
}

func (e *Engine) runDoEntry(t *task) {
	switch phase := t.client.phase; {
	case t.ticker == nil && phase == stopping:
		t.failure = "" // on_stop cleans up all that it can
	case t.ticker != nil && t.ticker.stopped:
		t.doIndex = int32(len(t.step.Do))
	}
	if t.failure != "" {
		t.stage = beforeThink
		return
	}
	if int(t.doIndex) == len(t.step.Do) {
		t.stage = beforeWait
		return
	}
	entry := &t.step.Do[t.doIndex]
	t.doIndex++
	if entry.Behavior != nil {
		t.callers = append(t.callers, t.frame)
		e.enterBehavior(t, entry.Behavior)
		return
	}
	for _, a := range entry.Actions {
		e.invoke(t, a)
	}
}

func (e *Engine) wait(t *task) error {
	t.stage = beforeThink
	w := t.step.Wait
	if w == nil {
		return nil
	}
	t.draw++
	env := e.taskEnv(t)
	met, err := w.Until.Bool(env)
	if met || err != nil {
		t.markWaitPassed()
		return err
	}
	timeout := traffic.Never
	if w.Timeout != nil {
		if timeout, err = w.Timeout.Duration(env); err != nil {
			return err
		}
	}
	if timeout == 0 {
		e.timeOutWait(t)
		return nil
	}
	e.observe(t, Event{Kind: Waiting, Took: timeout})
	t.stage, t.hasSentOrWaited = waiting, true
	e.timers.set(&t.timer, addClamped(t.due, timeout))
	return nil
}

func (t *task) markWaitPassed() { t.script.run.passedWaits[t.step] = true }

func (e *Engine) timeOutWait(t *task) {
	t.markWaitPassed()
	e.observe(t, Event{Kind: TimedOut})
	t.client.population.sessions.TimedOutWaits++
	t.stage = beforeThink
	if to := t.step.Wait.OnTimeout; to != nil {
		t.countExit(program.ExitTimeout)
		e.goTo(t, to)
	}
}

// recheckWait resumes a client whose wait's `until` has become true.
func (e *Engine) recheckWait(c *client) {
	t := &c.main
	if t.stage != waiting {
		return
	}
	met, err := t.step.Wait.Until.Bool(e.taskEnv(t))
	if !met && err == nil {
		return
	}
	e.timers.stop(&t.timer)
	t.markWaitPassed()
	t.stage, t.idleTime = beforeThink, t.idleTime+e.now-t.due
	t.resumeAt(e.now)
	if err != nil {
		e.failTask(t, err)
		return
	}
	e.advance(t)
}

func (e *Engine) think(t *task) error {
	t.stage = beforeExit
	if t.step.Think == nil {
		return nil
	}
	t.draw++
	pause, err := t.step.Think.Duration(e.taskEnv(t))
	if err == nil && pause > 0 {
		e.observe(t, Event{Kind: Thinking, Took: pause})
		t.hasSentOrWaited = true
		if e.options.SkipThinking || t.client.population.role.skipsThinking() {
			pause = 0
		}
		// Even a think time too long for the clock must keep the timer armed.
		e.timers.set(&t.timer, min(addClamped(t.due, pause), traffic.Never-1))
	}
	return err
}

// leaveStep exits a step: to another step, to the calling behavior, or to the end of the task.
func (e *Engine) leaveStep(t *task) (err error) {
	var to *program.Step
	exit := program.ExitNext
	switch step := t.step; {
	case t.failure != "":
		to, exit = step.OnFailure, program.ExitUncaught
		if to != nil {
			t.failure, exit = "", program.ExitFailure
		}
	case step.Fail != nil:
		t.failure, err = e.failReason(t)
	default:
		to, exit, err = e.branch(t)
	}
	if err != nil {
		return err
	}
	if r := t.client.population.role; r != nil {
		forced := r.overrideExit(t, program.Exit{To: to, Index: exit})
		to, exit = forced.To, forced.Index
	}
	t.countExit(exit)
	if to != nil {
		e.goTo(t, to)
		return nil
	}
	hasCaller := e.exitBehavior(t, t.failure != "")
	if !hasCaller {
		e.finishTask(t, t.failure)
	}
	return nil
}

// branch picks a step's exit. It draws one number from 0 to 100, and the branches take consecutive ranges of it.
func (e *Engine) branch(t *task) (to *program.Step, exit int, err error) {
	if len(t.step.Branches) == 0 {
		return t.step.Next, program.ExitNext, nil
	}
	t.draw++
	env, remaining := e.taskEnv(t), random(t.client.seed, t.draw, saltBranch)*100
	if e.options.Rehearsal != nil {
		remaining = e.biasBranch(t, env, remaining)
	}
	for i, b := range t.step.Branches {
		if applies, err := evalCondition(b.When, env); err != nil {
			return nil, 0, err
		} else if !applies {
			continue
		}
		share, err := evalPercent(b.Percent, env)
		remaining -= share
		if remaining < 0 || err != nil {
			return b.To, program.ExitBranch + i, err
		}
	}
	return t.step.Next, program.ExitNext, nil
}

// evalCondition evaluates an optional condition, which defaults to true.
func evalCondition(condition *expr.Expr, env *expr.Env) (bool, error) {
	if condition == nil {
		return true, nil
	}
	return condition.Bool(env)
}

// evalPercent evaluates an optional percent, which defaults to 100.
func evalPercent(share *expr.Expr, env *expr.Env) (float64, error) {
	if share == nil {
		return 100, nil
	}
	p, err := share.Float(env)
	if err == nil && (p < 0 || p > 100) {
		err = &expr.Error{Range: share.Range(), Message: fmt.Sprintf("percent is %g, which is not between 0 and 100", p)}
	}
	return p, err
}

type boundBehavior struct {
	*program.Behavior
	// record and edges are nil for an unnamed behavior, and for shared clients, probes and pool checks.
	record *metrics.Behavior
	edges  []boundEdge
}

type boundEdge struct {
	count *int64
	// bit is the edge's index in an edgeSet.
	bit int
}

func (s *script) bind(b *program.Behavior) *boundBehavior {
	if bound := s.behaviors[b]; bound != nil {
		return bound
	}
	bound := &boundBehavior{Behavior: b}
	s.behaviors[b] = bound
	if b.Name == "" || s.auxiliary != "" {
		return bound
	}
	edges := b.Edges()
	bound.record, bound.edges = s.run.metrics.Behavior(b.Name), make([]boundEdge, len(edges))
	for i, edge := range edges {
		if edge.Kind != "" {
			bound.edges[i] = boundEdge{count: bound.record.Edge(edge), bit: len(s.edgeHashes)}
			s.edgeHashes = append(s.edgeHashes, expr.Mix(expr.Hash(b.Name), expr.Hash(edge.String())))
		}
	}
	return bound
}

// countEdge records that a transition between steps was taken. edge is an index into the behavior's Edges.
func (t *task) countEdge(edge int) {
	if edges := t.behavior.edges; edges != nil {
		*edges[edge].count++
		t.client.path.mark(edges[edge].bit)
	}
}

func (t *task) countExit(exit int) { t.countEdge(t.step.FirstExit + exit) }

// edgeSet is the set of edges that a session has taken, with one bit for each of its script's edgeHashes.
type edgeSet struct {
	word uint64
	// more holds the next 64 bits. It is allocated once, if the client needs it.
	more *edgeSet
}

func (set *edgeSet) mark(bit int) {
	for ; bit >= 64; bit -= 64 {
		if set.more == nil {
			set.more = new(edgeSet)
		}
		set = set.more
	}
	set.word |= 1 << bit
}

func (set *edgeSet) clear() {
	for ; set != nil; set = set.more {
		set.word = 0
	}
}

// hash does not depend on which bit an edge was given, so agents and revisions agree on it.
func (set *edgeSet) hash(edgeHashes []uint64) (sum uint64) {
	for first := 0; set != nil; set, first = set.more, first+64 {
		for word := set.word; word != 0; word &= word - 1 {
			sum += edgeHashes[first+bits.TrailingZeros64(word)]
		}
	}
	return sum
}

// notePath records the path (the set of edges) of a session that has ended, if it is new to this agent.
func (e *Engine) notePath(c *client) {
	r := c.population.run
	if len(r.seenPaths) > metrics.MaxPaths {
		return
	}
	if hash := c.path.hash(c.main.script.edgeHashes); !r.seenPaths[hash] {
		r.seenPaths[hash] = true
		r.metrics.RecordPath(hash, e.now-r.start)
	}
}
