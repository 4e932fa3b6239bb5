package main

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
)

// stack is one sample of a CPU profile: the names of its functions, from the innermost out. The kernel's are included.
type stack []string

// minSamples is the fewest samples of a profile that can tell 3% from 4%.
const minSamples = 1000

// recordProfile samples the stacks of these processes for the length of the window, and returns the file's path. It
// needs no hardware counters.
func (b *bench) recordProfile(perf string, pids []int) (string, error) {
	// The frequency is a prime, so that sampling does not keep step with a timer.
	const perSecond = "2999"
	path := filepath.Join(b.dir, "perf.data")
	_, err := output(b.ctx, perf, "record", "--event=cpu-clock", "--freq="+perSecond, "--call-graph=fp",
		"--no-buildid", "--no-buildid-cache", "--pid="+commaList(pids), "--output="+path,
		"--", "sleep", strconv.Itoa(b.seconds))
	return path, err
}

func (b *bench) readProfile(perf, path string) ([]stack, error) {
	text, err := output(b.ctx, perf, "script", "--input="+path, "--fields=ip,sym", "--no-inline")
	if err != nil {
		return nil, err
	}
	// Without the right to sample the kernel, perf leaves it out and only warns. Its addresses are the highest.
	if !bytes.Contains(text, []byte("\tffff")) {
		return nil, errors.New("the profile leaves out the kernel; run `sysctl kernel.perf_event_paranoid=1`")
	}
	stacks := parseStacks(string(text))
	if len(stacks) < minSamples {
		return nil, fmt.Errorf("the profile has only %d samples", len(stacks))
	}
	return stacks, nil
}

// parseStacks reads the output of `perf script`: an address and a name for each frame, and a blank line after a stack.
func parseStacks(text string) (stacks []stack) {
	for sample := range strings.SplitSeq(text, "\n\n") {
		var s stack
		for line := range strings.Lines(sample) {
			if _, name, ok := strings.Cut(strings.TrimSpace(line), " "); ok {
				s = append(s, strings.TrimSuffix(name, ".abi0"))
			}
		}
		if len(s) > 0 {
			stacks = append(stacks, s)
		}
	}
	return stacks
}
