package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/internal/output/report"
)

// workspace is a folder with one configuration, and the cores that simload may use in it.
type workspace struct {
	*bench
	folder string
	cores  []int
}

func (b *bench) workspace(configuration string, cores ...int) (*workspace, error) {
	folder, err := os.MkdirTemp(b.dir, "")
	if err != nil {
		return nil, err
	}
	return &workspace{b, folder, cores}, os.WriteFile(filepath.Join(folder, "bench.sim.hcl"), []byte(configuration), 0o600)
}

func (w *workspace) command(args ...string) []string {
	simload := []string{"env", "SIMLOAD_DATA_DIR=" + filepath.Join(w.folder, ".simload"), filepath.Join(w.bin, "simload"), "-chdir=" + w.folder}
	return onCores(w.cores, append(simload, args...)...)
}

func (w *workspace) run(args ...string) ([]byte, error) {
	command := w.command(args...)
	output, err := exec.CommandContext(w.ctx, command[0], command[1:]...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("simload %s: %w\n%s%s", args[0], err, output, exit.Stderr)
	}
	return output, err
}

// timed runs a command and returns how many milliseconds it took.
func (w *workspace) timed(args ...string) (float64, error) {
	began := time.Now()
	_, err := w.run(args...)
	return millis(time.Since(began)), err
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

// apply runs a simulation to its end, and returns its report and the CPU time of all its processes.
func (w *workspace) apply() (report.Report, time.Duration, error) {
	cpu, err := treeCPU(w.ctx, w.command("apply", "-auto-approve"))
	if err != nil {
		return report.Report{}, 0, err
	}
	r, err := w.report()
	return r, cpu, err
}

func (w *workspace) report() (r report.Report, err error) {
	output, err := w.run("report", "-json")
	if err == nil {
		err = json.Unmarshal(output, &r)
	}
	return r, err
}

func (w *workspace) halt() { _, _ = w.run("halt") } // deleting the folder does it too

var peakResident = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// pids are those of the agent and its providers.
func (w *workspace) pids() ([]string, error) {
	var status struct{ Agents []struct{ PID int } }
	output, err := w.run("status", "-json")
	if err = errors.Join(err, json.Unmarshal(output, &status)); err != nil || len(status.Agents) != 1 {
		return nil, errors.Join(err, errors.New("there is no agent"))
	}
	pids := []string{strconv.Itoa(status.Agents[0].PID)}
	lists, _ := filepath.Glob("/proc/" + pids[0] + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list) // a thread may have ended
		pids = append(pids, strings.Fields(string(bytes.TrimSpace(children)))...)
	}
	if len(pids) < 2 {
		return nil, errors.New("the agent's provider was not found")
	}
	return pids, nil
}

// peakKiB is the sum of the most memory that the agent and each of its providers has had.
func (w *workspace) peakKiB() (kib float64, err error) {
	pids, err := w.pids()
	if err != nil {
		return 0, err
	}
	for _, pid := range pids {
		text, err := os.ReadFile("/proc/" + pid + "/status")
		match := peakResident.FindSubmatch(text)
		if match == nil {
			return 0, errors.Join(err, fmt.Errorf("process %s has no peak memory", pid))
		}
		n, _ := strconv.ParseFloat(string(match[1]), 64)
		kib += n
	}
	return kib, nil
}

func (b *bench) pause(d time.Duration) {
	select {
	case <-b.ctx.Done():
	case <-time.After(d):
	}
}

// gets is a configuration in which every session is one GET.
func gets(url, path, simulation, population string) string {
	return fmt.Sprintf(`
		provider "http" { base_url = %q }
		action "http_request" "get" { path = "%s" }
		behavior "b" {
			step "s" { do = [action.get] }
		}`, url, path) + runs(simulation, population)
}

// runs is a simulation of one population of behavior "b", in which nothing may fail.
func runs(simulation, population string) string {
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

func lasting(seconds int) string { return fmt.Sprintf(`duration = "%ds"`, seconds) }

func atOnce(clients int) string { return fmt.Sprintf("clients = %d\nspawn_rate = 200000", clients) }
