package clustersim

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

var planted = flag.Bool("planted", false, "build the simulator with each planted bug, and require it to fail")

// plantedBug is a change to the product that the simulator must catch.
type plantedBug struct {
	name string
	// caughtBy is the test that must fail: the seeds, or the scenario that begins with a text.
	caughtBy string
	edits    []edit
}

// edit replaces a text that occurs once in a file below internal/.
type edit struct{ file, old, new string }

const (
	bySeeds    = "TestSeeds$"
	byScenario = "TestScenarios/"
)

var (
	noConfirmation = edit{
		"cluster/node/heartbeat.go", "	return earlier(r.byHeartbeat, r.byConfirmation)\n", "	return r.byHeartbeat\n",
	}
	wipedStore = []edit{
		noConfirmation,
		{"cluster/node/incarnation.go", "err := inc.records.Apply(u)", "u.Err = nil\nerr := inc.records.Apply(u)"},
		{"cluster/node/heartbeat.go", "case err == nil:", "case err == nil || errors.Is(err, state.ErrReplaced):"},
	}
	noRollback  = edit{"cluster/node/leave.go", "; !rolledBack {", "; !rolledBack || true {"}
	noHaltBound = edit{"cluster/node/heartbeat.go", "node.overdueHalts > 0", "node.overdueHalts > 99"}
)

var plantedBugs = []plantedBug{
	{"an agent does not notice that its store was wiped", bySeeds, wipedStore},
	{"heartbeats alone renew the send deadline", bySeeds, []edit{noConfirmation}},
	{"a rollback is not dealt with", bySeeds, []edit{noRollback}},
	{"an overdue halt stops nothing", bySeeds, []edit{noHaltBound}},
	{"a leader's writes are not checked against the epoch", bySeeds, []edit{{
		"cluster/memstore/memstore.go", "return state.ErrNotLeader\n\t}\n\treturn write()",
		"return write()\n\t}\n\treturn write()",
	}}},
	{"sending does not depend on the heartbeat", bySeeds, []edit{{
		"cluster/node/heartbeat.go", "SetDeadline{until}", "SetDeadline{until.Add(time.Hour)}",
	}}},
	{"an expired lease goes straight to free", bySeeds, []edit{{
		"load/pool/leases.go", "	l.takeBack(i)\n	l.progressAt", "	l.setState(i, Free)\n	l.progressAt",
	}}},
	{"the coordinator is not given the guardrails", bySeeds, []edit{{
		"cluster/node/coordinator.go", "c.coordinator.SetSimulation(spec.Run, sim)",
		"unguarded := *sim\nunguarded.Guardrails = nil\nc.coordinator.SetSimulation(spec.Run, &unguarded)",
	}}},
	{"a schedule outlasts its agents", bySeeds,
		[]edit{{"cluster/node/coordinator.go", "|| !hasSchedules", "|| hasSchedules || true"}}},

	{"wiped store", byScenario + "load_stops_when", wipedStore},
	{"stalled watch", byScenario + "an_agent_whose_watch", []edit{noConfirmation}},
	{"rollback", byScenario + "a_rollback", []edit{noRollback}},
	{"restored schedule", byScenario + "a_replaced_schedule",
		[]edit{{"cluster/node/leave.go", "earlier(appliedAt, s.Spec.CreatedAt)", "earlier(appliedAt, s.Next)"}}},
	{"overdue halt", byScenario + "an_agent_that_is_asked", []edit{noHaltBound}},
	{"finished part", byScenario + "an_update_does_not",
		[]edit{{"load/engine/run.go", "if e.finished[id] {", "if false {"}}},
	{"returned item", byScenario + "a_client_gets", []edit{{
		"load/engine/items.go", "if waiting > cache.Idle() && e.anyMultiAgent() {", "if false {",
	}}},
	{"slow clock", byScenario + "a_joiner_with",
		[]edit{{"load/loadmodel/transfer.go", "clock + 2*state.MaxSkew", "clock"}}},
	{"fast clock", byScenario + "the_arrivals",
		[]edit{{"cluster/coordinator/transfer.go", "max(clock, p.Elapsed+1)", "clock + 0"}}},
	{"missed update", byScenario + "no_id_is", []edit{{"load/engine/spawn.go", "id += p.run.idShift", "id += 0"}}},
	{"other workspace", byScenario + "the_agents_of",
		[]edit{{"cluster/node/leave.go", "if dataLost || !sameWorkspace {", "if false {"}}},
	{"dead sample watch", byScenario + "a_guardrail_acts",
		[]edit{{"cluster/node/coordinator.go", "c.silence+sampleWait", "0"}}},
	{"late pool call", byScenario + "a_new_leader_lends", []edit{{"cluster/node/runner.go", "= lease.Epoch", "= 0"}}},
	{"missed reset", byScenario + "a_joiner_follows",
		[]edit{{"load/engine/sync.go", "if r.missedReset(view) {", "if false {"}}},
}

// TestPlantedBugs always checks that each bug can still be planted. Building and running them takes minutes.
func TestPlantedBugs(t *testing.T) {
	for _, bug := range plantedBugs {
		t.Run(bug.name, func(t *testing.T) { bug.play(t) })
	}
}

// play plants the bug, and with -planted returns the line in which the simulator catches it.
func (bug plantedBug) play(t *testing.T, flags ...string) string {
	overlay := bug.overlay(t)
	if !*planted {
		return ""
	}
	args := []string{
		"test", "-vet=off", "-overlay", overlay, "-failfast", ".", "-run", bug.caughtBy, "-seeds", "5000", "-failures", "1",
	}
	out, _ := exec.Command("go", append(args, flags...)...).CombinedOutput()
	caught := regexp.MustCompile(`(seed|variant) \d+ breaks "[^"]*"`).Find(out)
	if caught == nil {
		t.Fatalf("the bug was not caught:\n%s", out)
	}
	t.Logf("%s", caught)
	return string(caught)
}

// overlay writes the changed files, and returns the name of a file for the go command's -overlay flag.
func (bug plantedBug) overlay(t *testing.T) string {
	write := func(data []byte) string {
		name := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(name, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return name
	}
	replace := map[string]string{}
	for _, e := range bug.edits {
		original := filepath.Join("..", "..", e.file)
		text, err := os.ReadFile(cmp.Or(replace[original], original)) // an earlier edit may have changed it
		if n := bytes.Count(text, []byte(e.old)); n != 1 {
			t.Fatalf("%s has %q %d times (%v)", e.file, e.old, n, err)
		}
		replace[original] = write(bytes.Replace(text, []byte(e.old), []byte(e.new), 1))
	}
	overlay, _ := json.Marshal(map[string]map[string]string{"Replace": replace}) // it holds only strings
	return write(overlay)
}
