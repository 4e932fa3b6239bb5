package agent

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/server/api"
	"github.com/simload/simload/internal/state"
)

const (
	freeLoopbackPort = "127.0.0.1:0"
	tokenFile        = "token"
	// linkTokenLength is in base32 characters, and gives 130 bits.
	linkTokenLength = 26
)

var errNotRecorded = errors.New("the store has not recorded the halt yet. " +
	"This agent has stopped sending and keeps trying; others stop once it is recorded, or when they lose the store too")

// apiServer is the agent's HTTP server, with its two tokens.
type apiServer struct {
	*api.Server
	// token allows everything. stableToken is set if it stays the same after a restart.
	token       string
	stableToken bool
	// acceptedLinkToken only allows watching and halting. It is nil until the workspace is known.
	acceptedLinkToken atomic.Pointer[string]
	// record tells commands where to find the server.
	record state.API
}

// listen opens the HTTP API's port. It is called before the store is served, so that the command which started the
// agent is told of a bad address or token. setting names where the address came from.
func listen(folder, address, setting string) (_ *apiServer, err error) {
	s := &apiServer{token: strings.TrimSpace(os.Getenv("SIMLOAD_TOKEN"))}
	s.stableToken = s.token != ""
	if s.token == "" {
		s.record.TokenFile = filepath.Join(folder, tokenFile)
		if s.token, err = loadOrCreateToken(s.record.TokenFile); err != nil {
			return nil, fmt.Errorf("keeping the token of the HTTP API: %w", err)
		}
	}
	if s.Server, err = api.Listen(cmp.Or(address, freeLoopbackPort)); err != nil {
		return nil, fmt.Errorf("serving the HTTP API: %w; set %s to a free host:port", err, setting)
	}
	s.record.URL = s.URL()
	return s, nil
}

func loadOrCreateToken(file string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	token := strings.TrimSpace(string(data))
	if token == "" {
		token = rand.Text()
		if err := os.WriteFile(file, []byte(token), 0o600); err != nil {
			return "", err
		}
	}
	return token, os.Chmod(file, 0o600)
}

// linkToken returns the token of the dashboard's link. It changes when the workspace's WatchToken does, and also when
// the server's token does if stableToken is set.
func (s *apiServer) linkToken(w *state.Workspace) string {
	if w.WatchToken == "" || !s.stableToken {
		return w.WatchToken
	}
	mac := hmac.New(sha256.New, []byte(s.token))
	mac.Write([]byte(w.WatchToken))
	return base32.StdEncoding.EncodeToString(mac.Sum(nil))[:linkTokenLength]
}

// setWorkspace makes the server accept the workspace's link token, and returns the dashboard's link.
func (s *apiServer) setWorkspace(w *state.Workspace) string {
	token := s.linkToken(w)
	s.acceptedLinkToken.Store(&token)
	return s.DashboardLink(token)
}

func (a *agent) serveAPI(keepAlive func() (func(), bool)) {
	a.api.Serve(api.Options{
		Store: a.store, Token: a.api.token, Halt: a.halt, KeepAlive: keepAlive, Ready: a.ready, Log: a.log,
		WatchToken: func() string { return *cmp.Or(a.api.acceptedLinkToken.Load(), new("")) },
	})
}

// ready says why the agent would take no load, or returns nil.
func (a *agent) ready() error {
	if reason := *cmp.Or(a.notReady.Load(), new(node.ReasonNotJoined)); reason != "" {
		return errors.New(reason)
	}
	if a.deadline.Overdue() >= 0 {
		return errors.New(node.ReasonNoHeartbeat)
	}
	return nil
}

// halt has the node halt the workspace. The node goes on trying if the store does not record that in time.
func (a *agent) halt(by, reason string) (api.HaltResponse, error) {
	recorded, confirmed := make(chan *state.Halt, 1), make(chan bool, 1)
	a.post(node.Halt{
		By: by, Reason: reason,
		Recorded: func(h *state.Halt) { recorded <- h }, Confirmed: func(ended bool) { confirmed <- ended },
	})
	var response api.HaltResponse
	select {
	case response.Halt = <-recorded:
	case <-time.After(node.HaltWait):
		return response, errNotRecorded
	}
	select {
	case response.Confirmed = <-confirmed:
	case <-time.After(node.HaltWait): // the node may have exited
	}
	return response, nil
}

// SetHaltLatch sets the halt latch for a command, and records who asked for it and why.
func SetHaltLatch(ctx context.Context, s *store.Store, by, reason string) (*state.Workspace, error) {
	return s.UpdateWorkspace(ctx, func(w *state.Workspace) error {
		node.SetHalt(w, time.Now(), by, reason)
		return nil
	})
}
