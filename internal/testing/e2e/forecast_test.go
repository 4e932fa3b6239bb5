//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
)

func TestForecastIsExactThenLearnsAndIsReported(t *testing.T) {
	t.Parallel()
	type plan struct {
		Forecast map[string]struct {
			Run    string
			Action map[string]struct {
				Count *float64
				Basis string `json:"count_basis"`
			}
		}
	}
	w := newWorkspace(t)
	w.simulate("once", "arrivals = 20", `duration = "1s"`)
	w.apply(exitOK).prints("Forecast at peak: 20 actions/s; clients are known after apply.", "off by", "+0.0%")
	equal(t, "requests", w.target.count("/work"), 20)
	w.run(exitOK, "report", "-markdown", "-").prints("| `work` | 20 | 20 | +0.0% | exact |")

	w.simulate("browse", "clients = 2", `duration = "1s"`)
	w.run(exitOK, "plan").prints("passed over: its behaviors")
	if count := decode[plan](w.run(exitOK, "plan", "-json")).Forecast["main"].Action["work"].Count; count != nil {
		t.Errorf("got a count of %v from nothing", *count)
	}
	w.apply(exitOK)
	f := decode[plan](w.run(exitOK, "plan", "-json")).Forecast["main"]
	equal(t, "the basis", f.Action["work"].Basis, "last_run")
	equal(t, "the count, against the target's in the last run", int(*f.Action["work"].Count+0.5),
		w.target.count("/work")-20)
}

const dispatching = `
variable "orders" { type = number }
variable "couriers" { type = number }
client "courier" { state = { parcel = false } }
action "http_request" "order" { path = "/order" }
action "http_request" "ask" {
  path = "/ask"
  set  = { parcel = result.json }
}
action "http_request" "deliver" {
  when = state.parcel
  path = "/deliver"
}
behavior "buy" {
  step "order" { do = [action.order] }
}
behavior "carry" {
  client = client.courier
  step "shift" { do = [action.ask, action.deliver] }
}
simulation "main" {
  duration = "2s"
  population "buyers" {
    behaviors = { buy = 1 }
    arrivals  = var.orders
  }
  population "couriers" {
    behaviors = { carry = 1 }
    arrivals  = var.couriers
  }
}`

func TestForecastGivesNoFigureForAPopulationThatDependsOnAnother(t *testing.T) {
	t.Parallel()
	type expected struct {
		Action map[string]struct {
			Count  *float64
			Actual int64 `json:"actual_count"`
		}
	}
	var mu sync.Mutex
	requests, dispatched := map[string]int64{}, int64(0)
	w := newWorkspace(t)
	w.serve(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		requests[r.URL.Path]++
		found := r.URL.Path == "/ask" && dispatched < requests["/order"]
		if found {
			dispatched++
		}
		fmt.Fprint(w, found)
	})
	delivered := func() int64 {
		mu.Lock()
		defer mu.Unlock()
		return requests["/deliver"]
	}
	w.write("main.sim.hcl", dispatching)
	w.apply(exitOK, "-var", "orders=40", "-var", "couriers=60")
	first := delivered()

	plan := w.run(exitOK, "plan", "-json", "-var", "orders=80", "-var", "couriers=120")
	count := decode[struct{ Forecast map[string]expected }](plan).Forecast["main"].Action["deliver"].Count
	if count == nil || int64(*count+0.5) != 2*first {
		t.Errorf("want twice %d deliveries for twice of both: %s", first, plan)
	}

	w.apply(exitOK, "-var", "orders=10", "-var", "couriers=60").prints("may depend")
	c := w.run(exitOK, "report", "-json")
	actions := decode[struct{ Forecast expected }](c).Forecast.Action
	deliver := actions["deliver"]
	if deliver.Count != nil || actions["ask"].Count == nil || deliver.Actual != delivered()-first {
		t.Errorf("want a count of ask, and only an actual one of deliver: %s", c)
	}
}
