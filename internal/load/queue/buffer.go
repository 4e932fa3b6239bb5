package queue

// buffer is a ring of items, sorted by Order. The zero buffer is empty.
type buffer struct {
	// slots has a length that is a power of two, or 0.
	slots       []Item
	head, count int
	// bytes is the size of the items' text.
	bytes int
}

func (b *buffer) len() int { return b.count }

// at returns the slot that is i places after the oldest item's.
func (b *buffer) at(i int) *Item { return &b.slots[(b.head+i)&(len(b.slots)-1)] }

func (b *buffer) oldest() *Item { return b.at(0) }

// insert adds an item in its place. That is at the back, or near the front for an item that is given back.
func (b *buffer) insert(it Item) {
	if b.count == len(b.slots) {
		b.grow()
	}
	place := b.count
	if b.count > 0 && b.at(b.count-1).Order > it.Order {
		b.head--
		for place = 0; b.at(place+1).Order <= it.Order; place++ {
			*b.at(place) = *b.at(place + 1)
		}
	}
	*b.at(place) = it
	b.count++
	b.bytes += it.Value.TextBytes()
}

func (b *buffer) grow() {
	const minSlots = 16
	slots := make([]Item, max(2*len(b.slots), minSlots))
	for i := range b.count {
		slots[i] = *b.at(i)
	}
	b.slots, b.head = slots, 0
}

func (b *buffer) takeOldest() Item {
	it := b.clear(0)
	b.head++
	return it
}

func (b *buffer) dropNewest() Item { return b.clear(b.count - 1) }

// clear empties the first or the last slot that is in use, and returns its item.
func (b *buffer) clear(i int) Item {
	it := *b.at(i)
	*b.at(i) = Item{}
	b.count--
	b.bytes -= it.Value.TextBytes()
	return it
}
