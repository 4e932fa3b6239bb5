package pool

// queues keeps the slots of each state in first-in, first-out order, as linked lists within one slice.
type queues struct {
	links []link
	ends  [numStates]struct{ first, last int32 }
	count [numStates]int
}

// link names a slot's neighbours. It means nothing beyond the ends of its queue.
type link struct{ prev, next int32 }

// first returns the oldest slot in a queue that is not empty.
func (q *queues) first(s State) int { return int(q.ends[s].first) }

func (q *queues) push(s State, slot int) {
	ends, i := &q.ends[s], int32(slot)
	if q.count[s] == 0 {
		ends.first = i
	} else {
		q.links[ends.last].next, q.links[i].prev = i, ends.last
	}
	ends.last = i
	q.count[s]++
}

func (q *queues) remove(s State, slot int) {
	ends, at := &q.ends[s], q.links[slot]
	switch int32(slot) {
	case ends.first:
		ends.first = at.next
	case ends.last:
		ends.last = at.prev
	default:
		q.links[at.prev].next, q.links[at.next].prev = at.next, at.prev
	}
	q.count[s]--
}

// list returns a copy of the queues, so that their slots can be moved meanwhile.
func (q *queues) list(of ...State) []int {
	var slots []int
	for _, s := range of {
		i := q.ends[s].first
		for range q.count[s] {
			slots, i = append(slots, int(i)), q.links[i].next
		}
	}
	return slots
}

// deadline is when a slot's outside lease expires, in Unix nanoseconds.
type deadline struct {
	slot int
	at   int64
}

// deadlines is a heap.Interface with the soonest deadline first. place holds each slot's index in the heap.
type deadlines struct {
	heap  []deadline
	place map[int]int
}

func (d *deadlines) Len() int           { return len(d.heap) }
func (d *deadlines) Less(i, j int) bool { return d.heap[i].at < d.heap[j].at }

func (d *deadlines) Swap(i, j int) {
	d.heap[i], d.heap[j] = d.heap[j], d.heap[i]
	d.place[d.heap[i].slot], d.place[d.heap[j].slot] = i, j
}

func (d *deadlines) Push(x any) {
	added := x.(deadline)
	d.place[added.slot] = len(d.heap)
	d.heap = append(d.heap, added)
}

func (d *deadlines) Pop() any {
	last := d.heap[len(d.heap)-1]
	d.heap = d.heap[:len(d.heap)-1]
	delete(d.place, last.slot)
	return last
}
