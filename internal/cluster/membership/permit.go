package membership

import "time"

// Grant is a permit as it stands. The zero Grant has never been given.
type Grant struct {
	Until time.Time
	// lapses counts the renewals that came too late.
	lapses int
}

// Covers reports whether the grant allows anything to be sent now.
func (g Grant) Covers(now time.Time) bool { return beforeByBothClocks(now, g.Until) }

// Renewed returns the grant that follows this one.
func (g Grant) Renewed(now, until time.Time) Grant {
	if !g.Until.IsZero() && !g.Covers(now) {
		g.lapses++
	}
	return Grant{until, g.lapses}
}

// Lapse is the reason for the gap that a Gate opens.
const Lapse = "the agent missed its heartbeat"

// Gate holds an engine to its grants.
type Gate struct {
	// Grant is the one that was last checked.
	Grant     Grant
	Suspended bool
}

// Check comes before each turn of an engine, and says whether to suspend it, and then whether to
// resume it. A lapse suspends it even if the grant has been renewed since, as on waking from a freeze.
func (gate *Gate) Check(now time.Time, g Grant) (suspend, resume bool) {
	valid := g.Covers(now)
	suspend = !gate.Suspended && (!valid || g.lapses != gate.Grant.lapses)
	resume = valid && (gate.Suspended || suspend)
	gate.Grant, gate.Suspended = g, !valid
	return suspend, resume
}
