package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/simload/simload/internal/output/report"
)

// workspace is a folder with one configuration, and the cores that simload may use there.
type workspace struct {
	*bench
	// program is the simload binary to run.
	program string
	folder  string
	cores   []int
	// env has the variables to add to simload's environment.
	env []string
	// err is set if the workspace could not be prepared. run and apply then return it.
	err error
}

func (b *bench) newWorkspace(configuration string, cores ...int) *workspace {
	folder, err := os.MkdirTemp(b.dir, "")
	if err == nil {
		err = os.WriteFile(filepath.Join(folder, "bench.sim.hcl"), []byte(configuration), 0o600)
	}
	if err == nil {
		err = os.Link(filepath.Join(b.dir, certificateFile), filepath.Join(folder, certificateFile))
	}
	return &workspace{bench: b, program: filepath.Join(b.bin, "simload"), folder: folder, cores: cores, err: err}
}

func (w *workspace) command(args ...string) []string {
	env := append([]string{"env", "SIMLOAD_DATA_DIR=" + filepath.Join(w.folder, ".simload")}, w.env...)
	return onCores(w.cores, slices.Concat(env, []string{w.program, "-chdir=" + w.folder}, args)...)
}

func (w *workspace) run(args ...string) ([]byte, error) {
	if w.err != nil {
		return nil, w.err
	}
	return output(w.ctx, w.command(args...)...)
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

// apply runs a simulation to its end, and returns its report and the CPU time of all its processes.
func (w *workspace) apply() (report.Report, time.Duration, error) {
	if w.err != nil {
		return report.Report{}, 0, w.err
	}
	cpu, err := treeCPU(w.ctx, w.command("apply", "-auto-approve"))
	if err != nil {
		return report.Report{}, 0, err
	}
	r, err := w.report()
	return r, cpu, err
}

func (w *workspace) report(flags ...string) (r report.Report, err error) {
	text, err := w.run(append([]string{"report", "-json"}, flags...)...)
	if err == nil {
		err = json.Unmarshal(text, &r)
	}
	return r, err
}

// checkSucceeded returns an error unless some actions have succeeded and none has failed.
func checkSucceeded(r report.Report) error {
	if r.Metrics.OK == 0 || r.Metrics.Failed > 0 {
		return fmt.Errorf("%d actions succeeded and %d failed: %v", r.Metrics.OK, r.Metrics.Failed, r.Metrics.Errors)
	}
	return nil
}

func (w *workspace) halt() { _, _ = w.run("halt") } // on failure, deleting the folder halts the agent

var peakResident = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// pids returns the process ids of the agent and then its providers.
func (w *workspace) pids() ([]int, error) {
	var status struct{ Agents []struct{ PID int } }
	text, err := w.run("status", "-json")
	err = errors.Join(err, json.Unmarshal(text, &status))
	if err != nil || len(status.Agents) != 1 {
		return nil, errors.Join(err, errors.New("there is no agent"))
	}
	pids := processTree(status.Agents[0].PID)
	if len(pids) < 2 {
		return nil, errors.New("the agent's provider was not found")
	}
	return pids, nil
}

// peakKiB returns the sum of the peak resident memory of the agent and its providers.
func (w *workspace) peakKiB() (kib float64, err error) {
	pids, err := w.pids()
	if err != nil {
		return 0, err
	}
	for _, pid := range pids {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		match := peakResident.FindSubmatch(text)
		if match == nil {
			return 0, errors.Join(err, fmt.Errorf("process %d has no peak memory", pid))
		}
		n, _ := strconv.ParseFloat(string(match[1]), 64)
		kib += n
	}
	return kib, nil
}

func (b *bench) sleep(d time.Duration) {
	select {
	case <-b.ctx.Done():
	case <-time.After(d):
	}
}

// getConfig returns a configuration in which every session is one GET.
func getConfig(url, path, simulation, population string) string {
	return fmt.Sprintf(`
		provider "http" { base_url = %q }
		action "http_request" "get" { path = "%s" }
		behavior "b" {
			step "s" { do = [action.get] }
		}`, url, path) + simulationConfig(simulation, population)
}

// simulationConfig returns a simulation block with one population of behavior "b", in which no action may fail.
func simulationConfig(simulation, population string) string {
	return fmt.Sprintf(`
		simulation "bench" {
			%s
			population "p" {
				behaviors = { b = 1 }
				%s
			}
			threshold "errors" { condition = metrics.failed == 0 }
		}`, simulation, population)
}

func durationArg(seconds int) string { return fmt.Sprintf(`duration = "%ds"`, seconds) }

func clientsArg(clients int) string { return fmt.Sprintf("clients = %d\nspawn_rate = 200000", clients) }
