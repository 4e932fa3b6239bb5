//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/testing/natstest"
)

func killingTheLeadingNodeLosesNothing(t *testing.T) {
	servers := natstest.Cluster(t, natstest.Options{})
	f := newFleet(t, noRaceBinary, servers.URL())
	f.growTo(3)
	// The run outlasts the default heartbeat timeout, so an agent that lost the store would leave a gap.
	f.simulate("visit", steadyLoad, `duration = "19s"`,
		"guardrail \"errors\" {\ncondition = metrics.error_rate < 0.2\nwindow = \"3s\"\n}")
	apply := f.start("apply", "-auto-approve")
	f.awaitAllSending()
	servers.Leader(f.name).Kill()
	killed := time.Now()
	servers.Leader(f.name)
	t.Logf("until NATS had another leader: %v", time.Since(killed).Round(time.Millisecond))

	apply.exits(exitOK)
	f.gaplessReport()
	equal(t, "arrivals", len(f.arrivals()), 1900)
	_, late := f.arrivals().mostDelayed(time.Time{})
	f.wantAtMost(time.Second, "the latest arrival", late)
}

func losingTheStoreStopsTheLoad(t *testing.T, start serverStarter) {
	servers := start(t, natstest.Options{})
	f := newFleet(t, noRaceBinary, servers.URL(), shortHeartbeat)
	f.startSteady(3)
	servers.Kill()
	lost := time.Now()
	f.wantAtMost(heartbeatTimeout+transitTime, "until the last request",
		f.wantSilenceAfter(lost.Add(heartbeatTimeout)).Sub(lost))
	for _, m := range f.members {
		if m.hasEnded() {
			t.Errorf("%s did not wait for the store: %s", m.name, m.command)
		}
	}
}

func agentThatIsCutOffStops(t *testing.T, servers *natstest.Servers) {
	f, relay := newFleet(t, noRaceBinary, servers.URL(), shortHeartbeat), servers.Relay()
	victim := f.startAgent(relay.URL())
	f.growTo(1) // so that it is the coordinator too
	f.startSteady(3)
	relay.Cut()
	cut := time.Now()
	f.wantAtMost(8*time.Second, "until the load was back", f.awaitRecovery(cut.Add(heartbeatTimeout)).Sub(cut))
	sent := f.sentBy(victim)
	f.wantAtMost(heartbeatTimeout+transitTime, "until its last request", sent[len(sent)-1].at.Sub(cut))

	relay.Restore()
	await(t, "the agent to send again", func() bool { return len(f.sentBy(victim)) > len(sent)+20 })
	f.wantGapAndNothingStale(cut)
}

func TestAnAgentOverTLSIsReadyOnlyWithItsStore(t *testing.T) {
	t.Parallel()
	servers := natstest.Single(t, natstest.Options{TLS: true})
	f := newFleet(t, usualBinary, servers.URL(), shortHeartbeat, fmt.Sprintf("tls { ca_file = %q }", servers.CAFile))
	f.run(exitError, "agent", "--backend", f.url).complains("certificate")
	address := unusedAddress(t)
	f.growTo(1, "--tls-ca-file", servers.CAFile, "--listen", address)
	f.simulate("visit", steadyLoad, `duration = "500ms"`)
	f.apply(exitOK)

	agent := "http://" + address
	equal(t, "/readyz", getStatus(agent+"/readyz"), http.StatusOK)
	servers.Kill()
	await(t, "the agent to be unready", func() bool { return getStatus(agent+"/readyz") == http.StatusServiceUnavailable })
	equal(t, "/healthz without the store", getStatus(agent+"/healthz"), http.StatusOK)
	servers.Restart()
	await(t, "the agent to be ready again", func() bool { return getStatus(agent+"/readyz") == http.StatusOK })
	equal(t, "requests", f.gaplessReport().Metrics.Count, 50)
}

func TestAnUnusableStoreIsNamedQuickly(t *testing.T) {
	t.Parallel()
	const password = "mist4ken"
	for name, c := range map[string]struct {
		url       func(*testing.T) string
		complaint string
	}{
		"wrong address": {func(t *testing.T) string {
			servers := natstest.Single(t, natstest.Options{User: "tester", Password: password})
			servers.Kill()
			return servers.URL()
		}, "127.0.0.1:"},
		"wrong credentials": {func(t *testing.T) string {
			servers := natstest.Single(t, natstest.Options{User: "tester", Password: "s3cret"})
			return strings.Replace(servers.URL(), "s3cret", password, 1)
		}, "credentials"},
		"no JetStream": {func(t *testing.T) string {
			return natstest.Single(t, natstest.Options{NoJetStream: true}).URL()
		}, "JetStream"},
	} {
		t.Run(name, func(t *testing.T) { newFleet(t, noRaceBinary, c.url(t)).wantRefusals(c.complaint, password) })
	}
	t.Run("newer format", func(t *testing.T) {
		servers := natstest.Single(t, natstest.Options{})
		f := newFleet(t, noRaceBinary, servers.URL())
		f.growTo(1)
		f.killAgents()
		control, err := servers.JetStream().KeyValue(t.Context(), fmt.Sprintf("simload_%s_control", f.name))
		must(t, err)
		_, err = control.PutString(t.Context(), "workspace", `{"format_version": 99}`)
		must(t, err)
		f.wantRefusals("upgrade simload", password)
	})
}

// wantRefusals requires every command that needs the store to fail at once, without printing the secret.
func (f *fleet) wantRefusals(complaint, secret string) {
	f.t.Helper()
	f.simulate("visit", steadyLoad, `duration = "1s"`)
	for _, args := range [][]string{
		{"plan"}, {"apply", "-auto-approve"}, {"status"}, {"halt"}, {"agent", "--backend", f.url, "--workspace", f.name},
	} {
		started := time.Now()
		c := f.run(exitError, args...)
		f.wantAtMost(5*time.Second, args[0], time.Since(started))
		c.complains(complaint)
		c.omits(secret)
	}
	f.target.wantUntouched()
}

// smallAccount has the least storage that a workspace takes, so that its streams are quick to fill.
var smallAccount = natstest.Options{
	User: "ada", Password: "s3same",
	Config: "accounts { A { jetstream { max_file: 48MB }, users: [{ user: ada, password: s3same }] } }",
}

// fill publishes to a stream until the server refuses even an empty message, and returns a function to undo that.
func fill(t *testing.T, js jetstream.JetStream, stream, prefix string) (undo func()) {
	t.Helper()
	for n, size := 0, 1<<19; size > 0; n++ {
		if _, err := js.Publish(t.Context(), fmt.Sprint(prefix, "filler.", n), make([]byte, size-1)); err != nil {
			size /= 2
		}
	}
	return func() {
		handle, err := js.Stream(t.Context(), stream)
		must(t, err)
		must(t, handle.Purge(t.Context(), jetstream.WithPurgeSubject(prefix+"filler.>")))
	}
}

func TestAFullStoreCannotKeepLoadRunning(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"halt", "destroy"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			servers := natstest.Single(t, smallAccount)
			// The heartbeat is too long to be what stops the load.
			f := newFleet(t, noRaceBinary, servers.URL(), `heartbeat_timeout = "5m"`)
			f.startSteady(2)
			control := "simload_" + f.name + "_control"
			makeRoom := fill(t, servers.JetStream(), "KV_"+control, "$KV."+control+".")

			f.run(exitError, command).complains("was not recorded", "nats stream edit KV_"+control, "have stopped sending")
			f.wantSilenceAfter(time.Now())
			sent := f.target.total()

			makeRoom()
			await(t, "the halt to be recorded", func() bool { return f.status().Halted })
			equal(t, "requests", f.target.total(), sent)
		})
	}
}

func TestAStoreThatIsShortOfRoomDrainsItsLoad(t *testing.T) {
	t.Parallel()
	servers := natstest.Single(t, smallAccount)
	f := newFleet(t, noRaceBinary, servers.URL())
	f.growTo(1)
	f.simulate("visit", steadyLoad, `duration = "1h"`)
	apply := f.start("apply", "-auto-approve")
	f.awaitAllSending()
	objects := "simload_" + f.name + "_objects"
	fill(t, servers.JetStream(), "OBJ_"+objects, "$O."+objects+".C.")

	apply.exits(exitStopped)
	apply.says("OBJ_" + objects)
	equal(t, "requests", f.report().Metrics.Count, f.target.total())
	f.apply(exitError).complains("short of room", "nats stream edit OBJ_"+objects)
}

func TestARunWhoseTotalsCannotBeSavedDoesNotPass(t *testing.T) {
	t.Parallel()
	servers := natstest.Single(t, natstest.Options{})
	f := newFleet(t, noRaceBinary, servers.URL())
	f.startSteady(1)
	js := servers.JetStream()
	objects, err := js.Stream(t.Context(), "OBJ_simload_"+f.name+"_objects")
	must(t, err)
	config := objects.CachedInfo().Config
	config.MaxMsgs = int64(objects.CachedInfo().State.Msgs)
	_, err = js.UpdateStream(t.Context(), config)
	must(t, err)

	f.run(exitStopped, "destroy").says("totals could not be saved")
	equal(t, "the result", f.report().Result, "stopped")
}
