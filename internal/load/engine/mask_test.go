package engine

import (
	"fmt"
	"testing"
)

func TestAReasonHasNoSecretAndNoReply(t *testing.T) {
	const reply = `{"body":"<p>Sorry</p>","json":{"n":2,"state":"on_hold","auth":{"key":"key-value"},"said":"bad ` +
		`key-value"}}`
	for reason, want := range map[string]string{
		`"${state.own} of ${state.job.n}"`:              "first of 2",
		`state.job.n`:                                   "2",
		`"it is ${state.job.state}"`:                    "it is on_hold",
		`"it said ${state.job.said}"`:                   "it said bad (sensitive)",
		`"it said ${state.page} at ${state.job.n}"`:     "it said (text of 12 bytes) at 2",
		`"it said ${substr(state.page, 0, 8)}"`:         "it said (text of 8 bytes)",
		`format("it said %s", state.page)`:              "(text of 20 bytes)",
		`"it said ${state.copy}"`:                       "it said (text of 12 bytes)",
		`"it refused ${upper(state.job.auth.key)}"`:     "step.give_up",
		`"it refused ${jsonencode(state.job)}"`:         "step.give_up",
		`"it refused ${var.plain}"`:                     "step.give_up",
		`"it refused ${var.plain} for ${state.job.n}."`: "step.give_up",
	} {
		w := start(t, fmt.Sprintf(`
			variable "plain" { default = "plain-value" }
			client "c" { state = { own = "first", job = null, page = null, copy = null } }
			action "simload_set" "copy" { set = { copy = state[param.name] } }
			action "http_request" "read" {
				bearer = var.plain
				set    = { job = result.json, page = result.body }
			}
			action "http_request" "send" { bearer = state.job.auth.key }
			behavior "b" {
				client = client.c
				step "give_up" {
					do   = [action.read, action.copy, action.send]
					fail = %s
				}
			}
			simulation "s" {
				params = { name = "page" }
				population "p" {
					behaviors      = { b = 1 }
					clients        = 1
					total_sessions = 1
				}
			}`, reason), func(request) answer { return answer{after: ms, result: reply} })
		equal(t, "the failures of "+reason, fmt.Sprint(w.finish().Sessions.Failures), "map["+want+":1]")
	}
}
