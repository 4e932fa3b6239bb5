package agent

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/runner"
)

const beatEvery = HeartbeatTimeout / 6

// pulse keeps the heartbeat. It has a goroutine to itself and waits for nothing
// but the store, so that a saturated engine cannot make it late.
type pulse struct {
	*agent
	permit  runner.Permit
	changed chan struct{}

	mu       sync.Mutex
	ready    []string
	failures map[string]string
	unable   map[string]string
	// clients are by run.
	clients map[string]int
}

func (a *agent) newPulse() *pulse {
	p := &pulse{agent: a, changed: make(chan struct{}, 1), clients: map[string]int{}}
	// The agent has only just read the store, and has nothing to send yet.
	p.permit.Renew(time.Now().Add(HeartbeatTimeout))
	return p
}

func (p *pulse) run(ctx context.Context) error {
	for {
		if away := p.permit.Lapsed(); away > lostAfter-HeartbeatTimeout {
			return fmt.Errorf("halted, because the agent had no heartbeat for %s", (away + HeartbeatTimeout).Round(time.Second))
		}
		p.beat(ctx)
		select {
		case <-ctx.Done():
			return nil
		case <-p.changed:
		case <-time.After(beatEvery):
		}
	}
}

func (p *pulse) beat(ctx context.Context) {
	record := &model.Agent{ID: p.id, PID: os.Getpid(), API: p.api.record}
	p.mu.Lock()
	record.Ready, record.Failures = p.ready, p.failures
	for _, n := range p.clients {
		record.Clients += n
	}
	p.mu.Unlock()

	// The permit counts from before the write, as others count from after it.
	until := time.Now().Add(HeartbeatTimeout)
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	if err := p.store.PutAgent(ctx, record); err != nil {
		p.log.Printf("heartbeat: %v", err)
		return
	}
	p.permit.Renew(until)
}

// tell sends a heartbeat now, with news of the runs being prepared.
func (p *pulse) tell(ready []string, failures, unable map[string]string) {
	p.mu.Lock()
	p.ready, p.failures, p.unable = ready, failures, unable
	p.mu.Unlock()
	notify(p.changed)
}

func (p *pulse) note(progress model.Progress) {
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
	if changed && progress.Stage != model.StageRamping {
		notify(p.changed)
	}
}

// current says that the member has heard of every order given before t.
func (p *pulse) current(time.Time) {}
