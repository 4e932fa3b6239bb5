// Package linked has a doubly linked list that runs through its elements, so adding one allocates nothing.
package linked

// Links is embedded in an element of type T. The element can be in one List at a time.
type Links[T any] struct{ previous, next *T }

// ListLinks lets a List reach the links of an element.
func (l *Links[T]) ListLinks() *Links[T] { return l }

// Previous returns the element that was added before this one, or nil.
func (l *Links[T]) Previous() *T { return l.previous }

// Element is a pointer to a T that embeds Links[T].
type Element[T any] interface {
	*T
	ListLinks() *Links[T]
}

// List holds elements in the order in which they were added. The zero List is empty.
type List[T any, P Element[T]] struct {
	first, last P
	len         int
}

// First returns the oldest element, or nil.
func (l *List[T, P]) First() P { return l.first }

// Last returns the newest element, or nil.
func (l *List[T, P]) Last() P { return l.last }

// Len counts the elements.
func (l *List[T, P]) Len() int { return l.len }

// Add adds an element that is in no list.
func (l *List[T, P]) Add(e P) {
	*e.ListLinks() = Links[T]{previous: l.last}
	if l.last != nil {
		l.last.ListLinks().next = e
	} else {
		l.first = e
	}
	l.last = e
	l.len++
}

// Remove removes an element of the list.
func (l *List[T, P]) Remove(e P) {
	links := e.ListLinks()
	if links.previous != nil {
		P(links.previous).ListLinks().next = links.next
	} else {
		l.first = links.next
	}
	if links.next != nil {
		P(links.next).ListLinks().previous = links.previous
	} else {
		l.last = links.previous
	}
	*links = Links[T]{}
	l.len--
}
