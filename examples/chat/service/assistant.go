package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// maxQuestionBytes keeps an answer within the time that a request may take.
const maxQuestionBytes = 512

// assistant answers a question by quoting it, a word at a time.
type assistant struct{ thinking, perToken time.Duration }

func (a assistant) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var asked struct{ Question string }
	if json.NewDecoder(http.MaxBytesReader(w, r.Body, maxQuestionBytes)).Decode(&asked) != nil || asked.Question == "" {
		http.Error(w, "the body must be a short JSON object with a question", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	emit(w, "start", struct{}{})
	words := strings.Fields("You asked: " + asked.Question)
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

// emit drops errors: a reader that has gone ends the request's context.
func emit[T any](w http.ResponseWriter, event string, data T) {
	text, _ := json.Marshal(data)
	fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event, text)
	_ = http.NewResponseController(w).Flush()
}
