package transport

import (
	"errors"
	"fmt"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/network"
)

var (
	errStale           = errors.New("the idle connection was closed")
	errMalformed       = errors.New("the response is not valid HTTP/1.1")
	errBadLength       = errors.New("its Content-Length is not one whole number")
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
	if err == nil {
		return nil
	}
	_, idle := errors.AsType[idleClose](err)
	switch {
	case idle || errors.Is(err, errStale):
		return err
	case errors.Is(err, errMalformed):
		return sdk.Kind(fmt.Errorf("the response from %s is not valid HTTP/1.1; check the URL's scheme and port", address), "bad_response")
	case errors.Is(err, errBadLength):
		return sdk.Kind(fmt.Errorf("the response from %s cannot be read: %w", address, err), "bad_response")
	case isTooLarge(err):
		return sdk.Kind(fmt.Errorf("%s: %w", address, network.Cause(err)), "reply_too_large")
	}
	return network.Failure(err, address)
}
