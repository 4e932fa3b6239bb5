package agent

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/load/pool"
)

// outside reports whether a call comes from a command rather than from an agent.
func outside(c *store.PoolCall) bool { return c.Verb != pool.VerbBorrow && c.Verb != pool.VerbForfeit }

// mustWait reports whether a call's answer depends on a pool that is being loaded.
func (k *keeper) mustWait(c *store.PoolCall) bool {
	switch c.Verb {
	case pool.VerbBorrow:
		return slices.ContainsFunc(c.Requests, func(r pool.Request) bool { return k.pools[r.Pool].unread() })
	case pool.VerbForfeit:
		return k.reading()
	case pool.VerbAcquire, pool.VerbRestore, pool.VerbUnspend:
		p := k.pools[c.Pool]
		return p != nil && p.loading
	case pool.VerbRenew, pool.VerbRelease:
		if p := k.lessor(c); p != nil {
			return p.loading && c.Verb == pool.VerbRenew
		}
		return k.reading()
	}
	return false
}

// unread reports whether a pool, which may be nil, waits for its ledger.
func (p *kept) unread() bool { return p != nil && p.loading && p.ledger == nil }

func (k *keeper) reading() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(k.pools)), (*kept).unread)
}

// lessor returns the pool that has a call's lease, or nil. If the call names a pool, no other counts.
func (k *keeper) lessor(c *store.PoolCall) *kept {
	for name, p := range k.pools {
		if (c.Pool == "" || c.Pool == name) && p.ledger != nil && p.ledger.HasLease(c.Lease) {
			return p
		}
	}
	return nil
}

func (k *keeper) answer(now time.Time, c *store.PoolCall) pool.Answer {
	switch c.Verb {
	case pool.VerbBorrow:
		replies, err := k.desk.Borrow(now, c.Holder, c.Sequence, c.Requests)
		return pool.Answer{Replies: replies, Err: err}
	case pool.VerbForfeit:
		k.desk.Forfeit(now, c.Holder)
		return pool.Answer{}
	case pool.VerbAcquire, pool.VerbRestore, pool.VerbUnspend:
		a := k.answerForPool(now, c)
		if a.Err != nil {
			a.Err = fmt.Errorf("pool %q: %w", c.Pool, a.Err)
		}
		return a
	case pool.VerbRenew, pool.VerbRelease:
		return k.answerForLease(now, c)
	}
	return pool.Answer{Err: fmt.Errorf("the agent does not know the request %q; it may be another version of simload", c.Verb)}
}

// mayHoldSecrets reports whether an answer has items, or quotes keys, of a pool with sensitive columns.
func (k *keeper) mayHoldSecrets(c *store.PoolCall, a pool.Answer) bool {
	isSecret := func(p *kept) bool { return p != nil && p.secret }
	switch c.Verb {
	case pool.VerbBorrow:
		return slices.ContainsFunc(a.Replies, func(r pool.Reply) bool {
			return len(r.Leased)+len(r.Restore) > 0 && isSecret(k.pools[r.Pool])
		})
	case pool.VerbRenew:
		return isSecret(k.lessor(c))
	}
	return isSecret(k.pools[c.Pool]) && (len(a.Leases) > 0 || len(c.Keys) > 0)
}

func (k *keeper) answerForPool(now time.Time, c *store.PoolCall) (a pool.Answer) {
	order, ordered := k.state.Workspace.Pools[c.Pool]
	p := k.pools[c.Pool]
	switch {
	case !ordered:
		a.Err = pool.ErrUnknown
	case order.Closed() && c.Verb != pool.VerbUnspend:
		a.Err = pool.ErrClosed
	case p.ledger == nil:
		a.Err = p.failure
	case c.Verb == pool.VerbAcquire:
		// The text is 26 letters and digits, with 128 random bits.
		a.Leases, a.Err = p.ledger.Acquire(now, c.Count, c.For, rand.Text)
	case c.Verb == pool.VerbUnspend:
		a.Count, a.Err = p.ledger.Unspend(now, c.Keys, c.All)
	default:
		a.Count, a.Err = p.ledger.Restore(now, c.Keys, c.All)
	}
	if a.Err == nil {
		p.urgent = true // the command's next step may be to read the record
	}
	return a
}

func (k *keeper) answerForLease(now time.Time, c *store.PoolCall) pool.Answer {
	p := k.lessor(c)
	if p == nil {
		return pool.Answer{Err: pool.ErrNoLease}
	}
	if c.Verb == pool.VerbRelease {
		return pool.Answer{Err: p.ledger.Release(now, c.Lease)}
	}
	lease, err := p.ledger.Renew(now, c.Lease, c.For)
	return pool.Answer{Leases: []pool.Lease{lease}, Err: err}
}
