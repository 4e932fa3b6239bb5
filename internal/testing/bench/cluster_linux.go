package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// clusterSizes are the numbers of agents that are measured. Each is four times the one before.
var clusterSizes = []int{4, 16, 64}

const (
	// arrivalsPerAgent is each second's. The last request of an agent shows when it stopped to within one interval.
	arrivalsPerAgent = 40
	// afterHalt is how long the target goes on listening once the halt command has returned.
	afterHalt = time.Second
)

// clusterCost is what one size of cluster measured in each round. All but haltMs are for a second.
type clusterCost struct {
	agents              int
	messages, kilobytes series
	// storeMs is the CPU time of the store. coordinatorMs is that of the busiest agent, less that of the median one.
	storeMs, coordinatorMs series
	haltMs                 series
}

// cluster measures how the store's traffic grows with the agents, and how soon a halt stops them.
func (b *bench) cluster() error {
	costs, err := b.measureClusters()
	if err != nil {
		return err
	}
	b.judgeClusters(costs)
	return nil
}

func (b *bench) judgeClusters(costs []clusterCost) {
	for _, c := range costs {
		what := fmt.Sprintf("%d agents, ", c.agents)
		b.record(c.storeMs.describe(what+"the store's CPU a second", "%.0f"), "%.0f ms", c.storeMs.median())
		b.record(c.coordinatorMs.describe(what+"the coordinator's CPU a second", "%.1f"), "%.1f ms", c.coordinatorMs.median())
		b.atMost(c.haltMs.describe(what+"from starting halt to the last request", "%.0f"), "%.0f ms", c.haltMs.median(), 500)
	}
	for i, larger := range costs[1:] {
		smaller := costs[i]
		what := fmt.Sprintf(" a second, %d agents over %d", larger.agents, smaller.agents)
		q := divide(larger.messages, smaller.messages)
		b.atMost(q.describe("the store's messages"+what, "messages"), "%.2f ×", q.value(), 4.6)
		q = divide(larger.kilobytes, smaller.kilobytes)
		b.atMost(q.describe("the store's bytes"+what, "kB"), "%.2f ×", q.value(), 4.6)
	}
}

func (b *bench) measureClusters() (costs []clusterCost, _ error) {
	f, err := b.startFleet()
	if err != nil {
		return nil, err
	}
	defer f.stop()
	for _, agents := range clusterSizes {
		if err := f.growTo(agents); err != nil {
			return nil, err
		}
		cost := clusterCost{agents, series{}, series{}, series{}, series{}, series{}}
		for round := range b.rounds {
			if err := f.measureRun(cost, round); err != nil {
				return nil, fmt.Errorf("%d agents: %w", agents, err)
			}
		}
		costs = append(costs, cost)
	}
	return costs, nil
}

// measureRun applies a run, measures its steady state, and halts it. The agents share cores with the store, the target
// and the commands.
func (f *fleet) measureRun(cost clusterCost, round int) error {
	// Each agent sends its own name as the path.
	population := fmt.Sprintf("arrivals = %d", arrivalsPerAgent*len(f.agents))
	w := f.newWorkspace(getConfig(f.target.URL, `/${env("`+agentVariable+`")}`, "", population))
	if _, err := w.run("apply", "-auto-approve", "-take-over"); err != nil {
		return err
	}
	applied := time.Now()
	allSend := func() bool { return f.target.sendersSince(applied) == cost.agents }
	if err := f.await("every agent to send", allSend); err != nil {
		return err
	}
	f.sleep(time.Second) // until each has acknowledged its assignment

	if err := f.measureWindow(cost, round); err != nil {
		return err
	}

	halted := time.Now()
	if n := f.target.sendersSince(halted.Add(-time.Second / 2)); n != cost.agents {
		return fmt.Errorf("only %d were sending before the halt", n)
	}
	_, err := w.run("halt")
	f.sleep(afterHalt)
	cost.haltMs[round] = millis(max(f.target.lastRequest().Sub(halted), 0))
	return errors.Join(err, f.ctx.Err())
}

func (f *fleet) measureWindow(cost clusterCost, round int) error {
	before, beforeErr := f.usage()
	f.sleep(f.window())
	after, afterErr := f.usage()
	if err := cmp.Or(beforeErr, afterErr); err != nil {
		return err
	}
	if after.connections != cost.agents || before.connections != cost.agents {
		return fmt.Errorf("the store had %d connections, and then %d", before.connections, after.connections)
	}
	seconds := after.at.Sub(before.at).Seconds()
	cost.messages[round] = (after.messages - before.messages) / seconds
	cost.kilobytes[round] = (after.bytes - before.bytes) / 1000 / seconds
	cost.storeMs[round] = millis(after.cpu-before.cpu) / seconds
	var agentsMs []float64
	for i, cpu := range after.agentsCPU {
		agentsMs = append(agentsMs, millis(cpu-before.agentsCPU[i])/seconds)
	}
	cost.coordinatorMs[round] = slices.Max(agentsMs) - median(agentsMs)
	return nil
}
