package main

import (
	"fmt"
	"time"
)

// thinkers have four state values, and make a request now and then.
const thinkers = `
	provider "http" {
		base_url    = %q
		connections = %q
	}
	client "c" {
		state    = { token = uuid(), name = "user-${self.id}", visits = 0, cart = null }
		on_start = [%s]
	}
	action "http_request" "get" {
		path = "/"
		set  = { visits = state.visits + 1 }
	}
	behavior "b" {
		client = client.c
		step "think" {
			think = exponential("2m")
			next  = step.get
		}
		step "get" { do = [action.get] }
	}`

// memory measures what a client takes, on shared connections and with its own.
func (b *bench) memory() error {
	const million, connected = 1_000_000, 10_000
	kib, rate, err := b.hold(fmt.Sprintf(thinkers, b.nginx.url, "shared", "")+runs("", atOnce(million)), million)
	if err != nil {
		return err
	}
	b.atMost("1,000,000 clients, agent and provider", "%.0f MiB", kib/1024, 1024)
	b.note("clients spawned a second, of 200,000 asked", "%.0f", rate)
	b.atMost("the time that spawning took, over that asked", "%.2f ×", 200_000/rate, 1.05)

	own := fmt.Sprintf(thinkers, b.nginx.url, "per_client", "action.get")
	one, _, err := b.hold(own+runs("", "clients = 1"), 1)
	if err != nil {
		return err
	}
	many, _, err := b.hold(own+runs("", fmt.Sprintf("clients = %d\nspawn_rate = 5000", connected)), connected)
	if err != nil {
		return err
	}
	b.note("one client, agent and provider", "%.0f MiB", one/1024)
	b.atMost("each of 10,000 more, with its own connection", "%.1f KiB", (many-one)/connected, 10)
	return nil
}

// hold brings up the clients and keeps them for a while. It returns the peak
// memory, and how many a second were spawned.
func (b *bench) hold(configuration string, clients float64) (kib, rate float64, err error) {
	w, err := b.workspace(configuration, b.serverCore, b.toolCore)
	if err != nil {
		return 0, 0, err
	}
	defer w.halt()
	if _, err := w.run("apply", "-auto-approve"); err != nil {
		return 0, 0, err
	}
	reached := time.Now()
	b.pause(time.Duration(b.seconds) * time.Second)
	r, err := w.report()
	if err != nil {
		return 0, 0, err
	}
	if r.Metrics.Failed > 0 {
		return 0, 0, fmt.Errorf("%d requests failed", r.Metrics.Failed)
	}
	kib, err = w.peakKiB()
	return kib, clients / reached.Sub(*r.StartedAt).Seconds(), err
}
