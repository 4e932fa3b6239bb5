package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// Compactor rolls seconds up into minutes and hours, and drops those that are
// no longer needed. A workspace has one at a time. It may be cut off at any
// point: the next takes up from the last spans that were stored.
type Compactor struct {
	store *Store
	runs  map[string]*runProgress
}

// runProgress is how far one run's seconds have been rolled up.
type runProgress struct {
	minutes, hours metrics.Rollup
	// lastInHour is the last sample that is in a stored hour.
	lastInHour uint64
	// minuteEnds are the ends of the minutes whose seconds are still kept.
	minuteEnds []minuteEnd
}

type minuteEnd struct {
	elapsed  time.Duration
	sequence uint64
}

// NewCompactor returns an archivist of the store's history.
func (s *Store) NewCompactor() *Compactor { return &Compactor{s, map[string]*runProgress{}} }

// Compact brings the minutes and hours up to date, and drops the seconds that are
// over an hour old at now.
func (a *Compactor) Compact(ctx context.Context, now time.Time) error {
	runs, err := a.store.seconds.runs(ctx)
	if err != nil {
		return err
	}
	maps.DeleteFunc(a.runs, func(id string, _ *runProgress) bool { return !runs[id] })
	var failures []error
	for id := range runs {
		if err := a.compactRun(ctx, now, id); err != nil {
			delete(a.runs, id) // it may be ahead of what was stored
			failures = append(failures, fmt.Errorf("rolling up run %s: %w", id, err))
		}
	}
	return errors.Join(failures...)
}

func (a *Compactor) compactRun(ctx context.Context, now time.Time, id string) error {
	// The record is read first: if it says that the run has ended, every sample is in.
	run, _, err := getRecord[state.Run](ctx, a.store, runKey+id)
	if run == nil {
		return cmp.Or(err, errors.New("it has no record"))
	}
	r, err := a.loadProgress(ctx, id)
	if err != nil {
		return err
	}
	err = a.store.eachSample(ctx, id, r.hours.After, func(n SequencedSample) error {
		return a.storeSpans(ctx, id, r, r.minutes.Add(n.Sequence, n.Sample), r.hours.Add(n.Sequence, n.Sample))
	})
	if err == nil && run.Phase.Ended() {
		err = a.storeSpans(ctx, id, r, r.minutes.Flush(), r.hours.Flush())
	}
	if err != nil {
		return err
	}
	return a.dropOldSeconds(ctx, now, run, r)
}

func (a *Compactor) loadProgress(ctx context.Context, id string) (*runProgress, error) {
	if r := a.runs[id]; r != nil {
		return r, nil
	}
	minute, noMinute := a.store.minutes.lastSpan(ctx, id)
	hour, noHour := a.store.hours.lastSpan(ctx, id)
	if err := errors.Join(noMinute, noHour); err != nil {
		return nil, err
	}
	r := &runProgress{minutes: metrics.Rollup{Width: time.Minute}, hours: metrics.Rollup{Width: time.Hour}}
	if hour != nil {
		r.lastInHour, r.hours.After, r.minutes.After = hour.Last, hour.Last, hour.Last
	}
	if minute != nil {
		r.minutes.After = max(r.minutes.After, minute.Last)
	}
	a.runs[id] = r
	return r, nil
}

// storeSpans stores the spans that have closed. The finer goes first, so that a
// stored hour vouches for its minutes, and a minute for its outlines.
func (a *Compactor) storeSpans(ctx context.Context, id string, r *runProgress, minute, hour *metrics.Span) error {
	if err := a.store.putChartPoints(ctx, id, minute); err != nil {
		return err
	}
	if err := a.store.putSpan(ctx, a.store.minutes, id, minute); err != nil {
		return err
	}
	if err := a.store.putSpan(ctx, a.store.hours, id, hour); err != nil {
		return err
	}
	if minute != nil {
		r.minuteEnds = append(r.minuteEnds, minuteEnd{minute.Elapsed, minute.Last})
	}
	if hour != nil {
		r.lastInHour = hour.Last
	}
	return nil
}

// dropOldSeconds drops a run's old seconds, as far as both its hours and its saved totals hold them.
func (a *Compactor) dropOldSeconds(ctx context.Context, now time.Time, run *state.Run, r *runProgress) error {
	old, through := now.Add(-secondsAge), uint64(0)
	for len(r.minuteEnds) > 0 && run.StartedAt.Add(r.minuteEnds[0].elapsed).Before(old) {
		through, r.minuteEnds = r.minuteEnds[0].sequence, r.minuteEnds[1:]
	}
	if run.EndedBefore(old) {
		through = r.lastInHour
	}
	if through == 0 {
		return nil
	}
	saved, err := a.store.SavedTotals(ctx, run.ID)
	if err != nil {
		return err
	}
	if through = min(through, r.lastInHour, saved.CompleteThrough()); through == 0 {
		return nil
	}
	return a.store.seconds.drop(ctx, run.ID, through)
}

// An apply stores its blobs before the record that names them. PutBlob leaves
// none older than blobRefreshAge, and Expire takes none younger than blobGracePeriod.
const (
	blobRefreshAge  = time.Hour
	blobGracePeriod = 24 * time.Hour
)

var digestPattern = regexp.MustCompile(`[0-9a-f]{64}`)

// Expire removes the runs that ended over 30 days before now, with their
// figures, and then the blobs and binaries that nothing refers to.
func (s *Store) Expire(ctx context.Context, now time.Time) error {
	// Listed before the records are read, so that a blob stored in between is not seen.
	objects, err := s.listObjects(ctx)
	if err != nil {
		return err
	}
	state, err := s.Read(ctx)
	if err != nil {
		return err
	}
	for id, run := range state.Runs {
		if state.Expired(run, now) {
			if err := s.removeRun(ctx, id); err != nil {
				return err
			}
			delete(state.Runs, id)
		}
	}
	named, err := referencedDigests(state)
	if err != nil {
		return err
	}
	if err := s.addReferencedBinaries(ctx, objects, named, now); err != nil {
		return err
	}
	for _, o := range objects {
		kind, id, _ := strings.Cut(o.Name, "/")
		unused := kind != "totals" && !named[id] || kind == "totals" && state.Runs[id] == nil
		if unused && kind+"/" != saltPrefix && now.Sub(o.ModTime) > blobGracePeriod {
			if err := s.removeObject(ctx, o); err != nil {
				return err
			}
		}
	}
	return nil
}

// referencedDigests returns all that the records name. It searches the workspace's text,
// so that no field which holds one can be overlooked.
func referencedDigests(st *state.Records) (map[string]bool, error) {
	text, err := json.Marshal(st.Workspace)
	named := map[string]bool{}
	for _, digest := range digestPattern.FindAll(text, -1) {
		named[string(digest)] = true
	}
	for _, run := range st.Runs {
		named[run.Config] = true
	}
	return named, err
}

// removeRun leaves the totals until the record is gone, so that no report shows a run without them.
func (s *Store) removeRun(ctx context.Context, id string) error {
	for _, t := range []tier{s.seconds, s.minutes, s.hours} {
		if err := s.marks.Forget(t.prefix+id+".", math.MaxUint64); err != nil {
			return err
		}
		if err := t.purge(ctx, t.prefix+id+".>", 0); err != nil {
			return err
		}
	}
	if err := s.marks.Forget(s.control.prefix+runKey+id, math.MaxUint64); err != nil {
		return err
	}
	return s.deleteKey(ctx, runKey+id)
}

// addReferencedBinaries adds to named the binaries of the configurations in it. It reads those only if a binary could go.
func (s *Store) addReferencedBinaries(ctx context.Context, objects []*object, named map[string]bool, now time.Time) error {
	if !slices.ContainsFunc(objects, func(o *object) bool {
		return strings.HasPrefix(o.Name, "binary/") && now.Sub(o.ModTime) > blobGracePeriod
	}) {
		return nil
	}
	for _, o := range objects {
		if digest, isBlob := strings.CutPrefix(o.Name, blobPrefix); isBlob && named[digest] {
			checksums, err := s.binariesOf(ctx, digest)
			if err != nil {
				return err
			}
			for _, checksum := range checksums {
				named[digestOf(checksum)] = true
			}
		}
	}
	return nil
}

// BinariesFor returns the checksums of the outside providers of every configuration that a workspace's record names.
func (s *Store) BinariesFor(ctx context.Context, w *state.Workspace) (all []string, err error) {
	named, err := referencedDigests(&state.Records{Workspace: w})
	if err != nil {
		return nil, err
	}
	for digest := range named {
		checksums, err := s.binariesOf(ctx, digest)
		if err != nil && !errors.Is(err, jetstream.ErrObjectNotFound) { // a dependency's digest is no blob's
			return nil, err
		}
		all = append(all, checksums...)
	}
	return all, nil
}

func (s *Store) binariesOf(ctx context.Context, digest string) ([]string, error) {
	public, err := s.publicSources(ctx, digest)
	return slices.Collect(maps.Values(public.Providers)), err
}
