// Package proxyctl starts the proxy of a dependency, sets its faults and reads what it saw.
package proxyctl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/fault/proxymsg"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/state"
)

// ProviderName is the name under which simload serves the proxy.
const ProviderName = "proxy"

// A control is one of the provider's actions, by the number of its template.
type control uint32

const (
	listen control = iota
	setRules
	begin
	readCalls
	readCounts
)

var controls = []schema.Block{
	listen:     {Action: "listen"},
	setRules:   {Action: "set_rules", Varying: []string{"rules"}},
	begin:      {Action: "begin"},
	readCalls:  {Action: "calls"},
	readCounts: {Action: "counts"},
}

// Proxy is the running proxy of one dependency. Its methods are safe for concurrent use.
type Proxy struct {
	dependency state.Dependency
	address    string
	process    *host.Process

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan<- call.Reply
}

// Start returns once the proxy listens, passing everything through. Of o, only SocketDir and Log
// are read. The proxy outlives ctx, but not this process; the caller must Close it.
func Start(ctx context.Context, d state.Dependency, o host.Options) (*Proxy, error) {
	process, err := host.Start(ctx, host.Options{Name: ProviderName, SocketDir: o.SocketDir, Log: o.Log})
	p := &Proxy{dependency: d, process: process, waiting: map[uint64]chan<- call.Reply{}}
	if err != nil {
		return nil, p.named(err)
	}
	var bound struct{ Address string }
	if err = p.named(p.prepare(ctx)); err == nil {
		err = p.ask(ctx, listen, nil, &bound)
	}
	if err != nil {
		process.Close()
		return nil, err
	}
	p.address = bound.Address
	return p, nil
}

func (p *Proxy) prepare(ctx context.Context) error {
	settings, err := json.Marshal(struct {
		state.Dependency
		TLS json.RawMessage `json:"tls,omitempty"`
	}{p.dependency, json.RawMessage(p.dependency.TLS)})
	if err != nil {
		return err
	}
	if err := refusal(p.process.Configure(ctx, settings)); err != nil {
		return err
	}
	for id, block := range controls {
		if err := refusal(p.process.Prepare(ctx, uint32(id), schema.Template{Block: block, Reads: [][]string{{}}})); err != nil {
			return err
		}
	}
	return p.process.Run(p.deliver)
}

func refusal(report schema.Report, err error) error {
	for _, d := range report.Diagnostics {
		if !d.Warning {
			return errors.New(cmp.Or(d.Detail, d.Summary))
		}
	}
	return err
}

// Dependency is what the proxy was started with.
func (p *Proxy) Dependency() state.Dependency { return p.dependency }

// Address is where it listens, with the port that the system chose if it was given 0.
func (p *Proxy) Address() string { return p.address }

// SetRules replaces all rules; none lifts every fault. A rule that differs from one in force only
// by its Lifetime renews it. Calls that wait under any other rule are released.
func (p *Proxy) SetRules(ctx context.Context, rules []proxymsg.Rule) error {
	args, err := json.Marshal(map[string][]proxymsg.Rule{"rules": append([]proxymsg.Rule{}, rules...)})
	if err != nil {
		return p.named(err)
	}
	return p.ask(ctx, setRules, args, &struct{}{})
}

// BeginCase starts a case: the log is empty and occurrences count from 1. Rules stay as they are.
//
// Until the first BeginCase nothing is logged. From then on each HTTP/1.1 connection serves one call,
// because client libraries hide the reset of a reused one by sending the request again.
func (p *Proxy) BeginCase(ctx context.Context) error { return p.ask(ctx, begin, nil, &struct{}{}) }

// Calls returns the case's calls in the order that they came. It gives those that are open 20 ms to end.
// If the case had more than the log holds, the first come with an error.
func (p *Proxy) Calls(ctx context.Context) ([]proxymsg.Call, error) {
	var log struct {
		Calls   []proxymsg.Call
		Dropped int
	}
	err := p.ask(ctx, readCalls, nil, &log)
	if log.Dropped > 0 {
		err = p.named(fmt.Errorf("the proxy's log is full: one case made %d calls, and the limit is %d", len(log.Calls)+log.Dropped, len(log.Calls)))
	}
	return log.Calls, err
}

// Counts returns the totals since the proxy started.
func (p *Proxy) Counts(ctx context.Context) (proxymsg.Counts, error) {
	var counts proxymsg.Counts
	err := p.ask(ctx, readCounts, nil, &counts)
	return counts, err
}

// Close ends the proxy, and returns once its port is free.
func (p *Proxy) Close() { p.process.Close() }

// Done is closed when the proxy's process is gone.
func (p *Proxy) Done() <-chan struct{} { return p.process.Done() }

// Err says why a proxy ended that was not closed. It is nil until Done.
func (p *Proxy) Err() error { return p.named(p.process.Err()) }

func (p *Proxy) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("dependency.%s: %w", p.dependency.Name, err)
}

// ask decodes the control's result into result, a pointer.
func (p *Proxy) ask(ctx context.Context, c control, args []byte, result any) error {
	if err := ctx.Err(); err != nil {
		return p.named(err)
	}
	replies := make(chan call.Reply, 1)
	p.mu.Lock()
	p.lastID++
	id := p.lastID
	p.waiting[id] = replies
	p.mu.Unlock()
	defer p.take(id)

	p.process.Send(&call.Batch{Calls: []call.Call{{ID: id, Template: uint32(c), Args: args}}}, time.Time{})
	select {
	case reply := <-replies:
		if reply.Status != call.StatusOK {
			return p.named(errors.New(cmp.Or(reply.Error, "its proxy has stopped")))
		}
		return p.named(json.Unmarshal([]byte(cmp.Or(reply.Result, "{}")), result))
	case <-p.Done():
		return p.named(cmp.Or(p.process.Err(), errors.New("its proxy has stopped")))
	case <-ctx.Done():
		return p.named(ctx.Err())
	}
}

func (p *Proxy) deliver(replies []call.Reply) {
	for _, reply := range replies {
		if waiter := p.take(reply.ID); waiter != nil {
			waiter <- reply
		}
	}
}

func (p *Proxy) take(id uint64) chan<- call.Reply {
	p.mu.Lock()
	defer p.mu.Unlock()
	waiter := p.waiting[id]
	delete(p.waiting, id)
	return waiter
}
