//go:build unix

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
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

// newFleet has no agents yet. settings are lines of its backend block.
func newFleet(t *testing.T, binary, url string, settings ...string) *fleet {
	t.Helper()
	f := &fleet{workspace: newWorkspaceWith(t, binary, t.TempDir()), url: url, name: fmt.Sprint("fleet", fleets.Add(1))}
	t.Cleanup(f.disband)
	f.env = append(f.env, "AGENT_NAME=none")
	blocks, err := os.ReadFile("testdata/fleet.sim.hcl")
	must(t, err)
	f.write("fleet.sim.hcl", string(blocks))
	f.write("backend.sim.hcl", fmt.Sprintf("simload {\nbackend \"nats\" {\nurl = %q\nworkspace = %q\n%s\n}\n}\n", url, f.name, strings.Join(settings, "\n")))
	return f
}

// elsewhere stands for another machine: an empty folder, and a home with nothing in it.
func (f *fleet) elsewhere(env ...string) *workspace {
	w := *f.workspace
	w.dir = f.t.TempDir()
	w.env = slices.Concat(f.env, []string{"HOME=" + w.dir, "XDG_CACHE_HOME=" + w.dir}, env)
	return &w
}

// launch starts an agent that reaches the store by that URL, and does not wait for it.
func (f *fleet) launch(url string, flags ...string) *member {
	f.t.Helper()
	m := &member{name: fmt.Sprint("agent", len(f.members))}
	m.command = f.elsewhere("AGENT_NAME=" + m.name).start(append([]string{"agent", "--backend", url, "--workspace", f.name}, flags...)...)
	f.members = append(f.members, m)
	return m
}

// growTo starts agents until there are n, and waits until status lists them.
func (f *fleet) growTo(n int, flags ...string) {
	f.t.Helper()
	for len(f.members) < n {
		f.launch(f.url, flags...)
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

// role picks an agent to harm.
type role string

const (
	coordinator role = "the coordinator"
	follower    role = "a follower"
)

func (f *fleet) memberIn(r role) *member {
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

// disband kills the agents, and shows what they said if the test failed.
func (f *fleet) disband() {
	for _, m := range f.members {
		if !m.hasEnded() {
			_ = syscall.Kill(m.pid(), syscall.SIGKILL) // it may just have gone
		}
	}
	for _, m := range f.members {
		if m.wait(); f.t.Failed() {
			f.t.Logf("%s: %s", m.name, m.command)
		}
	}
	await(f.t, "the agents' providers to exit", func() bool { return len(f.processes()) == 0 })
}

// wholeReport requires that the run has no gap, and counts what the target did.
func (f *fleet) wholeReport() report {
	f.t.Helper()
	r := f.report()
	equal(f.t, "gaps", len(r.Gaps), 0)
	equal(f.t, "the report's count, against the target's", r.Metrics.Count, f.target.count(everything))
	return r
}
