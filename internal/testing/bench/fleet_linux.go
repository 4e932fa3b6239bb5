package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const (
	// agentVariable, in an agent's environment, holds its name.
	agentVariable  = "BENCH_AGENT"
	fleetWorkspace = "bench"
	// fleetWait is how long the agents may take to join, or to begin sending.
	fleetWait = 30 * time.Second
)

// fleet is a NATS server, the agents that have joined it, and their target.
type fleet struct {
	*bench
	store  *natsServer
	target *senderLog
	agents []*serverProcess
}

func (b *bench) startFleet() (*fleet, error) {
	store, err := b.startNATS()
	if err != nil {
		return nil, err
	}
	return &fleet{bench: b, store: store, target: startSenderLog()}, nil
}

func (f *fleet) stop() {
	for _, agent := range f.agents {
		agent.stop()
	}
	f.store.stop()
	f.target.Close()
}

// newWorkspace returns a workspace whose backend is the fleet's store.
func (f *fleet) newWorkspace(configuration string) *workspace {
	w := f.bench.newWorkspace(fmt.Sprintf(`
		simload {
			backend "nats" {
				url       = %q
				workspace = %q
			}
		}`, f.store.url, fleetWorkspace)+configuration, f.bothCores()...)
	w.env = []string{agentVariable + "=command"}
	return w
}

// growTo starts agents until there are n, and waits until status lists them.
func (f *fleet) growTo(n int) error {
	w := f.newWorkspace("")
	for len(f.agents) < n {
		command := onCores(f.bothCores(), w.program, "agent", "--backend", f.store.url, "--workspace", fleetWorkspace)
		cmd := exec.Command(command[0], command[1:]...)
		// A killed agent leaves its temporary folder behind.
		cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%d", agentVariable, len(f.agents)), "TMPDIR="+f.dir)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
		if err := cmd.Start(); err != nil {
			return err
		}
		f.agents = append(f.agents, &serverProcess{cmd})
	}
	return f.await(fmt.Sprint(n, " agents to join"), func() bool {
		var status struct{ Agents []struct{} }
		text, err := w.run("status", "-json")
		return err == nil && json.Unmarshal(text, &status) == nil && len(status.Agents) == n
	})
}

func (f *fleet) await(what string, happened func() bool) error {
	for began := time.Now(); !happened(); f.sleep(100 * time.Millisecond) {
		if f.ctx.Err() != nil || time.Since(began) > fleetWait {
			return fmt.Errorf("gave up waiting for %s", what)
		}
	}
	return nil
}

// fleetUsage is what a fleet has used so far. agentsCPU leaves out the providers.
type fleetUsage struct {
	storeUsage
	agentsCPU []time.Duration
}

func (f *fleet) usage() (u fleetUsage, err error) {
	u.storeUsage, err = f.store.usage()
	for _, agent := range f.agents {
		cpu, cpuErr := processCPU(agent.cmd.Process.Pid)
		u.agentsCPU, err = append(u.agentsCPU, cpu), cmp.Or(err, cpuErr)
	}
	return u, err
}

// natsServer is a lone NATS server with JetStream.
type natsServer struct {
	*serverProcess
	url, monitorURL string
}

func (b *bench) startNATS() (*natsServer, error) {
	binary, err := findProgram("make bench", filepath.Join(b.bin, "nats-server"), "nats-server")
	if err != nil {
		return nil, err
	}
	addresses, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(b.dir, "nats")
	if err != nil {
		return nil, err
	}
	s := &natsServer{url: "nats://" + addresses[0], monitorURL: "http://" + addresses[1]}
	host, port, _ := net.SplitHostPort(addresses[0]) // a listener gave both addresses
	_, monitorPort, _ := net.SplitHostPort(addresses[1])
	s.serverProcess, err = startServer(b.ctx, s, onCores(b.bothCores(), binary, "--jetstream", "--store_dir", dir,
		"--addr", host, "--port", port, "--http_port", monitorPort, "--log", filepath.Join(dir, "log")))
	return s, err
}

// count fails until the server is ready.
func (s *natsServer) count() (count, error) {
	_, err := fetchCount(s.monitorURL + "/healthz")
	return count{}, err
}

// storeUsage is what a NATS server has counted, in both directions, for the clients that are connected to it.
type storeUsage struct {
	at              time.Time
	connections     int
	messages, bytes float64
	cpu             time.Duration
}

func (s *natsServer) usage() (u storeUsage, _ error) {
	page, err := fetchCount(s.monitorURL + "/connz")
	if err != nil {
		return u, err
	}
	var connz struct {
		Now         time.Time
		Connections []struct {
			MessagesIn  float64 `json:"in_msgs"`
			MessagesOut float64 `json:"out_msgs"`
			BytesIn     float64 `json:"in_bytes"`
			BytesOut    float64 `json:"out_bytes"`
		}
	}
	if err := json.Unmarshal(page, &connz); err != nil {
		return u, err
	}
	u.at, u.connections = connz.Now, len(connz.Connections)
	for _, c := range connz.Connections {
		u.messages += c.MessagesIn + c.MessagesOut
		u.bytes += c.BytesIn + c.BytesOut
	}
	u.cpu, err = processCPU(s.cmd.Process.Pid)
	return u, err
}

// senderLog is a target that records when each sender's latest request came. A request's path names its sender.
type senderLog struct {
	*httptest.Server
	mu     sync.Mutex
	latest map[string]time.Time
}

func startSenderLog() *senderLog {
	l := &senderLog{latest: map[string]time.Time{}}
	l.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.latest[r.URL.Path] = time.Now()
	}))
	return l
}

func (l *senderLog) sendersSince(t time.Time) (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, at := range l.latest {
		if at.After(t) {
			n++
		}
	}
	return n
}

func (l *senderLog) lastRequest() (last time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, at := range l.latest {
		if at.After(last) {
			last = at
		}
	}
	return last
}
