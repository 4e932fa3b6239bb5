//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	// responseDelay is long enough that a busy machine adds little to it.
	responseDelay = 200 * time.Millisecond
	// halfway is half of the fewest requests that any load model sends. A session of test or try sends two.
	halfway = 12
	// cellsAtOnce limits how many cells run together. They mostly wait, so it is far above the number of cores.
	cellsAtOnce = 10
)

// targetMode is a way for a target to behave.
type targetMode struct {
	name string
	// status and body are its answers. With a status of 0, nothing listens.
	status int
	body   string
	// hangsFrom is when the target stops answering: 0 is from the start, 1 from halfway, and -1 never.
	hangsFrom int64
	// mock is the body of a mock block that behaves the same in a rehearsal.
	mock string
}

const (
	rightBody = `{"ok": true}`
	rightMock = "result = { status = 200, json = { ok = true } }\n"
)

var (
	healthy     = targetMode{"healthy", http.StatusOK, rightBody, -1, rightMock + `latency = "200ms"`}
	targetModes = []targetMode{
		healthy,
		{"dead", 0, "", -1, rightMock + "fail_percent = 100"},
		{"hung", http.StatusOK, rightBody, 0, rightMock + `latency = "1h"`},
		{"5xx", http.StatusServiceUnavailable, rightBody, -1, "result = { status = 503, json = { ok = true } }"},
		{"wrong body", http.StatusOK, `{"ok": false}`, -1, "result = { status = 200, json = { ok = false } }"},
		{"broken halfway", http.StatusOK, rightBody, 1,
			rightMock + `latency = self.id < 12 && self.session < 1 ? "200ms" : "1h"`},
	}
)

// loadModel is a population's load, which sends about 15 requests a second.
type loadModel struct {
	name, load string
	// think follows each request.
	think time.Duration
	// level is the value that a search tries, or "" if the load cannot be searched.
	level string
	// endsItself is set if it needs no duration, and so cannot be endless.
	endsItself bool
}

var loadModels = []loadModel{
	{name: "even arrivals", load: "arrivals = 16", level: "16"},
	{name: "poisson arrivals", load: "arrivals = 20\nspacing = \"poisson\"", level: "20"},
	{name: "closed", load: "clients = 5", level: "5"},
	{name: "paced", load: "clients = 16\npace = \"1s\"", level: "16"},
	// Its clients each order once a second, early in that second, so a late answer does not change the rate.
	{name: "steered", think: time.Second - responseDelay, load: `max_clients = 40
    target {
      outcome    = "order"
      per_minute = 960
      start      = 16
      settle     = "1s"
    }`},
	{name: "total_sessions", load: "clients = 12\ntotal_sessions = 24", level: "5", endsItself: true},
}

// ordering has no threshold, guardrail or assertion on the answers, so only simload's defaults can fail it.
const ordering = `
action "http_request" "order" {
  path     = "/orders"
  timeout  = "4s"
  expect   = result.json.ok
  outcomes = { order = 1 }
  mock {
    %s
  }
}

behavior "order" {
  step "order" {
    do    = [action.order]
    think = param.pause
  }
}

behavior "order_twice" {
  step "order" { do = [action.order, action.order] }
}
`

// cell is one case in the matrix of target modes, load models and commands. It has its own workspace and server.
type cell struct {
	*workspace
	targetMode
	served atomic.Int64
}

// newCell starts a target in mode c. half is the number of requests in half of the load.
func newCell(t *testing.T, c targetMode, half int64) *cell {
	cell := &cell{workspace: newEmptyWorkspace(t), targetMode: c}
	cell.write("ordering.sim.hcl", fmt.Sprintf(ordering, c.mock))
	if c.status == 0 {
		cell.setBaseURL("http://" + refusingAddress(t))
		return cell
	}
	cell.serve(func(w http.ResponseWriter, r *http.Request) {
		if n := cell.served.Add(1); c.hangsFrom >= 0 && n > c.hangsFrom*half {
			<-r.Context().Done()
			return
		}
		pause(responseDelay)
		w.WriteHeader(c.status)
		fmt.Fprint(w, c.body)
	})
	return cell
}

func (c *cell) writeLoad(m loadModel, endless bool) {
	settings := []string{`grace = "1s"`, "seed = 1", fmt.Sprintf("params = { pause = %q }", m.think)}
	if !endless && !m.endsItself {
		settings = append(settings, `duration = "2s"`)
	}
	c.simulate("order", m.load, settings...)
}

// wantVerdict requires exit 0 for a healthy target, and otherwise 3 or 4. Exit 1 could be a mistake in the files.
func (c *cell) wantVerdict(args ...string) {
	c.t.Helper()
	command := c.start(args...).wait()
	if c.targetMode == healthy {
		command.exits(exitOK)
	} else if command.code != exitFailed && command.code != exitStopped {
		c.t.Errorf("want exit 3 or 4: %s", command)
	}
}

func (c *cell) wantServed(atLeast int64) {
	c.t.Helper()
	if c.targetMode == healthy && c.served.Load() < atLeast {
		c.t.Errorf("it passed with %d requests at the target, want at least %d", c.served.Load(), atLeast)
	}
}

func (c *cell) applyAndCompare(m loadModel, baseline string) {
	c.writeLoad(m, false)
	c.wantVerdict("rehearse")
	equal(c.t, "requests in a rehearsal", c.served.Load(), 0)
	c.wantVerdict("apply", "-auto-approve")
	c.wantServed(2 * halfway)
	c.write("baseline.json", baseline)
	c.wantVerdict("compare", "baseline.json", "main", "-fail-over", "300%")
}

// applyAndDestroy takes the verdict from destroy, unless the apply has already failed on a broken target.
func (c *cell) applyAndDestroy(m loadModel) {
	c.writeLoad(m, true)
	apply := c.start("apply", "-auto-approve").wait()
	if apply.code != exitOK && c.targetMode != healthy {
		if len(decode[runList](c.run(exitOK, "runs", "-json")).Runs) != 1 {
			c.t.Errorf("it failed without a run: %s", apply)
		}
		return
	}
	apply.exits(exitOK)
	await(c.t, "two seconds of load", func() bool {
		return decode[runList](c.run(exitOK, "runs", "-json")).Runs[0].DurationS >= 2
	})
	c.wantVerdict("destroy", "-auto-approve")
	c.wantServed(2 * halfway)
}

func (c *cell) search(m loadModel) {
	c.writeLoad(m, true)
	if m.level == "" {
		c.run(exitError, searchArgs("1", "1")...).complains("has no level to set")
		return
	}
	c.wantVerdict(searchArgs(m.level, m.level, "-hold", "1s", "-rest", "0s")...)
	c.wantServed(2 * halfway)
}

func (c *cell) test() {
	c.writeLoad(loadModels[0], false)
	c.write("order.simtest.hcl", "test \"orders\" {\nbehavior = behavior.order_twice\n}\n")
	c.wantVerdict("test")
	c.wantServed(2)
}

func (c *cell) try() {
	c.writeLoad(loadModels[0], false)
	c.wantVerdict("try", "order_twice")
	c.wantServed(2)
}

// This test is not parallel, since it uses the whole machine.
func TestOnlyAHealthyTargetPasses(t *testing.T) {
	var running sync.WaitGroup
	slots := make(chan struct{}, cellsAtOnce)
	inCell := func(name string, c targetMode, half int64, test func(*cell)) {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(name, func(t *testing.T) { test(newCell(t, c, half)) })
		})
	}

	baselines := make([]string, len(loadModels))
	for i, m := range loadModels {
		inCell("baseline/"+m.name, healthy, halfway, func(c *cell) {
			c.writeLoad(m, false)
			c.apply(exitOK)
			baselines[i] = c.run(exitOK, "report", "-json").stdout.String()
		})
	}
	running.Wait()

	for _, target := range targetModes {
		for i, m := range loadModels {
			name := target.name + "/" + m.name
			inCell(name+"/rehearse, apply and compare", target, halfway, func(c *cell) {
				c.applyAndCompare(m, baselines[i])
			})
			inCell(name+"/search", target, halfway, func(c *cell) { c.search(m) })
			if !m.endsItself {
				inCell(name+"/apply and destroy", target, halfway, func(c *cell) { c.applyAndDestroy(m) })
			}
		}
		inCell(target.name+"/test", target, 1, (*cell).test)
		inCell(target.name+"/try", target, 1, (*cell).try)
	}
	running.Wait()
}
