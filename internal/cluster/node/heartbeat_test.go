package node

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

func at(seconds float64) time.Time { return time.Unix(1e9, int64(seconds*1e9)) }

func TestTheDeadlineRunsToTheEarlierOfHeartbeatAndWatch(t *testing.T) {
	const long, short = 15 * time.Second, 3 * time.Second
	r := newSendRight(at(0), long, true)
	for _, step := range []struct {
		name  string
		do    func()
		until float64
	}{
		{"a heartbeat alone", func() { r.checkLapse(at(2)); r.heartbeatStored(at(1)) }, 15},
		{"the watch too", func() { r.checkLapse(at(3)); r.confirm(at(2)) }, 16},
		{"an older confirmation", func() { r.checkLapse(at(3)); r.confirm(at(0)) }, 16},
		{"a shorter timeout, before it is stored", func() { r.setTimeout(at(4), short) }, 7},
		{"a longer one, before it is stored", func() { r.setTimeout(at(5), long); r.checkLapse(at(5)); r.confirm(at(5)) }, 7},
		{"and after", func() { r.checkLapse(at(6)); r.heartbeatStored(at(5)) }, 20},
		{"a renewal that comes too late", func() {
			r.checkLapse(at(20))
			r.heartbeatStored(at(19))
			r.checkLapse(at(20))
			r.confirm(at(19))
		}, 20},
	} {
		step.do()
		if !r.until().Equal(at(step.until)) {
			t.Fatalf("%s: the deadline is at %v, want %vs", step.name, r.until().Sub(at(0)), step.until)
		}
	}
	r.checkLapse(at(19))
	if !r.ended {
		t.Error("a clock that was set back revived the incarnation")
	}
}

func TestEmbeddedAgentSendsAgainOnlyOnceItHasRecovered(t *testing.T) {
	r := newSendRight(at(0), 3*time.Second, false)
	r.checkLapse(at(10))
	r.heartbeatStored(at(10))
	r.recover(at(10))
	if !r.lapsed() {
		t.Error("it recovered without confirming the workspace record")
	}
	r.checkLapse(at(11))
	r.confirm(at(11))
	if !r.until().Equal(at(3)) || r.ended {
		t.Errorf("before it has ended its runs, it may send until %v", r.until())
	}
	r.recover(at(12))
	if !r.until().Equal(at(13)) {
		t.Errorf("after recovering, it may send until %v", r.until())
	}
	r.checkLapse(at(39))
	early := r.ended
	r.checkLapse(at(40))
	if early || !r.ended {
		t.Error("it must end 30 s after its last heartbeat, and no sooner")
	}
}

func TestHeartbeatsAloneGiveNoRightToSend(t *testing.T) {
	for _, shared := range []bool{false, true} {
		r := newSendRight(at(0), 3*time.Second, shared)
		for second := range 5 {
			r.checkLapse(at(float64(second)))
			r.heartbeatStored(at(float64(second)))
		}
		if !r.until().Equal(at(3)) {
			t.Errorf("shared %v: it may send until %v", shared, r.until())
		}
	}
}

func TestClockIsRefusedOnlyOnProof(t *testing.T) {
	for _, c := range []struct {
		was           string
		stored, after float64
		want          string
	}{
		{"", 9.87, 10.001, "130ms ahead"},
		{"", 10.2, 10.001, "199ms behind"},
		{"", 10.9, 11, ""},
		{"refused", 10.9, 11, "refused"},
		{"refused", 9.9, 10.001, ""},
	} {
		got := clockReading{at(10), at(c.stored), at(c.after)}.refusalReason(c.was)
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestOnlyAgentsThatStayArePeers(t *testing.T) {
	self := &state.Agent{ID: "self", Seen: at(100), Leaving: true}
	agents := map[string]*state.Agent{
		"self":    self,
		"leaving": {Seen: at(100), Leaving: true},
		"gone":    {Seen: at(100), Gone: true},
		"refused": {Seen: at(100), Refused: "its clock"},
		"dead":    {Seen: at(95), Timeout: 3 * time.Second},
	}
	if peers := peersOf(self, agents); len(peers) > 0 {
		t.Errorf("with nobody staying, the peers are %+v", peers)
	}
	live := &state.Agent{Seen: at(99), Timeout: 3 * time.Second, Unreadable: []string{"x"}}
	agents["live"] = live
	if peers := peersOf(self, agents); !slices.Equal(peers, []*state.Agent{live}) {
		t.Errorf("with one staying, the peers are %+v", peers)
	}
	if canCompile(live, []string{"y", "x"}) || !canCompile(live, []string{"y"}) {
		t.Error("a peer is counted on for what it cannot do, or passed over for what it can")
	}
}
