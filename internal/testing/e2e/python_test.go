//go:build unix

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/host"
)

const python = "/usr/bin/python3"

// buildPythonProvider builds examples/provider-python under dir, and returns its path.
func buildPythonProvider(t *testing.T, dir string) string {
	t.Helper()
	must(t, trackSources())
	err := exec.Command("sh", "-c", python+" -c 'import grpc, google.protobuf' && command -v protoc").Run()
	requireTool(t, err, "Debian's python3-grpcio, python3-protobuf and protobuf-compiler")
	path := filepath.Join(dir, "bin", "simload-provider-counter")
	mustRun(t, exec.Command("sh", examplesDir+"provider-python/build.sh", path))
	return path
}

// pythonWorkspace installs the configuration in the example's README, and points it at a new server.
func pythonWorkspace(t *testing.T) (*workspace, *counterServer) {
	t.Helper()
	w, server := newEmptyWorkspace(t), newCounterServer(t)
	buildPythonProvider(t, w.dir)
	w.write("main.sim.hcl", strings.Replace(titledBlocks(t, "examples/provider-python/README.md")["main.sim.hcl"],
		"127.0.0.1:6379", server.address, 1))
	w.run(exitOK, "init")
	return w, server
}

// writeCounterBehavior replaces the README's action and simulation with the behavior "count", whose step is do.
func (w *workspace) writeCounterBehavior(load, actions string, do ...string) {
	w.t.Helper()
	head, _, _ := strings.Cut(w.read("main.sim.hcl"), `action "`)
	w.write("counter.sim.hcl", fmt.Sprintf("%s%s\nbehavior \"count\" {\n  step \"count\" { do = [%s] }\n}\n", head,
		actions, strings.Join(do, ", ")))
	w.simulate("count", load)
}

func TestPythonProviderUnderLoad(t *testing.T) {
	t.Parallel()
	w, server := pythonWorkspace(t)
	w.wantValidAndFormatted()
	w.run(exitOK, "plan").prints(server.address)
	w.apply(exitOK)
	w.awaitQuiet()
	server.awaitNoConnections(t)
	r := w.report()
	equal(t, "the server's count", server.value("simload:visits"), 2000)
	equal(t, "the report's count", r.Metrics.Count, 2000)
	equal(t, "ok", r.Metrics.OK, 2000)
	equal(t, "gaps", len(r.Gaps), 0)
}

func TestPythonProviderKeepsDigitsAndNamesFailures(t *testing.T) {
	t.Parallel()
	w, server := pythonWorkspace(t)
	w.writeCounterBehavior("clients = 1\ntotal_sessions = 1", `
action "counter_add" "big" {
  key    = "big"
  by     = 9007199254740993 + self.session
  expect = result.value == 9007199254740993
}
action "counter_add" "refused" { key = "text" }
action "counter_add" "unanswered" {
  key     = "hang"
  timeout = "1s"
}`, "action.big", "[action.refused, action.unanswered]")
	w.apply(exitFailed)
	m := w.report().Metrics
	equal(t, "the server's value", server.value("big"), 9007199254740993)
	equal(t, "sums that came back intact", m.Action["big"].OK, 1)
	equal(t, "refusals", m.Errors["error_reply"], 1)
	equal(t, "timeouts", m.Errors["timeout"], 1)

	w.write("bad.sim.hcl", "action \"counter_add\" \"bad\" {\n  key = \"\"\n}\n")
	w.run(exitError, "validate").says("bad.sim.hcl line 2", "the key must not be empty")
}

func TestPythonProviderEndsWithItsAgent(t *testing.T) {
	t.Parallel()
	w, server := pythonWorkspace(t)
	w.writeCounterBehavior("clients = 5", `action "counter_add" "stuck" { key = "hang" }`, "action.stuck")
	w.apply(exitOK, "-detach")
	await(t, "five calls", func() bool { return server.count("hang") == 5 })

	interpreter, err := filepath.EvalSymlinks(python)
	must(t, err)
	agent := w.status().Agents[0].PID
	running, err := processesOf(interpreter)
	must(t, err)
	provider := slices.IndexFunc(running, func(p process) bool { return p.parent == agent })
	if provider < 0 {
		t.Fatalf("want a child of %d among %+v", agent, running)
	}
	must(t, syscall.Kill(agent, syscall.SIGKILL))
	server.awaitNoConnections(t)
	await(t, "the provider to exit", func() bool {
		left, err := processesOf(interpreter)
		must(t, err)
		return !slices.ContainsFunc(left, func(p process) bool { return p.pid == running[provider].pid })
	})
}

// startPythonProvider runs the provider with no engine. Template 1 takes a key with each call.
func startPythonProvider(t *testing.T, server *counterServer) (*host.Process, *host.Stream, <-chan call.Reply) {
	t.Helper()
	path := buildPythonProvider(t, t.TempDir())
	sum, err := host.Checksum(path)
	must(t, err)
	p, err := host.Start(t.Context(), host.Options{
		Name: "counter", Binary: host.Binary{Path: path, Checksum: sum, NoTLS: true},
	})
	must(t, err)
	t.Cleanup(p.Close)
	_, err = p.Configure(t.Context(), fmt.Appendf(nil, `{"address": %q}`, server.address))
	must(t, err)
	_, err = p.Prepare(t.Context(), 1, schema.Template{
		Block: schema.Block{Action: "add", Constants: []byte(`{"by": 1}`), Varying: []string{"key"}},
	})
	must(t, err)
	replies := make(chan call.Reply, 16)
	stream, err := p.Open(0, func(some []call.Reply) {
		for _, r := range some {
			replies <- r
		}
	})
	must(t, err)
	return p, stream, replies
}

func TestPythonProviderAnswersEveryCallOnce(t *testing.T) {
	t.Parallel()
	server := newCounterServer(t)
	p, stream, replies := startPythonProvider(t, server)
	hang := func(id uint64) call.Call {
		return call.Call{ID: id, Client: id, Template: 1, Args: []byte(`{"key": "hang"}`)}
	}
	want := func(what string, id uint64, status call.Status) {
		t.Helper()
		select {
		case r := <-replies:
			if r.ID != id || r.Status != status {
				t.Fatalf("%s: got %+v, want status %v for call %d", what, r, status, id)
			}
		case <-time.After(waitLimit):
			t.Fatalf("%s: no reply", what)
		}
	}

	stream.Send(&call.Batch{Calls: []call.Call{hang(1)}}, time.Now().Add(-time.Second))
	want("past start_by", 1, call.StatusNotSent)
	stream.Send(&call.Batch{Calls: []call.Call{hang(2), hang(3), hang(4)}}, time.Time{})
	await(t, "three calls", func() bool { return server.count("hang") >= 3 })
	stream.Send(&call.Batch{Cancel: []uint64{1, 2}}, time.Time{})
	want("cancelled", 2, call.StatusCancelled)
	stream.Send(&call.Batch{EndedClients: []uint64{3}}, time.Time{})
	want("its client ended", 3, call.StatusCancelled)
	p.Halt()
	want("halted", 4, call.StatusCancelled)

	<-p.Done()
	server.awaitNoConnections(t)
	equal(t, "further replies", len(replies), 0)
	equal(t, "calls that reached the server", server.count("hang"), 3)
}

func TestPythonProviderDoesNotExtendAnExpiredDeadline(t *testing.T) {
	t.Parallel()
	const script = `
import sys, time
sys.path.insert(0, sys.argv[1])
from deadline import Deadline
time.time = lambda: now
now = 1
first = Deadline().renew(2000)
latest = first.renew(4000)
now = 3
print(first.allows_sending())
now = 5
latest = latest.renew(7000)
print(first.allows_sending(), latest.allows_sending())`
	out := mustRun(t, exec.Command(python, "-c", script, buildPythonProvider(t, t.TempDir())))
	equal(t, "renewed in time, then too late", out, "True\nFalse True\n")
}

// counterServer answers Redis's INCRBY, and keeps its own count. It never
// answers for the key "hang", and refuses the key "text".
type counterServer struct {
	address string

	mu       sync.Mutex
	values   map[string]int64
	requests map[string]int
	open     int // connections
}

func newCounterServer(t *testing.T) *counterServer {
	s := &counterServer{values: map[string]int64{}, requests: map[string]int{}}
	s.address = serveTCP(t, s.serve)
	return s
}

func (s *counterServer) serve(conn net.Conn) {
	s.opened(1)
	defer s.opened(-1)
	for in := bufio.NewReader(conn); ; {
		var key string
		var length int
		var by int64
		const request = "*3\r\n$6\r\nINCRBY\r\n$%d\r\n%s\r\n$%d\r\n%d\r\n"
		if _, err := fmt.Fscanf(in, request, &length, &key, &length, &by); err != nil {
			return
		}
		switch value := s.add(key, by); key {
		case "hang":
		case "text":
			_, _ = io.WriteString(conn, "-ERR value is not an integer\r\n")
		default:
			fmt.Fprintf(conn, ":%d\r\n", value)
		}
	}
}

func (s *counterServer) opened(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open += n
}

func (s *counterServer) add(key string, by int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests[key]++
	s.values[key] += by
	return s.values[key]
}

func (s *counterServer) count(key string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[key]
}

func (s *counterServer) value(key string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values[key]
}

func (s *counterServer) awaitNoConnections(t *testing.T) {
	t.Helper()
	await(t, "the provider's connections to close", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.open == 0
	})
}
