package coordinator

import (
	"testing"
	"time"
)

// chargeError adds up how many sessions the lost agents were charged and did not send, and the reverse.
func (f *engineCluster) chargeError() (short, over int) {
	for id, charged := range f.record.Sharing.Charged {
		off := int(charged["p"])
		for _, v := range f.visits {
			if v.agent == id {
				off--
			}
		}
		short, over = short+max(off, 0), over+max(-off, 0)
	}
	return short, over
}

func TestADeadAgentsSessionsAreMadeUp(t *testing.T) {
	skipIfShort(t)
	for name, c := range map[string]struct {
		population string
		total      int
	}{
		"closed":               {"clients = 4\ntotal_sessions = 60", 60},
		"closed and many":      {"clients = 40\ntotal_sessions = 3000", 3000},
		"paced":                {"clients = 20\npace = \"2s\"\ntotal_sessions = 60", 60},
		"open":                 {"arrivals = 10\ntotal_sessions = 100", 100},
		"poisson":              {"arrivals = 100\nspacing = \"poisson\"\ntotal_sessions = 1000", 1000},
		"open, due in the gap": {"arrivals = 40\ntotal_sessions = 60", 60},
	} {
		sim := visitors(t, "", c.population)
		for steps := 15; steps < 75; steps += 7 {
			f := newEngineCluster(t, sim, 2)
			f.takes = 200 * time.Millisecond
			f.pass(time.Duration(steps) * timeStep)
			f.peers[steps%2].dead = true
			if steps%3 == 0 { // it was the coordinator
				f.failOver()
			}
			sent := len(f.finish())
			if fewest := c.total - max(2, c.total/50); sent < fewest || sent > c.total || len(f.record.Gaps) != 1 {
				t.Errorf("%s, with a death after %d steps: %d of %d sessions, and gaps %v",
					name, steps, sent, c.total, f.record.Gaps)
			}
			f.wantUniqueIDs()
		}
	}
}

func TestArrivalsThatMakeUpKeepToTheRate(t *testing.T) {
	f := newEngineCluster(t, visitors(t, "", "arrivals = 100\ntotal_sessions = 150"), 2)
	f.pass(500 * time.Millisecond)
	f.peers[1].dead = true
	f.finish()
	start := f.record.StartedAt.Sub(epoch)
	for _, v := range f.visits {
		if late := v.at - start - time.Duration(v.id)*10*time.Millisecond; late > 100*time.Millisecond {
			t.Fatalf("arrival %d was sent %s late", v.id, late)
		}
	}
	if len(f.visits) < 147 {
		t.Errorf("%d of 150 were sent", len(f.visits))
	}
}

func TestAJoinerMakesUpForALoneAgent(t *testing.T) {
	for _, population := range []string{"clients = 1", "arrivals = 10"} {
		f := newEngineCluster(t, visitors(t, "", population+"\ntotal_sessions = 100"), 1)
		f.pass(2500 * time.Millisecond)
		f.peers[0].dead = true
		f.join(timeStep)
		// A lone agent claims a second's sessions ahead.
		if sent := len(f.finish()); sent < 88 || sent > 100 {
			t.Errorf("%s: %d of 100 were sent", population, sent)
		}
	}
}

func TestWhatACutOffAgentReportsLateIsNotSentAgain(t *testing.T) {
	for _, population := range []string{"clients = 2", "arrivals = 20"} {
		f := newEngineCluster(t, visitors(t, "", population+"\ntotal_sessions = 200"), 2)
		f.pass(time.Second)
		cutOff := f.peers[1]
		cutOff.delay = time.Hour
		f.pass(2 * time.Second)
		cutOff.dead = true
		f.pass(4 * time.Second)
		if _, over := f.chargeError(); over < 15 {
			t.Fatalf("%s: it sent only %d sessions unreported", population, over)
		}
		for _, s := range cutOff.outbox {
			f.sequence++
			f.c.AddSample(f.sequence, s.it)
		}
		if sent := len(f.finish()); sent < 196 || sent > 200 {
			t.Errorf("%s: %d of 200 were sent", population, sent)
		}
	}
}
