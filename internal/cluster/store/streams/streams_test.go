package streams

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/state"
)

func TestAnAccountWithoutTierR3GetsOneReplica(t *testing.T) {
	limits := jetstream.Tier{Limits: jetstream.AccountLimits{MaxStore: 1 << 30}}
	for want, r3 := range map[int]jetstream.Tier{1: {}, 3: limits} {
		tiers := map[string]jetstream.Tier{"R1": limits, "R3": r3}
		if got := ReplicasInCluster(&jetstream.AccountInfo{Tiers: tiers}); got != want {
			t.Errorf("got %d replicas for %v, want %d", got, tiers, want)
		}
	}
}

func TestStreamsThatWouldDropNeededDataAreRejected(t *testing.T) {
	wantNearlyFull := func(err error, text string) {
		t.Helper()
		if !errors.Is(err, state.ErrNearlyFull) || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
	for _, config := range []jetstream.StreamConfig{
		{MaxBytes: 1 << 30}, {MaxMsgs: 9}, {MaxAge: time.Hour, Discard: jetstream.DiscardNew},
	} {
		wantNearlyFull(CheckRecordStream(&jetstream.StreamInfo{Config: config}), "would drop records")
	}
	now := time.Now()
	seconds := &jetstream.StreamInfo{
		Config: jetstream.StreamConfig{MaxBytes: 1000}, State: jetstream.StreamState{Bytes: 999, FirstTime: now},
	}
	wantNearlyFull(CheckSecondsStream(seconds, now.Add(time.Minute)), "faster than they can be kept")
	if err := CheckSecondsStream(seconds, now.Add(time.Hour)); err != nil {
		t.Error(err)
	}
}
