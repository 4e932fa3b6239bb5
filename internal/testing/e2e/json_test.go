//go:build unix

package e2e

// These types are written from the manual, not imported from the product, so
// that a change to the public JSON fails a test.

type status struct {
	Simulations map[string]struct {
		Run, Phase  string
		Populations map[string]struct{ Desired, Active int }
		Targets     map[string]struct {
			OutOfReach string `json:"out_of_reach"`
		}
	}
	Agents []struct {
		ID          string
		PID         int
		Coordinator bool
	}
}

type figures struct {
	Count, OK, Failed, Interrupted int
	Errors                         map[string]int
	Latency                        struct{ Min, Max float64 } `json:"latency_ms"`
}

type report struct {
	Run, Simulation, Result string
	Gaps                    []struct {
		For float64 `json:"for_s"`
	}
	Revisions []struct{}
	Metrics   struct {
		figures
		Sessions struct{ Started, Completed, Dropped int }
		Action   map[string]figures
	}
	Thresholds map[string]string
}

func (w *workspace) status() status {
	w.t.Helper()
	return decode[status](w.run(exitOK, "status", "-json"))
}

func (w *workspace) report() report {
	w.t.Helper()
	return decode[report](w.run(exitOK, "report", "-json"))
}

// changes is the plan, as the action for each address.
func (w *workspace) changes() map[string]string {
	w.t.Helper()
	plan := decode[struct {
		Changes []struct{ Address, Action string }
	}](w.run(exitOK, "plan", "-json"))
	actions := map[string]string{}
	for _, change := range plan.Changes {
		actions[change.Address] = change.Action
	}
	return actions
}
