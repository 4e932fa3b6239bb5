package transport

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/simload/simload/plugins/sdk"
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

// isAlert reports whether the server broke off TLS, which is how TLS 1.3
// refuses a client's certificate: after the handshake seems to be over.
func isAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

const (
	noPorts = "simload has no free local port for a connection to %s; " +
		"leave keep_alive on, share connections, set max_connections, or widen the system's range of ports"
	noDescriptors = "simload has no free file descriptor for a connection to %s; raise `ulimit -n`, share connections, or set max_connections"
	closedEarly   = "%s closed the connection before its response was complete"
)

// failures gives each known cause its kind, and a message that takes the
// address. Messages name no local port, so that they are alike for one cause.
var failures = []struct {
	cause         error
	kind, message string
}{
	{errnoRefused, "connection_refused", "%s refused the connection; check the address, and that the service is running"},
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
	{errMalformed, "bad_response", "the response from %s is not valid HTTP/1.1; check the URL's scheme and port"},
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
		// The resolver keeps only the text of its cause.
		if strings.Contains(lookup.Err, errnoNoFiles.Error()) {
			return classify(errnoNoFiles, address)
		}
		// What comes before the last colon may name a local port.
		reason := strings.TrimSpace(lookup.Err[strings.LastIndex(lookup.Err, ":")+1:])
		return sdk.Kind(fmt.Errorf("the name %s could not be resolved: %s", lookup.Name, reason), "dns")
	}
	if isAlert(err) {
		return sdk.Kind(fmt.Errorf("%s refused the TLS connection (%w); check cert_file and key_file", address, cause(err)), "tls")
	}
	kind := "network"
	if isTooLarge(err) {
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

// cause strips the addresses from an error of the network.
func cause(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
