package host

import (
	"context"
	"os"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

const pingInterval = 500 * time.Millisecond

// MaxSilence is the longest time between two responses of a healthy provider.
const MaxSilence = pingInterval + 100*time.Millisecond

// started is the zero of the times that a lastResponse holds.
var started = time.Now()

// lastResponse is when something last came from a provider.
type lastResponse struct{ sinceStarted atomic.Int64 }

func (r *lastResponse) mark() { r.sinceStarted.Store(int64(time.Since(started))) }

// LastSeen returns when the provider last responded. A provider that has died did so within MaxSilence of that time.
func (p *Process) LastSeen() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	latest := p.lastPing.sinceStarted.Load()
	for _, l := range p.links {
		latest = max(latest, l.lastReply.sinceStarted.Load())
	}
	return started.Add(time.Duration(latest))
}

// After this many health checks without a response, a provider counts as hung. The limits count ticks rather than time,
// so that a pause of simload itself does not make a provider look hung.
const (
	frozenTicks = 6   // for a provider that does not use the processor either
	busyTicks   = 120 // for a provider that uses the processor, and so may be too busy to respond
)

// hangDetector decides from a provider's responses and processor time whether it hangs.
type hangDetector struct {
	silentTicks int // ticks since the last response
	idleTicks   int // ticks since the last response or use of the processor
	cpu         int64
}

// tick records one health check, and reports whether the provider hangs. responded covers the time since the previous
// tick. cpu is the provider's total processor time, or negative if that cannot be read.
func (d *hangDetector) tick(responded bool, cpu int64) (hangs bool) {
	d.silentTicks++
	d.idleTicks++
	if responded {
		d.silentTicks = 0
	}
	if responded || cpu != d.cpu || cpu < 0 {
		d.idleTicks, d.cpu = 0, cpu
	}
	return d.idleTicks >= frozenTicks || d.silentTicks >= busyTicks
}

// watchHealth kills a provider that hangs. A reply to any call counts as a response.
func (p *Process) watchHealth() {
	go p.ping()
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	var detector hangDetector
	var countedCPU int64
	seen := p.LastSeen()
	for {
		select {
		case <-p.exited:
			return
		case <-ticker.C:
		}
		cpu := cpuUsed(p.cmd.Process.Pid)
		if cpu > countedCPU {
			providersCPU.Add(cpu - countedCPU)
			countedCPU = cpu
		}
		previous := seen
		seen = p.LastSeen()
		hangs := detector.tick(seen.After(previous), cpu)
		if hangs {
			p.hung.Store(true)
			p.abort()
			return
		}
	}
}

// ping sends health checks, one at a time, until the process exits.
func (p *Process) ping() {
	for {
		select {
		case <-p.exited:
			return
		case <-time.After(pingInterval):
		}
		_, err := p.health.Check(context.Background(), &grpc_health_v1.HealthCheckRequest{Service: plugin.GRPCServiceName})
		if !IsUnreachable(err) {
			p.lastPing.mark()
		}
	}
}

// IsUnreachable reports whether err means that the provider timed out or died, rather than that it returned an error.
func IsUnreachable(err error) bool {
	code := status.Code(err)
	return code == codes.DeadlineExceeded || code == codes.Unavailable || code == codes.Canceled
}

const cpuUnit = 10 * time.Millisecond

// providersCPU is the processor time of all providers, in cpuUnit, as of their last health checks.
var providersCPU atomic.Int64

// CPUUsed is the processor time of this process and of every provider that it has started. It stays 0 except on Linux.
func CPUUsed() time.Duration {
	return time.Duration(max(cpuUsed(os.Getpid()), 0)+providersCPU.Load()) * cpuUnit
}
