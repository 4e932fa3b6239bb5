package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/plugin/call"
)

var oauth = `
	client "oauth" {
		shared   = true
		state    = { token = null }
		on_start = [action.token]
		on_stop  = [action.revoke]
		background "refresh" {
			every = "2s"
			do    = [action.token]
		}
	}
	action "http_request" "token" {
		path = "/token"
		set  = { token = result.body }
	}
	action "http_request" "revoke" { path = "/revoke" }
` + strings.Replace(pages(`duration = "5s"`, "arrivals = 1"), "${self.id}", "${client.oauth.state.token}", 1)

func tokens() func(request) answer {
	n := 0
	return func(r request) answer {
		if r.action == "token" {
			n++
		}
		return answer{after: ms, result: fmt.Sprintf(`{"body":"t%d"}`, n)}
	}
}

func TestASharedClientStartsFirstAndIsCountedApart(t *testing.T) {
	w := start(t, oauth, tokens())
	sum := w.finish()
	same(t, "tokens used", w.paths("get"), "/t1", "/t1", "/t2", "/t2", "/t3")
	equal(t, "the last request", w.log[len(w.log)-1].action, "revoke")
	same(t, "load and apart", []int64{sum.Count, sum.Apart["client.oauth"].Count}, 5, 4)
}

func TestRunsShareOneClientUntilTheLastEnds(t *testing.T) {
	sim := simulation(t, oauth)
	w := startShare(t, sim, traffic.AllShards(), tokens())
	w.until(time.Second)
	other := w.bind(sim)
	w.engine.Prepare(w.now, "other", 2, other)
	w.engine.Start(w.now, StartOptions{ID: "other", Start: w.now, Share: traffic.AllShards()}, other)
	w.until(2500 * ms)
	w.engine.Drain(w.now, "other")
	w.finish()
	equal(t, "tokens fetched", len(w.times("token")), 3)
	equal(t, "revocations", len(w.times("revoke")), 1)
	near(t, "its time", w.times("revoke")[0].Seconds(), 5, 0.01)
}

func TestASharedClientThatCannotStartFailsTheRun(t *testing.T) {
	w := &world{t: t, engine: New(Options{}), workers: defaultWorkers, target: func(request) answer {
		return answer{status: call.StatusRejected, kind: "status_401"}
	}}
	w.prepare(w.bind(simulation(t, oauth)))
	equal(t, "the cause", fmt.Sprint(w.prepared[0].Err),
		"shared client oauth could not start: action.token failed: status_401")
	w.drain()
	same(t, "requests", w.actions(), "token", "token", "token")
}
