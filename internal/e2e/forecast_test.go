//go:build unix

package e2e

import "testing"

func TestForecastIsExactThenLearnsAndIsReported(t *testing.T) {
	t.Parallel()
	type plan struct {
		Forecast map[string]struct {
			Run    string
			Action map[string]struct {
				Count *float64
				Basis string `json:"count_basis"`
			}
		}
	}
	w := newWorkspace(t)
	w.simulate("once", "arrivals = 20", `duration = "1s"`)
	w.apply(exitOK).prints("Forecast at peak: 20 actions/s; clients are known after apply.", "off by", "+0.0%")
	equal(t, "requests", w.target.count("/work"), 20)
	w.run(exitOK, "report", "-markdown", "-").prints("| `work` | 20 | 20 | +0.0% | exact |")

	w.simulate("browse", "clients = 2", `duration = "1s"`)
	w.run(exitOK, "plan").prints("passed over: its behaviors")
	if count := decode[plan](w.run(exitOK, "plan", "-json")).Forecast["main"].Action["work"].Count; count != nil {
		t.Errorf("got a count of %v from nothing", *count)
	}
	w.apply(exitOK)
	f := decode[plan](w.run(exitOK, "plan", "-json")).Forecast["main"]
	equal(t, "the basis", f.Action["work"].Basis, "last_run")
	equal(t, "the count, against the target's in the last run", int(*f.Action["work"].Count+0.5), w.target.count("/work")-20)
}
