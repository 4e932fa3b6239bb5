// Command service is a small chat to put load on: rooms over WebSocket, and an assistant that answers in server-sent
// events. It listens on loopback only.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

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

// maxQuestionBytes keeps an answer short enough to finish within the request timeout.
const maxQuestionBytes = 512

// assistant answers a question by quoting it, a word at a time.
type assistant struct{ thinking, perToken time.Duration }

func (a assistant) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct{ Question string }
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxQuestionBytes)).Decode(&request)
	if err != nil || request.Question == "" {
		http.Error(w, "the body must be a short JSON object with a question", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	emit(w, "start", struct{}{})
	words := strings.Fields("You asked: " + request.Question)
	pause := a.thinking
	for i, word := range words {
		select {
		case <-time.After(pause):
		case <-r.Context().Done():
			return
		}
		emit(w, "token", token{Position: i, Text: word})
		pause = a.perToken
	}
	emit(w, "done", map[string]int{"tokens": len(words)})
}

type token struct {
	Position int    `json:"position"`
	Text     string `json:"text"`
}

// emit sends one event. It ignores errors, since a client that disconnects cancels the request's context.
func emit[T any](w http.ResponseWriter, event string, data T) {
	text, _ := json.Marshal(data)
	fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event, text)
	_ = http.NewResponseController(w).Flush()
}

// maxBacklog is how many posts a member may fall behind before it is disconnected.
const maxBacklog = 256

type post struct {
	From   string  `json:"from"`
	Text   string  `json:"text"`
	SentMS float64 `json:"sent_ms"` // on the sender's clock; forwarded unchanged
}

type member struct {
	inbox chan post
	evict context.CancelFunc
}

// rooms passes each post to all the members of its room, the sender too.
type rooms struct {
	mu      sync.Mutex
	members map[string]map[*member]bool
}

func newRooms() *rooms { return &rooms{members: map[string]map[*member]bool{}} }

func (s *rooms) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	room, user := r.PathValue("room"), r.URL.Query().Get("user")
	if user == "" {
		http.Error(w, "the parameter user is required", http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	// Joining first means that a member misses nothing once its handshake is over.
	m := &member{inbox: make(chan post, maxBacklog), evict: cancel}
	s.join(room, m)
	defer s.leave(room, m)
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has sent the error response
	}
	defer func() { _ = conn.CloseNow() }()
	go m.deliver(ctx, conn)
	for {
		var p post
		if err := wsjson.Read(ctx, conn, &p); err != nil {
			return
		}
		p.From = user
		s.broadcast(room, p)
	}
}

func (m *member) deliver(ctx context.Context, conn *websocket.Conn) {
	defer m.evict()
	for {
		select {
		case p := <-m.inbox:
			if err := wsjson.Write(ctx, conn, p); err != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

func (s *rooms) join(room string, m *member) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members[room] == nil {
		s.members[room] = map[*member]bool{}
	}
	s.members[room][m] = true
}

func (s *rooms) leave(room string, m *member) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.members[room], m)
	if len(s.members[room]) == 0 {
		delete(s.members, room)
	}
}

func (s *rooms) broadcast(room string, p post) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for m := range s.members[room] {
		select {
		case m.inbox <- p:
		default:
			m.evict()
		}
	}
}
