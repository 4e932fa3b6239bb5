//go:build unix

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
)

// startServer serves on loopback until the test ends, and gives the URL.
func startServer(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// portsTried counts the ports that unusedAddress has tried, so that no two tests get the same.
var portsTried atomic.Int32

// unusedAddress is a loopback port for the product to listen on. It lies below those
// that the system hands out, so that no other socket takes it in the meantime.
func unusedAddress(t *testing.T) string {
	t.Helper()
	const first, ports = 20_000, 10_000
	for range ports {
		port := first + (os.Getpid()*100+int(portsTried.Add(1)))%ports
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			must(t, listener.Close())
			return listener.Addr().String()
		}
	}
	t.Fatal("no port is free")
	return ""
}

// refusingAddress holds a loopback port without listening on it, so that no other server can take it.
func refusingAddress(t *testing.T) string {
	t.Helper()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	must(t, err)
	syscall.CloseOnExec(socket)
	t.Cleanup(func() { syscall.Close(socket) })
	must(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(socket)
	must(t, err)
	return fmt.Sprint("127.0.0.1:", bound.(*syscall.SockaddrInet4).Port)
}

// probe is the status of the answer to a GET, or 0 if there is none.
func probe(url string) int {
	reply, err := http.Get(url)
	if err != nil {
		return 0
	}
	defer reply.Body.Close()
	return reply.StatusCode
}
