package workspace

import (
	"io"
	"os"
	"reflect"
	"testing"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/state"
)

func TestCredentialsStayWithTheirServers(t *testing.T) {
	declared := state.Backend{
		URLs: []string{"nats://me:pw@a:1", "nats://b:1"}, Workspace: "staging", CredentialsFile: "ci.creds",
	}
	for url, want := range map[string]string{"nats://a:1": "ci.creds", "nats://c:1": ""} {
		got := BackendOverride{Backend: state.Backend{URLs: []string{url}}}.apply(declared)
		expected := state.Backend{URLs: []string{url}, Workspace: "staging", CredentialsFile: want}
		if !reflect.DeepEqual(got, expected) {
			t.Errorf("%s: got %#v", url, got)
		}
	}
	w := &Workspace{Root: datadir.Folder(t.TempDir()), Override: BackendOverride{Backend: state.Backend{Workspace: "x"}}}
	if err := w.UseBackend(state.Backend{}); err == nil {
		t.Error("a workspace that was never made passed for the embedded store")
	}
}

func TestTheStoreIsFoundAsLastAppliedBeforeTheFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	folder := datadir.Folder(t.TempDir())
	source := "simload {\nbackend \"nats\" { url = \"files:1\" }\n}"
	if err := os.WriteFile("a.sim.hcl", []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	keys := keyring.New("", "")
	found := func(c BackendOverride) string {
		w := &Workspace{Root: folder, Folder: folder, Override: c, Keys: keys}
		if err := w.ResolveBackend(); err != nil {
			t.Fatal(err)
		}
		return w.Backend.String()
	}
	got := []string{found(BackendOverride{})}
	last := state.Backend{URLs: []string{"nats://me:pw@last:1"}, Workspace: "w"}
	applied := &Workspace{Root: folder, Folder: folder, Keys: keys, Log: io.Discard, Backend: last}
	if err := applied.SaveLastApply("", 0); err != nil {
		t.Fatal(err)
	}
	got = append(got, found(BackendOverride{}), found(BackendOverride{Backend: state.Backend{Workspace: "x"}}),
		found(BackendOverride{Embedded: true}))
	want := []string{
		"workspace default at nats://files:1", "workspace w at nats://last:1", "workspace x at nats://last:1",
		"the embedded store",
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	sources := &store.Sources{Files: map[string][]byte{"./a.sim.hcl": nil}}
	if checkCredentialsNotRead(sources, state.Backend{KeyFile: "a.sim.hcl"}) == nil {
		t.Error("sources that hold the backend's key were let through")
	}
}
