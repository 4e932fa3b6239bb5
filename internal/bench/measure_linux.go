package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// reapCommand, as the first argument, makes this program run reap.
const reapCommand = "reap"

// overrun is how long a tool's processes may outlast the load before the benchmark gives up.
const overrun = time.Minute

type result struct {
	tool     string
	requests int64
	cpu      time.Duration
}

// micros is the CPU time of one request.
func (r result) micros() float64 { return r.cpu.Seconds() * 1e6 / float64(r.requests) }

func measure(ctx context.Context, t tool, l load, server *nginx, core int) (result, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(l.seconds)*time.Second+overrun)
	defer cancel()
	command, err := t.prepare(l)
	if err != nil {
		return result{}, err
	}
	before, err := server.served()
	if err != nil {
		return result{}, err
	}
	cpu, err := treeCPU(ctx, onCore(core, command...))
	if err != nil {
		return result{}, err
	}
	after, err := server.served()
	if err == nil && after == before {
		err = errors.New("nginx saw no requests")
	}
	return result{t.name, after - before, cpu}, err
}

func onCore(core int, command ...string) []string {
	return append([]string{"taskset", "--cpu-list", strconv.Itoa(core)}, command...)
}

// treeCPU runs a command and returns the user and system time of all the processes that came of it.
func treeCPU(ctx context.Context, command []string) (time.Duration, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	reaper := exec.CommandContext(ctx, self, append([]string{reapCommand}, command...)...)
	reaper.WaitDelay = time.Second
	if output, err := reaper.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("%w\n%s", errors.Join(ctx.Err(), err), output)
	}
	return reaper.ProcessState.UserTime() + reaper.ProcessState.SystemTime(), nil
}

// reap runs a command, adopts every process that it orphans, and waits for
// them all. The kernel adds a process's CPU time to whoever waits for it, so
// an agent that detaches is counted too.
func reap(command []string) error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	failure := cmd.Run()
	for {
		_, err := unix.Wait4(-1, nil, 0, nil)
		if errors.Is(err, unix.ECHILD) {
			return failure
		}
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
