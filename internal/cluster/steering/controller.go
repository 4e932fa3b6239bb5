package steering

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

const (
	// tolerance is how far from its target a rate may be and still meet it.
	tolerance = 0.1
	// wholeClientSlack is how far it may be in any case, in yields of one client, since clients come whole.
	wholeClientSlack = 0.6
	// maxGrowth bounds the clients, as a multiple of the most whose effect has been seen.
	maxGrowth = 4
	// maxYieldDrop bounds the clients added for one fall in yield, which may be the start of an outage.
	maxYieldDrop = 1.5
	// A survey is precise, or good enough for a large correction, when its
	// noise is at most this share of it.
	preciseNoise, roughNoise = 0.03, 0.15
	// minDueOutcomes must have been due before their absence means anything.
	minDueOutcomes = 20
	// farBelowShare is the share of its target under which a rate is raised on a few outcomes.
	farBelowShare = 0.5
)

// goal is what a controller is asked for.
type goal struct {
	outcome    string
	perMinute  *traffic.Curve
	settle     time.Duration
	maxClients int
}

// controller steers one population to a rate of an outcome. It learns the yield
// of a client, and asks for the rate that is wanted a settle from now, divided
// by that. Nothing is integrated, so nothing winds up while a change is on its way.
type controller struct {
	goal
	status  state.TargetStatus
	clients int
	// ended is set once the population has come to its end.
	ended bool
	// lastClients and lastYield are the correction that the aim's attainment is for, and settlesAt when it has shown.
	lastClients int
	lastYield   float64
	settlesAt   time.Duration
	// overall is the attainment since caughtUpAt, when enough clients first had their effect, or else since the start.
	overall    state.Attainment
	caughtUpAt time.Duration
	// peak is the highest rate that was wanted since the last apply.
	peak float64

	// clock is the time on the target's curve, which a hold stops.
	clock time.Duration
	// recentClients are the active clients of the last settle, by the second.
	recentClients []int
	// cooldown is how many beats must pass before the next survey begins.
	cooldown int
	current  measurement
	// yield is in outcomes for each client-second; it is 0 until it is known.
	yield float64
	// sparse is the survey of far too few clients that yield comes from, if it does. The next survey replaces that yield.
	sparse measurement
	// relativeNoise is the least noise, as a share, of the surveys that yield comes from.
	relativeNoise float64
	// provenClients is the most clients whose effect has been seen.
	provenClients float64
	// baseline is the last survey in which more clients had brought more.
	baseline measurement
	// ceiling is set while more clients would be of no use.
	ceiling int
}

func newController(g goal, start int, clock time.Duration) *controller {
	c := &controller{clients: start, lastClients: start, clock: clock}
	c.retarget(g)
	return c
}

// retarget keeps what is known of the yield, and judges the target afresh.
func (c *controller) retarget(g goal) {
	if g.outcome != c.outcome {
		c.yield, c.provenClients, c.current, c.sparse = 0, 0, measurement{}, measurement{}
	}
	c.goal, c.baseline, c.ceiling, c.peak = g, measurement{}, 0, 0
	c.status = state.TargetStatus{
		Outcome: g.outcome, Wanted: g.perMinute.At(c.clock),
		Missed: c.status.Missed, Cause: c.status.Cause, Attainment: c.status.Attainment,
	}
	c.clients = min(c.clients, g.maxClients)
	c.pause()
}

func (c *controller) settleSeconds() int { return int(math.Ceil(c.settle.Seconds())) }

// pause drops the survey under way, and lets a settle pass before the next.
func (c *controller) pause() {
	c.current, c.cooldown = measurement{spread: c.current.spread}, c.settleSeconds()+1
}

// step takes in the next second.
func (c *controller) step(o observation) {
	c.status.Wanted = c.perMinute.At(c.clock + time.Second/2)
	c.peak = max(c.peak, c.status.Wanted)
	lead := (c.wantedAhead() - c.status.Wanted) / 60
	c.clock += time.Second
	c.recentClients = append(c.recentClients[max(len(c.recentClients)-c.settleSeconds(), 0):], o.active)
	if c.cooldown > 0 {
		c.cooldown--
	} else {
		c.current.add(o, c.status.Wanted/60, lead, slices.Min(c.recentClients), slices.Max(c.recentClients))
		c.evaluate()
	}
	if c.status.OutOfReach != "" {
		c.status.Missed, c.status.Cause = c.status.Missed+time.Second, c.status.OutOfReach
	}
	c.recordAttainment(o, lead)
	c.clients = c.chooseClients(o.active)
}

// wantedAhead is the rate that clients are chosen for: the one a settle from now.
func (c *controller) wantedAhead() float64 {
	ahead := c.clock + c.settle
	if end, ends := c.perMinute.End(); ends {
		ahead = min(ahead, end-1)
	}
	return c.perMinute.At(ahead)
}

// evaluate acts on the survey under way, if it says enough.
func (c *controller) evaluate() {
	m := c.current
	switch {
	case c.isComplete():
		c.current = m.next()
		c.updateStatus(m)
		c.updateYield(m)
	case c.isFarBelowTarget(&m):
		c.status.PerMinute = new(60 * m.perSecond(m.outcomes))
		c.status.OutOfReach, c.ceiling = "", 0
		c.sparse, c.yield = m, m.maxOutcomes()/m.minClients
		c.provenClients = max(c.provenClients, m.perSecond(m.minClients))
		c.pause()
	}
}

func (c *controller) minSeconds() int { return max(c.settleSeconds()/2, 4) }

// yieldKnown reports whether the yield has been measured with nearly enough clients.
func (c *controller) yieldKnown() bool { return c.yield > 0 && c.sparse.seconds == 0 }

// isFarBelowTarget reports whether a survey that is too noisy to tell the yield still shows that far more clients are
// needed. Once added clients stop raising the rate, only a complete survey can tell whether more are of use.
func (c *controller) isFarBelowTarget(m *measurement) bool {
	if c.yieldKnown() || m.seconds < c.minSeconds() || m.outcomes <= 0 || m.minClients == 0 {
		return false
	}
	// A single client may bring nothing for a whole survey by chance, so the ceiling for that ends with an outcome.
	capped := c.ceiling > 1 || c.ceiling == 1 && c.yield > 0
	if capped || c.clients >= c.maxClients || m.denied > 0 {
		return false
	}
	if last := &c.sparse; last.seconds > 0 && m.perSecond(m.outcomes) < maxYieldDrop*last.perSecond(last.outcomes) {
		return false
	}
	return m.maxOutcomes() <= farBelowShare*min(m.wanted, m.wanted+m.lead)
}

// isComplete reports whether the survey says enough to act on. A large error
// shows through noise sooner than a small one.
func (c *controller) isComplete() bool {
	m, shortest := &c.current, c.minSeconds()
	switch {
	case m.seconds < shortest:
		return false
	case m.outcomes <= 0:
		return m.wanted == 0 || m.seconds >= 4*shortest && m.wanted >= minDueOutcomes
	case m.maxClients == 0 || m.noise() <= preciseNoise*m.outcomes:
		return true
	case m.noise() <= roughNoise*m.outcomes:
		return m.seconds >= 8*shortest || c.isUrgent(m)
	}
	return m.seconds >= 30*shortest && (m.outcomes >= 2*m.noise() || m.wanted >= minDueOutcomes)
}

// isUrgent reports whether a rough survey is enough: the yield is rough or plainly wrong,
// or more clients wait on it. Whether they bring no more takes a good one to tell.
func (c *controller) isUrgent(m *measurement) bool {
	clients := m.perSecond(m.minClients)
	if c.refinesYield(m) && clients < 2*c.baseline.perSecond(c.baseline.maxClients) {
		return true
	}
	if c.baseline.seconds > 0 && clients > (1+tolerance)*c.baseline.perSecond(c.baseline.maxClients) && !c.beatsBaseline(m) {
		return false
	}
	return !c.yieldKnown() || m.nearestYield(c.yield, 4) != c.yield || clients+1 > maxGrowth*c.provenClients
}

// refinesYield reports whether a survey has twice the evidence of any before it, while the yield is roughly known.
func (c *controller) refinesYield(m *measurement) bool {
	return c.relativeNoise > tolerance/2 && m.noise()/m.outcomes <= c.relativeNoise/math.Sqrt2
}

// beatsBaseline reports whether a survey's rate is plainly above the base's.
func (c *controller) beatsBaseline(m *measurement) bool {
	return m.perSecond(m.outcomes)-3*c.gainNoise(m) > (1+tolerance)*c.baseline.perSecond(c.baseline.outcomes)
}

func (c *controller) gainNoise(m *measurement) float64 {
	return math.Hypot(m.perSecond(m.noise()), c.baseline.perSecond(c.baseline.noise()))
}

func (c *controller) updateYield(m measurement) {
	if m.outcomes <= 0 || m.maxClients == 0 {
		return
	}
	c.provenClients = max(c.provenClients, m.perSecond(m.minClients), 1)
	before, first := c.yield, !c.yieldKnown()
	switch {
	case first:
		c.sparse, c.relativeNoise = measurement{}, 1
		// The highest yield that fits asks for the fewest clients.
		c.yield = (m.outcomes + m.noise()) / max(m.minClients, 1)
	case m.noise() > preciseNoise*m.outcomes && m.nearestYield(before, 4) != before:
		// A survey that was cut short for being extreme is likely to exaggerate.
		c.yield = max(m.nearestYield(before, 2), before/maxYieldDrop)
	default:
		near := m.nearestYield(before, 1)
		c.yield = max((near+m.nearestYield(near, 0))/2, before/maxYieldDrop)
	}
	if first && maxGrowth*m.outcomes < m.wanted {
		c.sparse = m // the next survey has four times the clients, and so says far more
	}
	c.relativeNoise = min(c.relativeNoise, m.noise()/m.outcomes)
	if math.Abs(c.yield-before) > tolerance*before {
		c.pause()
	}
}

func (c *controller) chooseClients(active int) int {
	limit := c.maxClients
	if c.ceiling > 0 {
		limit = min(limit, c.ceiling)
	}
	if float64(active) < (1-tolerance)*float64(c.clients) {
		limit = min(limit, c.clients) // those already asked for have yet to come
	}
	if c.yield == 0 {
		return min(max(c.clients, 1), limit)
	}
	need := min(c.wantedAhead()/60/c.yield, maxGrowth*c.provenClients, float64(limit))
	if need == 0 {
		return 0
	}
	return max(int(math.Round(need)), 1)
}

// updateStatus says whether a survey met the target, and if not, whether a later one can.
func (c *controller) updateStatus(m measurement) {
	c.status.PerMinute = new(60 * m.perSecond(m.outcomes))
	slack := tolerance * m.wanted
	if clients := m.perSecond(m.minClients); clients > 1 && clients < float64(c.maxClients) {
		slack = max(slack, wholeClientSlack*m.outcomes/clients)
	}
	var why string
	off := excess(m.outcomes, m.wanted, m.lead)
	if off < -slack-m.noise() {
		why = c.shortfallCause(m)
	} else {
		c.baseline, c.ceiling = m, 0
		c.status.Reached = c.status.Reached || math.Abs(off) <= slack
		if m.wanted > 0 && math.Abs(off) <= slack {
			c.noteMet()
		}
		if off > slack+m.noise() && m.perSecond(m.maxClients) <= 1 {
			why = "it cannot be brought lower with fewer clients"
		}
	}
	if c.status.OutOfReach = ""; why != "" {
		c.status.OutOfReach = fmt.Sprintf("%s is at %s a minute against a target of %s, and %s",
			c.outcome, formatAmount(*c.status.PerMinute), formatAmount(60*m.perSecond(m.wanted)), why)
	}
}

// shortfallCause returns what keeps the rate down, or nothing if more clients may yet raise it.
func (c *controller) shortfallCause(m measurement) string {
	clients := m.perSecond(m.minClients)
	switch {
	case m.denied > tolerance/2*(m.maxClients+m.denied):
		return fmt.Sprintf("a pool or a limit allows only %.0f of the %d clients asked for", m.perSecond(m.maxClients), c.clients)
	case clients >= (1-preciseNoise)*float64(c.maxClients):
		return fmt.Sprintf("the population is at max_clients (%d)", c.maxClients)
	case m.outcomes <= 0 && m.maxClients > 0:
		c.baseline, c.ceiling = measurement{}, max(c.clients, 1)
		return fmt.Sprintf("none came in %d s, so no clients are added; if it takes longer to come, raise settle", m.seconds)
	case c.baseline.seconds == 0 || clients <= c.baseline.perSecond(c.baseline.maxClients) || c.beatsBaseline(&m):
		c.baseline, c.ceiling = m, 0
	case c.ceiling > 0 || c.isSaturated(m):
		// Staying above the base lets a recovery show as a rise in the rate.
		c.ceiling = int(math.Ceil(m.perSecond(m.maxClients)))
		return fmt.Sprintf("more clients bring no more: %.0f did about as well as %.0f", c.baseline.perSecond(c.baseline.maxClients), clients)
	}
	return ""
}

// isSaturated judges a survey that is hardly above the base. That is also how it
// looks when other populations bring most of the outcome, so the gain for each
// added client must be too small to get there within max_clients.
func (c *controller) isSaturated(m measurement) bool {
	base := &c.baseline
	from, to := base.perSecond(base.maxClients), m.perSecond(m.minClients)
	if to < 2*from {
		return false
	}
	gain := max(m.perSecond(m.outcomes)-base.perSecond(base.outcomes), 0) + 2*c.gainNoise(&m)
	return gain/(to-from)*(float64(c.maxClients)-to) < m.perSecond(m.wanted-m.outcomes)
}

func formatAmount(perMinute float64) string {
	if perMinute < 10 && perMinute != math.Round(perMinute) {
		return fmt.Sprintf("%.2g", perMinute)
	}
	return fmt.Sprintf("%.0f", perMinute)
}
