package reconciler

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/state"
)

// fixture is the Agent and the Runner of a reconciler, and logs what it is asked to do.
type fixture struct {
	*testing.T
	*state.Records
	reconciler     *Reconciler
	proxiesPending bool
	task           *Task
	log            []string
}

func (f *fixture) logf(format string, args ...any) {
	f.log = append(f.log, fmt.Sprintf(format, args...))
}

func (f *fixture) Halt()           { f.logf("halt") }
func (f *fixture) Skip(run string) { f.logf("skip %s", run) }
func (f *fixture) Drain(id string) { f.logf("drain %s", id) }
func (f *fixture) NewID() string   { return "1" }

func (f *fixture) Restore(id string, _ engine.Revision, p *program.Pool) {
	f.logf("restore %s as %s", p.Name, id)
}

func (f *fixture) Sync(view engine.RunView) {
	f.logf("sync %s with %d revisions", view.Record.ID, len(view.Prepared))
}

func (f *fixture) Prepare(t *Task) Runner {
	f.task = t
	f.logf("prepare %s at %d", t.ID, t.Revision.Number)
	return f
}

func (f *fixture) Report(ready []string, failures, cannotRun map[string]string) {
	f.logf("report %v %v %v", slices.Sorted(slices.Values(ready)), failures, cannotRun)
}

// newFixture has a run at revision 1 for each id, which is starting and is assigned to the agent.
func newFixture(t *testing.T, runs ...string) *fixture {
	f := &fixture{T: t, Records: state.NewRecords()}
	f.reconciler = New("agent", f)
	for _, id := range runs {
		f.Workspace.Specs = append(f.Workspace.Specs, state.RunSpec{Run: id, Simulation: "main", Revision: 1})
		f.setPhase(id, state.Starting)
	}
	return f
}

func (f *fixture) setPhase(id string, phase state.Phase) {
	f.Runs[id] = &state.Run{ID: id, Phase: phase, Assignments: map[string]state.Assignment{"agent": {}}}
}

// finish completes the task that is being prepared.
func (f *fixture) finish(err error) {
	f.task.Err = cmp.Or(err, f.task.SelectSimulation(&program.Program{
		Simulations: []*program.Simulation{{Name: "main"}}, Pools: []*program.Pool{{Name: "users"}},
	}))
	f.reconciler.Prepared(f.task)
}

// expect reconciles twice, since doing so again must change nothing, and checks what has been asked since the last
// call.
func (f *fixture) expect(want ...string) {
	f.Helper()
	f.reconciler.Reconcile(f.Records, f.proxiesPending)
	f.reconciler.Reconcile(f.Records, f.proxiesPending)
	if !slices.Equal(f.log, want) {
		f.Fatalf("got %q, want %q", f.log, want)
	}
	f.log = nil
}

// running returns a fixture whose engine is running the run "a".
func running(t *testing.T) *fixture {
	f := newFixture(t, "a")
	f.expect("prepare a at 1")
	f.finish(nil)
	f.expect("report [a] map[] map[]")
	f.setPhase("a", state.Running)
	f.expect("sync a with 1 revisions")
	return f
}

func TestARunIsUpdatedDrainedAndForgotten(t *testing.T) {
	f := running(t)
	f.Workspace.Specs[0].Revision = 2
	f.expect("prepare a at 2")
	f.finish(nil)
	f.expect("report [a] map[] map[]", "sync a with 1 revisions")
	f.Workspace.StopAll(state.Stop{})
	f.expect("drain a")
	f.setPhase("a", state.Finished)
	f.expect("drain a", "report [] map[] map[]")
}

func TestARunWithSeveralAgentsKeepsTheRevisionThatItIsAt(t *testing.T) {
	f := running(t)
	f.Workspace.Specs[0].Revision = 2
	f.Runs["a"].Sharing.Shared, f.Runs["a"].Sharing.Snapshot.Revision = true, 1
	f.expect("prepare a at 2")
	f.finish(nil)
	f.expect("report [a] map[] map[]", "sync a with 2 revisions")
}

func TestOneTaskIsPreparedAtATime(t *testing.T) {
	f := newFixture(t, "a", "b")
	f.expect("prepare a at 1")
	f.finish(nil)
	f.expect("report [a] map[] map[]", "prepare b at 1")
}

func TestARunThatIsNotAssignedIsLeftAlone(t *testing.T) {
	f := newFixture(t, "a")
	f.Runs["a"].Assignments = nil
	f.expect()
}

func TestAHaltStopsTheRunnerOnce(t *testing.T) {
	f := running(t)
	f.Workspace.Latch(state.Stop{Halt: true, At: time.Unix(1, 0)})
	f.expect("halt", "drain a")
}

func TestARunThatDrainsByItselfIsDrainedOnlyWhileWaitingForShards(t *testing.T) {
	f := running(t)
	f.setPhase("a", state.Draining)
	f.expect()
	f.Runs["a"].Assignments["agent"] = state.Assignment{Waiting: true}
	f.expect("drain a")
}

func TestARunThatStopsBeforeThisAgentBeganItIsSkipped(t *testing.T) {
	f := newFixture(t, "a")
	f.setPhase("a", state.Running)
	f.Workspace.StopAll(state.Stop{})
	f.expect("skip a")
}

func TestAPlanThatThisAgentCannotRunIsReportedUntilTheNextRevision(t *testing.T) {
	f := newFixture(t, "a")
	f.expect("prepare a at 1")
	f.finish(ErrCannotRun)
	f.Runs["a"].Assignments = nil
	f.expect("report [] map[] map[a:the agent cannot run the plan]")
	f.Workspace.Specs[0].Revision = 2
	f.expect("drain a", "report [] map[] map[]")
}

func TestAPoolIsRestoredWhileItIsBusyAndTheProxiesAreUp(t *testing.T) {
	f := newFixture(t)
	f.Workspace.Pools = map[string]state.PoolSpec{"users": {Revision: 1}}
	f.Pools["users"], f.proxiesPending = &state.PoolStatus{Busy: true}, true
	f.expect()
	f.proxiesPending = false
	f.expect("prepare restore-1 at 1")
	f.finish(errors.New("no provider"))
	f.expect("report [] map[pool.users:no provider] map[]")
	f.Workspace.Pools["users"] = state.PoolSpec{Revision: 2}
	f.expect("drain restore-1", "report [] map[] map[]", "prepare restore-1 at 2")
	f.finish(nil)
	f.expect("report [pool.users] map[] map[]", "restore users as restore-1")
	f.Pools["users"].Busy = false
	f.expect("drain restore-1", "report [] map[] map[]")
}

func TestARevisionIsKeptForAnUpdateThatAnotherAgentHasAlreadyApplied(t *testing.T) {
	f := running(t)
	f.Runs["a"].Sharing = state.Sharing{Shared: true, Updates: []state.ScheduledUpdate{{Revision: 1}, {Revision: 2}}}
	f.Runs["a"].Sharing.Snapshot.Revision, f.Workspace.Specs[0].Revision = 2, 2
	f.expect("prepare a at 2")
	f.finish(nil)
	f.expect("report [a] map[] map[]", "sync a with 2 revisions")
}
