package engine

import (
	"fmt"
	"time"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/expr"
	"github.com/simload/simload/internal/traffic"
)

// maxInstantSteps is how many steps a task may take without sending or waiting.
const maxInstantSteps = 10_000

// stage is the part of a step that a task does next.
type stage uint8

const (
	doing stage = iota
	beforeWait
	waiting
	beforeThink
	choosing
)

// frame is a place in one behavior.
type frame struct {
	step  *compile.Step
	item  int32
	stage stage
}

// task is a thread of a client: its main one, or one tick of a background block.
type task struct {
	timer
	client *client
	script *script
	// ticker is nil for the main task.
	ticker *ticker
	// frame has no step when the task is not in a behavior.
	frame
	callers []frame
	// due is when the task should have done what it does next. Latency counts
	// from here, so that lateness shows.
	due  time.Duration
	turn uint64
	// invocations are those of the current item that have not finished.
	invocations *invocation
	// failure is why the current step has failed, if it has.
	failure string
	// busy is set once the session has sent or waited; unreachable, while its
	// last call could not reach the target.
	busy, unreachable bool
	advancing         bool
}

// draw returns a number in [0, 1) that depends on the client and the turn alone.
func (t *task) draw(about uint64) float64 {
	return expr.Unit(expr.Mix(expr.Mix(t.client.seed, t.turn), about))
}

// enter points the engine's one environment at a task.
func (e *Engine) enter(t *task) *expr.Env {
	c, env := t.client, &e.env
	env.State, env.Params = c.state, t.script.params
	env.Seed, env.Turn, env.Unique = c.seed, t.turn, c.population.run.unique
	env.Self = expr.Identity{
		ID: c.id, Session: c.session, Population: t.script.Name, Run: c.population.run.id,
		HasOrigin: t.script.Area != nil, Lat: c.lat, Lon: c.lon,
	}
	if c.behavior != nil {
		env.Self.Behavior = c.behavior.Name
	}
	return env
}

// play starts a task on a behavior. A nil one is over at once.
func (e *Engine) play(t *task, b *compile.Behavior) {
	if b == nil {
		e.finish(t, "")
		return
	}
	t.frame = frame{step: b.Steps[0]}
	e.advance(t)
}

func (e *Engine) finish(t *task, failure string) {
	t.frame, t.callers, t.failure = frame{}, t.callers[:0], ""
	if t.ticker != nil {
		e.endPoll(t)
	} else {
		e.carryOn(t.client, failure)
	}
}

// abort stops a task where it stands, and cancels its calls.
func (e *Engine) abort(t *task) {
	e.timers.stop(&t.timer)
	for t.invocations != nil {
		e.release(t.invocations)
	}
	t.frame, t.callers, t.failure = frame{}, t.callers[:0], ""
}

func (t *task) wake(e *Engine, at time.Duration) {
	t.due = at
	switch {
	case t.step != nil:
		if t.stage == waiting {
			t.timeOut()
		}
		e.advance(t)
	case t.client.phase == backingOff:
		e.replace(t.client)
	default:
		e.beginSession(t.client)
	}
}

// advance runs a task until it has to wait for a reply, a condition or a time.
// When one session ends and the next begins, it carries on in the same loop
// rather than on a deeper stack.
func (e *Engine) advance(t *task) {
	if t.advancing {
		return
	}
	t.advancing = true
	for moves := 0; t.step != nil && t.invocations == nil && t.place == 0 && t.stage != waiting; moves++ {
		var err error
		if moves > maxInstantSteps*int(choosing+1) {
			err, moves = fmt.Errorf("step %q is in a loop that neither acts nor lets time pass", t.step.Name), 0
			t.busy = false
		} else {
			err = e.move(t)
		}
		if err != nil {
			e.finish(t, err.Error())
		}
	}
	t.advancing = false
}

func (e *Engine) move(t *task) error {
	switch t.stage {
	case doing:
		e.do(t)
		return nil
	case beforeWait:
		return e.wait(t)
	case beforeThink:
		return e.think(t)
	default:
		e.work++
		return e.choose(t)
	}
}

func (e *Engine) do(t *task) {
	switch phase := t.client.phase; {
	case t.ticker == nil && phase == stopping:
		t.failure = "" // on_stop cleans up all that it can
	case t.ticker != nil && phase == settling:
		t.item = int32(len(t.step.Do))
	}
	if t.failure != "" {
		t.stage = beforeThink
		return
	}
	if int(t.item) == len(t.step.Do) {
		t.stage = beforeWait
		return
	}
	item := &t.step.Do[t.item]
	t.item++
	if item.Behavior != nil {
		t.callers = append(t.callers, t.frame)
		t.frame = frame{step: item.Behavior.Steps[0]}
		return
	}
	for _, a := range item.Actions {
		e.invoke(t, a)
	}
}

func (e *Engine) wait(t *task) error {
	t.stage = beforeThink
	w := t.step.Wait
	if w == nil {
		return nil
	}
	t.turn++
	env := e.enter(t)
	if met, err := w.Until.Bool(env); met || err != nil {
		return err
	}
	timeout := traffic.Never
	if w.Timeout != nil {
		var err error
		if timeout, err = w.Timeout.Duration(env); err != nil {
			return err
		}
	}
	if timeout == 0 {
		t.timeOut()
		return nil
	}
	t.stage, t.busy = waiting, true
	e.timers.set(&t.timer, later(t.due, timeout))
	return nil
}

func (t *task) timeOut() {
	t.client.population.sessions.TimedOutWaits++
	t.stage = beforeThink
	if to := t.step.Wait.OnTimeout; to != nil {
		t.frame = frame{step: to}
	}
}

// recheck lets a waiting client go on if its condition has come true.
func (e *Engine) recheck(c *client) {
	t := &c.main
	if t.stage != waiting {
		return
	}
	met, err := t.step.Wait.Until.Bool(e.enter(t))
	if !met && err == nil {
		return
	}
	e.timers.stop(&t.timer)
	t.stage, t.due = beforeThink, e.now
	if err != nil {
		e.finish(t, err.Error())
		return
	}
	e.advance(t)
}

func (e *Engine) recheckWaits(p *population) { p.each(e.recheck) }

func (e *Engine) think(t *task) error {
	t.stage = choosing
	if t.step.Think == nil {
		return nil
	}
	t.turn++
	pause, err := t.step.Think.Duration(e.enter(t))
	if err == nil && pause > 0 {
		t.busy = true
		// Even a think time too long for the clock must keep the timer armed.
		e.timers.set(&t.timer, min(later(t.due, pause), traffic.Never-1))
	}
	return err
}

// choose leaves a step: for another, for the calling behavior, or for good.
func (e *Engine) choose(t *task) (err error) {
	var to *compile.Step
	switch step := t.step; {
	case t.failure != "":
		if to = step.OnFailure; to != nil {
			t.failure = ""
		}
	case step.Fail != nil:
		t.failure, err = e.reason(t)
	default:
		to, err = e.branch(t)
	}
	switch last := len(t.callers) - 1; {
	case err != nil:
	case to != nil:
		t.frame = frame{step: to}
	case last >= 0:
		t.frame, t.callers = t.callers[last], t.callers[:last]
	default:
		e.finish(t, t.failure)
	}
	return err
}

func (e *Engine) reason(t *task) (string, error) {
	v, err := t.step.Fail.Eval(e.enter(t))
	if err != nil {
		return "", err
	}
	if text, err := v.AsString(); err == nil && text != "" && !t.step.Fail.Sensitive() {
		return text, nil
	}
	return "step." + t.step.Name, nil
}

// branch makes one draw, of which each branch with a percent takes the next slice.
func (e *Engine) branch(t *task) (*compile.Step, error) {
	if len(t.step.Branches) == 0 {
		return t.step.Next, nil
	}
	t.turn++
	env, draw := e.enter(t), t.draw(drawBranch)*100
	for _, b := range t.step.Branches {
		if open, err := holds(b.When, env); err != nil {
			return nil, err
		} else if !open {
			continue
		}
		share, err := percent(b.Percent, env)
		if draw -= share; draw < 0 || err != nil {
			return b.To, err
		}
	}
	return t.step.Next, nil
}

// holds evaluates a condition that is true when it is not written.
func holds(condition *expr.Expr, env *expr.Env) (bool, error) {
	if condition == nil {
		return true, nil
	}
	return condition.Bool(env)
}

// percent evaluates a share that is 100 when it is not written.
func percent(share *expr.Expr, env *expr.Env) (float64, error) {
	if share == nil {
		return 100, nil
	}
	p, err := share.Float(env)
	if err == nil && (p < 0 || p > 100) {
		err = &expr.Error{Range: share.Range(), Message: fmt.Sprintf("percent is %g, which is not between 0 and 100", p)}
	}
	return p, err
}
