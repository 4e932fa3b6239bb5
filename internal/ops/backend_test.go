package ops

import (
	"io"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/state"
)

func TestCredentialsStayWithTheirServers(t *testing.T) {
	declared := state.Backend{URLs: []string{"nats://me:pw@a:1", "nats://b:1"}, Workspace: "staging", CredentialsFile: "ci.creds"}
	for url, want := range map[string]string{"nats://a:1": "ci.creds", "nats://c:1": ""} {
		got, err := Choice{Backend: state.Backend{URLs: []string{url}}}.over(declared)
		if err != nil || !reflect.DeepEqual(got, state.Backend{URLs: []string{url}, Workspace: "staging", CredentialsFile: want}) {
			t.Errorf("%s: got %#v, %v", url, got, err)
		}
	}
	if _, err := (Choice{Backend: state.Backend{Workspace: "staging"}}).over(state.Backend{}); err == nil {
		t.Error("a workspace without servers passed for the embedded store")
	}
}

func TestTheStoreIsFoundAsLastAppliedBeforeTheFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	folder := store.Folder(t.TempDir())
	if err := os.WriteFile("a.sim.hcl", []byte("simload {\nbackend \"nats\" { url = \"files:1\" }\n}"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	keys := keyring.New("", "")
	found := func(c Choice) string {
		w := &Workspace{folder: folder, choice: c, keys: keys}
		if err := w.find(); err != nil {
			t.Fatal(err)
		}
		return w.backend.String()
	}
	got := []string{found(Choice{})}
	applied := &Workspace{folder: folder, keys: keys, log: io.Discard, backend: state.Backend{URLs: []string{"nats://me:pw@last:1"}, Workspace: "w"}}
	if err := applied.remember("", 0); err != nil {
		t.Fatal(err)
	}
	got = append(got, found(Choice{}), found(Choice{Backend: state.Backend{Workspace: "x"}}), found(Choice{Embedded: true}))
	want := []string{"workspace default at nats://files:1", "workspace w at nats://last:1", "workspace x at nats://last:1", "the embedded store"}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if keepCredentialsOut(&store.Sources{Files: map[string][]byte{"./a.sim.hcl": nil}}, state.Backend{KeyFile: "a.sim.hcl"}) == nil {
		t.Error("sources that hold the backend's key were let through")
	}
}

func TestOneRepositoryHasOneName(t *testing.T) {
	for _, origin := range []string{
		"git@example.com:team/load.git", "https://ci:token@example.com/team/load", "ssh://git@example.com:22/team/load.git/",
	} {
		if got := repositoryName(origin); got != "example.com/team/load" {
			t.Errorf("%s is named %q", origin, got)
		}
	}
}

func TestShortages(t *testing.T) {
	on := func(hosts ...string) (agents []*state.Agent) {
		for _, host := range hosts {
			agents = append(agents, &state.Agent{Host: host, Cores: 2, Descriptors: 20_064})
		}
		return agents
	}
	for _, c := range []struct {
		demand demand
		agents []*state.Agent
		want   string
	}{
		{demand{sessionsPerSecond: 80_000, clients: 2e6, connections: 40_000}, on("a", "b"), ""},
		{demand{sessionsPerSecond: 80_000}, on("a", "a"), "cores allow about 40,000"},
		{demand{clients: 1_000_001}, on("a"), "cores allow about 1,000,000"},
		{demand{connections: 25_000}, on("a"), "(ulimit -n) allow about 20,000"},
		{demand{connections: 30_000}, on("a", "a"), "range, allow about 28,232"},
	} {
		if got := strings.Join(c.demand.shortages(c.agents), " "); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q, want %q", c.demand, got, c.want)
		}
	}
}
