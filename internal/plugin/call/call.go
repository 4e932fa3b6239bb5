// Package call holds the messages that the engine exchanges with a provider: calls, batches and replies.
package call

import "time"

// The top bits of a call's id hold the number of the worker that made the call, so ids are unique over all workers.
const (
	WorkerShift = 54
	MaxWorkers  = 1 << (64 - WorkerShift)
)

// WorkerOf returns the number of the worker that made a call.
func WorkerOf(id uint64) int { return int(id >> WorkerShift) }

// Call asks a provider to carry out one attempt of an action.
type Call struct {
	ID       uint64
	Template uint32        // the id under which the provider has stored the action and its constant arguments
	Client   uint64        // identifies the simulated client; an agent never reuses the number
	Args     []byte        // a JSON object of the arguments that vary, or empty if none do
	Timeout  time.Duration // 0 for none
	Trace    bool          // asks for the request and the response as text
	// Span is the attempt's span, which the provider passes on to the target. It is zero without a tracing block.
	Span SpanContext
}

// SpanContext identifies a span, as in W3C Trace Context.
type SpanContext struct {
	TraceID [16]byte
	SpanID  [8]byte
	Sampled bool
}

// Batch is everything that the engine has to send to one provider. Its lists apply in the order of the fields.
type Batch struct {
	Calls           []Call
	Cancel          []uint64 // ids of calls
	EndedClients    []uint64 // their calls are cancelled, and their connections closed
	ForgetTemplates []uint32 // templates that no later call will use
}

// Empty reports whether there is nothing to send.
func (b *Batch) Empty() bool {
	return len(b.Calls)+len(b.Cancel)+len(b.EndedClients)+len(b.ForgetTemplates) == 0
}

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() {
	*b = Batch{b.Calls[:0], b.Cancel[:0], b.EndedClients[:0], b.ForgetTemplates[:0]}
}

// Status is how a call ended. The numbers are those of the wire protocol.
type Status uint8

// The ways in which a call ends.
const (
	// StatusOK means that the target answered, and the provider considers the answer a success.
	StatusOK Status = iota + 1
	// StatusRejected means that the provider considers the answer a failure. The action's `expect` may still accept it.
	StatusRejected
	// StatusFailed means that no usable answer came.
	StatusFailed
	// StatusCancelled means that the call was cut short after it was sent.
	StatusCancelled
	// StatusNotSent means that nothing left the machine.
	StatusNotSent
	// StatusMessage carries a stream's message, and does not end the call. ServiceTime is the time since the call began.
	StatusMessage
)

// Reply is a provider's answer to a Call.
type Reply struct {
	ID          uint64
	Status      Status
	Result      string        // JSON text, pruned to what the action reads
	ServiceTime time.Duration // from sending to the answer's last byte
	// Queued is how long the call waited for a connection because of a limit in the provider's settings.
	Queued time.Duration
	// Timings are the times of phases such as "connect", in the order of the action's schema. Zero means not measured.
	Timings []time.Duration
	// Counters are in the order of the action's schema. The list is empty if the provider counted nothing.
	Counters  []int64
	Details   Details
	ErrorKind string
	Error     string
	Trace     string
	// Secrets are credentials that the provider has begun to keep for the calling client.
	Secrets []Secret
}

// Secret is a credential to mask in output, such as a cookie. It replaces an earlier Secret of the same name.
type Secret struct{ Name, Value string }
