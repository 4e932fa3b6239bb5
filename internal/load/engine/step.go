package engine

import (
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/choice"
	"github.com/simload/simload/internal/load/sanitize"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// runStage runs the next stage of a task's step: do, wait, think, and then the exit.
func (w *Worker) runStage(t *task) error {
	switch t.stage {
	case inDo:
		w.runDoEntry(t)
		return nil
	case beforeWait:
		return w.wait(t)
	case beforeThink:
		return w.think(t)
	default:
		w.stepWork++
		moving := t.ticker == nil && w.offerClient(t.client)
		if moving {
			w.timers.Set(&t.workerTimer, afterMove)
			return nil
		}
		return w.leaveStep(t)
	}
}

func (w *Worker) runDoEntry(t *task) {
	switch phase := t.client.phase; {
	case t.ticker == nil && phase == stopping:
		t.failure, t.lackedValues = "", false // on_stop cleans up all that it can
	case t.lackedValues && t.failure == "":
		w.endWithoutValues(t)
		return
	case t.ticker != nil && t.ticker.stopped:
		t.doIndex = int32(len(t.step.Do))
	}
	if t.failure != "" {
		t.stage, t.lackedValues = beforeThink, false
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
		w.enterBehavior(t, entry.Behavior)
		return
	}
	for _, a := range entry.Actions {
		w.invoke(t, a)
	}
}

func (w *Worker) wait(t *task) error {
	t.stage = beforeThink
	spec := t.step.Wait
	if spec == nil {
		return nil
	}
	t.draw++
	env := w.taskEnv(t)
	met, err := spec.Until.Bool(env)
	if met || err != nil {
		t.markWaitPassed()
		return err
	}
	timeout := traffic.Never
	if spec.Timeout != nil {
		if timeout, err = spec.Timeout.Duration(env); err != nil {
			return err
		}
	}
	if timeout == 0 {
		w.timeOutWait(t)
		return nil
	}
	w.observe(t, trace.Event{Kind: trace.Waiting, Took: timeout})
	t.stage, t.hasSentOrWaited = waiting, true
	w.timers.Set(&t.workerTimer, traffic.Later(t.due, timeout))
	return nil
}

func (t *task) markWaitPassed() {
	if s := t.script; !s.part.passedWaits[t.step] {
		s.part.passedWaits[t.step] = true
		s.Run.precedents.MarkPassed(t.step)
	}
}

func (w *Worker) timeOutWait(t *task) {
	t.markWaitPassed()
	w.observe(t, trace.Event{Kind: trace.TimedOut})
	t.client.sessions().TimedOutWaits++
	t.stage = beforeThink
	if to := t.step.Wait.OnTimeout; to != nil {
		t.countExit(program.ExitTimeout)
		w.goTo(t, to)
	}
}

// recheckWait resumes a client whose wait's `until` has become true.
func (w *Worker) recheckWait(c *client) {
	t := &c.main
	if t.stage != waiting {
		return
	}
	met, err := t.step.Wait.Until.Bool(w.taskEnv(t))
	if !met && err == nil {
		return
	}
	w.timers.Stop(&t.workerTimer)
	t.markWaitPassed()
	t.stage, t.idleTime = beforeThink, t.idleTime+w.now-t.due
	t.resumeAt(w.now)
	if err != nil {
		w.failTask(t, err)
		return
	}
	w.advance(t)
}

func (w *Worker) think(t *task) error {
	t.stage = beforeExit
	if t.step.Think == nil {
		return nil
	}
	t.draw++
	pause, err := t.step.Think.Duration(w.taskEnv(t))
	if err == nil && pause > 0 {
		w.observe(t, trace.Event{Kind: trace.Thinking, Took: pause})
		t.hasSentOrWaited = true
		if w.options.SkipThinking || t.client.population.role.skipsThinking() {
			pause = 0
		}
		// Even a think time too long for the clock must keep the timer armed.
		w.pauseUntil(t, min(traffic.Later(t.due, pause), traffic.Never-1))
	}
	return err
}

// leaveStep exits a step: to another step, to the calling behavior, or to the end of the task.
func (w *Worker) leaveStep(t *task) (err error) {
	exit := program.Exit{Index: program.ExitNext}
	switch step := t.step; {
	case t.failure != "" && step.OnFailure != nil:
		w.spans.LeaveStep(t.trace, len(t.callers), t.failure, w.now)
		t.failure, exit = "", program.Exit{To: step.OnFailure, Index: program.ExitFailure}
	case t.failure != "":
		exit.Index = program.ExitUncaught
	case step.Fail != nil:
		secrets := func() []string { return w.clientSecrets(t.client, t.script) }
		t.failure, err = sanitize.FailReason(step, w.taskEnv(t), secrets)
	default:
		exit, err = w.branch(t)
	}
	if err != nil {
		return err
	}
	if r := t.client.population.role; r != nil {
		exit = r.overrideExit(t, exit)
	}
	t.countExit(exit.Index)
	w.spans.LeaveStep(t.trace, len(t.callers), t.failure, w.now)
	if exit.To != nil {
		w.goTo(t, exit.To)
		return nil
	}
	hasCaller := w.exitBehavior(t, t.failure != "")
	if !hasCaller {
		w.finishTask(t, t.failure)
	}
	return nil
}

func (w *Worker) branch(t *task) (program.Exit, error) {
	if len(t.step.Branches) == 0 {
		return program.Exit{To: t.step.Next, Index: program.ExitNext}, nil
	}
	t.draw++
	var favored []state.Edge
	if w.options.Rehearsal != nil {
		favored = w.options.Rehearsal.FavoredEdges[t.behavior.Name]
	}
	return choice.Branch(t.step, w.taskEnv(t), favored)
}

// countEdge records that a transition between steps was taken. edge is an index into the behavior's Edges.
func (t *task) countEdge(edge int) {
	if edges := t.behavior.edges; edges != nil {
		*edges[edge].count++
		t.client.path.Add(edges[edge].bit)
	}
}

func (t *task) countExit(exit int) { t.countEdge(t.step.FirstExit + exit) }

// notePath records the path (the set of edges) of a session that has ended, if it is new to this worker.
func (w *Worker) notePath(c *client) {
	s := c.main.script
	if len(s.part.seenPaths) > metrics.MaxPaths {
		return
	}
	if hash := s.Paths.Hash(&c.path); !s.part.seenPaths[hash] {
		s.part.seenPaths[hash] = true
		s.part.metrics.RecordPath(hash, w.now-s.Run.start)
	}
}
