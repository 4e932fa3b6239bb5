package agent

import (
	"context"
	"errors"
	"time"

	"github.com/simload/simload/internal/cluster/membership"
	"github.com/simload/simload/internal/state"
)

var errNothingToStop = errors.New("nothing is left to stop")

// signOff tells a shared store that a member has stopped, for the given cause, and stores its last samples.
// An agent that is staying waits for the store, without which it could not join again either.
func (m *member) signOff(staying context.Context, cause error) {
	record := m.pulse.next()
	if now := time.Now().UTC(); now.Before(record.SendUntil) {
		record.SendUntil = now
	}
	graceful := errors.Is(cause, errIdle)
	record.Gone, record.Leaving, record.Clients, record.Ready = true, graceful, 0, nil

	sameWorkspace := graceful || m.awaitStore(staying, errors.Is(cause, state.ErrReplaced))
	write := func(what string, request func(context.Context) error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(staying), lastWords)
		defer cancel()
		if err := m.badger(ctx, lastWords, request); err != nil {
			m.log.Printf("agent %s could not %s: %v", m.id, what, err)
		}
	}
	if !graceful {
		m.courier.cutShort()
	}
	if sameWorkspace {
		write("store its last figures", func(ctx context.Context) error { return m.courier.deliver(ctx, m.pulse.gauges.hear) })
	}
	write("store its last heartbeat", func(ctx context.Context) error { return m.store.PutAgent(ctx, &record) })
	if !graceful {
		write("give up the lease", func(ctx context.Context) error { return m.store.ResignFor(ctx, m.id) })
	}
}

// awaitStore waits until the store answers, and deals with any rollback of it. dataLost tells that it is known to
// have lost data. It reports false if the store no longer has the workspace that the member followed.
func (m *member) awaitStore(staying context.Context, dataLost bool) (sameWorkspace bool) {
	for ; staying.Err() == nil; sleep(staying, rejoinPause) {
		wentBack, err := m.store.HeartbeatRolledBack(staying, m.id)
		if err != nil {
			continue
		}
		dataLost = dataLost || wentBack
		sameWorkspace, err = m.reopenStore(staying, dataLost)
		if err == nil || errors.Is(err, state.ErrNewerFormat) {
			return sameWorkspace
		}
	}
	return true
}

// reopenStore stops the load that a rollback has brought back, and distrusts the ledgers that it has set back.
func (m *member) reopenStore(ctx context.Context, dataLost bool) (sameWorkspace bool, err error) {
	if err := m.store.Reopen(ctx); err != nil || m.workspace == nil {
		return true, err
	}
	w, err := m.store.Workspace(ctx)
	if err != nil {
		return false, err
	}
	if !membership.RolledBack(w, m.workspace, dataLost) {
		return w.Lineage == m.workspace.Lineage, nil
	}
	_, err = m.store.UpdateWorkspace(ctx, func(w *state.Workspace) error {
		if !membership.StopAppliedBefore(w, m.confirmed) {
			return errNothingToStop
		}
		return nil
	})
	if err != nil && !errors.Is(err, errNothingToStop) {
		return true, err
	}
	for name := range m.workspace.Pools {
		if err := m.store.MarkLedgerDamaged(ctx, name); err != nil {
			return true, err
		}
	}
	return true, nil
}
