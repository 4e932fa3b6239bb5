//go:build unix

package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/simload/simload/internal/testing/natstest"
)

// transitTime is how long a request that was already sent may take to reach a busy target's log.
const transitTime = 100 * time.Millisecond

// startSteady leaves steadyLoad running on that many agents.
func (f *fleet) startSteady(agents int) {
	f.t.Helper()
	f.growTo(agents)
	f.simulate("visit", steadyLoad)
	f.apply(exitOK)
	f.awaitAllSending()
}

// awaitRecovery waits until the target sees every arrival again after a fault, and returns when that began.
func (f *fleet) awaitRecovery(fault time.Time) (back time.Time) {
	f.t.Helper()
	await(f.t, "every arrival to reach the target again", func() (whole bool) {
		back, whole = f.arrivals().completeSince()
		return whole && back.After(fault.Add(time.Second))
	})
	return back
}

// wantSilenceAfter requires that no request arrives in the second after end. It returns the time of the last request.
func (f *fleet) wantSilenceAfter(end time.Time) (last time.Time) {
	f.t.Helper()
	pause(time.Until(end.Add(time.Second)))
	log := f.target.requests(everything)
	if last = log[len(log)-1].at; last.After(end.Add(transitTime)) {
		f.t.Errorf("the last request came %v too late, from %s", last.Sub(end), log[len(log)-1].sender())
	}
	return last
}

// wantGapAndNothingStale ends the run, and requires a gap and no late arrival. It excuses requests that were already
// being sent at the fault.
func (f *fleet) wantGapAndNothingStale(fault time.Time) {
	f.t.Helper()
	f.destroyIncomplete()
	if r := f.report(); len(r.Gaps) == 0 || r.Result != "stopped" {
		f.t.Errorf("got the result %q and %d gaps, want stopped and a gap", r.Result, len(r.Gaps))
	}
	if id, by := f.arrivals().mostDelayed(fault.Add(transitTime)); by > 2*time.Second {
		f.t.Errorf("arrival %d was sent %v late", id, by)
	}
}

func loadComesBackAfter(signal syscall.Signal, to role) func(*testing.T, string) {
	return func(t *testing.T, url string) {
		f := newFleet(t, noRaceBinary, url, shortHeartbeat)
		f.startSteady(3)
		victim, run := f.memberWithRole(to), f.runID()
		fault := time.Now()
		must(t, syscall.Kill(victim.pid(), signal))
		f.wantAtMost(8*time.Second, "until the load was back", f.awaitRecovery(fault).Sub(fault))
		if signal == syscall.SIGSTOP {
			sent := len(f.sentBy(victim))
			must(t, syscall.Kill(victim.pid(), syscall.SIGCONT))
			await(t, "the resumed agent to send again", func() bool { return len(f.sentBy(victim)) > sent+20 })
		}
		equal(t, "the run", f.runID(), run)
		f.wantGapAndNothingStale(fault)
	}
}

func noItemHasTwoHoldersAfterFreezing(who role) func(*testing.T, string) {
	return func(t *testing.T, url string) {
		f := newFleet(t, noRaceBinary, url, shortHeartbeat)
		b := f.newBank()
		f.replaceIn("bank.sim.hcl", `"50ms"`, `"1s"`)
		// With no spare accounts, the new clients can only have the frozen agent's.
		ids := f.poolOf(9, cleanCheck)
		f.growTo(3)
		f.simulatePooled("linger", "clients = 9", allowShortfall)
		f.apply(exitOK)
		b.awaitCount("/use", 9)
		victim := f.memberWithRole(who)
		b.awaitThinking()
		must(t, syscall.Kill(victim.pid(), syscall.SIGSTOP))
		frozen := time.Now()
		b.awaitCount("/open", 12)
		t.Logf("until its three items had new holders: %v", time.Since(frozen).Round(time.Millisecond))
		must(t, syscall.Kill(victim.pid(), syscall.SIGCONT))
		b.awaitCount("/use", b.count("/use")+27)
		f.destroyIncomplete()
		b.wantNoViolation()
		b.wantClean(ids...)
		f.wantPool("accounts", poolCounts{Free: 9})
	}
}

// awaitThinking returns while the clients are between requests, so that a freeze leaves no request half sent.
func (b *bank) awaitThinking() {
	b.t.Helper()
	b.awaitCount("/use", b.count("/use")+1)
	awaitIdle(b.t, transitTime, b.total)
}

const steadyAndClosed = `
simulation "main" {
  duration = "9s"
  population "open" {
    behaviors = { visit = 1 }
    arrivals  = 100
  }
  population "closed" {
    behaviors = { browse = 1 }
    clients   = 12
  }
}`

func agentsJoinAndLeaveWithoutAGap(t *testing.T, url string) {
	f := newFleet(t, noRaceBinary, url)
	f.growTo(2)
	f.write("main.sim.hcl", steadyAndClosed)
	apply := f.start("apply", "-auto-approve")
	f.awaitAllSending()

	started, joiner := time.Now(), f.startAgent(url)
	if !eventually(5*time.Second, func() bool { return maxWithin(f.sentBy(joiner), time.Second) >= 30 }) {
		t.Fatalf("in 5 s, the new agent sent at most %d of the 100 a second: %s", maxWithin(f.sentBy(joiner), time.Second),
			f.run(exitOK, "status"))
	}
	t.Logf("until the new agent had sent its share for a second: %v", time.Since(started).Round(time.Millisecond))

	leaver := f.memberWithRole(coordinator)
	started = time.Now()
	must(t, syscall.Kill(leaver.pid(), syscall.SIGTERM))
	leaver.exits(exitOK)
	f.wantAtMost(5*time.Second, "until the coordinator had left", time.Since(started))
	if len(f.arrivals()) == 900 {
		t.Error("the run was over before the agent had left")
	}

	apply.exits(exitOK)
	f.gaplessReport()
	equal(t, "arrivals", len(f.arrivals()), 900)
	equal(t, "clients at the peak", f.target.peakClients(), 12)
	equal(t, "on_stop, against on_start", f.target.count("/stop"), f.target.count("/start"))
	_, late := f.arrivals().mostDelayed(time.Time{})
	t.Logf("the latest arrival: %v; the most in a second: %d", late.Round(time.Millisecond),
		maxWithin(f.target.requests("/visit"), time.Second))
}

func haltReachesEveryAgent(t *testing.T, url string) {
	f := newFleet(t, noRaceBinary, url)
	f.startSteady(7)
	other := f.otherMachine()
	other.run(exitError, "halt", "--backend", url, "--workspace", "mistyped").complains("mistyped")
	f.target.awaitMore()

	started := time.Now()
	other.run(exitOK, "halt", "--backend", url, "--workspace", f.name)
	t.Logf("until halt returned: %v", time.Since(started).Round(time.Millisecond))
	f.wantAtMost(time.Second, "until the last request", f.wantSilenceAfter(time.Now()).Sub(started))
	equal(t, "the phase", f.phase(), "halted")
	equal(t, "agents that stay", len(f.status().Agents), 7)
}

func TestOtherAgentsRunADeadAgentsSessions(t *testing.T) {
	t.Parallel()
	const total = 40
	for name, c := range map[string]struct {
		load   string
		victim role
	}{
		"clients, and a follower":       {"clients = 6", follower},
		"arrivals, and the coordinator": {"arrivals = 10", coordinator},
	} {
		inParallel(t, name, func(t *testing.T) {
			f := newFleet(t, noRaceBinary, natstest.Debian(t, natstest.Options{}).URL(), shortHeartbeat)
			f.growTo(2)
			victim := f.memberWithRole(c.victim)
			f.simulate("slow", c.load+"\ntotal_sessions = 40")
			apply := f.start("apply", "-auto-approve")
			// All six clients are then waiting for an answer, so no session has started without reaching the target.
			f.target.awaitCount("/slow", 12)
			must(t, syscall.Kill(victim.pid(), syscall.SIGKILL))

			apply.exits(exitStopped).prints("was lost")
			// The victim had claimed two sessions in advance. It may also have died before publishing a sample, while each of
			// its three clients began one more session.
			if sent := f.target.count("/slow"); sent < total-2 || sent > total+3 {
				t.Errorf("%d of %d sessions reached the target: %s", sent, total, apply)
			}
		})
	}
}
