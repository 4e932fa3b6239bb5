package coordinator

import (
	"fmt"
	"math"
	"time"

	"github.com/simload/simload/internal/model"
)

const (
	// allowedOutOfReach is the share of a run for which a target may be too high to reach.
	allowedOutOfReach = 0.05
	// chanceErrors is how many standard errors of an outcome's count are put down to chance.
	chanceErrors = 3
)

// account adds a second to the record of how well the target has been met. The time
// that the controller takes to find a new level is left out, once it has met one.
func (c *controller) account(b beat) {
	a := &c.aim.Attainment
	if c.ended {
		return
	}
	below := c.aim.PerMinute != nil && *c.aim.PerMinute < c.aim.Wanted
	if c.aim.OutOfReach != "" && below {
		a.TooHigh += time.Second
	}
	if a.Met && !c.aim.Reached && c.aim.OutOfReach == "" {
		return
	}
	if !a.Met {
		c.followClients()
	}
	wanted := c.aim.Wanted / 60
	slack := tolerance * wanted
	if c.clients < c.maxClients && (a.Met || c.clients > 1) {
		slack = max(slack, wholeClientSlack*c.yield)
	}
	a.Wanted += wanted
	a.Counted += b.outcomes
	a.Slack += slack
	a.Variance += c.survey.spread * wanted
}

// followClients keeps the record to the latest number of clients while the target has yet to
// be met, so that a run which ends before the next survey is judged by where it has come to.
func (c *controller) followClients() {
	if c.clients != c.accounted {
		c.accounted, c.settlesAt = c.clients, c.clock+c.settle
		c.aim.Attainment.Restart()
	} else if c.settlesAt > 0 && c.clock >= c.settlesAt {
		c.settlesAt = 0
		c.aim.Attainment.Restart()
	}
}

// noteMet starts the record afresh when a target above zero is first met.
func (c *controller) noteMet() {
	if a := &c.aim.Attainment; !a.Met {
		a.Met = true
		a.Restart()
	}
}

// unmeasuredChance is what chance may add to or take from an amount whose variance has not been measured.
// It takes the outcome for a count of random events, up to a quarter, since it may be any other amount.
func unmeasuredChance(wanted float64) float64 { return min(2*math.Sqrt(wanted), wanted/4) }

// missedTarget says how a population missed its target, or nothing if it did not.
func missedTarget(r *model.Run, aim *model.Aim) string {
	a := &aim.Attainment
	if a.TooHigh.Seconds() > allowedOutOfReach*r.Elapsed.Seconds() {
		return aim.Cause
	}
	short := a.Wanted - a.Counted
	counts := fmt.Sprintf("%s came of the %s asked for", figure(a.Counted), figure(a.Wanted))
	switch {
	case a.Met && short > a.Slack+chanceErrors*math.Sqrt(a.Variance):
		return "after it was first met, " + counts
	case a.Met || !r.Phase.Ended() || r.Trial != nil: // a trial may be too short to find the level
		return ""
	case math.Abs(short) > a.Slack+unmeasuredChance(a.Wanted):
		return "it was never met, and at its last number of clients " + counts +
			"; if the run is too short for that, set start or lower settle"
	}
	return ""
}
