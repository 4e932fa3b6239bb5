package agent

import (
	"cmp"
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

	"github.com/simload/simload/internal/server/api"
	"github.com/simload/simload/internal/state"
)

const (
	freeLoopbackPort = "127.0.0.1:0"
	tokenFile        = "token"
	// linkTokenLength gives 130 bits.
	linkTokenLength = 26
)

// api is the agent's HTTP server.
type served struct {
	*api.Server
	token string
	// lasting says that the token stays the same after a restart. One that a cluster's agent makes up does not.
	lasting bool
	// record tells commands where to find it.
	record state.API
	// watch is the workspace's token for watching and halting, as last heard.
	watch atomic.Pointer[string]
}

func (p *served) watchToken() string {
	if token := p.watch.Load(); token != nil {
		return *token
	}
	return ""
}

// linkToken returns the token of the dashboard's link. It changes with the workspace's and with the API's.
func (p *served) linkToken(w *state.Workspace) string {
	if w.WatchToken == "" || !p.lasting {
		return w.WatchToken
	}
	mac := hmac.New(sha256.New, []byte(p.token))
	mac.Write([]byte(w.WatchToken))
	return base32.StdEncoding.EncodeToString(mac.Sum(nil))[:linkTokenLength]
}

// share takes up the workspace's watch token, and puts its link in the heartbeat.
func (m *member) share(w *state.Workspace) {
	token := m.api.linkToken(w)
	m.api.watch.Store(&token)
	if link := m.api.DashboardLink(token); link != m.pulse.standing().API.Link {
		m.pulse.amend(func(a *state.Agent) { a.API.Link = link })
	}
}

// listen comes before the store is served, so that the command which started the
// agent hears of a bad address or token. setting names where the address came from.
func listen(folder, address, setting string) (_ *served, err error) {
	p := &served{token: strings.TrimSpace(os.Getenv("SIMLOAD_TOKEN"))}
	p.lasting = p.token != ""
	if p.token == "" {
		p.record.TokenFile = filepath.Join(folder, tokenFile)
		if p.token, err = keepToken(p.record.TokenFile); err != nil {
			return nil, fmt.Errorf("keeping the token of the HTTP API: %w", err)
		}
	}
	if p.Server, err = api.Listen(cmp.Or(address, freeLoopbackPort)); err != nil {
		return nil, fmt.Errorf("serving the HTTP API: %w; set %s to a free host:port", err, setting)
	}
	p.record.URL = p.URL()
	return p, nil
}

// keepToken returns the token in a file, which it draws if there is none.
func keepToken(file string) (string, error) {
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

func (p *process) serveAPI(stay func() (func(), bool), ready func() error) {
	p.api.Serve(api.Options{
		Store: p.store, Token: p.api.token, WatchToken: p.api.watchToken, Halt: p.haltAsked, KeepAlive: stay, Ready: ready, Log: p.log,
	})
}
