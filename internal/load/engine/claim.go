package engine

// A claim runs ahead of the sessions that have started by claimFactor times as many as started since the
// last sample. It does so by at least minClaimAhead, and otherwise by at most one claimParts-th of the total.
const (
	claimFactor   = 3
	claimParts    = 50
	minClaimAhead = 2
)

// sessionClaim tells the coordinator ahead of time how many of total_sessions an agent may start before its
// next sample. If the agent dies, the claim counts as used and the other agents start the rest.
type sessionClaim struct {
	// started counts the sessions up to the last sample, and ahead those that it claimed beyond them.
	started, ahead int64
}

// renewClaim returns the sessions to claim in a sample, counted from the run's start. It must be called
// once for each sample, before the tally is taken.
func (p *population) renewClaim() int64 {
	recent, total := p.sessions.Started, p.script.TotalSessions
	p.claim.started += recent
	switch {
	case total == 0:
		return 0
	case p.ended:
		return p.admitted
	case p.run.multiAgent:
		p.claim.ahead = max(min(claimFactor*recent, total/claimParts), minClaimAhead)
	default: // a lone agent takes no extra samples, so its claim has to last a second
		p.claim.ahead = recent + minClaimAhead
	}
	return min(p.claim.started+p.claim.ahead, p.admitted+max(p.sessionsLeft(), 0))
}

// claimRunsLow reports whether half of the claim is used, so that a sample must renew it.
func (p *population) claimRunsLow() bool {
	started := p.sessions.Started
	return p.script.TotalSessions > 0 && started > 0 && 2*started >= p.claim.ahead
}
