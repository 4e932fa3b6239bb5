// Package proxyctl starts the proxy process of a dependency, sets its fault rules and reads its call log and counters.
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

// ProviderName is the name of the built-in provider that implements the proxy.
const ProviderName = "proxy"

// operation is one of the proxy provider's actions. Its value is the id under which prepare registers it.
type operation uint32

const (
	listen operation = iota
	setRules
	beginCase
	readCalls
	readCounts
)

var operationBlocks = []schema.Block{
	listen:     {Action: "listen"},
	setRules:   {Action: "set_rules", Varying: []string{"rules"}},
	beginCase:  {Action: "begin"},
	readCalls:  {Action: "calls"},
	readCounts: {Action: "counts"},
}

// Proxy is the running proxy of one dependency. Its methods are safe for concurrent use.
type Proxy struct {
	dependency state.Dependency
	address    string
	process    *host.Process
	stream     *host.Stream

	mu      sync.Mutex
	lastID  uint64
	waiters map[uint64]chan<- call.Reply
}

// Start launches a proxy with no rules, and returns once it listens. Only o.SocketDir and o.Log are used.
// The proxy outlives ctx, but not this process; the caller must Close it.
func Start(ctx context.Context, d state.Dependency, o host.Options) (*Proxy, error) {
	process, err := host.Start(ctx, host.Options{Name: ProviderName, SocketDir: o.SocketDir, Log: o.Log})
	p := &Proxy{dependency: d, process: process, waiters: map[uint64]chan<- call.Reply{}}
	if err != nil {
		return nil, p.wrapError(err)
	}
	var bound struct{ Address string }
	if err = p.wrapError(p.prepare(ctx)); err == nil {
		err = p.invoke(ctx, listen, nil, &bound)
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
	if err := host.JoinErrors(p.process.Configure(ctx, settings)); err != nil {
		return err
	}
	for id, block := range operationBlocks {
		template := schema.Template{Block: block, Reads: [][]string{{}}} // the empty path reads the whole result
		if err := host.JoinErrors(p.process.Prepare(ctx, uint32(id), template)); err != nil {
			return err
		}
	}
	p.stream, err = p.process.Open(0, p.deliver)
	return err
}

// Dependency returns the settings that the proxy was started with.
func (p *Proxy) Dependency() state.Dependency { return p.dependency }

// Address returns the listen address. If the configured port was 0, it has the port that the system chose.
func (p *Proxy) Address() string { return p.address }

// SetRules replaces all rules; an empty list lifts every fault. A rule that differs from a current one only
// in Lifetime renews it. Calls that are delayed or held by any other old rule are released.
func (p *Proxy) SetRules(ctx context.Context, rules []proxymsg.Rule) error {
	args, err := json.Marshal(map[string][]proxymsg.Rule{"rules": append([]proxymsg.Rule{}, rules...)})
	if err != nil {
		return p.wrapError(err)
	}
	return p.invoke(ctx, setRules, args, &struct{}{})
}

// BeginCase starts a fault case: it clears the call log and restarts occurrences at 1. Rules are kept.
//
// Nothing is logged before the first BeginCase. From then on each HTTP/1.1 connection serves only one call,
// because client libraries hide the reset of a reused connection by sending the request again.
func (p *Proxy) BeginCase(ctx context.Context) error {
	return p.invoke(ctx, beginCase, nil, &struct{}{})
}

// Calls returns the current case's calls in arrival order, after waiting up to 20 ms for open calls to end.
// If the log overflowed, it returns the calls that fit, and an error.
func (p *Proxy) Calls(ctx context.Context) ([]proxymsg.Call, error) {
	var log struct {
		Calls   []proxymsg.Call
		Dropped int
	}
	err := p.invoke(ctx, readCalls, nil, &log)
	if log.Dropped > 0 {
		err = p.wrapError(fmt.Errorf("the proxy's log is full: one case made %d calls, and the limit is %d",
			len(log.Calls)+log.Dropped, len(log.Calls)))
	}
	return log.Calls, err
}

// Counts returns the totals since the proxy started.
func (p *Proxy) Counts(ctx context.Context) (proxymsg.Counts, error) {
	var counts proxymsg.Counts
	err := p.invoke(ctx, readCounts, nil, &counts)
	return counts, err
}

// Close stops the proxy, and returns once its port is free.
func (p *Proxy) Close() { p.process.Close() }

// Done is closed when the proxy's process has exited.
func (p *Proxy) Done() <-chan struct{} { return p.process.Done() }

// Err returns why the process exited, unless Close stopped it. It is nil until Done is closed.
func (p *Proxy) Err() error { return p.wrapError(p.process.Err()) }

func (p *Proxy) wrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("dependency.%s: %w", p.dependency.Name, err)
}

// invoke runs an operation, waits for the reply, and decodes it into result, a pointer.
func (p *Proxy) invoke(ctx context.Context, op operation, args []byte, result any) error {
	if err := ctx.Err(); err != nil {
		return p.wrapError(err)
	}
	replies := make(chan call.Reply, 1)
	p.mu.Lock()
	p.lastID++
	id := p.lastID
	p.waiters[id] = replies
	p.mu.Unlock()
	defer p.takeWaiter(id)

	p.stream.Send(&call.Batch{Calls: []call.Call{{ID: id, Template: uint32(op), Args: args}}}, time.Time{})
	select {
	case reply := <-replies:
		if reply.Status != call.StatusOK {
			return p.wrapError(errors.New(cmp.Or(reply.Error, "its proxy has stopped")))
		}
		return p.wrapError(json.Unmarshal([]byte(cmp.Or(reply.Result, "{}")), result))
	case <-p.Done():
		return p.wrapError(cmp.Or(p.process.Err(), errors.New("its proxy has stopped")))
	case <-ctx.Done():
		return p.wrapError(ctx.Err())
	}
}

func (p *Proxy) deliver(replies []call.Reply) {
	for _, reply := range replies {
		if waiter := p.takeWaiter(reply.ID); waiter != nil {
			waiter <- reply
		}
	}
}

func (p *Proxy) takeWaiter(id uint64) chan<- call.Reply {
	p.mu.Lock()
	defer p.mu.Unlock()
	waiter := p.waiters[id]
	delete(p.waiters, id)
	return waiter
}
