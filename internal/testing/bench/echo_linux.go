package main

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"
	"sync/atomic"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
)

// echoCommand, as the first argument, makes this program run serveEcho.
const echoCommand = "echo"

// echoServer is the target of gRPC and WebSocket load. It is a process of its own, so that it can be pinned to a core.
type echoServer struct {
	*serverProcess
	grpcAddress, httpAddress string
}

func startEchoServer(ctx context.Context, core int) (*echoServer, error) {
	self, selfErr := os.Executable()
	addresses, addressErr := freeAddresses(2)
	err := errors.Join(selfErr, addressErr)
	if err != nil {
		return nil, err
	}
	e := &echoServer{grpcAddress: addresses[0], httpAddress: addresses[1]}
	e.serverProcess, err = startServer(ctx, e, onCores([]int{core}, self, echoCommand, e.grpcAddress, e.httpAddress))
	return e, err
}

func (e *echoServer) count() (c count, _ error) {
	page, err := fetchCount("http://" + e.httpAddress + "/count")
	if err == nil {
		err = json.Unmarshal(page, &c)
	}
	return c, err
}

// echoHandlers count each unary call, WebSocket handshake and message as a request.
type echoHandlers struct{ requests, unexpected atomic.Int64 }

// serveEcho serves gRPC's health service at one address. At the other it serves a WebSocket echo, and its count.
func serveEcho(grpcAddress, httpAddress string) error {
	var h echoHandlers
	listener, err := net.Listen("tcp", grpcAddress)
	if err != nil {
		return err
	}
	grpcServer := grpc.NewServer(grpc.UnaryInterceptor(h.countCall))
	healthServer := health.NewServer()
	healthServer.SetServingStatus("orders", grpc_health_v1.HealthCheckResponse_SERVING)
	grpc_health_v1.RegisterHealthServer(grpcServer, healthServer)
	reflection.Register(grpcServer)

	mux := http.NewServeMux()
	mux.HandleFunc("/echo", h.echo)
	mux.HandleFunc("/count", h.writeCount)

	failed := make(chan error, 2)
	go func() { failed <- grpcServer.Serve(listener) }()
	go func() { failed <- http.ListenAndServe(httpAddress, mux) }()
	return <-failed
}

func (h *echoHandlers) countCall(
	ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler,
) (any, error) {
	h.requests.Add(1)
	reply, err := handle(ctx, request)
	if err != nil {
		h.unexpected.Add(1)
	}
	return reply, err
}

func (h *echoHandlers) echo(w http.ResponseWriter, r *http.Request) {
	h.requests.Add(1)
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		h.unexpected.Add(1)
		return
	}
	defer conn.CloseNow()
	ctx := context.WithoutCancel(r.Context())
	for {
		kind, message, err := conn.Read(ctx)
		if err != nil {
			return
		}
		h.requests.Add(1)
		if err := conn.Write(ctx, kind, message); err != nil {
			return
		}
	}
}

func (h *echoHandlers) writeCount(w http.ResponseWriter, _ *http.Request) {
	// If the write fails, so does the reader.
	_ = json.NewEncoder(w).Encode(count{Requests: h.requests.Load(), Unexpected: h.unexpected.Load()})
}
