package engine

import (
	"time"

	"github.com/simload/simload/internal/lang/program"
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
	wanted := p.model.TakeWanted(now-p.run.start, min(now, p.end)-p.run.start)
	if !p.ended {
		p.sessions.Open.Wanted += wanted
	}
}
