//go:build unix

package e2e

import (
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/simload/simload/internal/testing/natstest"
)

// scenario is a test with its own workspace on shared NATS servers, which it must not disrupt.
type scenario struct {
	name string
	run  func(t *testing.T, url string)
}

var (
	onThreeNodes = []scenario{
		{"same arrivals", sameArrivalsFrom(1, 3, 5, 7)},
		{"global caps", capsAreGlobal},
		{"frozen coordinator", loadComesBackAfter(syscall.SIGSTOP, coordinator)},
		{"frozen follower", loadComesBackAfter(syscall.SIGSTOP, follower)},
		{"killed coordinator", loadComesBackAfter(syscall.SIGKILL, coordinator)},
		{"killed follower", loadComesBackAfter(syscall.SIGKILL, follower)},
		{"pool through a frozen coordinator", noItemHasTwoHoldersAfterFreezing(coordinator)},
		{"pool through a frozen follower", noItemHasTwoHoldersAfterFreezing(follower)},
		{"join and leave", agentsJoinAndLeaveWithoutAGap},
		{"global pool", poolIsGlobal},
		{"sealed queue whose owner leaves", sealedQueueOutlivesItsOwner},
		{"queue whose owner is killed", queueReportsWhatItsKilledOwnerHeld},
		{"global invariants", invariantsAreGlobal},
		{"global guardrail", guardrailIsGlobal},
		{"global rate limit", rateLimitIsGlobal},
		{"merged percentiles", percentilesAreMerged},
		{"provider download", providerIsShippedOnlyIfAllowed},
		{"halt", haltReachesEveryAgent},
		{"halt by link", linkHaltsAtAnyAgent},
		{"export", agentsExportTheirOwnShares},
		{"OTLP export", agentsExportOverOTLPFromTheirOwnEnvironments},
	}
	onAnOlderServer = []scenario{
		{"same arrivals", sameArrivalsFrom(1, 3, 7)},
		{"frozen coordinator", loadComesBackAfter(syscall.SIGSTOP, coordinator)},
		{"killed follower", loadComesBackAfter(syscall.SIGKILL, follower)},
		{"join and leave", agentsJoinAndLeaveWithoutAGap},
		{"global pool", poolIsGlobal},
		{"provider download", providerIsShippedOnlyIfAllowed},
		{"halt", haltReachesEveryAgent},
	}
)

// serverStarter is one of natstest's ways to start servers.
type serverStarter func(testing.TB, natstest.Options) *natstest.Servers

// These scenarios check time limits, so they run in parallel only with each other.
func TestCluster(t *testing.T) {
	for _, store := range []struct {
		name      string
		start     serverStarter
		scenarios []scenario
	}{{"three nodes", natstest.Cluster, onThreeNodes}, {"older server", natstest.Debian, onAnOlderServer}} {
		inParallel(t, store.name, func(t *testing.T) {
			servers := store.start(t, natstest.Options{User: "tester", Password: "s3cret"})
			inParallel(t, "store lost", func(t *testing.T) { losingTheStoreStopsTheLoad(t, store.start) })
			inParallel(t, "agent cut off", func(t *testing.T) { agentThatIsCutOffStops(t, servers) })
			for _, s := range store.scenarios {
				inParallel(t, s.name, func(t *testing.T) { s.run(t, servers.URL()) })
			}
		})
	}
	inParallel(t, "leading node killed", killingTheLeadingNodeLosesNothing)
}

func inParallel(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

// The script must pass, and leave no process of simload's and no file behind.
func TestClusterExampleRunsAndCleansUp(t *testing.T) {
	t.Parallel()
	server := natstest.Debian(t, natstest.Options{})
	server.Kill() // starting it showed that it is installed, and reserved a port
	_, port, err := net.SplitHostPort(server.Nodes[0].Address)
	must(t, err)
	w := newWorkspace(t)
	script := exec.Command(examplesDir+"cluster/local.sh", "-var", "duration=1s")
	// The path of t.TempDir is too long for the providers' sockets.
	scratch, err := os.MkdirTemp("", "")
	must(t, err)
	script.Env = w.withEnv("SIMLOAD="+w.binary, "NODES=1", "AGENTS=2", "PORT="+port, "TMPDIR="+scratch).env
	wantContains(t, "the script's output", mustRun(t, script), "none_sent_twice")
	equal(t, "processes left", len(w.processes()), 0)
	must(t, os.Remove(scratch))
}
