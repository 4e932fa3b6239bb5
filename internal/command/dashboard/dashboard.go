// Package dashboard serves the dashboard from a process that is no agent, and so sends no load: `simload dashboard`,
// and the process to which an embedded agent hands an open page when it exits. Both give their port to an agent that
// needs it, so that an open page follows a later apply.
package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net"
	"net/url"
	"sync"
	"time"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/command/halt"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/server/api"
	"github.com/simload/simload/internal/state"
)

const (
	// portInterval is how often the port is checked. It delays the start of an agent that needs the port.
	portInterval = 20 * time.Millisecond
	// tokenInterval is how often the link's token is read from the store.
	tokenInterval = time.Second
	// maxStay is the longest that a page is served after its agent has exited.
	maxStay = 30 * time.Minute
)

// server serves the dashboard at one address, whenever no other process of the data folder does.
type server struct {
	workspace *workspace.Workspace
	source    *source
	tokens    api.Tokens

	address, port string
	// api is nil while another process has the port.
	api *api.Server
}

func newServer(w *workspace.Workspace) *server {
	return &server{workspace: w, source: newSource(w.Override)}
}

// ports leaves the data folder's port alone if the command has named a shared store or a workspace on one, which may
// not be the folder's.
func (s *server) ports() api.Ports {
	if w := s.workspace; w.Backend.Shared() && (w.Override.Shared() || w.Override.Workspace != "") {
		return ""
	}
	return api.Ports(s.workspace.Folder)
}

// Run serves a workspace's dashboard until ctx ends. address is a host:port, or empty for the workspace's own. Run
// calls showLink with the link, and again whenever that changes.
func Run(ctx context.Context, w *workspace.Workspace, address string, showLink func(string)) error {
	s := newServer(w)
	defer s.source.close()
	records, err := w.Records(ctx)
	if err != nil {
		return err
	} else if !records.Workspace.EverApplied() {
		return w.NoStoreError()
	}
	if _, err := s.readTokens(ctx); err != nil {
		return err
	}
	link := ""
	if !w.Backend.Shared() {
		link = s.leavePortToAgent(address, records)
	}
	if link == "" {
		if link, err = s.listen(address); err != nil {
			return err
		}
	}
	defer s.ports().Offer(s.port)()
	showLink(link)

	shownToken := s.tokens.Link()
	s.serve(ctx, func() bool { return true }, func(bool, error) {
		// After an error the page says what is wrong, and the last token can still halt.
		if token := s.tokens.Link(); token != shownToken && token != "" {
			shownToken = token
			showLink(withToken(link, token))
		}
	})
	return nil
}

// leavePortToAgent returns the link of the embedded agent if that listens where this server would, and otherwise "".
func (s *server) leavePortToAgent(address string, records *state.Records) string {
	host, port, _ := s.ports().Preferred(address) // listen reports a bad address
	for _, a := range records.Agents {
		if link, err := url.Parse(a.API.Link); err == nil && a.API.Link != "" && link.Port() == port {
			s.address, s.port = net.JoinHostPort(host, port), port
			return a.API.Link
		}
	}
	return ""
}

func (s *server) listen(address string) (link string, err error) {
	listening, err := s.ports().Listen(address)
	if err != nil {
		return "", fmt.Errorf("serving the dashboard: %w; give -listen a free host:port", err)
	}
	s.address, s.port = listening.Address(), listening.Port()
	s.start(listening)
	return listening.DashboardLink(s.tokens.Link()), nil
}

func withToken(link, token string) string {
	parsed, _ := url.Parse(link) // a server made it
	parsed.RawQuery = url.Values{"token": {token}}.Encode()
	return parsed.String()
}

// Stay serves the page that was open when the embedded agent exited, at that agent's address.
// It returns once the page is closed, another process has taken the port, or maxStay has passed.
func Stay(ctx context.Context, w *workspace.Workspace, address string, from agent.PageHandover) (err error) {
	if keys, err := keyring.Parse(from.Keys); err == nil {
		w.Keys.Adopt(keys)
	}
	ctx, cancel := context.WithTimeout(ctx, maxStay)
	defer cancel()
	s := newServer(w)
	defer s.source.close()
	s.address = address
	if _, s.port, err = net.SplitHostPort(address); err != nil {
		return err
	}
	defer s.ports().Offer(s.port)()
	token, err := agent.TokenOfFolder(string(w.Folder))
	if err != nil {
		return err
	}
	s.tokens.Set(token.Text, from.LinkToken)
	began := time.Now()
	s.serve(ctx, func() bool {
		return s.api != nil && (time.Since(began) < agent.PageTimeout || s.api.ViewedWithin(agent.PageTimeout))
	}, func(isShared bool, err error) {
		// The data folder is gone, or the workspace has moved to a store for which this process lacks the environment.
		if isShared || err != nil {
			cancel()
		}
	})
	return nil
}

// serve keeps the port and the tokens up to date, until ctx ends or isNeeded returns false. It calls tokensRead with
// the results of each readTokens, on another goroutine, since a store that does not answer must not hold up the port.
func (s *server) serve(ctx context.Context, isNeeded func() bool, tokensRead func(isShared bool, err error)) {
	ctx, cancel := context.WithCancel(ctx)
	var reading sync.WaitGroup
	defer reading.Wait()
	defer cancel()
	defer s.stop()
	reading.Go(func() {
		repeat(ctx, tokenInterval, func() { tokensRead(s.readTokens(ctx)) })
	})
	repeat(ctx, portInterval, func() {
		s.updatePort()
		if !isNeeded() {
			cancel()
		}
	})
}

// repeat calls do at once, and then at intervals until ctx ends.
func repeat(ctx context.Context, interval time.Duration, do func()) {
	for ticks := time.Tick(interval); ctx.Err() == nil; {
		do()
		select {
		case <-ticks:
		case <-ctx.Done():
		}
	}
}

// updatePort closes the port if another process wants it, and opens it if it is free.
func (s *server) updatePort() {
	if s.ports().Wanted(s.port) {
		s.stop()
	} else if s.api == nil {
		if listening, err := api.Listen(s.address); err == nil {
			s.start(listening)
		}
	}
}

func (s *server) start(listening *api.Server) {
	s.api = listening
	go listening.Serve(api.Options{
		Source: s.source, Tokens: &s.tokens, Halt: s.halt, Log: log.New(s.workspace.Log, "", 0),
		// The process that an agent hands a page to has the workspace's own folder as its data folder.
		Workspace: cmp.Or(s.workspace.Backend.Workspace, s.workspace.Folder.Workspace()),
		KeepAlive: func() (func(), bool) { return func() {}, true },
		Ready:     func() error { return api.ErrNoAgent },
	})
}

func (s *server) stop() {
	if s.api != nil {
		s.api.Close()
		s.api = nil
	}
}

// readTokens makes the server accept the tokens that an agent with this process's environment would.
func (s *server) readTokens(ctx context.Context) (isShared bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, workspace.StoreTimeout)
	defer cancel()
	record, isShared, err := s.source.workspaceRecord(ctx)
	token := agent.TokenFromEnv()
	if err == nil && !isShared {
		token, err = agent.TokenOfFolder(string(s.workspace.Folder))
	}
	if err == nil {
		s.tokens.Set(token.Text, token.Link(record))
	}
	return isShared, err
}

// halt does what `simload halt` does, with a connection of its own, so that no read can delay it.
func (s *server) halt(by, reason string) (api.HaltResponse, error) {
	w, err := workspace.New(s.workspace.Override)
	if err != nil {
		return api.HaltResponse{}, err
	}
	halted, err := halt.RunFor(context.Background(), w, halt.Request{By: by, Reason: reason})
	if halted == nil || halted.Halt == nil && err != nil {
		return api.HaltResponse{}, err
	}
	return api.HaltResponse{Halt: halted.Halt, Confirmed: err == nil}, nil
}
