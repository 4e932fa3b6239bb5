package store

import (
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/state"
)

func second(n float64) time.Time { return time.Unix(1e9, int64(n*1e9)) }

func written(id string, sequence uint64, at float64) *message {
	return &message{Sequence: sequence, Time: second(at), Header: nats.Header{writeIDHeader: {id}}}
}

func TestOnlyTheDeliveredWorkspaceRecordIsConfirmed(t *testing.T) {
	delivered := written("b", 20, 10)
	for name, c := range map[string]struct {
		poll
		// replacedAfter is how many polls, 0.25 s apart, it takes to end the watch; 0 is never.
		replacedAfter int
	}{
		"the same record":                        {poll{workspace: delivered}, 0},
		"no stream":                              {poll{streamGone: true}, 5},
		"no record":                              {poll{}, 5},
		"an earlier record":                      {poll{workspace: written("a", 15, 5)}, 5},
		"a later one that the watch passed over": {poll{workspace: written("c", 25, 30)}, 5},
		"another one under the same number":      {poll{workspace: written("c", 20, 30)}, 1},
		"a later one under a lower number":       {poll{workspace: written("c", 3, 30)}, 1},
	} {
		var watch rollbackDetector
		must(t, watch.recordDelivery(second(10), delivered, &state.Workspace{Lineage: "one", Serial: 2}))
		replacedAfter := 0
		for n := 1; n <= 8 && replacedAfter == 0; n++ {
			c.startedAt = second(40 + float64(n)/4)
			confirmed, err := watch.verify(c.poll)
			if confirmed != (c.replacedAfter == 0) {
				t.Errorf("%s: poll %d confirmed is %v", name, n, confirmed)
			}
			if errors.Is(err, state.ErrReplaced) {
				replacedAfter = n
			}
		}
		if replacedAfter != c.replacedAfter {
			t.Errorf("%s: the watch ended after %d polls, want %d", name, replacedAfter, c.replacedAfter)
		}
	}
}

func TestALeaderThatIsBrieflyBehindEndsNoWatch(t *testing.T) {
	var watch rollbackDetector
	before := written("a", 1, 0)
	for n := 1.0; n < 20; n++ {
		latest := written(second(n).String(), uint64(n)+1, n)
		must(t, watch.recordDelivery(second(n), latest, &state.Workspace{Lineage: "one", Serial: int64(n)}))
		for _, k := range []poll{
			{startedAt: second(n - 0.1), workspace: before}, {startedAt: second(n + 0.1), workspace: before},
			{startedAt: second(n + 0.4), workspace: latest},
		} {
			confirmed, err := watch.verify(k)
			if err != nil || confirmed != (k.workspace == latest) {
				t.Fatalf("at %v: confirmed is %v, with %v", k.startedAt, confirmed, err)
			}
		}
		before = latest
	}
}

func TestAWatchDeliversNoRecordOfAnotherHistory(t *testing.T) {
	for _, next := range []state.Workspace{{Lineage: "two", Serial: 9}, {Lineage: "one", Serial: 4}} {
		var watch rollbackDetector
		must(t, watch.recordDelivery(second(0), written("a", 1, 0), &state.Workspace{Lineage: "one", Serial: 5}))
		if err := watch.recordDelivery(second(1), written("b", 2, 1), &next); !errors.Is(err, state.ErrReplaced) {
			t.Errorf("%+v gave %v", next, err)
		}
	}
}
