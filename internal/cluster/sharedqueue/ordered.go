package sharedqueue

import "container/heap"

// ordered holds values by their Order. The zero value is empty.
type ordered struct {
	heap byOrder
	// bytes is the size of the values' data.
	bytes int
}

func (o *ordered) len() int { return len(o.heap) }

func (o *ordered) add(values ...Value) {
	for _, v := range values {
		o.heap, o.bytes = append(o.heap, v), o.bytes+len(v.Data)
		heap.Fix(&o.heap, len(o.heap)-1)
	}
}

// takeOldest removes up to n values, and no more than fit in one batch.
func (o *ordered) takeOldest(n int) (oldest []Value) {
	var size batchSize
	for o.len() > 0 && len(oldest) < n {
		v := o.heap[0]
		fits := size.add(v)
		if !fits {
			break
		}
		oldest, o.bytes = append(oldest, v), o.bytes-len(v.Data)
		heap.Pop(&o.heap)
	}
	return oldest
}

// byOrder is a heap.Interface, with the oldest value first. Its values do not pass through Push and Pop, which would
// allocate.
type byOrder []Value

func (h byOrder) Len() int           { return len(h) }
func (h byOrder) Less(i, j int) bool { return h[i].Order < h[j].Order }
func (h byOrder) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (*byOrder) Push(any)            {}

func (h *byOrder) Pop() any {
	last := len(*h) - 1
	(*h)[last], *h = Value{}, (*h)[:last]
	return nil
}
