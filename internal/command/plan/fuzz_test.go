package plan

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/command/workspace"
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
		if got, err := readPlan(w, name); err == nil && !reflect.DeepEqual(got, want) || err != nil && !strings.Contains(err.Error(), name) {
			t.Fatalf("got %+v (%v), want %+v", got, err, want)
		}
	})
}
