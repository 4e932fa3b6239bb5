package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/simload/simload/internal/metrics/exemplar"
)

// A run's new exemplars are in its samples. The Compactor adds them to a log, which it keeps as one entry of the hours
// tier. That tier drops its oldest entries when it is full, so exemplars never take space that load needs. The checks
// of a pool give no samples, so their new exemplars are entries of the minutes tier.

const (
	checksKeyPrefix = "checks-"
	// checksMaxAge is how far a pool's log reaches back from its newest exemplar.
	checksMaxAge = 24 * time.Hour
)

// logKey is the run id under which the hours tier holds the log of a run, or of a checksKey.
func logKey(key string) string { return "exemplars-" + key }

func checksKey(pool string) string { return checksKeyPrefix + keyHash(pool) }

// Exemplars returns what is kept of a run's attempts. What no key opens is left in Private.Sealed.
func (s *Store) Exemplars(ctx context.Context, run string) (*exemplar.Log, error) {
	log, err := s.savedLog(ctx, run)
	if err != nil {
		return nil, fmt.Errorf("reading the samples of run %s: %w", run, err)
	}
	err = s.eachSample(ctx, run, log.Sequence, func(sample SequencedSample) error {
		log.Add(sample.Sequence, sample.Exemplars)
		return nil
	})
	if err != nil {
		return nil, err
	}
	log.Thin()
	return log, s.openPrivate(ctx, log.Exemplars)
}

// PutCheckExemplars stores exemplars of a pool's checks and fixes.
func (s *Store) PutCheckExemplars(ctx context.Context, pool string, exemplars []exemplar.Exemplar) error {
	entry := exemplar.Log{Exemplars: s.sealPrivate(ctx, exemplars)}
	entry.Thin()
	data, err := entry.MarshalBinary()
	if err != nil {
		return err
	}
	return s.minutes.put(ctx, checksKey(pool), checksKeyPrefix, newID(), data)
}

// CheckExemplars is like Exemplars, for a pool's checks and fixes. Their Ended is the time since the Unix epoch.
func (s *Store) CheckExemplars(ctx context.Context, pool string) (*exemplar.Log, error) {
	log, _, err := s.checksLog(ctx, checksKey(pool))
	if err != nil {
		return nil, fmt.Errorf("reading the samples of pool.%s: %w", pool, err)
	}
	return log, s.openPrivate(ctx, log.Exemplars)
}

// checksLog returns a pool's saved log with the later entries added, and whether there were any.
func (s *Store) checksLog(ctx context.Context, key string) (log *exemplar.Log, changed bool, err error) {
	if log, err = s.savedLog(ctx, key); err != nil {
		return nil, false, err
	}
	for saved := log.Sequence; ; {
		var entry exemplar.Log
		sequence, err := readNext(ctx, s.minutes, key, log.Sequence, &entry)
		if sequence == 0 || err != nil {
			log.KeepLast(checksMaxAge)
			log.Thin()
			return log, log.Sequence > saved, err
		}
		for i := range entry.Exemplars {
			entry.Exemplars[i].Ended = time.Duration(entry.Exemplars[i].SentAt) + entry.Exemplars[i].Service
		}
		log.Add(sequence, entry.Exemplars)
	}
}

// savedLog returns an empty log if none was saved.
func (s *Store) savedLog(ctx context.Context, key string) (*exemplar.Log, error) {
	log := new(exemplar.Log)
	last, err := s.hours.latest(ctx, s.hours.entryFilter(logKey(key)))
	if last != nil {
		_, err = readNext(ctx, s.hours, logKey(key), last.Sequence-1, log)
	}
	return log, err
}

// saveLog stores a log, and then drops its earlier version.
func (s *Store) saveLog(ctx context.Context, key string, log *exemplar.Log) error {
	earlier, err := s.hours.latest(ctx, s.hours.entryFilter(logKey(key)))
	if err != nil {
		return err
	}
	log.Thin()
	data, err := log.MarshalBinary()
	if err != nil {
		return err
	}
	if err := s.hours.put(ctx, logKey(key), compactorWriter, newID(), data); err != nil || earlier == nil {
		return err
	}
	return s.hours.drop(ctx, logKey(key), earlier.Sequence)
}

// compactChecks adds the new exemplars of every pool to its log.
func (s *Store) compactChecks(ctx context.Context) error {
	keys, err := s.minutes.runs(ctx)
	for key := range keys {
		if strings.HasPrefix(key, checksKeyPrefix) {
			err = errors.Join(err, s.compactChecksOf(ctx, key))
		}
	}
	return err
}

func (s *Store) compactChecksOf(ctx context.Context, key string) error {
	log, changed, err := s.checksLog(ctx, key)
	if err == nil && changed {
		err = s.saveLog(ctx, key, log)
	}
	if err != nil {
		return err
	}
	return s.minutes.drop(ctx, key, log.Sequence)
}
