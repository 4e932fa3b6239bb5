package steering

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
)

// plant simulates the controlled system: it turns clients into outcomes, with a lag and at random.
type plant struct {
	*controller
	t *testing.T
	// perMinute is the mean rate that a number of clients bring, lag seconds later.
	perMinute func(clients float64) float64
	lag       int
	// worth is what one event adds to the outcome, and room the most clients to be had.
	worth  float64
	room   int
	random *rand.Rand
	active []int
	means  []float64
}

func each(perMinute float64) func(float64) float64 {
	return func(clients float64) float64 { return perMinute * clients }
}

// plants runs a test on many seeds. Each starts with 5 clients that bring 60 a minute each.
func plants(t *testing.T, perMinute *traffic.Curve, settle time.Duration, test func(*plant)) {
	seeds := uint64(12)
	if testing.Short() {
		seeds = 1
	}
	for seed := range seeds {
		test(&plant{
			controller: newController(goal{"sale", perMinute, settle, 1000}, 5, 0), t: t,
			perMinute: each(60), lag: int(settle.Seconds()), worth: 1, room: math.MaxInt, random: rand.New(rand.NewPCG(seed, 1)),
		})
		if t.Failed() {
			t.Fatalf("with seed %d", seed)
		}
	}
}

func (p *plant) pass(seconds int) {
	for range seconds {
		active := min(p.clients, p.room)
		p.active = append(p.active, active)
		var mean, outcomes float64
		if then := len(p.active) - 1 - p.lag; then >= 0 {
			mean = p.perMinute(float64(p.active[then]))
		}
		for at := p.random.ExpFloat64(); at < mean/60/p.worth; at += p.random.ExpFloat64() {
			outcomes += p.worth
		}
		p.means = append(p.means, mean)
		p.step(observation{outcomes, active, float64(p.clients - active)})
	}
}

// holds passes time, in all of which the plant's mean must be within a share of the rate.
func (p *plant) holds(seconds int, rate, share float64) {
	p.t.Helper()
	p.pass(seconds)
	last := p.means[len(p.means)-seconds:]
	if low, high := slices.Min(last), slices.Max(last); low < (1-share)*rate || high > (1+share)*rate {
		p.t.Errorf("up to %d s the rate was %.0f to %.0f, want %.0f", len(p.means), low, high, rate)
	}
}

func (p *plant) wantReached() {
	p.t.Helper()
	if !p.status.Reached || p.status.OutOfReach != "" {
		p.t.Errorf("got %+v, want it reached", p.status)
	}
}

func (p *plant) wantOutOfReach(why string, maxClients int) {
	p.t.Helper()
	if peak := slices.Max(p.active); !strings.Contains(p.status.OutOfReach, why) || peak > maxClients {
		p.t.Errorf("got %q with up to %d clients, want %q with up to %d", p.status.OutOfReach, peak, why, maxClients)
	}
}

func TestATargetIsMetInTwentySeconds(t *testing.T) {
	for lag := range 3 {
		plants(t, traffic.Constant(3000), 2*time.Second, func(p *plant) {
			p.lag, p.perMinute, p.worth = lag, each(120), 0.05
			p.pass(19)
			p.holds(600, 3000, 0.1)
			p.wantReached()
			if peak := slices.Max(p.means); peak > 3300 {
				t.Errorf("it overshot to %.0f", peak)
			}
		})
	}
}

func TestATargetSettlesWhenTheOutcomeLagsFifteenMinutes(t *testing.T) {
	// A settle that is longer than the lag must do no harm.
	for _, lag := range []int{900, 300} {
		plants(t, traffic.Constant(3000), 15*time.Minute, func(p *plant) {
			p.lag = lag
			p.pass(75 * 60)
			p.holds(2*3600, 3000, 0.05)
			p.wantReached()
			if peak := slices.Max(p.means); peak > 3150 || p.status.Missed > 0 {
				t.Errorf("it peaked at %.0f, and was out of reach for %v", peak, p.status.Missed)
			}
		})
	}
}

func TestANoisyOutcomeIsHeld(t *testing.T) {
	for _, worth := range []float64{1, 25} {
		plants(t, traffic.Constant(600*worth), 30*time.Second, func(p *plant) {
			p.perMinute, p.worth = each(6*worth), worth
			p.pass(900)
			p.holds(3600, 600*worth, 0.15)
			p.wantReached()
		})
	}
}

func TestATargetFollowsACurveAheadOfItsLag(t *testing.T) {
	curve := traffic.NewCurve([]traffic.Point{
		{Value: 3000}, {At: 10 * time.Minute, Value: 3000}, {At: 15 * time.Minute, Value: 9000},
		{At: 20 * time.Minute, Value: 3000}, {At: 25 * time.Minute, Value: 3000},
	})
	plants(t, curve, time.Minute, func(p *plant) {
		p.pass(540)
		for second := 540; second < 1500 && !t.Failed(); second++ {
			p.holds(1, curve.At(time.Duration(second)*time.Second), 0.1)
		}
		if p.clients < 45 {
			t.Errorf("%d clients are left at the curve's end, want about 50", p.clients)
		}
	})
}

func TestATargetComesBackFromZero(t *testing.T) {
	curve := traffic.NewCurve([]traffic.Point{
		{Value: 6000}, {At: 5 * time.Minute, Value: 6000}, {At: 5 * time.Minute}, {At: 10 * time.Minute},
		{At: 10 * time.Minute, Value: 6000}, {At: time.Hour, Value: 6000},
	})
	plants(t, curve, 20*time.Second, func(p *plant) {
		p.pass(302)
		p.holds(295, 0, 0)
		p.pass(5)
		p.holds(300, 6000, 0.1)
		if p.status.Missed > 0 {
			t.Errorf("it was out of reach: %s", p.status.Cause)
		}
	})
}

func TestOthersMayBringMostOfTheOutcome(t *testing.T) {
	plants(t, traffic.Constant(3000), 20*time.Second, func(p *plant) {
		p.perMinute = func(clients float64) float64 { return 2000 + 10*clients }
		p.pass(1200)
		p.holds(1200, 3000, 0.1)
		p.wantReached()

		p.perMinute = func(clients float64) float64 { return 6000 + 10*clients }
		p.pass(900)
		p.wantOutOfReach("cannot be brought lower", 130)
	})
}

func TestASaturatedTargetIsNotPiledOnAndMayRecover(t *testing.T) {
	plants(t, traffic.Constant(3000), 20*time.Second, func(p *plant) {
		p.perMinute = func(clients float64) float64 { return min(60*clients, 1200) }
		p.pass(3600)
		p.wantOutOfReach("more clients do not raise it", 400)

		p.perMinute = each(60)
		p.pass(300)
		p.holds(300, 3000, 0.1)
		p.wantReached()
		if p.status.Missed < 50*time.Minute {
			t.Errorf("out of reach for %v, want most of an hour", p.status.Missed)
		}
	})
}

func TestWhatKeepsATargetOutOfReachIsNamed(t *testing.T) {
	for why, c := range map[string]struct {
		set  func(*plant)
		peak int
	}{
		"max_clients (30)": {func(p *plant) { p.maxClients = 30 }, 30},
		"none was counted": {func(p *plant) { p.perMinute = each(0) }, 5},
		"allows only 12":   {func(p *plant) { p.room = 12 }, 12},
	} {
		plants(t, traffic.Constant(3000), 10*time.Second, func(p *plant) {
			c.set(p)
			p.pass(3600)
			p.wantOutOfReach(why, c.peak)
			if p.clients > 50 || p.status.Reached {
				t.Errorf("%s: it asks for %d clients, with %+v", why, p.clients, p.status)
			}
		})
	}
}

func TestAnOutageBringsNoFlood(t *testing.T) {
	plants(t, traffic.Constant(3000), 10*time.Second, func(p *plant) {
		p.pass(300)
		p.perMinute = each(0)
		p.pass(3600)
		p.wantOutOfReach("none was counted", 100)
		p.perMinute = each(60)
		p.pass(200)
		p.holds(200, 3000, 0.15)
	})
}
