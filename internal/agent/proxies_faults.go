package agent

import (
	"context"
	"slices"
	"time"

	"github.com/simload/simload/internal/fault/proxymsg"
	"github.com/simload/simload/internal/fault/window"
	"github.com/simload/simload/internal/state"
)

// proxyPatience is how long a proxy has to take its rules. One that does not may
// still be injecting the last, and so is replaced.
const proxyPatience = 2 * time.Second

// inject gives each proxy the faults that are in force, and returns when to do so again.
func (ps *proxies) inject(ctx context.Context, news *proxyNews) time.Time {
	now := time.Now()
	next := now.Add(tendEvery)
	var leases []window.ActiveFault
	// An agent that is refused for its clock cannot tell when a window is.
	if pulse := news.member.pulse; !news.last && pulse.standing().Refused == "" {
		var opens time.Time
		if leases, opens = news.ActiveFaults(now, now.Add(-pulse.permit.Overdue())); !opens.IsZero() && opens.Before(next) {
			next = opens
		}
	}
	for _, l := range leases {
		if l.Until.Before(next) {
			next = l.Until
		}
	}
	for _, p := range ps.posts {
		if p.proxy == nil {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(leases), func(l window.ActiveFault) bool { return l.Dependency != p.name })
		if err := ps.grant(ctx, p, own); err != nil && ctx.Err() == nil {
			ps.log.Printf("%v; restarting its proxy", err)
			for _, l := range ps.book.Applied(p.name) {
				ps.book.AddStats(l, state.FaultStats{Crashes: 1})
			}
			ps.close(p)
		}
	}
	return next
}

// grant reads the counts on both sides of the change, so that a fault's calls take in all that it touched.
func (ps *proxies) grant(ctx context.Context, p *post, leases []window.ActiveFault) error {
	old := ps.book.Applied(p.name)
	if len(old)+len(leases) == 0 {
		return p.proxy.Err()
	}
	if err := ps.count(ctx, p, old); err != nil {
		return err
	}
	var rules []proxymsg.Rule
	now := time.Now()
	for _, l := range leases {
		if rule := l.Rule(now); rule.Lifetime > 0 {
			rules = append(rules, rule)
		}
	}
	if err := patiently(ctx, func(ctx context.Context) error { return p.proxy.SetRules(ctx, rules) }); err != nil {
		return err
	}
	ps.book.SetApplied(now, p.name, leases)
	either := slices.DeleteFunc(slices.Clone(old), func(o window.ActiveFault) bool {
		return slices.ContainsFunc(leases, func(l window.ActiveFault) bool { return l.Key() == o.Key() })
	})
	return ps.count(ctx, p, append(either, leases...))
}

// count books what the proxy has seen since its last reading to the leases that it had meanwhile.
func (ps *proxies) count(ctx context.Context, p *post, leases []window.ActiveFault) error {
	return patiently(ctx, func(ctx context.Context) error {
		counts, err := p.proxy.Counts(ctx)
		if err != nil {
			return err
		}
		for _, l := range leases {
			ps.book.AddStats(l, l.StatsBetween(p.counted, counts))
		}
		p.counted = counts
		return nil
	})
}

// patiently asks twice: a request that a freeze of the agent overtook times out, though the proxy is well.
func patiently(ctx context.Context, request func(context.Context) error) (err error) {
	for range 2 {
		attempt, cancel := context.WithTimeout(ctx, proxyPatience/2)
		err = request(attempt)
		if cancel(); err == nil {
			break
		}
	}
	return err
}
