package store

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/model"
)

// An apply stores its blobs before the record that names them. PutBlob leaves
// none older than blobRenewal, and Expire takes none younger than blobGrace.
const (
	blobRenewal = time.Hour
	blobGrace   = 24 * time.Hour
)

var digestPattern = regexp.MustCompile(`[0-9a-f]{64}`)

// Expire removes the runs that ended over 30 days before now, with their
// figures, and then the blobs that nothing refers to.
func (s *Store) Expire(ctx context.Context, now time.Time) error {
	// Listed before the records are read, so that a blob stored in between is not seen.
	objects, err := s.objects.List(ctx)
	if err != nil && !errors.Is(err, jetstream.ErrNoObjectsFound) {
		return err
	}
	state, err := s.Read(ctx)
	if err != nil {
		return err
	}
	for id, run := range state.Runs {
		if state.expired(run, now) {
			if err := s.removeRun(ctx, id); err != nil {
				return err
			}
			delete(state.Runs, id)
		}
	}
	named, err := state.digests()
	if err != nil {
		return err
	}
	for _, o := range objects {
		kind, id, _ := strings.Cut(o.Name, "/")
		if unused := kind == "blob" && !named[id] || kind == "totals" && state.Runs[id] == nil; unused && now.Sub(o.ModTime) > blobGrace {
			if err := s.removeObject(ctx, o); err != nil {
				return err
			}
		}
	}
	return nil
}

// expired spares a run that has an order: without its record, the order would ask for it afresh.
func (st *State) expired(r *model.Run, now time.Time) bool {
	return r.EndedBefore(now.Add(-historyAge)) && !slices.ContainsFunc(st.Workspace.Orders, func(o model.Order) bool { return o.Run == r.ID })
}

// forgetExpired keeps the state of a watch that lasts for months from growing.
// It hears of no removal, so it goes by the time of the newest order.
func (st *State) forgetExpired() {
	if orders := st.Workspace.Orders; len(orders) > 0 {
		now := orders[len(orders)-1].CreatedAt
		maps.DeleteFunc(st.Runs, func(_ string, r *model.Run) bool { return st.expired(r, now) })
	}
}

// digests returns all that the records name. It searches the workspace's text,
// so that no field which holds one can be overlooked.
func (st *State) digests() (map[string]bool, error) {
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
	for _, t := range []tier{s.history, s.minutes, s.hours} {
		if err := t.Purge(ctx, jetstream.WithPurgeSubject(t.prefix+id)); err != nil {
			return err
		}
	}
	return s.forget(ctx, runKey+id)
}

// removeObject removes the very content that was listed, and leaves no marker.
// The library's Delete would also take one that has been put since.
func (s *Store) removeObject(ctx context.Context, o *jetstream.ObjectInfo) error {
	stream, err := s.js.Stream(ctx, "OBJ_"+o.Bucket)
	if err != nil {
		return err
	}
	meta := "$O." + o.Bucket + ".M." + base64.URLEncoding.EncodeToString([]byte(o.Name))
	msg, err := stream.GetLastMsgForSubject(ctx, meta)
	if err != nil {
		return err
	}
	var present jetstream.ObjectInfo
	if err := json.Unmarshal(msg.Data, &present); err != nil || present.NUID != o.NUID {
		return err
	}
	if err := stream.Purge(ctx, jetstream.WithPurgeSubject(meta), jetstream.WithPurgeSequence(msg.Sequence+1)); err != nil {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSubject("$O."+o.Bucket+".C."+o.NUID))
}
