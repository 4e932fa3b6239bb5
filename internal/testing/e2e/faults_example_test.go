//go:build unix

package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// stageResult is what `test -json` says of one of the example's tests.
type stageResult struct {
	Cases    int
	Failures []struct {
		Message  string
		Injected []struct{ Dependency, Call, Kind string }
	}
	Faults struct {
		Cases []struct {
			Injected []struct{ Kind string }
			Observed struct {
				Attempts           int
				BackoffMs          []float64 `json:"backoff_ms"`
				GaveUpAfterMs      float64   `json:"gave_up_after_ms"`
				CircuitOpenedAfter int       `json:"circuit_opened_after"`
				RecoveredAfterMs   float64   `json:"recovered_after_ms"`
			}
		}
	}
}

// faultsExample starts the marketplace behind proxies on free ports, and sets the example's variables to match.
func faultsExample(t *testing.T, serviceFlags ...string) *workspace {
	t.Helper()
	var proxies []string
	for _, name := range []string{"pricing", "tariffs", "payments"} {
		address := unusedAddress(t)
		serviceFlags = append(serviceFlags, "-"+name, "http://"+address)
		proxies = append(proxies, fmt.Sprintf("%s = %q", name, address))
	}
	url := strings.TrimPrefix(startService(t, "rideshare", serviceFlags...), "-var=base_url=")
	w := newWorkspace(t)
	w.copyExample("faults")
	w.env = append(w.env, "SIMLOAD_VAR_base_url="+url, "SIMLOAD_VAR_proxies={"+strings.Join(proxies, ", ")+"}")
	return w
}

func (w *workspace) runStage(code int, name string) stageResult {
	w.t.Helper()
	return decode[struct{ Tests []stageResult }](w.run(code, "test", "-json", "-filter", name)).Tests[0]
}

func TestRideshareHoldsInAllThreeStages(t *testing.T) {
	t.Parallel()
	w := faultsExample(t)
	// None; pricing or payments; pricing with its fallback; pricing with payments.
	equal(t, "isolated cases", w.runStage(exitOK, "isolated").Cases, 1+8+16+16)
	equal(t, "integrated cases", w.runStage(exitOK, "integrated").Cases, 1+8)

	measured := 0
	for _, c := range w.runStage(exitOK, "mechanism").Faults.Cases {
		if len(c.Injected) == 0 {
			continue
		}
		measured++
		kind, got := c.Injected[0].Kind, c.Observed
		equal(t, kind+": attempts", got.Attempts, 3)
		equal(t, kind+": failures that open the breaker", got.CircuitOpenedAfter, 6)
		wantMs(t, kind+": the breaker's rest", got.RecoveredAfterMs, 1750, 4000)
		if kind == "timeout" {
			wantMs(t, "the timeout", got.GaveUpAfterMs, 250, 1000)
			continue
		}
		if len(got.BackoffMs) != 2 {
			t.Fatalf("got the pauses %v, want two", got.BackoffMs)
		}
		wantMs(t, "the first pause", got.BackoffMs[0], 45, 550)
		wantMs(t, "the second pause", got.BackoffMs[1], 95, 600)
	}
	equal(t, "kinds measured", measured, 2)
}

func wantMs(t *testing.T, what string, got, least, most float64) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: got %v ms, want %v to %v", what, got, least, most)
	}
}

func TestIsolatedStageBlamesExactlyTheRideshareBug(t *testing.T) {
	t.Parallel()
	failures := faultsExample(t, "-bug").runStage(exitFailed, "isolated").Failures
	equal(t, "failures", fmt.Sprint(failures), "[{A quote must fall back to the list price. [{pricing POST /pricing/fares reset}]}]")
}
