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

// markAlive records that the provider has responded.
func (p *Process) markAlive() {
	p.answered.Store(true)
	p.lastSeen.Store(int64(time.Since(p.began)))
}

// LastSeen returns when the provider last responded. If it has stopped, it did so within MaxSilence of that time.
func (p *Process) LastSeen() time.Time { return p.began.Add(time.Duration(p.lastSeen.Load())) }

// These limits count ticks rather than time, so that a pause of simload itself does not make a provider look hung.
const (
	// frozenTicks is the limit for a provider that neither responds nor uses the processor.
	frozenTicks = 6
	// busyTicks is the limit for a provider that uses the processor, and so may be too busy to respond.
	busyTicks = 120
)

// hangDetector decides from a provider's responses and processor time whether it hangs.
type hangDetector struct {
	silentTicks int // ticks since the last response
	idleTicks   int // ticks since the last response or use of the processor
	cpu         int64
}

// tick records one health check, and reports whether the provider hangs. answered says whether it responded since the
// previous tick. cpu is its total processor time, or negative if that cannot be read.
func (d *hangDetector) tick(answered bool, cpu int64) (hangs bool) {
	d.silentTicks++
	d.idleTicks++
	if answered {
		d.silentTicks = 0
	}
	if answered || cpu != d.cpu || cpu < 0 {
		d.idleTicks, d.cpu = 0, cpu
	}
	return d.idleTicks >= frozenTicks || d.silentTicks >= busyTicks
}

// watchHealth kills a provider that hangs. A reply to any call counts as an answer.
func (p *Process) watchHealth() {
	go p.ping()
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	var detector hangDetector
	var counted int64
	for {
		select {
		case <-p.exited:
			return
		case <-ticker.C:
		}
		cpu := cpuUsed(p.cmd.Process.Pid)
		if cpu > counted {
			providersCPU.Add(cpu - counted)
			counted = cpu
		}
		answered := p.answered.Swap(false)
		hangs := detector.tick(answered, cpu)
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
			p.markAlive()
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
