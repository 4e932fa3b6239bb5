//go:build unix

package e2e

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// shortHeartbeat is a line of the backend block. Without it, the heartbeat is the default.
var shortHeartbeat = fmt.Sprintf("heartbeat_timeout = %q", heartbeatTimeout)

// fleet is a workspace on a shared store, with agents that have none of its files.
type fleet struct {
	*workspace
	url, name string
	members   []*member
}

// member is one `simload agent`.
type member struct {
	*command
	name string
}

var fleets atomic.Int32

// newFleet returns a fleet without agents. settings are lines of its backend block.
func newFleet(t *testing.T, binary, url string, settings ...string) *fleet {
	t.Helper()
	f := &fleet{workspace: newWorkspaceWith(t, binary, t.TempDir()), url: url, name: fmt.Sprint("fleet", fleets.Add(1))}
	t.Cleanup(f.killAgents)
	f.env = append(f.env, "AGENT_NAME=none")
	blocks, err := os.ReadFile("testdata/fleet.sim.hcl")
	must(t, err)
	f.write("fleet.sim.hcl", string(blocks))
	f.write("backend.sim.hcl", fmt.Sprintf("simload {\nbackend \"nats\" {\nurl = %q\nworkspace = %q\n%s\n}\n}\n", url,
		f.name, strings.Join(settings, "\n")))
	return f
}

// otherMachine returns the workspace as seen from another machine, with an empty folder and an empty home.
func (f *fleet) otherMachine(env ...string) *workspace {
	w := *f.workspace
	w.dir = f.t.TempDir()
	w.env = slices.Concat(f.env, []string{"HOME=" + w.dir, "XDG_CACHE_HOME=" + w.dir}, env)
	return &w
}

// startAgent starts an agent that reaches the store by that URL, and does not wait for it.
func (f *fleet) startAgent(url string, flags ...string) *member {
	f.t.Helper()
	m := &member{name: fmt.Sprint("agent", len(f.members))}
	args := append([]string{"agent", "--backend", url, "--workspace", f.name}, flags...)
	m.command = f.otherMachine("AGENT_NAME=" + m.name).start(args...)
	f.members = append(f.members, m)
	return m
}

// growTo starts agents until there are n, and waits until status lists them.
func (f *fleet) growTo(n int, flags ...string) {
	f.t.Helper()
	for len(f.members) < n {
		f.startAgent(f.url, flags...)
	}
	await(f.t, fmt.Sprint(n, " agents to join"), func() bool {
		for _, m := range f.members {
			if m.hasEnded() {
				f.t.Fatalf("%s did not stay: %s", m.name, m.command)
			}
		}
		// Until the first agent has made the workspace, status is an error.
		c := f.start("status", "-json").wait()
		return c.code == exitOK && len(decode[status](c).Agents) == n
	})
}

func (m *member) pid() int { return m.cmd.Process.Pid }

func (m *member) hasEnded() bool {
	select {
	case <-m.ended:
		return true
	default:
		return false
	}
}

// role selects the agent that a test kills or freezes.
type role string

const (
	coordinator role = "the coordinator"
	follower    role = "a follower"
)

func (f *fleet) memberWithRole(r role) *member {
	f.t.Helper()
	agents := f.status().Agents
	for _, a := range agents {
		for _, m := range f.members {
			if m.pid() == a.PID && a.Coordinator == (r == coordinator) {
				return m
			}
		}
	}
	f.t.Fatalf("want %s among %+v", r, agents)
	return nil
}

// killAgents kills the agents, and shows what they said if the test failed.
func (f *fleet) killAgents() {
	for _, m := range f.members {
		if !m.hasEnded() {
			_ = syscall.Kill(m.pid(), syscall.SIGKILL) // it may just have gone
		}
	}
	for _, m := range f.members {
		m.wait()
		if f.t.Failed() {
			f.t.Logf("%s: %s", m.name, m.command)
		}
	}
	await(f.t, "the agents' providers to exit", func() bool { return len(f.processes()) == 0 })
}

// gaplessReport returns the report, and requires that it has no gap and the same count as the target.
func (f *fleet) gaplessReport() report {
	f.t.Helper()
	r := f.report()
	equal(f.t, "gaps", len(r.Gaps), 0)
	equal(f.t, "the report's count, against the target's", r.Metrics.Count, f.target.total())
	return r
}

const (
	// steadyLoad is arrivals that are due steadyInterval apart.
	steadyLoad     = "arrivals = 100"
	steadyInterval = 10 * time.Millisecond
)

// arrival is one request of steadyLoad.
type arrival struct {
	request
	due time.Time
}

// arrivals is the target's log of steadyLoad, by id.
type arrivals map[int]arrival

// arrivals fails the test if an arrival came twice. Since none comes early, the most punctual one gives the due times.
func (f *fleet) arrivals() arrivals {
	f.t.Helper()
	seen, zero := arrivals{}, time.Now()
	for _, r := range f.target.requests("/visit") {
		id, err := strconv.Atoi(r.query.Get("id"))
		must(f.t, err)
		if first, twice := seen[id]; twice {
			f.t.Fatalf("arrival %d came from %s, and %v later from %s", id, first.sender(), r.at.Sub(first.at), r.sender())
		}
		seen[id] = arrival{request: r}
		if at := r.at.Add(-time.Duration(id) * steadyInterval); at.Before(zero) {
			zero = at
		}
	}
	for id, a := range seen {
		seen[id] = arrival{a.request, zero.Add(time.Duration(id) * steadyInterval)}
	}
	return seen
}

// completeSince returns when the latest sequence of consecutive arrivals began, and whether it has at least 50. It
// leaves out the last quarter second, in which one agent may be ahead of another.
func (seen arrivals) completeSince() (time.Time, bool) {
	last := slices.Max(slices.Collect(maps.Keys(seen))) - 25
	first := last
	for seen.has(first - 1) {
		first--
	}
	return seen[first].at, last-first >= 50
}

func (seen arrivals) has(id int) bool {
	_, ok := seen[id]
	return ok
}

// mostDelayed returns the arrival with the longest delay, among those due after dueAfter.
func (seen arrivals) mostDelayed(dueAfter time.Time) (id int, by time.Duration) {
	for k, a := range seen {
		if late := a.at.Sub(a.due); a.due.After(dueAfter) && late > by {
			id, by = k, late
		}
	}
	return id, by
}

// sender is the name of the agent that sent the request.
func (r request) sender() string { return r.query.Get("agent") }

// sentBy lists the arrivals of one agent, oldest first.
func (f *fleet) sentBy(m *member) []request {
	return slices.DeleteFunc(f.target.requests("/visit"), func(r request) bool { return r.sender() != m.name })
}

// awaitAllSending waits until the target has had load from every agent.
func (f *fleet) awaitAllSending() {
	f.t.Helper()
	for _, m := range f.members {
		await(f.t, "load from "+m.name, func() bool { return len(f.sentBy(m)) >= 10 })
	}
}

// maxWithin returns the largest number of requests that arrived within any span of that length.
func maxWithin(log []request, span time.Duration) (peak int) {
	first := 0
	for last, r := range log {
		for r.at.Sub(log[first].at) >= span {
			first++
		}
		peak = max(peak, last-first+1)
	}
	return peak
}

// peakClients returns the largest number of clients that were between on_start and on_stop at once.
func (s *target) peakClients() (peak int) {
	now := 0
	for _, r := range s.requests(everything) {
		switch r.path {
		case "/start":
			now++
		case "/stop":
			now--
		}
		peak = max(peak, now)
	}
	return peak
}

// wantAtMost logs how long something took, and requires that it took no longer than the limit.
func (f *fleet) wantAtMost(limit time.Duration, what string, took time.Duration) {
	f.t.Helper()
	f.t.Logf("%s: %v", what, took.Round(time.Millisecond))
	if took > limit {
		f.t.Errorf("%s: want at most %v", what, limit)
	}
}
