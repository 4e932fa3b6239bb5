package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// reapCommand, as the first argument, makes this program run reap.
const reapCommand = "reap"

// overrun is how long a tool's processes may outlast the load before the benchmark gives up.
const overrun = time.Minute

func onCores(cores []int, command ...string) []string {
	var list []string
	for _, core := range cores {
		list = append(list, strconv.Itoa(core))
	}
	return append([]string{"taskset", "--cpu-list", strings.Join(list, ",")}, command...)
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
