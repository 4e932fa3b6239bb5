package store

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// testTimeout only determines how soon a broken test fails.
const testTimeout = time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// skipIfShort is for tests that make many synced writes.
func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("skipped with -short: it waits for many writes to reach the disk")
	}
}

func open(t *testing.T, f datadir.Folder) *Store {
	t.Helper()
	s, err := Open(t.Context(), f, testTimeout)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

// served returns a folder with an agent's store and socket.
func served(t *testing.T) (datadir.Folder, *Store, *Socket) {
	t.Helper()
	f := datadir.Folder(t.TempDir())
	s := open(t, f)
	k, err := s.Serve()
	must(t, err)
	t.Cleanup(k.Close)
	return f, s, k
}

// lead takes the leader lease from whoever has it.
func lead(t *testing.T, s *Store) *LeaderTerm {
	t.Helper()
	lease, _, err := getRecord[state.LeaderLease](t.Context(), s, leaderLeaseKey)
	must(t, err)
	term, err := s.Campaign(t.Context(), "coordinator", time.Second, lease)
	must(t, err)
	return term
}

func incrementSerial(w *state.Workspace) error {
	w.Serial++
	return nil
}

func read(t *testing.T, s *Store) *state.Records {
	t.Helper()
	records, err := s.Read(t.Context())
	must(t, err)
	return records
}

func serial(t *testing.T, s *Store) int64 {
	t.Helper()
	return read(t, s).Workspace.Serial
}

func TestUpdateWorkspaceLosesNoWriteUnderContention(t *testing.T) {
	skipIfShort(t)
	const writers, each = 6, 10
	f, owner, _ := served(t)
	var group sync.WaitGroup
	var lineages sync.Map
	for range writers {
		s := open(t, f)
		group.Go(func() {
			for range each {
				w, err := s.UpdateWorkspace(t.Context(), incrementSerial)
				if err != nil {
					t.Error(err)
					return
				}
				lineages.Store(w.Lineage, true)
			}
		})
	}
	group.Wait()
	records, err := owner.Read(t.Context())
	must(t, err)
	if records.Workspace.Serial != writers*each {
		t.Errorf("got serial %d after %d changes", records.Workspace.Serial, writers*each)
	}
	for lineage := range lineages.Range {
		if lineage == "" || lineage != records.Workspace.Lineage {
			t.Errorf("a writer got the lineage %q, and the store has %q", lineage, records.Workspace.Lineage)
		}
	}
}

func TestUpdateWorkspaceEditsAgainAfterAConflict(t *testing.T) {
	s := open(t, datadir.Folder(t.TempDir()))
	stale := errors.New("stale")
	_, err := s.UpdateWorkspace(t.Context(), func(w *state.Workspace) error {
		if w.Serial != 0 {
			return stale
		}
		w.Serial = 100
		_, err := s.UpdateWorkspace(t.Context(), incrementSerial)
		return err
	})
	if got := serial(t, s); !errors.Is(err, stale) || got != 1 {
		t.Errorf("got %v and serial %d, want the loser refused and the winner's 1", err, got)
	}
}

func TestNewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	s := open(t, datadir.Folder(t.TempDir()))
	newer := `{"format_version":` + strconv.Itoa(state.StoreFormatVersion+1) + `,"orders":"of another shape"}`
	_, err := s.js.Publish(t.Context(), s.control.prefix+workspaceKey, []byte(newer))
	must(t, err)
	_, readErr := s.Read(t.Context())
	_, changeErr := s.UpdateWorkspace(t.Context(), incrementSerial)
	for _, err := range []error{readErr, changeErr} {
		if err == nil || !strings.Contains(err.Error(), "upgrade simload") {
			t.Errorf("got %v, want advice to upgrade", err)
		}
	}
	entry, err := s.control.latest(t.Context(), s.control.prefix+workspaceKey)
	must(t, err)
	if string(entry.Data) != newer {
		t.Errorf("the record became %s", entry.Data)
	}
}

func TestAWatchEndsWhenItsAgentStops(t *testing.T) {
	f, owner, _ := served(t)
	s := open(t, f)
	_, updates, err := s.Watch(t.Context())
	must(t, err)
	must(t, owner.PutApplyHeartbeat(t.Context(), "apply"))
	if u := <-updates; u.AttachedApply != "apply" || s.Disconnected() {
		t.Fatalf("got %+v, and Disconnected is %v", u, s.Disconnected())
	}
	owner.Close()
	if u := <-updates; !errors.Is(u.Err, errDisconnected) || !s.Disconnected() {
		t.Errorf("got %+v, and Disconnected is %v", u, s.Disconnected())
	}
}

func sample(run string, second, ok int64) metrics.Sample {
	s := metrics.Sample{Metrics: new(metrics.Set)}
	s.Run, s.Elapsed = run, time.Duration(second)*time.Second
	s.Metrics.Series(metrics.Key{Population: "users", Action: "work"}).OK = ok
	return s
}

func wantTotals(t *testing.T, s *Store, run string, seconds, ok int64) *metrics.Totals {
	t.Helper()
	totals, err := s.Totals(t.Context(), run)
	must(t, err)
	if got := totals.Metrics.Total().OK; got != ok || totals.Elapsed != time.Duration(seconds)*time.Second {
		t.Errorf("run %s: got %d in %v, want %d in %ds", run, got, totals.Elapsed, ok, seconds)
	}
	return totals
}

func TestTotalsAreTheSavedSumAndLaterSamples(t *testing.T) {
	s, ctx := open(t, datadir.Folder(t.TempDir())), t.Context()
	wantTotals(t, s, "a", 0, 0)
	must(t, s.PutSample(ctx, "1", sample("a", 1, 1)))
	must(t, s.PutSample(ctx, "2", sample("b", 1, 1000)))
	must(t, s.PutSample(ctx, "3", sample("a", 2, 10)))
	must(t, lead(t, s).PutTotals(ctx, "a", wantTotals(t, s, "a", 2, 11)))
	wantTotals(t, s, "a", 2, 11)

	must(t, s.PutSample(ctx, "4", sample("a", 3, 100)))
	must(t, lead(t, s).PutTotals(ctx, "a", wantTotals(t, s, "a", 3, 111)))
	wantTotals(t, s, "b", 1, 1000)

	must(t, s.seconds.Purge(ctx))
	wantTotals(t, s, "a", 3, 111)
}

func TestRepeatedSampleIsCountedOnce(t *testing.T) {
	s := open(t, datadir.Folder(t.TempDir()))
	for _, id := range []string{"1", "1", "2", "1"} {
		must(t, s.PutSample(t.Context(), id, sample("a", 1, 5)))
	}
	wantTotals(t, s, "a", 1, 10)
}

func TestTotalsCanBeReadWhileTheyAreSaved(t *testing.T) {
	skipIfShort(t)
	f, owner, _ := served(t)
	reader := open(t, f)
	var totals metrics.Totals
	totals.Add(1, sample("a", 1, 7))
	term := lead(t, owner)
	must(t, term.PutTotals(t.Context(), "a", &totals))
	saved := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < 100 && err == nil; i++ {
			err = term.PutTotals(t.Context(), "a", &totals)
		}
		saved <- err
	}()
	for len(saved) == 0 {
		wantTotals(t, reader, "a", 1, 7)
	}
	must(t, <-saved)
}

// A halt kills by this id, and later versions promise nothing else of the file.
func TestAnAgentIsFoundByItsProcessIDAlone(t *testing.T) {
	f := datadir.Folder(t.TempDir())
	open(t, f)
	for text, want := range map[string]int{
		`{"socket": {"path": "/elsewhere"}, "pid": 42}`: 42, `{"pid": -42}`: 0, `{"pid": 4`: 0,
	} {
		must(t, os.WriteFile(f.Path(datadir.AgentFile), []byte(text), 0o600))
		if got := AgentPID(f); got != want {
			t.Errorf("%s: got process %d, want %d", text, got, want)
		}
	}
}
