package mailbox

import (
	"runtime"
	"sync"
	"testing"
)

func TestEachSendersMessagesArriveOnceAndInOrder(t *testing.T) {
	type message struct{ sender, number int }
	const senders, each = 4, 2000
	var m Mailbox[message]
	var group sync.WaitGroup
	for sender := range senders {
		group.Go(func() {
			for number := range each {
				m.Post(message{sender, number})
			}
		})
	}
	var next [senders]int
	for read := 0; read < senders*each; runtime.Gosched() {
		m.Read(func(got message) {
			if got.number != next[got.sender] {
				t.Fatalf("got %+v, want the number %d", got, next[got.sender])
			}
			next[got.sender]++
			read++
		})
	}
	group.Wait()
	if m.Len() != 0 {
		t.Errorf("%d messages are left", m.Len())
	}
}
