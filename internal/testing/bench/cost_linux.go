package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

var (
	//go:embed session.sim.hcl
	sessionConfiguration string
	//go:embed locustfile.py
	locustfile []byte
)

// contender is one tool making one kind of load, with closed clients that never pause.
type contender struct {
	name    string
	command []string
	// limit is the most that it may cost, as a multiple of wrk; 0 for the other tools.
	limit float64
}

// cost compares the CPU time of a request.
func (b *bench) cost() error {
	contenders, err := b.contenders()
	if err != nil {
		return err
	}
	var wrk float64
	for _, c := range contenders {
		micros, err := b.microsARequest(c.command)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		if wrk == 0 {
			wrk = micros
		}
		what := fmt.Sprintf("%s: %.1f µs a request", c.name, micros)
		if c.limit > 0 {
			b.atMost(what, "%.2f × wrk", micros/wrk, c.limit)
		} else {
			b.note(what, "%.2f × wrk", micros/wrk)
		}
	}
	return nil
}

func (b *bench) contenders() ([]contender, error) {
	wrk, noWrk := find("apt-get install wrk", "wrk")
	vegeta, noVegeta := find("make bench", filepath.Join(b.bin, "vegeta"), "vegeta")
	locust, noLocust := find("micromamba create -y -p bin/locust -c conda-forge locust", filepath.Join(b.bin, "locust", "bin", "locust"), "locust")
	url, clients, seconds := b.nginx.url, strconv.Itoa(b.clients), fmt.Sprint(b.seconds, "s")
	targets, script := filepath.Join(b.dir, "targets"), filepath.Join(b.dir, "locustfile.py")
	get, err1 := b.workspace(gets(url, "/", lasting(b.seconds), atOnce(b.clients)), b.toolCore)
	session, err2 := b.workspace(fmt.Sprintf("provider \"http\" { base_url = %q }\n", url)+sessionConfiguration+runs(lasting(b.seconds), atOnce(b.clients)), b.toolCore)
	err := errors.Join(noWrk, noVegeta, noLocust, err1, err2, os.WriteFile(targets, []byte("GET "+url+"/\n"), 0o600), os.WriteFile(script, locustfile, 0o600))
	if err != nil {
		return nil, err
	}
	pinned := func(command ...string) []string { return onCores([]int{b.toolCore}, command...) }
	swarm := func(user string) []string {
		return pinned(locust, "-f", script, "--headless", "--only-summary", "-u", clients, "-r", clients, "-t", seconds, "-H", url, user)
	}
	return []contender{
		{"GET, wrk", pinned(wrk, "-t1", "-c"+clients, "-d"+seconds, url+"/"), 0},
		{"GET, simload", get.command("apply", "-auto-approve"), 2.2},
		{"GET, vegeta", pinned(vegeta, "attack", "-rate=0", "-workers="+clients, "-max-workers="+clients, "-duration="+seconds, "-targets="+targets, "-output="+os.DevNull), 0},
		{"GET, Locust", swarm("Get"), 0},
		{"session, simload", session.command("apply", "-auto-approve"), 2.8},
		{"session, Locust", swarm("Session"), 0},
	}, nil
}

// microsARequest divides the CPU time of a command's whole process tree by nginx's own count.
func (b *bench) microsARequest(command []string) (float64, error) {
	ctx, cancel := context.WithTimeout(b.ctx, time.Duration(b.seconds)*time.Second+overrun)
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
