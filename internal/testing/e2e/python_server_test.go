//go:build unix

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
)

// counterServer answers Redis's INCRBY, and keeps its own count. It never
// answers for the key "hang", and refuses the key "text".
type counterServer struct {
	address string

	mu       sync.Mutex
	values   map[string]int64
	requests map[string]int
	open     int // connections
}

func newCounterServer(t *testing.T) *counterServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	s := &counterServer{address: listener.Addr().String(), values: map[string]int64{}, requests: map[string]int{}}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go s.serve(conn)
		}
	}()
	return s
}

func (s *counterServer) serve(conn net.Conn) {
	s.opened(1)
	defer s.opened(-1)
	defer conn.Close()
	for in := bufio.NewReader(conn); ; {
		var key string
		var length int
		var by int64
		if _, err := fmt.Fscanf(in, "*3\r\n$6\r\nINCRBY\r\n$%d\r\n%s\r\n$%d\r\n%d\r\n", &length, &key, &length, &by); err != nil {
			return
		}
		switch value := s.add(key, by); key {
		case "hang":
		case "text":
			_, _ = io.WriteString(conn, "-ERR value is not an integer\r\n")
		default:
			fmt.Fprintf(conn, ":%d\r\n", value)
		}
	}
}

func (s *counterServer) opened(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open += n
}

func (s *counterServer) add(key string, by int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests[key]++
	s.values[key] += by
	return s.values[key]
}

func (s *counterServer) count(key string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[key]
}

func (s *counterServer) value(key string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values[key]
}

func (s *counterServer) awaitNoConnections(t *testing.T) {
	t.Helper()
	await(t, "the provider's connections to close", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.open == 0
	})
}
