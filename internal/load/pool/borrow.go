package pool

import "time"

// Borrow answers an agent. A return that its ticket does not allow is ignored.
func (l *Ledger) Borrow(now time.Time, holder string, r Request) Reply {
	l.noteProgress(now)
	for _, back := range r.Returns {
		l.acceptReturn(now, holder, back)
	}
	l.status.Requests += r.Sent
	reply := Reply{Pool: r.Pool}
	// A run that is draining may still take from a pool that has been closed.
	if c := l.conditions; l.applied && !c.Halted && (!c.isClosed() || c.Running) {
		reply.Leased = l.lend(Free, Leased, holder, r.Sequence, r.Lease)
	}
	if l.isRestoring(now) && r.Revision >= l.checksSince {
		reply.Restore = l.lend(Dirty, Restoring, holder, r.Sequence, r.Restore)
	}
	if b := l.borrowers[holder]; b != nil {
		b.cached = max(0, r.Cached) + max(0, len(reply.Leased)-r.Waiting)
	}
	return reply
}

// replay returns the reply that the ledger's earlier keeper gave to a request, if
// that or a later one was granted anything. Such a request must not be served again.
func (l *Ledger) replay(holder string, r Request) (reply Reply, served bool) {
	reply.Pool = r.Pool
	for _, i := range l.queues.list(Leased, Restoring) {
		s := &l.slots[i]
		if s.Holder != holder || s.Expires != 0 || s.Sequence < r.Sequence {
			continue
		}
		// An item whose row is unknown stays with its holder, until that is forfeited.
		if served = true; s.Sequence > r.Sequence || l.rows[i] == "" {
			continue
		}
		if g := (Grant{Ticket{Slot: i, Epoch: s.Epoch}, l.rows[i]}); s.State == Leased {
			reply.Leased = append(reply.Leased, g)
		} else {
			reply.Restore = append(reply.Restore, g)
		}
	}
	return reply, served
}

func (l *Ledger) lend(from, to State, holder string, sequence uint64, limit int) []Grant {
	var grants []Grant
	for range min(limit, l.queues.count[from]) {
		i := l.grant(from, to, holder, 0)
		l.slots[i].Sequence = sequence
		grants = append(grants, Grant{Ticket{Slot: i, Epoch: l.slots[i].Epoch}, l.rows[i]})
	}
	return grants
}

func (l *Ledger) acceptReturn(now time.Time, holder string, r Return) {
	if r.Slot < 0 || r.Slot >= len(l.slots) {
		return
	}
	switch s := &l.slots[r.Slot]; {
	case !s.isHeld() || s.Epoch != r.Epoch || s.Holder != holder || s.Expires != 0:
	case s.State == Restoring:
		l.finishRestoration(now, r)
	case r.Outcome == Unused:
		l.setState(r.Slot, Free)
	default:
		l.takeBack(r.Slot)
	}
}

// finishRestoration ends a restoration.
func (l *Ledger) finishRestoration(now time.Time, r Return) {
	for _, check := range r.Fixed {
		if l.status.Fixes == nil {
			l.status.Fixes = map[string]int64{}
		}
		l.status.Fixes[check]++
	}
	switch r.Outcome {
	case Healthy:
		if l.setState(r.Slot, Free); l.slots[r.Slot].State == Free {
			l.status.Restored++
		}
	case Unhealthy:
		if l.setState(r.Slot, Quarantined); l.slots[r.Slot].State == Quarantined {
			l.slots[r.Slot].Reason = r.Reason
		}
	default:
		if l.setState(r.Slot, Dirty); r.Reason != "" {
			l.status.Problem = r.Reason
		}
		return
	}
	l.progressAt, l.status.Problem = now, ""
}

// Forfeit takes back all that an agent holds. Nobody knows which of it was used.
func (l *Ledger) Forfeit(now time.Time, holder string) {
	l.forfeitIf(now, func(h string) bool { return h == holder })
}

// forfeitIf is Forfeit for every holder that is gone. Outside leases stay.
func (l *Ledger) forfeitIf(now time.Time, gone func(holder string) bool) {
	l.noteProgress(now)
	l.takeBackIf(func(s *Slot) bool { return s.Expires == 0 && gone(s.Holder) })
}

// ForfeitAll takes back all that agents hold, as when none of them is alive.
func (l *Ledger) ForfeitAll() {
	l.takeBackIf(func(s *Slot) bool { return s.Expires == 0 })
}

func (l *Ledger) takeBackIf(lost func(*Slot) bool) {
	for _, i := range l.queues.list(Leased, Restoring) {
		if lost(&l.slots[i]) {
			l.takeBack(i)
		}
	}
}
