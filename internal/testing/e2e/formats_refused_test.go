//go:build unix

package e2e

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/testing/natstest"
)

// dataFiles returns what is in the data folder, by path.
func (w *workspace) dataFiles() map[string]string {
	files := map[string]string{}
	must(w.t, fs.WalkDir(os.DirFS(w.dir), ".simload", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = w.read(path)
		}
		return err
	}))
	return files
}

func TestANewerDataFolderIsLeftAloneButItsLoadStops(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.applyBrowsing(2)
	equal(t, "the folder's version", w.read(".simload/format_version"), "1\n")
	w.write(".simload/format_version", "2\n")
	c := w.run(exitError, "halt")
	c.prints("was killed")
	c.complains("no agent is running", "format version 2", "upgrade simload")
	w.awaitQuiet()

	before := w.dataFiles()
	for _, args := range [][]string{
		{"plan"}, {"apply", "-auto-approve"}, {"destroy", "-auto-approve"}, {"status"}, {"report"}, {"halt"},
	} {
		w.run(exitError, args...).complains("format version 2", "upgrade simload")
	}
	equal(t, "the folder is unchanged", maps.Equal(w.dataFiles(), before), true)
}

func TestADamagedOrNewerSavedPlanIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("once", "arrivals = 10", `duration = "1s"`)
	w.run(exitOK, "plan", "-out", "saved")
	plan := w.read("saved")
	const files, changed = `.sim.hcl":"`, "changed or cut short"
	inFile := strings.Index(plan, files) + len(files) + 8
	for text, complaint := range map[string]string{
		strings.Replace(plan, `format_version":1`, `format_version":2`, 1):   "upgrade simload",
		`{"simload_plan_format_version": 2, "sha256": ["of another shape"]}`: "upgrade simload",
		plan[:len(plan)/2]:                       changed,
		plan[:inFile] + "AAAA" + plan[inFile+4:]: changed,
		`{"simload_plan_format_version": 1}`:     changed,
		"":                                       changed,
	} {
		w.write("saved", text)
		w.apply(exitError, "saved").complains(complaint)
	}
	w.target.wantUntouched()
}

// The subject and the messages are written out here, since other versions rely on them.
func TestAnyVersionCanHaltALaterOne(t *testing.T) {
	t.Parallel()
	servers := natstest.Single(t, natstest.Options{})
	conn := servers.JetStream().Conn()
	f := newFleet(t, usualBinary, servers.URL())
	subject := "simload_" + f.name + ".halt"
	f.growTo(1)
	f.simulate("browse", "clients = 2")
	f.apply(exitOK)

	reply, err := conn.Request(subject, []byte(`{"by":"an older simload","reason":"enough"}`), waitLimit)
	must(t, err)
	equal(t, "the agent's reply", string(reply.Data), `{"confirmed":true}`)
	equal(t, "the phase", f.phase(), "halted")
	f.run(exitOK, "status").prints("an older simload", "enough")

	// From here on, the test plays the later version.
	const newer = `{"format_version": 2}`
	control, err := servers.JetStream().KeyValue(t.Context(), "simload_"+f.name+"_control")
	must(t, err)
	f.killAgents()
	_, err = control.PutString(t.Context(), "workspace", newer)
	must(t, err)
	f.replaceIn(".simload/backend.json", `"format_version":1`, `"format_version":2`)
	f.run(exitError, "status").complains("backend.json has format version 2")
	f.run(exitError, "halt").complains("not recorded", "upgrade simload", "no agent answered")
	asked := make(chan string, 1)
	_, err = conn.Subscribe(subject, func(m *nats.Msg) {
		asked <- string(m.Data)
		_ = m.Respond([]byte(`{"confirmed":true}`)) // the command fails without it
	})
	must(t, err)
	must(t, conn.Flush())
	f.run(exitOK, "halt", "-reason", "again").prints("Halted.")
	equal(t, "the request has the reason", strings.HasSuffix(<-asked, `","reason":"again"}`), true)
	record, err := control.Get(t.Context(), "workspace")
	must(t, err)
	equal(t, "the workspace", string(record.Value()), newer)
}

func TestAnAgentStopsWhenItsWorkspaceIsUpgraded(t *testing.T) {
	t.Parallel()
	servers := natstest.Single(t, natstest.Options{})
	f := newFleet(t, usualBinary, servers.URL())
	f.growTo(1)
	f.simulate("browse", "clients = 2")
	f.apply(exitOK)
	control, err := servers.JetStream().KeyValue(t.Context(), "simload_"+f.name+"_control")
	must(t, err)
	_, err = control.PutString(t.Context(), "workspace", `{"format_version": 2}`)
	must(t, err)
	f.members[0].exits(exitError).complains("upgrade simload")
	f.awaitQuiet()
}

func TestABackendsPasswordIsNeverShown(t *testing.T) {
	t.Parallel()
	const password = "hunter2"
	url := natstest.Single(t, natstest.Options{User: "tester", Password: password}).URL()
	f := newFleet(t, usualBinary, url)
	f.growTo(1)
	f.simulate("browse", "clients = 1")
	commands := []*command{
		f.run(exitOK, "plan", "-json", "-out", "saved"), f.apply(exitOK, "saved"),
		f.run(exitOK, "status"), f.run(exitOK, "status", "-json"),
		f.run(exitError, "plan", "-backend", "embedded"), f.run(exitError, "halt", "-backend", "embedded"),
		f.run(exitOK, "halt"), f.run(exitOK, "report", "-html", "-"),
		f.run(exitError, "status", "-backend", "nats://"+password+"/part@127.0.0.1:1"),
	}
	for _, fault := range [][2]string{{"nats://", "ftp://"}, {"ftp://", ""}, {`url = "`, `url = ["`}} {
		f.replaceIn("backend.sim.hcl", fault[0], fault[1])
		commands = append(commands, f.start("validate").wait(), f.start("validate", "-json").wait())
	}
	f.killAgents()
	for _, c := range append(commands, f.members[0].command) {
		c.omits(password)
	}
	files := f.dataFiles()
	files["saved"] = f.read("saved")
	maps.DeleteFunc(files, func(_, text string) bool { return !strings.Contains(text, password) })
	equal(t, "the files with the password", strings.Join(slices.Sorted(maps.Keys(files)), " "), "")
	for _, name := range []string{".simload/backend.json", "saved"} {
		info, err := os.Stat(filepath.Join(f.dir, name))
		must(t, err)
		equal(t, name, info.Mode().Perm(), 0o600)
	}
}
