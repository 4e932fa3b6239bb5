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

// CheckFreeSpace is not supported: the store has no limit.
func (*Store) CheckFreeSpace(context.Context) error { return errors.ErrUnsupported }

// AcceptCommands has nothing to do.
func (*Store) AcceptCommands(context.Context) error { return nil }

// CheckFolder is not supported, so an embedded agent never exits for being idle.
func (*Store) CheckFolder(time.Duration) (bool, error) { return false, errors.ErrUnsupported }

// CloseIfUnused never closes.
func (*Store) CloseIfUnused(context.Context, func(bool, *state.Records) bool) bool { return false }
