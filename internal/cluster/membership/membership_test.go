package membership

import (
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

func at(seconds float64) time.Time { return time.Unix(1e9, int64(seconds*1e9)) }

func TestPermitRunsToTheEarlierOfHeartbeatAndWatch(t *testing.T) {
	const long, short = 15 * time.Second, 3 * time.Second
	h := NewHeartbeat(at(0), long, true)
	for _, step := range []struct {
		name  string
		do    func()
		until float64
	}{
		{"a heartbeat alone", func() { h.Stored(at(2), at(1)) }, 15},
		{"the watch too", func() { h.HearCurrent(at(3), at(2)) }, 16},
		{"an older word of the watch", func() { h.HearCurrent(at(3), at(0)) }, 16},
		{"a shorter timeout, before it lands", func() { h.Declare(at(4), short) }, 7},
		{"a longer one, before it lands", func() { h.Declare(at(5), long); h.HearCurrent(at(5), at(5)) }, 7},
		{"and after", func() { h.Stored(at(6), at(5)) }, 20},
		{"news that comes too late", func() { h.Stored(at(20), at(19)); h.HearCurrent(at(20), at(19)) }, 20},
	} {
		if step.do(); !h.Until().Equal(at(step.until)) {
			t.Fatalf("%s: the permit runs for %v, want %vs", step.name, h.Until().Sub(at(0)), step.until)
		}
	}
	if !h.Ended(at(19)) {
		t.Error("a clock that was set back revived the incarnation")
	}
}

func TestEmbeddedAgentSendsAgainOnlyOnceItHasRecovered(t *testing.T) {
	h := NewHeartbeat(at(0), 3*time.Second, false)
	h.Stored(at(10), at(10))
	h.Recover(at(10))
	if !h.Lapsed(at(10)) {
		t.Error("it recovered without confirming the workspace record")
	}
	h.HearCurrent(at(11), at(11))
	if !h.Until().Equal(at(3)) || h.Ended(at(11)) {
		t.Errorf("before it has ended its runs, it may send until %v", h.Until())
	}
	h.Recover(at(12))
	if !h.Until().Equal(at(13)) {
		t.Errorf("after recovering, it may send until %v", h.Until())
	}
	if h.Ended(at(39)) || !h.Ended(at(40)) {
		t.Error("it must end 30 s after its last heartbeat, and no sooner")
	}
}

func TestHeartbeatsAloneGiveNoRightToSend(t *testing.T) {
	for _, shared := range []bool{false, true} {
		h := NewHeartbeat(at(0), 3*time.Second, shared)
		for second := range 5 {
			h.Stored(at(float64(second)), at(float64(second)))
		}
		if !h.Until().Equal(at(3)) {
			t.Errorf("shared %v: it may send until %v", shared, h.Until())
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
		got := JudgeClock(c.was, at(10), at(c.stored), at(c.after))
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
	if d := PeersOf(self, agents).Depart(self, nil); !d.Last || d.Free {
		t.Errorf("with nobody staying: %+v", d)
	}
	agents["live"] = &state.Agent{Seen: at(99), Timeout: 3 * time.Second, Unreadable: []string{"x"}, CannotRun: map[string]string{"r": "no binary"}}
	p := PeersOf(self, agents)
	if d := p.Depart(self, []*state.Run{{ID: "r"}}); d.Last || !d.Free {
		t.Errorf("holding nothing, with one staying: %+v", d)
	}
	if p.canRun("r") || !p.canRun("s") || p.CanLead([]string{"y", "x"}) || !p.CanLead([]string{"y"}) {
		t.Error("a peer is counted on for what it cannot do, or passed over for what it can")
	}
}
