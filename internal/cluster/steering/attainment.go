package steering

import (
	"fmt"
	"math"
	"time"

	"github.com/simload/simload/internal/state"
)

const (
	// allowedOutOfReach is the share of a run for which a target may be too high to reach.
	allowedOutOfReach = 0.05
	// chanceStdErrors is how many standard errors of an outcome's count are attributed to chance.
	chanceStdErrors = 3
	// fallenShare is the share of a target curve's peak below which the curve has "fallen": meeting it there is too easy.
	fallenShare = 0.5
)

// attainment decides which seconds count in status.Attainment, by which the run is judged.
type attainment struct {
	// lastClients and lastYield (outcomes per client-second) are from the controller's latest correction. settlesAt is
	// when that takes effect, or 0 once it has.
	lastClients int
	lastYield   float64
	settlesAt   time.Duration
	// overall is the attainment since caughtUpAt, when enough clients first took effect, or else since the start. It
	// replaces status.Attainment if the curve falls before the target is met.
	overall    state.Attainment
	caughtUpAt time.Duration
	// peak is the highest rate that was wanted since the last apply.
	peak float64
}

// recordAttainment adds a second to the sums that say how well the target has been met. Once a target has been met, the
// time that the controller takes to find a new level is left out.
func (c *controller) recordAttainment(o observation, lookahead float64) {
	a := &c.status.Attainment
	if c.ended {
		return
	}
	below := c.status.PerMinute != nil && *c.status.PerMinute < c.status.Wanted
	if c.status.OutOfReach != "" && below {
		a.TooHigh += time.Second
	}
	if a.Met && !c.status.Reached && c.status.OutOfReach == "" {
		return
	}
	switch {
	case a.Met || a.Fallen:
	case c.hasFallen():
		c.overall.Fallen, c.overall.TooHigh = true, a.TooHigh
		*a = c.overall
	default:
		c.restartAfterCorrection()
		c.noteCaughtUp()
	}
	wanted := c.status.Wanted / 60
	slack := tolerance * wanted
	if c.clients < c.maxClients && (a.Met || c.clients > 1) {
		slack = max(slack, wholeClientSlack*c.yield)
	}
	for _, record := range []*state.Attainment{a, &c.overall} {
		record.Wanted += wanted
		record.Lead += lookahead
		record.Counted += o.outcomes
		record.Slack += slack
		record.Variance += c.current.variancePerOutcome * wanted
	}
}

// hasFallen reports whether the wanted rate is now far below its peak.
func (c *controller) hasFallen() bool { return c.wantedAhead() < fallenShare*c.peak }

// restartAfterCorrection resets the attainment after each correction of the clients, and again when that has taken
// effect. A run that ends before it meets its target is then judged by its last number of clients.
func (c *controller) restartAfterCorrection() {
	a := &c.status.Attainment
	switch {
	case c.clients != c.lastClients && c.yield != c.lastYield:
		c.lastClients, c.lastYield, c.settlesAt = c.clients, c.yield, c.clock+c.settle
	case c.settlesAt > 0 && c.clock >= c.settlesAt:
		c.settlesAt = 0
	default:
		return
	}
	// Seconds that were on target are kept, since a longer period leaves less to chance.
	if math.Abs(excess(a.Counted, a.Wanted, a.Lead)) > a.Slack {
		a.Restart()
	}
}

// noteCaughtUp leaves the time that it took to reach enough clients out of the overall attainment.
func (c *controller) noteCaughtUp() {
	switch {
	case c.caughtUpAt == 0 && c.yieldKnown() && c.wantedAhead()/60/c.yield <= maxGrowth*c.provenClients:
		c.caughtUpAt = c.clock + time.Duration(c.settleSeconds())*time.Second
	case c.caughtUpAt == c.clock:
		c.overall.Restart()
	}
}

// noteMet resets the attainment when a target above zero is first met, unless it was met only because its curve fell.
func (c *controller) noteMet() {
	if a := &c.status.Attainment; !a.Met && !c.hasFallen() {
		a.Met = true
		a.Restart()
	}
}

// unmeasuredChance returns how far chance may move an amount whose variance has not been measured. It treats the
// outcome as a count of random events, but allows a quarter at most, since it may be some other quantity.
func unmeasuredChance(wanted float64) float64 { return min(2*math.Sqrt(wanted), wanted/4) }

// measuredChance is the same for an outcome whose variance has been measured. It allows half at most.
func measuredChance(a *state.Attainment) float64 { return min(2*math.Sqrt(a.Variance), a.Wanted/2) }

// MissReason says how a population missed its target, or returns "" if it did not.
func MissReason(r *state.Run, status *state.TargetStatus) string {
	a := &status.Attainment
	if a.TooHigh.Seconds() > allowedOutOfReach*r.Elapsed.Seconds() {
		return status.Cause
	}
	shortfall := -excess(a.Counted, a.Wanted, a.Lead)
	counts := fmt.Sprintf("%s were counted of the %s asked for", formatAmount(a.Counted), formatAmount(a.Wanted))
	remedy := "; if the run is too short for that, set start or lower settle"
	if shortfall < 0 {
		counts = fmt.Sprintf("%s were counted, more than the %s asked for", formatAmount(a.Counted), formatAmount(a.Wanted))
		remedy = "; lower start, or make each client produce less"
	}
	switch {
	case a.Met && shortfall > a.Slack+chanceStdErrors*math.Sqrt(a.Variance):
		return "after it was first met, " + counts
	case a.Met || !r.Phase.Ended() || r.SearchStep != nil: // a search step may be too short to find the level
		return ""
	case math.Abs(shortfall) <= a.Slack+max(unmeasuredChance(a.Wanted), measuredChance(a)):
		return ""
	case a.Fallen:
		return "it was not met before its curve fell, and " + counts + remedy
	}
	return "it was never met, and at its last number of clients " + counts + remedy
}
