package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// reapCommand, as the first argument, makes this program run reap.
const reapCommand = "reap"

func onCores(cores []int, command ...string) []string {
	return append([]string{"taskset", "--cpu-list", commaList(cores)}, command...)
}

func commaList(numbers []int) string {
	var list []string
	for _, n := range numbers {
		list = append(list, strconv.Itoa(n))
	}
	return strings.Join(list, ",")
}

// output runs a command and returns what it prints. An error includes its standard error.
func output(ctx context.Context, command ...string) ([]byte, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stderr = &stderr
	text, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", strings.Join(command, " "), err, text, &stderr)
	}
	return text, err
}

// job is a command that runs under a reaper, so that every process that it starts stays a descendant of that.
type job struct {
	reaper *exec.Cmd
	output bytes.Buffer
	// ended is closed once all of the processes have exited and err is set.
	ended chan struct{}
	err   error
}

func startJob(ctx context.Context, command []string) (*job, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	j := &job{ended: make(chan struct{})}
	j.reaper = exec.CommandContext(ctx, self, append([]string{reapCommand}, command...)...)
	j.reaper.Stdout, j.reaper.Stderr = &j.output, &j.output
	j.reaper.WaitDelay = time.Second
	if err := j.reaper.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(j.ended)
		if err := j.reaper.Wait(); err != nil {
			j.err = fmt.Errorf("%w\n%s", errors.Join(ctx.Err(), err), &j.output)
		}
	}()
	return j, nil
}

func (j *job) wait() error {
	<-j.ended
	return j.err
}

// pids returns the job's living processes, without the reaper.
func (j *job) pids() []int { return processTree(j.reaper.Process.Pid)[1:] }

// cpu returns the user and system time that the job's processes have used so far, including those that have exited.
func (j *job) cpu() (time.Duration, error) {
	total, err := exitedChildrenCPU(j.reaper.Process.Pid)
	for _, pid := range j.pids() {
		own, ownErr := processCPU(pid)
		children, childrenErr := exitedChildrenCPU(pid)
		total += own + children
		err = errors.Join(err, ownErr, childrenErr)
	}
	return total, err
}

// finalCPU returns the user and system time of a job that has ended.
func (j *job) finalCPU() time.Duration {
	return j.reaper.ProcessState.UserTime() + j.reaper.ProcessState.SystemTime()
}

// treeCPU runs a command and returns the user and system time of it and all its descendants.
func treeCPU(ctx context.Context, command []string) (time.Duration, error) {
	j, err := startJob(ctx, command)
	if err == nil {
		err = j.wait()
	}
	if err != nil {
		return 0, err
	}
	return j.finalCPU(), nil
}

// processTree returns a process and then its descendants.
func processTree(pid int) []int {
	pids := []int{pid}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid)) // the pattern is valid
	for _, list := range lists {
		children, _ := os.ReadFile(list) // a thread may have ended
		for field := range strings.FieldsSeq(string(children)) {
			if child, err := strconv.Atoi(field); err == nil {
				pids = append(pids, processTree(child)...)
			}
		}
	}
	return pids
}

// processCPU reads a process's CPU clock, which counts nanoseconds and includes the threads that have ended.
func processCPU(pid int) (time.Duration, error) {
	const schedulerClock = 2
	clock := int32(^pid<<3 | schedulerClock) // the id that clock_getcpuclockid(3) returns
	var now unix.Timespec
	if err := unix.ClockGettime(clock, &now); err != nil {
		return 0, fmt.Errorf("reading the CPU clock of process %d: %w", pid, err)
	}
	return time.Duration(now.Nano()), nil
}

// exitedChildrenCPU returns the CPU time of the children that a process has waited for, in whole ticks of 10 ms.
func exitedChildrenCPU(pid int) (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	// These are cutime and cstime in proc(5), counted from the end of the name, which may have spaces.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	user, userErr := strconv.Atoi(fields[13])
	system, systemErr := strconv.Atoi(fields[14])
	return time.Duration(user+system) * 10 * time.Millisecond, errors.Join(userErr, systemErr)
}

// reap runs a command, adopts every process that it orphans, and waits for all of them. The kernel adds a process's CPU
// time to the process that waits for it, so a detached agent is counted too.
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
