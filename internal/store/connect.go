package store

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/model"
)

// ErrNoWorkspace is what ConnectExisting fails with when nothing ever made the workspace.
var ErrNoWorkspace = errors.New("there is no such workspace")

// Connect opens a workspace on a NATS server or cluster, and creates it if it is
// missing. The connection comes back by itself for as long as the store is open.
func Connect(ctx context.Context, b model.Backend) (*Store, error) {
	return connectShared(ctx, b, true)
}

// ConnectExisting is Connect, but it creates nothing.
func ConnectExisting(ctx context.Context, b model.Backend) (*Store, error) {
	return connectShared(ctx, b, false)
}

// Shared reports whether the store is a NATS server of its own, and not the embedded one.
func (s *Store) Shared() bool { return s.shared }

func connectShared(ctx context.Context, b model.Backend, create bool) (*Store, error) {
	if b.Workspace == "" {
		b.Workspace = model.DefaultWorkspace
	}
	if err := model.CheckWorkspaceName(b.Workspace); err != nil {
		return nil, fmt.Errorf("%q cannot name a workspace: %w", b.Workspace, err)
	}
	if !b.Shared() {
		return nil, errors.New("the backend has no URL: give one such as nats://127.0.0.1:4222")
	}
	s, err := dial(b.Workspace, strings.Join(b.URLs, ","), sharedOptions(b)...)
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS at %s: %w", strings.Join(b.Addresses(), ","), explainDial(err))
	}
	s.shared = true
	if err := s.bind(ctx, create); err != nil {
		s.Close()
		return nil, fmt.Errorf("opening %s: %w", b, err)
	}
	return s, nil
}

func sharedOptions(b model.Backend) []nats.Option {
	options := []nats.Option{
		nats.Name("simload"), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(200 * time.Millisecond), nats.ReconnectJitter(100*time.Millisecond, 100*time.Millisecond),
		// A node that has frozen must be left well within the heartbeat.
		nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3),
		// What was written while there was no connection must not arrive long after its writer gave up.
		nats.ReconnectBufSize(-1),
	}
	if b.CredentialsFile != "" {
		options = append(options, nats.UserCredentials(b.CredentialsFile))
	}
	if b.ServerName != "" {
		options = append(options, nats.Secure(&tls.Config{ServerName: b.ServerName, MinVersion: tls.VersionTLS12}))
	}
	if b.CAFile != "" {
		options = append(options, nats.RootCAs(b.CAFile))
	}
	if b.CertFile != "" || b.KeyFile != "" {
		options = append(options, nats.ClientCert(b.CertFile, b.KeyFile))
	}
	return options
}
