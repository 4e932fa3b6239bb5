//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

type process struct{ pid, parent int }

// workspace is a folder of configuration with a target of its own.
type workspace struct {
	t      *testing.T
	dir    string
	env    []string
	target *target
	// binary is a hard link that only this workspace runs. It identifies the workspace's processes, even orphaned ones.
	binary string
}

func newWorkspace(t *testing.T) *workspace {
	t.Helper()
	return newWorkspaceWith(t, usualBinary, t.TempDir())
}

func newWorkspaceWith(t *testing.T, binary, dir string) *workspace {
	t.Helper()
	must(t, trackSources())
	private, err := os.MkdirTemp(filepath.Dir(binary), "")
	must(t, err)
	w := &workspace{t: t, dir: dir, target: newTarget(t), binary: filepath.Join(private, "simload")}
	must(t, os.Link(binary, w.binary))
	w.env = append(baseEnv(), "GORACE=atexit_sleep_ms=0 log_path="+w.binary+".race")
	// simload writes the key that it generates here.
	w.env = append(w.env, "XDG_CONFIG_HOME="+filepath.Join(filepath.Dir(binary), "config"))
	t.Cleanup(w.cleanUp)

	common, err := os.ReadFile("testdata/common.sim.hcl")
	must(t, err)
	w.write("common.sim.hcl", string(common))
	w.setBaseURL(w.target.url)
	return w
}

func newEmptyWorkspace(t *testing.T) *workspace {
	t.Helper()
	w := newWorkspace(t)
	w.empty()
	return w
}

// empty removes the blocks that a workspace starts with.
func (w *workspace) empty() {
	w.t.Helper()
	for _, name := range []string{"common.sim.hcl", "provider.sim.hcl"} {
		must(w.t, os.Remove(filepath.Join(w.dir, name)))
	}
}

// cleanUp fails the test if a process outlives a halt, or met a data race.
func (w *workspace) cleanUp() {
	defer func() {
		for _, p := range w.processes() {
			w.t.Errorf("process %d, a child of %d, was left running", p.pid, p.parent)
			_ = syscall.Kill(p.pid, syscall.SIGKILL) // it may just have gone
		}
		races, _ := filepath.Glob(w.binary + ".race.*")
		for _, name := range races {
			text, _ := os.ReadFile(name)
			w.t.Errorf("data race:\n%s", text)
		}
	}()
	if len(w.processes()) > 0 {
		w.run(exitOK, "halt")
		w.awaitQuiet()
	}
}

// withEnv returns the same folder as seen from a shell that has more variables.
func (w *workspace) withEnv(variables ...string) *workspace {
	other := *w
	other.env = slices.Concat(w.env, variables)
	return &other
}

// onPath returns the workspace with its binary first on PATH, for scripts that run simload.
func (w *workspace) onPath() *workspace {
	return w.withEnv("PATH=" + filepath.Dir(w.binary) + ":" + os.Getenv("PATH"))
}

func (w *workspace) write(name, text string) {
	w.t.Helper()
	path := filepath.Join(w.dir, name)
	must(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(w.t, os.WriteFile(path, []byte(text), 0o600))
}

func (w *workspace) read(name string) string {
	w.t.Helper()
	text, err := os.ReadFile(filepath.Join(w.dir, name))
	must(w.t, err)
	return string(text)
}

func (w *workspace) setBaseURL(url string) {
	w.t.Helper()
	w.write("provider.sim.hcl", fmt.Sprintf("provider \"http\" { base_url = %q }\n", url))
}

// simulate writes simulation.main, with one population, "users", of one
// behavior. load is the population's size, such as "clients = 5", and settings
// are lines of the simulation.
func (w *workspace) simulate(behavior, load string, settings ...string) {
	w.t.Helper()
	w.write("main.sim.hcl", fmt.Sprintf(`simulation "main" {
  %s
  population "users" {
    behaviors = { %s = 1 }
    %s
  }
}
`, strings.Join(settings, "\n  "), behavior, load))
}

func (w *workspace) apply(code int, flags ...string) *command {
	w.t.Helper()
	return w.run(code, append([]string{"apply", "-auto-approve"}, flags...)...)
}

func (w *workspace) destroy() *command {
	w.t.Helper()
	return w.run(exitOK, "destroy", "-auto-approve")
}

// destroyIncomplete is destroy for a run that has a gap, or was lost.
func (w *workspace) destroyIncomplete() {
	w.t.Helper()
	w.run(exitStopped, "destroy", "-auto-approve")
}

// applyBrowsing leaves that many clients running, without an end.
func (w *workspace) applyBrowsing(clients int) {
	w.t.Helper()
	w.simulate("browse", fmt.Sprint("clients = ", clients))
	w.apply(exitOK)
	w.target.awaitCount("/start", clients)
	w.target.awaitMore()
}

// phase returns the phase of simulation.main.
func (w *workspace) phase() string {
	w.t.Helper()
	return w.status().Simulations["main"].Phase
}

// runID returns the id of the latest run of simulation.main.
func (w *workspace) runID() string { return w.status().Simulations["main"].Run }

func (w *workspace) awaitPhase(phase string) {
	w.t.Helper()
	await(w.t, "the phase "+phase, func() bool { return w.phase() == phase })
}

func (w *workspace) processes() []process {
	w.t.Helper()
	found, err := processesOf(w.binary)
	must(w.t, err)
	return found
}

// agent returns the process id of the only agent, which must have a provider running.
func (w *workspace) agent() int {
	w.t.Helper()
	agents := w.status().Agents
	if len(agents) != 1 {
		w.t.Fatalf("got %d agents, want 1", len(agents))
	}
	pid, running := agents[0].PID, w.processes()
	if !slices.ContainsFunc(running, func(p process) bool { return p.pid == pid }) ||
		!slices.ContainsFunc(running, func(p process) bool { return p.parent == pid }) {
		w.t.Fatalf("want agent %d and a child of it among the workspace's processes, %+v", pid, running)
	}
	return pid
}

// providers returns the process ids of the agent's children.
func (w *workspace) providers() (pids []int) {
	w.t.Helper()
	agent := w.agent()
	for _, p := range w.processes() {
		if p.parent == agent {
			pids = append(pids, p.pid)
		}
	}
	return pids
}

// freezeAgent suspends the agent, and returns its process id after that length of time. The agent is still suspended.
func (w *workspace) freezeAgent(length time.Duration) int {
	w.t.Helper()
	agent := w.agent()
	must(w.t, syscall.Kill(agent, syscall.SIGSTOP))
	pause(length)
	return agent
}

// killAgent kills the agent, and waits for its providers to exit too.
func (w *workspace) killAgent() {
	w.t.Helper()
	must(w.t, syscall.Kill(w.agent(), syscall.SIGKILL))
	w.awaitQuiet()
}

// awaitQuiet waits until no process is left and no connection is open. From then on, the target's log is final.
func (w *workspace) awaitQuiet() {
	w.t.Helper()
	await(w.t, "the agent and its providers to exit", func() bool { return len(w.processes()) == 0 })
	await(w.t, "the target's connections to close", func() bool {
		_, open := w.target.connections()
		return open == 0
	})
}

// finalReport waits for the run's processes to exit, and returns the report, checked against the target's own count.
func (w *workspace) finalReport() report {
	w.t.Helper()
	w.awaitQuiet()
	r := w.report()
	equal(w.t, "the report's count, against the target's", r.Metrics.Count, w.target.total())
	equal(w.t, "ok + failed + interrupted", r.Metrics.OK+r.Metrics.Failed+r.Metrics.Interrupted, r.Metrics.Count)
	return r
}

// These types are written from the manual, not imported from the product, so
// that a change to the public JSON fails a test.

type status struct {
	Halted      bool
	Simulations map[string]struct {
		Run, Phase  string
		Populations map[string]struct{ Desired, Active int }
		Targets     map[string]struct {
			OutOfReach string `json:"out_of_reach"`
		}
	}
	Agents []struct {
		ID          string
		PID         int
		Coordinator bool
		Share       float64
	}
}

type figures struct {
	Count, OK, Failed, Interrupted int
	Errors                         map[string]int
	Latency                        struct{ Min, Max float64 } `json:"latency_ms"`
}

type report struct {
	Run, Simulation, Result string
	Gaps                    []struct {
		For float64 `json:"for_s"`
	}
	Revisions []struct{}
	Metrics   struct {
		figures
		Sessions struct{ Started, Completed, Dropped int }
		Action   map[string]figures
	}
	Thresholds map[string]string
}

func (w *workspace) status() status {
	w.t.Helper()
	return decode[status](w.run(exitOK, "status", "-json"))
}

func (w *workspace) report() report {
	w.t.Helper()
	return decode[report](w.run(exitOK, "report", "-json"))
}

// changes returns the planned action for each address.
func (w *workspace) changes() map[string]string {
	w.t.Helper()
	plan := decode[struct {
		Changes []struct{ Address, Action string }
	}](w.run(exitOK, "plan", "-json"))
	actions := map[string]string{}
	for _, change := range plan.Changes {
		actions[change.Address] = change.Action
	}
	return actions
}
