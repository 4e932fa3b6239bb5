package host

import (
	"context"
	"time"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

const pingEvery = 500 * time.Millisecond

// MaxSilence is how long a provider that works goes without a sign of life.
const MaxSilence = pingEvery + 100*time.Millisecond

// noteAnswer records a sign of life.
func (p *Process) noteAnswer() {
	p.answered.Store(true)
	p.heardAfter.Store(int64(time.Since(p.began)))
}

// LastSeen is when the provider last gave a sign of life. If it has stopped, it did so within MaxSilence of that.
func (p *Process) LastSeen() time.Time { return p.began.Add(time.Duration(p.heardAfter.Load())) }

// These count beats of pingEvery, so that time in which simload itself stood still is not held against a provider.
const (
	// frozenAfter is for a provider that neither answers nor uses the processor.
	frozenAfter = 6
	// spinningAfter is for one that may be too busy to answer.
	spinningAfter = 120
)

// vitals judges a provider by its signs of life.
type vitals struct {
	silent, still int
	cpu           int64
}

// beat takes what was seen since the last one, and reports whether the provider hangs.
// cpu is the processor time that it has used, or negative where that cannot be read.
func (v *vitals) beat(answered bool, cpu int64) (hangs bool) {
	v.silent, v.still = v.silent+1, v.still+1
	if answered {
		v.silent = 0
	}
	if answered || cpu != v.cpu || cpu < 0 {
		v.still, v.cpu = 0, cpu
	}
	return v.still >= frozenAfter || v.silent >= spinningAfter
}

// watchHealth kills a provider that hangs. A reply to any call counts as an answer.
func (p *Process) watchHealth() {
	go p.ping()
	beats := time.NewTicker(pingEvery)
	defer beats.Stop()
	for v, counted := new(vitals), int64(0); ; {
		select {
		case <-p.exited:
			return
		case <-beats.C:
		}
		cpu := cpuUsed(p.cmd.Process.Pid)
		if cpu > counted {
			providersCPU.Add(cpu - counted)
			counted = cpu
		}
		if v.beat(p.answered.Swap(false), cpu) {
			p.hung.Store(true)
			p.abort()
			return
		}
	}
}

// ping keeps one health check out at a time.
func (p *Process) ping() {
	for {
		select {
		case <-p.exited:
			return
		case <-time.After(pingEvery):
		}
		_, err := p.health.Check(context.Background(), &grpc_health_v1.HealthCheckRequest{Service: plugin.GRPCServiceName})
		if !IsUnreachable(err) {
			p.noteAnswer()
		}
	}
}

// IsUnreachable tells a provider's silence or death from an error that it has sent.
func IsUnreachable(err error) bool {
	code := status.Code(err)
	return code == codes.DeadlineExceeded || code == codes.Unavailable || code == codes.Canceled
}
