package main

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestAVisitorIsAnsweredOnceInARun(t *testing.T) {
	d := &deduplicator{seen: map[visit]bool{}}
	for i, c := range []struct {
		visit
		want int
	}{
		{visit{"first", "1"}, http.StatusOK},
		{visit{"first", "2"}, http.StatusOK},
		{visit{"second", "1"}, http.StatusOK},
		{visit{"first", "1"}, http.StatusConflict},
	} {
		request, reply := httptest.NewRequest(http.MethodGet, "/visit?id="+c.id, nil), httptest.NewRecorder()
		request.Header.Set("X-Simload-Run", c.run)
		if d.ServeHTTP(reply, request); reply.Code != c.want {
			t.Errorf("visit %d: got %d, want %d", i+1, reply.Code, c.want)
		}
	}
}
