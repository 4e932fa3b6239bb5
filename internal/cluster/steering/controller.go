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
	// tolerance is how far a rate may be from its target, as a share, and still meet it.
	tolerance = 0.1
	// wholeClientSlack is the error that is always allowed, as a share of what one client produces.
	wholeClientSlack = 0.6
	// maxGrowth bounds the clients, as a multiple of provenClients.
	maxGrowth = 4
	// maxYieldDrop bounds the factor by which one measurement lowers the output per client, which may be an outage.
	maxYieldDrop = 1.5
	// A measurement is precise if its standard error is at most preciseNoise of its outcomes. Up to roughNoise it is
	// rough, which is good enough for a large correction.
	preciseNoise, roughNoise = 0.03, 0.15
	// minDueOutcomes is how many outcomes must have been due before their absence means anything.
	minDueOutcomes = 20
	// farBelowShare is the share of its target below which a rate is raised on the evidence of a few outcomes.
	farBelowShare = 0.5
)

// goal is a population's target block. settle is how long a change of clients takes to show in the outcome.
type goal struct {
	outcome    string
	perMinute  *traffic.Curve
	settle     time.Duration
	maxClients int
}

// controller sizes one population so that an outcome comes at the target rate. It estimates the yield (the outcomes
// that one client produces per second), and asks for the rate that is wanted one settle time from now, divided by the
// yield. It has no integral term, so nothing winds up while a change is taking effect.
type controller struct {
	goal
	// clients is the output: how many clients the population should have.
	clients int
	status  state.TargetStatus
	// clock is the time on the target's curve, which a hold stops.
	clock time.Duration
	// ended is set once the population has come to its end.
	ended bool

	collector
	estimate
	saturation
	attainment
}

// collector collects seconds into the next measurement.
type collector struct {
	current measurement
	// cooldown is how many seconds to skip first, while a change takes effect.
	cooldown int
	// recentClients are the active clients in each second of the last settle time.
	recentClients []int
}

// estimate is what the measurements have shown of the yield.
type estimate struct {
	// yield is in outcomes per client-second, or 0 until it is known.
	yield float64
	// relativeNoise is the lowest noise, as a share of the outcomes, among the measurements that yield is based on.
	relativeNoise float64
	// provisional is set if yield comes from a measurement of far too few clients, which the next one overrides.
	provisional measurement
	// provenClients is the highest number of clients whose effect has been measured.
	provenClients float64
}

// saturation detects that more clients no longer raise the rate.
type saturation struct {
	// baseline is the last measurement in which more clients produced more.
	baseline measurement
	// ceiling caps the clients while more would not help. It is 0 otherwise.
	ceiling int
}

func newController(g goal, start int, clock time.Duration) *controller {
	c := &controller{clients: start, clock: clock, attainment: attainment{lastClients: start}}
	c.retarget(g)
	return c
}

// retarget switches to a new goal. It keeps the yield, unless the outcome has changed.
func (c *controller) retarget(g goal) {
	if g.outcome != c.outcome {
		c.yield, c.provenClients, c.current, c.provisional = 0, 0, measurement{}, measurement{}
	}
	c.goal, c.saturation, c.peak = g, saturation{}, 0
	c.status = state.TargetStatus{
		Outcome: g.outcome, Wanted: g.perMinute.At(c.clock),
		Missed: c.status.Missed, Cause: c.status.Cause, Attainment: c.status.Attainment,
	}
	c.clients = min(c.clients, g.maxClients)
	c.restartMeasurement()
}

func (c *controller) settleSeconds() int { return int(math.Ceil(c.settle.Seconds())) }

// restartMeasurement discards the current measurement, and waits one settle time before the next.
func (c *controller) restartMeasurement() {
	c.current = measurement{variancePerOutcome: c.current.variancePerOutcome}
	c.cooldown = c.settleSeconds() + 1
}

func (c *controller) step(o observation) {
	c.status.Wanted = c.perMinute.At(c.clock + time.Second/2)
	c.peak = max(c.peak, c.status.Wanted)
	lookahead := (c.wantedAhead() - c.status.Wanted) / 60
	c.clock += time.Second
	c.recentClients = append(c.recentClients[max(len(c.recentClients)-c.settleSeconds(), 0):], o.active)
	if c.cooldown > 0 {
		c.cooldown--
	} else {
		c.current.add(o, c.status.Wanted/60, lookahead, slices.Min(c.recentClients), slices.Max(c.recentClients))
		c.evaluate()
	}
	if c.status.OutOfReach != "" {
		c.status.Missed, c.status.Cause = c.status.Missed+time.Second, c.status.OutOfReach
	}
	c.recordAttainment(o, lookahead)
	c.clients = c.chooseClients(o.active)
}

// wantedAhead returns the rate that clients are chosen for: the target one settle time from now.
func (c *controller) wantedAhead() float64 {
	ahead := c.clock + c.settle
	if end, ends := c.perMinute.End(); ends {
		ahead = min(ahead, end-1)
	}
	return c.perMinute.At(ahead)
}

// evaluate acts on the current measurement, if that is conclusive.
func (c *controller) evaluate() {
	m := c.current
	switch {
	case c.isComplete():
		c.current = m.next()
		c.updateStatus(m)
		c.updateYield(m)
	case c.isFarBelowTarget(&m):
		c.status.PerMinute = new(60 * m.rate())
		c.status.OutOfReach, c.ceiling = "", 0
		c.provisional, c.yield = m, m.maxOutcomes()/m.minClientSeconds
		c.provenClients = max(c.provenClients, m.minClients())
		c.restartMeasurement()
	}
}

func (c *controller) minSeconds() int { return max(c.settleSeconds()/2, 4) }

// yieldKnown reports whether the yield has been measured with nearly enough clients.
func (c *controller) yieldKnown() bool { return c.yield > 0 && c.provisional.seconds == 0 }

// isFarBelowTarget reports whether a measurement that is too noisy to give the yield still shows that far more clients
// are needed. Once added clients stop raising the rate, only a complete measurement can tell whether more would help.
func (c *controller) isFarBelowTarget(m *measurement) bool {
	if c.yieldKnown() || m.seconds < c.minSeconds() || m.outcomes <= 0 || m.minClientSeconds == 0 {
		return false
	}
	// One client may produce nothing in a whole measurement by chance, so a ceiling of 1 ends with the first outcome.
	capped := c.ceiling > 1 || c.ceiling == 1 && c.yield > 0
	if capped || c.clients >= c.maxClients || m.denied > 0 {
		return false
	}
	if last := &c.provisional; last.seconds > 0 && m.rate() < maxYieldDrop*last.rate() {
		return false
	}
	return m.maxOutcomes() <= farBelowShare*min(m.wanted, m.wanted+m.lookahead)
}

// isComplete reports whether the current measurement is conclusive. The larger the error, the sooner it is.
func (c *controller) isComplete() bool {
	m, shortest := &c.current, c.minSeconds()
	switch {
	case m.seconds < shortest:
		return false
	case m.outcomes <= 0:
		return m.wanted == 0 || m.seconds >= 4*shortest && m.wanted >= minDueOutcomes
	case m.maxClientSeconds == 0 || m.noise() <= preciseNoise*m.outcomes:
		return true
	case m.noise() <= roughNoise*m.outcomes:
		return m.seconds >= 8*shortest || c.isUrgent(m)
	}
	return m.seconds >= 30*shortest && (m.outcomes >= 2*m.noise() || m.wanted >= minDueOutcomes)
}

// isUrgent reports whether a rough measurement is enough: the yield is rough or clearly wrong, or maxGrowth holds the
// clients back until they are measured. It takes a precise measurement to show that more clients produce no more.
func (c *controller) isUrgent(m *measurement) bool {
	clients := m.minClients()
	if c.refinesYield(m) && clients < 2*c.baseline.maxClients() {
		return true
	}
	if c.baseline.seconds > 0 && clients > (1+tolerance)*c.baseline.maxClients() && !c.beatsBaseline(m) {
		return false
	}
	return !c.yieldKnown() || m.nearestYield(c.yield, 4) != c.yield || clients+1 > maxGrowth*c.provenClients
}

// refinesYield reports whether a measurement halves the variance of a yield that is still rough.
func (c *controller) refinesYield(m *measurement) bool {
	return c.relativeNoise > tolerance/2 && m.noise()/m.outcomes <= c.relativeNoise/math.Sqrt2
}

func (c *controller) beatsBaseline(m *measurement) bool {
	return m.rate()-3*c.gainNoise(m) > (1+tolerance)*c.baseline.rate()
}

func (c *controller) gainNoise(m *measurement) float64 {
	return math.Hypot(m.perSecond(m.noise()), c.baseline.perSecond(c.baseline.noise()))
}

func (c *controller) updateYield(m measurement) {
	if m.outcomes <= 0 || m.maxClientSeconds == 0 {
		return
	}
	c.provenClients = max(c.provenClients, m.minClients(), 1)
	before, first := c.yield, !c.yieldKnown()
	switch {
	case first:
		c.provisional, c.relativeNoise = measurement{}, 1
		// The highest yield that fits asks for the fewest clients.
		c.yield = (m.outcomes + m.noise()) / max(m.minClientSeconds, 1)
	case m.noise() > preciseNoise*m.outcomes && m.nearestYield(before, 4) != before:
		// A measurement that was ended early for being extreme is likely to exaggerate.
		c.yield = max(m.nearestYield(before, 2), before/maxYieldDrop)
	default:
		near := m.nearestYield(before, 1)
		c.yield = max((near+m.nearestYield(near, 0))/2, before/maxYieldDrop)
	}
	if first && maxGrowth*m.outcomes < m.wanted {
		c.provisional = m // the next one has four times the clients, and so is far more precise
	}
	c.relativeNoise = min(c.relativeNoise, m.noise()/m.outcomes)
	if math.Abs(c.yield-before) > tolerance*before {
		c.restartMeasurement()
	}
}

func (c *controller) chooseClients(active int) int {
	limit := c.maxClients
	if c.ceiling > 0 {
		limit = min(limit, c.ceiling)
	}
	if float64(active) < (1-tolerance)*float64(c.clients) {
		limit = min(limit, c.clients) // the clients already asked for have not started yet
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

// updateStatus records whether a measurement met the target and, if not, whether the target is out of reach.
func (c *controller) updateStatus(m measurement) {
	c.status.PerMinute = new(60 * m.rate())
	slack := tolerance * m.wanted
	if clients := m.minClients(); clients > 1 && clients < float64(c.maxClients) {
		slack = max(slack, wholeClientSlack*m.outcomes/clients)
	}
	var why string
	deviation := excess(m.outcomes, m.wanted, m.lookahead)
	if deviation < -slack-m.noise() {
		why = c.shortfallCause(m)
	} else {
		c.baseline, c.ceiling = m, 0
		c.status.Reached = c.status.Reached || math.Abs(deviation) <= slack
		if m.wanted > 0 && math.Abs(deviation) <= slack {
			c.noteMet()
		}
		if deviation > slack+m.noise() && m.maxClients() <= 1 {
			why = "it cannot be brought lower with fewer clients"
		}
	}
	c.status.OutOfReach = ""
	if why != "" {
		c.status.OutOfReach = fmt.Sprintf("%s is at %s a minute against a target of %s, and %s",
			c.outcome, formatAmount(*c.status.PerMinute), formatAmount(60*m.perSecond(m.wanted)), why)
	}
}

// shortfallCause returns what keeps the rate down, or "" if more clients may raise it. It also updates the ceiling.
func (c *controller) shortfallCause(m measurement) string {
	clients := m.minClients()
	switch {
	case m.denied > tolerance/2*(m.maxClientSeconds+m.denied):
		return fmt.Sprintf("a pool or a limit allows only %.0f of the %d clients asked for", m.maxClients(), c.clients)
	case clients >= (1-preciseNoise)*float64(c.maxClients):
		return fmt.Sprintf("the population is at max_clients (%d)", c.maxClients)
	case m.outcomes <= 0 && m.maxClientSeconds > 0:
		c.baseline, c.ceiling = measurement{}, max(c.clients, 1)
		return fmt.Sprintf("none was counted in %d s, so no clients are added; if it takes longer, raise settle", m.seconds)
	case c.baseline.seconds == 0 || clients <= c.baseline.maxClients() || c.beatsBaseline(&m):
		c.baseline, c.ceiling = m, 0
	case c.ceiling > 0 || c.isSaturated(m):
		// Staying above the baseline lets a recovery show as a rise in the rate.
		c.ceiling = int(math.Ceil(m.maxClients()))
		return fmt.Sprintf("more clients do not raise it: %.0f did about as well as %.0f",
			c.baseline.maxClients(), clients)
	}
	return ""
}

// isSaturated reports whether more clients would not help, given a measurement that is hardly above the baseline. It
// also looks that way when other populations produce most of the outcome, so the gain per added client must be too
// small to reach the target within max_clients.
func (c *controller) isSaturated(m measurement) bool {
	base := &c.baseline
	from, to := base.maxClients(), m.minClients()
	if to < 2*from {
		return false
	}
	gain := max(m.rate()-base.rate(), 0) + 2*c.gainNoise(&m)
	return gain/(to-from)*(float64(c.maxClients)-to) < m.perSecond(m.wanted-m.outcomes)
}

func formatAmount(perMinute float64) string {
	if perMinute < 10 && perMinute != math.Round(perMinute) {
		return fmt.Sprintf("%.2g", perMinute)
	}
	return fmt.Sprintf("%.0f", perMinute)
}
