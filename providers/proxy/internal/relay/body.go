package relay

import (
	"encoding/binary"
	"io"
	"net/http"
	"strconv"
	"sync"

	"github.com/cespare/xxhash/v2"
)

const (
	// digestBytes is how much of a body goes into the digest that identifies a request.
	digestBytes = 64 << 10
	// grpcPrefixBytes is the size of the flag and the length that precede each gRPC message.
	grpcPrefixBytes = 5
)

// digestBody is a request's body, hashed as it is read. For a gRPC stream only the first message is hashed, since a
// call that is failed at once never sends the others.
type digestBody struct {
	io.ReadCloser

	// mu is needed because the transport reads on its own goroutine.
	mu    sync.Mutex
	ended bool
	hash  xxhash.Digest
	// remaining is how many more bytes go into the digest.
	remaining int64
	// prefix collects the prefix of the first gRPC message. It is nil once that is complete, or if the call is not gRPC.
	prefix []byte
}

func newDigestBody(req *http.Request, grpc bool) *digestBody {
	b := &digestBody{ReadCloser: req.Body, remaining: digestBytes, ended: req.ContentLength == 0}
	if grpc {
		b.remaining, b.prefix = grpcPrefixBytes, make([]byte, 0, grpcPrefixBytes)
	}
	b.hash.Reset()
	_, _ = b.hash.WriteString(req.Method + " " + req.URL.RequestURI() + "\n")
	return b
}

func (b *digestBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended = b.ended || err == io.EOF
	for rest := p[:n]; len(rest) > 0 && b.remaining > 0; {
		part := rest[:min(int64(len(rest)), b.remaining)]
		rest = rest[len(part):]
		b.remaining -= int64(len(part))
		_, _ = b.hash.Write(part)
		if b.prefix == nil {
			continue
		}
		b.prefix = append(b.prefix, part...)
		if b.remaining == 0 {
			b.remaining, b.prefix = min(int64(binary.BigEndian.Uint32(b.prefix[1:])), digestBytes), nil
		}
	}
	return n, err
}

// isDigested reports whether the digest is complete.
func (b *digestBody) isDigested() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ended || b.remaining == 0
}

// isEnded reports whether the whole body has been read.
func (b *digestBody) isEnded() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ended
}

func (b *digestBody) digest() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strconv.FormatUint(b.hash.Sum64(), 16)
}
