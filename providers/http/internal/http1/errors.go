package http1

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/simload/simload/plugins/sdk"
)

var (
	errStale           = errors.New("the idle connection was closed")
	errMalformed       = errors.New("the response is not valid HTTP/1.1")
	errBodyTooLarge    = fmt.Errorf("the body is over the limit of %d MiB for one that is read", maxBodyBytes>>20)
	errHeadersTooLarge = fmt.Errorf("the headers are over the limit of %d KiB", maxHeaderBytes>>10)
)

const (
	noPorts = "simload has no free local port for a connection to %s; " +
		"leave keep_alive on, set max_connections, or widen the system's range of ports"
	noDescriptors = "simload has no free file descriptor for a connection to %s; raise `ulimit -n`, or set max_connections"
	closedEarly   = "%s closed the connection before its response was complete"
)

// failures gives each known cause its kind, and a message that takes the
// address. Messages name no local port, so that they are alike for one cause.
var failures = []struct {
	cause         error
	kind, message string
}{
	{errnoRefused, "connection_refused", "%s refused the connection; check base_url, and that the service is running"},
	{errnoReset, "connection_reset", "%s reset the connection"},
	{errnoAborted, "connection_reset", "%s reset the connection"},
	{io.EOF, "connection_closed", closedEarly},
	{io.ErrUnexpectedEOF, "connection_closed", closedEarly},
	{errnoNoHost, "unreachable", "there is no route to %s"},
	{errnoNoRoute, "unreachable", "there is no route to %s"},
	{errnoNoPort, "generator_no_ports", noPorts},
	{errnoInUse, "generator_no_ports", noPorts},
	{errnoNoFiles, "generator_no_descriptors", noDescriptors},
	{syscall.ENFILE, "generator_no_descriptors", noDescriptors},
	{errMalformed, "bad_response", "the response from %s is not valid HTTP/1.1; check base_url's scheme and port"},
}

// classify gives an error of the network or of the response its kind.
func classify(err error, address string) error {
	if err == nil || errors.Is(err, errStale) {
		return err
	}
	for _, f := range failures {
		if errors.Is(err, f.cause) {
			return sdk.Kind(fmt.Errorf(f.message, address), f.kind)
		}
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return sdk.Kind(fmt.Errorf("the name %s could not be resolved: %s", lookup.Name, lookup.Err), "dns")
	}
	kind := "network"
	if errors.Is(err, errBodyTooLarge) || errors.Is(err, errHeadersTooLarge) {
		kind = "reply_too_large"
	} else if os.IsTimeout(err) {
		kind = "timeout"
	}
	return sdk.Kind(fmt.Errorf("%s: %w", address, cause(err)), kind)
}

// malformed blames a parser's error on the response, unless reading failed or
// a limit was met. The parser's own text is dropped, as it quotes the response.
func malformed(err error) error {
	if err == nil {
		return nil
	}
	if _, reading := errors.AsType[*net.OpError](err); reading {
		return err
	}
	for _, known := range []error{io.EOF, io.ErrUnexpectedEOF, errBodyTooLarge, errHeadersTooLarge} {
		if errors.Is(err, known) {
			return known
		}
	}
	return errMalformed
}

// cause strips the addresses from an error of the network.
func cause(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
