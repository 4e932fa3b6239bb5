//go:build unix

package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/natstest"
)

func connect(t *testing.T, b state.Backend) *Store {
	t.Helper()
	s, err := Connect(t.Context(), b)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func wantConnectError(t *testing.T, b state.Backend, want string) {
	t.Helper()
	s, err := Connect(t.Context(), b)
	if err == nil {
		s.Close()
	}
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
		t.Errorf("got %v, want %q and no password", err, want)
	}
}

func TestConnectNamesWhatIsWrong(t *testing.T) {
	onBothVersions(t, func(t *testing.T, start starter) {
		wantConnectError(t, start(t, natstest.Options{NoJetStream: true}).Backend("w"), "JetStream is turned off")
		wantConnectError(t, start(t, natstest.Options{MaxStore: "100MB"}).Backend("w"), "too little storage")

		locked := start(t, natstest.Options{User: "ada", Password: "sesame"})
		at := func(user string) state.Backend {
			return state.Backend{URLs: []string{"nats://" + user + locked.Nodes[0].Address}}
		}
		wantConnectError(t, at(""), "refused the credentials")
		wantConnectError(t, at("ada:sesame2@"), "refused the credentials")
		wantConnectError(t, at("ada:sesame%zz@"), "not a URL")
		for _, name := range []string{"a.b", "a b", "*", ">", "../a", strings.Repeat("a", 65)} {
			wantConnectError(t, locked.Backend(name), "cannot name a workspace")
		}
		b := locked.Backend("w")
		b.CredentialsFile = filepath.Join(t.TempDir(), "missing.creds")
		wantConnectError(t, b, "missing.creds")

		s := connect(t, locked.Backend("w"))
		newer := fmt.Appendf(nil, `{"format_version":%d}`, state.StoreFormatVersion+1)
		_, err := s.js.Publish(t.Context(), s.layout.WorkspaceSubject, newer)
		must(t, err)
		wantConnectError(t, locked.Backend("w"), "upgrade simload")
		locked.Kill()
		wantConnectError(t, locked.Backend("w"), "no NATS server answers there")
	})
}

func TestConnectChecksTheServersCertificate(t *testing.T) {
	t.Parallel()
	b := natstest.Single(t, natstest.Options{TLS: true}).Backend("w")
	connect(t, b)
	b.ServerName = "nats.test"
	connect(t, b)
	b.ServerName = "other.test"
	wantConnectError(t, b, "not trusted")
	b.ServerName, b.CAFile = "", ""
	wantConnectError(t, b, "not trusted")
	b.CAFile = filepath.Join(t.TempDir(), "empty.pem")
	must(t, os.WriteFile(b.CAFile, nil, 0o600))
	wantConnectError(t, b, "empty.pem")
}

func testManyCreateAWorkspaceAtOnce(t *testing.T, servers *natstest.Servers, b state.Backend) {
	for range 2 {
		if _, err := ConnectExisting(t.Context(), b); !errors.Is(err, ErrNoWorkspace) {
			t.Fatalf("got %v, want no workspace", err)
		}
	}
	const writers = 7
	done := make(chan error)
	for range writers {
		go func() {
			s, err := Connect(t.Context(), b)
			if err == nil {
				_, err = s.UpdateWorkspace(t.Context(), incrementSerial)
				s.Close()
			}
			done <- err
		}()
	}
	for range writers {
		if err := <-done; err != nil {
			t.Error(err)
		}
	}
	s, err := ConnectExisting(t.Context(), b)
	must(t, err)
	defer s.Close()
	if got := serial(t, s); got != writers {
		t.Errorf("got serial %d after %d changes", got, writers)
	}
	for _, st := range s.allStreams() {
		if config := st.CachedInfo().Config; config.Replicas != len(servers.Nodes) {
			t.Errorf("%s has %d replicas on %d nodes", config.Name, config.Replicas, len(servers.Nodes))
		}
	}
	before := time.Now()
	if now, err := s.Now(t.Context()); err != nil || now.Before(before) || now.After(time.Now()) {
		t.Errorf("at %v the store's clock gave %v, %v", before, now, err)
	}
}
