// Package loopback runs an example's service on a loopback address until it gets a signal.
package loopback

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// requestTimeout limits reading a request and writing its response, and therefore also shutdown.
const requestTimeout = 10 * time.Second

// Main serves on the address of the -listen flag until SIGINT or SIGTERM. It
// prints the URL as the only line of standard output, for scripts to read.
func Main(name string, handler http.Handler) {
	address := flag.String("listen", "127.0.0.1:8080", "loopback `address` to listen on; port 0 picks a free one")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals()...)
	err := serve(ctx, *address, handler, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

// stopSignals omits SIGINT if the parent ignores it, as a script does for a background job that must survive Ctrl-C.
func stopSignals() []os.Signal {
	if signal.Ignored(os.Interrupt) {
		return []os.Signal{syscall.SIGTERM}
	}
	return []os.Signal{syscall.SIGTERM, os.Interrupt}
}

// serve runs the server until ctx ends, and then lets the requests in flight finish.
func serve(ctx context.Context, address string, handler http.Handler, stdout io.Writer) error {
	resolved, err := resolve(address)
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return err
	}
	fmt.Fprintf(stdout, "http://%s\n", listener.Addr())
	server := &http.Server{
		Handler: handler, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: 2 * time.Minute,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	shutdownCtx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	return server.Shutdown(shutdownCtx)
}

func resolve(address string) (*net.TCPAddr, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err == nil && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("%q is not a loopback address, and an example is not safe to expose; use 127.0.0.1", address)
	}
	return resolved, err
}
