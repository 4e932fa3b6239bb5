// Package sdk is for writing a simload provider: a program that carries out actions, and checks and fixes pool items.
//
//	func main() {
//		p := sdk.New("chat", "1.0.0", configure)
//		sdk.Action(p, "ask", (*chat).ask)                             // action "chat_ask" "…"
//		sdk.Stream(p, "listen", (*chat).listen)                       // with on_message
//		sdk.Check(p, "has_credit", (*chat).hasCredit, (*chat).refill) // uses = "chat_has_credit"
//		sdk.Serve(p)
//	}
//
// Package [github.com/simload/simload/plugins/sdk/sdktest] runs a provider in a test.
// Package [github.com/simload/simload/plugins/sdk/network] has a tls block, and classifies network errors.
//
// # The structs are the schema
//
// Settings, arguments, results and messages are structs with tagged fields. The doc tag of a blank field describes the
// action, check or provider itself.
//
//	type question struct {
//		_      struct{}      `doc:"Asks a question."`
//		Prompt string        `sim:"prompt,required" doc:"What to ask."`
//		Within time.Duration `sim:"within" default:"5s"`
//	}
//
// A field is a string, bool, number, time.Duration, []byte, [File] or [JSON], or a struct, slice, string-keyed map or
// pointer of those. A pointer is nullable. The name may be followed by options:
//
//	required   it must be set
//	constant   it must be known before the run; the error quotes its doc tag
//	sensitive  it is masked wherever it is shown
//	block      it is written as a nested block
//	segments   what is interpolated into it is escaped as a URL path segment
//	target     it says where traffic goes, for the plan to show
//	file       the user names a file, and this string or []byte gets the content
//	item       this argument of a check is the item's column of that name, unless `with` sets it
//	timing     this time.Duration of a result has a histogram; zero is not recorded
//	counter    this int64 of a result is added to a total, also if it is returned with an error
//
// The counters bytes_sent and bytes_received are the bytes of requests and replies on the wire, without TLS.
// A stream's message may have the same counters as its result, with their totals so far.
//
// Settings whose address holds a secret may have a method Targets() []string in place of target fields.
//
// Fields with the same one_of tag, such as one_of:"content", exclude each other. If two are set and one of them is
// constant, the plan fails. If both vary, the plan warns, and a call fails only if neither is null in that call.
//
// Any of these types may have a method Validate() error, which runs once its whole value is known: in the plan if it is
// constant, else before each call. So a check on a field's own type is reported sooner than one on the struct, and at
// that argument's line.
//
// An argument's type may also have a method ValidateFor(settings S) error, where S is the provider's settings. Only the
// plan runs it, for a constant that is not zero. Settings that are not known yet are zero there, and it must contact
// nothing. It is not run for the parts of an argument, such as a list's elements.
//
// # Reserved names
//
// A provider that uses one of simload's own names does not start:
//
//	arguments  expect, for_each, impatience, let, measures, mock, on_message, outcomes,
//	           parallel, percent, provider, retry, set, take, timeout, when
//	settings   alias, for_each
//	messages   elapsed_ms, index
//
// # Handlers
//
// Handlers run concurrently, even for one client. They share their arguments, and must only read them. They must not
// retry, and must return when their context ends; half a second later, the SDK replies without waiting for them. The
// context has no deadline if the action has no timeout, as for a stream in the background.
//
// An error or a panic fails the one call. [Kind] names the failure, and [Reject] marks an answer that `expect` may
// accept. What a handler prints goes to the provider's log, which SIMLOAD_LOG shows.
//
// [Describe] tells `simload samples` what was sent and received, and [TraceContext] gives the headers that continue a
// session's trace in the target.
//
// The SDK times each handler. [StopClock] ends that time early, [Elapsed] reads it for a timing field, and [PerClient]
// keeps a connection for each client. Most providers need no more. [Wants], [WantsInMessage], [Reuse], [Constant],
// [Held] and [CloseOnCancel] save CPU; [Queued], [Ready] and [ErrNotSent] are for a handler that waits for a pooled
// connection; [Worker] is for one that keeps a pool for each core; [AwaitMemory] is for one that decompresses; [Trace]
// serves `simload try`.
package sdk
