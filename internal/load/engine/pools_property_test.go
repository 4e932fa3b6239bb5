package engine

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/plugin/call"
)

// borrowing is everything, with a pool, a shared client and a held stream.
func borrowing(population string) string {
	_, pool, _ := strings.Cut(users(6, ""), "action")
	shared, _, _ := strings.Cut(oauth, `action "http_request" "revoke"`)
	return "action" + pool + shared + gets("revoke") + `
		action "http_request" "feed" {
			path = "/"
			retry { attempts = 2 }
			on_message { set = { n = state.n + 1 } }
		}` + strings.NewReplacer(
		"{ n = 0 }", "{ n = 0, sick = null }\nbackground \"feed\" { do = [action.feed] }",
		"timeout = \"2s\"", "timeout = \"2s\"\ntake = { user = pool.users }",
		"state.n % 3 == 2", "state.n % 3 == 2 && client.oauth.state.token != null",
	).Replace(fmt.Sprintf(everything, population))
}

func TestEveryItemComesBackAndEveryRunEnds(t *testing.T) {
	var sources []string
	for _, population := range []string{
		"clients = 3", "clients = 4\npool = pool.users\npace = \"700ms\"\nsessions_per_client = 2",
		"arrivals = 5\npool = pool.users\nmax_wait = \"1s\"", "arrivals = 3\ntotal_sessions = 5",
	} {
		sources = append(sources, borrowing(population))
	}
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		w, s := keep(t, sources[seed%4], func(r request) answer {
			a := words([]time.Duration{ms, 250 * ms, 400 * ms, time.Hour}[random.IntN(4)])
			if a.result = `{"json":false,"body":"t"}`; r.action == "token" || r.at < time.Second {
				a.after = ms
			} else if random.IntN(5) == 0 {
				a.status = call.StatusFailed
			} else if r.action == "feed" && a.after > ms {
				a.messages = []string{"{}", "{}"}
			}
			return a
		})
		for range random.IntN(5) {
			w.until(w.now + time.Duration(random.IntN(2000))*ms)
			switch random.IntN(6) {
			case 0:
				w.engine.Drain(w.now, testRun)
			case 1:
				w.engine.Halt(w.now)
			case 2:
				w.engine.Suspend(w.now, 0, "crashed")
				w.engine.AbandonCalls(w.now, 0)
				w.engine.Resume(w.now, 0)
			default:
				w.update(simulation(t, sources[random.IntN(4)]))
			}
		}
		w.until(time.Minute + 10*time.Second)
		equal(t, fmt.Sprint("the run being done, with seed ", seed), w.done(), true)
		w.engine.Drain(w.now, "restore")
		w.settle(s)
		sum := w.totals.Metrics.Summarize(0, w.declared)
		equal(t, "sessions that ended", sum.Sessions.Completed+sum.Sessions.Failed+sum.Sessions.Interrupted, sum.Sessions.Started)
		equal(t, "attempts of stubborn", sum.Action["stubborn"].Count, int64(len(w.times("stubborn"))))
		equal(t, "attempts of feed", sum.Action["feed"].Count, int64(len(w.times("feed"))))
		same(t, "runs, timers and calls left", []int{len(w.engine.runs), len(w.engine.timers), w.engine.calls.len()}, 0, 0, 0)
	}
}
