package transport

import (
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/network"
)

var (
	errStale           = errors.New("the idle connection was closed")
	errMalformed       = errors.New("the response is not valid HTTP/1.1")
	errHeadersTooLarge = fmt.Errorf("the headers are over the limit of %d KiB", maxHeaderBytes>>10)
)

// tooLarge is a body over the limit that it holds.
type tooLarge int

func (limit tooLarge) Error() string {
	return fmt.Sprintf("the body is over the limit of %d bytes; raise max_reply_bytes, or read neither result.body nor result.json", int(limit))
}

func isTooLarge(err error) bool {
	_, body := errors.AsType[tooLarge](err)
	return body || errors.Is(err, errHeadersTooLarge)
}

// classify gives an error of the network or of the response its kind.
func classify(err error, address string) error {
	switch {
	case err == nil || errors.Is(err, errStale):
		return err
	case errors.Is(err, errMalformed):
		return sdk.Kind(fmt.Errorf("the response from %s is not valid HTTP/1.1; check the URL's scheme and port", address), "bad_response")
	case isTooLarge(err):
		return sdk.Kind(fmt.Errorf("%s: %w", address, network.Cause(err)), "reply_too_large")
	}
	return network.Failure(err, address)
}

// malformed blames a parser's error on the response, unless reading failed or
// a limit was met. The parser's own text is dropped, as it quotes the response.
func malformed(err error) error {
	if err == nil {
		return nil
	}
	if _, reading := errors.AsType[*net.OpError](err); reading || isTooLarge(err) {
		return err
	}
	for _, known := range []error{io.EOF, io.ErrUnexpectedEOF} {
		if errors.Is(err, known) {
			return known
		}
	}
	return errMalformed
}
