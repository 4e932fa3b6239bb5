package engine

import (
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/plugin/call"
)

// pageWith is pages, with another body for its action.
func pageWith(body, simulation, population string) string {
	return strings.Replace(pages(simulation, population), `{ path = "/${self.id}" }`, "{\n"+body+"\n}", 1)
}

func TestASessionWhoseArgumentsFailPausesBeforeTheNext(t *testing.T) {
	sum := start(t, pageWith(`path = "/${["a"][self.id + 1]}"`, `duration = "10ms"`, "clients = 1"), takes(ms)).finish()
	near(t, "sessions", float64(sum.Sessions.Started), 10, 10)
	equal(t, "failed actions", sum.Failed, sum.Sessions.Started)
}

func TestAHeldStreamIsNotOpenedOnceItsClientIsLeaving(t *testing.T) {
	for settings, first := range map[string]answer{
		"retry {\nattempts = 3\nbackoff = \"1m\"\n}": {status: call.StatusFailed, kind: "reset"},
		"for_each = [1, 2]":                          words(time.Hour),
	} {
		w := start(t, arrivals(1, gets("logout")+`
			client "c" {
				on_stop = [action.logout]
				background "feed" { do = [action.a] }
			}
			action "http_request" "a" {
				path = "/"
				on_message { outcomes = { heard = 1 } }
				`+settings+`
			}
			behavior "b" {
				client = client.c
				step "read" { think = "1s" }
			}`), inOrder(first, words(time.Hour)))
		w.finish()
		same(t, "actions", w.actions(), "a", "logout")
		equal(t, "the client's life", w.log[1].at-w.log[0].at, time.Second)
	}
}

func TestARunEndsWhileAnotherKeepsItsSharedClientBusy(t *testing.T) {
	endless := strings.Replace(oauth, `duration = "5s"`, "", 1)
	held := strings.NewReplacer(`every = "2s"`, "", "do    = [action.token]", "do = [action.feed]").Replace(endless) + `
		action "http_request" "feed" {
			path = "/"
			on_message { set = { token = result.data } }
		}`
	for _, source := range []string{endless, held} {
		sim := simulation(t, source)
		w := startShare(t, sim, traffic.AllShards(), func(r request) answer {
			return answer{
				after: map[string]time.Duration{"token": 3 * time.Second, "feed": time.Hour}[r.action], result: `{"body":"t"}`,
			}
		})
		w.until(w.now + time.Second)
		other := w.bind(sim)
		w.engine.Prepare(w.now, "other", 2, other)
		w.engine.Start(w.now, StartOptions{ID: "other", Start: w.now, Share: traffic.AllShards()}, other)
		w.update(sim)
		w.until(w.now + 5*time.Second)
		w.engine.Drain(w.now, testRun)
		w.until(w.now + 5*time.Second)
		equal(t, "the drained run being done", w.done(), true)
		w.finishing = true
		w.until(w.now + 5*time.Second)
		equal(t, "the shared client working for the other run", w.engine.findRun("other").parts[0].inFlight > 0, true)
		equal(t, "revocations", len(w.times("revoke")), 0)
	}
}

func TestAnAttemptThatLostDoesNotOutlastGraceOrAHalt(t *testing.T) {
	source := pageWith("path = \"/\"\ntimeout = \"1h\"\nimpatience {\nafter = \"100ms\"\nrefreshes = 1\n}", `grace = "5s"`,
		"clients = 1\ntotal_sessions = 1")
	firstHangs := func(r request) answer { return answer{after: map[time.Duration]time.Duration{0: time.Hour}[r.at]} }
	w := start(t, source, firstHangs)
	sum := w.finish()
	same(t, "ok and unanswered", []int64{sum.OK, sum.Errors["unanswered"]}, 1, 1)
	near(t, "the end", w.now.Seconds(), 5.6, 0.5)

	w = start(t, source, firstHangs)
	w.until(time.Second)
	w.engine.Halt(w.now)
	equal(t, "interrupted", w.finish().Interrupted, 1)
	equal(t, "the end of a halted run", w.now, time.Second)
}
