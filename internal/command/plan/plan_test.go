package plan

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/fuzztest"
)

// FuzzSavedPlan holds that a file which has changed is refused by name, or else is still the same plan.
func FuzzSavedPlan(f *testing.F) {
	name := filepath.Join(f.TempDir(), "saved")
	key, err := keyring.Generate()
	if err != nil {
		f.Fatal(err)
	}
	w := &workspace.Workspace{Keys: keyring.New(key, "")}
	if err := Save(w, &Plan{Lineage: "first", Serial: 12}, name); err != nil {
		f.Fatal(err)
	}
	saved, _ := os.ReadFile(name)
	want, err := readPlan(w, name)
	if err != nil {
		f.Fatal(err)
	}
	sealed, err := encodePlan(w, want, true)
	if err != nil {
		f.Fatal(err)
	}
	fuzztest.Run(f, 300, [][]byte{saved, sealed}, func(t *testing.T, data []byte) {
		if err := os.WriteFile(name, data, 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := readPlan(w, name)
		if err == nil && !reflect.DeepEqual(got, want) || err != nil && !strings.Contains(err.Error(), name) {
			t.Fatalf("got %+v (%v), want %+v", got, err, want)
		}
	})
}

func TestShortages(t *testing.T) {
	on := func(hosts ...string) (agents []*state.Agent) {
		for _, host := range hosts {
			agents = append(agents, &state.Agent{Host: host, Cores: 2, Descriptors: 20_074})
		}
		return agents
	}
	large := &state.Agent{Host: "large", Cores: 6, Descriptors: 20_094}
	for _, c := range []struct {
		demand demand
		agents []*state.Agent
		want   string
	}{
		{demand{sessionsPerSecond: 80_000, clients: 2e6, connections: 40_000}, on("a", "b"), ""},
		{demand{sessionsPerSecond: 80_000}, on("a", "a"), "cores allow about 40,000"},
		{demand{clients: 1_000_001}, on("a"), "cores allow about 1,000,000"},
		{demand{sessionsPerSecond: 160_000}, append(on("a"), large), ""},
		{demand{connections: 30_000}, append(on("a"), large), "(ulimit -n) allow about 26,666"},
		{demand{connections: 25_000}, on("a"), "(ulimit -n) allow about 20,000"},
		{demand{connections: 30_000}, on("a", "a"), "range, allow about 28,232"},
	} {
		got := strings.Join(c.demand.shortages(c.agents), " ")
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q, want %q", c.demand, got, c.want)
		}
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
