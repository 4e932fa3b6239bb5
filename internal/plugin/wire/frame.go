package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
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
	if _, err := io.ReadFull(r.in, r.header[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(r.header[:])
	if size > maxMessageBytes {
		return nil, fmt.Errorf("a message of %d bytes is over the limit of %d MiB", size, maxMessageBytes>>20)
	}
	message := make(Message, size)
	_, err := io.ReadFull(r.in, message)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return message, err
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
