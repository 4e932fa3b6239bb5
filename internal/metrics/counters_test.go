package metrics

import "testing"

func TestSessionCountersKeepTheirStoredOrder(t *testing.T) {
	s := Sessions{Started: 1, Completed: 2, Failed: 3, Interrupted: 4, Dropped: 5, Missed: 6, TimedOutWaits: 7, FailedStarts: 8, MissedTicks: 9}
	for i, counter := range s.counters()[:9] {
		if *counter != int64(i+1) {
			t.Errorf("place %d holds the counter that earlier versions stored at %d", i+1, *counter)
		}
	}
}
