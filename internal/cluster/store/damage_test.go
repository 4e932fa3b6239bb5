package store

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/cluster/store/blockfile"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/cluster/store/embedded"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const (
	streamsFolder = "store/jetstream/$G/streams"
	blockSuffix   = ".blk"

	coupons    = "coupons"
	couponRun  = "20260101-120000-abcdef"
	couponSize = 2*pool.PageSize + 10
)

func couponPool() pool.Definition {
	d := pool.Definition{Settings: pool.Settings{Checks: "none", Opened: 1}, Revision: 1, LeaseDuration: time.Hour}
	for n := range couponSize {
		d.Keys = append(d.Keys, strconv.Itoa(n))
	}
	d.Rows = d.Keys
	return d
}

// usedStore is a store in which a run spent items of a pool of coupons and passed, and that was then halted.
type usedStore struct {
	// older is a copy from the middle of the run. crashed is as a kill leaves it at the end, and closed as a clean exit
	// does.
	older, crashed, closed datadir.Folder
	spent                  map[string]bool
	attempts               int64
	serial                 int64
}

func copyFolder(t *testing.T, f datadir.Folder) datadir.Folder {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "data")
	must(t, os.CopyFS(dir, os.DirFS(string(f))))
	return datadir.Folder(dir)
}

func openOnce(t *testing.T, f datadir.Folder) *Store {
	t.Helper()
	s, err := Open(t.Context(), f, testTimeout)
	must(t, err)
	return s
}

func newUsedStore(t *testing.T) *usedStore {
	skipIfShort(t)
	u := &usedStore{closed: datadir.Folder(t.TempDir()), spent: map[string]bool{}}
	s, ctx := openOnce(t, u.closed), t.Context()
	config, err := s.PutBlob(ctx, bytes.Repeat([]byte("sources "), chunkSize/7))
	must(t, err)
	applied, err := s.PutBlob(ctx, []byte("{}"))
	must(t, err)
	spec := state.RunSpec{Run: couponRun, Simulation: "sale", Config: config, Applied: applied}
	_, err = s.UpdateWorkspace(ctx, func(w *state.Workspace) error {
		w.Serial, w.Specs = 1, []state.RunSpec{spec}
		w.Pools = map[string]state.PoolSpec{coupons: {Revision: 1, Opened: 1, Config: config, Applied: applied}}
		return nil
	})
	must(t, err)
	run := spec.NewRun()
	run.Phase, run.StartedAt = state.Running, time.Now()
	u.runSeconds(t, s, run, 0, 4)
	s.Close()
	u.older = copyFolder(t, u.closed)

	s = openOnce(t, u.closed)
	u.runSeconds(t, s, run, 4, 8)
	run.Phase, run.Result = state.Finished, state.ResultPassed
	must(t, lead(t, s).PutRun(ctx, run))
	must(t, s.NewCompactor().Compact(ctx, time.Now()))
	w, err := s.UpdateWorkspace(ctx, func(w *state.Workspace) error {
		w.Latch(state.Stop{Reason: "halted", At: time.Now(), Halt: true})
		return nil
	})
	must(t, err)
	u.serial, u.crashed = w.Serial, copyFolder(t, u.closed)
	s.Close()
	return u
}

// runSeconds simulates some seconds of the run, and spends coupons in each.
func (u *usedStore) runSeconds(t *testing.T, s *Store, run *state.Run, from, until int64) {
	ctx, term := t.Context(), lead(t, s)
	ledgerStore, ledger := loadCoupons(t, s)
	for second := from; second < until; second++ {
		for _, key := range spendItems(t, ledger, 40) {
			u.spent[key] = true
		}
		must(t, ledgerStore.Save(ctx, ledger))
		must(t, term.PutPool(ctx, new(ledgerStore.Status(ledger, time.Now()))))
		figures := sample(run.ID, second+1, 40)
		figures.Second = second
		must(t, s.PutSample(ctx, fmt.Sprint(second), figures))
		u.attempts += 40
		run.Live.Count, run.Elapsed = u.attempts, figures.Elapsed
		must(t, term.PutRun(ctx, run))
	}
	totals, err := s.Totals(ctx, run.ID)
	must(t, err)
	must(t, term.PutTotals(ctx, run.ID, totals))
}

// loadCoupons loads the pool, as the allocator does.
func loadCoupons(t *testing.T, s *Store) (*LedgerStore, *pool.Ledger) {
	t.Helper()
	ledgerStore, ledger, err := s.OpenLedger(t.Context(), *read(t, s).Pool(coupons))
	must(t, err)
	ledger.Apply(time.Now(), couponPool())
	return ledgerStore, ledger
}

// spendItems leases up to limit items, uses them and returns their keys.
func spendItems(t *testing.T, ledger *pool.Ledger, limit int) (keys []string) {
	for range min(limit, ledger.Status(time.Now()).Counts.Free) {
		leases, err := ledger.Acquire(time.Now(), 1, 0, newID)
		must(t, err)
		must(t, ledger.Release(time.Now(), leases[0].ID))
		keys = append(keys, string(leases[0].Item))
	}
	return keys
}

// storeFiles lists the store's files and each stream's folder, relative to the data folder.
func storeFiles(t *testing.T, f datadir.Folder) (names []string) {
	must(t, fs.WalkDir(os.DirFS(string(f)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && name != datadir.LockFile && (!entry.IsDir() || filepath.Base(filepath.Dir(name)) == "streams") {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func streamOf(name string) string {
	_, rest, _ := strings.Cut(name, streamsFolder+"/")
	stream, _, _ := strings.Cut(rest, "/")
	return stream
}

// recordEnds returns where the records of a block end, after a 0 for the start.
func recordEnds(name string, block []byte) []int {
	ends := []int{0}
	number, _ := strconv.Atoi(strings.TrimSuffix(filepath.Base(name), blockSuffix)) // another file has no records
	sums := blockfile.ForBlock(streamOf(name), number)
	sums.ReadBlock(block, func(r blockfile.Record) { ends = append(ends, ends[len(ends)-1]+len(r.Raw)) })
	return ends
}

// corruptions modify the content of a file that is not empty.
var corruptions = map[string]func(random *rand.Rand, name string, data []byte) []byte{
	"cut":     func(random *rand.Rand, _ string, data []byte) []byte { return data[:random.IntN(len(data))] },
	"emptied": func(*rand.Rand, string, []byte) []byte { return nil },
	"zeroed":  func(_ *rand.Rand, _ string, data []byte) []byte { return make([]byte, len(data)) },
	"cut at a record": func(random *rand.Rand, name string, data []byte) []byte {
		ends := recordEnds(name, data)
		return data[:ends[random.IntN(max(len(ends)-1, 1))]]
	},
	"partly zeroed": func(random *rand.Rand, _ string, data []byte) []byte {
		from := random.IntN(len(data))
		clear(data[from:min(from+512, len(data))])
		return data
	},
	"flipped": func(random *rand.Rand, _ string, data []byte) []byte {
		data[random.IntN(len(data))] ^= 1 << random.IntN(8)
		return data
	},
	"flipped at a record's start": func(random *rand.Rand, name string, data []byte) []byte {
		ends := recordEnds(name, data)
		data[(ends[random.IntN(len(ends))]+random.IntN(100))%len(data)] ^= 1 << random.IntN(8)
		return data
	},
}

// corrupt damages one file or folder, and reports whether that changed anything.
func (u *usedStore) corrupt(t *testing.T, f datadir.Folder, name, kind string, random *rand.Rand) bool {
	path := f.Path(name)
	before, notFile := os.ReadFile(path)
	var after []byte
	switch {
	case kind == "deleted":
		must(t, os.RemoveAll(path))
		return notFile != nil || len(before) > 0
	case kind == "older" && notFile != nil:
		must(t, os.RemoveAll(path))
		must(t, os.CopyFS(path, os.DirFS(u.older.Path(name))))
		return true
	case kind == "older":
		after, _ = os.ReadFile(u.older.Path(name)) // a file that did not exist yet is emptied
	case len(before) == 0:
		return false
	default:
		after = corruptions[kind](random, name, slices.Clone(before))
	}
	must(t, os.WriteFile(path, after, 0o600))
	return !bytes.Equal(before, after)
}

// splitBlocks splits each stream's block into three, as in a store that has been used for longer.
func splitBlocks(t *testing.T, f datadir.Folder) datadir.Folder {
	f = copyFolder(t, f)
	for _, name := range storeFiles(t, f) {
		data, _ := os.ReadFile(f.Path(name)) // a folder has none
		if ends := recordEnds(name, data); strings.HasSuffix(name, blockSuffix) && len(ends) > 3 {
			for n := range 3 {
				part := data[ends[n*(len(ends)-1)/3]:ends[(n+1)*(len(ends)-1)/3]]
				// A checksum depends on the number of its block.
				blockfile.ForBlock(streamOf(name), 1).ReadBlock(part, blockfile.ForBlock(streamOf(name), n+1).UpdateChecksum)
				path := filepath.Join(filepath.Dir(f.Path(name)), fmt.Sprint(n+1, blockSuffix))
				must(t, os.WriteFile(path, part, 0o600))
			}
		}
	}
	return f
}

// TestDamageToAnyFileIsContained tries a sample of the combinations of a kind of damage and a file, covering every
// file. DAMAGE_SEED chooses other positions for the damage, and tries all combinations.
func TestDamageToAnyFileIsContained(t *testing.T) {
	t.Parallel()
	u, seed := newUsedStore(t), os.Getenv("DAMAGE_SEED")
	kinds := append(slices.Sorted(maps.Keys(corruptions)), "deleted", "older")
	const moreBlocks = "kill with more blocks"
	originals := map[string]datadir.Folder{"exit": u.closed, "kill": u.crashed, moreBlocks: splitBlocks(t, u.crashed)}
	for ending, original := range originals {
		for _, name := range storeFiles(t, original) {
			random := seeded(seed, ending, name)
			isBlock := strings.HasSuffix(name, blockSuffix)
			random.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
			played := 0
			for _, kind := range kinds {
				if seed == "" && (played == 3 || played == 1 && !isBlock) || ending == moreBlocks && !isBlock {
					break
				}
				// A higher version cannot be told from a later release's.
				if name == datadir.FormatFile && strings.HasPrefix(kind, "flipped") {
					continue
				}
				f := copyFolder(t, original)
				if !u.corrupt(t, f, name, kind, random) {
					continue
				}
				played++
				title := fmt.Sprintf("%s/%s %s/%s", ending, streamOf(name), filepath.Base(name), kind)
				t.Run(title, func(t *testing.T) {
					t.Parallel()
					u.check(t, f, name, ending == "exit")
				})
			}
			slices.Sort(kinds)
		}
	}
}

func seeded(texts ...string) *rand.Rand {
	hash := fnv.New64()
	hash.Write([]byte(strings.Join(texts, "\n")))
	return rand.New(rand.NewPCG(hash.Sum64(), 0))
}

func (u *usedStore) check(t *testing.T, f datadir.Folder, name string, afterExit bool) {
	asFound, _ := os.ReadFile(f.Path(name)) // it may be deleted, or a folder
	s := open(t, f)
	d, err := f.Damage()
	must(t, err)
	records := read(t, s)
	intact := u.checkWorkspace(t, s, records)
	intact = u.checkMetrics(t, s, records) && intact
	intact = u.checkCoupons(t, s) && intact

	stream, isBlock := streamOf(name), strings.HasSuffix(name, blockSuffix)
	holdsRecords := isBlock || filepath.Base(name) == stream
	switch {
	case d == nil && (!intact || isBlock && afterExit || strings.Contains(name, "meta.")):
		t.Fatal("the damage was not reported")
	case d == nil:
		return
	case !holdsRecords && (!intact || d.Blocking || len(d.Losses) > 0):
		t.Errorf("no record was touched, and yet something was lost: %+v", d)
	case d.Blocking && !strings.HasPrefix(stream, "KV_"):
		t.Errorf("neither the workspace nor a ledger was touched, and yet applies are blocked: %+v", d)
	case !strings.Contains(strings.Join(d.Problems, "\n"), stream) || d.Pending != nil:
		t.Errorf("got %+v", d)
	}
	_, inStream, _ := strings.Cut(name, streamsFolder)
	if len(asFound) > 0 && stream != "" && strings.Contains(d.Summary(), name) {
		if kept, err := os.ReadFile(filepath.Join(d.BackupDirs[0], inStream)); !bytes.Equal(kept, asFound) {
			t.Errorf("the copy is not the file as it was found: %v", err)
		}
	}
	// If the process were killed now, the next one should find no further damage.
	must(t, f.ClearDamage(d))
	wantNoDamage(t, f)
}

func wantNoDamage(t *testing.T, f datadir.Folder) {
	t.Helper()
	inspection, err := embedded.Inspect(f)
	must(t, err)
	if problems := inspection.Problems(); len(problems) > 0 {
		t.Fatalf("found damage: %v", problems)
	}
}

func (u *usedStore) checkWorkspace(t *testing.T, s *Store, records *state.Records) (intact bool) {
	if !records.Workspace.Halted() || !records.RunsEnded() {
		t.Errorf("load could start again: %+v", records.Workspace)
	}
	digests, err := referencedDigests(&state.Records{Workspace: records.Workspace})
	must(t, err)
	for digest := range digests {
		if _, err := s.Blob(t.Context(), digest); err != nil {
			t.Errorf("no plan can be made: %v", err)
		}
	}
	return records.Workspace.Serial == u.serial && records.Workspace.LastHalt == nil && len(digests) == 2
}

func (u *usedStore) checkMetrics(t *testing.T, s *Store, records *state.Records) (intact bool) {
	run := records.Runs[couponRun]
	if run == nil || !run.Phase.Ended() {
		t.Fatalf("the run is %+v", run)
	}
	totals, err := s.Totals(t.Context(), couponRun)
	must(t, err)
	got := attemptCount(&totals.Metrics)
	if got != u.attempts && (run.Result == state.ResultPassed || len(run.Gaps) == 0) {
		t.Errorf("with %d of %d attempts, the run is %s and has the gaps %v", got, u.attempts, run.Result, run.Gaps)
	}
	visited, start := int64(0), time.Hour
	err = s.History(t.Context(), couponRun, func(span *metrics.Span) {
		visited, start = visited+attemptCount(span.Metrics), min(start, span.Start)
	})
	if err == nil && start == 0 && visited != u.attempts {
		t.Errorf("the history passes for whole with %d of %d attempts", visited, u.attempts)
	}
	return run.Result == state.ResultPassed && err == nil
}

func (u *usedStore) checkCoupons(t *testing.T, s *Store) (intact bool) {
	_, ledger := loadCoupons(t, s)
	record := ledger.Status(time.Now())
	fresh := spendItems(t, ledger, couponSize)
	if slices.ContainsFunc(fresh, func(key string) bool { return u.spent[key] }) {
		t.Error("a spent item was handed out again")
	}
	if record.Counts.Total() != couponSize || record.Counts.Spent-record.Unknown > len(u.spent) {
		t.Errorf("the pool has %+v, and %d were used", record, len(u.spent))
	}
	return len(fresh) == couponSize-len(u.spent)
}
