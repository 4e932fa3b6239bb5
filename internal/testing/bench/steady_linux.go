package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// warmUp is the time from the first request to the start of the window. A tool runs for a second longer than the
	// window, so it is still sending when the window ends.
	warmUp = 750 * time.Millisecond
	// exitTimeout is how long a tool's processes may take to start and to exit.
	exitTimeout = time.Minute
)

// runSeconds is how long a tool is asked to run, for its steady state to be measured.
func (b *bench) runSeconds() int { return b.seconds + 1 }

func (b *bench) window() time.Duration { return time.Duration(b.seconds) * time.Second }

// reading is a server's count and a tool's CPU time at one moment.
type reading struct {
	count
	cpu time.Duration
	at  time.Time
}

func read(s server, j *job) (reading, error) {
	c, countErr := s.count()
	cpu, cpuErr := j.cpu()
	return reading{c, cpu, time.Now()}, errors.Join(countErr, cpuErr)
}

// steadyState is the result of one run of a tool.
type steadyState struct {
	// micros is the CPU time for each request in the window, and perSecond is their rate.
	micros, perSecond float64
	// startUp is the CPU time before the first request.
	startUp time.Duration
	// total is the server's count for the whole run.
	total count
}

// measureSteadyState runs a command that sends load for runSeconds, and measures a window after its warm-up.
func (b *bench) measureSteadyState(s server, command []string) (steadyState, error) {
	ctx, cancel := context.WithTimeout(b.ctx, b.window()+exitTimeout)
	defer cancel()
	before, err := s.count()
	if err != nil {
		return steadyState{}, err
	}
	j, err := startJob(ctx, command)
	if err != nil {
		return steadyState{}, err
	}
	first, from, until, err := b.readWindow(s, j, before)
	if err := errors.Join(j.wait(), err); err != nil {
		return steadyState{}, err
	}
	after, err := s.count()
	if err != nil {
		return steadyState{}, err
	}
	requests := float64(until.Requests - from.Requests)
	if requests == 0 || after.Requests == until.Requests {
		return steadyState{}, fmt.Errorf("the load ended before the window did\n%s", &j.output)
	}
	return steadyState{
		micros:    (until.cpu - from.cpu).Seconds() * 1e6 / requests,
		perSecond: requests / until.at.Sub(from.at).Seconds(),
		startUp:   first.cpu,
		total:     after.minus(before),
	}, nil
}

// readWindow returns the readings at the first request and at the two ends of the window.
func (b *bench) readWindow(s server, j *job, before count) (first, from, until reading, err error) {
	if err := awaitRequest(s, j, before); err != nil {
		return first, from, until, err
	}
	first, firstErr := read(s, j)
	b.sleep(warmUp)
	from, fromErr := read(s, j)
	b.sleep(b.window())
	until, untilErr := read(s, j)
	return first, from, until, errors.Join(firstErr, fromErr, untilErr)
}

func awaitRequest(s server, j *job, before count) error {
	for {
		now, err := s.count()
		if err != nil || now.Requests > before.Requests {
			return err
		}
		select {
		case <-j.ended:
			return fmt.Errorf("the server saw no request\n%s", &j.output)
		case <-time.After(2 * time.Millisecond):
		}
	}
}
