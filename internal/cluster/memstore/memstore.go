// Package memstore is a workspace's store in memory, for running a node on virtual time. Every request is served at
// once. The driver adds the watches and the delays.
package memstore

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/cluster/sharedqueue"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// Write is a write to the store: either an update of a record, or a sample with its sequence number.
type Write struct {
	state.Update
	Sequence uint64
	Sample   metrics.Sample
}

// Store implements node.Store, and the parts of node.IO that need no driver. It never changes a record in place.
type Store struct {
	Contents
	// Clock is the store's clock.
	Clock func() time.Time
	// OnWrite is called after each write.
	OnWrite func(Write)
	// CopyRun copies a record that the coordinator goes on changing.
	CopyRun func(*state.Run) *state.Run
	// KeepSamples makes the store keep samples, which only a later coordinator would read.
	KeepSamples bool

	lastWrite   time.Time
	lastLineage int
	// acknowledged holds when each agent's last acknowledged heartbeat was written. A real store's client remembers this,
	// so it outlasts a change of Contents.
	acknowledged map[string]time.Time
}

// Contents is all that a store holds. Replacing it empties the store, or takes it back to an earlier copy.
type Contents struct {
	*state.Records
	// Samples holds the history, if it is kept. The sequence number of a sample is its index plus 1.
	Samples    []metrics.Sample
	lastSample uint64
	// sampleIDs is the set of the ids of the samples that are kept.
	sampleIDs map[string]bool
	totals    map[string]*metrics.Totals
	ledgers   map[string]*savedLedger
}

// New returns an empty store. The caller sets its other fields.
func New() *Store { return &Store{Contents: Empty(), acknowledged: map[string]time.Time{}} }

// Empty returns the contents of a store that nothing was written to.
func Empty() Contents {
	return Contents{
		Records:   state.NewRecords(),
		sampleIDs: map[string]bool{}, totals: map[string]*metrics.Totals{}, ledgers: map[string]*savedLedger{},
	}
}

// Backup returns a copy that later writes leave alone.
func (c Contents) Backup() Contents {
	c.Records, c.Samples = c.Snapshot(), slices.Clip(c.Samples)
	c.sampleIDs, c.totals, c.ledgers = maps.Clone(c.sampleIDs), maps.Clone(c.totals), maps.Clone(c.ledgers)
	for name, l := range c.ledgers {
		c.ledgers[name] = &savedLedger{settings: l.settings, slots: slices.Clone(l.slots)}
	}
	return c
}

// Snapshot returns the records as they are now.
func (c Contents) Snapshot() *state.Records {
	r := *c.Records
	r.Runs, r.Agents, r.Pools = maps.Clone(r.Runs), maps.Clone(r.Agents), maps.Clone(r.Pools)
	return &r
}

// nextWriteTime returns the time of a write, which is later than that of the write before.
func (s *Store) nextWriteTime() time.Time {
	s.lastWrite = s.lastWrite.Add(time.Nanosecond)
	if now := s.Clock(); now.After(s.lastWrite) {
		s.lastWrite = now
	}
	return s.lastWrite
}

func (s *Store) write(u state.Update) error {
	err := s.Apply(u)
	s.OnWrite(Write{Update: u})
	return err
}

// Now reads the store's clock.
func (s *Store) Now(context.Context) (time.Time, error) { return s.Clock(), nil }

// Read returns the records.
func (s *Store) Read(context.Context) (*state.Records, error) { return s.Snapshot(), nil }

// Workspace returns the workspace record.
func (s *Store) Workspace(context.Context) (*state.Workspace, error) { return s.Records.Workspace, nil }

// UpdateWorkspace edits the workspace record, unless edit fails.
func (s *Store) UpdateWorkspace(_ context.Context, edit func(*state.Workspace) error) (*state.Workspace, error) {
	w := s.Records.Workspace.Clone()
	if err := edit(w); err != nil {
		return nil, err
	}
	if w.Lineage == "" {
		s.lastLineage++
		w.Lineage = strconv.Itoa(s.lastLineage)
	}
	return w, s.write(state.Update{Workspace: w})
}

// PutAgent records a heartbeat. It fails with state.ErrReplaced if the store has lost the previous heartbeat.
func (s *Store) PutAgent(_ context.Context, a *state.Agent) error {
	if acknowledged := s.acknowledged[a.ID]; cmp.Or(s.Agents[a.ID], new(state.Agent)).Seen.Before(acknowledged) {
		return state.ErrReplaced
	}
	record := *a
	record.Seen = s.nextWriteTime()
	s.acknowledged[a.ID] = record.Seen
	return s.write(state.Update{Agent: &record})
}

// HeartbeatRolledBack reports whether the store has an earlier heartbeat than the last that it acknowledged.
func (s *Store) HeartbeatRolledBack(_ context.Context, agent string) (bool, error) {
	stored, acknowledged := s.Agents[agent], s.acknowledged[agent]
	return stored != nil && stored.Seen.Before(acknowledged), nil
}

// ForgetHeartbeats drops what the client remembers of an agent's heartbeats, as reopening a real store does.
func (s *Store) ForgetHeartbeats(agent string) { delete(s.acknowledged, agent) }

// RemoveAgent removes a heartbeat. Watches are not told.
func (s *Store) RemoveAgent(_ context.Context, id string) error {
	delete(s.Agents, id)
	return nil
}

// PutSample adds a sample to the history, unless it has one with that id.
func (s *Store) PutSample(_ context.Context, id string, sample metrics.Sample) error {
	if s.sampleIDs[id] {
		return nil
	}
	if s.KeepSamples {
		s.sampleIDs[id] = true
		s.Samples = append(s.Samples, sample)
	}
	s.lastSample++
	s.OnWrite(Write{Sequence: s.lastSample, Sample: sample})
	return nil
}

// LastSampleSequence returns the sequence number of the newest sample, or 0.
func (s *Store) LastSampleSequence(context.Context) (uint64, error) { return s.lastSample, nil }

// SavedTotals returns a run's totals as they were last saved.
func (s *Store) SavedTotals(_ context.Context, run string) (*metrics.Totals, error) {
	return copyTotals(cmp.Or(s.totals[run], new(metrics.Totals))), nil
}

// Totals adds the later samples to a run's saved totals, and also computes the totals of the given time windows.
func (s *Store) Totals(ctx context.Context, run string, windows ...state.Window) (*metrics.Totals, error) {
	totals, err := s.SavedTotals(ctx, run)
	for _, w := range windows {
		if totals.Windows[w] == nil {
			totals.Track(w, new(metrics.Sum))
		}
	}
	for i, sample := range s.Samples {
		if sample.Run == run {
			totals.Add(uint64(i+1), sample)
		}
	}
	return totals, err
}

func copyTotals(t *metrics.Totals) *metrics.Totals {
	c := &metrics.Totals{First: t.First, Elapsed: t.Elapsed, Progress: maps.Clone(t.Progress)}
	c.Sequence = t.Sequence
	c.Metrics.Merge(&t.Metrics)
	for w, sum := range t.Windows {
		copied := &metrics.Sum{Sequence: sum.Sequence, Partial: sum.Partial}
		copied.Metrics.Merge(&sum.Metrics)
		c.Track(w, copied)
	}
	return c
}

// Reopen has nothing to do.
func (*Store) Reopen(context.Context) error { return nil }

// CheckPermissions allows everything.
func (*Store) CheckPermissions(context.Context) error { return nil }

// IsSealed is false, since nothing leaves the process.
func (*Store) IsSealed(context.Context, string) (bool, error) { return false, nil }

// Salt returns no salt, since nothing is sealed.
func (*Store) Salt(context.Context, string, bool) (pool.Salt, error) { return nil, nil }

// ServeQueues is not supported: the store connects no agents.
func (*Store) ServeQueues(context.Context, string, func(sharedqueue.Batch, func(sharedqueue.Answer, error))) error {
	return errors.ErrUnsupported
}

// CallQueue is not supported either.
func (*Store) CallQueue(_ context.Context, _ sharedqueue.Batch, reply func(sharedqueue.Answer, error)) {
	reply(sharedqueue.Answer{}, errors.ErrUnsupported)
}

// CheckFreeSpace is not supported: the store has no limit.
func (*Store) CheckFreeSpace(context.Context) error { return errors.ErrUnsupported }

// AcceptCommands has nothing to do.
func (*Store) AcceptCommands(context.Context) error { return nil }

// CheckFolder is not supported, so an embedded agent never exits for being idle.
func (*Store) CheckFolder() error { return errors.ErrUnsupported }

// CloseIfUnused never closes.
func (*Store) CloseIfUnused(context.Context, func(bool, *state.Records) bool) bool { return false }

// term is a leader's access to the store. Its writes fail once the lease is no longer its own.
type term struct {
	store *Store
	lease state.LeaderLease
}

// Campaign takes the leader lease if the stored lease is still previous.
func (s *Store) Campaign(
	_ context.Context, agent string, timeout time.Duration, previous *state.LeaderLease,
) (node.Term, error) {
	if s.Lease != previous {
		return nil, state.ErrNotLeader
	}
	t := &term{store: s, lease: state.LeaderLease{Agent: agent, Epoch: 1, Timeout: timeout}}
	if previous != nil {
		t.lease.Epoch, t.lease.PreviousLeader = previous.Epoch+1, previous.LastLeader()
	}
	return t, s.putLease(t.lease)
}

// ResignFor ends the term of an agent, if it still has the lease.
func (s *Store) ResignFor(ctx context.Context, agent string) error {
	if !s.IsLeader(agent) {
		return nil
	}
	return (&term{store: s, lease: *s.Lease}).Resign(ctx)
}

func (s *Store) putLease(l state.LeaderLease) error {
	l.Seen = s.nextWriteTime()
	return s.write(state.Update{Lease: &l})
}

// ifLeader makes a write unless the term is over.
func (t *term) ifLeader(write func() error) error {
	if !t.store.IsLeader(t.lease.Agent) || t.store.Lease.Epoch != t.lease.Epoch {
		return state.ErrNotLeader
	}
	return write()
}

func (t *term) MarkTakeoverDone() { t.lease.PreviousLeader = "" }

func (t *term) Renew(_ context.Context, timeout time.Duration) error {
	t.lease.Timeout = timeout
	return t.ifLeader(func() error { return t.store.putLease(t.lease) })
}

func (t *term) Resign(context.Context) error {
	t.lease.Timeout, t.lease.Resigned = 0, true
	return t.ifLeader(func() error { return t.store.putLease(t.lease) })
}

func (t *term) PutRun(_ context.Context, r *state.Run) error {
	return t.ifLeader(func() error {
		record := t.store.CopyRun(r)
		record.Epoch, record.Seen = t.lease.Epoch, t.store.nextWriteTime()
		return t.store.write(state.Update{Run: record})
	})
}

func (t *term) PutTotals(_ context.Context, run string, totals *metrics.Totals) error {
	return t.ifLeader(func() error {
		t.store.totals[run] = copyTotals(totals)
		return nil
	})
}

func (t *term) PutPool(_ context.Context, p *state.PoolStatus) error {
	return t.ifLeader(func() error { return t.store.write(state.Update{Pool: p}) })
}

func (*term) Compact(context.Context, time.Time, bool) error { return nil }

// savedLedger is a pool's ledger as it was last saved.
type savedLedger struct {
	settings pool.Settings
	slots    []pool.Slot
	// writer is the only ledgerStore that may save the ledger.
	writer *ledgerStore
}

type ledgerStore struct {
	store    *Store
	name     string
	settings pool.Settings
	// ledger is the live ledger, which the allocator changes.
	ledger *pool.Ledger
}

// OpenLedger reads a pool's ledger, and makes the saves of its earlier writer fail.
func (s *Store) OpenLedger(_ context.Context, status state.PoolStatus) (node.LedgerStore, *pool.Ledger, error) {
	saved := cmp.Or(s.ledgers[status.Name], new(savedLedger))
	s.ledgers[status.Name] = saved
	var pages []pool.Page
	for slots := range slices.Chunk(slices.Clone(saved.slots), pool.PageSize) {
		pages = append(pages, pool.Page{Number: len(pages), Slots: slots})
	}
	ledger := pool.Load(saved.settings, pages, status)
	saved.writer = &ledgerStore{store: s, name: status.Name, settings: saved.settings, ledger: ledger}
	return saved.writer, ledger, nil
}

// MarkLedgerDamaged marks a ledger as one that has lost changes.
func (s *Store) MarkLedgerDamaged(_ context.Context, name string) error {
	if saved := s.ledgers[name]; saved != nil {
		saved.settings.Damaged, saved.writer = true, nil
	}
	return nil
}

// Ledger returns the ledger of a pool that the allocator has open, or nil.
func (c Contents) Ledger(name string) *pool.Ledger {
	if saved := c.ledgers[name]; saved != nil && saved.writer != nil {
		return saved.writer.ledger
	}
	return nil
}

// Slots returns the slots of a pool's ledger as they were last saved.
func (c Contents) Slots(name string) []pool.Slot {
	return cmp.Or(c.ledgers[name], new(savedLedger)).slots
}

func (l *ledgerStore) Settings() pool.Settings { return l.settings }

func (*ledgerStore) Status(ledger *pool.Ledger, now time.Time) state.PoolStatus {
	return ledger.Status(now)
}

func (l *ledgerStore) Save(_ context.Context, ledger *pool.Ledger) error {
	saved := l.store.ledgers[l.name]
	if saved == nil || saved.writer != l {
		return errors.New("another writer has opened the ledger")
	}
	for _, i := range ledger.TakeChanges() {
		saved.slots = append(saved.slots, make([]pool.Slot, max(i+1-len(saved.slots), 0))...)
		saved.slots[i] = ledger.Page(i / pool.PageSize).Slots[i%pool.PageSize]
	}
	saved.settings, l.settings = ledger.Settings(), ledger.Settings()
	return nil
}
