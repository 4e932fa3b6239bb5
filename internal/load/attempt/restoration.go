package attempt

import (
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/plugin/call"
)

// JudgeRestoration processes the reply to a provider's check or fix. An error in a check is inconclusive. One
// in a fix uses up one of the fix's tries, since the target has just answered the check.
func JudgeRestoration(r *pool.Restoration, role schema.Role, reply *call.Reply) Failure {
	if reply.Status != call.StatusOK {
		f := ProviderFailure(reply)
		f.Unanswered = role == schema.RoleCheck || f.Kind == "timeout" || IsConnectFailure(f.Kind)
		return f
	}
	if role == schema.RoleCheck {
		if err := r.NoteVerdict(reply.Result); err != nil {
			return Failure{Kind: "bad_verdict", Message: err.Error(), Unanswered: true}
		}
	}
	return Failure{}
}
