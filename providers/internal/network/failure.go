// Package network holds what the built-in providers do alike with a
// connection: choosing its address, its tls block,
// the limit on a reply, and the kinds of its failures.
package network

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
}

// Failure gives an error of the network its kind. Nil stays nil.
func Failure(err error, address string) error {
	if err == nil {
		return nil
	}
	for _, f := range failures {
		if errors.Is(err, f.cause) {
			return sdk.Kind(fmt.Errorf(f.message, address), f.kind)
		}
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		// The resolver keeps only the text of its cause.
		if strings.Contains(lookup.Err, errnoNoFiles.Error()) {
			return Failure(errnoNoFiles, address)
		}
		// What comes before the last colon may name a local port.
		reason := strings.TrimSpace(lookup.Err[strings.LastIndex(lookup.Err, ":")+1:])
		return sdk.Kind(fmt.Errorf("the name %s could not be resolved: %s", lookup.Name, reason), "dns")
	}
	if IsAlert(err) {
		return sdk.Kind(fmt.Errorf("%s refused the TLS connection (%w); check cert_file and key_file", address, Cause(err)), "tls")
	}
	kind := "network"
	if os.IsTimeout(err) {
		kind = "timeout"
	}
	return sdk.Kind(fmt.Errorf("%s: %w", address, Cause(err)), kind)
}

// IsAlert reports whether the server broke off TLS, which is how TLS 1.3
// refuses a client's certificate: after the handshake seems to be over.
func IsAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

// IsClosed reports whether the other end closed or reset the connection.
func IsClosed(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, errnoReset) || errors.Is(err, errnoAborted)
}

// Cause strips the addresses from an error of the network.
func Cause(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

// IsInUse reports whether an address could not be listened on because something else does.
func IsInUse(err error) bool { return errors.Is(err, errnoInUse) }

// Refusal is sdk.Reject with a message that does not repeat the kind.
func Refusal(kind, message string) error { return refusal{sdk.Reject(kind), message} }

type refusal struct {
	kind    error
	message string
}

func (r refusal) Error() string { return r.message }
func (r refusal) Unwrap() error { return r.kind }
