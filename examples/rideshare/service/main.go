// Command service is a small ride marketplace to put load on. It keeps
// everything in memory and listens on loopback only.
package main

import (
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"
)

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "loopback `address` to listen on; port 0 picks a free one")
	flag.Parse()
	if err := serve(*address); err != nil {
		fmt.Fprintln(os.Stderr, "rideshare:", err)
		os.Exit(1)
	}
}

// serve prints the service's URL as the only line of standard output, for scripts to read.
func serve(address string) error {
	listener, err := listen(address)
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())
	server := &http.Server{
		Handler:      newAPI(newMarket(time.Now)),
		ReadTimeout:  10 * time.Second,
		WriteTimeout: 10 * time.Second,
		IdleTimeout:  2 * time.Minute,
	}
	return server.Serve(listener)
}

func listen(address string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("%q is not a loopback address, and every account has the same password; use 127.0.0.1", address)
	}
	return net.Listen("tcp", resolved.String())
}
