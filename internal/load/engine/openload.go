package engine

import (
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
)

// countOpenLoad adds to a sample what an open population wanted, and its clients if the sample completes a second.
func (lin *lineage) countOpenLoad(now time.Duration) {
	p := lin.current
	endOfSecond := p.run.nextSecond()
	p.countWantedArrivals(min(now, endOfSecond))
	if p.script.Model == program.Open && now >= endOfSecond {
		level := lin.level(now)
		lin.sessions.Open.Desired += int64(level.Desired)
		lin.sessions.Open.Active += int64(level.Active)
	}
}

// countWantedArrivals counts this agent's share of the arrivals that the curve has asked for since the last call.
func (p *population) countWantedArrivals(now time.Duration) {
	from, until := p.wantedUntil, min(now, p.end)-p.run.start
	p.wantedUntil = max(from, now-p.run.start)
	if p.load == nil || p.ended || p.script.Model != program.Open || p.script.TotalSessions > 0 || until <= from {
		return
	}
	share := float64(p.run.share.Len()) / traffic.Shards
	p.sessions.Open.Wanted += share * (p.load.Integral(until) - p.load.Integral(from))
}
