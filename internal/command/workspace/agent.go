package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/state"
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
				failure := fmt.Errorf("the agent could not start (%w): %s", err, lastLine(w.Folder.LogPath()))
				return nil, cmp.Or(w.checkListeners(ctx, w.apiListener()), failure)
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

// AwaitAgentExit waits briefly for an idle embedded agent to exit, so that the command leaves no process behind.
func (w *Workspace) AwaitAgentExit() {
	deadline := time.Now().Add(agentExitTimeout)
	for !w.Backend.Shared() && store.AgentPID(w.Folder) != 0 && time.Now().Before(deadline) {
		time.Sleep(pollInterval)
	}
}

// livenessInterval is how often a Watch checks that a shared store and its agents are alive.
const livenessInterval = 250 * time.Millisecond

// ErrNoAgent ends a wait for something that only an agent can do.
var ErrNoAgent = errors.New("no agent is running")

// Watch keeps a copy of the store's records up to date. For a shared store it also detects
// what no update announces: that the store has stopped answering, or that all agents have expired.
type Watch struct {
	Records *state.Records
	// AgentTimeout is how long to keep waiting without an agent, once every run has ended.
	AgentTimeout time.Duration

	store   *store.Store
	backend state.Backend
	notice  func(string)
	updates <-chan state.Update
	// ticks is nil for the embedded store, whose watch fails when its agent exits.
	ticks <-chan time.Time

	// clockOffset is the store's clock minus this machine's.
	clockOffset time.Duration
	// syncedAt is when Records were last known to be complete, on this machine's clock.
	syncedAt time.Time
	// silence is the time since syncedAt, counted in ticks so that a suspended command does not report an outage.
	silence     time.Duration
	unreachable bool
	// noAgentSince is when the last agent was found gone, and cleanedUpAt when finishOrphanedRuns last ran.
	noAgentSince, cleanedUpAt time.Time
}

// Watch starts to watch a store, until ctx ends. notice receives messages for the user about outages.
func (w *Workspace) Watch(ctx context.Context, s *store.Store, notice func(string)) (_ *Watch, err error) {
	watch := &Watch{store: s, backend: w.Backend, notice: notice, AgentTimeout: state.LostAfter}
	if s.Shared() {
		now, err := StoreTime(ctx, s)
		if err != nil {
			return nil, err
		}
		watch.syncedAt = time.Now()
		watch.clockOffset = now.Sub(watch.syncedAt)
		watch.ticks = time.Tick(livenessInterval)
	}
	watch.Records, watch.updates, err = s.Watch(ctx)
	return watch, err
}

// Await watches a store until done returns true. Once the watch has started, it returns records even with an error.
func (w *Workspace) Await(ctx context.Context, s *store.Store, done func(*state.Records) bool) (*state.Records, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watch, err := w.Watch(ctx, s, func(string) {})
	if err != nil {
		return nil, err
	}
	for err == nil && !done(watch.Records) {
		_, err = watch.Next(ctx, nil)
	}
	return watch.Records, err
}

// Next blocks until Records may have changed, or returns a signal that arrives first. An error ends the watch.
func (w *Watch) Next(ctx context.Context, signals <-chan os.Signal) (os.Signal, error) {
	select {
	case u := <-w.updates:
		if u.Current.After(w.syncedAt) {
			w.syncedAt, w.silence = u.Current, 0
		}
		return nil, w.Records.Apply(u)
	case <-w.ticks:
		return nil, w.checkStore(ctx)
	case sig := <-signals:
		return sig, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// checkStore reports an outage of the store and its end. While the store answers, it goes on to check the agents.
func (w *Watch) checkStore(ctx context.Context) error {
	w.silence += livenessInterval
	timeout := w.Records.Workspace.Timeout(state.SharedStore)
	wasUnreachable := w.unreachable
	w.unreachable = w.silence > timeout
	rejection := w.store.ConnectionRejection()
	switch {
	case w.unreachable && rejection != nil:
		return fmt.Errorf("%s has rejected this command's connection: %w. Agents will drain the runs that it was following",
			w.backend, rejection)
	case w.silence > timeout+ElectionTimeout:
		return fmt.Errorf("%s has not answered for %s. Agents that cannot reach it have stopped by themselves; "+
			"any that can will drain the runs that this command was following. See `simload status` once it is back",
			w.backend, value.FormatDuration(w.silence.Round(time.Second)))
	case w.unreachable && !wasUnreachable:
		w.notice("The store does not answer; waiting for it. Agents that cannot reach it have stopped sending.")
	case wasUnreachable && !w.unreachable:
		w.notice("The store answers again.")
	}
	if w.unreachable {
		return nil
	}
	return w.checkAgents(ctx)
}

// checkAgents drops expired agents. If none is left, it ends their runs and eventually returns ErrNoAgent.
func (w *Watch) checkAgents(ctx context.Context) error {
	stored, now := w.Records, w.syncedAt.Add(w.clockOffset)
	dropExpired(stored, now)
	if len(stored.Agents) > 0 {
		w.noAgentSince = time.Time{}
		return nil
	}
	if w.noAgentSince.IsZero() {
		w.noAgentSince = time.Now()
		if w.AgentTimeout > 0 && !hadAgents(stored) {
			w.notice(fmt.Sprintf("No agent is running; waiting up to %s for one. Start it with `simload agent %s`.",
				value.FormatDuration(state.LostAfter), BackendFlags(w.backend)))
		}
	}
	if time.Since(w.cleanedUpAt) < time.Second || awaitsFirstAgent(stored, now) {
		return nil
	}
	if !w.cleanedUpAt.IsZero() && stored.RunsEnded() && time.Since(w.noAgentSince) > w.AgentTimeout {
		return ErrNoAgent
	}
	// After any other error a later tick tries again, and checkStore ends the wait if the store stays down.
	if err := finishOrphanedRuns(ctx, w.store, stored); errors.Is(err, state.ErrFull) {
		return fmt.Errorf("the agents have stopped, and that cannot be recorded: %w", err)
	}
	w.cleanedUpAt = time.Now()
	return nil
}

// dropExpired removes the agents that have expired. now is a time on the store's clock at which stored was complete.
func dropExpired(stored *state.Records, now time.Time) {
	maps.DeleteFunc(stored.Agents, func(_ string, a *state.Agent) bool { return a.Expired(now.Sub(a.Seen)) })
}

// awaitsFirstAgent reports whether a run was requested so recently that an agent may still pick it up.
func awaitsFirstAgent(stored *state.Records, now time.Time) bool {
	return slices.ContainsFunc(stored.Workspace.Specs, func(spec state.RunSpec) bool {
		return spec.Stop == nil && stored.Runs[spec.Run] == nil && now.Sub(spec.CreatedAt) < state.LostAfter
	})
}

// finishOrphanedRuns records the end of the runs of a workspace without agents. It does so at once if a run has lost
// its agents or everything was asked to stop. Otherwise it leaves time for a first agent to join.
func finishOrphanedRuns(ctx context.Context, s *store.Store, stored *state.Records) error {
	ctx, cancel := context.WithTimeout(ctx, ElectionTimeout+StoreTimeout)
	defer cancel()
	if wantsAgent(stored) && !hadAgents(stored) {
		return agent.Settle(ctx, s, state.LostAfter)
	}
	return agent.Settle(ctx, s, 0)
}

// hadAgents reports whether a run that has not ended was assigned to an agent.
func hadAgents(stored *state.Records) bool {
	return slices.ContainsFunc(stored.Workspace.Specs, func(spec state.RunSpec) bool {
		run := stored.Run(&spec)
		return len(run.Assignments) > 0 && !run.Phase.Ended()
	})
}

// wantsAgent reports whether the workspace has a schedule, a run or an open pool that nobody has asked to stop.
func wantsAgent(stored *state.Records) bool {
	w := stored.Workspace
	if len(w.Schedules) > 0 {
		return true
	}
	if !stored.RunsEnded() {
		return slices.ContainsFunc(w.Specs, func(spec state.RunSpec) bool {
			return spec.Stop == nil && !stored.Run(&spec).Phase.Ended()
		})
	}
	isOpen := func(spec state.PoolSpec) bool { return !spec.Closed() }
	return !w.Halted() && slices.ContainsFunc(slices.Collect(maps.Values(w.Pools)), isOpen)
}
