//go:build unix

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/testing/natstest"
)

// smallAccount has the least storage that a workspace takes, so that its streams are quick to fill.
var smallAccount = natstest.Options{
	User: "ada", Password: "s3same",
	Config: "accounts { A { jetstream { max_file: 48MB }, users: [{ user: ada, password: s3same }] } }",
}

// fill writes to subjects of its own until the server takes not even an empty message, and returns a way to undo that.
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
			servers := natstest.Lone(t, smallAccount)
			// The heartbeat is too long to be what stops the load.
			f := newFleet(t, plainBinary, servers.URL(), `heartbeat_timeout = "5m"`)
			f.startSteady(2)
			control := "simload_" + f.name + "_control"
			makeRoom := fill(t, servers.JetStream(), "KV_"+control, "$KV."+control+".")

			f.run(exitError, command).complains("was not recorded", "nats stream edit KV_"+control, "have stopped sending")
			f.wantSilenceAfter(time.Now())
			sent := f.target.count(everything)

			makeRoom()
			await(t, "the halt to be recorded", func() bool { return decode[struct{ Halted bool }](f.run(exitOK, "status", "-json")).Halted })
			equal(t, "requests", f.target.count(everything), sent)
		})
	}
}

func TestAStoreThatIsShortOfRoomDrainsItsLoad(t *testing.T) {
	t.Parallel()
	servers := natstest.Lone(t, smallAccount)
	f := newFleet(t, plainBinary, servers.URL())
	f.growTo(1)
	f.simulate("visit", steadyLoad, `duration = "1h"`)
	apply := f.start("apply", "-auto-approve")
	f.awaitAllSending()
	objects := "simload_" + f.name + "_objects"
	fill(t, servers.JetStream(), "OBJ_"+objects, "$O."+objects+".C.")

	apply.exits(exitStopped)
	apply.says("OBJ_" + objects)
	equal(t, "requests", f.report().Metrics.Count, f.target.count(everything))
	f.apply(exitError).complains("short of room", "nats stream edit OBJ_"+objects)
}

func TestARunWhoseTotalsFindNoRoomDoesNotPass(t *testing.T) {
	t.Parallel()
	servers := natstest.Lone(t, natstest.Options{})
	f := newFleet(t, plainBinary, servers.URL())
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
