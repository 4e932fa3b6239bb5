//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
)

// issueTracker is a server that numbers issues from 1, and keeps its own list of those that are closed.
type issueTracker struct {
	mu     sync.Mutex
	filed  int
	closed []int
}

func (s *issueTracker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch r.URL.Path {
	case "/file":
		s.filed++
		fmt.Fprintf(w, `{"number": %d}`, s.filed)
	case "/close":
		number, _ := strconv.Atoi(r.FormValue("issue")) // 0 is no issue's number
		s.closed = append(s.closed, number)
	default:
		http.NotFound(w, r)
	}
}

func (s *issueTracker) closedIssues() []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.closed)
}

func wantIssuesUpTo(t *testing.T, closed []int, last int) {
	t.Helper()
	equal(t, "the closed issues", len(closed), last)
	for i, number := range closed {
		if number != i+1 {
			t.Fatalf("issue %d was closed in place of %d", number, i+1)
		}
	}
}

func newTrackerWorkspace(t *testing.T) (*workspace, *issueTracker) {
	w, tracker := newWorkspace(t), new(issueTracker)
	w.serve(tracker.ServeHTTP)
	w.write("tracker.sim.hcl", `
variable "capacity" { default = 1000 }
variable "file_at" { default = "/file" }
queue "issues" { capacity = var.capacity }
action "http_request" "file_issue" {
  path = var.file_at
  put  = { issues = result.json.number }
}
action "http_request" "close_issue" {
  take  = { issue = queue.issues }
  path  = "/close"
  query = { issue = let.issue }
}
behavior "develop" {
  step "file" { do = [action.file_issue] }
}
behavior "review" {
  step "close" { do = [action.close_issue] }
}`)
	return w, tracker
}

func populationBlock(behavior string, clients, sessions int) string {
	total := "null"
	if sessions > 0 {
		total = strconv.Itoa(sessions)
	}
	const block = "population %q {\nbehaviors = { %[1]s = 1 }\nclients = %d\nspawn_rate = 1000\ntotal_sessions = %s\n}\n"
	return fmt.Sprintf(block, behavior, clients, total)
}

func (w *workspace) simulateTracker(populations string) {
	w.write("main.sim.hcl", "simulation \"main\" {\n"+populations+"}\n")
}

type issueFigures struct{ Put, Taken, Dropped, Left int }

func (w *workspace) issueFigures(simulation string) issueFigures {
	return decode[struct {
		Metrics struct{ Queue map[string]issueFigures }
	}](w.run(exitOK, "report", "-json", simulation)).Metrics.Queue["issues"]
}

func TestReviewersOnEightWorkersCloseEachIssueOnce(t *testing.T) {
	t.Parallel()
	w, tracker := newTrackerWorkspace(t)
	w.simulateTracker(populationBlock("develop", 8, 500) + populationBlock("review", 24, 500))
	w.withEnv(eightWorkers).apply(exitOK).prints("queue.issues", "put by", "taken by")
	wantIssuesUpTo(t, slices.Sorted(slices.Values(tracker.closedIssues())), 500)
	equal(t, "the queue", w.issueFigures("main"), issueFigures{Put: 500, Taken: 500})
}

func TestOneSimulationTakesInOrderWhatAnotherHasPut(t *testing.T) {
	t.Parallel()
	w, tracker := newTrackerWorkspace(t)
	simulate := func(reviewers int) {
		w.simulateTracker(populationBlock("review", reviewers, 0))
		w.write("filing.sim.hcl", "simulation \"filing\" {\n"+populationBlock("develop", 1, 200)+"}\n")
	}
	simulate(0)
	w.apply(exitOK, "-detach")
	await(t, "the end of the filing", func() bool { return w.status().Simulations["filing"].Phase == "finished" })
	equal(t, "the queue of the filing", w.issueFigures("filing"), issueFigures{Put: 200, Left: 200})

	simulate(1)
	w.apply(exitOK, "-target", "simulation.main", "-var", "capacity=5").prints("1,000 -> 5", "takes effect at once")
	await(t, "the last issue to be closed", func() bool { return len(tracker.closedIssues()) >= 200 })
	w.destroy()
	wantIssuesUpTo(t, tracker.closedIssues(), 200)
	equal(t, "the queue of the reviews", w.issueFigures("main"), issueFigures{Taken: 200})
}

func TestReplacedRunsBeginWithAnEmptyQueue(t *testing.T) {
	t.Parallel()
	w, tracker := newTrackerWorkspace(t)
	simulate := func(seed, reviewers int) {
		populations := populationBlock("develop", 1, 3) + populationBlock("review", reviewers, 0)
		w.simulateTracker(fmt.Sprintf("seed = %d\nduration = \"1h\"\n", seed) + populations)
		w.apply(exitOK, "-detach")
	}
	simulate(1, 0)
	await(t, "three values in the queue", func() bool {
		return w.phase() == "running" && w.issueFigures("main").Left == 3
	})
	simulate(2, 1)
	await(t, "three closed issues", func() bool { return len(tracker.closedIssues()) >= 3 })
	w.destroy()
	equal(t, "the closed issues", fmt.Sprint(tracker.closedIssues()), "[4 5 6]")
}

func TestARunStopsWhenItsTakersCanGetNoMoreValues(t *testing.T) {
	t.Parallel()
	w, tracker := newTrackerWorkspace(t)
	w.simulateTracker(populationBlock("develop", 1, 5) + populationBlock("review", 1, 9))
	w.apply(exitStopped).says("population.review cannot finish its total_sessions", "queue.issues",
		"sessions.starved is 1")
	wantIssuesUpTo(t, tracker.closedIssues(), 5)
}

func TestTryAndTestWithAQueue(t *testing.T) {
	t.Parallel()
	w, tracker := newTrackerWorkspace(t)
	w.run(exitOK, "try", "develop").prints("put to queue.issues: 1")
	w.run(exitFailed, "try", "review").prints("waits for a value from queue.issues", "-put issues=VALUE")
	w.run(exitError, "try", "review", "-put", "isues=1").complains(`Did you mean "issues"?`)
	w.run(exitOK, "try", "review", "-put", "issues=1").prints("takes from queue.issues: 1")
	w.write("idle.sim.hcl", `
client "files_once" { on_start = [action.file_issue] }
behavior "idle" {
  client = client.files_once
  step "s" {
    wait {
      until   = false
      timeout = "1h"
    }
  }
}
behavior "review_twice" {
  step "close" { do = [action.close_issue, action.close_issue] }
}`)
	w.write("tracker.simtest.hcl", `
test "closes" {
  client "reviewer" { behavior = behavior.review }
  client "developer" { behavior = behavior.develop }
  assert { condition = metrics.queue.issues.taken == 1 }
}
test "leaves" {
  behavior = behavior.develop
  assert { condition = metrics.queue.issues.left == 1 }
}
test "expects_a_refusal" {
  client "reviewer" { behavior = behavior.review }
  client "developer" { behavior = behavior.develop }
  assert { condition = !client.developer.session.ok && !client.reviewer.session.ok }
  assert { condition = metrics.queue.issues.taken == 0 }
}
test "outlasts_the_puts" {
  client "idler" {
    behavior = behavior.idle
    repeat   = true
  }
  client "reviewer" { behavior = behavior.review_twice }
}
test "never_takes" {
  client "reviewer" {
    behavior = behavior.review
    repeat   = true
  }
  client "developer" { behavior = behavior.develop }
  assert { condition = !client.developer.session.ok }
}`)
	w.run(exitOK, "test", "-filter", "closes", "-filter", "leaves")
	wantIssuesUpTo(t, tracker.closedIssues(), 2)
	w.run(exitFailed, "test", "-filter", "closes", "-filter", "never_takes", "-var", "file_at=/missing").prints(
		"reviewer failed in step close: it waited for queue.issues, which no client could still fill",
		"An action waited for queue.issues and never got a value")
	w.run(exitOK, "test", "-filter", "expects_a_refusal", "-var", "file_at=/missing")
	w.run(exitFailed, "test", "-filter", "outlasts_the_puts").prints("queue.issues, which no client could still fill")
}
