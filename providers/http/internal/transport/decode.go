package transport

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/simload/simload/plugins/sdk"
)

// Encodings is the Accept-Encoding header that lists the encodings that Decode supports.
const Encodings = "gzip, deflate, br, zstd"

const (
	maxEncodings = 4        // bounds the list in one Content-Encoding, and so the work of decoding
	maxWindow    = 32 << 20 // bounds a zstd decoder's memory; HTTP allows 8 MiB
)

// A decoder returns as much as it could decode of body, up to limit bytes.
type decoder func(body string, limit int) (string, error)

var readGzip = pooledDecoder(func() *gzipMembers { return new(gzipMembers) })

var decoders = map[string]decoder{
	"gzip": gunzip, "x-gzip": gunzip, "deflate": inflate,
	"br": pooledDecoder(func() *brotli.Reader { return brotli.NewReader(nil) }),
	"zstd": pooledDecoder(func() *zstd.Decoder {
		// Only a bad option fails. With a concurrency of one, there is no goroutine to close.
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		return d
	}),
}

// Compressed reports whether the body has a Content-Encoding, so that Decode may return far more bytes than arrived.
func (r *Response) Compressed() bool { return r.Encoding != "" && r.Body != "" }

// Decode returns the body with its Content-Encoding removed. Like a browser, it ignores an unknown encoding. On an
// error, it also returns what was decoded so far.
func (r *Response) Decode(limit int) (body string, err error) {
	body = r.Body
	if r.Compressed() {
		body, err = decode(body, r.Encoding, limit+1)
	}
	if len(body) > limit {
		return body, sdk.Kind(bodyTooLargeError(limit), "reply_too_large")
	}
	return body, sdk.Kind(err, "bad_response")
}

func decode(body, encoding string, limit int) (_ string, err error) {
	layers := strings.Split(strings.ToLower(encoding), ",")
	if len(layers) > maxEncodings {
		return "", fmt.Errorf("the response has more than %d encodings", maxEncodings)
	}
	for _, name := range slices.Backward(layers) {
		name = strings.TrimSpace(name)
		decompress := decoders[name]
		if decompress == nil {
			continue
		}
		body, err = decompress(body, limit)
		if err != nil {
			return body, fmt.Errorf("the response's body is not valid %s, though its Content-Encoding says so", name)
		}
		if len(body) == limit {
			break
		}
	}
	return body, nil
}

type resetter interface {
	io.Reader
	Reset(io.Reader) error
}

// pooledDecoder reuses readers, to avoid allocating their tables and window for each response.
func pooledDecoder[R resetter](create func() R) decoder {
	readers := sync.Pool{New: func() any { return create() }}
	return func(body string, limit int) (string, error) {
		r := readers.Get().(R)
		defer readers.Put(r)
		if err := r.Reset(strings.NewReader(body)); err != nil {
			return "", err
		}
		return readAtMost(r, limit)
	}
}

// gunzip also accepts the zlib format, which some servers label "gzip" and curl accepts.
func gunzip(body string, limit int) (string, error) {
	text, err := readGzip(body, limit)
	if errors.Is(err, gzip.ErrHeader) {
		return unzlib(body, limit)
	}
	return text, err
}

// gzipMembers reads concatenated gzip files ("members"). Like a browser, it ignores other bytes after the last member.
type gzipMembers struct {
	member gzip.Reader
	from   io.Reader
}

func (g *gzipMembers) Reset(from io.Reader) error {
	g.from = from
	err := g.member.Reset(from)
	g.member.Multistream(false)
	return err
}

func (g *gzipMembers) Read(p []byte) (int, error) {
	n, err := g.member.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	if err := g.Reset(g.from); err != nil { // there is no further member
		return n, io.EOF
	}
	return n, nil
}

// inflate accepts both formats that servers label "deflate": zlib and raw deflate.
func inflate(body string, limit int) (string, error) {
	text, err := unzlib(body, limit)
	if errors.Is(err, zlib.ErrHeader) {
		return readAtMost(flate.NewReader(strings.NewReader(body)), limit)
	}
	return text, err
}

func unzlib(body string, limit int) (string, error) {
	r, err := zlib.NewReader(strings.NewReader(body))
	if err != nil {
		return "", err
	}
	return readAtMost(r, limit)
}

func readAtMost(r io.Reader, limit int) (string, error) {
	buffer := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(buffer)
	var text strings.Builder
	_, err := io.CopyBuffer(&text, io.LimitReader(r, int64(limit)), buffer[:])
	return text.String(), err
}
