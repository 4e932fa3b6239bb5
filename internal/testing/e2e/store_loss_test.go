//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/natstest"
)

const slowLoad = "arrivals = 20"

// startOnLoneServer starts an endless run on a single NATS server, which the test may kill or wipe.
func startOnLoneServer(t *testing.T, agents int, settings ...string) (*fleet, *natstest.Node) {
	t.Helper()
	servers := natstest.Single(t, natstest.Options{})
	f := newFleet(t, noRaceBinary, servers.URL(), settings...)
	f.growTo(agents)
	f.simulate("visit", slowLoad)
	f.apply(exitOK)
	f.target.awaitMore()
	return f, servers.Nodes[0]
}

// awaitSilence waits for a second without a request, and returns the count by then.
func (s *target) awaitSilence() int {
	s.t.Helper()
	return awaitIdle(s.t, time.Second, s.total)
}

// wantOnlyApplyStartsLoad requires that a run that has stopped is over, and that a new one can then be run and stopped.
func (f *fleet) wantOnlyApplyStartsLoad(sent int) {
	f.t.Helper()
	// An agent that still knows of the halt may get to the run first.
	await(f.t, "the run to be over", func() bool { return slices.Contains([]string{"lost", "halted"}, f.phase()) })
	f.growTo(len(f.members))
	equal(f.t, "requests since the load stopped", f.target.awaitSilence()-sent, 0)
	equal(f.t, "the result", f.report().Result, "stopped")
	f.apply(exitOK)
	f.target.awaitMore()
	f.haltAndWantSilence()
}

func (f *fleet) haltAndWantSilence() {
	f.t.Helper()
	f.run(exitOK, "halt")
	f.wantSilenceAfter(time.Now())
}

// The heartbeat is long enough to show that the agents do not just wait for it to run out.
func TestAnEmptiedStoreStopsTheLoadAndTakesANewApply(t *testing.T) {
	t.Parallel()
	f, server := startOnLoneServer(t, 2, `heartbeat_timeout = "5m"`)
	server.RestartWith(t.TempDir())
	f.target.awaitSilence()
	f.run(exitError, "halt").complains("nothing has been applied", "lost its data")
	f.run(exitError, "destroy").complains("nothing has been applied")

	f.growTo(2)
	sent := f.target.total()
	f.simulate("visit", slowLoad, `duration = "1s"`)
	f.apply(exitOK)
	equal(t, "requests of the new run", f.target.awaitSilence()-sent, 20)
}

func TestNoOldRunSurvivesAnApplyToAnEmptiedStore(t *testing.T) {
	t.Parallel()
	for _, stop := range []string{"halt", "destroy"} {
		inParallel(t, stop, func(t *testing.T) {
			f, server := startOnLoneServer(t, 1, `heartbeat_timeout = "5m"`)
			// The agent wakes to a store that has a workspace again.
			must(t, syscall.Kill(f.members[0].pid(), syscall.SIGSTOP))
			server.RestartWith(t.TempDir())
			apply := f.start("apply", "-auto-approve")
			await(t, "the new simulation in status", func() bool {
				return f.start("status", "-json").wait().code == exitOK && f.phase() != ""
			})
			must(t, syscall.Kill(f.members[0].pid(), syscall.SIGCONT))
			apply.exits(exitOK)
			f.run(exitOK, stop)
			f.wantSilenceAfter(time.Now())
		})
	}
}

func TestAnAttachedApplyEndsWhenItsStoreIsEmptied(t *testing.T) {
	t.Parallel()
	servers := natstest.Single(t, natstest.Options{})
	f := newFleet(t, noRaceBinary, servers.URL())
	f.growTo(1)
	apply := f.startAttached("browse", "/work")
	servers.Nodes[0].RestartWith(t.TempDir())
	apply.exits(exitError).complains("lost data")
	f.target.awaitSilence()
}

func TestARollbackDoesNotUndoAHalt(t *testing.T) {
	t.Parallel()
	f, server := startOnLoneServer(t, 2, `heartbeat_timeout = "5m"`)
	backup := server.Backup()
	f.haltAndWantSilence()
	sent := f.target.total()
	server.RestartWith(backup)
	f.wantOnlyApplyStartsLoad(sent)
}

func TestARollbackThatKeepsTheWorkspaceRecordStopsTheLoad(t *testing.T) {
	t.Parallel()
	f, server := startOnLoneServer(t, 1, `heartbeat_timeout = "5m"`)
	backup := server.Backup()
	f.target.awaitCount(everything, f.target.total()+60) // the backup falls some heartbeats behind
	server.RestartWith(backup)
	f.wantOnlyApplyStartsLoad(f.target.awaitSilence())
}

func TestLoadDoesNotComeBackWithTheStore(t *testing.T) {
	t.Parallel()
	inParallel(t, "killed, with a failed halt", func(t *testing.T) {
		f, server := startOnLoneServer(t, 2, shortHeartbeat)
		server.Kill()
		f.run(exitError, "halt").complains("not recorded")
		sent := f.target.awaitSilence()
		server.Restart()
		f.wantOnlyApplyStartsLoad(sent)
	})
	// A frozen server stores the heartbeats that waited for it, as if they were new.
	inParallel(t, "frozen", func(t *testing.T) {
		f, server := startOnLoneServer(t, 2, shortHeartbeat)
		must(t, syscall.Kill(server.PID(), syscall.SIGSTOP))
		sent := f.target.awaitSilence()
		must(t, syscall.Kill(server.PID(), syscall.SIGCONT))
		f.wantOnlyApplyStartsLoad(sent)
	})
	inParallel(t, "with a schedule", func(t *testing.T) {
		f, server := startOnLoneServer(t, 1, shortHeartbeat)
		f.simulate("visit", slowLoad, `duration = "1m"`, everySecond)
		f.apply(exitOK)
		server.Kill()
		sent := f.target.awaitSilence()
		server.Restart()
		f.awaitPhase("lost")
		f.run(exitOK, "status").prints("schedule of simulation.main was lost")
		equal(t, "requests since the load stopped", f.target.awaitSilence()-sent, 0)
	})
}

// A command takes a leader term to end the runs of dead agents, and resigns early if an agent has just joined.
func TestAScheduleStaysLostAfterATermThatDidNothing(t *testing.T) {
	t.Parallel()
	f, _ := startOnLoneServer(t, 1, shortHeartbeat)
	f.simulate("visit", slowLoad, `duration = "1m"`, everySecond)
	f.apply(exitOK)
	must(t, syscall.Kill(f.members[0].pid(), syscall.SIGKILL))
	sent := f.target.awaitSilence()

	s, err := store.Connect(t.Context(), state.Backend{URLs: []string{f.url}, Workspace: f.name})
	must(t, err)
	defer s.Close()
	await(t, "the dead agent's heartbeat to expire", func() bool {
		now, err := s.Now(t.Context())
		must(t, err)
		records, err := s.Read(t.Context())
		must(t, err)
		dead := records.Agents[records.Lease.Agent]
		return dead.Expired(now.Sub(dead.Seen))
	})
	for _, command := range []string{"command-1", "command-2"} {
		records, err := s.Read(t.Context())
		must(t, err)
		term, err := s.Campaign(t.Context(), command, time.Second, records.Lease)
		must(t, err)
		must(t, term.Resign(t.Context()))
	}
	agent := f.startAgent(f.url)
	await(t, "the new agent to end the run", func() bool { return strings.Contains(agent.output(), "of main: stopped") })
	f.run(exitOK, "status").prints("schedule of simulation.main was lost")
	equal(t, "requests since the load stopped", f.target.awaitSilence()-sent, 0)
}

func TestTwoInterruptsInAnOutageLeaveNoLoad(t *testing.T) {
	t.Parallel()
	servers := natstest.Single(t, natstest.Options{})
	f := newFleet(t, noRaceBinary, servers.URL(), shortHeartbeat)
	f.growTo(1)
	apply := f.startAttached("browse", "/work")
	servers.Kill()
	apply.signal(syscall.SIGINT)
	sent := f.target.awaitSilence()
	apply.signal(syscall.SIGINT)
	servers.Restart()
	apply.exits(exitStopped)
	equal(t, "requests since the load stopped", f.target.awaitSilence()-sent, 0)
}

func TestHaltDoesNotWaitOutAFrozenAgentsHeartbeat(t *testing.T) {
	t.Parallel()
	f, _ := startOnLoneServer(t, 2, `heartbeat_timeout = "5m"`)
	frozen := f.memberWithRole(follower).pid()
	await(t, "both agents to send", func() bool {
		return len(f.sentBy(f.members[0])) > 0 && len(f.sentBy(f.members[1])) > 0
	})
	must(t, syscall.Kill(frozen, syscall.SIGSTOP))
	f.run(exitError, "halt").complains("is recorded", "not every agent has confirmed")
	must(t, syscall.Kill(frozen, syscall.SIGCONT))
	f.haltAndWantSilence()
}

func TestHaltFindsASharedStoreDespiteAnEmptyRecordOfIt(t *testing.T) {
	t.Parallel()
	f, _ := startOnLoneServer(t, 1)
	must(t, os.Truncate(filepath.Join(f.dir, ".simload", "backend.json"), 0))
	f.haltAndWantSilence()
}

func TestATestDoesNotGoOnWhenItsStoreReturns(t *testing.T) {
	t.Parallel()
	f, server := startOnLoneServer(t, 1, shortHeartbeat)
	f.destroy()
	f.write("long.simtest.hcl", `test "long" { behavior = behavior.poll }`)
	f.write("poll.sim.hcl", `
action "http_request" "poll" { path = "/poll" }
client "poller" {
  state = { done = false }
  background "poll" {
    every = "100ms"
    do    = [action.poll]
  }
}
behavior "poll" {
  client = client.poller
  step "wait" {
    wait {
      until   = state.done
      timeout = "50s"
    }
  }
}`)
	test := f.start("test")
	f.target.awaitCount("/poll", 3)
	server.Kill()
	sent := f.target.awaitSilence()
	server.Restart()
	test.exits(exitStopped)
	equal(t, "requests since it stopped", f.target.total()-sent, 0)
}

func TestAStoreThatLostDataLeasesNoSpentItem(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T) (f *fleet, server *natstest.Node, backup string) {
		servers := natstest.Single(t, natstest.Options{})
		f, server = newFleet(t, noRaceBinary, servers.URL(), shortHeartbeat), servers.Nodes[0]
		f.write("codes.sim.hcl", `
pool "codes" {
  items = [for n in range(100) : { code = "c${n}" }]
  key   = "code"
  reuse = false
}
action "http_request" "redeem" {
  take = { c = pool.codes }
  path = "/redeem"
}
behavior "redeem" {
  step "redeem" { do = [action.redeem] }
}`)
		f.growTo(1)
		f.simulate("redeem", slowLoad, `duration = "500ms"`)
		f.apply(exitOK)
		backup = server.Backup()
		f.apply(exitOK)
		equal(t, "items used", f.target.count("/redeem"), 20)
		return f, server, backup
	}
	inParallel(t, "emptied", func(t *testing.T) {
		f, server, _ := start(t)
		server.RestartWith(t.TempDir())
		f.apply(exitError).complains("lost data", "pool.codes")
	})
	inParallel(t, "rolled back with no agent", func(t *testing.T) {
		f, server, backup := start(t)
		f.killAgents()
		server.RestartWith(backup)
		f.apply(exitError).complains("lost data", "pool.codes")
	})
	inParallel(t, "rolled back", func(t *testing.T) {
		f, server, backup := start(t)
		before := f.status().Agents[0].ID
		server.RestartWith(backup)
		await(t, "the agent to join again", func() bool {
			agents := f.status().Agents
			return len(agents) == 1 && agents[0].ID != before
		})
		must(t, os.Remove(filepath.Join(f.dir, ".simload", "backend.json"))) // as in another checkout
		if c := f.start("apply", "-auto-approve").wait(); c.code == exitOK {
			t.Errorf("a pool whose items may all be spent served a run: %s", c)
		}
		equal(t, "items used", f.target.count("/redeem"), 20)
	})
}
