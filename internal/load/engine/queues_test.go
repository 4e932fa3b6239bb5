package engine

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/override"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/load/queue"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/state"
)

// tracker is a configuration in which developers file issues and reviewers close them. Its fields are added to it.
type tracker struct {
	queue, file, review, blocks, reviewer, simulation, developers, reviewers string
}

func (c tracker) String() string {
	return fmt.Sprintf(`
queue "issues" {
  %s
}
action "http_request" "file" {
  put = { issues = result.json.number }
  %s
}
action "http_request" "review" {
  take = { issue = queue.issues }
  path = "/${let.issue}"
  %s
}
action "http_request" "other" {}
%s
behavior "develop" {
  step "file" { do = [action.file] }
}
behavior "review" {
  %s
}
simulation "main" {
  %s
  population "developers" {
    behaviors = { develop = 1 }
    %s
  }
  population "reviewers" {
    behaviors = { review = 1 }
    %s
  }
}`, c.queue, c.file, c.review, c.blocks, orElse(c.reviewer, `step "close" { do = [action.review] }`), c.simulation,
		c.developers, c.reviewers)
}

func orElse(text, fallback string) string {
	if text == "" {
		return fallback
	}
	return text
}

// numbering is a target that gives each issue the next number, from 1. Every answer takes 10 ms.
func numbering() func(request) answer {
	filed := 0
	return func(r request) answer {
		if r.action != "file" {
			return answer{after: 10 * ms}
		}
		filed++
		return answer{after: 10 * ms, result: fmt.Sprintf(`{"json":{"number":%d}}`, filed)}
	}
}

// issuePaths returns the paths of the issues from 1 to last.
func issuePaths(last int) (paths []string) {
	for n := range last {
		paths = append(paths, "/"+strconv.Itoa(n+1))
	}
	return paths
}

// balanced returns a queue's figures, once it has checked that they account for every value.
func balanced(t tester, sum metrics.Summary, name string) metrics.QueueFigures {
	t.Helper()
	q := sum.Queue[name]
	if q.Put != q.Taken+q.Dropped+q.Left {
		t.Fatalf("queue.%s does not balance: %+v", name, q)
	}
	return q
}

func TestEachValueGoesToOneTakerOldestFirst(t *testing.T) {
	for _, c := range []tracker{
		{developers: "arrivals = 50\ntotal_sessions = 200", reviewers: "clients = 9\ntotal_sessions = 200"},
		{developers: "arrivals = 500\ntotal_sessions = 200", reviewers: "clients = 1\ntotal_sessions = 200"},
		{developers: "arrivals = 50\ntotal_sessions = 200", reviewers: "arrivals = 70\ntotal_sessions = 200"},
	} {
		w := start(t, c.String(), numbering())
		sum := w.finish()
		same(t, c.reviewers+": the closed issues", w.paths("review"), issuePaths(200)...)
		equal(t, "taken", balanced(t, sum, "issues").Taken, 200)
		equal(t, "completed sessions", sum.Sessions.Completed, 400)
	}
}

func TestWaitingForAValueShowsOnlyInTheQueuesFigures(t *testing.T) {
	w := start(t, tracker{
		review: `timeout = "1s"`, simulation: `duration = "95s"`,
		developers: "arrivals = 2\nper = \"1m\"", reviewers: "clients = 2\npace = \"2s\"",
	}.String(), numbering())
	w.until(20 * time.Second)
	equal(t, "a request being awaited", w.last().Awaiting, false)
	level, _ := w.totals.Metrics.Queue("issues").Level()
	equal(t, "waiting clients", level.Waiting, 2)
	sum := w.finish()
	reviewers, q := sum.Population["reviewers"], balanced(t, sum, "issues")
	equal(t, "reviews", reviewers.OK, q.Put)
	equal(t, "failures", reviewers.Failed+reviewers.Sessions.Failed, 0)
	equal(t, "missed and stuck sessions", reviewers.Sessions.Missed+reviewers.Sessions.Stuck, 0)
	equal(t, "shortfall", reviewers.Sessions.Shortfall, 0)
	equal(t, "interrupted sessions", reviewers.Sessions.Interrupted, 2)
	near(t, "the longest latency", *reviewers.Latency.Max, 10, 0.1)
	near(t, "the longest active time", *sum.Behavior["review"].Active.Max, 10, 0.1)
	if q.Waits < 4 || *q.Wait.Max < 29_000 {
		t.Fatalf("the waits are %+v", q)
	}
	equal(t, "the end", w.now, 95*time.Second)
}

func TestAPacedTakerStillMissesSessionsThatItIsTooSlowFor(t *testing.T) {
	w := start(t, tracker{
		reviewer: "step \"close\" {\ndo = [action.review]\nthink = \"3s\"\n}", simulation: `duration = "60s"`,
		developers: "arrivals = 6\nper = \"1m\"", reviewers: "clients = 1\npace = \"1s\"",
	}.String(), numbering())
	reviewers := w.finish().Population["reviewers"].Sessions
	near(t, "missed sessions", float64(reviewers.Missed), 2*float64(reviewers.Completed), 2)
}

func TestAFullQueueDropsTheNewValue(t *testing.T) {
	w := start(t, tracker{
		queue: "capacity = 3",
		reviewer: `
step "idle" {
  think = self.session == 0 ? "5s" : "0s"
  next  = step.close
}
step "close" { do = [action.review] }`,
		developers: "arrivals = 10\ntotal_sessions = 10", reviewers: "clients = 1\ntotal_sessions = 2",
	}.String(), numbering())
	q := balanced(t, w.finish(), "issues")
	same(t, "the closed issues", w.paths("review"), "/1", "/2")
	same(t, "put, dropped and left", []int64{q.Put, q.Dropped, q.Left}, 10, 7, 1)
	near(t, "the oldest age", *q.Age.Max, 4950, 100)
}

func TestOnlyASuccessPutsAndOnlyOnce(t *testing.T) {
	attempts := 0
	w := start(t, tracker{
		file:       "retry { attempts = 2 }\nimpatience { after = \"100ms\" }",
		developers: "clients = 1\ntotal_sessions = 4", reviewers: "clients = 1",
	}.String(), func(r request) answer {
		if r.action != "file" {
			return answer{}
		}
		attempts++
		a := answer{after: 10 * ms, result: fmt.Sprintf(`{"json":{"number":%d}}`, attempts)}
		switch attempts {
		case 1, 5, 6: // the first session's retry succeeds, and the third's fails
			a.status, a.kind = call.StatusRejected, "status_500"
		case 3: // the second session's refresh is answered first
			a.after = 150 * ms
		case 7:
			a.result = `{"json":{"number":null}}`
		}
		return a
	})
	equal(t, "put", balanced(t, w.finish(), "issues").Put, 2)
	same(t, "the closed issues", w.paths("review"), "/2", "/4")
}

func TestARetryKeepsItsValueAndAFailureDoesNotGiveItBack(t *testing.T) {
	target := numbering()
	w := start(t, tracker{
		review:     "retry { attempts = 2 }",
		developers: "arrivals = 100\ntotal_sessions = 2", reviewers: "clients = 1\ntotal_sessions = 2",
	}.String(), func(r request) answer {
		if r.Path == "/1" {
			return answer{status: call.StatusRejected, kind: "status_500"}
		}
		return target(r)
	})
	equal(t, "taken", balanced(t, w.finish(), "issues").Taken, 2)
	same(t, "the requests", w.paths("review"), "/1", "/1", "/2")
}

func TestAValueThatBreaksAnExpressionIsUsedUp(t *testing.T) {
	w := start(t, tracker{
		review:     `let = { half = let.issue == 1 ? let.issue.nothing : 0 }`,
		developers: "arrivals = 100\ntotal_sessions = 2", reviewers: "clients = 1\ntotal_sessions = 2",
	}.String(), numbering())
	sum := w.finish()
	equal(t, "taken", balanced(t, sum, "issues").Taken, 2)
	equal(t, "refused", sum.Refused, 1)
	same(t, "the requests", w.paths("review"), "/2")
}

func TestAnOversizedValueFailsItsAction(t *testing.T) {
	w := start(t, tracker{developers: "clients = 1\ntotal_sessions = 1", reviewers: "clients = 1"}.String(),
		func(request) answer {
			return answer{result: `{"json":{"number":"` + strings.Repeat("x", 32<<10+1) + `"}}`}
		})
	sum := w.finish()
	equal(t, "put", balanced(t, sum, "issues").Put, 0)
	equal(t, "failed", sum.Failed, 1)
}

func TestASkippedActionTakesNothing(t *testing.T) {
	w := start(t, tracker{
		review: "when = self.session % 2 == 0\npercent = 50", simulation: `duration = "10s"`,
		developers: "arrivals = 100\ntotal_sessions = 50", reviewers: "clients = 1",
	}.String(), numbering())
	sum := w.finish()
	same(t, "the closed issues", w.paths("review"), issuePaths(50)...)
	if sum.Skipped < 50 {
		t.Fatalf("only %d actions were skipped", sum.Skipped)
	}
}

func TestALoopTakesAValueForEachElement(t *testing.T) {
	w := start(t, tracker{
		review: "for_each = range(5)\nparallel = 3", simulation: `duration = "20s"`,
		developers: "arrivals = 1\ntotal_sessions = 12", reviewers: "clients = 1",
	}.String(), numbering())
	sum := w.finish()
	same(t, "the closed issues", w.paths("review"), issuePaths(12)...)
	s := sum.Population["reviewers"].Sessions
	same(t, "completed and interrupted", []int64{s.Completed, s.Interrupted}, 2, 1)
	near(t, "the longest active time", *sum.Behavior["review"].Active.Max, 50, 1)
	balanced(t, sum, "issues")
}

func TestEachMessageOfAStreamCanPut(t *testing.T) {
	w := start(t, tracker{
		file:       "on_message {\nwhen = result.index != 1\nput = { issues = result.data }\n}",
		simulation: `duration = "5s"`, developers: "clients = 1\ntotal_sessions = 1", reviewers: "clients = 1",
	}.String(), func(r request) answer {
		if r.action != "file" {
			return answer{}
		}
		messages := []string{`{"data":"a"}`, `{"data":"b"}`, `{"data":"c"}`}
		return answer{after: time.Second, messages: messages, result: `{"json":{"number":"end"}}`}
	})
	balanced(t, w.finish(), "issues")
	same(t, "the closed issues", w.paths("review"), "/a", "/c", "/end")
}

const twoQueues = `
queue "a" {}
queue "b" {}
action "simload_set" "to_a" { put = { a = "a${self.id}" } }
action "simload_set" "to_b" { put = { b = "b${self.id}" } }
action "http_request" "pair" {
  take = { y = queue.b, x = queue.a }
  path = "/${let.x}/${let.y}"
}
action "http_request" "single" {
  take = { x = queue.a }
  path = "/${let.x}"
}
behavior "to_a" {
  step "s" { do = [action.to_a] }
}
behavior "to_b" {
  step "late" {
    think = "5s"
    next  = step.s
  }
  step "s" { do = [action.to_b] }
}
behavior "pair" {
  step "s" { do = [action.pair] }
}
behavior "single" {
  step "late" {
    think = "3s"
    next  = step.s
  }
  step "s" { do = [action.single] }
}
simulation "main" {
  duration = "10s"
  population "all" {
    for_each       = { to_a = 2, to_b = 2, pair = 2, single = 1 }
    behaviors      = { (each.key) = 1 }
    arrivals       = 10
    total_sessions = each.value
  }
}`

func TestAnActionWithTwoTakesHoldsNeitherValueWhileItWaits(t *testing.T) {
	w := start(t, twoQueues, takes(10*ms))
	sum := w.finish()
	same(t, "the single takes", w.paths("single"), "/a0")
	same(t, "the pairs", w.paths("pair"), "/a1/b0")
	same(t, "what is left", []int64{balanced(t, sum, "a").Left, balanced(t, sum, "b").Left}, 0, 1)
}

// startWithUsers has reviewers that need an item of pool.users too, and helpers that need only an issue, from 2 s on.
// The run starts at 1.03 s.
func startWithUsers(t *testing.T, developers string) (*world, *fakeLedger) {
	source := strings.Replace(tracker{
		review: `timeout = "5s"`, developers: developers, reviewers: "clients = 1",
		blocks: `
pool "users" {
  items = [{ id = 1 }]
  key   = "id"
  reuse = false
}
action "http_request" "help" {
  take = { issue = queue.issues }
  path = "/${let.issue}"
}
behavior "help" {
  step "late" {
    think = "2s"
    next  = step.s
  }
  step "s" { do = [action.help] }
}`,
		simulation: `
duration = "20s"
population "helpers" {
  behaviors      = { help = 1 }
  clients        = 1
  total_sessions = 1
}`,
	}.String(), "take = { issue = queue.issues }", "take = { issue = queue.issues, user = pool.users }", 1)
	return startRestoring(t, source, numbering())
}

func TestAValueIsNotKeptFromOthersWhileAPoolIsEmpty(t *testing.T) {
	w, _ := startWithUsers(t, "arrivals = 10\ntotal_sessions = 3")
	sum := w.finish()
	same(t, "the reviews", w.paths("review"), "/1")
	same(t, "the helper's issues", w.paths("help"), "/2")
	same(t, "the helper's times", w.times("help"), 3030*ms)
	equal(t, "left", balanced(t, sum, "issues").Left, 1)
	if sum.Errors["pool_empty"] == 0 {
		t.Fatalf("the errors are %v", sum.Errors)
	}
}

func TestAnItemIsNotUsedUpByAnActionThatGetsNoValue(t *testing.T) {
	w, ledger := startWithUsers(t, "arrivals = 10\ntotal_sessions = 1")
	ledger.free = nil
	w.until(4 * time.Second) // the helper has had the only issue
	ledger.free = []int{0}
	w.engine.markChanged(w.engine.cacheOf("users"))
	w.until(5 * time.Second)
	if !slices.ContainsFunc(ledger.returns, func(r pool.Return) bool { return r.Outcome == pool.Unused }) {
		t.Fatalf("the item has not come back: %v", ledger.returns)
	}
	w.until(30 * time.Second)
	w.finishPool(ledger)
	sum := w.finish()
	equal(t, "used items", len(ledger.verdicts(pool.Used)), 0)
	equal(t, "failures", sum.Failed, 0)
	same(t, "the helper's issues", w.paths("help"), "/1")
}

func TestAValueThatWasNeverSentIsNotTaken(t *testing.T) {
	for name, stop := range map[string]func(*world){
		"drain": func(w *world) { w.engine.Drain(w.now, testRun) },
		"halt":  func(w *world) { w.engine.Halt(w.now) },
	} {
		w := start(t, tracker{
			simulation: "grace = \"0s\"\nlimits { max_per_second = 10 }",
			developers: "clients = 20\nspawn_rate = 1000\ntotal_sessions = 20", reviewers: "clients = 20\ntotal_sessions = 20",
		}.String(), numbering())
		w.until(2550 * ms)
		stop(w)
		q := balanced(t, w.finish(), "issues")
		same(t, name+": the closed issues", w.paths("review"), issuePaths(int(q.Taken))...)
		if q.Left == 0 || q.Taken == 0 {
			t.Fatalf("%s: the queue is %+v", name, q)
		}
	}
}

const reviewerClient = `
client "reviewer" {
  on_start = [%s]
  on_stop  = [%s]
  %s
}`

func TestADrainEndsEveryKindOfWaitAtOnce(t *testing.T) {
	const background = "background \"poll\" {\nevery = \"1s\"\ndo = [action.review]\n}"
	for name, c := range map[string]struct {
		client, do string
		// others counts the requests of action.other.
		others int
	}{
		"session":    {fmt.Sprintf(reviewerClient, "", "action.other", ""), "action.review, action.other", 3},
		"on_start":   {fmt.Sprintf(reviewerClient, "action.review", "action.other", ""), "action.other", 0},
		"on_stop":    {fmt.Sprintf(reviewerClient, "", "action.review, action.other", ""), "action.review", 3},
		"background": {fmt.Sprintf(reviewerClient, "", "action.other", background), "action.review", 3},
	} {
		w := start(t, tracker{
			blocks: c.client, reviewer: "client = client.reviewer\nstep \"s\" { do = [" + c.do + "] }",
			developers: "clients = 0", reviewers: "clients = 3",
		}.String(), numbering())
		w.until(30 * time.Second)
		sum := w.drain()
		equal(t, name+": other requests", len(w.times("other")), c.others)
		equal(t, name+": failures", sum.Failed+sum.Sessions.Failed+sum.Sessions.FailedStarts+sum.Sessions.MissedTicks, 0)
		equal(t, name+": completed sessions", sum.Sessions.Completed, 0)
		near(t, name+": the end", w.now.Seconds(), 30, 0.02)
		if q := balanced(t, sum, "issues"); q.Waiting < 3 {
			t.Errorf("%s: %d were waiting when the drain began", name, q.Waiting)
		}
		q := w.totals.Metrics.Queue("issues")
		equal(t, name+": waits that ended", q.Wait.Count(), q.Waits)
	}
}

func TestABackgroundBlockTakesOneValueAtATime(t *testing.T) {
	w := start(t, tracker{
		blocks:   fmt.Sprintf(reviewerClient, "", "", "background \"poll\" {\nevery = \"100ms\"\ndo = [action.review]\n}"),
		reviewer: "client = client.reviewer\nstep \"s\" { think = \"1s\" }", simulation: `duration = "20s"`,
		developers: "arrivals = 0.5\ntotal_sessions = 8", reviewers: "clients = 1",
	}.String(), numbering())
	sum := w.finish()
	same(t, "the closed issues", w.paths("review"), issuePaths(8)...)
	equal(t, "missed ticks", sum.Sessions.MissedTicks, 0)
}

func TestNothingIsSentForAValueThatComesAfterAHaltOrTheDeadline(t *testing.T) {
	for name, stop := range map[string]func(*world){
		"halt":     func(w *world) { w.engine.Halt(w.now) },
		"deadline": func(w *world) { w.engine.Suspend(w.now, AllProviders, "late") },
	} {
		w := start(t, tracker{developers: "clients = 8", reviewers: "clients = 40\nspawn_rate = 1000"}.String(), numbering())
		w.until(time.Second)
		sent := len(w.log)
		stop(w)
		w.until(2 * time.Second)
		equal(t, name+": requests", len(w.log), sent)
		equal(t, name+": taken", balanced(t, w.drain(), "issues").Taken, int64(len(w.paths("review"))))
	}
}

func TestAnUpdateResizesAQueueAndKeepsItsValues(t *testing.T) {
	c := tracker{queue: "capacity = 20", developers: "arrivals = 10", reviewers: "clients = 0"}
	w := start(t, c.String(), numbering())
	w.until(1020 * ms)
	filed := len(w.times("file"))
	c.queue = "capacity = 2"
	w.update(simulation(t, c.String()))
	w.until(2020 * ms)
	c.developers, c.reviewers = "arrivals = 0", "clients = 1"
	w.update(simulation(t, c.String()))
	w.until(4 * time.Second)
	equal(t, "dropped", balanced(t, w.drain(), "issues").Dropped, 10)
	same(t, "the closed issues", w.paths("review"), issuePaths(filed)...)
}

func TestAnUpdateAddsAndRemovesATake(t *testing.T) {
	without := tracker{reviewer: `step "s" { do = [action.other] }`, developers: "arrivals = 0", reviewers: "clients = 2"}
	with := tracker{
		developers: "arrivals = 1\ntotal_sessions = 2", reviewers: "clients = 2", simulation: `duration = "1h"`,
	}
	w := start(t, strings.Replace(without.String(), "[action.file]", "[action.other]", 1), numbering())
	w.until(time.Second)
	w.update(simulation(t, with.String()))
	w.until(10 * time.Second)
	same(t, "the closed issues", w.paths("review"), "/1", "/2")
	others := len(w.times("other"))
	w.update(simulation(t, strings.Replace(without.String(), "[action.file]", "[action.other]", 1)))
	w.until(11 * time.Second)
	near(t, "the requests since the update", float64(len(w.times("other"))-others), 200, 5)
	sum := w.drain()
	equal(t, "interrupted sessions", sum.Sessions.Interrupted, 2)
	balanced(t, sum, "issues")
}

func TestAHoldLeavesWaitingTakersWaiting(t *testing.T) {
	w := start(t, tracker{developers: "arrivals = 1", reviewers: "clients = 3"}.String(), numbering())
	w.until(2 * time.Second)
	w.engine.overrideNow(w.now, testRun, override.Request{Hold: true})
	w.until(6 * time.Second)
	w.engine.overrideNow(w.now, testRun, override.Request{})
	w.until(8200 * ms)
	sum := w.drain()
	same(t, "the closed issues", w.paths("review"), issuePaths(int(balanced(t, sum, "issues").Put))...)
	equal(t, "interrupted sessions", sum.Sessions.Interrupted, 3)
}

func TestOneSeedGivesOneResultWithAQueue(t *testing.T) {
	play := func() (requests []string) {
		w := start(t, tracker{
			review: "percent = 70\njson = self.id", simulation: `duration = "5s"`,
			reviewer:   "step \"close\" {\ndo = [action.review]\nthink = exponential(\"50ms\")\n}",
			developers: "arrivals = 100\nspacing = \"poisson\"", reviewers: "clients = 9",
		}.String(), numbering())
		w.finish()
		for _, r := range w.log {
			requests = append(requests, fmt.Sprint(r.at, r.Path, string(r.JSON)))
		}
		return requests
	}
	same(t, "the requests", play(), play()...)
}

func TestAQueueLastsAsLongAsARunUsesIt(t *testing.T) {
	takers := tracker{developers: "clients = 0", reviewers: "clients = 0"}
	w := start(t, takers.String(), numbering())
	runAnother := func(id string, c tracker) {
		rev := w.bind(simulation(t, c.String()))
		w.engine.Prepare(w.now, id, 1, rev)
		w.engine.Start(w.now, StartOptions{ID: id, Start: w.now, Share: traffic.AllShards()}, rev)
		w.until(w.now + time.Second)
	}
	runAnother("first", tracker{developers: "clients = 1\ntotal_sessions = 3", reviewers: "clients = 0"})
	takers.reviewers = "clients = 1\ntotal_sessions = 2"
	w.update(simulation(t, takers.String()))
	q := w.finish().Queue["issues"]
	same(t, "put, taken and left", []int64{q.Put, q.Taken, q.Left}, 0, 2, 1)

	w.finishing = true
	runAnother("next", tracker{developers: "clients = 1\ntotal_sessions = 1", reviewers: "clients = 1"})
	same(t, "the closed issues", w.paths("review"), "/1", "/2", "/4")
}

func TestARunDoesNotInheritTheValuesOfOneThatItReplaces(t *testing.T) {
	for _, preparedFirst := range []bool{true, false} {
		w := start(t, tracker{developers: "clients = 1", reviewers: "clients = 0"}.String(), numbering())
		w.until(time.Second)
		rev := w.bind(simulation(t, tracker{developers: "clients = 0", reviewers: "clients = 1"}.String()))
		steps := []func(){func() { w.engine.Drain(w.now, testRun) }, func() { w.engine.Prepare(w.now, "next", 1, rev) }}
		if preparedFirst {
			slices.Reverse(steps)
		}
		steps[0]()
		steps[1]()
		near(t, "left", float64(balanced(t, w.finish(), "issues").Left), 100, 1)
		w.finishing = true
		w.engine.Start(w.now, StartOptions{ID: "next", Start: w.now, Share: traffic.AllShards()}, rev)
		w.until(w.now + time.Second)
		same(t, "the closed issues", w.paths("review"))
	}
}

func TestClientsThatOnlyPassAValueToAndFroLetTimePass(t *testing.T) {
	w := start(t, `
queue "ping" {}
queue "pong" {}
action "simload_set" "serve" { put = { ping = 1 } }
action "simload_set" "hit" {
  take = { n = queue.pong }
  put  = { ping = let.n }
}
action "simload_set" "return" {
  take = { n = queue.ping }
  put  = { pong = let.n }
}
client "server" { on_start = [action.serve] }
behavior "hit" {
  client = client.server
  step "s" {
    do   = [action.hit]
    next = step.s
  }
}
behavior "return" {
  step "s" {
    do   = [action.return]
    next = step.s
  }
}
simulation "main" {
  duration = "1s"
  population "p" {
    for_each  = toset(["hit", "return"])
    behaviors = { (each.key) = 1 }
    clients   = 1
  }
}`, takes(0))
	near(t, "the hits", float64(balanced(t, w.finish(), "ping").Taken), 1000, 2)
}

func TestASampleSaysWhichPopulationsCannotGoOn(t *testing.T) {
	w := start(t, tracker{
		developers: "arrivals = 1\ntotal_sessions = 3", reviewers: "clients = 2\ntotal_sessions = 5",
	}.String(), numbering())
	starved := func() string {
		reports := []state.QueueWaits{w.last().QueueWaits}
		population, queues := state.Starved(reports, state.FillableQueues(reports))
		return fmt.Sprint(population, queues)
	}
	w.until(2 * time.Second)
	equal(t, "the starved population while issues are filed", starved(), "[]")
	w.until(5 * time.Second)
	equal(t, "the starved population", starved(), "reviewers[issues]")
	w.drain()
}

func TestARemoteQueueOnlyPassesValuesOn(t *testing.T) {
	w := &world{t: t, engine: New(Options{RemoteQueues: true}), target: numbering(), workers: defaultWorkers}
	rev := w.bind(simulation(t, tracker{
		simulation: `duration = "1h"`, developers: "clients = 1\ntotal_sessions = 4", reviewers: "clients = 3",
	}.String()))
	w.prepare(rev)
	w.engine.Start(w.now, StartOptions{ID: testRun, Share: traffic.AllShards()}, rev)
	w.until(time.Second)
	equal(t, "having traffic", w.engine.Step(w.now, nil).HasQueueTraffic, true)
	collect := func() queue.Traffic { return w.engine.CollectQueues(w.now)[0] }
	sent := collect()
	same(t, "puts and waiting takers", []int{len(sent.Puts), sent.Waiting}, 4, 3)
	equal(t, "reviews before a delivery", len(w.times("review")), 0)
	for i := range sent.Puts {
		sent.Puts[i].Order = uint64(i)
	}
	w.engine.DeliverQueue(w.now, "issues", sent.Puts)
	same(t, "the surplus", collect().Returned, sent.Puts[3])
	w.until(2 * time.Second)
	same(t, "the closed issues", slices.Sorted(slices.Values(w.paths("review"))), issuePaths(3)...)

	w.engine.DeliverQueue(w.now, "issues", sent.Puts[3:])
	w.engine.Halt(w.now)
	equal(t, "taken", w.finish().Queue["issues"].Taken, 3)
	back := collect()
	same(t, "the items that a halt returns", back.Returned, sent.Puts[3])
	equal(t, "waiting takers", back.Waiting, 0)
}

func TestAnActionThatNeverGetsItsValuesIsNamed(t *testing.T) {
	w := start(t, tracker{
		blocks: `
action "http_request" "pair" { take = { a = queue.issues, b = queue.issues } }
behavior "pair" {
  step "s" { do = [action.other, action.pair] }
}`,
		simulation: "duration = \"3s\"\npopulation \"pairs\" {\nbehaviors = { pair = 1 }\nclients = 2\n}",
		developers: "arrivals = 10", reviewers: "clients = 2",
	}.String(), numbering())
	equal(t, "the unserved", w.finish().Queue["issues"].Unserved, metrics.TakerKey{Population: "pairs", Action: "pair"})
}

func TestTheEndOfARunShowsWhoWasStillWaiting(t *testing.T) {
	for _, grace := range []string{"0s", "10s"} {
		w := start(t, tracker{
			simulation: fmt.Sprintf("duration = \"5s\"\ngrace = %q", grace),
			developers: "clients = 1\ntotal_sessions = 1", reviewers: "arrivals = 20\ntotal_sessions = 50",
		}.String(), numbering())
		sum := w.finish()
		equal(t, grace+": starved sessions", sum.Population["reviewers"].Sessions.Starved, 49)
		equal(t, grace+": waiting clients", sum.Queue["issues"].Waiting, 49)
	}
}

func TestOnlyAPutThatCanStillRunKeepsARunFromStarving(t *testing.T) {
	const background = "background \"b\" {\nevery = \"1m\"\ndo = [action.%s]\n}"
	const relay = "action \"http_request\" \"relay\" {\ntake = { n = queue.issues }\nput = { issues = let.n }\n}\n"
	for _, c := range []struct{ client, load, starved string }{
		{"on_start = [action.file]", "", "reviewers"},
		{"on_start = [action.file]", "sessions_per_client = 1000", ""},
		{"on_stop = [action.file]", "", "reviewers"},
		{"on_stop = [action.file]", "sessions_per_client = 1000", ""},
		{fmt.Sprintf(background, "relay"), "", "reviewers"},
		{fmt.Sprintf(background, "file"), "", ""},
		{"on_start = [action.review]\n" + fmt.Sprintf(background, "file"), "", "reviewers"},
	} {
		source := tracker{
			blocks:     relay + "client \"c\" {\n" + c.client + "\n}",
			developers: "client = client.c\nclients = 2\n" + c.load, reviewers: "clients = 2\ntotal_sessions = 50",
		}.String()
		w := start(t, strings.Replace(source, `"file" { do = [action.file] }`, `"idle" { think = "10s" }`, 1), numbering())
		w.until(130 * time.Second)
		reports := []state.QueueWaits{w.last().QueueWaits}
		population, _ := state.Starved(reports, state.FillableQueues(reports))
		equal(t, c.client+c.load+": the starved population", population, c.starved)
		w.drain()
	}
}
