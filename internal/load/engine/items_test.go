package engine

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/testing/compiletest"
)

// fakeLedger is a minimal ledger. It fails the test if an item is returned that it has not granted.
type fakeLedger struct {
	t           *testing.T
	rows        []string
	reuse       bool
	free, dirty []int
	out         map[int]bool
	returns     []pool.Return
	exchanges   int
}

func (s *fakeLedger) answer(r pool.Request) pool.Reply {
	s.exchanges++
	for _, back := range r.Returns {
		equal(s.t, "a returned item being out", s.out[back.Slot], true)
		delete(s.out, back.Slot)
		s.returns = append(s.returns, back)
		switch {
		case back.Outcome == pool.Unused || back.Outcome == pool.Healthy:
			s.free = append(s.free, back.Slot)
		case back.Outcome == pool.Inconclusive || back.Outcome == pool.Used && s.reuse:
			s.dirty = append(s.dirty, back.Slot)
		}
	}
	return pool.Reply{Pool: r.Pool, Leased: s.grant(&s.free, r.Lease), Restore: s.grant(&s.dirty, r.Restore)}
}

func (s *fakeLedger) grant(from *[]int, n int) (grants []pool.Grant) {
	for ; n > 0 && len(*from) > 0; n-- {
		slot := (*from)[0]
		*from, s.out[slot] = (*from)[1:], true
		grants = append(grants, pool.Grant{Ticket: pool.Ticket{Slot: slot}, Item: s.rows[slot]})
	}
	return grants
}

func (s *fakeLedger) verdicts(outcome pool.Outcome) (returns []pool.Return) {
	return slices.DeleteFunc(slices.Clone(s.returns), func(r pool.Return) bool { return r.Outcome != outcome })
}

// startRestoring starts restoring pool "users" of a configuration, and its simulation if it has one.
func startRestoring(t *testing.T, source string, target func(request) answer) (*world, *fakeLedger) {
	t.Helper()
	program := compiletest.Program(t, `provider "http" { base_url = "http://127.0.0.1:1" }`+"\n"+source)
	spec := program.Pool("users")
	s := &fakeLedger{t: t, rows: spec.Rows, reuse: spec.Reuse, out: map[int]bool{}}
	for slot := range spec.Rows {
		s.dirty = append(s.dirty, slot)
	}
	w := &world{t: t, engine: New(Options{}), target: target, ledger: s.answer, workers: defaultWorkers}
	restoring := w.bind(spec.CheckSimulation)
	w.engine.Prepare(0, "restore", 0, restoring)
	w.engine.StartRestoring(0, "restore", restoring, spec)
	if len(program.Simulations) > 0 {
		w.until(time.Second)
		rev := w.bind(program.Simulations[0])
		w.prepare(rev)
		w.engine.Start(w.now, StartOptions{ID: testRun, Start: w.now + 30*ms, Share: traffic.AllShards()}, rev)
	}
	return w, s
}

// users is a pool of n items with a check and its fix.
func users(n int, settings string) string {
	return fmt.Sprintf(`
		client "c" { state = { sick = null } }
		action "http_request" "examine" {
			path = "/${self.item.id}"
			set  = { sick = result.json }
		}
		action "http_request" "cure" { path = "/${self.item.id}" }
		pool "users" {
			items  = [for n in range(%d) : { id = "u${n}" }]
			key    = "id"
			client = client.c
			%s
			check "well" {
				do      = [action.examine]
				healthy = !state.sick
				fix     = [action.cure]
			}
		}`, n, settings)
}

// checkedTarget is a target at which use breaks an item, and the fix works on all items but the incurable one.
func checkedTarget(t *testing.T, incurable string) func(request) answer {
	sick := map[string]bool{incurable: true}
	return func(r request) answer {
		switch r.action {
		case "cure":
			sick[r.Path] = r.Path == incurable
		case "get":
			equal(t, r.Path+" being sick when it is used", sick[r.Path], false)
			sick[r.Path] = true
		}
		return answer{after: ms, result: fmt.Sprintf(`{"json":%t}`, sick[r.Path])}
	}
}

func leasing(simulation, population string) string {
	return strings.Replace(pages(simulation, "pool = pool.users\n"+population), "${self.id}", "${self.item.id}", 1)
}

// finishPool ends the run, and then the restoring, and checks that every item came back.
func (w *world) finishPool(s *fakeLedger) {
	w.finishing = true
	w.until(w.now + time.Minute)
	equal(w.t, "items still out", len(s.out), 0)
}

func TestItemsAreFixedBetweenHoldersOrQuarantined(t *testing.T) {
	w, s := startRestoring(t, users(8, "")+leasing("", "clients = 6\nsessions_per_client = 1\ntotal_sessions = 1000"),
		checkedTarget(t, "/u3"))
	w.finishPool(s)
	sum := w.totals.Metrics.Summarize(0, w.declared)
	same(t, "sessions and count", []int64{sum.Sessions.Completed, sum.Count}, 1000, 1000)
	equal(t, "free items", len(s.free), 7)
	quarantined := s.verdicts(pool.Unhealthy)
	equal(t, "the quarantine", fmt.Sprint(len(quarantined), quarantined[0].Slot, quarantined[0].Reason),
		"1 3check well: healthy is false")
	equal(t, "its cures", len(slices.DeleteFunc(w.paths("cure"), func(p string) bool { return p != "/u3" })), 3)
}

func TestChecksGoRoundAfterAFixAndStopAtOneThatFails(t *testing.T) {
	source := gets("login") + users(1, `check "can_log_in" { do = [action.login] }`)
	w, s := startRestoring(t, source, func(r request) answer {
		return answer{
			result: fmt.Sprintf(`{"json":%t}`, r.client == 1 && r.at == 0),
			after:  map[string]time.Duration{"cure": ms}[r.action],
		}
	})
	w.finishPool(s)
	same(t, "with a fix", w.actions(), "login", "examine", "cure", "examine", "login")

	w, s = startRestoring(t, source, rejects("login"))
	w.finishPool(s)
	same(t, "when the first check fails", w.actions(), "login", "login", "login", "login")
	equal(t, "the reason", s.verdicts(pool.Unhealthy)[0].Reason, "check can_log_in: action.login failed: status_500")
}

func TestAnUnreachableTargetIsNoVerdict(t *testing.T) {
	for _, down := range []answer{{status: call.StatusFailed, kind: "connection_refused"}, status(503)} {
		well := checkedTarget(t, "")
		w, s := startRestoring(t, users(100, "restore_concurrency = 4"), func(r request) answer {
			if r.at < 20*time.Second {
				return down
			}
			return well(r)
		})
		w.until(20*time.Second - 1)
		near(t, "requests while it was down", float64(len(w.log)), 17, 4)
		w.finishPool(s)
		equal(t, "free items", len(s.free), 100)
	}
}

func TestRestorationsKeepToTheirConcurrency(t *testing.T) {
	w, s := startRestoring(t, users(12, "restore_concurrency = 4"), func(request) answer {
		return answer{after: time.Second, result: `{"json":false}`}
	})
	w.finishPool(s)
	same(t, "when checks began", slices.Compact(w.times("examine")), seconds(0, 1, 2)...)
}

func TestArrivalsLeaseInBlocksAndNeverWait(t *testing.T) {
	w, s := startRestoring(t, users(5000, "reuse = false")+leasing(`duration = "4s"`, "arrivals = 1000"),
		checkedTarget(t, ""))
	before := s.exchanges
	w.roundTrip = 20 * ms
	w.finishPool(s)
	sum := w.totals.Metrics.Summarize(0, w.declared)
	equal(t, "distinct items", len(slices.Compact(slices.Sorted(slices.Values(w.paths("get"))))), 4000)
	equal(t, "the longest start delay", *sum.Sessions.StartDelay.Max, 0)
	equal(t, "items left free", len(s.free), 1000)
	if exchanges := s.exchanges - before; exchanges > 220 {
		t.Fatalf("4,000 leases took %d exchanges", exchanges)
	}
}

func TestTheWaitForTheFirstItemsIsShortfallOnlyAsAStall(t *testing.T) {
	skipIfShort(t)
	for wait, shortfall := range map[time.Duration]float64{300 * ms: 0, 2030 * ms: 0.2} {
		healthy := func(request) answer { return answer{after: ms, result: `{"json":false}`} }
		w, s := startRestoring(t, users(8, "")+leasing(`duration = "10s"`, "clients = 4\nspawn_rate = 1000"), healthy)
		w.exchangeAt = w.now + wait
		w.finishPool(s)
		near(t, fmt.Sprint("shortfall after a wait of ", wait), w.totals.Metrics.Summarize(0, w.declared).Sessions.Shortfall,
			shortfall, 0.001)
	}
}

func TestTheWaitForItemsAfterAnUpdateIsShortfallOnlyAsAStall(t *testing.T) {
	skipIfShort(t)
	source := func(items int, population string) string {
		return users(items, "") + leasing(`duration = "10s"`, population+"\nspawn_rate = 1e6")
	}
	for name, c := range map[string]struct {
		items     int
		update    string
		wait      time.Duration
		shortfall float64
	}{
		"a slow ledger":      {8, "clients = 4", 300 * ms, 0},
		"a stalled ledger":   {8, "clients = 4", 2 * time.Second, 2 * 2 / 30.0},
		"a cap on clients":   {8, "clients = 4\nmax_clients = 2", 300 * ms, 2 * 5 / 30.0},
		"a pool that is out": {3, "clients = 4", 300 * ms, 4.7 / 30},
	} {
		healthy := func(request) answer { return answer{after: ms, result: `{"json":false}`} }
		w, s := startRestoring(t, source(8, "clients = 2"), healthy)
		s.free = s.free[:c.items]
		w.until(w.now + 5030*ms)
		w.exchangeAt = w.now + c.wait
		w.update(compiletest.Program(t,
			`provider "http" { base_url = "http://127.0.0.1:1" }`+"\n"+source(8, c.update)).Simulations[0])
		w.until(w.now + 20*time.Second)
		near(t, "shortfall with "+name, w.totals.Metrics.Summarize(0, w.declared).Sessions.Shortfall, c.shortfall, 0.002)
	}
}

func TestAnEmptyPoolDropsArrivalsAndShowsAsShortfall(t *testing.T) {
	w, s := startRestoring(t, users(10, "reuse = false")+leasing(`duration = "2s"`, "arrivals = 10\nmax_wait = \"1s\""),
		checkedTarget(t, ""))
	w.finishPool(s)
	equal(t, "dropped", w.totals.Metrics.Summarize(0, w.declared).Sessions.Dropped, 10)

	well := checkedTarget(t, "/u0")
	w, s = startRestoring(t, users(4, "")+leasing(`duration = "100s"`, "clients = 4"), func(r request) answer {
		if r.action == "get" {
			return answer{after: time.Second}
		}
		return well(r)
	})
	w.until(2 * time.Minute)
	near(t, "shortfall", w.totals.Metrics.Summarize(0, w.declared).Sessions.Shortfall, 0.25, 0.001)
	w.finishPool(s)
}

func TestTakeBorrowsForOneInvocation(t *testing.T) {
	w, s := startRestoring(t, users(3, "reuse = false")+strings.Replace(pages("", "clients = 2\ntotal_sessions = 4"),
		`{ path = "/${self.id}" }`, "{\ntake = { coupon = pool.users }\npath = \"/${let.coupon.id}\"\ntimeout = \"5s\"\n}",
		1), checkedTarget(t, ""))
	w.finishPool(s)
	same(t, "coupons", slices.Sorted(slices.Values(w.paths("get"))), "/u0", "/u1", "/u2")
	sum := w.totals.Metrics.Summarize(0, w.declared)
	same(t, "errors", slices.Collect(maps.Keys(sum.Errors)), "pool_empty")
	same(t, "sent and refused", []int64{sum.Count, sum.Refused}, 3, 1)
	equal(t, "the session that waited", *sum.Behavior["visit"].Duration.Max, 5000)
}

func TestAHaltGivesEverythingBackAndRestoresNothing(t *testing.T) {
	skipIfShort(t)
	w, s := startRestoring(t, users(50, "")+leasing("", "clients = 5\nsessions_per_client = 1"), checkedTarget(t, ""))
	w.until(2 * time.Second)
	sent := len(w.log)
	w.engine.Halt(w.now)
	w.finishPool(s)
	equal(t, "requests", len(w.log), sent)
	equal(t, "items", len(s.free)+len(s.dirty), 50)
}

func TestAnAgentAmongOthersKeepsNoSpareItemOfAnEmptyPool(t *testing.T) {
	w, s := startRestoring(t, users(1, "")+`
		action "http_request" "get" { path = "/" }
		behavior "visit" {
			step "only" { do = [action.get] }
		}
		simulation "main" {
			population "p" {
				behaviors = { visit = 1 }
				pool      = pool.users
				arrivals  = 0.01
			}
		}`, func(request) answer { return answer{result: `{"json":false}`} })
	for _, together := range []bool{false, true} {
		w.engine.findRun(testRun).multiAgent = together
		w.until(w.now + time.Second)
		equal(t, "items held ready", len(s.out), 1)
		w.engine.NotePoolEmpty(w.now, "users")
		w.until(w.now + time.Second)
		equal(t, "whether it was given back", len(s.free) == 1, together)
	}
}

// withPool is the configuration everything, plus a pool, a shared client and a held stream.
func withPool(population string) string {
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
		sources = append(sources, withPool(population))
	}
	seeds := uint64(40)
	if testing.Short() {
		seeds = 4
	}
	for seed := range seeds {
		random := rand.New(rand.NewPCG(seed, 0))
		w, s := startRestoring(t, sources[seed%4], func(r request) answer {
			a := words([]time.Duration{ms, 250 * ms, 400 * ms, time.Hour}[random.IntN(4)])
			a.result = `{"json":false,"body":"t"}`
			switch {
			case r.action == "token" || r.at < time.Second:
				a.after = ms
			case random.IntN(5) == 0:
				a.status = call.StatusFailed
			case r.action == "feed" && a.after > ms:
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
		w.finishPool(s)
		sum := w.totals.Metrics.Summarize(0, w.declared)
		equal(t, "sessions that ended", sum.Sessions.Completed+sum.Sessions.Failed+sum.Sessions.Interrupted,
			sum.Sessions.Started)
		equal(t, "attempts of stubborn", sum.Action["stubborn"].Count, int64(len(w.times("stubborn"))))
		equal(t, "attempts of feed", sum.Action["feed"].Count, int64(len(w.times("feed"))))
		timers, calls := w.leftovers()
		same(t, "runs, timers and calls left", []int{len(w.engine.runs), timers, calls}, 0, 0, 0)
	}
}
