//go:build unix

package e2e

import (
	"syscall"
	"testing"

	"github.com/simload/simload/internal/testing/natstest"
)

func TestTheOthersMakeUpADeadAgentsSessions(t *testing.T) {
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
			f := newFleet(t, plainBinary, natstest.Debian(t, natstest.Options{}).URL(), shortHeartbeat)
			f.growTo(2)
			victim := f.memberIn(c.victim)
			f.simulate("slow", c.load+"\ntotal_sessions = 40")
			apply := f.start("apply", "-auto-approve")
			// All six clients are then waiting for an answer, so no session has started without reaching the target.
			f.target.awaitCount("/slow", 12)
			must(t, syscall.Kill(victim.pid(), syscall.SIGKILL))

			apply.exits(exitStopped).prints("was lost")
			// The victim had claimed two sessions ahead. It may have died with a sample on its way,
			// while each of its three clients began one more.
			if sent := f.target.count("/slow"); sent < total-2 || sent > total+3 {
				t.Errorf("%d of %d sessions reached the target: %s", sent, total, apply)
			}
		})
	}
}
