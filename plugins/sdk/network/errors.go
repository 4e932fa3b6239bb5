// Package network helps a provider that opens connections. It has the tls block of simload's built-in providers,
// and gives network errors the same kinds as they do.
//
//	type settings struct {
//		Address string       `sim:"address,required,target"`
//		TLS     *network.TLS `sim:"tls,block"`
//	}
//
// Connect with [TLS.Config] or [TLS.ConfigFor], and return errors through [Classify] and [ClassifyHandshake].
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
	noPortsFormat = "simload has no free local port for a connection to %s; " +
		"leave keep_alive on, share connections, set max_connections, or widen the system's range of ports"
	noFilesFormat = "simload has no free file descriptor for a connection to %s; raise `ulimit -n`, share connections, " +
		"or set max_connections"
	closedEarlyFormat = "%s closed the connection before its response was complete"
)

// knownErrors gives each known cause a kind, and a message format that takes the address. Messages never name a local
// port, so that the report can group equal errors.
var knownErrors = []struct {
	cause         error
	kind, message string
}{
	{errnoRefused, "connection_refused", "%s refused the connection; check the address, and that the service is running"},
	{errnoReset, "connection_reset", "%s reset the connection"},
	{errnoAborted, "connection_reset", "%s reset the connection"},
	{io.EOF, "connection_closed", closedEarlyFormat},
	{io.ErrUnexpectedEOF, "connection_closed", closedEarlyFormat},
	{errnoNoHost, "unreachable", "there is no route to %s"},
	{errnoNoRoute, "unreachable", "there is no route to %s"},
	{errnoNoPort, "generator_no_ports", noPortsFormat},
	{errnoInUse, "generator_no_ports", noPortsFormat},
	{errnoNoFiles, "generator_no_descriptors", noFilesFormat},
	{syscall.ENFILE, "generator_no_descriptors", noFilesFormat},
}

// Classify returns an error for a handler to return when a dial, read or write to address has failed with err. The
// result has a kind (see [sdk.Kind]) and a message that names address but no local port. It need not wrap err, so
// inspect err first. Classify returns nil for nil.
//
// The kinds are connection_refused, connection_reset, connection_closed, unreachable, dns, tls and timeout;
// generator_no_ports and generator_no_descriptors when this machine is at a limit; and network for anything else.
func Classify(err error, address string) error {
	if err == nil {
		return nil
	}
	for _, f := range knownErrors {
		if errors.Is(err, f.cause) {
			return sdk.Kind(fmt.Errorf(f.message, address), f.kind)
		}
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		// A DNSError keeps only the text of its cause, so errors.Is cannot find the cause.
		if strings.Contains(lookup.Err, errnoNoFiles.Error()) {
			return Classify(errnoNoFiles, address)
		}
		// What comes before the last colon may name a local port.
		reason := strings.TrimSpace(lookup.Err[strings.LastIndex(lookup.Err, ":")+1:])
		return sdk.Kind(fmt.Errorf("the name %s could not be resolved: %s", lookup.Name, reason), "dns")
	}
	if isAlert(err) {
		return sdk.Kind(fmt.Errorf("%s refused the TLS connection (%w); check cert_file and key_file", address,
			withoutAddresses(err)), "tls")
	}
	kind := "network"
	if os.IsTimeout(err) {
		kind = "timeout"
	}
	return sdk.Kind(fmt.Errorf("%s: %w", address, withoutAddresses(err)), kind)
}

// isAlert reports whether the server sent a TLS alert, which is how TLS 1.3 refuses a certificate after the handshake.
func isAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

// IsClosed reports whether the other end closed or reset the connection.
func IsClosed(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, errnoReset) ||
		errors.Is(err, errnoAborted)
}

// withoutAddresses strips the local and remote addresses from a network error.
func withoutAddresses(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
