package main

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/simload/simload/internal/output/report"
)

// clock is a server that notes when each request came, by the number that is its path.
type clock struct {
	listener net.Listener
	mu       sync.Mutex
	times    map[int]time.Time
	last     time.Time
}

func startClock() (*clock, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	c := &clock{listener: listener, times: map[int]time.Time{}}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go c.serve(conn)
		}
	}()
	return c, nil
}

func (c *clock) url() string { return "http://" + c.listener.Addr().String() }

// serve takes each read for a whole request, as it is on loopback.
func (c *clock) serve(conn net.Conn) {
	defer conn.Close()
	for buffer := make([]byte, 1024); ; {
		n, err := conn.Read(buffer)
		now := time.Now()
		if err != nil {
			return
		}
		path, _, _ := bytes.Cut(bytes.TrimPrefix(buffer[:n], []byte("GET /")), []byte(" "))
		c.mu.Lock()
		if number, err := strconv.Atoi(string(path)); err == nil {
			c.times[number] = now
		}
		c.last = now
		c.mu.Unlock()
		if _, err := conn.Write([]byte("HTTP/1.1 204 No Content\r\n\r\n")); err != nil {
			return
		}
	}
}

// stop ends the listening, and returns what was seen.
func (c *clock) stop() (times map[int]time.Time, last time.Time) {
	c.listener.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.times, c.last
}

// arrivals measures an open model: that a high rate is delivered, and a low one on time.
func (b *bench) arrivals() error {
	const high, low = 20_000, 1000
	w, err := b.workspace(gets(b.nginx.url, "/", lasting(b.seconds), fmt.Sprint("arrivals = ", high)), b.toolCore)
	if err != nil {
		return err
	}
	var r report.Report
	var cpu time.Duration
	served, err := b.nginx.servedDuring(func() (err error) {
		r, cpu, err = w.apply()
		return err
	})
	if err != nil {
		return err
	}
	b.atLeast("delivered of 20,000 arrivals a second, on one core", "%.3f%%", 100*float64(served)/float64(high*b.seconds), 100)
	b.note("their lag at p99", "%.1f ms", *r.Metrics.Lag.P99)
	b.note("their share of the core", "%.0f%%", 100*cpu.Seconds()/r.DurationS)

	times, r, err := b.clocked(gets("%s", "/${self.id}", lasting(b.seconds), fmt.Sprint("arrivals = ", low)))
	if err != nil || len(times) != low*b.seconds {
		return errors.Join(err, fmt.Errorf("the server saw %d arrivals", len(times)))
	}
	var behind []float64
	for k, at := range times {
		behind = append(behind, millis(at.Sub(*r.StartedAt))-(float64(k)+0.5)*1000/low)
	}
	slices.Sort(behind)
	b.atMost("median arrival behind its grid, at 1,000 a second", "%.3f ms", behind[len(behind)/2], 0.25)
	return nil
}

// clocked runs a configuration, with the server's address for its %s, to its end.
func (b *bench) clocked(configuration string) (times map[int]time.Time, r report.Report, err error) {
	server, err := startClock()
	if err != nil {
		return nil, r, err
	}
	w, err := b.workspace(fmt.Sprintf(configuration, server.url()), b.toolCore)
	if err == nil {
		r, _, err = w.apply()
	}
	times, _ = server.stop()
	return times, r, err
}

// overload asks one core for a million requests a second.
func (b *bench) overload() error {
	server, err := startClock()
	if err != nil {
		return err
	}
	defer server.stop()
	w, err := b.workspace(gets(server.url(), "/", "", "arrivals = 1000000"), b.toolCore)
	if err != nil {
		return err
	}
	defer w.halt()
	if _, err := w.run("apply", "-auto-approve", "-detach"); err != nil {
		return err
	}
	b.pause(time.Duration(b.seconds+5) * time.Second)
	kib, err := w.peakKiB()
	if err != nil {
		return err
	}
	halted := time.Now()
	if _, err := w.run("halt"); err != nil {
		return err
	}
	_, last := server.stop()
	r, err := w.report()
	b.atMost("overloaded: peak memory", "%.0f MiB", kib/1024, 1024)
	b.atMost("overloaded: gaps, from missed heartbeats", "%.0f", float64(len(r.Gaps)), 0)
	b.atMost("overloaded: from starting halt to the last request", "%.0f ms", millis(last.Sub(halted)), 250)
	blamed := slices.DeleteFunc(r.Notes, func(n report.Note) bool { return n.Kind != "generator_lag" })
	b.atLeast("overloaded: notes that simload was the bottleneck", "%.0f", float64(len(blamed)), 1)
	return err
}

// start measures the wait for a plan and for the first request.
func (b *bench) start() error {
	w, err := b.rideshare()
	if err != nil {
		return err
	}
	var plans, firsts []float64
	for range 5 {
		took, err := w.timed("plan")
		if err != nil {
			return err
		}
		began := time.Now()
		times, _, err := b.clocked(gets("%s", "/0", "", "clients = 1\ntotal_sessions = 1"))
		if err != nil {
			return err
		}
		plans, firsts = append(plans, took), append(firsts, millis(times[0].Sub(began)))
	}
	b.atMost("plan of the rideshare example, median of 5", "%.0f ms", slices.Sorted(slices.Values(plans))[2], 300)
	b.atMost("from starting apply to the first request, median of 5", "%.0f ms", slices.Sorted(slices.Values(firsts))[2], 500)
	return nil
}

// rideshare installs a copy of the example, with its provider.
func (b *bench) rideshare() (*workspace, error) {
	w, err := b.workspace("", b.serverCore, b.toolCore)
	if err != nil {
		return nil, err
	}
	provider := filepath.Join(w.folder, "bin", "simload-provider-rideshare")
	err = errors.Join(os.CopyFS(w.folder, os.DirFS("examples/rideshare")), os.MkdirAll(filepath.Dir(provider), 0o700))
	if err = errors.Join(err, os.Symlink(filepath.Join(b.bin, filepath.Base(provider)), provider)); err == nil {
		_, err = w.run("init")
	}
	return w, err
}
