package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

func TestPostsReachTheirOwnRoomOnly(t *testing.T) {
	server := httptest.NewServer(routes(newRooms(), assistant{}))
	defer server.Close()
	join := func(room, user string) *websocket.Conn {
		address := server.URL + "/rooms/" + room + "?user=" + user
		conn, _, err := websocket.Dial(t.Context(), address, nil) //nolint:bodyclose // Dial closes it
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.CloseNow() })
		return conn
	}
	say := func(sent post, room ...*websocket.Conn) {
		if err := wsjson.Write(t.Context(), room[0], post{Text: sent.Text, SentMS: sent.SentMS}); err != nil {
			t.Fatal(err)
		}
		for _, conn := range room {
			var got post
			if err := wsjson.Read(t.Context(), conn, &got); err != nil || got != sent {
				t.Errorf("got %+v and %v, want %+v", got, err, sent)
			}
		}
	}
	a, b, elsewhere := join("one", "a"), join("one", "b"), join("two", "c")
	say(post{"a", "first", 1}, a, b)
	say(post{"c", "second", 2}, elsewhere)
}

func TestAnswersComeAWordAtATime(t *testing.T) {
	ask := func(body string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		assistant{}.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/answers", strings.NewReader(body)))
		return w
	}
	const ending = "event: token\ndata: {\"position\":2,\"text\":\"why\"}\n\nevent: done\ndata: {\"tokens\":3}\n\n"
	if got := ask(`{"question":"why"}`).Body.String(); !strings.HasSuffix(got, ending) {
		t.Errorf("got %q", got)
	}
	if got := ask(`{}`).Code; got != http.StatusBadRequest {
		t.Errorf("got %d for no question", got)
	}
}
