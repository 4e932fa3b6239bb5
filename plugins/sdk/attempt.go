package sdk

import (
	"context"

	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/plugins/sdk/internal/serve"
)

// MaxReplyBytes is how much of [Attempt.Reply] is used.
const MaxReplyBytes = call.MaxReplyBytes

// Attempt describes a request and its answer, so that a user can find a slow or failed one in the target's logs.
// `simload samples` shows it. Every field is optional, and a long one is cut.
//
// simload masks the secrets that it knows, including those from [Secret]. The handler must leave out any others.
type Attempt struct {
	// Method is such as "GET". URL is absolute, and has no user name or password.
	Method, URL string
	// Status is the protocol's number for the answer, if HasStatus is set.
	Status    int
	HasStatus bool
	// RequestID is the id under which the target logs the request.
	RequestID string
	// Reply is the start of the answer's content, as text. It is shown only for a failure. After a success it is needed
	// only if Wants(ctx, ""), since the action's `expect` may then fail.
	Reply string
}

// Describe records what an action, a check or a fix has sent and received. It copies a, which replaces any earlier
// description. Call it before sending, so that a call that gets no answer is described too, and again with the answer.
func Describe(ctx context.Context, a Attempt) {
	if c := serve.From(ctx); c != nil {
		c.Describe((*call.Exchange)(&a))
	}
}
