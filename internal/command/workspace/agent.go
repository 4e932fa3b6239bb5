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

// reachAgent connects to the workspace's agent, which it starts if there is none.
// For a shared store, whose agents others start, it creates the workspace instead.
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
			exited = nil // it gave way to another, which may be leaving
		}
	}
	return nil, fmt.Errorf("the agent did not start within %s; see %s", agentStartTimeout, w.Folder.LogPath())
}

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

// agentDied tells a lost connection that is for good, as the embedded agent's is, from one that will be made again.
func AgentDied(s *store.Store) bool { return !s.Shared() && s.Disconnected() }

// blameAgent names the cause of an error that came of the agent's death.
func (w *Workspace) ExplainAgentDeath(s *store.Store, err error) error {
	if !AgentDied(s) {
		return err
	}
	return fmt.Errorf("the agent died, and its load with it (%w); see %s, and run the command again", err, w.Folder.LogPath())
}

func lastLine(file string) string {
	data, _ := os.ReadFile(file)
	text := strings.TrimSpace(string(data))
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// awaitAgentExit gives an agent with nothing to do a moment to leave, so that a
// command which ended the last run leaves nothing behind.
func (w *Workspace) AwaitAgentExit() {
	for deadline := time.Now().Add(agentExitTimeout); !w.Backend.Shared() && store.AgentPID(w.Folder) != 0 && time.Now().Before(deadline); {
		time.Sleep(pollInterval)
	}
}
