package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/state"
)

// ErrNoWorkspace is what ConnectExisting fails with when nothing ever made the workspace.
var ErrNoWorkspace = errors.New("there is no such workspace")

// Connect opens a workspace on a NATS server or cluster, and creates it if it is
// missing. The connection comes back by itself for as long as the store is open.
func Connect(ctx context.Context, b state.Backend) (*Store, error) {
	return connectShared(ctx, b, true)
}

// ConnectExisting is Connect, but it creates nothing.
func ConnectExisting(ctx context.Context, b state.Backend) (*Store, error) {
	return connectShared(ctx, b, false)
}

// Shared reports whether the store is a NATS server of its own, and not the embedded one.
func (s *Store) Shared() bool { return s.shared }

func connectShared(ctx context.Context, b state.Backend, create bool) (*Store, error) {
	if b.Workspace == "" {
		b.Workspace = state.DefaultWorkspace
	}
	if err := state.CheckWorkspaceName(b.Workspace); err != nil {
		return nil, fmt.Errorf("%q cannot name a workspace: %w", b.Workspace, err)
	}
	if !b.Shared() {
		return nil, errors.New("the backend has no URL: give one such as nats://127.0.0.1:4222")
	}
	s, err := dialShared(b)
	if err != nil {
		return nil, err
	}
	err = s.bind(ctx, create)
	if err == nil && create {
		err = s.checkPayload()
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("opening %s: %w", b, err)
	}
	return s, nil
}

func dialShared(b state.Backend) (*Store, error) {
	s, err := dial(b.Workspace, strings.Join(b.URLs, ","), sharedOptions(b)...)
	if errors.Is(err, nats.ErrNoServers) && len(b.URLs) > 1 {
		err = cmp.Or(firstRefusal(b), err)
	}
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS at %s: %w", strings.Join(b.Addresses(), ","), explainDial(b, err))
	}
	s.shared, s.backend = true, b
	return s, nil
}

// firstRefusal tries each server alone. The library reports only the last one
// that it tried, so a server that is down can hide why the others refused.
func firstRefusal(b state.Backend) error {
	for _, url := range b.URLs {
		conn, err := nats.Connect(url, append(sharedOptions(b), nats.Timeout(quickTry))...)
		if err == nil {
			conn.Close()
		} else if isRefusedConnection(err) {
			return err
		}
	}
	return nil
}

func sharedOptions(b state.Backend) []nats.Option {
	options := []nats.Option{
		nats.Name("simload"), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(200 * time.Millisecond), nats.ReconnectJitter(100*time.Millisecond, 100*time.Millisecond),
		// A node that has frozen must be left well within the heartbeat.
		nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3),
		// What was written while there was no connection must not arrive long after its writer gave up.
		nats.ReconnectBufSize(-1),
	}
	return append(options, credentialOptions(b)...)
}
