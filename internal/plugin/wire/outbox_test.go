package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/simload/simload/internal/plugin/call"
)

// messageLog is a gRPC stream that describes each batch that it is sent.
type messageLog []string

func (*messageLog) RecvMsg(any) error { return io.EOF }

func (l *messageLog) SendMsg(m any) error {
	var b call.Batch
	startBy, err := ParseBatch(*m.(*Message), &b)
	*l = append(*l, fmt.Sprintf("%d by %d", len(b.Calls), startBy))
	return err
}

func TestOutboxCutsBySizeAndDeadline(t *testing.T) {
	var sent messageLog
	o := NewOutbox(GRPCStream{&sent})
	add := func(startBy int64, size int) bool {
		return o.AddBatch(&call.Batch{Calls: []call.Call{{Args: make([]byte, size)}}}, startBy)
	}
	add(1, 10)
	add(1, splitBytes)
	add(1, 20)
	add(2, 30)
	add(2, 40)
	o.Close()
	if add(2, 50) {
		t.Error("a closed outbox took a batch")
	}
	if err := o.Drain(); err != nil || !slices.Equal(sent, []string{"2 by 1", "1 by 1", "2 by 2"}) {
		t.Errorf("sent %q, %v", sent, err)
	}
}

// tightPipe has room for only so many bytes in each TryWrite.
type tightPipe struct {
	bytes.Buffer
	room int
}

func (s *tightPipe) TryWrite(p []byte) int {
	n, _ := s.Write(p[:min(len(p), s.room)])
	return n
}

func TestBatchesStayWholeAndInOrderWhenThePipeFills(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pipe := &tightPipe{room: rapid.IntRange(0, 100).Draw(t, "room")}
		o, drained := NewOutbox(pipe), make(chan error)
		go func() { drained <- o.Drain() }()
		sizes := rapid.SliceOf(rapid.IntRange(0, 100)).Draw(t, "sizes")
		for _, size := range sizes {
			o.AddBatch(&call.Batch{Calls: []call.Call{{Args: make([]byte, size)}}}, int64(size/50))
		}
		o.Close()
		if err := <-drained; err != nil {
			t.Fatal(err)
		}
		var got []int
		reader := NewFrameReader(pipe)
		message, err := reader.Receive()
		for ; err == nil; message, err = reader.Receive() {
			var b call.Batch
			startBy, err := ParseBatch(message, &b)
			for _, c := range b.Calls {
				if got = append(got, len(c.Args)); err != nil || startBy != int64(len(c.Args)/50) {
					t.Fatalf("a call of %d bytes has the deadline %d (%v)", len(c.Args), startBy, err)
				}
			}
		}
		if !errors.Is(err, io.EOF) || !slices.Equal(got, sizes) {
			t.Fatalf("read %v, and then %v", got, err)
		}
	})
}
