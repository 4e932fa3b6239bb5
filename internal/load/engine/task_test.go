package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/plugin/call"
)

// arrivals makes n clients run behavior "b", the first at 500 ms if n is 1.
func arrivals(n int, blocks string) string {
	return fmt.Sprintf(`%s
		simulation "s" {
			duration = "1s"
			params   = { go = false }
			population "p" {
				behaviors = { b = 1 }
				arrivals  = %d
			}
		}`, blocks, n)
}

// gets declares a plain action of each name.
func gets(names ...string) (source string) {
	for _, name := range names {
		source += fmt.Sprintf("action \"http_request\" %q { path = \"/\" }\n", name)
	}
	return source
}

func (w *world) actions() (names []string) {
	for _, r := range w.log {
		names = append(names, r.action)
	}
	return names
}

func rejects(action string) func(request) answer {
	return func(r request) answer {
		if r.action == action {
			return answer{after: ms, status: call.StatusRejected, kind: "status_500", result: `{"status":500}`}
		}
		return answer{after: ms}
	}
}

func TestBranchesTakeSlicesOfOneDraw(t *testing.T) {
	w := start(t, arrivals(20000, gets("a", "b", "c")+`
		behavior "b" {
			step "choose" {
				branch {
					when    = param.go
					percent = 40
					to      = step.c
				}
				branch {
					percent = 20
					to      = step.a
				}
				branch {
					percent = 30
					to      = step.b
				}
				next = step.c
			}
			step "a" { do = [action.a] }
			step "b" { do = [action.b] }
			step "c" { do = [action.c] }
		}`), takes(0))
	w.finish()
	for action, want := range map[string]float64{"a": 4000, "b": 6000, "c": 10000} {
		near(t, action, float64(len(w.times(action))), want, 250)
	}
}

func TestWeightsAndPercentsAreDrawnApart(t *testing.T) {
	w := start(t, strings.Replace(arrivals(20000, gets("c")+`
		action "http_request" "a" {
			path    = "/"
			percent = 50
		}
		behavior "b" {
			step "s" { do = [action.a] }
		}
		behavior "c" {
			step "s" { do = [action.c] }
		}`), "b = 1", "b = 35, c = 65", 1), takes(0))
	sum := w.finish()
	near(t, "sent", float64(sum.Action["a"].Count), 3500, 200)
	near(t, "skipped", float64(sum.Action["a"].Skipped), 3500, 200)
	near(t, "the other behavior", float64(sum.Action["c"].Count), 13000, 250)
}

func TestFailuresGoWhereTheStepSays(t *testing.T) {
	const source = `
		behavior "inner" {
			step "try" { do = [action.bad, action.never] }
		}
		behavior "b" {
			step "call" {
				do    = [behavior.inner, action.never]
				think = "2s"
				%s
				next = step.recover
			}
			step "recover" {
				do   = [action.after]
				fail = "gave up"
			}
		}`
	actions := gets("bad", "never", "after")

	w := start(t, arrivals(1, actions+fmt.Sprintf(source, "")), rejects("bad"))
	equal(t, "the default", w.finish().Sessions.Failures["action.bad failed"], 1)
	same(t, "actions", w.actions(), "bad")
	equal(t, "the end, after the think time", w.now.Round(ms), 2501*ms)

	w = start(t, arrivals(1, actions+fmt.Sprintf(source, "on_failure = step.recover")), rejects("bad"))
	equal(t, "with on_failure", w.finish().Sessions.Failures["gave up"], 1)
	same(t, "actions", w.actions(), "bad", "after")
}

func TestSetAppliesTogetherAndOnlyOnSuccess(t *testing.T) {
	w := start(t, arrivals(1, `
		client "c" { state = { x = 1, y = 2, id = null } }
		action "http_request" "swap" {
			path     = "/"
			expect   = result.status == 409
			set      = { x = state.y, y = state.x, id = result.json.id }
			outcomes = { swaps = 2, nothing = null }
		}
		action "http_request" "broken" {
			path = "/"
			set  = { x = 7, y = result.json.missing }
		}
		action "http_request" "show" { path = "/${state.x}/${state.y}/${state.id}" }
		behavior "b" {
			client = client.c
			step "change" {
				do         = [action.swap, action.broken]
				on_failure = step.show
			}
			step "show" { do = [action.show] }
		}`), func(r request) answer {
		if r.action == "swap" {
			return answer{
				status: call.StatusRejected, kind: "status_409", result: `{"status":409,"json":{"id":2733382000000000049}}`,
			}
		}
		return answer{result: `{"json":{}}`}
	})
	sum := w.finish()
	same(t, "state", w.paths("show"), "/2/1/2733382000000000049")
	same(t, "error kinds", slices.Collect(maps.Keys(sum.Errors)), "main.sim.hcl:12")
	equal(t, "swaps", *sum.Outcome["swaps"].Total, 2)
}

const polled = `
	client "c" {
		state = { v = "first" }
		background "sync" {
			every = "1s"
			do    = [action.poll]
		}
	}
	action "http_request" "poll" {
		path = "/"
		set  = { v = result.body }
	}
	action "http_request" "write" {
		path = "/"
		set  = { v = "written" }
	}
	action "http_request" "show" { path = "/${state.v}" }
`

// polls answers poll n, from 1, with its number after the nth delay, and later ones never.
func polls(delays ...time.Duration) func(request) answer {
	n := 0
	return func(r request) answer {
		if r.action != "poll" {
			return answer{}
		}
		n++
		if n > len(delays) {
			return answer{after: time.Hour}
		}
		return answer{after: delays[n-1], result: fmt.Sprintf(`{"body":"poll%d"}`, n)}
	}
}

func TestASlowPollCannotUndoNewerState(t *testing.T) {
	const behavior = `
		behavior "b" {
			client = client.c
			step "wait" {
				think = "1500ms"
				next  = step.write
			}
			step "write" {
				do    = [%s]
				think = "3s"
				next  = step.show
			}
			step "show" { do = [action.show] }
		}`
	for _, c := range []struct {
		name, do, want string
		target         func(request) answer
	}{
		{"a poll alone writes", "", "/poll1", polls(2 * time.Second)},
		{"the behavior wrote since", "action.write", "/written", polls(2 * time.Second)},
		{"a later poll wrote since", "", "/poll2", polls(2*time.Second, ms)},
		{"a poll sent after the write wins", "action.write", "/poll2", polls(2*time.Second, ms)},
	} {
		w := start(t, arrivals(1, polled+fmt.Sprintf(behavior, c.do)), c.target)
		w.finish()
		same(t, c.name, w.paths("show"), c.want)
	}
}

const waitingClient = `
	behavior "b" {
		client = client.c
		step "wait" {
			wait {
				until      = state.v == "poll2" || param.go
				timeout    = "10s"
				on_timeout = step.late
			}
			next = step.show
		}
		step "show" { do = [action.show] }
		step "late" { fail = "late" }
	}`

func TestAWaitEndsWhenStateOrParamsChange(t *testing.T) {
	w := start(t, arrivals(1, polled+waitingClient), polls(ms, 30*ms))
	w.finish()
	equal(t, "after a poll", w.times("show")[0].Round(ms), 2530*ms)

	w = start(t, arrivals(1, polled+waitingClient), polls())
	w.until(900 * ms)
	w.update(simulation(t, strings.Replace(arrivals(1, polled+waitingClient), "go = false", "go = true", 1)))
	w.finish()
	same(t, "after an apply", w.times("show"), 900*ms)
}

func TestHungPollsAreBoundedAndAWaitTimesOut(t *testing.T) {
	w := start(t, arrivals(1, polled+strings.Replace(waitingClient, "10s", "9500ms", 1)), polls())
	sessions := w.finish().Sessions
	equal(t, "polls", len(w.times("poll")), maxPolls)
	equal(t, "missed ticks", sessions.MissedTicks, 9-maxPolls)
	equal(t, "timed-out waits", sessions.TimedOutWaits, 1)
	equal(t, "sessions that went to on_timeout", sessions.Failures["late"], 1)
}

func TestALoopThatDoesNothingFailsItsSession(t *testing.T) {
	w := start(t, arrivals(1, `
		action "http_request" "a" {
			when = param.go
			path = "/"
		}
		behavior "b" {
			step "spin" {
				do   = [action.a]
				next = step.spin
			}
		}`), takes(0))
	equal(t, "failures", w.finish().Sessions.Failures[`step "spin" is in a loop that neither acts nor lets time pass`], 1)
}

func TestAChangedActionTakesOverAtTheNextSession(t *testing.T) {
	source := func(path string) string {
		return `action "http_request" "a" { path = "/` + path + `/${self.session}" }
			behavior "b" {
				step "s" { do = [action.a, action.a] }
			}
			simulation "s" {
				duration = "4s"
				population "p" {
					behaviors = { b = 1 }
					clients   = 1
				}
			}`
	}
	w := start(t, source("old"), takes(time.Second))
	w.until(500 * ms)
	w.update(simulation(t, source("new")))
	w.finish()
	same(t, "paths", w.paths("a"), "/old/0", "/old/0", "/new/1", "/new/1")
}
