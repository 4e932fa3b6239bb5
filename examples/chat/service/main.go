// Command service is a small chat to put load on: rooms over WebSocket, and an
// assistant that answers in server-sent events. It listens on loopback only.
package main

import (
	"net/http"
	"time"

	"github.com/simload/simload/examples/internal/loopback"
)

func main() {
	loopback.Main("chat", routes(newRooms(), assistant{thinking: 150 * time.Millisecond, perToken: 20 * time.Millisecond}))
}

func routes(r *rooms, a assistant) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /rooms/{room}", r)
	mux.Handle("POST /answers", a)
	return mux
}
