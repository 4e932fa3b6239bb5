package serve

import (
	"errors"
	"fmt"
	"net"
	"syscall"
	"testing"
)

func TestAFailureToConnectIsNamed(t *testing.T) {
	for want, err := range map[string]error{
		"connection_refused":       &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED},
		"unreachable":              &net.OpError{Op: "dial", Err: errors.New("no route")},
		"dns":                      &net.OpError{Op: "dial", Err: &net.DNSError{}},
		"generator_no_ports":       &net.OpError{Op: "dial", Err: syscall.EADDRNOTAVAIL},
		"generator_no_descriptors": &net.OpError{Op: "dial", Err: syscall.EMFILE},
		"error":                    &net.OpError{Op: "read", Err: syscall.ECONNRESET},
	} {
		if got := defaultKind(fmt.Errorf("asking: %w", err)); got != want {
			t.Errorf("%#v has the kind %s, want %s", err, got, want)
		}
	}
}
