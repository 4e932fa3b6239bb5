//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/testing/natstest"
)

// ticketPrefix begins every value in the queue.
const ticketPrefix = "ticket-"

// The workers are slower than the filers, so the queue is never empty.
const ticketsConfig = `
queue "tickets" { capacity = %d }

action "http_request" "file" {
  path = "/file"
  put  = { tickets = result.json.ticket }
}

action "http_request" "close" {
  take  = { ticket = queue.tickets }
  path  = "/close"
  query = { ticket = let.ticket, agent = env("AGENT_NAME") }
}

behavior "file" {
  step "file" { do = [action.file] }
}

behavior "close" {
  step "close" {
    do    = [action.close]
    think = "100ms"
  }
}

simulation "main" {
  population "filers" {
    behaviors = { file = 1 }
    arrivals  = 100
  }
  population "workers" {
    behaviors = { close = 1 }
    clients   = 6
  }
}
`

// helpdesk is a target that numbers the tickets that are filed, and counts how often each is closed.
type helpdesk struct {
	*fleet
	// readable and unreadable count the batches with values that a listener on the store has seen.
	readable, unreadable atomic.Int64

	mu       sync.Mutex
	filed    int
	closed   map[string]int
	closedBy map[string]int
}

// queueFigures are metrics.queue.NAME in a report.
type queueFigures struct{ Put, Taken, Dropped, Left, Lost int }

// startHelpdesk leaves tickets flowing on three agents.
func (f *fleet) startHelpdesk(capacity int) *helpdesk {
	f.t.Helper()
	h := &helpdesk{fleet: f, closed: map[string]int{}, closedBy: map[string]int{}}
	f.serve(h.ServeHTTP)
	listener, err := nats.Connect(f.url)
	must(f.t, err)
	f.t.Cleanup(listener.Close)
	_, err = listener.Subscribe("simload_"+f.name+".queues.*", func(m *nats.Msg) {
		if strings.Contains(string(m.Data), ticketPrefix) {
			h.readable.Add(1)
		} else if strings.HasPrefix(string(m.Data), "age-encryption.org") {
			h.unreadable.Add(1)
		}
	})
	must(f.t, err)
	f.growTo(3)
	f.write("main.sim.hcl", fmt.Sprintf(ticketsConfig, capacity))
	f.apply(exitOK)
	h.awaitClosing(f.members...)
	return h
}

func (h *helpdesk) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if r.URL.Path == "/file" {
		h.filed++
		fmt.Fprintf(w, `{"ticket": "%s%d"}`, ticketPrefix, h.filed)
		return
	}
	h.closed[r.FormValue("ticket")]++
	h.closedBy[r.FormValue("agent")]++
}

// awaitClosing waits until each of the agents has closed some more tickets.
func (h *helpdesk) awaitClosing(members ...*member) {
	h.t.Helper()
	closedBy := func(m *member) int {
		h.mu.Lock()
		defer h.mu.Unlock()
		return h.closedBy[m.name]
	}
	for _, m := range members {
		before := closedBy(m)
		await(h.t, m.name+" to close tickets", func() bool { return closedBy(m) >= before+10 })
	}
}

// owner returns the first agent that held the queue, and the others.
func (h *helpdesk) owner() (owner *member, others []*member) {
	h.t.Helper()
	for _, m := range h.members {
		if strings.Contains(m.output(), "holds queue.tickets") {
			owner = m
		} else {
			others = append(others, m)
		}
	}
	equal(h.t, "agents that have never held the queue", len(others), 2)
	return owner, others
}

// finalFigures requires that no ticket was closed twice, and that the report's figures add up.
func (h *helpdesk) finalFigures() queueFigures {
	h.t.Helper()
	type metrics struct{ Queue map[string]queueFigures }
	q := decode[struct{ Metrics metrics }](h.run(exitOK, "report", "-json")).Metrics.Queue["tickets"]
	h.t.Logf("%+v; the target has %d filed and %d closed", q, h.filed, len(h.closed))
	for ticket, times := range h.closed {
		equal(h.t, "closings of "+ticket, times, 1)
	}
	equal(h.t, "taken + dropped + left + lost", q.Taken+q.Dropped+q.Left+q.Lost, q.Put)
	return q
}

func sealedQueueOutlivesItsOwner(t *testing.T, url string) {
	f := newFleet(t, noRaceBinary, url)
	f.env = append(f.env, "SIMLOAD_KEY="+f.newKey())
	f.write("secret.sim.hcl", "variable \"password\" {\n  default = \"open sesame\"\n  sensitive = true\n}\n")
	h := f.startHelpdesk(100_000)
	owner, others := h.owner()
	must(t, syscall.Kill(owner.pid(), syscall.SIGTERM))
	owner.exits(exitOK)
	h.awaitClosing(others...)
	h.destroy()

	closed := len(h.closed)
	equal(t, "the figures", h.finalFigures(), queueFigures{Put: h.filed, Taken: closed, Left: h.filed - closed})
	for n := 1; n < closed/2; n++ {
		equal(t, "closings of an old ticket", h.closed[fmt.Sprint(ticketPrefix, n)], 1)
	}
	if h.readable.Load() > 0 || h.unreadable.Load() == 0 {
		t.Errorf("%d batches could be read, and %d were encrypted", h.readable.Load(), h.unreadable.Load())
	}
}

func queueReportsWhatItsKilledOwnerHeld(t *testing.T, url string) {
	h := newFleet(t, noRaceBinary, url, shortHeartbeat).startHelpdesk(100_000)
	owner, others := h.owner()
	h.awaitClosing(h.members...)
	must(t, syscall.Kill(owner.pid(), syscall.SIGKILL))
	h.awaitClosing(others...)
	h.run(exitStopped, "destroy", "-auto-approve").prints("queue.tickets lost")

	// The owner's last second is not in the figures.
	if q := h.finalFigures(); q.Lost == 0 || q.Dropped > 0 || q.Put > h.filed || q.Taken > len(h.closed) {
		t.Error("want some lost, none dropped, and no more put or taken than the target has")
	}
}

// The server has no password, so the configuration is not sealed.
func TestAQueuesCapacityIsOfTheWholeCluster(t *testing.T) {
	t.Parallel()
	const capacity, takers = 5, 6
	h := newFleet(t, noRaceBinary, natstest.Single(t, natstest.Options{}).URL()).startHelpdesk(capacity)
	h.awaitClosing(h.members...)
	h.run(exitFailed, "destroy", "-auto-approve").prints("queue.tickets was full")
	if q := h.finalFigures(); q.Put != h.filed || q.Taken != len(h.closed) || q.Lost > 0 || q.Left > capacity+takers {
		t.Error("want the target's counts, none lost, and no more left than fit")
	}
	if h.readable.Load() == 0 {
		t.Error("the listener saw no value, although the configuration is not sealed")
	}
}
