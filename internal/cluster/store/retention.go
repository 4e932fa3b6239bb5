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
	"github.com/simload/simload/internal/metrics/exemplar"
	"github.com/simload/simload/internal/state"
)

const (
	// sampleMaxAge is how long samples are kept, provided that both the saved totals and a stored hour include them.
	sampleMaxAge = time.Hour
	// compactorWriter is the writer's name for spans (sums by minute or hour). It keeps the spelling of stored format 1.
	compactorWriter = "archivist"

	// An apply stores its sources (blobs) before the record that refers to them. So that Expire does not delete them in
	// between, it keeps objects younger than blobGracePeriod, and putIfAbsent refreshes any older than blobRefreshAge.
	blobGracePeriod = 24 * time.Hour
	blobRefreshAge  = time.Hour
)

// Compactor rolls samples up into minutes and hours, and drops the samples that are no longer needed. Only one may run
// in a workspace. It may be interrupted at any point: the next one resumes from the last stored spans.
type Compactor struct {
	store *Store
	runs  map[string]*rollupProgress
}

// rollupProgress is how far one run's samples have been rolled up.
type rollupProgress struct {
	minutes, hours metrics.Rollup
	lastInHour     uint64      // the sequence number of the last sample in a stored hour
	minuteEnds     []minuteEnd // of the stored minutes whose samples have not been dropped yet
	exemplars      *exemplar.Log
	lastInSavedLog uint64
}

type minuteEnd struct {
	elapsed  time.Duration
	sequence uint64
}

// NewCompactor returns a Compactor for the store's history.
func (s *Store) NewCompactor() *Compactor { return &Compactor{s, map[string]*rollupProgress{}} }

// Compact brings the minutes and hours up to date, and drops the samples that are over an hour old at now.
func (c *Compactor) Compact(ctx context.Context, now time.Time) error {
	runs, err := c.store.seconds.runs(ctx)
	if err != nil {
		return err
	}
	maps.DeleteFunc(c.runs, func(id string, _ *rollupProgress) bool { return !runs[id] })
	failures := []error{c.store.compactChecks(ctx)}
	for id := range runs {
		if err := c.compactRun(ctx, now, id); err != nil {
			delete(c.runs, id) // it may be ahead of what was stored
			failures = append(failures, fmt.Errorf("rolling up run %s: %w", id, err))
		}
	}
	return errors.Join(failures...)
}

func (c *Compactor) compactRun(ctx context.Context, now time.Time, id string) error {
	// The record is read first: if it says that the run has ended, all of its samples have been stored.
	run, _, err := getRecord[state.Run](ctx, c.store, runKeyPrefix+id)
	if run == nil {
		return cmp.Or(err, errors.New("it has no record"))
	}
	rollup, err := c.loadProgress(ctx, id)
	if err != nil {
		return err
	}
	after := min(rollup.hours.After, rollup.exemplars.Sequence)
	err = c.store.eachSample(ctx, id, after, func(sample SequencedSample) error {
		rollup.exemplars.Add(sample.Sequence, sample.Exemplars)
		return c.storeSpans(ctx, id, rollup, rollup.minutes.Add(sample.Sequence, sample.Sample),
			rollup.hours.Add(sample.Sequence, sample.Sample))
	})
	if err == nil && run.Phase.Ended() {
		err = c.storeSpans(ctx, id, rollup, rollup.minutes.Flush(), rollup.hours.Flush())
	}
	if err != nil {
		return err
	}
	if rollup.exemplars.Sequence > rollup.lastInSavedLog && len(rollup.exemplars.Exemplars) > 0 {
		err = c.store.saveLog(ctx, id, rollup.exemplars)
		rollup.lastInSavedLog = rollup.exemplars.Sequence // Compact discards rollup after an error
	}
	// Dropping frees space, so it does not wait for a log that cannot be saved.
	return errors.Join(err, c.dropOldSamples(ctx, now, run, rollup))
}

func (c *Compactor) loadProgress(ctx context.Context, id string) (*rollupProgress, error) {
	if rollup := c.runs[id]; rollup != nil {
		return rollup, nil
	}
	minute, minuteErr := c.store.minutes.lastSpan(ctx, id)
	hour, hourErr := c.store.hours.lastSpan(ctx, id)
	log, logErr := c.store.savedLog(ctx, id)
	if err := errors.Join(minuteErr, hourErr, logErr); err != nil {
		return nil, err
	}
	rollup := &rollupProgress{minutes: metrics.Rollup{Width: time.Minute}, hours: metrics.Rollup{Width: time.Hour}}
	rollup.exemplars, rollup.lastInSavedLog = log, log.Sequence
	if hour != nil {
		rollup.lastInHour, rollup.hours.After, rollup.minutes.After = hour.Last, hour.Last, hour.Last
	}
	if minute != nil {
		rollup.minutes.After = max(rollup.minutes.After, minute.Last)
	}
	c.runs[id] = rollup
	return rollup, nil
}

// storeSpans stores the spans that are not nil. It writes fine before coarse, so that a stored hour has its minutes.
func (c *Compactor) storeSpans(ctx context.Context, id string, rollup *rollupProgress,
	minute, hour *metrics.Span) error {
	if minute != nil {
		if err := c.store.putChartPoints(ctx, id, minute); err != nil {
			return err
		}
		if err := c.store.minutes.putSpan(ctx, id, minute); err != nil {
			return err
		}
		rollup.minuteEnds = append(rollup.minuteEnds, minuteEnd{minute.Elapsed, minute.Last})
	}
	if hour == nil {
		return nil
	}
	rollup.lastInHour = hour.Last // Compact discards r after an error
	return c.store.hours.putSpan(ctx, id, hour)
}

// dropOldSamples drops a run's old samples, provided that both its stored hours and its saved totals include them.
func (c *Compactor) dropOldSamples(ctx context.Context, now time.Time, run *state.Run, rollup *rollupProgress) error {
	cutoff, through := now.Add(-sampleMaxAge), uint64(0)
	for len(rollup.minuteEnds) > 0 && run.StartedAt.Add(rollup.minuteEnds[0].elapsed).Before(cutoff) {
		through, rollup.minuteEnds = rollup.minuteEnds[0].sequence, rollup.minuteEnds[1:]
	}
	if run.EndedBefore(cutoff) {
		through = rollup.lastInHour
	}
	if through == 0 {
		return nil
	}
	saved, err := c.store.SavedTotals(ctx, run.ID)
	if err != nil {
		return err
	}
	through = min(through, rollup.lastInHour, saved.CompleteThrough())
	if through == 0 {
		return nil
	}
	return c.store.seconds.drop(ctx, run.ID, through)
}

var digestPattern = regexp.MustCompile(`[0-9a-f]{64}`)

// Expire deletes the runs that ended over 30 days before now, with their metrics, and then unreferenced objects.
func (s *Store) Expire(ctx context.Context, now time.Time) error {
	// Objects are listed before the records are read, so that one stored in between is not taken to be unreferenced.
	objects, err := s.listObjects(ctx)
	if err != nil {
		return err
	}
	records, err := s.Read(ctx)
	if err != nil {
		return err
	}
	for id, run := range records.Runs {
		if records.Expired(run, now) {
			if err := s.removeRun(ctx, id); err != nil {
				return err
			}
			delete(records.Runs, id)
		}
	}
	referenced, err := referencedDigests(records)
	if err != nil {
		return err
	}
	objects = slices.DeleteFunc(objects, func(o *object) bool { return strings.HasPrefix(o.Name, saltPrefix) })
	isOld := func(o *object) bool { return now.Sub(o.ModTime) > blobGracePeriod }
	// Finding the referenced binaries means reading configurations, so it is only done if a binary could be deleted.
	if slices.ContainsFunc(objects, func(o *object) bool { return strings.HasPrefix(o.Name, binaryPrefix) && isOld(o) }) {
		checksums, err := s.binariesOf(ctx, referenced)
		if err != nil {
			return err
		}
		for _, checksum := range checksums {
			referenced[digestOf(checksum)] = true
		}
	}
	for _, o := range objects {
		_, id, _ := strings.Cut(o.Name, "/")
		used := referenced[id]
		if strings.HasPrefix(o.Name, totalsPrefix) {
			used = records.Runs[id] != nil
		}
		if !used && isOld(o) {
			if err := s.removeObject(ctx, o); err != nil {
				return err
			}
		}
	}
	return nil
}

// referencedDigests returns the digests in the records. It searches the workspace's JSON, so that it misses no field.
func referencedDigests(records *state.Records) (map[string]bool, error) {
	text, err := json.Marshal(records.Workspace)
	referenced := map[string]bool{}
	for _, digest := range digestPattern.FindAll(text, -1) {
		referenced[string(digest)] = true
	}
	for _, run := range records.Runs {
		referenced[run.Config] = true
	}
	return referenced, err
}

// removeRun deletes a run's history and record. Its totals are deleted later, so that no report finds them missing.
func (s *Store) removeRun(ctx context.Context, id string) error {
	for _, t := range []tier{s.seconds, s.minutes, s.hours} {
		if err := s.marks.Forget(t.prefix+id+".", math.MaxUint64); err != nil {
			return err
		}
		if err := t.purge(ctx, t.prefix+id+".>", 0); err != nil {
			return err
		}
	}
	if err := s.marks.Forget(s.control.prefix+runKeyPrefix+id, math.MaxUint64); err != nil {
		return err
	}
	return s.deleteKey(ctx, runKeyPrefix+id)
}

// BinariesFor returns the checksums of the outside providers in every configuration that a workspace refers to.
func (s *Store) BinariesFor(ctx context.Context, w *state.Workspace) ([]string, error) {
	referenced, err := referencedDigests(&state.Records{Workspace: w})
	if err != nil {
		return nil, err
	}
	return s.binariesOf(ctx, referenced)
}

// binariesOf returns the provider checksums in the given sources. It skips digests of other things, such as settings.
func (s *Store) binariesOf(ctx context.Context, digests map[string]bool) (checksums []string, err error) {
	for digest := range digests {
		public, err := s.publicSources(ctx, digest)
		if ignore(err, jetstream.ErrObjectNotFound) != nil {
			return nil, err
		}
		checksums = slices.AppendSeq(checksums, maps.Values(public.Providers))
	}
	return checksums, nil
}
