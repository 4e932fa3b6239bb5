package relay

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

type kind string

const (
	kindError       kind = "error"
	kindReset       kind = "reset"
	kindTimeout     kind = "timeout"
	kindOpenCircuit kind = "open_circuit"
	kindDelay       kind = "delay"
)

// rule is the provider's side of model.Rule.
type rule struct {
	ID         string        `sim:"id" doc:"What its faults are counted under."`
	Method     string        `sim:"method" doc:"The method to match; empty for any."`
	Path       string        `sim:"path" doc:"The folded path to match; empty for any."`
	Occurrence int           `sim:"occurrence" doc:"The occurrence to match; 0 for any."`
	Onward     bool          `sim:"onward" doc:"Whether later occurrences match too."`
	Run        string        `sim:"run" doc:"The X-Simload-Run to match; empty for all traffic."`
	Percent    float64       `sim:"percent" doc:"The chance for each matching call."`
	Kind       kind          `sim:"kind,required" doc:"What to inject."`
	Status     int           `sim:"status" doc:"The status of an error; 0 for 500."`
	Delay      time.Duration `sim:"delay" doc:"The wait of a delay."`
	Hold       bool          `sim:"hold" doc:"Whether a timeout waits for the caller to give up."`
	Lifetime   time.Duration `sim:"lifetime" doc:"How long until the rule is dropped."`
}

func (r *rule) Validate() error {
	switch {
	case !slices.Contains([]kind{kindError, kindReset, kindTimeout, kindOpenCircuit, kindDelay}, r.Kind):
		return fmt.Errorf("there is no kind of fault named %q", r.Kind)
	case r.Lifetime <= 0:
		return errors.New("a rule needs a lifetime")
	case r.Percent < 0 || r.Percent > 100:
		return errors.New("percent must be from 0 to 100")
	case r.Status != 0 && (r.Status < 400 || r.Status > 599):
		return errors.New("status must be from 400 to 599")
	}
	return nil
}

func (r *rule) matches(c *call) bool {
	return (r.Run == "" || r.Run == c.run) &&
		(r.Method == "" || r.Method == c.req.Method) &&
		(r.Path == "" || r.Path == c.path()) &&
		(r.Occurrence == 0 || r.Occurrence == c.occurrence || r.Onward && c.occurrence > r.Occurrence)
}

// liveRule is a rule in force. Its Lifetime is 0, so that a renewal compares equal.
type liveRule struct {
	rule
	// lifted ends when the rule expires or is replaced.
	lifted context.Context
	lift   context.CancelFunc
	expiry *time.Timer
	// until is by the wall clock, which unlike the timer goes on while the machine sleeps.
	until time.Time
}

type ruleSet struct {
	mu   sync.RWMutex
	live []*liveRule
}

type newRules struct {
	Rules []rule `sim:"rules" doc:"The rules that replace all others."`
}

func (r *Relay) setRules(_ context.Context, args newRules) (none, error) {
	r.rules.replace(args.Rules)
	r.tally.makeRoom(args.Rules)
	return none{}, nil
}

func (s *ruleSet) replace(rules []rule) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.live
	s.live = nil
	for _, r := range rules {
		lifetime := r.Lifetime
		r.Lifetime = 0
		live := &liveRule{rule: r}
		if i := slices.IndexFunc(old, func(o *liveRule) bool { return o.rule == r }); i >= 0 && old[i].expiry.Stop() {
			live = old[i]
			old = slices.Delete(old, i, i+1)
		} else {
			live.lifted, live.lift = context.WithCancel(context.Background())
		}
		live.expiry, live.until = time.AfterFunc(lifetime, live.lift), time.Now().Round(0).Add(lifetime)
		s.live = append(s.live, live)
	}
	for _, o := range old {
		o.expiry.Stop()
		o.lift()
	}
}

// pick returns the rule that applies to a call, or nil.
func (s *ruleSet) pick(c *call) *liveRule {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, r := range s.live {
		if !time.Now().Before(r.until) {
			r.lift()
		}
		if r.lifted.Err() == nil && r.matches(c) && rand.Float64()*100 < r.Percent { //nolint:gosec // a share, and no secret
			return r
		}
	}
	return nil
}
