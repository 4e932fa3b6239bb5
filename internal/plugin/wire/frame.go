package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/simload/simload/internal/plugin/call"
)

const (
	// A frame is a message's length in headerBytes, most significant byte first, and then the message.
	headerBytes = 4
	// readBufferBytes is how much a FrameReader asks for at a time.
	readBufferBytes = 32 << 10
)

// Receiver is a source of messages.
type Receiver interface {
	// Receive returns the next message, or io.EOF if the other side has ended the stream between two messages.
	Receive() (Message, error)
}

// ReplyReceiver is a source of replies.
type ReplyReceiver interface {
	// ReceiveReplies appends the replies of the next message to dst. Their Details are valid until the next call.
	ReceiveReplies(dst []call.Reply) ([]call.Reply, error)
}

// FrameReader reads the messages of a stream of bytes.
type FrameReader struct {
	in     *bufio.Reader
	header [headerBytes]byte
}

// NewFrameReader returns a reader of the frames in r.
func NewFrameReader(r io.Reader) *FrameReader {
	return &FrameReader{in: bufio.NewReaderSize(r, readBufferBytes)}
}

// Receive implements Receiver.
func (r *FrameReader) Receive() (Message, error) {
	size, err := r.readSize()
	if err != nil {
		return nil, err
	}
	return r.readMessage(size)
}

// ReceiveReplies implements ReplyReceiver. It parses a small message in its own buffer, and copies only what lasts.
func (r *FrameReader) ReceiveReplies(dst []call.Reply) ([]call.Reply, error) {
	size, err := r.readSize()
	if err != nil {
		return dst, err
	}
	if size > readBufferBytes {
		message, err := r.readMessage(size)
		if err != nil {
			return dst, err
		}
		return ParseReplies(message, dst)
	}
	message, err := r.in.Peek(size)
	if err != nil {
		return dst, withinMessage(err)
	}
	_, _ = r.in.Discard(size) // it is buffered
	replies, err := ParseReplies(message, dst)
	copyTexts(replies[len(dst):])
	return replies, err
}

func (r *FrameReader) readSize() (int, error) {
	if _, err := io.ReadFull(r.in, r.header[:]); err != nil {
		return 0, err
	}
	size := binary.BigEndian.Uint32(r.header[:])
	if size > maxMessageBytes {
		return 0, fmt.Errorf("a message of %d bytes is over the limit of %d MiB", size, maxMessageBytes>>20)
	}
	return int(size), nil
}

func (r *FrameReader) readMessage(size int) (Message, error) {
	message := make(Message, size)
	_, err := io.ReadFull(r.in, message)
	return message, withinMessage(err)
}

func withinMessage(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// copyTexts gives the replies' results and traces memory of their own, in one allocation.
func copyTexts(replies []call.Reply) {
	size := 0
	for i := range replies {
		size += len(replies[i].Result) + len(replies[i].Trace)
	}
	var memory strings.Builder
	memory.Grow(size)
	keep := func(text *string) {
		if *text != "" {
			start := memory.Len()
			memory.WriteString(*text)
			*text = memory.String()[start:]
		}
	}
	for i := 0; i < len(replies) && size > 0; i++ {
		keep(&replies[i].Result)
		keep(&replies[i].Trace)
	}
}

// GRPCStream is either end of the gRPC stream, Run, as a Receiver and a writer of frames.
type GRPCStream struct {
	Stream interface {
		SendMsg(any) error
		RecvMsg(any) error
	}
}

// Receive implements Receiver.
func (g GRPCStream) Receive() (Message, error) {
	var message Message
	err := g.Stream.RecvMsg(&message)
	return message, err
}

// ReceiveReplies implements ReplyReceiver.
func (g GRPCStream) ReceiveReplies(dst []call.Reply) ([]call.Reply, error) {
	message, err := g.Receive()
	if err != nil {
		return dst, err
	}
	return ParseReplies(message, dst)
}

// Write sends each frame as a gRPC message. It must be given whole frames.
func (g GRPCStream) Write(frames []byte) (int, error) {
	for start := 0; start < len(frames); {
		end := start + headerBytes + int(binary.BigEndian.Uint32(frames[start:]))
		message := Message(frames[start+headerBytes : end])
		if err := g.Stream.SendMsg(&message); err != nil {
			return start, err
		}
		start = end
	}
	return len(frames), nil
}
