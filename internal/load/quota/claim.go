package quota

// A Claim exceeds the started sessions by claimFactor times those that started since the last sample, but by at most
// total_sessions/maxClaimDivisor, and by at least minClaimAhead.
const (
	claimFactor     = 3
	maxClaimDivisor = 50
	minClaimAhead   = 2
)

// Claim tells the coordinator ahead of time how many of total_sessions an agent may start before its next sample. If
// the agent dies, the claim counts as used and the other agents start the rest.
type Claim struct {
	// started counts the sessions up to the last sample. ahead is how many more that sample claimed.
	started, ahead int64
	// noted counts the calls of NoteStart since the last sample.
	noted int64
}

// Renew returns the sessions for a sample to claim, counted from the run's start. recent have started since the last.
func (c *Claim) Renew(recent, totalSessions int64, multiAgent bool) int64 {
	c.started, c.noted = c.started+recent, 0
	if multiAgent {
		c.ahead = max(min(claimFactor*recent, totalSessions/maxClaimDivisor), minClaimAhead)
	} else { // a lone agent takes no extra samples, so its claim has to last a second
		c.ahead = recent + minClaimAhead
	}
	return c.started + c.ahead
}

// NoteStart counts a session against the claim.
func (c *Claim) NoteStart() { c.noted++ }

// RunsLow reports whether half of the claim is used, so that a sample must renew it.
func (c *Claim) RunsLow() bool { return c.noted > 0 && 2*c.noted >= c.ahead }
