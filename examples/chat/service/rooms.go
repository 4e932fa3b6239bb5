package main

import (
	"context"
	"net/http"
	"sync"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

// backlog is how many posts a member may fall behind before it is put out.
const backlog = 256

type post struct {
	From string `json:"from"`
	Text string `json:"text"`
	// SentMS is the sender's own clock, which is passed on as it is.
	SentMS float64 `json:"sent_ms"`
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
	m := &member{inbox: make(chan post, backlog), evict: cancel}
	s.join(room, m)
	defer s.leave(room, m)
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered
	}
	defer func() { _ = conn.CloseNow() }()
	go m.deliver(ctx, conn)
	for {
		var p post
		if wsjson.Read(ctx, conn, &p) != nil {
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
			if wsjson.Write(ctx, conn, p) != nil {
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
	if delete(s.members[room], m); len(s.members[room]) == 0 {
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
