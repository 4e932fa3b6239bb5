package main

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/simload/simload/internal/output/report"
)

// timingServer records when each request arrives, by the number in its path.
type timingServer struct {
	listener net.Listener
	mu       sync.Mutex
	times    map[int]time.Time
	last     time.Time
}

func startTimingServer() (*timingServer, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &timingServer{listener: listener, times: map[int]time.Time{}}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.serve(conn)
		}
	}()
	return s, nil
}

func (s *timingServer) url() string { return "http://" + s.listener.Addr().String() }

// serve treats each read as one whole request, which holds on loopback.
func (s *timingServer) serve(conn net.Conn) {
	defer conn.Close()
	for buffer := make([]byte, 1024); ; {
		n, err := conn.Read(buffer)
		now := time.Now()
		if err != nil {
			return
		}
		path, _, _ := bytes.Cut(bytes.TrimPrefix(buffer[:n], []byte("GET /")), []byte(" "))
		s.mu.Lock()
		if number, err := strconv.Atoi(string(path)); err == nil {
			s.times[number] = now
		}
		s.last = now
		s.mu.Unlock()
		if _, err := conn.Write([]byte("HTTP/1.1 204 No Content\r\n\r\n")); err != nil {
			return
		}
	}
}

// stop closes the listener, and returns the arrival times and that of the last request.
func (s *timingServer) stop() (times map[int]time.Time, last time.Time) {
	s.listener.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.times, s.last
}

// arrivals checks that an open model delivers a high rate in full, and a low rate on time.
func (b *bench) arrivals() error {
	const high, low = 20_000, 1000
	duration := durationArg(longRunSeconds)
	w := b.newWorkspace(getConfig(b.nginx.plainURL, "/", duration, fmt.Sprint("arrivals = ", high)), b.toolCore)
	var r report.Report
	var cpu time.Duration
	served, err := servedDuring(b.nginx, func() (err error) {
		r, cpu, err = w.apply()
		return err
	})
	if err != nil {
		return err
	}
	delivered := 100 * float64(served.Requests) / float64(high*longRunSeconds)
	b.atLeast("delivered of 20,000 arrivals a second, on one core", "%.3f%%", delivered, 100)
	b.record("their lag at p99", "%.1f ms", *r.Metrics.Lag.P99)
	b.record("their share of the core", "%.0f%%", 100*cpu.Seconds()/r.DurationS)

	times, r, err := b.recordArrivals(getConfig("%s", "/${self.id}", duration, fmt.Sprint("arrivals = ", low)))
	if err != nil || len(times) != low*longRunSeconds {
		return errors.Join(err, fmt.Errorf("the server saw %d arrivals", len(times)))
	}
	var lateness []float64
	for k, at := range times {
		lateness = append(lateness, millis(at.Sub(*r.StartedAt))-(float64(k)+0.5)*1000/low)
	}
	b.atMost("median arrival behind its grid, at 1,000 a second", "%.3f ms", median(lateness), 0.25)
	return nil
}

// recordArrivals runs a configuration to its end against a timingServer, whose URL replaces the %s.
func (b *bench) recordArrivals(configuration string) (times map[int]time.Time, r report.Report, err error) {
	server, err := startTimingServer()
	if err != nil {
		return nil, r, err
	}
	r, _, err = b.newWorkspace(fmt.Sprintf(configuration, server.url()), b.toolCore).apply()
	times, _ = server.stop()
	return times, r, err
}

// overload checks that simload stays responsive when one core is asked for a million requests a second.
func (b *bench) overload() error {
	server, err := startTimingServer()
	if err != nil {
		return err
	}
	defer server.stop()
	w := b.newWorkspace(getConfig(server.url(), "/", "", "arrivals = 1000000"), b.toolCore)
	defer w.halt()
	if _, err := w.run("apply", "-auto-approve", "-detach"); err != nil {
		return err
	}
	b.sleep((longRunSeconds + 5) * time.Second)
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
	lagNotes := slices.DeleteFunc(r.Notes, func(n report.Note) bool { return n.Kind != "generator_lag" })
	b.atLeast("overloaded: notes that simload was the bottleneck", "%.0f", float64(len(lagNotes)), 1)
	return err
}
