package relay

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

type faultKind string

const (
	kindError       faultKind = "error"
	kindReset       faultKind = "reset"
	kindTimeout     faultKind = "timeout"
	kindOpenCircuit faultKind = "open_circuit" // an immediate 503, as from a tripped circuit breaker
	kindDelay       faultKind = "delay"
)

// rule says which calls get which fault. simload encodes it from proxymsg.Rule, which must have the same fields.
type rule struct {
	ID         string        `sim:"id" doc:"What its faults are counted under."`
	Method     string        `sim:"method" doc:"The method to match; empty for any."`
	Path       string        `sim:"path" doc:"The path to match, with ids as {id}; empty for any."`
	Occurrence int           `sim:"occurrence" doc:"Which call of that method and path to match, from 1; 0 for any."`
	Onward     bool          `sim:"onward" doc:"Whether later occurrences match too."`
	RunID      string        `sim:"run" doc:"The X-Simload-Run to match; empty for all traffic."`
	Percent    float64       `sim:"percent" doc:"The chance for each matching call."`
	Kind       faultKind     `sim:"kind,required" doc:"What to inject."`
	Status     int           `sim:"status" doc:"The status of an error; 0 for 500."`
	Delay      time.Duration `sim:"delay" doc:"The wait of a delay."`
	Hold       bool          `sim:"hold" doc:"Whether a timeout waits for the caller to give up."`
	Lifetime   time.Duration `sim:"lifetime" doc:"How long until the rule is dropped."`
}

func (r *rule) Validate() error {
	switch {
	case !slices.Contains([]faultKind{kindError, kindReset, kindTimeout, kindOpenCircuit, kindDelay}, r.Kind):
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

func (r *rule) matches(c *proxiedCall) bool {
	return (r.RunID == "" || r.RunID == c.runID) &&
		(r.Method == "" || r.Method == c.req.Method) &&
		(r.Path == "" || r.Path == c.path()) &&
		(r.Occurrence == 0 || r.Occurrence == c.occurrence || r.Onward && c.occurrence > r.Occurrence)
}

// activeRule is a rule in force. Its Lifetime is set to 0, so that a renewal of the rule compares equal.
type activeRule struct {
	rule
	ctx    context.Context // cancelled when the rule expires or is replaced
	cancel context.CancelFunc
	expiry *time.Timer
	// expiresAt is a wall-clock time, which unlike the timer advances while the machine sleeps.
	expiresAt time.Time
}

type ruleSet struct {
	mu     sync.RWMutex
	active []*activeRule
}

type setRulesArgs struct {
	Rules []rule `sim:"rules" doc:"The rules that replace all others."`
}

func (r *Relay) setRules(_ context.Context, args setRulesArgs) (none, error) {
	r.rules.replace(args.Rules)
	r.counters.prune(args.Rules)
	return none{}, nil
}

// replace puts rules in force. A rule that is in force already is renewed, so the calls that it holds keep waiting.
func (s *ruleSet) replace(rules []rule) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.active
	s.active = nil
	for _, r := range rules {
		lifetime := r.Lifetime
		r.Lifetime = 0
		active := &activeRule{rule: r}
		i := slices.IndexFunc(old, func(o *activeRule) bool { return o.rule == r })
		renewed := i >= 0 && old[i].expiry.Stop()
		if renewed {
			active = old[i]
			old = slices.Delete(old, i, i+1)
		} else {
			active.ctx, active.cancel = context.WithCancel(context.Background())
		}
		active.expiry = time.AfterFunc(lifetime, active.cancel)
		active.expiresAt = time.Now().Round(0).Add(lifetime)
		s.active = append(s.active, active)
	}
	for _, o := range old {
		o.expiry.Stop()
		o.cancel()
	}
}

// pick returns the rule that applies to a call, or nil.
func (s *ruleSet) pick(c *proxiedCall) *activeRule {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, r := range s.active {
		if !time.Now().Before(r.expiresAt) {
			r.cancel()
		}
		if r.ctx.Err() != nil || !r.matches(c) {
			continue
		}
		draw := rand.Float64() * 100 //nolint:gosec // not a secret
		if draw < r.Percent {
			return r
		}
	}
	return nil
}

// maxPathBytes bounds the length of a path, method or run id in the log.
const maxPathBytes = 256

var (
	apiVersion = regexp.MustCompile(`^[vV]\d{1,3}(\.\d+)*([a-z]+\d*)?$`)
	suffix     = regexp.MustCompile(`[.:][A-Za-z]+$`) // a format or a custom method, as in 42.json and 42:cancel
	email      = regexp.MustCompile(`.(@|%40).`)
	escape     = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
	word       = regexp.MustCompile(`[0-9A-Za-z]+`)
	// idWord is a number, long hexadecimal, or a word with four digits.
	idWord = regexp.MustCompile(`^(\d+|[0-9A-Fa-f]{8,}|(\D*\d){4}.*)$`)
)

// normalizePath replaces the segments of an escaped path that look like ids with "{id}", so that a call has the same
// name whichever user or record it is about.
func normalizePath(path string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		end := suffix.FindString(segment)
		if email.MatchString(segment) {
			segments[i] = "{id}"
		} else if isID(strings.TrimSuffix(segment, end)) {
			segments[i] = "{id}" + end
		}
	}
	return strings.Join(segments, "/")
}

func isID(segment string) bool {
	const tokenLength = 14
	if apiVersion.MatchString(segment) {
		return false
	}
	for _, w := range word.FindAllString(escape.ReplaceAllString(segment, " "), -1) {
		if idWord.MatchString(w) ||
			len(w) >= tokenLength && strings.ContainsAny(w, "0123456789") && !camelCase.MatchString(w) {
			return true
		}
	}
	return false
}

// camelCase matches words with at most one number among them, such as getOauth2AccessToken or listPaymentsV2.
var camelCase = regexp.MustCompile(`^([A-Z]?[a-z]{2,})*V?\d{0,3}([A-Z]?[a-z]{2,})*$`)
