package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/state"
)

// damageReason is the reason that a recovery gives for halting a workspace or stopping a run.
const damageReason = "the store was damaged"

// recovery makes a store's records safe to use after some were lost. Wherever a record may be outdated, it chooses the
// state that sends the least load. Each step is idempotent, so it can be repeated after an interruption.
type recovery struct {
	store      *Store
	damage     *datadir.Damage
	lostWrites *datadir.LostWrites
	records    *state.Records
	endedRuns  map[string]bool // ids of the runs that this recovery has ended
}

// recoverRecords runs a recovery for the lost writes in d.Pending.
func (s *Store) recoverRecords(ctx context.Context, d *datadir.Damage) error {
	r := &recovery{store: s, damage: d, lostWrites: d.Pending, records: state.NewRecords(), endedRuns: map[string]bool{}}
	steps := []func(context.Context) error{
		r.readRecords, r.haltWorkspace, r.dropBrokenObjects, r.endRuns, r.dropLostSpecs, r.checkMetrics,
	}
	// Opening a ledger makes the writes of a running agent's allocator fail, and that allocator checks its ledgers itself.
	if s.OwnsServer() {
		steps = append(steps, r.checkLedgers)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return fmt.Errorf("recovering from damage: %w", err)
		}
	}
	d.FinishRecovery()
	return nil
}

// Repair checks all of a store's records, objects and ledgers, and recovers from any damage. It saves backups in the
// folder, and adds what it finds to d, which may be nil.
func (s *Store) Repair(ctx context.Context, f datadir.Folder, d *datadir.Damage) (*datadir.Damage, error) {
	d = f.BeginRecovery(d)
	return d, s.recoverRecords(ctx, d)
}

// readRecords reads the control records. One that cannot be decoded counts as lost.
func (r *recovery) readRecords(ctx context.Context) error {
	control := r.store.control
	var unreadable []*message
	err := control.each(ctx, control.prefix+">", func(m *message) error {
		err := r.records.Apply(r.store.decodeUpdate(m))
		if err != nil && !errors.Is(err, state.ErrNewerFormat) {
			unreadable = append(unreadable, m)
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, m := range unreadable {
		if err := r.lostWrites.BackUp(url.QueryEscape(m.Subject), m.Data); err != nil {
			return err
		}
		r.damage.AddProblem("the record " + m.Subject + " cannot be decoded")
		r.lostWrites.Subjects = datadir.AppendUnique(r.lostWrites.Subjects, m.Subject)
		// A run whose record is missing would start again, so endRuns replaces its record instead.
		if strings.HasPrefix(m.Subject, control.prefix+runKeyPrefix) {
			continue
		}
		_, _, err := control.compareAndSwap(ctx, nats.NewMsg(m.Subject), m.Sequence)
		if ignore(err, errConflict) != nil {
			return err
		}
	}
	return nil
}

func (r *recovery) workspaceLost() bool { return r.lostWrites.Affects(r.store.layout.WorkspaceSubject) }

// haltWorkspace halts the workspace if its record may be outdated, since a halt or a destroy may have been lost.
func (r *recovery) haltWorkspace(ctx context.Context) (err error) {
	if !r.workspaceLost() {
		return nil
	}
	r.records.Workspace, err = r.store.UpdateWorkspace(ctx, func(w *state.Workspace) error {
		w.LastHalt = &state.Halt{By: "simload", At: time.Now().UTC(), Reason: damageReason}
		w.Latch(state.Stop{Reason: damageReason, At: w.LastHalt.At, Halt: true, Early: true})
		// A saved plan is valid for one lineage (workspace id) and serial (change count), and the serial may have gone back.
		w.Lineage = uuid.NewString()
		// Without the HTTP API's token, halt and destroy would assume that nothing was ever applied.
		w.WatchToken = cmp.Or(w.WatchToken, rand.Text())
		return nil
	})
	r.damage.Blocking = true
	r.damage.AddLoss("The latest applies, destroys or halts may be lost. " +
		"The workspace was halted, until the next apply or destroy.")
	return err
}

// dropBrokenObjects deletes the objects (stored files) with incomplete content, so that they are uploaded again.
func (r *recovery) dropBrokenObjects(ctx context.Context) error {
	objects, err := r.store.listObjects(ctx)
	if err != nil {
		return err
	}
	for _, o := range objects {
		_, err := r.store.readObject(ctx, o.Name)
		if errors.Is(err, jetstream.ErrDigestMismatch) {
			err = r.dropObject(ctx, o)
		}
		if ignore(err, jetstream.ErrObjectNotFound) != nil {
			return err
		}
	}
	return nil
}

func (r *recovery) dropObject(ctx context.Context, o *object) error {
	var remains bytes.Buffer
	_ = r.store.copyObject(ctx, &remains, o) // it fails at the end, on the digest
	if err := r.lostWrites.BackUp(url.QueryEscape(o.Name), remains.Bytes()); err != nil {
		return err
	}
	r.damage.AddProblem("the object " + o.Name + " does not match its checksum")
	return r.store.removeObject(ctx, o)
}

// endRuns ends the runs whose records may be outdated, so that none is resumed or shown as passed.
func (r *recovery) endRuns(ctx context.Context) error {
	prefix := r.store.control.prefix + runKeyPrefix
	runs, hasSpec := maps.Clone(r.records.Runs), map[string]bool{}
	for _, spec := range r.records.Workspace.Specs {
		runs[spec.Run] = r.records.Run(&spec)
		hasSpec[spec.Run] = true
	}
	for _, subject := range r.lostWrites.Subjects {
		// A placeholder for a lost record keeps an earlier run from being taken for the latest.
		if id, isRun := strings.CutPrefix(subject, prefix); isRun && runs[id] == nil {
			runs[id] = &state.Run{ID: id, Simulation: "unknown", CreatedAt: createdAt(id)}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(runs)) {
		orphaned := !hasSpec[id] && r.workspaceLost()
		if run := runs[id]; !run.Phase.Ended() && (orphaned || r.lostWrites.Affects(prefix+id)) {
			if err := r.endRun(ctx, run); err != nil {
				return err
			}
		}
	}
	return nil
}

// createdAt estimates when a run was created, as the end of the second in its id.
func createdAt(id string) time.Time {
	const layout = "20060102-150405"
	at, err := time.Parse(layout, id[:min(len(id), len(layout))])
	if err != nil {
		return time.Now()
	}
	return at.Add(time.Second - 1)
}

func (r *recovery) endRun(ctx context.Context, run *state.Run) error {
	run.Phase, run.Result, run.Reason = state.Lost, state.ResultStopped, damageReason
	run.Stop = &state.Stop{Reason: damageReason, Early: true}
	for name, level := range run.Populations {
		run.Populations[name] = state.Level{Desired: level.Desired}
	}
	if totals, err := r.store.Totals(ctx, run.ID); err == nil {
		sum := totals.Metrics.Total()
		run.Elapsed = max(run.Elapsed, totals.Elapsed)
		run.Live.Count, run.Live.Failed = max(run.Live.Count, sum.Count()), max(run.Live.Failed, sum.Failed)
	}
	r.endedRuns[run.ID] = true
	r.damage.AddLoss("How run %s ended is not known. It counts as stopped.", run.ID)
	return r.putRun(ctx, run)
}

func (r *recovery) putRun(ctx context.Context, run *state.Run) error {
	r.records.Runs[run.ID] = run
	return overwriteRecord(ctx, r.store, runKeyPrefix+run.ID, run)
}

// overwriteRecord stores a record directly, without the leader's check that its term is still current.
func overwriteRecord[R record](ctx context.Context, s *Store, key string, r *R) error {
	m, err := encodeRecord(s, key, r)
	if err != nil {
		return err
	}
	return s.control.appendOnce(ctx, m, newID(), nil)
}

// dropLostSpecs removes the specs whose stored sources (blobs) are lost. Otherwise not even a destroy could be planned.
func (r *recovery) dropLostSpecs(ctx context.Context) error {
	missing, err := r.missingBlobs(ctx)
	if err != nil || len(missing) == 0 {
		return err
	}
	for _, spec := range r.records.Workspace.Specs {
		run := r.records.Run(&spec)
		if r.store.OwnsServer() && !run.Phase.Ended() && (missing[spec.Config] || missing[spec.Applied]) {
			if err := r.endRun(ctx, run); err != nil {
				return err
			}
		}
	}
	r.damage.AddProblem("a configuration that was applied is missing")
	r.records.Workspace, err = r.store.UpdateWorkspace(ctx, func(w *state.Workspace) error {
		w.Serial++
		r.dropSpecs(w, missing)
		return nil
	})
	return err
}

// missingBlobs returns the digests that the workspace refers to and the store lacks.
func (r *recovery) missingBlobs(ctx context.Context) (map[string]bool, error) {
	var digests []string
	w := r.records.Workspace
	for _, spec := range w.Specs {
		digests = append(digests, spec.Config, spec.Applied)
	}
	for _, s := range w.Schedules {
		digests = append(digests, s.Spec.Config, s.Spec.Applied)
	}
	for _, p := range w.Pools {
		digests = append(digests, p.Config, p.Applied)
	}
	for _, d := range w.Dependencies {
		digests = append(digests, d.Config)
	}
	missing := map[string]bool{}
	for _, digest := range digests {
		_, err := r.store.findObject(ctx, blobPrefix+digest)
		if errors.Is(err, jetstream.ErrObjectNotFound) {
			missing[digest] = true
		} else if err != nil {
			return nil, err
		}
	}
	return missing, nil
}

func (r *recovery) dropSpecs(w *state.Workspace, missing map[string]bool) {
	const lostFormat = "What was applied as %s is lost. The next apply creates it again."
	var kept []state.RunSpec
	for _, spec := range w.Specs {
		switch {
		case !missing[spec.Config] && !missing[spec.Applied]:
			kept = append(kept, spec)
		case r.records.Run(&spec).Phase.Ended():
			r.damage.AddLoss(lostFormat, "simulation."+spec.Simulation)
		default:
			spec.RequestStop(state.Stop{Reason: damageReason, Early: true})
			kept = append(kept, spec)
			r.damage.AddLoss("What was applied as simulation.%s is lost, so its run is draining. "+
				"Repair again once it has ended.", spec.Simulation)
		}
	}
	w.Specs = kept
	for name, s := range w.Schedules {
		if missing[s.Spec.Config] || missing[s.Spec.Applied] {
			delete(w.Schedules, name)
			r.damage.AddLoss(lostFormat, "the schedule of simulation."+name)
		}
	}
	for name, p := range w.Pools {
		if missing[p.Config] || missing[p.Applied] {
			delete(w.Pools, name)
			r.damage.AddLoss("What was applied as pool.%s is lost. "+
				"The next apply opens it again, with the ledger that it had.", name)
		}
	}
	for name, d := range w.Dependencies {
		if missing[d.Config] {
			delete(w.Dependencies, name)
			r.damage.AddLoss(lostFormat, "dependency."+name)
		}
	}
}
