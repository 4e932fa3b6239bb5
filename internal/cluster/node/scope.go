package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// maxAttempts is how often retry tries a request that has no time limit. A request times out if the process freezes
// meanwhile, although nothing is wrong with the store.
const maxAttempts = 3

// scope is the lifetime of a part of the node, such as an incarnation or a term. The part starts its timers and
// requests through it. When the scope ends, its requests are cancelled, and none of its callbacks runs any more.
type scope struct {
	node *Node
	ctx  context.Context
	end  context.CancelFunc
}

func newScope(parent context.Context, n *Node) scope {
	ctx, cancel := context.WithCancel(parent)
	return scope{node: n, ctx: ctx, end: cancel}
}

// child returns a scope that ends no later than s.
func (s scope) child() scope      { return newScope(s.ctx, s.node) }
func (s scope) ended() bool       { return s.ctx.Err() != nil }
func (s scope) now() time.Time    { return s.node.now }
func (s scope) sharedStore() bool { return s.node.options.SharedStore }
func (s scope) emit(e Effect)     { s.node.effects = append(s.node.effects, e) }

func (s scope) logf(format string, args ...any) { s.emit(Log{fmt.Sprintf(format, args...)}) }

// timer calls a function once each time that it is set.
type timer struct {
	scope scope
	at    time.Time
	fire  func()
}

func (s scope) newTimer(fire func()) *timer { return &timer{scope: s, fire: fire} }

func (s scope) after(d time.Duration, fire func()) { s.newTimer(fire).set(d) }

// set replaces the time at which the timer fires. With a d of 0 or less it fires at the end of this step.
func (t *timer) set(d time.Duration) {
	t.stop()
	n := t.scope.node
	t.at = n.now.Add(d)
	i := len(n.timers)
	for i > 0 && t.at.Before(n.timers[i-1].at) {
		i--
	}
	n.timers = slices.Insert(n.timers, i, t)
}

func (t *timer) stop() {
	n := t.scope.node
	if i := slices.Index(n.timers, t); i >= 0 {
		n.timers = slices.Delete(n.timers, i, i+1)
	}
}

// NextTimer returns when the node next needs a Tick, or false if it needs none.
func (n *Node) NextTimer() (time.Time, bool) {
	if len(n.timers) == 0 || n.processScope.ended() {
		return time.Time{}, false
	}
	return n.timers[0].at, true
}

func (n *Node) fireTimers() {
	for len(n.timers) > 0 && !n.timers[0].at.After(n.now) {
		t := n.timers[0]
		t.stop()
		if !t.scope.ended() {
			t.fire()
		}
	}
}

// operation is the I/O of a request, with what the driver needs to know about it.
//
// Its function runs outside Step, possibly on another goroutine. It must read nothing that the node may change
// before the request's callback has run, and return what it has learnt.
type operation[T any] struct {
	name    string
	timeout time.Duration
	local   bool
	do      func(context.Context, IO) (T, error)
}

// none is the result of an operation that can only succeed or fail.
type none struct{}

func read[T any](name string, do func(context.Context, IO) (T, error)) operation[T] {
	return operation[T]{name: name, do: do}
}

func write(name string, do func(context.Context, IO) error) operation[none] {
	return read(name, func(ctx context.Context, io IO) (none, error) { return none{}, do(ctx, io) })
}

func (op operation[T]) withTimeout(timeout time.Duration) operation[T] {
	op.timeout = timeout
	return op
}

func (op operation[T]) withoutStore() operation[T] {
	op.local = true
	return op
}

// errPending is returned by an operation that will post its result later, using resultOf.
var errPending = errors.New("the result is posted later")

// request runs an operation once, and calls done with its result. A failed operation may still have taken effect.
func request[T any](s scope, op operation[T], done func(T, error)) {
	requestWith(s, op, resultOf(s, done))
}

// resultOf returns a function that turns a request's result into an event. Only the first such event calls done.
func resultOf[T any](s scope, done func(T, error)) func(T, error) Event {
	finished := false
	return func(value T, err error) Event {
		return callback{s, func() {
			if !finished {
				finished = true
				done(value, err)
			}
		}}
	}
}

func requestWith[T any](s scope, op operation[T], result func(T, error) Event) {
	s.emit(Request{
		Name: op.name, Context: s.ctx, Timeout: op.timeout, Local: op.local,
		Do: func(ctx context.Context, io IO) Event {
			value, err := op.do(ctx, io)
			if errors.Is(err, errPending) {
				return nil
			}
			return result(value, err)
		},
		Fail: func(err error) Event { return result(*new(T), err) },
	})
}

// retry is request for an operation that is safe to repeat. It tries until the operation's timeout has passed over all
// attempts, or maxAttempts times if it has none.
func retry[T any](s scope, op operation[T], done func(T, error)) {
	try := func(timeLeft time.Duration, done func(T, error)) { request(s, op.withTimeout(timeLeft), done) }
	retryWith(s, op.timeout, try, done)
}

func retryWith[T any](s scope, timeout time.Duration, try func(time.Duration, func(T, error)), done func(T, error)) {
	began, attempts := s.now(), 0
	var onResult func(T, error)
	onResult = func(value T, err error) {
		attempts++
		timeLeft := max(timeout-s.now().Sub(began)-retryPause, 0)
		if err == nil || isFinal(err) || timeLeft == 0 && (timeout > 0 || attempts == maxAttempts) {
			done(value, err)
			return
		}
		s.after(retryPause, func() { try(timeLeft, onResult) })
	}
	try(timeout, onResult)
}

// isFinal reports whether another attempt would fail in the same way.
func isFinal(err error) bool {
	_, unreadable := errors.AsType[UnreadableError](err)
	return unreadable || errors.Is(err, state.ErrNotLeader) || errors.Is(err, state.ErrNewerFormat)
}

var errUnchanged = errors.New("the workspace needs no change")

// changeOp edits the workspace by compare-and-set, and returns the result. It writes nothing if edit returns false.
func changeOp(name string, edit func(*state.Workspace) (changed bool)) operation[*state.Workspace] {
	return read(name, func(ctx context.Context, io IO) (*state.Workspace, error) {
		var latest *state.Workspace
		_, err := io.UpdateWorkspace(ctx, func(w *state.Workspace) error {
			latest = w
			changed := edit(w)
			if !changed {
				return errUnchanged
			}
			return nil
		})
		if errors.Is(err, errUnchanged) {
			err = nil
		}
		return latest, err
	})
}

func (s scope) changeWorkspace(name string, edit func(*state.Workspace) bool, done func(*state.Workspace, error)) {
	retry(s, changeOp(name, edit), done)
}

// openWatch is IO.Watch, or a function like it.
type openWatch func(io IO, ctx context.Context, deliver func(state.Update)) (*state.Records, error)

// viewOf opens a watch on what one agent acts on. With no agent, its runs have no assignment.
func viewOf(agent string) openWatch {
	return func(io IO, ctx context.Context, deliver func(state.Update)) (*state.Records, error) {
		return io.WatchAs(ctx, agent, deliver)
	}
}

// watch follows the store's records until the scope ends. It calls opened with the records as they are, and then update
// for each write.
func (s scope) watch(open openWatch, opened func(*state.Records, error), update func(state.Update)) {
	// An update may overtake the result of the request that opens the watch.
	var early []state.Update
	deliver := func(u state.Update) { early = append(early, u) }
	request(s, read("watch", func(ctx context.Context, io IO) (*state.Records, error) {
		return open(io, ctx, func(u state.Update) { io.Post(callback{s, func() { deliver(u) }}) })
	}), func(records *state.Records, err error) {
		opened(records, err)
		if err != nil {
			deliver = func(state.Update) {}
			return
		}
		deliver = update
		for _, u := range early {
			if !s.ended() {
				update(u)
			}
		}
	})
}

// endedRuns returns the set of the specs' runs that have ended. Unlike the records, it is safe to use outside Step.
func endedRuns(records *state.Records) map[string]bool {
	ended := map[string]bool{}
	for _, spec := range records.Workspace.Specs {
		run := records.Runs[spec.Run]
		ended[spec.Run] = run != nil && run.Phase.Ended()
	}
	return ended
}
