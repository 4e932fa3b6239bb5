package sharedqueue

import (
	"errors"
	"slices"
	"time"
)

// Errors of Receive. The batch has had no effect, and its sender tries again.
var (
	errBehind   = errors.New("the agent has yet to learn of the queue's new owner")
	errSequence = errors.New("the batch is out of sequence")
	errGone     = errors.New("the batch is from an agent that is gone")
)

// link is the exchange with one peer. In each direction, one batch is under way at a time.
type link struct {
	peer string
	// open is set once the peer is known to have a link too. It will then not leave without closing it. No value is sent
	// before, since a batch to an agent that has just left could not be told from one that was lost with it.
	open bool
	// net is the values sent, less those that the peer turned down and those accepted from it.
	net int64

	// sent is the sequence number of the last batch to the peer. unanswered is that batch, until its answer comes.
	sent       uint64
	unanswered *outgoing
	// sendAt is the earliest time for the next attempt.
	sendAt time.Time
	// received is the sequence number of the peer's last batch, and answer what it was told.
	received uint64
	answer   Answer

	// gave and got count the values for waiting clients, in each direction. asked and peerAsked are their limits.
	gave, got        int64
	asked, peerAsked demand
	// handedOver and peerHandedOver are the last terms for which each side has sent all that it had as an owner.
	handedOver, peerHandedOver int
	// closed is set once the peer has agreed to send no more values, and peerClosing once it has asked for that.
	closed, peerClosing bool
}

// demand is how many values an agent wants from the owner of a term, counting all that the link has ever carried.
type demand struct {
	term  int
	limit int64
}

// beyond returns how many values are wanted in a term, after a number of them.
func (d demand) beyond(term int, count int64) int {
	if d.term != term {
		return 0
	}
	return int(max(d.limit-count, 0))
}

// owed returns how many values the peer's clients wait for.
func (l *link) owed(term int) int {
	if l.peerClosing {
		return 0
	}
	return l.peerAsked.beyond(term, l.gave)
}

// isSending reports whether values of a kind have been sent, and not answered.
func (l *link) isSending(kind Kind) bool { return l.unanswered != nil && l.unanswered.Kind == kind }

// link returns the link to a peer, which is made if there is none.
func (q *Queue) link(peer string) *link {
	l := q.linkTo[peer]
	if l == nil {
		l = &link{peer: peer}
		q.linkTo[peer], q.links = l, append(q.links, l)
	}
	return l
}

// forget ends the link to a peer that is gone. An unanswered batch may have reached a client, so it is not taken back.
func (q *Queue) forget(peer string) {
	q.gone[peer] = true
	l := q.linkTo[peer]
	if l == nil {
		return
	}
	if l.isSending(Puts) {
		q.confirm(l.unanswered.values, len(l.unanswered.values))
	}
	q.closedLinks += l.net
	delete(q.linkTo, peer)
	q.links = slices.DeleteFunc(q.links, func(other *link) bool { return other == l })
}

// Receive acts on a peer's batch, unless it has done so before, and returns the answer.
func (q *Queue) Receive(now time.Time, b Batch) (Answer, error) {
	if q.gone[b.From] {
		return Answer{}, errGone
	}
	l := q.link(b.From)
	switch {
	case b.Sequence == l.received:
		return l.answer, nil
	case b.Sequence != l.received+1:
		return Answer{}, errSequence
	case b.Term > q.status.Term && b.Kind != Given:
		return Answer{}, errBehind
	}
	q.sealed = q.sealed || b.Sealed
	l.open, l.peerClosing = true, l.peerClosing || b.Closing
	l.peerAsked = demand{b.Term, b.Limit}
	answer := q.accept(l, b.Kind, b.Term, b.valuesAt(now))
	if b.HandedOver {
		l.peerHandedOver = b.Term
	}
	answer.Closing, answer.Busy = q.closing, l.unanswered != nil && l.unanswered.Kind != Empty
	l.received, l.answer = b.Sequence, answer
	l.net -= int64(answer.Accepted)
	return answer, nil
}

func (q *Queue) accept(l *link, kind Kind, term int, values []Value) Answer {
	switch {
	case kind == Empty:
	case kind == Given:
		q.given = append(q.given, values...)
		l.got += int64(len(values))
	case term != q.status.Term || !q.IsOwner(), kind == Puts && !q.isServing():
		return Answer{Refused: true}
	case kind == Puts:
		return Answer{Accepted: q.admit(values)}
	default:
		q.values.add(values...)
	}
	return Answer{Accepted: len(values)}
}

// Answered acts on the answer to a batch from Flush.
func (q *Queue) Answered(now time.Time, sent Batch, a Answer) {
	l := q.awaiting(sent)
	if l == nil {
		return
	}
	out := l.unanswered
	l.unanswered, l.open, l.peerClosing = nil, true, l.peerClosing || a.Closing
	l.closed = l.closed || out.Closing && !a.Busy
	l.net -= int64(len(out.values) - a.Accepted)
	if a.Refused || out.Closing && a.Busy {
		l.sendAt = now.Add(refusalPause)
	}
	switch {
	case a.Refused && out.Kind == Puts:
		q.puts = slices.Concat(out.values, q.puts)
	case a.Refused:
		q.values.add(out.values...)
	case out.Kind == Puts:
		q.confirm(out.values, a.Accepted)
	}
}

// Failed says that a batch from Flush got no answer. A later Flush returns it again.
func (q *Queue) Failed(now time.Time, sent Batch) {
	if l := q.awaiting(sent); l != nil {
		l.unanswered.underWay, l.sendAt = false, now.Add(failurePause)
	}
}

// awaiting returns the link that awaits the answer to a batch, or nil.
func (q *Queue) awaiting(sent Batch) *link {
	if l := q.linkTo[sent.To]; l != nil && l.unanswered != nil && l.sent == sent.Sequence {
		return l
	}
	return nil
}

// Close begins to close the links, for an agent that is about to leave. It must have no clients.
func (q *Queue) Close() { q.closing = true }

// Closed reports whether the agent can leave without the loss of a value.
func (q *Queue) Closed() bool {
	isOpen := func(l *link) bool { return l != nil && (!l.closed || l.unanswered != nil) }
	return q.closing && !q.IsOwner() && len(q.puts)+q.values.len()+len(q.given) == 0 &&
		!slices.ContainsFunc(q.links, isOpen)
}
