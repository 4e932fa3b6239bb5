//go:build unix

package e2e

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

const (
	// canaryPart is how many bytes of a canary's start or end count as a leak, since a text may be truncated.
	canaryPart = 12
	// maxEncodings is how deeply encodings may be nested.
	maxEncodings = 4
	// maxInflatedBytes bounds what one compressed stream may give, in bytes.
	maxInflatedBytes = 64 << 20
)

// canaries are the secrets that a test plants, named for the place where each enters simload.
type canaries struct {
	mu     sync.Mutex
	values map[string]string
}

// plant returns the canary of that name. It is letters and digits, which every place accepts.
func (cs *canaries) plant(name string) string {
	sum := sha256.Sum256([]byte(name))
	value := "z" + hex.EncodeToString(sum[:11]) + "z"
	cs.add(name, value)
	return value
}

// add is for a secret whose value the test cannot choose.
func (cs *canaries) add(name, value string) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.values == nil {
		cs.values = map[string]string{}
	}
	cs.values[name] = value
}

func (cs *canaries) all() map[string]string {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return maps.Clone(cs.values)
}

// canaryMatch is where a canary was first found in some data.
type canaryMatch struct {
	// encodings are those that hid the canary, outermost first.
	encodings []string
	context   string
}

// search returns the canaries in data by name. It ignores letter case, and looks inside nested encodings.
func (cs *canaries) search(data []byte) map[string]canaryMatch {
	s := canarySearch{values: cs.all(), found: map[string]canaryMatch{}}
	s.descend(data, nil)
	return s.found
}

type canarySearch struct {
	values map[string]string
	found  map[string]canaryMatch
}

// canaryDecoders each return the concatenation of everything that they can decode anywhere in the data.
var canaryDecoders = []struct {
	name   string
	decode func([]byte) []byte
}{
	{"base64", base64Digits.decodeRuns},
	{"hex", hexDigits.decodeRuns},
	{"escapes", unescapeWords},
	{"gzip", inflater(openGzip, "\x1f\x8b\x08")},
	{"zlib", inflater(openZlib, "\x78\x01", "\x78\x5e", "\x78\x9c", "\x78\xda")},
	{"zstd", inflater(openZstd, "\x28\xb5\x2f\xfd")},
	{"s2", inflater(openS2, "\xff\x06\x00\x00S2sTwO", "\xff\x06\x00\x00sNaPpY")},
}

func (s *canarySearch) descend(data []byte, encodings []string) {
	if len(data) < canaryPart {
		return
	}
	s.match(data, encodings)
	if len(encodings) == maxEncodings {
		return
	}
	for _, decoder := range canaryDecoders {
		s.descend(decoder.decode(data), append(slices.Clip(encodings), decoder.name))
	}
}

func (s *canarySearch) match(data []byte, encodings []string) {
	const margin = 60
	lower := lowerASCII(data)
	for name, value := range s.values {
		if _, found := s.found[name]; found {
			continue
		}
		whole := lowerASCII([]byte(value))
		at := bytes.Index(lower, whole[:canaryPart])
		if at < 0 {
			at = bytes.Index(lower, whole[len(whole)-canaryPart:])
		}
		if at >= 0 {
			context := data[max(at-margin, 0):min(at+margin/2, len(data))]
			s.found[name] = canaryMatch{encodings, string(context)}
		}
	}
}

// lowerASCII keeps every offset, which bytes.ToLower does not in binary data.
func lowerASCII(data []byte) []byte {
	lower := slices.Clone(data)
	for i, b := range lower {
		if 'A' <= b && b <= 'Z' {
			lower[i] = b - 'A' + 'a'
		}
	}
	return lower
}

// digits describes an encoding, such as hex or base64, in which each character encodes a fixed number of bits.
type digits struct {
	// values has -1 for a character that is no digit.
	values [256]int
	bits   int
	// group is how many digits give a whole number of bytes.
	group int
}

var (
	base64Digits = newDigits(6, 4,
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_")
	hexDigits = newDigits(4, 2, "0123456789abcdef", "0123456789ABCDEF")
)

func newDigits(bits, group int, alphabets ...string) *digits {
	d := &digits{bits: bits, group: group}
	for i := range d.values {
		d.values[i] = -1
	}
	for _, alphabet := range alphabets {
		for value, char := range []byte(alphabet) {
			d.values[char] = value
		}
	}
	return d
}

// decodeRuns decodes each run of digits at every alignment, since other text may be joined to its start. A run
// continues across line breaks.
func (d *digits) decodeRuns(data []byte) (decoded []byte) {
	var run []byte
	endRun := func() {
		for skip := 0; skip < d.group && (len(run)-skip)*d.bits >= canaryPart*8; skip++ {
			decoded = d.appendDecoded(decoded, run[skip:])
			decoded = append(decoded, 0)
		}
		run = run[:0]
	}
	for _, char := range data {
		if d.values[char] >= 0 {
			run = append(run, char)
		} else if char != '\n' && char != '\r' {
			endRun()
		}
	}
	endRun()
	return decoded
}

func (d *digits) appendDecoded(decoded, run []byte) []byte {
	held, heldBits := 0, 0
	for _, char := range run {
		held = held<<d.bits | d.values[char]
		heldBits += d.bits
		if heldBits >= 8 {
			heldBits -= 8
			decoded = append(decoded, byte(held>>heldBits))
		}
	}
	return decoded
}

// byteEscape matches the escapes of URLs, JSON and HTML that may stand inside a canary or its base64.
var byteEscape = regexp.MustCompile(`%[[:xdigit:]]{2}|\\u00[[:xdigit:]]{2}|\\[n/]|&#43;`)

// unescapeWords returns only the words that have an escape.
func unescapeWords(data []byte) (decoded []byte) {
	isSeparator := func(r rune) bool { return r <= ' ' || r == '"' || r > '~' }
	for word := range bytes.FieldsFuncSeq(data, isSeparator) {
		if len(word) > canaryPart && bytes.ContainsAny(word, `%\&`) && byteEscape.Match(word) {
			decoded = append(decoded, byteEscape.ReplaceAllFunc(word, unescapeByte)...)
			decoded = append(decoded, 0)
		}
	}
	return decoded
}

func unescapeByte(escape []byte) []byte {
	switch string(escape) {
	case `\n`:
		return []byte("\n")
	case `\/`:
		return []byte("/")
	case "&#43;":
		return []byte("+")
	}
	code, _ := strconv.ParseUint(string(escape[len(escape)-2:]), 16, 8) // the pattern has checked the digits
	return []byte{byte(code)}
}

// inflater returns a decoder that tries to decompress a stream at each occurrence of a magic number.
func inflater(open func(io.Reader) (io.ReadCloser, error), magics ...string) func([]byte) []byte {
	return func(data []byte) []byte {
		var inflated bytes.Buffer
		for _, magic := range magics {
			for rest := data; ; rest = rest[1:] {
				at := bytes.Index(rest, []byte(magic))
				if at < 0 {
					break
				}
				rest = rest[at:]
				if stream, err := open(bytes.NewReader(rest)); err == nil {
					_, _ = io.CopyN(&inflated, stream, maxInflatedBytes) // what follows a stream is an error
					stream.Close()
				}
			}
		}
		return inflated.Bytes()
	}
}

func openGzip(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }

func openZlib(r io.Reader) (io.ReadCloser, error) { return zlib.NewReader(r) }

func openS2(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(s2.NewReader(r)), nil }

func openZstd(r io.Reader) (io.ReadCloser, error) {
	decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true))
	if err != nil {
		return nil, err
	}
	return decoder.IOReadCloser(), nil
}

type testEncoding func(data []byte) []byte

func asText(encode func([]byte) string) testEncoding {
	return func(data []byte) []byte { return []byte(encode(data)) }
}

// compressedBy repeats the data, so that the compressor does not just store it.
func compressedBy[W io.WriteCloser](open func(io.Writer) W) testEncoding {
	return func(data []byte) []byte {
		var packed bytes.Buffer
		w := open(&packed)
		// A piece of the canary comes first. The canary then refers back to it, and so is not whole in the stream.
		for start := 0; start+8 < len(data); start += 8 {
			_, _ = fmt.Fprintf(w, "%s~", data[start:start+8])
		}
		_, _ = w.Write(bytes.Repeat(data, 20)) // a buffer takes everything
		w.Close()
		return packed.Bytes()
	}
}

var testEncodings = map[string]testEncoding{
	"base64":     asText(base64.StdEncoding.EncodeToString),
	"URL base64": asText(base64.RawURLEncoding.EncodeToString),
	"hex":        asText(hex.EncodeToString),
	"URL":        asText(func(data []byte) string { return url.QueryEscape(string(data)) }),
	"gzip":       compressedBy(gzip.NewWriter),
	"zlib":       compressedBy(zlib.NewWriter),
	"s2":         compressedBy(func(w io.Writer) *s2.Writer { return s2.NewWriter(w, s2.WriterBestCompression()) }),
	"zstd": compressedBy(func(w io.Writer) *zstd.Encoder {
		encoder, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<16)) // the options are valid
		return encoder
	}),
}

func TestCanarySearchSeesThroughEncodings(t *testing.T) {
	t.Parallel()
	// Each half needs escapes in a URL, and gives the digits in which the alphabets of base64 differ.
	const secret = "k3???y>>>7/Qw9???x>>>2+Z"
	var cs canaries
	cs.add("present", secret)
	cs.plant("absent")
	chains := [][]string{
		{}, {"base64", "base64", "base64"}, {"base64", "zstd", "base64"}, {"zstd", "base64", "gzip", "URL base64"},
	}
	for name := range testEncodings {
		chains = append(chains, []string{name}, []string{name, "base64"}, []string{"base64", name})
	}
	for _, chain := range chains {
		for offset := range 4 {
			data := []byte(secret)
			for _, name := range chain {
				data = testEncodings[name](surrounded(data, offset))
			}
			found := cs.search(surrounded(data, offset))
			what := fmt.Sprintf("the canaries in %q at offset %d", chain, offset)
			equal(t, what, fmt.Sprint(slices.Collect(maps.Keys(found))), "[present]")
			if len(chain) == 1 && len(found["present"].encodings) == 0 {
				t.Errorf("%s: the encoding hides nothing", what)
			}
		}
	}
}

func surrounded(data []byte, offset int) []byte {
	return slices.Concat(bytes.Repeat([]byte("a"), offset), data, []byte("after"))
}

func TestCanarySearchFindsPartsAndOtherSpellings(t *testing.T) {
	t.Parallel()
	var cs canaries
	secret := cs.plant("present")
	encoded := base64.StdEncoding.EncodeToString([]byte(secret))
	for name, text := range map[string]string{
		"its start":          secret[:canaryPart],
		"its end":            secret[len(secret)-canaryPart:],
		"upper case":         strings.ToUpper(secret),
		"lines of base64":    encoded[:10] + "\r\n" + encoded[10:22] + "\r\n" + encoded[22:],
		"such lines in JSON": strconv.Quote(encoded[:10] + "\n" + encoded[10:22] + "\n" + encoded[22:]),
	} {
		equal(t, "the canaries in "+name, len(cs.search([]byte(text))), 1)
	}
	equal(t, "the canaries in less than a part", len(cs.search([]byte(secret[:canaryPart-1]+" and more"))), 0)
}
