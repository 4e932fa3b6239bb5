package workspace

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/simload/simload/internal/cluster/store"
)

// AgentCommand is the hidden command that runs the agent of a data folder.
const AgentCommand = "serve-agent"

const (
	// agentStartTimeout is generous, since an agent may have a long history to check after a crash.
	agentStartTimeout = 2 * time.Minute
	agentExitTimeout  = time.Second
	pollInterval      = 3 * time.Millisecond
)

// EnsureAgent connects to the embedded agent, and starts it if it is not running.
// For a shared store, whose agents the user starts, it creates the workspace instead.
func (w *Workspace) EnsureAgent(ctx context.Context) (*store.Store, error) {
	if w.Backend.Shared() {
		s, err := store.Connect(ctx, w.Backend)
		return s, w.explainConnect(err)
	}
	if err := w.Folder.Create(); err != nil {
		return nil, err
	}
	var exited <-chan error
	for deadline := time.Now().Add(agentStartTimeout); time.Now().Before(deadline); {
		s, err := store.DialAgent(ctx, w.Folder, StoreTimeout)
		if err == nil {
			return s, nil
		}
		if exited == nil {
			if exited, err = w.startAgent(); err != nil {
				return nil, fmt.Errorf("starting the agent: %w", err)
			}
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pollInterval):
		case err := <-exited:
			if err != nil {
				return nil, fmt.Errorf("the agent could not start (%w): %s", err, lastLine(w.Folder.LogPath()))
			}
			exited = nil // it found another agent running, which may be about to exit
		}
	}
	return nil, fmt.Errorf("the agent did not start within %s; see %s", agentStartTimeout, w.Folder.LogPath())
}

// startAgent starts the embedded agent as a detached process. The channel receives the result of its exit.
func (w *Workspace) startAgent() (exited <-chan error, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	log, err := os.OpenFile(w.Folder.LogPath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(self, AgentCommand, string(w.Folder))
	cmd.Env = append(os.Environ(), w.Keys.Environ()...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, detached()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	return done, nil
}

// AgentDied reports whether the connection to the embedded agent is lost. It is never reconnected.
func AgentDied(s *store.Store) bool { return !s.Shared() && s.Disconnected() }

// ExplainAgentDeath adds the cause to err if the embedded agent has died.
func (w *Workspace) ExplainAgentDeath(s *store.Store, err error) error {
	if !AgentDied(s) {
		return err
	}
	return fmt.Errorf("the agent died, and its load with it (%w); see %s, and run the command again", err,
		w.Folder.LogPath())
}

func lastLine(file string) string {
	data, _ := os.ReadFile(file)
	text := strings.TrimSpace(string(data))
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// AwaitAgentExit waits briefly for an idle embedded agent to exit, so that a
// command which ended the last run leaves no process behind.
func (w *Workspace) AwaitAgentExit() {
	deadline := time.Now().Add(agentExitTimeout)
	for !w.Backend.Shared() && store.AgentPID(w.Folder) != 0 && time.Now().Before(deadline) {
		time.Sleep(pollInterval)
	}
}
