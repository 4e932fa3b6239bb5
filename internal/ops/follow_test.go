package ops

import (
	"strings"
	"testing"

	"github.com/simload/simload/internal/state"
)

func TestVerdictOnAnEndedRun(t *testing.T) {
	const passed, failed, stopped = model.ResultPassed, model.ResultFailed, model.ResultStopped
	first, second := wait{own: true, revision: 1}, wait{own: true, revision: 2}
	destroyed, broken := &model.Stop{Reason: "destroyed"}, &model.Stop{Reason: "no provider", Early: true, Error: true}
	unmet := []model.Judgement{{Verdict: model.Failed}}
	for _, c := range []struct {
		name    string
		wait    wait
		run     model.Run
		result  model.Result
		failure string
	}{
		{"it passed", first, model.Run{Revision: 1, Result: passed}, passed, ""},
		{"it failed", second, model.Run{Revision: 2, Result: failed}, failed, ""},
		{"another apply changed it", first, model.Run{Revision: 2, Result: passed}, passed, ""},
		{"the change came too late", second, model.Run{Revision: 1, Result: passed}, passed, "before the change reached it"},
		{"destroyed under its apply", first, model.Run{Revision: 1, Result: passed, Stop: destroyed}, stopped, ""},
		{"destroyed by this command", wait{}, model.Run{Revision: 1, Result: failed, Stop: destroyed}, failed, ""},
		{"cut short by this command", wait{}, model.Run{Result: stopped, Stop: destroyed}, passed, ""},
		{"cut short while failing", wait{}, model.Run{Result: stopped, Stop: destroyed, Thresholds: unmet}, failed, ""},
		{"cut short with a gap", wait{}, model.Run{Result: stopped, Stop: destroyed, Gaps: []model.Gap{{}}}, stopped, ""},
		{"found stopped", wait{over: true}, model.Run{Result: stopped, Stop: broken}, stopped, ""},
		{"it could not start", first, model.Run{Result: stopped, Stop: broken}, stopped, "no provider"},
	} {
		result, failure := c.wait.verdict(&c.run)
		if result != c.result || (failure == nil) != (c.failure == "") || failure != nil && !strings.Contains(failure.Error(), c.failure) {
			t.Errorf("%s: got %q and %v, want %q and %q", c.name, result, failure, c.result, c.failure)
		}
	}
}
