package api

import (
	"net"
	"net/http"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/server/dashboard"
	"github.com/simload/simload/internal/state"
)

// maxWait bounds how long one request may hold its connection, and keep the agent alive.
const maxWait = time.Hour

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	route := func(method, path string, required permission, handler http.HandlerFunc) {
		mux.Handle(method+" "+path, s.requirePermission(required, handler))
		mux.Handle(path, s.requirePermission(required, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", method)
			writeError(w, errMethod)
		}))
	}
	pools := func(method, path string, handler http.HandlerFunc) {
		if s.options.Store == nil {
			handler = func(w http.ResponseWriter, _ *http.Request) { writeError(w, ErrNoAgent) }
		}
		route(method, "/v1/pools"+path, allowAll, s.keepAlive(handler))
	}
	pools("GET", "", jsonHandler(http.StatusOK, s.getPools))
	pools("GET", "/{pool}", jsonHandler(http.StatusOK, s.getPools))
	pools("POST", "/{pool}/leases", jsonHandler(http.StatusCreated, s.postLeases))
	pools("POST", "/{pool}/leases/{id}/renew", jsonHandler(http.StatusOK, s.postRenew))
	pools("DELETE", "/{pool}/leases/{id}", jsonHandler(http.StatusOK, s.deleteLease))
	pools("POST", "/{pool}/restore", jsonHandler(http.StatusAccepted, s.postRestore))
	route("POST", "/v1/halt", allowWatchAndHalt, s.keepAlive(jsonHandler(http.StatusOK, s.postHalt)))
	route("GET", "/v1/status", allowFigures, jsonHandler(http.StatusOK, s.getStatus))
	route("GET", "/v1/runs/{id}", allowFigures, s.getRun)
	route("GET", "/v1/runs/{id}/samples", allowWatchAndHalt, jsonHandler(http.StatusOK, s.getSamples))

	page := dashboard.Handler()
	mux.Handle("/{$}", s.requirePageToken(page))
	mux.Handle("/assets/", page) // public: they contain no data, and a script tag sends no token
	notFound := func(w http.ResponseWriter, _ *http.Request) { writeError(w, errNoRoute) }
	mux.Handle("/", s.requirePermission(allowWatchAndHalt, notFound))
	return mux
}

func jsonHandler[T any](status int, handle func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if body, err := handle(r); err != nil {
			writeError(w, err)
		} else {
			writeJSON(w, status, body)
		}
	}
}

func (s *Server) getPools(r *http.Request) (PoolsResponse, error) {
	records, err := s.options.Store.Read(r.Context())
	if err != nil {
		return PoolsResponse{}, err
	}
	if name := r.PathValue("pool"); name != "" {
		return DescribePools(r.Context(), s.options.Store, records, name)
	}
	return DescribePools(r.Context(), s.options.Store, records)
}

func (s *Server) postLeases(r *http.Request) (LeasesResponse, error) {
	body := struct {
		Count int           `json:"count"`
		For   LeaseDuration `json:"for"`
		Wait  duration      `json:"wait"`
	}{Count: 1}
	if err := decodeBody(r, &body); err != nil {
		return LeasesResponse{}, err
	}
	req := AcquireRequest{Pool: r.PathValue("pool"), Count: body.Count}
	req.Duration, req.Wait = time.Duration(body.For), time.Duration(body.Wait)
	if req.Wait > maxWait {
		return LeasesResponse{}, detailedError{errBadRequest, "wait must be at most " + value.FormatDuration(maxWait)}
	}
	return Acquire(r.Context(), s.options.Store, req)
}

func (s *Server) postRenew(r *http.Request) (LeasesResponse, error) {
	var body struct {
		For LeaseDuration `json:"for"`
	}
	if err := decodeBody(r, &body); err != nil {
		return LeasesResponse{}, err
	}
	id, err := s.leaseID(r)
	if err != nil {
		return LeasesResponse{}, err
	}
	return Renew(r.Context(), s.options.Store, r.PathValue("pool"), id, time.Duration(body.For))
}

func (s *Server) deleteLease(r *http.Request) (ReleaseResponse, error) {
	id, err := s.leaseID(r)
	if err != nil {
		return ReleaseResponse{}, err
	}
	return Release(r.Context(), s.options.Store, r.PathValue("pool"), id)
}

// leaseID returns the lease id in a request's path, and an error if the pool in that path does not exist.
func (s *Server) leaseID(r *http.Request) (string, error) {
	records, err := s.options.Store.Read(r.Context())
	if err != nil {
		return "", err
	}
	return r.PathValue("id"), checkPoolExists(records.Workspace, r.PathValue("pool"))
}

func (s *Server) postRestore(r *http.Request) (RestoreResponse, error) {
	var body struct {
		Keys []string `json:"keys"`
		All  bool     `json:"all"`
	}
	if err := decodeBody(r, &body); err != nil {
		return RestoreResponse{}, err
	}
	return Restore(r.Context(), s.options.Store, r.PathValue("pool"), body.Keys, body.All)
}

// HaltResponse is the response to a halt. It is sent once the latch is stored.
type HaltResponse struct {
	Format
	Halt *state.Halt `json:"halt"`
	// Confirmed is set if every run had ended by the time of the response.
	Confirmed bool `json:"confirmed"`
}

// postHalt halts the workspace. It shares no lock with building the dashboard's data, so that cannot delay it.
func (s *Server) postHalt(r *http.Request) (HaltResponse, error) {
	var body struct {
		Reason string `json:"reason"`
	}
	if err := decodeBody(r, &body); err != nil {
		return HaltResponse{}, err
	}
	// A token does not identify a user, so the record has the kind of token and the client's address.
	source := "dashboard"
	if s.bearerPermission(r) == allowAll {
		source = "api"
	}
	from, _, _ := net.SplitHostPort(r.RemoteAddr)
	halted, err := s.options.Halt(source+"@"+from, body.Reason)
	if err != nil {
		return HaltResponse{}, detailedError{errNotRecorded, err.Error()}
	}
	s.views.records.invalidate("")
	halted.Format = CurrentFormat
	return halted, nil
}
