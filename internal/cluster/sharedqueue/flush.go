package sharedqueue

import (
	"slices"
	"time"
)

const (
	// refusalPause is the wait after a peer has refused a batch, and failurePause after it has not answered.
	refusalPause = 20 * time.Millisecond
	failurePause = 100 * time.Millisecond
)

// outgoing is a batch that has no answer yet. Its Items are made from its values at each attempt.
type outgoing struct {
	Batch
	values []Value
	// underWay is unset between two attempts.
	underWay bool
}

// Flush moves values as far as it can, and returns the batches to send. The caller must follow each with Answered or
// Failed. Unless something else happens first, Flush is next due at wakeAt, which is zero for never.
func (q *Queue) Flush(now time.Time) (batches []Batch, wakeAt time.Time) {
	if q.isServing() {
		q.serve(now)
	} else if owner := q.status.Owner; owner != "" && owner != q.self && !q.gone[owner] {
		q.sendToOwner(now, owner)
	}
	for _, l := range q.links {
		if l == nil {
			continue
		}
		if q.closing && !l.closed && l.isReady(now) {
			q.begin(l, Empty, nil)
		}
		if now.Before(l.sendAt) {
			if wakeAt.IsZero() || l.sendAt.Before(wakeAt) {
				wakeAt = l.sendAt
			}
		} else if out := l.unanswered; out != nil && !out.underWay {
			out.underWay = true
			batches = append(batches, out.withItems(now, out.values))
		}
	}
	return batches, wakeAt
}

// isReady reports whether the link can take another batch.
func (l *link) isReady(now time.Time) bool { return l.unanswered == nil && !now.Before(l.sendAt) }

// begin makes a link's next batch.
func (q *Queue) begin(l *link, kind Kind, values []Value) {
	l.sent++
	l.net += int64(len(values))
	l.asked = demand{q.status.Term, l.got}
	if l.peer == q.status.Owner {
		l.asked.limit += int64(q.wanted())
	}
	l.unanswered = &outgoing{values: values, Batch: Batch{
		Queue: q.status.ID, From: q.self, To: l.peer, Sequence: l.sent, Term: q.status.Term, Kind: kind,
		Limit: l.asked.limit, Closing: q.closing, Sealed: q.sealed,
	}}
}

// serve admits the owner's own puts, and gives the oldest values to the agents whose clients wait. An agent that gets
// any goes to the end of the line.
func (q *Queue) serve(now time.Time) {
	if !q.isSending(Puts) {
		q.confirm(q.puts, q.admit(q.puts))
		q.puts = nil
	}
	var served []*link
	q.links = slices.DeleteFunc(q.links, func(l *link) bool {
		before := q.values.len()
		q.give(now, l)
		if q.values.len() < before {
			served = append(served, l)
		}
		return q.values.len() < before
	})
	q.links = append(q.links, served...)
}

// give gives values to a peer, or to this agent's own clients if l is nil.
func (q *Queue) give(now time.Time, l *link) {
	if l == nil {
		for q.wanted() > 0 && q.values.len() > 0 {
			q.given = append(q.given, q.values.takeOldest(q.wanted())...)
		}
	} else if owed := l.owed(q.status.Term); owed > 0 && q.values.len() > 0 && l.isReady(now) {
		values := q.values.takeOldest(owed)
		l.gave += int64(len(values))
		q.begin(l, Given, values)
	}
}

// sendToOwner sends the owner what is most urgent: values that are in order, the end of a handover, puts, or demand.
func (q *Queue) sendToOwner(now time.Time, owner string) {
	l, term := q.linkTo[owner], q.status.Term
	mustHandOver := slices.Contains(q.status.Former, q.self) && (l == nil || l.handedOver != term)
	if l == nil && (mustHandOver || q.values.len()+len(q.puts)+q.wanted() > 0) {
		l = q.link(owner)
	}
	switch {
	case l == nil || !l.isReady(now) || l.peerClosing:
	case !l.open:
		q.begin(l, Empty, nil)
	case q.values.len() > 0:
		q.begin(l, Returned, q.values.takeOldest(q.values.len()))
	case mustHandOver && !q.isSending(Returned):
		q.begin(l, Empty, nil)
		l.unanswered.HandedOver, l.handedOver = true, term
	case len(q.puts) > 0 && !q.isSending(Puts):
		q.begin(l, Puts, q.takePuts())
	case l.asked.beyond(term, l.got) != q.wanted():
		q.begin(l, Empty, nil)
	}
}

// isSending reports whether any peer has yet to answer values of a kind. A former owner may refuse them, and they must
// then go to the owner before any later ones.
func (q *Queue) isSending(kind Kind) bool {
	return slices.ContainsFunc(q.links, func(l *link) bool { return l != nil && l.isSending(kind) })
}

// takePuts removes the oldest puts that fit in one batch.
func (q *Queue) takePuts() []Value {
	var size batchSize
	n := 0
	for ; n < len(q.puts); n++ {
		fits := size.add(q.puts[n])
		if !fits {
			break
		}
	}
	puts := slices.Clone(q.puts[:n])
	clear(q.puts[:n])
	q.puts = q.puts[n:]
	return puts
}
