package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/simload/simload/internal/cluster/membership"
	"github.com/simload/simload/internal/load/runner"
	"github.com/simload/simload/internal/state"
)

const (
	// longestBeat is when a write is given up for another: one that met an election is never answered.
	longestBeat = 2 * time.Second
	clockEvery  = 10 * time.Second

	unreadableKept = 16
)

var errLapsed = errors.New("the agent had no heartbeat")

// pulse keeps the heartbeat. It has a goroutine to itself and waits for nothing
// but the store, so that a saturated engine cannot make it late.
type pulse struct {
	*agent
	permit  runner.Deadline
	changed chan struct{}
	gauges  gauges

	mu        sync.Mutex
	heartbeat *membership.Heartbeat
	// record is the next heartbeat. Its slices and maps are replaced, never changed.
	record state.Agent
	// clients are by run.
	clients map[string]int
	// joined is set by the first heartbeat that is stored.
	joined bool
}

func (a *agent) newPulse() *pulse {
	timeout := a.timeout()
	p := &pulse{
		agent: a, changed: make(chan struct{}, 1), clients: map[string]int{},
		heartbeat: membership.NewHeartbeat(a.since, timeout, a.store.Shared()),
		record: state.Agent{
			ID: a.id, Since: a.since.UTC(), PID: os.Getpid(), Platform: Platform, Descriptors: Descriptors(),
			API: a.api.record,
		},
	}
	p.record.Proxies.Process = a.proxies.id
	p.record.Host, _ = os.Hostname() // a heartbeat is worth sending without
	a.beating.Store(p)
	p.heedBrakes()
	return p
}

func (p *pulse) heedBrakes() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.grant()
}

// grant gives the runner what the heartbeat allows, unless a halt is overdue. The caller holds mu.
func (p *pulse) grant() {
	if p.brakes.Load() > 0 {
		p.permit.Set(time.Now())
	} else {
		p.permit.Set(p.heartbeat.Until())
	}
}

// run returns an error when the incarnation is over.
func (p *pulse) run(ctx context.Context) error {
	for failing := false; ; {
		began, record := time.Now(), p.next()
		if p.ended() {
			return fmt.Errorf("halted, because %w for %s", errLapsed, (p.permit.Overdue() + record.Timeout).Round(time.Second))
		}
		err := p.beat(ctx, began, &record)
		if errors.Is(err, state.ErrReplaced) && !p.lapsed() {
			return err
		}
		if err != nil && !failing && ctx.Err() == nil {
			p.log.Printf("heartbeat: %v", err)
		}
		pause := membership.BeatEvery(record.Timeout)
		if failing = err != nil; failing {
			pause = retryPause
		}
		select {
		case <-ctx.Done():
			return nil
		case <-p.changed:
		case <-time.After(pause - time.Since(began)):
		}
	}
}

func (p *pulse) next() state.Agent {
	p.mu.Lock()
	record := p.record
	record.SendUntil = p.heartbeat.Until().UTC()
	if p.heartbeat.Lapsed(time.Now()) {
		record.Ready = nil // a run that started now would be ended with those from before the lapse
	}
	for _, n := range p.clients {
		record.Clients += n
	}
	p.mu.Unlock()
	record.Timeout = p.timeout()
	p.gauges.read(&record)
	return record
}

func (p *pulse) beat(ctx context.Context, began time.Time, record *state.Agent) error {
	p.reckon(func(now time.Time) { p.heartbeat.Declare(now, record.Timeout) })
	patience := record.Timeout
	if p.store.Shared() {
		patience = min(patience/2, longestBeat)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := p.store.PutAgent(ctx, record); err != nil {
		return err
	}
	p.reckon(func(now time.Time) {
		p.heartbeat.Stored(now, began)
		p.joined = true
	})
	return nil
}

// reckon gives the heartbeat's rules some news, and the runner their verdict.
func (p *pulse) reckon(hear func(now time.Time)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.heartbeat.Until()
	hear(time.Now())
	if !p.heartbeat.Until().Equal(before) {
		p.grant()
	}
}

func (p *pulse) ended() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.heartbeat.Ended(time.Now())
}

func (p *pulse) lapsed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.heartbeat.Lapsed(time.Now())
}

// current says that, at t, the member had the store's current workspace record.
func (p *pulse) current(t time.Time) {
	p.reckon(func(now time.Time) { p.heartbeat.HearCurrent(now, t) })
}

// amend sends a heartbeat now, with a change.
func (p *pulse) amend(change func(*state.Agent)) {
	p.mu.Lock()
	change(&p.record)
	p.mu.Unlock()
	notify(p.changed)
}

func (p *pulse) standing() state.Agent {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.record
}

// tell gives news of the runs being prepared.
func (p *pulse) tell(ready []string, failures, unable map[string]string) {
	p.amend(func(a *state.Agent) { a.Ready, a.Failures, a.CannotRun = ready, failures, unable })
}

// tellUnreadable says whether some sources are beyond this agent.
func (p *pulse) tellUnreadable(config string, unreadable bool) {
	if slices.Contains(p.standing().Unreadable, config) == unreadable {
		return
	}
	p.amend(func(a *state.Agent) {
		kept := slices.DeleteFunc(slices.Clone(a.Unreadable), func(c string) bool { return c == config })
		if unreadable {
			kept = append(kept, config)
		}
		a.Unreadable = kept[max(0, len(kept)-unreadableKept):]
	})
}

func (p *pulse) note(progress state.Progress) {
	clients := 0
	for _, level := range progress.Populations {
		clients += level.Active
	}
	p.mu.Lock()
	changed := p.clients[progress.Run] != clients
	if p.clients[progress.Run] = clients; clients == 0 {
		delete(p.clients, progress.Run)
	}
	p.mu.Unlock()
	if changed && progress.Stage != state.StageRamping {
		notify(p.changed)
	}
}

// ready says why the agent would take no load, or returns nil.
func (p *pulse) ready() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !p.joined || p.permit.Overdue() >= 0:
		return errors.New("it has no heartbeat in the store")
	case p.record.Refused != "":
		return errors.New(p.record.Refused)
	case p.record.Leaving:
		return errors.New("it is leaving")
	}
	return nil
}

func (p *pulse) checkClock(ctx context.Context) error {
	before := time.Now()
	stored, err := p.store.Now(ctx)
	if err != nil {
		return err
	}
	was := p.standing().Refused
	refused := membership.JudgeClock(was, before, stored, time.Now())
	switch {
	case was == "" && refused != "":
		p.log.Printf("agent %s takes no load: %s", p.id, refused)
	case was != "" && refused == "":
		p.log.Printf("agent %s takes load again: its clock agrees with the store's", p.id)
	}
	if refused != was {
		p.amend(func(a *state.Agent) { a.Refused = refused })
	}
	return nil
}

func (p *pulse) watchClock(ctx context.Context) error {
	for sleep(ctx, clockEvery) {
		_ = p.checkClock(ctx) // the heartbeat answers for a store that fails
	}
	return nil
}
