// Package capacity chooses the load level for each step of a search: it doubles the level until one fails, bisects, and
// confirms the answer. A level that fails is repeated, and its verdict is the majority of up to three steps.
package capacity

import "math"

// tolerance is how close the lowest failed level must be to the answer, as a share of the answer.
const tolerance = 0.05

// majority is how many steps must agree on a level that has failed once.
const majority = 2

// Search is the state of one search. Call Next for a level, run it, and pass the verdict to Record.
type Search struct {
	min, max     float64
	wholeNumbers bool
	// passed is the highest level that has passed, and failed the lowest that has failed; 0 means none.
	passed, failed float64
	// stepDown is the share by which to lower the answer if it fails when it is run again to confirm it.
	stepDown         float64
	confirming, done bool
	// passes and failures count the steps that have passed and failed at the current level, since it was last chosen.
	passes, failures int
}

// New returns a search from lowest (above 0) to highest. With wholeNumbers, both must be whole, and so is every level.
func New(lowest, highest float64, wholeNumbers bool) *Search {
	return &Search{min: lowest, max: highest, wholeNumbers: wholeNumbers, stepDown: tolerance}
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

// Confirming reports whether the search will end with the next level as its answer, if that step passes.
func (s *Search) Confirming() bool {
	return s.confirming && (s.failures == 0 || s.passes == majority-1)
}

// Record records the verdict on the level that Next returned.
func (s *Search) Record(passed bool) {
	if passed {
		s.passes++
	} else {
		s.failures++
	}
	if s.failures == 0 || max(s.passes, s.failures) == majority {
		s.passes, s.failures = 0, 0
		s.advance(passed)
	}
}

// advance chooses the next level, once the verdict on the current one is final.
func (s *Search) advance(passed bool) {
	level, _ := s.Next()
	switch {
	case passed:
		s.passed, s.done = level, s.confirming
	case level == s.min:
		s.passed, s.failed, s.done = 0, level, true
	case s.confirming:
		s.passed, s.failed = max(s.round(level*(1-s.stepDown)), s.min), level
		s.stepDown = min(2*s.stepDown, 0.5)
	default:
		s.failed = level
	}
	next, _ := s.Next()
	withinTolerance := s.failed > 0 && s.failed <= s.passed*(1+tolerance)
	s.confirming = s.confirming || withinTolerance || next <= s.passed
}

// Answer returns the confirmed level, or false if there is none.
func (s *Search) Answer() (level float64, ok bool) { return s.passed, s.done && s.passed > 0 }

// LowestFailed returns the lowest level that failed, or 0 if none has.
func (s *Search) LowestFailed() float64 { return s.failed }

// round rounds down to a whole number if that is precise enough, and otherwise to three significant digits.
func (s *Search) round(level float64) float64 {
	if s.wholeNumbers || level >= 2/tolerance {
		return math.Floor(level)
	}
	scale := math.Pow(10, 2-math.Floor(math.Log10(level)))
	return math.Floor(level*scale) / scale
}
