package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"
)

// thinkingConfig has clients with four state values that mostly think, and rarely make a request.
const thinkingConfig = `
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

// memory measures the memory per client, with shared connections and with one connection each.
func (b *bench) memory() error {
	const million, connected = 1_000_000, 10_000
	shared := fmt.Sprintf(thinkingConfig, b.nginx.plainURL, "shared", "")
	kib, rate, err := b.measureClients(shared+simulationConfig("", clientsArg(million)), million)
	if err != nil {
		return err
	}
	b.atMost("1,000,000 clients, agent and provider", "%.0f MiB", kib/1024, 1024)
	b.record("clients spawned a second, of 200,000 asked", "%.0f", rate)
	b.atMost("the time that spawning took, over that asked", "%.2f ×", 200_000/rate, 1.05)

	perClient := fmt.Sprintf(thinkingConfig, b.nginx.plainURL, "per_client", "action.get")
	oneClientKiB, _, err := b.measureClients(perClient+simulationConfig("", "clients = 1"), 1)
	if err != nil {
		return err
	}
	population := fmt.Sprintf("clients = %d\nspawn_rate = 5000", connected)
	manyClientsKiB, _, err := b.measureClients(perClient+simulationConfig("", population), connected)
	if err != nil {
		return err
	}
	b.record("one client, agent and provider", "%.0f MiB", oneClientKiB/1024)
	b.atMost("each of 10,000 more, with its own connection", "%.1f KiB", (manyClientsKiB-oneClientKiB)/connected, 10)
	return nil
}

// measureClients spawns the clients and lets them run. It returns the peak memory, and the spawns per second.
func (b *bench) measureClients(configuration string, clients float64) (kib, rate float64, err error) {
	w := b.newWorkspace(configuration, b.serverCore, b.toolCore)
	defer w.halt()
	if _, err := w.run("apply", "-auto-approve"); err != nil {
		return 0, 0, err
	}
	reached := time.Now()
	b.sleep(longRunSeconds * time.Second)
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

const readBodyConfig = `
	provider "http" { base_url = %q }
	action "http_request" "get" { expect = result.body != "" }
	behavior "b" {
		step "s" { do = [action.get] }
	}`

// compressed measures the memory used when responses arrive faster than they can be decompressed.
func (b *bench) compressed() error {
	var page bytes.Buffer
	zip := gzip.NewWriter(&page)
	// Writes to a bytes.Buffer cannot fail.
	_, _ = zip.Write(bytes.Repeat([]byte("<p>text</p>\n"), 9<<20/len("<p>text</p>\n")))
	_ = zip.Close()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(page.Bytes())
	}))
	defer server.Close()

	configuration := fmt.Sprintf(readBodyConfig, server.URL) + simulationConfig("", "arrivals = 60")
	w := b.newWorkspace(configuration, b.serverCore, b.toolCore)
	defer w.halt()
	if _, err := w.run("apply", "-auto-approve"); err != nil {
		return err
	}
	b.sleep(longRunSeconds * time.Second)
	kib, err := w.peakKiB()
	b.atMost("60 replies a second that decompress to 9 MiB, agent and provider", "%.0f MiB", kib/1024, 1024)
	return err
}
