//go:build unix

package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/cluster/store/embedded"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/natstest"
)

const (
	ledgersBlock = "store/jetstream/$G/streams/KV_simload_default_ledgers/msgs/1.blk"
	controlBlock = "store/jetstream/$G/streams/KV_simload_default_control/msgs/1.blk"
	secondsBlock = "store/jetstream/$G/streams/simload_default_history/msgs/1.blk"
)

// rewrite changes a block, given where its records end.
func rewrite(t *testing.T, f datadir.Folder, name string, change func(block []byte, ends []int) []byte) {
	t.Helper()
	block, err := os.ReadFile(f.Path(name))
	must(t, err)
	must(t, os.WriteFile(f.Path(name), change(block, recordEnds(name, block)), 0o600))
}

func damageOf(t *testing.T, f datadir.Folder) *datadir.Damage {
	t.Helper()
	d, err := f.Damage()
	must(t, err)
	return d
}

func TestACrashIsNoDamage(t *testing.T) {
	t.Parallel()
	u := newUsedStore(t)
	for _, name := range []string{ledgersBlock, controlBlock, secondsBlock} {
		rewrite(t, u.crashed, name, func(block []byte, ends []int) []byte {
			return append(block, block[:ends[1]/2]...)
		})
	}
	s := open(t, u.crashed)
	records := read(t, s)
	intact := u.checkWorkspace(t, s, records) && u.checkMetrics(t, s, records) && u.checkCoupons(t, s)
	if d := damageOf(t, u.crashed); d != nil || !intact {
		t.Errorf("half a write that was never acknowledged gave %+v, and an intact store: %t", d, intact)
	}
}

// The server compacts and removes blocks, and simload removes old runs and objects.
func TestWhatIsRemovedOnPurposeIsNoDamage(t *testing.T) {
	t.Parallel()
	u := newUsedStore(t)
	f, ctx := u.closed, t.Context()
	s := openOnce(t, f)
	for n := range 30 {
		m := nats.NewMsg(fmt.Sprint(s.ledgers.prefix, "other.page", n%3))
		m.Data = randomBytes(600 << 10)
		_, err := s.ledgers.publish(ctx, m)
		must(t, err)
		wantNoDamage(t, f)
	}
	_, err := s.UpdateWorkspace(ctx, func(w *state.Workspace) error {
		w.Specs, w.Pools = nil, nil
		return nil
	})
	must(t, err)
	must(t, s.NewCompactor().Compact(ctx, time.Now().Add(2*sampleMaxAge)))
	wantNoDamage(t, f)
	must(t, s.Expire(ctx, time.Now().Add(2*state.HistoryAge)))
	if objects, err := s.listObjects(ctx); len(objects)+len(read(t, s).Runs) > 0 || err != nil {
		t.Fatalf("%d objects, or the run, are left: %v", len(objects), err)
	}
	wantNoDamage(t, f)
	s.Close()
	wantNoDamage(t, f)
	must(t, os.Remove(f.Path(datadir.MarksFile)))
	wantNoDamage(t, f)
}

func TestAHoleInTheHistoryIsNamedOnce(t *testing.T) {
	t.Parallel()
	u := newUsedStore(t)
	rewrite(t, u.crashed, secondsBlock, func(block []byte, ends []int) []byte {
		return append(block[:ends[2]], block[ends[4]:]...)
	})
	s := open(t, u.crashed)
	if d := damageOf(t, u.crashed); d == nil || d.Blocking || !strings.Contains(strings.Join(d.Losses, ""), couponRun) {
		t.Errorf("got %+v", d)
	}
	u.checkMetrics(t, s, read(t, s))
	wantNoDamage(t, u.crashed)
}

func TestRecordsAfterADamagedOneAreKept(t *testing.T) {
	t.Parallel()
	u := newUsedStore(t)
	// The first record has been replaced since.
	rewrite(t, u.closed, controlBlock, func(block []byte, _ []int) []byte {
		block[0] ^= 0x10
		return block
	})
	s := open(t, u.closed)
	records := read(t, s)
	intact := u.checkWorkspace(t, s, records) && u.checkMetrics(t, s, records) && u.checkCoupons(t, s)
	if d := damageOf(t, u.closed); d == nil || d.Blocking || !strings.Contains(d.Summary(), "1.blk") || !intact {
		t.Errorf("got %+v, and an intact store: %t", d, intact)
	}
}

func TestDamageIsFoundInAStoreWithoutMarks(t *testing.T) {
	t.Parallel()
	u := newUsedStore(t)
	for _, original := range []datadir.Folder{u.closed, u.crashed} {
		for _, kind := range []string{"cut", "cut at a record", "emptied", "flipped", "deleted", "older"} {
			f := copyFolder(t, original)
			must(t, errors.Join(os.RemoveAll(f.Path(datadir.MarksFile)), os.RemoveAll(f.Path(datadir.ShutdownFile))))
			u.corrupt(t, f, ledgersBlock, kind, seeded(kind))
			s := openOnce(t, f)
			if u.checkCoupons(t, s) {
				t.Errorf("a ledger that was %s passed for whole", kind)
			}
			s.Close()
		}
	}
}

func TestDamageToEveryFileAtOnceIsNamed(t *testing.T) {
	t.Parallel()
	u := newUsedStore(t)
	for _, original := range []datadir.Folder{u.closed, u.crashed} {
		for _, kind := range []string{"cut", "emptied", "zeroed", "flipped"} {
			f := copyFolder(t, original)
			for _, name := range storeFiles(t, f) {
				if name != datadir.FormatFile {
					u.corrupt(t, f, name, kind, seeded(kind, name))
				}
			}
			s := openOnce(t, f)
			records := read(t, s)
			u.checkWorkspace(t, s, records)
			d := damageOf(t, f)
			if d == nil || !d.Blocking {
				t.Fatalf("with every file %s, got %+v", kind, d)
			}
			if len(records.Pools) > 0 {
				u.checkCoupons(t, s)
			} else if !strings.Contains(strings.Join(d.Losses, " "), "pool") {
				t.Errorf("with every file %s, nothing is said of the pool: %v", kind, d.Losses)
			}
			s.Close()
		}
	}
}

func TestAnInterruptedRecoveryResumes(t *testing.T) {
	t.Parallel()
	u := newUsedStore(t)
	for _, name := range []string{ledgersBlock, controlBlock} {
		u.corrupt(t, u.closed, name, "older", nil)
	}
	inspection, err := embedded.Inspect(u.closed)
	must(t, err)
	_, err = inspection.Salvage()
	must(t, err)
	s := open(t, u.closed)
	u.checkWorkspace(t, s, read(t, s))
	u.checkCoupons(t, s)
	if d := damageOf(t, u.closed); d == nil || !d.Blocking || len(d.BackupDirs) != 1 {
		t.Errorf("got %+v", d)
	}
}

func TestAWriteThroughTheSocketIsMarked(t *testing.T) {
	t.Parallel()
	f, _, _ := served(t)
	_, err := open(t, f).UpdateWorkspace(t.Context(), incrementSerial)
	must(t, err)
	crashed := copyFolder(t, f)
	must(t, os.Truncate(crashed.Path(controlBlock), 0))
	if !read(t, open(t, crashed)).Workspace.Halted() {
		t.Error("the loss of a command's change went unnoticed")
	}
}

func TestASharedLedgerThatLostChangesLeasesNothing(t *testing.T) {
	t.Parallel()
	servers, ctx := natstest.Single(t, natstest.Options{}), t.Context()
	for name, corrupt := range map[string]func(s *Store, b *LedgerStore) error{
		"emptied": func(s *Store, b *LedgerStore) error { return s.ledgers.purge(ctx, b.prefix+"*", 0) },
		"behind":  func(s *Store, b *LedgerStore) error { return s.ledgers.purge(ctx, b.journalKey(b.nextEntry-1), 0) },
		"deleted": func(s *Store, _ *LedgerStore) error {
			if err := s.js.DeleteStream(ctx, s.ledgers.CachedInfo().Config.Name); err != nil {
				return err
			}
			again, err := ConnectExisting(ctx, state.Backend{URLs: []string{servers.URL()}, Workspace: "deleted"})
			if err == nil {
				again.Close()
			}
			return err
		},
		"garbled": func(s *Store, b *LedgerStore) error {
			_, err := s.ledgers.publish(ctx, pack(b.journalKey(b.nextEntry-2), []byte("garbage")))
			return err
		},
	} {
		s := connect(t, state.Backend{URLs: []string{servers.URL()}, Workspace: name})
		u := &usedStore{spent: map[string]bool{}}
		u.runSeconds(t, s, &state.Run{ID: couponRun}, 0, 3)
		stored, _, err := s.readLedgerStore(ctx, keyHash(coupons))
		must(t, errors.Join(err, corrupt(s, stored)))
		if u.checkCoupons(t, s) {
			t.Errorf("a ledger that was %s passed for whole", name)
		}

		stored, ledger := loadCoupons(t, s)
		_, err = ledger.Unspend(time.Now(), []string{"500"}, false)
		must(t, errors.Join(err, stored.Save(ctx, ledger), lead(t, s).PutPool(ctx, new(stored.Status(ledger, time.Now())))))
		_, ledger = loadCoupons(t, s)
		if fresh := spendItems(t, ledger, pool.PageSize); len(fresh) != 1 || fresh[0] != "500" {
			t.Errorf("after one item of a ledger that was %s was freed, it handed out %v", name, fresh)
		}
	}
}

func TestRepairReplacesRecordsThatCannotBeDecoded(t *testing.T) {
	t.Parallel()
	u, ctx := newUsedStore(t), t.Context()
	for _, key := range []string{
		workspaceKey, runKeyPrefix + couponRun, poolKeyPrefix + keyHash(coupons), leaderLeaseKey,
	} {
		f := copyFolder(t, u.closed)
		s := openOnce(t, f)
		_, err := s.control.publish(ctx, pack(s.control.prefix+key, []byte("{garbage")))
		must(t, err)
		s.Close()

		s = open(t, f)
		if _, err := s.Read(ctx); err == nil || !strings.Contains(err.Error(), "simload repair") {
			t.Errorf("reading with a damaged %s gave %v", key, err)
		}
		d, err := s.Repair(ctx, f, nil)
		must(t, err)
		records := read(t, s)
		u.checkWorkspace(t, s, records)
		u.checkMetrics(t, s, records)
		copies, _ := filepath.Glob(filepath.Join(d.BackupDirs[0], "*"))
		if !u.checkCoupons(t, s) || !strings.Contains(d.Summary(), key) || len(copies) != 1 {
			t.Errorf("repairing %s gave %+v, and the copies %v", key, d, copies)
		}
	}
}

func TestOpeningGivesUpWithItsContext(t *testing.T) {
	t.Parallel()
	f := datadir.Folder(t.TempDir())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := tryRunServer(ctx, f); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	open(t, f)
}
