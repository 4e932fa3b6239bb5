package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
)

const (
	// maxStepsWithoutThinking ends a session that would go on for ever: without its think
	// times, a loop is load. maxSteps bounds the memory of any other.
	maxStepsWithoutThinking = 1000
	maxSteps                = 100_000

	maxRecentErrors = 5
)

// ClientResult is how one client of a pass ended.
type ClientResult struct {
	// State is by slot, as its last session left it, before on_stop.
	State []value.Value
	// Steps are those that it entered. One of a behavior that it called is "behavior.step".
	Steps []string
	// ForcedSteps holds the forced steps that came to their branches.
	ForcedSteps map[*program.Step]bool
	// Failure is why it could not start, or why its session failed.
	Failure string
	// TimedOut is set if the test's timeout ended its session.
	TimedOut bool
	// RecentErrors are its last few failed attempts, masked.
	RecentErrors []string
	// Connected is set once an attempt may have reached its target.
	Connected bool
}

// role directs one client of a pass, and keeps its record.
type role struct {
	*program.Role
	ClientResult
	client *client
	// secrets are those of its item.
	secrets []string
}

// isActive reports whether the client has a session, or may yet begin one.
func (r *role) isActive() bool { return r.client.phase <= inSession }

func (r *role) skipsThinking() bool { return r != nil && !r.KeepsThinkTimes }

// recordRoleEvent hears each event of a role's client.
func (e *Engine) recordRoleEvent(r *role, event Event) {
	c := r.client
	switch {
	case event.Kind == Entered && c.phase == inSession:
		e.noteStep(r, event.Name)
	case event.Kind == Acted && event.Error != "":
		r.RecentErrors = append(r.RecentErrors[max(len(r.RecentErrors)+1-maxRecentErrors, 0):], "action."+event.Name+": "+event.Error)
	case event.Kind == FailedToStart:
		r.Failure = "on_start: " + event.Error
		e.drainPopulation(c.population)
	case event.Kind == Finished:
		if r.State = slices.Clone(c.state); event.Error != "" {
			r.Failure = event.Error
		}
		if r.Failure != "" || !r.Repeats {
			e.drainPopulation(c.population)
		}
	}
}

func (e *Engine) noteStep(r *role, name string) {
	r.Steps = append(r.Steps, strings.TrimPrefix(name, r.Mix[0].Behavior.Name+"."))
	if len(r.Steps) == maxSteps || len(r.Steps) == maxStepsWithoutThinking && !r.KeepsThinkTimes {
		r.Failure = fmt.Sprintf("it had not ended after %d steps", len(r.Steps))
		e.drainPopulation(r.client.population)
	}
}

// overrideExit has the last word on where a role's client goes from a step.
func (r *role) overrideExit(t *task, exit program.Exit) program.Exit {
	if forced, ok := r.ForcedExits[t.step]; ok && exit.Index != program.ExitFailure && exit.Index != program.ExitUncaught {
		exit, r.ForcedSteps[t.step] = forced, true
	}
	if c := t.client; t == &c.main && c.phase == inSession && c.departure != nil {
		t.callers, exit.To = t.callers[:0], nil // it has been told to end
	}
	return exit
}

// interruptIfIdle takes a client that has been told to end out of a wait or a think time. One
// that is in the middle of its step's actions has its grace, and so have the polls that are out.
func (e *Engine) interruptIfIdle(r *role) {
	c := r.client
	if c.departure == nil || c.phase != inSession {
		return
	}
	if r.State = slices.Clone(c.state); c.main.invocations == nil {
		e.interruptSession(c)
		e.stopClient(c)
	}
}
