package steering

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

func (p *plant) startWithOneClient() { p.controller = newController(p.goal, 1, 0) }

func (p *plant) wantMissed(want string) {
	p.t.Helper()
	got := MissReason(&state.Run{Phase: state.Finished, Elapsed: p.clock}, &p.status)
	if (got == "") != (want == "") || !strings.Contains(got, want) {
		p.t.Errorf("got %q from %+v, want %q", got, p.status, want)
	}
}

func TestAFewOutcomesAreEnoughToGrowFromFarBelowATarget(t *testing.T) {
	for _, settle := range []time.Duration{2 * time.Second, 5 * time.Second} {
		plants(t, traffic.Constant(1200), settle, func(p *plant) {
			p.startWithOneClient()
			p.perMinute = each(30)
			p.pass(40)
			if p.clients < 16 {
				t.Errorf("after 40 s it asks for %d clients of the 40 that it needs", p.clients)
			}
			p.pass(80)
			p.wantMissed("")
			for i, clients := range p.active[1:] {
				if clients > maxGrowth*p.active[i] || clients > 50 {
					t.Fatalf("it went from %d to %d clients, and needs 40", p.active[i], clients)
				}
			}
		})
	}
}

func TestAFewOutcomesDoNotPileClientsOnASaturatedTarget(t *testing.T) {
	plants(t, traffic.Constant(1200), 5*time.Second, func(p *plant) {
		p.startWithOneClient()
		p.perMinute = func(clients float64) float64 { return min(30*clients, 60) }
		p.pass(1800)
		p.wantOutOfReach("more clients do not raise it", 256)
	})
}

func TestACurveThatRisesAndFallsIsJudgedWithItsPeak(t *testing.T) {
	for name, c := range map[string]struct {
		length time.Duration
		change func(*plant)
		want   string
	}{
		"long enough":       {100 * time.Second, func(*plant) {}, ""},
		"an uneven outcome": {300 * time.Second, func(p *plant) { p.worth = 1 }, ""},
		"too short":         {50 * time.Second, func(*plant) {}, "were counted of the 700 asked for"},
		"too few clients":   {100 * time.Second, func(p *plant) { p.maxClients = 5 }, "max_clients"},
	} {
		t.Run(name, func(t *testing.T) {
			curve := traffic.NewCurve([]traffic.Point{
				{}, {At: c.length * 2 / 5, Value: 1200}, {At: c.length * 4 / 5, Value: 1200}, {At: c.length},
			})
			for _, lag := range []int{0, 10} {
				plants(t, curve, 10*time.Second, func(p *plant) {
					p.startWithOneClient()
					p.perMinute, p.worth, p.lag = each(120), 0.01, lag
					c.change(p)
					p.pass(int(c.length.Seconds()))
					p.wantMissed(c.want)
					if peak := slices.Max(p.means); c.want == "" && peak < 1080 {
						t.Errorf("it passed with a peak of %.0f", peak)
					}
				})
			}
		})
	}
}

func TestTooMuchOfAnOutcomeIsNotCalledTooLittle(t *testing.T) {
	plants(t, traffic.Constant(3), 2*time.Second, func(p *plant) {
		p.pass(600)
		p.wantMissed("were counted, more than the")
	})
}

func TestATargetMayBeOutOfReachForATwentiethOfARun(t *testing.T) {
	status := &state.TargetStatus{
		Cause: "at max_clients", Attainment: state.Attainment{Met: true, TooHigh: 5 * time.Second},
	}
	for elapsed, want := range map[time.Duration]string{100 * time.Second: "", 99 * time.Second: "at max_clients"} {
		if got := MissReason(&state.Run{Elapsed: elapsed}, status); got != want {
			t.Errorf("after %v: got the cause %q, want %q", elapsed, got, want)
		}
	}
}

func TestOnlyAMissedTargetFailsTheRun(t *testing.T) {
	for name, c := range map[string]struct {
		perMinute float64
		play      func(*plant)
		want      string
	}{
		"met":                       {3000, func(p *plant) { p.pass(600) }, ""},
		"met, and rare":             {30, func(p *plant) { p.perMinute = each(1); p.pass(3600) }, ""},
		"whole clients":             {150, func(p *plant) { p.worth = 0.01; p.pass(600) }, ""},
		"right from start":          {300, func(p *plant) { p.worth, p.lag = 0.01, 0; p.pass(5) }, ""},
		"found just before the end": {600, func(p *plant) { p.worth, p.lag = 0.001, 0; p.pass(9) }, ""},
		"a few short in a brief run": {1200, func(p *plant) {
			p.step(observation{outcomes: 15, active: 5})
			p.step(observation{outcomes: 20, active: 5})
		}, ""},
		"half short in a brief run": {1200, func(p *plant) {
			p.step(observation{outcomes: 10, active: 5})
			p.step(observation{outcomes: 10, active: 5})
		}, "never met"},
		"raised": {1000, func(p *plant) {
			p.pass(120)
			p.retarget(goal{"sale", traffic.Constant(20_000), p.settle, 1000})
			p.pass(120)
		}, ""},
		"too few clients": {3000, func(p *plant) { p.maxClients = 5; p.pass(600) }, "max_clients"},
		"too short a run": {3000, func(p *plant) { p.pass(5) }, "never met"},
		"far too much":    {3, func(p *plant) { p.pass(600) }, "never met"},
		"the outcome stops": {3000, func(p *plant) {
			p.worth = 0.05
			for !p.status.Reached {
				p.pass(1)
			}
			p.pass(10)
			p.perMinute = each(0)
			p.pass(10)
		}, "after it was first met"},
	} {
		t.Run(name, func(t *testing.T) {
			plants(t, traffic.Constant(c.perMinute), 2*time.Second, func(p *plant) {
				c.play(p)
				got := MissReason(&state.Run{Phase: state.Finished, Elapsed: p.clock}, &p.status)
				if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
					t.Errorf("got %q from %+v, want %q", got, p.status, c.want)
				}
			})
		})
	}
}
