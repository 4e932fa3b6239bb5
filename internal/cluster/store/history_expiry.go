package store

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/state"
)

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
