package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"
)

// thinkingConfig has clients with four state values that mostly think, and rarely make a request.
const thinkingConfig = `
	provider "http" {
		base_url = %q
		%s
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

// million measures the memory of a million clients that share their connections, and how fast they are spawned.
func (b *bench) million() error {
	const clients = 1_000_000
	configuration := fmt.Sprintf(thinkingConfig, b.nginx.plainURL, "", "") + simulationConfig("", clientsArg(clients))
	mib, rate := series{}, series{}
	for round := range b.rounds {
		kib, spawning, err := b.newWorkspace(configuration, b.bothCores()...).measureClients(longRunSeconds * time.Second)
		if err != nil {
			return err
		}
		mib[round], rate[round] = kib/1024, clients/spawning.Seconds()
	}
	b.atMost(mib.describe("1,000,000 thinking clients, agent and provider", "%.0f"), "%.0f MiB", mib.median(), 512)
	b.record("clients spawned a second, of 200,000 asked", "%.0f", rate.median())
	b.atMost("the time that spawning took, over that asked", "%.2f ×", 200_000/rate.median(), 1.05)
	return nil
}

// connections measures the memory of a client that has a connection of its own.
func (b *bench) connections() error {
	plain, err := b.kibPerConnection(b.nginx.plainURL, 5000)
	if err != nil {
		return err
	}
	b.atMost("each of 10,000 clients with its own connection", "%.1f KiB", plain, 10)
	encrypted, err := b.kibPerConnection(b.nginx.httpsURL, 1000)
	if err != nil {
		return err
	}
	b.record("the same over TLS", "%.1f KiB", encrypted)
	return nil
}

// kibPerConnection divides the memory that 10,000 more clients take. Each connects as it starts.
func (b *bench) kibPerConnection(url string, spawnRate int) (float64, error) {
	const more = 10_000
	configuration := fmt.Sprintf(thinkingConfig, url, trustNginx+`connections = "per_client"`, "action.get")
	measure := func(clients int) (float64, error) {
		population := fmt.Sprintf("clients = %d\nspawn_rate = %d", clients, spawnRate)
		w := b.newWorkspace(configuration+simulationConfig("", population), b.bothCores()...)
		var kib float64
		served, err := servedDuring(b.nginx, func() (err error) {
			kib, _, err = w.measureClients(b.window())
			return err
		})
		if err == nil && served.Connections < int64(clients) {
			err = fmt.Errorf("%d clients opened only %d connections", clients, served.Connections)
		}
		return kib, err
	}
	one, oneErr := measure(1)
	many, manyErr := measure(1 + more)
	return (many - one) / more, errors.Join(oneErr, manyErr)
}

// measureClients spawns the clients and lets them run for a while. It returns the peak memory, and the time to spawn.
func (w *workspace) measureClients(hold time.Duration) (kib float64, spawning time.Duration, err error) {
	defer w.halt()
	if _, err := w.run("apply", "-auto-approve"); err != nil {
		return 0, 0, err
	}
	reached := time.Now()
	w.sleep(hold)
	r, err := w.report()
	if err != nil {
		return 0, 0, err
	}
	if err := checkSucceeded(r); err != nil {
		return 0, 0, err
	}
	kib, err = w.peakKiB()
	return kib, reached.Sub(*r.StartedAt), err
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
	w := b.newWorkspace(configuration, b.bothCores()...)
	defer w.halt()
	if _, err := w.run("apply", "-auto-approve"); err != nil {
		return err
	}
	b.sleep(longRunSeconds * time.Second)
	kib, err := w.peakKiB()
	b.atMost("60 replies a second that decompress to 9 MiB, agent and provider", "%.0f MiB", kib/1024, 1024)
	return err
}
