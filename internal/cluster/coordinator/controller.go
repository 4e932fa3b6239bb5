package coordinator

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
	// leap bounds the clients, as a multiple of the most whose effect has been seen.
	leap = 4
	// stride bounds the clients added for one fall in yield, which may be the start of an outage.
	stride = 1.5
	// A survey is precise, or good enough for a large correction, when its
	// noise is at most this share of it.
	precise, rough = 0.03, 0.15
	// fewOutcomes must have been due before their absence means anything.
	fewOutcomes = 20
	// farBelow is the share of its target under which a rate is raised on a few outcomes.
	farBelow = 0.5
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
	aim     state.TargetStatus
	clients int
	// ended is set once the population has come to its end.
	ended bool
	// accounted and accountedYield are the correction that the aim's attainment is for, and settlesAt when it has shown.
	accounted      int
	accountedYield float64
	settlesAt      time.Duration
	// overall is the attainment since caughtUpAt, when enough clients first had their effect, or else since the start.
	overall    state.Attainment
	caughtUpAt time.Duration
	// peak is the highest rate that was wanted since the last apply.
	peak float64

	// clock is the time on the target's curve, which a hold stops.
	clock time.Duration
	// recent are the active clients of the last settle, by the second.
	recent []int
	// rest is how many beats must pass before the next survey begins.
	rest   int
	survey survey
	// yield is in outcomes for each client-second; it is 0 until it is known.
	yield float64
	// sparse is the survey of far too few clients that yield comes from, if it does. The next survey replaces that yield.
	sparse survey
	// doubt is the least noise, as a share, of the surveys that yield comes from.
	doubt float64
	// proven is the most clients whose effect has been seen.
	proven float64
	// base is the last survey in which more clients had brought more.
	base survey
	// ceiling is set while more clients would be of no use.
	ceiling int
}

func newController(g goal, start int, clock time.Duration) *controller {
	c := &controller{clients: start, accounted: start, clock: clock}
	c.retarget(g)
	return c
}

// retarget keeps what is known of the yield, and judges the target afresh.
func (c *controller) retarget(g goal) {
	if g.outcome != c.outcome {
		c.yield, c.proven, c.survey, c.sparse = 0, 0, survey{}, survey{}
	}
	c.goal, c.base, c.ceiling, c.peak = g, survey{}, 0, 0
	c.aim = state.TargetStatus{
		Outcome: g.outcome, Wanted: g.perMinute.At(c.clock),
		Missed: c.aim.Missed, Cause: c.aim.Cause, Attainment: c.aim.Attainment,
	}
	c.clients = min(c.clients, g.maxClients)
	c.pause()
}

func (c *controller) settleSeconds() int { return int(math.Ceil(c.settle.Seconds())) }

// pause drops the survey under way, and lets a settle pass before the next.
func (c *controller) pause() { c.survey, c.rest = survey{spread: c.survey.spread}, c.settleSeconds()+1 }

// step takes in the next second.
func (c *controller) step(b beat) {
	c.aim.Wanted = c.perMinute.At(c.clock + time.Second/2)
	c.peak = max(c.peak, c.aim.Wanted)
	lead := (c.wantedAhead() - c.aim.Wanted) / 60
	c.clock += time.Second
	c.recent = append(c.recent[max(len(c.recent)-c.settleSeconds(), 0):], b.active)
	if c.rest > 0 {
		c.rest--
	} else {
		c.survey.add(b, c.aim.Wanted/60, lead, slices.Min(c.recent), slices.Max(c.recent))
		c.review()
	}
	if c.aim.OutOfReach != "" {
		c.aim.Missed, c.aim.Cause = c.aim.Missed+time.Second, c.aim.OutOfReach
	}
	c.account(b, lead)
	c.clients = c.choose(b.active)
}

// wantedAhead is the rate that clients are chosen for: the one a settle from now.
func (c *controller) wantedAhead() float64 {
	ahead := c.clock + c.settle
	if end, ends := c.perMinute.End(); ends {
		ahead = min(ahead, end-1)
	}
	return c.perMinute.At(ahead)
}

// review acts on the survey under way, if it says enough.
func (c *controller) review() {
	r := c.survey
	switch {
	case c.complete():
		c.survey = r.next()
		c.judge(r)
		c.learn(r)
	case c.plainlyShort(&r):
		c.aim.PerMinute = new(60 * r.mean(r.outcomes))
		c.aim.OutOfReach, c.ceiling = "", 0
		c.sparse, c.yield = r, r.mostOutcomes()/r.fewest
		c.proven = max(c.proven, r.mean(r.fewest))
		c.pause()
	}
}

func (c *controller) shortestSurvey() int { return max(c.settleSeconds()/2, 4) }

// yieldKnown reports whether the yield has been measured with nearly enough clients.
func (c *controller) yieldKnown() bool { return c.yield > 0 && c.sparse.seconds == 0 }

// plainlyShort reports whether a survey that is too noisy to tell the yield still shows that far more clients are
// needed. Once added clients stop raising the rate, only a complete survey can tell whether more are of use.
func (c *controller) plainlyShort(r *survey) bool {
	if c.yieldKnown() || r.seconds < c.shortestSurvey() || r.outcomes <= 0 || r.fewest == 0 {
		return false
	}
	// A single client may bring nothing for a whole survey by chance, so the ceiling for that ends with an outcome.
	capped := c.ceiling > 1 || c.ceiling == 1 && c.yield > 0
	if capped || c.clients >= c.maxClients || r.denied > 0 {
		return false
	}
	if last := &c.sparse; last.seconds > 0 && r.mean(r.outcomes) < stride*last.mean(last.outcomes) {
		return false
	}
	return r.mostOutcomes() <= farBelow*min(r.wanted, r.wanted+r.lead)
}

// complete reports whether the survey says enough to act on. A large error
// shows through noise sooner than a small one.
func (c *controller) complete() bool {
	r, shortest := &c.survey, c.shortestSurvey()
	switch {
	case r.seconds < shortest:
		return false
	case r.outcomes <= 0:
		return r.wanted == 0 || r.seconds >= 4*shortest && r.wanted >= fewOutcomes
	case r.most == 0 || r.noise() <= precise*r.outcomes:
		return true
	case r.noise() <= rough*r.outcomes:
		return r.seconds >= 8*shortest || c.urgent(r)
	}
	return r.seconds >= 30*shortest && (r.outcomes >= 2*r.noise() || r.wanted >= fewOutcomes)
}

// urgent reports whether a rough survey is enough: the yield is rough or plainly wrong,
// or more clients wait on it. Whether they bring no more takes a good one to tell.
func (c *controller) urgent(r *survey) bool {
	clients := r.mean(r.fewest)
	if c.refines(r) && clients < 2*c.base.mean(c.base.most) {
		return true
	}
	if c.base.seconds > 0 && clients > (1+tolerance)*c.base.mean(c.base.most) && !c.gained(r) {
		return false
	}
	return !c.yieldKnown() || r.nearest(c.yield, 4) != c.yield || clients+1 > leap*c.proven
}

// refines reports whether a survey has twice the evidence of any before it, while the yield is roughly known.
func (c *controller) refines(r *survey) bool {
	return c.doubt > tolerance/2 && r.noise()/r.outcomes <= c.doubt/math.Sqrt2
}

// gained reports whether a survey's rate is plainly above the base's.
func (c *controller) gained(r *survey) bool {
	return r.mean(r.outcomes)-3*c.gainNoise(r) > (1+tolerance)*c.base.mean(c.base.outcomes)
}

func (c *controller) gainNoise(r *survey) float64 {
	return math.Hypot(r.mean(r.noise()), c.base.mean(c.base.noise()))
}

func (c *controller) learn(r survey) {
	if r.outcomes <= 0 || r.most == 0 {
		return
	}
	c.proven = max(c.proven, r.mean(r.fewest), 1)
	before, first := c.yield, !c.yieldKnown()
	switch {
	case first:
		c.sparse, c.doubt = survey{}, 1
		// The highest yield that fits asks for the fewest clients.
		c.yield = (r.outcomes + r.noise()) / max(r.fewest, 1)
	case r.noise() > precise*r.outcomes && r.nearest(before, 4) != before:
		// A survey that was cut short for being extreme is likely to exaggerate.
		c.yield = max(r.nearest(before, 2), before/stride)
	default:
		near := r.nearest(before, 1)
		c.yield = max((near+r.nearest(near, 0))/2, before/stride)
	}
	if first && leap*r.outcomes < r.wanted {
		c.sparse = r // the next survey has four times the clients, and so says far more
	}
	c.doubt = min(c.doubt, r.noise()/r.outcomes)
	if math.Abs(c.yield-before) > tolerance*before {
		c.pause()
	}
}

func (c *controller) choose(active int) int {
	most := c.maxClients
	if c.ceiling > 0 {
		most = min(most, c.ceiling)
	}
	if float64(active) < (1-tolerance)*float64(c.clients) {
		most = min(most, c.clients) // those already asked for have yet to come
	}
	if c.yield == 0 {
		return min(max(c.clients, 1), most)
	}
	need := min(c.wantedAhead()/60/c.yield, leap*c.proven, float64(most))
	if need == 0 {
		return 0
	}
	return max(int(math.Round(need)), 1)
}

// judge says whether a survey met the target, and if not, whether a later one can.
func (c *controller) judge(r survey) {
	c.aim.PerMinute = new(60 * r.mean(r.outcomes))
	slack := tolerance * r.wanted
	if clients := r.mean(r.fewest); clients > 1 && clients < float64(c.maxClients) {
		slack = max(slack, wholeClientSlack*r.outcomes/clients)
	}
	var why string
	off := excess(r.outcomes, r.wanted, r.lead)
	if off < -slack-r.noise() {
		why = c.whyShort(r)
	} else {
		c.base, c.ceiling = r, 0
		c.aim.Reached = c.aim.Reached || math.Abs(off) <= slack
		if r.wanted > 0 && math.Abs(off) <= slack {
			c.noteMet()
		}
		if off > slack+r.noise() && r.mean(r.most) <= 1 {
			why = "it cannot be brought lower with fewer clients"
		}
	}
	if c.aim.OutOfReach = ""; why != "" {
		c.aim.OutOfReach = fmt.Sprintf("%s is at %s a minute against a target of %s, and %s",
			c.outcome, figure(*c.aim.PerMinute), figure(60*r.mean(r.wanted)), why)
	}
}

// whyShort returns what keeps the rate down, or nothing if more clients may yet raise it.
func (c *controller) whyShort(r survey) string {
	clients := r.mean(r.fewest)
	switch {
	case r.denied > tolerance/2*(r.most+r.denied):
		return fmt.Sprintf("a pool or a limit allows only %.0f of the %d clients asked for", r.mean(r.most), c.clients)
	case clients >= (1-precise)*float64(c.maxClients):
		return fmt.Sprintf("the population is at max_clients (%d)", c.maxClients)
	case r.outcomes <= 0 && r.most > 0:
		c.base, c.ceiling = survey{}, max(c.clients, 1)
		return fmt.Sprintf("none came in %d s, so no clients are added; if it takes longer to come, raise settle", r.seconds)
	case c.base.seconds == 0 || clients <= c.base.mean(c.base.most) || c.gained(&r):
		c.base, c.ceiling = r, 0
	case c.ceiling > 0 || c.saturated(r):
		// Staying above the base lets a recovery show as a rise in the rate.
		c.ceiling = int(math.Ceil(r.mean(r.most)))
		return fmt.Sprintf("more clients bring no more: %.0f did about as well as %.0f", c.base.mean(c.base.most), clients)
	}
	return ""
}

// saturated judges a survey that is hardly above the base. That is also how it
// looks when other populations bring most of the outcome, so the gain for each
// added client must be too small to get there within max_clients.
func (c *controller) saturated(r survey) bool {
	base := &c.base
	from, to := base.mean(base.most), r.mean(r.fewest)
	if to < 2*from {
		return false
	}
	gain := max(r.mean(r.outcomes)-base.mean(base.outcomes), 0) + 2*c.gainNoise(&r)
	return gain/(to-from)*(float64(c.maxClients)-to) < r.mean(r.wanted-r.outcomes)
}

func figure(perMinute float64) string {
	if perMinute < 10 && perMinute != math.Round(perMinute) {
		return fmt.Sprintf("%.2g", perMinute)
	}
	return fmt.Sprintf("%.0f", perMinute)
}
