package api

import (
	"net"
	"net/http"

	"github.com/simload/simload/internal/state"
)

// HaltResponse answers a halt, once the latch is stored.
type HaltResponse struct {
	Format
	Halt *state.Halt `json:"halt"`
	// Confirmed tells that every run had ended by the time of the answer.
	Confirmed bool `json:"confirmed"`
}

// halt shares no lock and no queue with the views.
func (s *Server) halt(r *http.Request) (HaltResponse, error) {
	var body struct {
		Reason string `json:"reason"`
	}
	if err := decode(r, &body); err != nil {
		return HaltResponse{}, err
	}
	// A token names nobody, so the record says which one it was, and from where.
	who := "dashboard"
	if s.bearerRight(r) == everything {
		who = "api"
	}
	from, _, _ := net.SplitHostPort(r.RemoteAddr)
	halted, err := s.options.Halt(who+"@"+from, body.Reason)
	if err != nil {
		return HaltResponse{}, refusal{errNotRecorded, err.Error()}
	}
	s.views.states.forget("")
	halted.Format = CurrentFormat
	return halted, nil
}
