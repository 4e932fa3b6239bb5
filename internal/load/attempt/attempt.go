// Package attempt says what a provider's reply means for the attempt that it answers.
package attempt

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/call"
)

// Failure is why an attempt failed. The zero value means success.
type Failure struct {
	Kind, Message string
	// Local is set if the cause is in simload, such as a failed expression, so that a retry would not help.
	Local bool
	// Unanswered is set when the target gave no answer.
	Unanswered bool
}

// ExprFailure returns the failure of an expression.
func ExprFailure(err error) Failure {
	if at, ok := errors.AsType[*expr.Error](err); ok {
		return Failure{Kind: at.Location(), Message: at.Message, Local: true}
	}
	return Failure{Kind: "expression", Message: err.Error(), Local: true}
}

// ProviderFailure returns the failure that a reply reports.
func ProviderFailure(reply *call.Reply) Failure {
	unanswered := reply.Status == call.StatusFailed
	return Failure{Kind: cmp.Or(reply.ErrorKind, "error"), Message: reply.Error, Unanswered: unanswered}
}

// IsConnectFailure reports whether a kind of failure comes back at once and costs the target nothing. Without a
// back-off, a closed client would repeat such a failure as fast as it can.
func IsConnectFailure(kind string) bool {
	return kind == "connection_refused" || kind == "dns" || kind == "unreachable"
}

// FailedBeforeSending reports whether a provider failed an attempt without the target seeing any of it. timings are the
// names of the action's timings.
func FailedBeforeSending(timings []string, reply *call.Reply) bool {
	if reply.Status != call.StatusFailed {
		return false
	}
	switch reply.ErrorKind {
	case "invalid_argument", "host_not_allowed", "unknown_method", "unsupported_method", "reflection", "not_connected",
		"generator_late", "generator_no_ports", "generator_no_descriptors", metrics.KindUnsent:
		// After a redirect, the first request has been sent and answered.
		began, _ := AnswerBegan(timings, reply)
		return !began
	}
	return false
}

// AnswerBegan reports from a provider's timings whether the target began to answer. known is false if they do not say.
func AnswerBegan(timings []string, reply *call.Reply) (began, known bool) {
	i := slices.IndexFunc(timings, func(name string) bool { return name == "first_byte" || name == "handshake" })
	if i < 0 || i >= len(reply.Timings) {
		return false, false
	}
	return reply.Timings[i] > 0, true
}

// WithMessageFields adds index and elapsed_ms to a message.
func WithMessageFields(reply *call.Reply, index int64) value.Value {
	text := append(strconv.AppendInt([]byte(`{"index":`), index, 10), `,"elapsed_ms":`...)
	text = strconv.AppendFloat(text, float64(reply.ServiceTime/time.Microsecond)/1000, 'f', -1, 64)
	if fields, ok := strings.CutPrefix(strings.TrimSpace(reply.Result), "{"); ok && strings.TrimSpace(fields) != "}" {
		return value.Parse(string(append(append(text, ','), fields...)))
	}
	return value.Parse(string(append(text, '}')))
}
