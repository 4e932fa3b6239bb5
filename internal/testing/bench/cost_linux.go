package main

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/simload/simload/internal/server/view"
)

var (
	//go:embed session.sim.hcl
	sessionConfiguration string
	//go:embed locustfile.py
	locustfile []byte
)

// contender is one tool generating one kind of load, with closed-model clients that never pause.
type contender struct {
	name    string
	command []string
	// limit is its maximum CPU time per request, as a multiple of wrk's. It is 0 for tools other than simload.
	limit float64
}

// cost compares the CPU time per request across tools.
func (b *bench) cost() error {
	contenders, err := b.contenders()
	if err != nil {
		return err
	}
	var wrk float64
	for _, c := range contenders {
		micros, err := b.microsPerRequest(c.command)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		wrk = cmp.Or(wrk, micros) // wrk is the first contender
		what := fmt.Sprintf("%s: %.1f µs a request", c.name, micros)
		if c.limit > 0 {
			b.atMost(what, "%.2f × wrk", micros/wrk, c.limit)
		} else {
			b.record(what, "%.2f × wrk", micros/wrk)
		}
	}
	return nil
}

func (b *bench) contenders() ([]contender, error) {
	wrk, noWrk := findProgram("apt-get install wrk", "wrk")
	vegeta, noVegeta := findProgram("make bench", filepath.Join(b.bin, "vegeta"), "vegeta")
	locust, noLocust := findProgram("micromamba create -y -p bin/locust -c conda-forge locust",
		filepath.Join(b.bin, "locust", "bin", "locust"), "locust")
	url, clients, seconds := b.nginx.url, strconv.Itoa(b.clients), fmt.Sprint(b.seconds, "s")
	targets, script := filepath.Join(b.dir, "targets"), filepath.Join(b.dir, "locustfile.py")
	get := b.newWorkspace(getConfig(url, "/", durationArg(b.seconds), clientsArg(b.clients)), b.toolCore)
	provider := fmt.Sprintf("provider \"http\" { base_url = %q }\n", url)
	simulation := simulationConfig(durationArg(b.seconds), clientsArg(b.clients))
	session := b.newWorkspace(provider+sessionConfiguration+simulation, b.toolCore)
	err := errors.Join(noWrk, noVegeta, noLocust, get.err, session.err,
		os.WriteFile(targets, []byte("GET "+url+"/\n"), 0o600), os.WriteFile(script, locustfile, 0o600))
	if err != nil {
		return nil, err
	}
	pinned := func(command ...string) []string { return onCores([]int{b.toolCore}, command...) }
	locustCommand := func(user string) []string {
		return pinned(locust, "-f", script, "--headless", "--only-summary", "-u", clients, "-r", clients, "-t", seconds, "-H",
			url, user)
	}
	return []contender{
		{"GET, wrk", pinned(wrk, "-t1", "-c"+clients, "-d"+seconds, url+"/"), 0},
		{"GET, simload", get.command("apply", "-auto-approve"), 2.2},
		{"GET, vegeta", pinned(vegeta, "attack", "-rate=0", "-workers="+clients, "-max-workers="+clients,
			"-duration="+seconds, "-targets="+targets, "-output="+os.DevNull), 0},
		{"GET, Locust", locustCommand("Get"), 0},
		{"session, simload", session.command("apply", "-auto-approve"), 2.8},
		{"session, Locust", locustCommand("Session"), 0},
	}, nil
}

// microsPerRequest divides the CPU time of a command's whole process tree by the requests that nginx counted.
func (b *bench) microsPerRequest(command []string) (float64, error) {
	ctx, cancel := context.WithTimeout(b.ctx, time.Duration(b.seconds)*time.Second+exitTimeout)
	defer cancel()
	var cpu time.Duration
	requests, err := b.nginx.servedDuring(func() (err error) {
		cpu, err = treeCPU(ctx, command)
		return err
	})
	if err == nil && requests == 0 {
		err = errors.New("nginx saw no requests")
	}
	return cpu.Seconds() * 1e6 / float64(requests), err
}

// noopWorkspace creates a workspace whose sessions run the given number of actions of the no-op provider.
func (b *bench) noopWorkspace(actions int, simulation, population string, cores ...int) *workspace {
	var blocks, names strings.Builder
	for i := range actions {
		fmt.Fprintf(&blocks, "action \"noop_call\" \"a%d\" {}\n", i)
		fmt.Fprintf(&names, "action.a%d, ", i)
	}
	w := b.newWorkspace(fmt.Sprintf(`
		simload {
			required_providers {
				noop = { path = %q }
			}
		}
		%s
		behavior "b" {
			step "s" { do = [%s] }
		}`, filepath.Join(b.bin, "simload-provider-noop"), &blocks, &names)+simulationConfig(simulation, population),
		cores...)
	_, w.err = w.run("init")
	return w
}

// scaling measures how cost grows with cores, clients, length and actions.
func (b *bench) scaling() (err error) {
	// measure returns a run's actions a second, and its CPU time.
	measure := func(actions int, simulation, population string, cores ...int) (rate, cpu float64) {
		if err != nil {
			return 0, 0
		}
		r, took, failure := b.noopWorkspace(actions, simulation, population, cores...).apply()
		err = failure
		return r.Metrics.PerSecond, took.Seconds()
	}
	oneCoreRate, cpu := measure(1, durationArg(b.seconds), clientsArg(2000), b.toolCore)
	twoCoreRate, _ := measure(1, durationArg(b.seconds), clientsArg(2000), b.serverCore, b.toolCore)
	b.record("no-op actions a second, on one core", "%.0f", oneCoreRate)
	b.record("CPU of one, with the engine and start-up", "%.1f µs", 1e6*cpu/oneCoreRate/float64(b.seconds))
	b.atLeast("two cores over one", "%.2f ×", twoCoreRate/oneCoreRate, 1.6)
	twoCopiesRate, failure := b.twoCopies()
	b.record("two separate copies, a core each, over one", "%.2f ×", twoCopiesRate/oneCoreRate)
	err = cmp.Or(err, failure)

	paced := func(clients int) string { return clientsArg(clients) + "\npace = \"1s\"" }
	_, base := measure(2, durationArg(2), paced(2000), b.toolCore)
	_, clients := measure(2, durationArg(2), paced(20_000), b.toolCore)
	_, length := measure(2, durationArg(20), paced(2000), b.toolCore)
	_, actions := measure(20, durationArg(2), paced(2000), b.toolCore)
	b.atMost("CPU with ten times the clients", "%.1f ×", clients/base, 10)
	b.atMost("CPU with ten times the length", "%.1f ×", length/base, 10)
	b.atMost("CPU with ten times the actions", "%.1f ×", actions/base, 10)
	return cmp.Or(err, b.flatMemory())
}

// twoCopies returns the actions per second of two runs on a core each, which is the limit for one run on two cores.
func (b *bench) twoCopies() (float64, error) {
	var rates [2]float64
	var group errgroup.Group
	for i, core := range []int{b.serverCore, b.toolCore} {
		group.Go(func() error {
			r, _, err := b.noopWorkspace(1, durationArg(b.seconds), clientsArg(2000), core).apply()
			rates[i] = r.Metrics.PerSecond
			return err
		})
	}
	err := group.Wait()
	return rates[0] + rates[1], err
}

// flatMemory checks that memory stops growing during a run at full speed.
func (b *bench) flatMemory() error {
	w := b.noopWorkspace(1, "", clientsArg(2000), b.toolCore)
	defer w.halt()
	if _, err := w.run("apply", "-auto-approve"); err != nil {
		return err
	}
	b.sleep(3 * time.Second)
	early, err := w.peakKiB()
	b.sleep(27 * time.Second)
	late, failure := w.peakKiB()
	b.atMost("peak memory after 30 s at full speed, over that after 3 s", "%.2f ×", late/early, 1.2)
	return cmp.Or(err, failure)
}

const (
	// dashboardPairs counts the measurements with and without a dashboard. It is odd, so that one is the median.
	dashboardPairs = 7
	dashboardPolls = 3
	benchToken     = "bench"
)

// dashboard measures the share of a core that an open dashboard uses, which a saturated run would lose. The load is
// light, since the CPU time of a saturated run varies by far more than that share.
func (b *bench) dashboard() error {
	duration := durationArg(2*dashboardPairs*dashboardPolls + 10)
	w := b.newWorkspace(getConfig(b.nginx.url, "/", duration, "arrivals = 20"), b.toolCore)
	address, err := freeAddress()
	if err := errors.Join(w.err, err); err != nil {
		return err
	}
	defer w.halt()
	apply := append([]string{"SIMLOAD_LISTEN=" + address, "SIMLOAD_TOKEN=" + benchToken},
		w.command("apply", "-auto-approve", "-detach")...)
	if out, err := exec.CommandContext(b.ctx, "env", apply...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	pids, err := w.pids()
	if err != nil {
		return err
	}
	var percents []float64
	for range dashboardPairs {
		withoutDashboard, err1 := b.percentOfACore(pids[0], func() error { return nil })
		withDashboard, err2 := b.percentOfACore(pids[0], func() error { return poll(b.ctx, "http://"+address) })
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		percents = append(percents, withDashboard-withoutDashboard)
	}
	slices.Sort(percents)
	what := fmt.Sprintf("An open dashboard (pairs from %.2f to %.2f)", percents[0], percents[dashboardPairs-1])
	b.atMost(what, "%.2f%% of a core", percents[dashboardPairs/2], 2)
	return nil
}

// percentOfACore returns the CPU use of a process while do is called once a second.
func (b *bench) percentOfACore(pid string, do func() error) (float64, error) {
	before, err := cpuTime(pid)
	for range dashboardPolls {
		err = errors.Join(err, do())
		b.sleep(time.Second)
	}
	after, readErr := cpuTime(pid)
	return 100 * (after - before).Seconds() / dashboardPolls, errors.Join(err, readErr)
}

// cpuTime sums the scheduler's times for each thread, which are more precise than the process's total.
func cpuTime(pid string) (sum time.Duration, _ error) {
	threads, _ := filepath.Glob("/proc/" + pid + "/task/*/schedstat")
	for _, thread := range threads {
		var d time.Duration
		text, _ := os.ReadFile(thread) // a thread may have ended
		if _, err := fmt.Sscan(string(text), &d); err == nil {
			sum += d
		}
	}
	if sum == 0 {
		return 0, fmt.Errorf("process %s has no CPU time", pid)
	}
	return sum, nil
}

// poll makes the requests that the dashboard page makes on each refresh.
func poll(ctx context.Context, url string) error {
	var status view.Workspace
	data, err := fetch(ctx, url+"/v1/status")
	err = errors.Join(err, json.Unmarshal(data, &status))
	if err != nil || len(status.Runs) == 0 {
		return errors.Join(err, errors.New("the dashboard shows no run"))
	}
	_, err = fetch(ctx, url+"/v1/runs/"+status.Runs[0].Run)
	return err
}

func fetch(ctx context.Context, url string) ([]byte, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	r.Header.Set("Authorization", "Bearer "+benchToken)
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, errors.New(reply.Status)
	}
	return io.ReadAll(reply.Body)
}
