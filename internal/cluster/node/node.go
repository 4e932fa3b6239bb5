// Package node holds every decision of an agent, as a state machine. Events and the time go in, and effects come
// out. It does no I/O and reads no clock.
//
// Three drivers carry out the effects: package agent with goroutines and a real store, and the cluster simulator and
// rehearsal on virtual time.
//
// A Node lives as long as its process. It joins the workspace as one incarnation after another, each with an id of
// its own. An incarnation sends heartbeats and runs its share of the load. While it holds the leader lease it also
// has a term, in which it runs the coordinator, the pools' allocator, the schedules and the notices.
package node

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/simload/simload/internal/output/notify"
	"github.com/simload/simload/internal/state"
)

const (
	// retryPause is the time between two attempts at a request.
	retryPause = 100 * time.Millisecond
	// rejoinPause is the time between two attempts to join the workspace.
	rejoinPause = 250 * time.Millisecond
)

// Options configure a node.
type Options struct {
	// SharedStore is set for an agent of a cluster, and unset for the embedded agent, which has no peers.
	SharedStore bool
	// StartDelay is how far ahead a run's start is set, so that every agent learns of it in time.
	StartDelay time.Duration
	// Process has the fields of a heartbeat that describe the process, such as PID and Host.
	Process state.Agent
	// HaltInstructions tells the reader of a notice how to halt the load.
	HaltInstructions notify.HaltInstructions
	// Random generates ids and seeds, including the ids of leases. In a real agent it must be cryptographically secure.
	Random *rand.Rand
}

// Node is the state of one agent process. It is not safe for concurrent use.
type Node struct {
	options Options
	// processScope is the scope that ends with the Exit effect.
	processScope scope
	now          time.Time
	effects      []Effect
	timers       []*timer

	// current is nil while the node is not a member of the workspace.
	current *incarnation
	// services is the latest Services event, which every heartbeat repeats.
	services     Services
	lastRunnerID RunnerID

	// signalCount counts the Signal events. On a shared store, the first calls onLeave and sets leaveReason.
	signalCount int
	leaveReason string
	onLeave     func()
	// joinError is the text of the last error that was logged while joining.
	joinError string

	// pendingHalts counts the halts that are in progress, and overdueHalts the slow ones, which stop all sending.
	pendingHalts, overdueHalts int
}

// New returns a node whose first event must be Start.
func New(o Options) *Node {
	n := &Node{options: o}
	n.processScope = newScope(context.Background(), n)
	return n
}

// Step applies an event, and then fires the timers that are due. The driver must carry out the effects in order.
// They are valid until the next call.
func (n *Node) Step(now time.Time, e Event) []Effect {
	clear(n.effects)
	n.now, n.effects = now, n.effects[:0]
	if n.current != nil {
		n.current.heartbeat.right.checkLapse(now)
	}
	if !n.processScope.ended() {
		e.apply(n)
		n.fireTimers()
	}
	return n.effects
}

// NotReadyReason says why the agent would take no load even within its send deadline, or is empty.
func (n *Node) NotReadyReason() string {
	switch inc := n.current; {
	case inc == nil || inc.ended():
		return ReasonNotJoined
	case !inc.heartbeat.everStored:
		return ReasonNoHeartbeat
	case inc.heartbeat.record.Refused != "":
		return inc.heartbeat.record.Refused
	case inc.heartbeat.record.Leaving:
		return "it is leaving"
	}
	return ""
}

// Two of the reasons why an agent is not ready. ReasonNoHeartbeat also applies after its send deadline.
const (
	ReasonNotJoined   = "it has not joined the workspace"
	ReasonNoHeartbeat = "it has no heartbeat in the store"
)

// activeIncarnation returns the incarnation that may still run load, or nil.
func (n *Node) activeIncarnation() *incarnation {
	if n.current == nil || n.current.ended() {
		return nil
	}
	return n.current
}

// signal makes an agent of a cluster leave, and the embedded agent drain every run. A second signal stops the load.
func (n *Node) signal(name string) {
	n.signalCount++
	switch {
	case !n.options.SharedStore:
		reason := fmt.Sprintf("its agent got the signal %q", name)
		n.stopAllRuns(state.Stop{Reason: reason, Early: true, Halt: n.signalCount > 1})
	case n.signalCount == 1:
		n.leaveReason = fmt.Sprintf("got the signal %q", name)
		n.onLeave()
	default:
		n.fail(errors.New("it got a second signal"))
	}
}

func (n *Node) stopAllRuns(stop state.Stop) {
	n.processScope.changeWorkspace("stop all runs", func(w *state.Workspace) bool {
		w.LoseSchedules()
		w.StopAll(stop)
		return true
	}, func(_ *state.Workspace, err error) {
		if err != nil {
			n.fail(err)
		}
	})
}

// fail ends the incarnation, if there is one.
func (n *Node) fail(cause error) {
	if inc := n.activeIncarnation(); inc != nil {
		inc.stop(cause)
	}
}

func (n *Node) exit(e Exit) {
	n.processScope.emit(e)
	n.processScope.end()
}

func (n *Node) newID() string { return fmt.Sprintf("%08x", n.options.Random.Uint32()) }

// newLeaseID returns 26 letters and digits, which hold 130 random bits.
func (n *Node) newLeaseID() string {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
	id := make([]byte, 26)
	for i := range id {
		id[i] = alphabet[n.options.Random.IntN(len(alphabet))]
	}
	return string(id)
}

// NewRunIDAndSeed returns an id and a seed for a new run. The seed is short enough to type.
func NewRunIDAndSeed(now time.Time, random *rand.Rand) (id string, seed int64) {
	return fmt.Sprintf("%s-%06x", now.UTC().Format("20060102-150405"), random.IntN(1<<24)), random.Int64N(1e9)
}
