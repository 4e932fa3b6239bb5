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
	"time"

	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/server/api"
	"github.com/simload/simload/internal/state"
)

const (
	tokenVariable = "SIMLOAD_TOKEN"
	tokenFile     = "token"
	// linkTokenLength is in base32 characters, and gives 130 bits.
	linkTokenLength = 26
)

var errNotRecorded = errors.New("the store has not recorded the halt yet. " +
	"This agent has stopped sending and keeps trying; others stop once it is recorded, or when they lose the store too")

// APIToken is the token that allows everything in the HTTP API.
type APIToken struct {
	Text string
	// File is where it is kept, unless it came from the environment.
	File string
	// Stable is set if it stays the same after a restart.
	Stable bool
}

// TokenFromEnv returns the token in SIMLOAD_TOKEN. Its Text is empty if there is none.
func TokenFromEnv() APIToken {
	text := strings.TrimSpace(os.Getenv(tokenVariable))
	return APIToken{Text: text, Stable: text != ""}
}

// TokenOfFolder returns the token in SIMLOAD_TOKEN, or else the one that a folder keeps, which it may have to draw.
func TokenOfFolder(folder string) (token APIToken, err error) {
	token = TokenFromEnv()
	if token.Text != "" {
		return token, nil
	}
	token = APIToken{File: filepath.Join(folder, tokenFile), Stable: true}
	if token.Text, err = loadOrCreateToken(token.File); err != nil {
		return token, fmt.Errorf("keeping the token of the HTTP API: %w", err)
	}
	return token, nil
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

// Link returns the token of the dashboard's link. It changes when the workspace's WatchToken does, and also when t does
// if that is stable.
func (t APIToken) Link(w *state.Workspace) string {
	if w.WatchToken == "" || !t.Stable {
		return w.WatchToken
	}
	mac := hmac.New(sha256.New, []byte(t.Text))
	mac.Write([]byte(w.WatchToken))
	return base32.StdEncoding.EncodeToString(mac.Sum(nil))[:linkTokenLength]
}

// apiServer is the agent's HTTP server, with its tokens.
type apiServer struct {
	*api.Server
	token  APIToken
	tokens api.Tokens
}

// listen opens the HTTP API's port. It is called before the store is served, so that the command which started the
// agent is told of a bad address or token. setting names where the address came from.
func listen(folder string, bind func(string) (*api.Server, error), address, setting string) (_ *apiServer, err error) {
	s := new(apiServer)
	if s.token, err = TokenOfFolder(folder); err != nil {
		return nil, err
	}
	s.tokens.Set(s.token.Text, "")
	if s.Server, err = bind(cmp.Or(address, api.FreeLoopbackPort)); err != nil {
		return nil, fmt.Errorf("serving the HTTP API: %w; set %s to a free host:port", err, setting)
	}
	return s, nil
}

// record tells commands where to find the server.
func (s *apiServer) record() state.API { return state.API{URL: s.URL(), TokenFile: s.token.File} }

// setWorkspace makes the server accept the workspace's link token, and returns the dashboard's link.
func (s *apiServer) setWorkspace(w *state.Workspace) string {
	link := s.token.Link(w)
	s.tokens.Set(s.token.Text, link)
	return s.DashboardLink(link)
}

// acceptCurrentLink must precede serveAPI, or a page that is already open would be refused until the node has read the
// workspace. After an error that is all that happens.
func (a *agent) acceptCurrentLink(ctx context.Context) {
	if w, err := a.store.Workspace(ctx); err == nil {
		a.api.setWorkspace(w)
	}
}

func (a *agent) serveAPI(keepAlive func() (func(), bool)) {
	a.api.Serve(api.Options{
		Store: a.store, Source: api.OpenSource(a.store), Tokens: &a.api.tokens,
		Halt: a.halt, KeepAlive: keepAlive, Ready: a.ready, Log: a.log, Workspace: a.workspace,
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
