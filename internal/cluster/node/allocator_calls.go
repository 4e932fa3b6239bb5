package node

import (
	"fmt"
	"slices"

	"github.com/simload/simload/internal/load/pool"
)

// poolCall is a call to the allocator, from an agent or a command, with the function that answers it.
type poolCall struct {
	pool.Call
	reply func(pool.Answer)
}

// answerCalls applies the waiting calls to the ledgers, and returns the answers to send once the ledgers are saved.
func (a *allocator) answerCalls() (replies []Reply) {
	t := a.term
	for _, c := range a.calls {
		switch {
		case c.Verb == pool.VerbBorrow && t.sharedStore() && a.lender.AwaitsHeartbeat(c.Holder, t.records.Agents):
			// The leader has not seen this agent's heartbeat yet. The call gets no answer, and the agent will repeat it.
		case a.mustWait(c):
			a.awaitingLoad = append(a.awaitingLoad, c)
		default:
			answer := a.answer(c)
			answer.Secret = a.mayHoldSecrets(c, answer)
			replies = append(replies, Reply{func() { c.reply(answer) }})
		}
	}
	a.calls = nil
	return replies
}

// mustWait reports whether a call's answer depends on a pool that is being loaded.
func (a *allocator) mustWait(c poolCall) bool {
	switch c.Verb {
	case pool.VerbBorrow:
		return slices.ContainsFunc(c.Requests, func(r pool.Request) bool { return awaitsLedger(a.find(r.Pool)) })
	case pool.VerbForfeit:
		return slices.ContainsFunc(a.pools, awaitsLedger)
	case pool.VerbAcquire, pool.VerbRestore, pool.VerbUnspend:
		p := a.find(c.Pool)
		return p != nil && p.loading
	case pool.VerbRenew, pool.VerbRelease:
		if p := a.poolOfLease(c); p != nil {
			return p.loading && c.Verb == pool.VerbRenew
		}
		return slices.ContainsFunc(a.pools, awaitsLedger)
	}
	return false
}

func awaitsLedger(p *openPool) bool { return p != nil && p.loading && p.ledger == nil }

// poolOfLease returns the pool that has a call's lease, or nil. If the call names a pool, only that pool is searched.
func (a *allocator) poolOfLease(c poolCall) *openPool {
	for _, p := range a.pools {
		if (c.Pool == "" || c.Pool == p.name) && p.ledger != nil && p.ledger.HasLease(c.Lease) {
			return p
		}
	}
	return nil
}

func (a *allocator) answer(c poolCall) (answer pool.Answer) {
	switch now := a.term.now(); c.Verb {
	case pool.VerbBorrow:
		answer.Replies, answer.Err = a.lender.Borrow(now, c.Holder, c.Sequence, c.Requests)
	case pool.VerbForfeit:
		a.lender.Forfeit(now, c.Holder)
	case pool.VerbAcquire, pool.VerbRestore, pool.VerbUnspend:
		answer = a.answerForPool(c)
		if answer.Err != nil {
			answer.Err = fmt.Errorf("pool %q: %w", c.Pool, answer.Err)
		}
	case pool.VerbRenew, pool.VerbRelease:
		answer = a.answerForLease(c)
	default:
		answer.Err = fmt.Errorf("the agent does not know the request %q; it may be another version of simload", c.Verb)
	}
	return answer
}

func (a *allocator) answerForPool(c poolCall) (answer pool.Answer) {
	t, p := a.term, a.find(c.Pool)
	switch spec, applied := t.records.Workspace.Pools[c.Pool]; {
	case !applied:
		answer.Err = pool.ErrUnknown
	case spec.Closed() && c.Verb != pool.VerbUnspend:
		answer.Err = pool.ErrClosed
	case p.ledger == nil:
		answer.Err = p.loadErr
	case c.Verb == pool.VerbAcquire:
		answer.Leases, answer.Err = p.ledger.Acquire(t.now(), c.Count, c.For, t.node.newLeaseID)
	case c.Verb == pool.VerbUnspend:
		answer.Count, answer.Err = p.ledger.Unspend(t.now(), c.Keys, c.All)
	default:
		answer.Count, answer.Err = p.ledger.Restore(t.now(), c.Keys, c.All)
	}
	if answer.Err == nil {
		p.forceWrite = true // the command may read the pool's status next
	}
	return answer
}

func (a *allocator) answerForLease(c poolCall) pool.Answer {
	p := a.poolOfLease(c)
	if p == nil {
		return pool.Answer{Err: pool.ErrNoLease}
	}
	if c.Verb == pool.VerbRelease {
		return pool.Answer{Err: p.ledger.Release(a.term.now(), c.Lease)}
	}
	lease, err := p.ledger.Renew(a.term.now(), c.Lease, c.For)
	return pool.Answer{Leases: []pool.Lease{lease}, Err: err}
}

// mayHoldSecrets reports whether an answer has items, or quotes keys, of a pool with sensitive columns.
func (a *allocator) mayHoldSecrets(c poolCall, answer pool.Answer) bool {
	isSecret := func(p *openPool) bool { return p != nil && p.sealItems }
	switch c.Verb {
	case pool.VerbBorrow:
		return slices.ContainsFunc(answer.Replies, func(r pool.Reply) bool {
			return len(r.Leased)+len(r.Restore) > 0 && isSecret(a.find(r.Pool))
		})
	case pool.VerbRenew:
		return isSecret(a.poolOfLease(c))
	}
	return isSecret(a.find(c.Pool)) && (len(answer.Leases) > 0 || len(c.Keys) > 0)
}
