// Package capacity chooses the levels that a search tries: it doubles until one
// fails, bisects, and confirms the answer. A level that fails is tried again, and
// goes by the best of three trials.
package capacity

import "math"

// tolerance is how near the lowest level that failed must be to the answer, as a share of it.
const tolerance = 0.05

// majority is how many trials must agree on a level that has failed once.
const majority = 2

// Search is one search between two levels. Call Record with the verdict on each
// level that Next gives.
type Search struct {
	min, max float64
	whole    bool
	// passed is the highest level that is believed to hold, and failed the lowest
	// that did not. Each is 0 until there is one.
	passed, failed float64
	// retreat is the share by which to step down if a confirming trial fails.
	retreat          float64
	confirming, done bool
	// passes and failures count the trials of the level that Next gives, since it was last chosen.
	passes, failures int
}

// New returns a search from lowest, which must be above 0, to highest. With
// whole, both must be whole numbers, and so is every level.
func New(lowest, highest float64, whole bool) *Search {
	return &Search{min: lowest, max: highest, whole: whole, retreat: tolerance}
}

// Next returns the level to try, or false when the search is over.
func (s *Search) Next() (level float64, ok bool) {
	switch {
	case s.done:
		return 0, false
	case s.confirming:
		return s.passed, true
	case s.passed == 0:
		return s.min, true
	case s.failed == 0:
		return min(2*s.passed, s.max), true
	}
	return s.round((s.passed + s.failed) / 2), true
}

// Confirming reports whether the next level is the answer if it passes.
func (s *Search) Confirming() bool {
	return s.confirming && (s.failures == 0 || s.passes == majority-1)
}

// Record takes in the verdict on the level that Next gives.
func (s *Search) Record(passed bool) {
	if passed {
		s.passes++
	} else {
		s.failures++
	}
	if s.failures == 0 || max(s.passes, s.failures) == majority {
		s.passes, s.failures = 0, 0
		s.moveOn(passed)
	}
}

// moveOn chooses the next level, once the present one is believed to hold or not.
func (s *Search) moveOn(passed bool) {
	level, _ := s.Next()
	switch {
	case passed:
		s.passed, s.done = level, s.confirming
	case level == s.min:
		s.passed, s.failed, s.done = 0, level, true
	case s.confirming:
		s.passed, s.failed = max(s.round(level*(1-s.retreat)), s.min), level
		s.retreat = min(2*s.retreat, 0.5)
	default:
		s.failed = level
	}
	next, _ := s.Next()
	near := s.failed > 0 && s.failed <= s.passed*(1+tolerance)
	s.confirming = s.confirming || near || next <= s.passed
}

// Answer returns the confirmed level, or false if there is none.
func (s *Search) Answer() (level float64, ok bool) { return s.passed, s.done && s.passed > 0 }

// LowestFailed returns the lowest level that failed, or 0 if none has.
func (s *Search) LowestFailed() float64 { return s.failed }

// round goes down to a level that is easy to read: a whole number where that is
// fine enough, and otherwise three digits.
func (s *Search) round(level float64) float64 {
	if s.whole || level >= 2/tolerance {
		return math.Floor(level)
	}
	scale := math.Pow(10, 2-math.Floor(math.Log10(level)))
	return math.Floor(level*scale) / scale
}
