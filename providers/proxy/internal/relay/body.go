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
	// digestBytes is how much of a body tells one request from another.
	digestBytes = 64 << 10
	// grpcPrefix is a flag and a length, which come before each message.
	grpcPrefix = 5
)

// body is a request's body, digested as it is read. Of a gRPC stream only the first message
// counts, since a call that is failed at once never gets to send the others.
type body struct {
	io.ReadCloser

	// The transport reads on a goroutine of its own.
	mu    sync.Mutex
	ended bool
	hash  xxhash.Digest
	// wanted is how many more bytes the digest takes.
	wanted int64
	// prefix is what has come of the first message's, and nil once that is whole or if there is none.
	prefix []byte
}

func newBody(req *http.Request, grpc bool) *body {
	b := &body{ReadCloser: req.Body, wanted: digestBytes, ended: req.ContentLength == 0}
	if grpc {
		b.wanted, b.prefix = grpcPrefix, make([]byte, 0, grpcPrefix)
	}
	b.hash.Reset()
	_, _ = b.hash.WriteString(req.Method + " " + req.URL.RequestURI() + "\n")
	return b
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended = b.ended || err == io.EOF
	for rest := p[:n]; len(rest) > 0 && b.wanted > 0; {
		part := rest[:min(int64(len(rest)), b.wanted)]
		rest, b.wanted = rest[len(part):], b.wanted-int64(len(part))
		_, _ = b.hash.Write(part)
		if b.prefix == nil {
			continue
		}
		if b.prefix = append(b.prefix, part...); b.wanted == 0 {
			b.wanted, b.prefix = min(int64(binary.BigEndian.Uint32(b.prefix[1:])), digestBytes), nil
		}
	}
	return n, err
}

// progress reports whether the digest has all that it takes, and whether the whole body has been read.
func (b *body) progress() (digested, ended bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ended || b.wanted == 0, b.ended
}

func (b *body) digest() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strconv.FormatUint(b.hash.Sum64(), 16)
}
