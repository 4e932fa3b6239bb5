package agent

import (
	"context"
	"errors"
	"time"

	"github.com/simload/simload/internal/membership"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/store"
)

var errNothingToStop = errors.New("nothing is left to stop")

// signOff tells a shared store that a member has stopped, for the given cause, and stores its last samples.
// An agent that is staying waits for the store, without which it could not join again either.
func (m *member) signOff(staying context.Context, cause error) {
	record := m.pulse.next()
	if now := time.Now().UTC(); now.Before(record.SendUntil) {
		record.SendUntil = now
	}
	graceful, replaced := errors.Is(cause, errIdle), errors.Is(cause, store.ErrReplaced)
	record.Gone, record.Leaving, record.Clients, record.Ready = true, graceful, 0, nil

	sameWorkspace := true
	for !graceful && staying.Err() == nil {
		var err error
		sameWorkspace, err = m.stopRolledBack(staying, replaced)
		if err == nil || errors.Is(err, model.ErrNewerFormat) {
			break
		}
		sleep(staying, rejoinPause)
	}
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

// stopRolledBack reopens the store, and stops what a rollback has brought back to it. replaced tells that the
// store is known to have lost data. It reports whether the store still has the workspace that the member followed.
func (m *member) stopRolledBack(ctx context.Context, replaced bool) (same bool, err error) {
	if err := m.store.Reopen(ctx); err != nil {
		return false, err
	}
	if m.workspace == nil {
		return true, nil
	}
	_, err = m.store.Change(ctx, func(w *model.Workspace) error {
		same = w.Lineage == m.workspace.Lineage
		if !membership.StopRolledBack(w, m.workspace, m.confirmed, replaced) {
			return errNothingToStop
		}
		return nil
	})
	if errors.Is(err, errNothingToStop) {
		err = nil
	}
	return same, err
}
