package program

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/traffic"
)

// The defaults and limits of a queue, as docs/limits.md states them.
const (
	DefaultQueueCapacity = 10_000
	MaxQueueCapacity     = 1_000_000
	// MaxQueuedValueBytes bounds the text of one value, and MaxQueueBytes that of all the values in one queue.
	MaxQueuedValueBytes = 32 << 10
	MaxQueueBytes       = 256 << 20
)

// Queue passes values from the actions that put them to the actions that take them.
type Queue struct {
	Name string
	// Capacity is the most values that the queue holds, over all agents.
	Capacity int
	// Taint marks the parts of a value that may be derived from a secret.
	Taint Taint
	// Credentials holds the paths to the parts of a value that are sent as credentials somewhere.
	Credentials []Path
	// ReplyContent says how much of a reply a value may hold.
	ReplyContent ReplyContent
}

// AppendSecrets appends the secret texts in one of the queue's values.
func (q *Queue) AppendSecrets(secrets []string, v value.Value) []string {
	(*SecretSet)(&secrets).AddTainted(v, AnyJSON, q.Taint)
	for _, path := range q.Credentials {
		secrets = append(secrets, path.Secrets(v)...)
	}
	return secrets
}

// Put is an entry of `put`. A null Value puts nothing.
type Put struct {
	Queue *Queue
	Value *expr.Expr
	// MayBeNull is set if Value is written so that it may put nothing, as in `ok ? id : null`.
	MayBeNull bool
}

func (p Put) eval(env *expr.Env) (value.Value, error) {
	x, err := p.Value.Eval(env)
	if err != nil {
		return x, err
	}
	if err := CheckQueuedValue(x); err != nil {
		return x, &expr.Error{Range: p.Value.Range(), Message: "this cannot go in queue." + p.Queue.Name + ": " + err.Error()}
	}
	return x, nil
}

var errValueTooLarge = fmt.Errorf("it is over the limit of %d KiB for a queued value", MaxQueuedValueBytes>>10)

// CheckQueuedValue returns an error if a value is too large for a queue.
func CheckQueuedValue(x value.Value) error {
	if x.TextBytes() > MaxQueuedValueBytes {
		return errValueTooLarge
	}
	return nil
}

// QueueUse is a queue, and what a simulation or a population does with it.
type QueueUse struct {
	*Queue
	Puts, Takes bool
}

// Queue returns the queue of that name, or nil.
func (p *Program) Queue(name string) *Queue {
	return find(p.Queues, func(q *Queue) bool { return q.Name == name })
}

// AllPuts returns the entries of the action's `put`, and then those of its on_message.
func (a *Action) AllPuts() []Put {
	if a.OnMessage == nil {
		return a.Put
	}
	return slices.Concat(a.Put, a.OnMessage.Put)
}

// FirstLetSlot returns the slot of the first entry of `let`, which follows the items and the values of `take`.
func (a *Action) FirstLetSlot() int { return len(a.Take) + len(a.TakeValues) }

// QueuesUsedBy returns the queues that the actions put to or take from, sorted by name.
func QueuesUsedBy(actions []*Action) (uses []QueueUse) {
	useOf := func(q *Queue) *QueueUse {
		i, found := slices.BinarySearchFunc(uses, q.Name, func(u QueueUse, name string) int {
			return cmp.Compare(u.Name, name)
		})
		if !found {
			uses = slices.Insert(uses, i, QueueUse{Queue: q})
		}
		return &uses[i]
	}
	for _, a := range actions {
		for _, q := range a.TakeValues {
			useOf(q).Takes = true
		}
		for _, put := range a.AllPuts() {
			useOf(put.Queue).Puts = true
		}
	}
	return uses
}

// MayStarve reports whether a simulation, which may be nil, uses a queue and has no end but that of its total_sessions.
func (s *Simulation) MayStarve() bool {
	return s != nil && len(s.Queues) > 0 && s.EndsWithPopulations && s.End == traffic.Never
}

// TakesFromAll reports whether the population takes from each of the queues.
func (p *Population) TakesFromAll(queues []*Queue) bool {
	return !slices.ContainsFunc(queues, func(q *Queue) bool {
		return !slices.ContainsFunc(p.Queues, func(use QueueUse) bool { return use.Takes && use.Name == q.Name })
	})
}

// QueuesPutTo returns the names of the queues that the population puts to.
func (p *Population) QueuesPutTo() []string { return namesPutTo(p.Queues) }

func namesPutTo(uses []QueueUse) (names []string) {
	for _, use := range uses {
		if use.Puts {
			names = append(names, use.Name)
		}
	}
	return names
}

// QueuesPutTo returns the names of the queues that a behavior, which may be nil, or those that it calls put to.
func (b *Behavior) QueuesPutTo() []string { return queuesPutToBy(b) }

// MainPuts returns the names of the queues that the population's sessions put to, and its on_start and on_stop if
// clients may yet start or stop.
func (p *Population) MainPuts(mayStart, mayStop bool) []string {
	var behaviors []*Behavior
	for _, weighted := range p.Mix {
		behaviors = append(behaviors, weighted.Behavior)
	}
	changesClients := p.Model == Open || p.SessionsPerClient > 0 || p.Curve != "" || p.Target != nil
	if mayStart || changesClients {
		behaviors = append(behaviors, p.Client.OnStart)
	}
	if mayStop || changesClients {
		behaviors = append(behaviors, p.Client.OnStop)
	}
	return queuesPutToBy(behaviors...)
}

func queuesPutToBy(behaviors ...*Behavior) (names []string) {
	var actions []*Action
	for i := 0; i < len(behaviors); i++ { // the list grows by the behaviors that are called
		if behaviors[i] == nil {
			continue
		}
		for _, step := range behaviors[i].Steps {
			for _, entry := range step.Do {
				actions = append(actions, entry.Actions...)
				if !slices.Contains(behaviors, entry.Behavior) {
					behaviors = append(behaviors, entry.Behavior)
				}
			}
		}
	}
	return namesPutTo(QueuesUsedBy(actions))
}
