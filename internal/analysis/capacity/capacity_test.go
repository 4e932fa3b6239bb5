package capacity

import (
	"math"
	"slices"
	"testing"
)

func levels(t *testing.T, s *Search, holds func(level float64) bool) (tried []float64) {
	t.Helper()
	for level, ok := s.Next(); ok; level, ok = s.Next() {
		tried = append(tried, level)
		if len(tried) > 80 || level < s.min || level > s.max || s.wholeNumbers && level != math.Floor(level) {
			t.Fatalf("between %v and %v, tried %v", s.min, s.max, tried)
		}
		s.Record(holds(level))
	}
	return tried
}

func TestLevels(t *testing.T) {
	for name, c := range map[string]struct {
		min, max, limit float64
		want            []float64
		answer          float64
	}{
		"doubles, bisects and confirms": {10, 200, 70, []float64{10, 20, 40, 80, 80, 60, 70, 75, 75, 72, 72, 70}, 70},
		"the lowest fails":              {10, 200, 9, []float64{10, 10}, 0},
		"the highest passes":            {10, 50, 70, []float64{10, 20, 40, 50, 50}, 50},
		"one level":                     {5, 5, 70, []float64{5, 5}, 5},
		"neighbours":                    {1, 9, 2, []float64{1, 2, 4, 4, 3, 3, 2}, 2},
	} {
		s := New(c.min, c.max, true)
		tried := levels(t, s, func(level float64) bool { return level <= c.limit })
		if answer, ok := s.Answer(); !slices.Equal(tried, c.want) || answer != c.answer || ok != (c.answer > 0) {
			t.Errorf("%s: tried %v and answered %v, %v; want %v and %v", name, tried, answer, ok, c.want, c.answer)
		}
	}
}

func TestAnswerIsWithinTolerance(t *testing.T) {
	for limit := 0.01; limit < 1e6; limit *= 1.07 {
		s := New(0.01, 1e6, false)
		levels(t, s, func(level float64) bool { return level <= limit })
		if answer, ok := s.Answer(); !ok || answer > limit || answer*(1+tolerance) < limit {
			t.Errorf("answered %v, %v for a limit of %v", answer, ok, limit)
		}
	}
}

func TestStepsDownFromAnAnswerThatDoesNotHold(t *testing.T) {
	for _, c := range []struct{ later, answer, ceiling float64 }{{67, 66, 70}, {60, 59, 66}, {0, 0, 10}} {
		s := New(10, 200, true)
		levels(t, s, func(level float64) bool { return level <= c.later || !s.confirming && level <= 70 })
		if answer, _ := s.Answer(); answer != c.answer || s.LowestFailed() != c.ceiling {
			t.Errorf("got %v under %v, want %+v", answer, s.LowestFailed(), c)
		}
	}
}

func TestOneFailureByChanceDoesNotChangeTheAnswer(t *testing.T) {
	for unlucky := range 12 {
		s, step := New(10, 200, true), -1
		levels(t, s, func(level float64) bool {
			step++
			return level <= 70 && step != unlucky
		})
		if answer, ok := s.Answer(); !ok || answer != 70 {
			t.Errorf("with a failure in step %d, answered %v, %v", unlucky, answer, ok)
		}
	}
}

func TestALevelThatPassesOnceInThreeHasFailed(t *testing.T) {
	s, passes := New(10, 200, true), true
	tried := levels(t, s, func(float64) bool {
		passes = !passes
		return passes
	})
	if _, ok := s.Answer(); ok || !slices.Equal(tried, []float64{10, 10, 10}) {
		t.Errorf("tried %v, and had an answer: %v", tried, ok)
	}
}
