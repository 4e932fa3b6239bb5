package span

import (
	"encoding/binary"
	"time"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/plugin/call"
)

// Trace is the trace of a session, or of another task of a client. The zero Trace is that of a task without tracing.
type Trace struct {
	// Seed gives the ids of the trace and its spans. A trace that is not sampled has nothing else.
	Seed uint64
	open *openSpans
}

// openSpans are the spans of a sampled trace that have begun and not ended.
type openSpans struct {
	root Span
	// steps has one step for each behavior that the task is in, the outermost first.
	steps []openStep
	count uint64
}

type openStep struct {
	id    [8]byte
	name  string
	depth int
	start time.Time
}

// Sampled reports whether the trace's spans are recorded.
func (t Trace) Sampled() bool { return t.open != nil }

// Parent is what an action's attempts need of their trace. It stays valid after the trace has ended.
type Parent struct {
	seed uint64
	// span is zero if the trace is not sampled.
	span [8]byte
}

// Parent returns the parent of the attempts that begin now.
func (t Trace) Parent() Parent {
	switch {
	case t.open == nil:
		return Parent{seed: t.Seed}
	case len(t.open.steps) == 0:
		return Parent{t.Seed, t.open.root.Context.SpanID}
	}
	return Parent{t.Seed, t.open.steps[len(t.open.steps)-1].id}
}

// Sampled reports whether the attempts' spans are recorded.
func (p Parent) Sampled() bool { return p.span != [8]byte{} }

// SetContext sets the span context of the attempt that a call makes. It leaves c alone without tracing.
func (p Parent) SetContext(c *call.SpanContext, callID uint64) {
	if p.seed != 0 {
		setContext(c, p.seed, callID|attemptBit, p.Sampled())
	}
}

// attemptBit keeps the numbers of attempts apart from those of steps. A call's id has it only past 512 workers.
const attemptBit = 1 << 63

// setContext derives ids from a trace's seed, which is random, and a number that is the span's own.
func setContext(c *call.SpanContext, seed, span uint64, sampled bool) {
	low := expr.Mix(seed, 0)
	binary.BigEndian.PutUint64(c.TraceID[:8], seed)
	binary.BigEndian.PutUint64(c.TraceID[8:], low)
	binary.BigEndian.PutUint64(c.SpanID[:], max(low+(span+1)*goldenRatio, 1)) // W3C Trace Context forbids all zeros
	c.Sampled = sampled
}

// goldenRatio is the usual multiplier for hashing. It is odd, so different spans of a trace get different ids.
const goldenRatio = 0x9e3779b97f4a7c15

// Recorder begins the traces of one worker, and collects their spans. Its times are on the engine's clock.
type Recorder struct {
	epoch time.Time
	// traces counts from a number that differs between agents and between workers.
	traces          uint64
	finished, taken []Span
}

// NewRecorder returns the recorder of a worker. epoch is the wall time at the zero of the engine's clock.
func NewRecorder(epoch time.Time, worker int) Recorder {
	return Recorder{epoch: epoch, traces: expr.Mix(uint64(epoch.UnixNano()), uint64(worker))}
}

// Begin begins a trace, and samples it with a chance of percent. nonce is the run's. The random numbers of clients play
// no part, so tracing changes no request. describe is called for a sampled trace, and returns its root span's names.
func (r *Recorder) Begin(nonce uint64, percent float64, now time.Duration, describe func() Span) Trace {
	r.traces++
	t := Trace{Seed: max(expr.Mix(r.traces, nonce), 1)}
	if float64(uint32(t.Seed)) < percent/100*(1<<32) { //nolint:gosec // the low bits are as random as any
		t.open = &openSpans{root: describe()}
		t.open.root.Kind, t.open.root.Start = Root, r.epoch.Add(now)
		setContext(&t.open.root.Context, t.Seed, 0, true)
	}
	return t
}

// EnterStep begins a step's span in a sampled trace. depth counts the behaviors that called the step's.
func (r *Recorder) EnterStep(t Trace, name string, depth int, now time.Duration) {
	r.LeaveStep(t, depth, "", now)
	t.open.count++
	var step call.SpanContext
	setContext(&step, t.Seed, t.open.count, true)
	t.open.steps = append(t.open.steps, openStep{id: step.SpanID, name: name, depth: depth, start: r.epoch.Add(now)})
}

// LeaveStep ends the spans of the steps at a depth and below, if the trace is sampled.
func (r *Recorder) LeaveStep(t Trace, depth int, failure string, now time.Duration) {
	if t.open != nil {
		r.endSteps(t, depth, Span{Error: failure, End: r.epoch.Add(now)})
	}
}

// endSteps takes End, Error and Interrupted from end.
func (r *Recorder) endSteps(t Trace, depth int, end Span) {
	for last := len(t.open.steps) - 1; last >= 0 && t.open.steps[last].depth >= depth; last-- {
		step, s := t.open.steps[last], t.open.root
		t.open.steps = t.open.steps[:last]
		s.Kind, s.Name, s.Context.SpanID, s.Parent, s.Start = Step, step.name, step.id, t.Parent().span, step.start
		s.End, s.Error, s.Interrupted = end.End, end.Error, end.Interrupted
		r.finished = append(r.finished, s)
	}
}

// End ends a trace and its open steps, and leaves it zero.
func (r *Recorder) End(t *Trace, failure string, interrupted bool, now time.Duration) {
	if t.open != nil {
		root := t.open.root
		root.End, root.Error, root.Interrupted = r.epoch.Add(now), failure, interrupted
		r.endSteps(*t, 0, root)
		r.finished = append(r.finished, root)
	}
	*t = Trace{}
}

// AddAttempt adds the span of an attempt in a sampled trace. It sets the span's kind, ids and times.
func (r *Recorder) AddAttempt(s Span, parent Parent, callID uint64, sentAt, now time.Duration) {
	s.Kind, s.Parent = Attempt, parent.span
	parent.SetContext(&s.Context, callID)
	s.Start, s.End = r.epoch.Add(sentAt), r.epoch.Add(now)
	r.finished = append(r.finished, s)
}

// Take returns the spans that have ended since the last Take. They are valid until the next.
func (r *Recorder) Take() []Span {
	clear(r.taken)
	r.taken, r.finished = r.finished, r.taken[:0]
	return r.taken
}
