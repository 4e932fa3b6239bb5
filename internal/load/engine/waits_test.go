package engine

import (
	"testing"
	"time"
)

func TestStartDelayKeepsTheWaitForRoomThroughOnStart(t *testing.T) {
	sum := start(t, gets("login")+`
		client "c" { on_start = [action.login] }
		behavior "b" {
			client = client.c
			step "read" { think = "2s" }
		}
		simulation "s" {
			duration = "2s"
			population "p" {
				behaviors   = { b = 1 }
				arrivals    = 1
				max_clients = 1
			}
		}`, takes(time.Second)).finish()
	equal(t, "the longest start delay", *sum.Sessions.StartDelay.Max, 2000)
}

func TestAPacedActionOwnsUpToItsWaitForAnItem(t *testing.T) {
	page := pageWith("take = { user = pool.users }\npath = \"/\"", "", "clients = 2\ntotal_sessions = 2\npace = \"1ms\"")
	w, s := keep(t, users(1, "")+page, func(r request) answer {
		return answer{after: map[string]time.Duration{"get": time.Second}[r.action], result: `{"json":false}`}
	})
	w.settle(s)
	near(t, "the longest latency", *w.totals.Metrics.Summarize(0, w.declared).Latency.Max, 2000, 20)
}
