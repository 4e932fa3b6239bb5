package transport

import (
	"errors"
	"fmt"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
)

var (
	errStale           = errors.New("the idle connection was closed")
	errMalformed       = errors.New("the response is not valid HTTP/1.1")
	errBadLength       = errors.New("its Content-Length is not one whole number")
	errHeadersTooLarge = fmt.Errorf("the headers are over the limit of %d KiB", maxHeaderBytes>>10)
)

// bodyTooLargeError is the error for a body over the limit. Its value is the limit in bytes.
type bodyTooLargeError int

func (limit bodyTooLargeError) Error() string {
	return fmt.Sprintf("the body is over the limit of %d bytes; raise max_reply_bytes, or read neither result.body nor result.json", int(limit))
}

func isTooLarge(err error) bool {
	_, body := errors.AsType[bodyTooLargeError](err)
	return body || errors.Is(err, errHeadersTooLarge)
}

// classify attaches an error kind to a network or protocol error. It leaves alone the errors that Pool handles.
func classify(err error, address string) error {
	if err == nil {
		return nil
	}
	_, idle := errors.AsType[idleCloseError](err)
	switch {
	case idle || errors.Is(err, errStale):
		return err
	case errors.Is(err, errMalformed):
		return sdk.Kind(fmt.Errorf("the response from %s is not valid HTTP/1.1; check the URL's scheme and port", address), "bad_response")
	case errors.Is(err, errBadLength):
		return sdk.Kind(fmt.Errorf("the response from %s cannot be read: %w", address, err), "bad_response")
	case isTooLarge(err):
		return sdk.Kind(fmt.Errorf("%s: %w", address, err), "reply_too_large")
	}
	return network.Classify(err, address)
}
