package main

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"
)

const (
	queueAgents = 3
	// offeredValues are put in each second. More would only take CPU from the takers, since all share two cores.
	offeredValues, wantedValues = 12_000, 10_000
	queueTakers                 = 600
)

// Each value costs one request, which carries it to the target. With a second one for the put, HTTP alone nearly fills
// two cores.
const sharedQueueConfig = `
	provider "http" { base_url = %q }
	queue "jobs" { capacity = 1000000 }
	action "simload_set" "file" { put = { jobs = self.id } }
	action "http_request" "work" {
		take = { job = queue.jobs }
		path = "/${env(%q)}/${let.job}"
	}
	behavior "file" {
		step "s" { do = [action.file] }
	}
	behavior "work" {
		step "s" { do = [action.work] }
	}
	simulation "bench" {
		population "filers" {
			behaviors = { file = 1 }
			arrivals  = %d
		}
		population "workers" {
			behaviors = { work = 1 }
			%s
		}
	}`

// secretVariable makes a configuration sealed.
const secretVariable = `
	variable "password" {
		default   = "open sesame"
		sensitive = true
	}`

// sharedQueueCost is what each round measured. The CPU time is for one value, and leaves out the providers.
type sharedQueueCost struct{ values, messages, agentsMicros, storeMicros, ageMs series }

// sharedQueue measures how many values a queue moves between three agents, which all put and all take.
func (b *bench) sharedQueue() error {
	f, err := b.startFleet()
	if err != nil {
		return err
	}
	defer f.stop()
	if err := f.growTo(queueAgents); err != nil {
		return err
	}
	plain, sealed := newSharedQueueCost(), newSharedQueueCost()
	for round := range b.rounds {
		if err := f.measureSharedQueue(plain, round, ""); err != nil {
			return err
		}
		if err := f.measureSharedQueue(sealed, round, secretVariable); err != nil {
			return err
		}
	}
	b.judgeSharedQueue(plain, "a queue across three agents, ")
	b.judgeSharedQueue(sealed, "the same, encrypted, ")
	return nil
}

func newSharedQueueCost() sharedQueueCost {
	return sharedQueueCost{series{}, series{}, series{}, series{}, series{}}
}

func (b *bench) judgeSharedQueue(c sharedQueueCost, what string) {
	b.atLeast(c.values.describe(what+"values a second", "%.0f"), "%.0f", c.values.median(), wantedValues)
	b.record(c.ageMs.describe(what+"the median age", "%.1f"), "%.1f ms", c.ageMs.median())
	b.record(c.messages.describe(what+"the store's messages a second", "%.0f"), "%.0f", c.messages.median())
	b.record(c.agentsMicros.describe(what+"the agents' CPU a value", "%.1f"), "%.1f µs", c.agentsMicros.median())
	b.record(c.storeMicros.describe(what+"the store's CPU a value", "%.1f"), "%.1f µs", c.storeMicros.median())
}

func (f *fleet) measureSharedQueue(c sharedQueueCost, round int, extraBlocks string) error {
	target := startValueLog()
	defer target.Close()
	config := fmt.Sprintf(sharedQueueConfig, target.URL, agentVariable, offeredValues, clientsArg(queueTakers))
	w := f.newWorkspace(config + extraBlocks)
	defer w.halt()
	if _, err := w.run("apply", "-auto-approve", "-take-over"); err != nil {
		return err
	}
	allTake := func() bool { return target.count().takers == queueAgents }
	if err := f.await("every agent to take values", allTake); err != nil {
		return err
	}
	f.sleep(time.Second)

	before, beforeErr := f.usage()
	first := target.count()
	f.sleep(f.window())
	last := target.count()
	after, afterErr := f.usage()
	r, reportErr := w.report()
	if err := cmp.Or(beforeErr, afterErr, reportErr); err != nil {
		return err
	}
	q := r.Metrics.Queue["jobs"]
	if last.repeated > 0 || q.Dropped+q.Lost > 0 || q.Age.P50 == nil {
		return fmt.Errorf("the target got %d values twice, and the report has %+v", last.repeated, q)
	}
	values, seconds := float64(last.values-first.values), last.at.Sub(first.at).Seconds()
	var agentsCPU time.Duration
	for i, cpu := range after.agentsCPU {
		agentsCPU += cpu - before.agentsCPU[i]
	}
	c.values[round], c.ageMs[round] = values/seconds, *q.Age.P50
	c.messages[round] = (after.messages - before.messages) / after.at.Sub(before.at).Seconds()
	c.agentsMicros[round] = 1000 * millis(agentsCPU) / values
	c.storeMicros[round] = 1000 * millis(after.cpu-before.cpu) / values
	return checkSucceeded(r)
}

// valueLog is a target that counts each value once. A taker's path is /AGENT/VALUE.
type valueLog struct {
	*httptest.Server
	mu             sync.Mutex
	values, takers map[string]bool
	repeated       int
}

type valueCount struct {
	at                       time.Time
	values, takers, repeated int
}

func startValueLog() *valueLog {
	l := &valueLog{values: map[string]bool{}, takers: map[string]bool{}}
	l.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		agent, value, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.values[value] {
			l.repeated++
		}
		l.values[value], l.takers[agent] = true, true
	}))
	return l
}

func (l *valueLog) count() valueCount {
	l.mu.Lock()
	defer l.mu.Unlock()
	return valueCount{time.Now(), len(l.values), len(l.takers), l.repeated}
}
