package forecast

import "github.com/simload/simload/internal/state"

// faulty reports whether faults hit more of a run's calls than may fail. Its length may be unknown.
func faulty(faults []state.Fault, seconds float64) bool {
	var share float64
	for _, fault := range faults {
		part := 1.0
		if seconds > 0 {
			until := seconds
			if fault.Lasts > 0 {
				until = min(until, (fault.After + fault.Lasts).Seconds())
			}
			part = max(until-fault.After.Seconds(), 0) / seconds
		}
		share += part * fault.Percent / 100
	}
	return share > mostFailures
}
