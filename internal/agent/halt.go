package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/server/api"
	"github.com/simload/simload/internal/state"
)

const (
	// longestReason is in characters. Every order holds a copy, in a record of limited size.
	longestReason = 500

	// brakeAfter is how long a halt may take before the agent stops sending without the store's word.
	brakeAfter = 500 * time.Millisecond
	// latchPatience bounds one attempt, since a write that met an election is never answered.
	latchPatience = 5 * time.Second
	// haltAnswer is how long a request waits for the latch, and then for the runs to end.
	haltAnswer = 3 * time.Second
)

var errNotRecorded = errors.New("the store has not recorded the halt yet. This agent has stopped sending and keeps trying; " +
	"others stop once it is recorded, or when they lose the store too")

// Latch sets the halt latch, and records who asked for it and why.
func Latch(ctx context.Context, s *store.Store, by, reason string) (*state.Workspace, error) {
	asked, summary := &state.Halt{By: by, Reason: fmt.Sprintf("%.*s", longestReason, reason)}, "halted"
	if reason != "" {
		summary += ": " + asked.Reason
	}
	return s.UpdateWorkspace(ctx, func(ws *state.Workspace) error {
		asked.At, ws.LastHalt = time.Now().UTC(), asked
		ws.Latch(state.Stop{Reason: summary, At: asked.At, Halt: true, Request: asked, Early: true})
		return nil
	})
}

// haltAsked carries out a halt that came over HTTP. The work outlasts the request.
func (p *process) haltAsked(by, reason string) (api.HaltResponse, error) {
	recorded, confirmed := make(chan *state.Halt, 1), make(chan bool, 1)
	go func() {
		defer p.brakeLater()()
		if latched := p.latchAtLast(by, reason); latched != nil {
			recorded <- latched.LastHalt
			confirmed <- p.awaitEnd(latched)
		}
	}()
	select {
	case halt := <-recorded:
		return api.HaltResponse{Halt: halt, Confirmed: <-confirmed}, nil
	case <-time.After(haltAnswer):
		return api.HaltResponse{}, errNotRecorded
	}
}

// haltRelayed carries out a halt for a command that is too old to write it.
func (p *process) haltRelayed(by, reason string) (confirmed bool, err error) {
	halted, err := p.haltAsked(by, reason)
	return halted.Confirmed, err
}

// brakeLater withholds the permit to send, from brakeAfter until release is called.
func (p *process) brakeLater() (release func()) {
	brake := func(by int32) {
		p.brakes.Add(by)
		if pulse := p.beating.Load(); pulse != nil {
			pulse.heedBrakes()
		}
	}
	timer := time.AfterFunc(brakeAfter, func() { brake(1) })
	return func() {
		if !timer.Stop() {
			brake(-1)
		}
	}
}

// latchAtLast gives up, and returns nil, only if the store is gone for good.
func (p *process) latchAtLast(by, reason string) *state.Workspace {
	for said := false; p.store.Shared() || !p.store.Disconnected(); said = true {
		ctx, cancel := context.WithTimeout(context.Background(), latchPatience)
		latched, err := Latch(ctx, p.store, by, reason)
		if cancel(); err == nil {
			return latched
		}
		if !said {
			p.log.Printf("the halt by %s is not recorded yet: %v", by, err)
		}
		time.Sleep(retryPause)
	}
	return nil
}

// awaitEnd reports whether the runs that a halt found have ended in time.
func (p *process) awaitEnd(latched *state.Workspace) bool {
	ctx, cancel := context.WithTimeout(context.Background(), haltAnswer)
	defer cancel()
	stored, updates, err := p.store.WatchWithoutHeartbeats(ctx)
	for err == nil && slices.ContainsFunc(latched.Specs, func(o state.RunSpec) bool { return !stored.Run(&o).Phase.Ended() }) {
		select {
		case u := <-updates:
			err = stored.Apply(u)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err == nil
}
