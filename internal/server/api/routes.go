package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/server/dashboard"
)

// maxWait bounds how long one request may keep its connection, and the agent.
const maxWait = time.Hour

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	route := func(method, path string, least right, handler http.Handler) {
		mux.Handle(method+" "+path, s.needs(least, handler))
		mux.Handle(path, s.needs(least, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", method)
			fail(w, errMethod)
		})))
	}
	pools := func(method, path string, handler http.Handler) {
		route(method, "/v1/pools"+path, everything, s.staying(handler))
	}
	pools("GET", "", answer(http.StatusOK, s.status))
	pools("GET", "/{pool}", answer(http.StatusOK, s.status))
	pools("POST", "/{pool}/leases", answer(http.StatusCreated, s.acquire))
	pools("POST", "/{pool}/leases/{id}/renew", answer(http.StatusOK, s.renew))
	pools("DELETE", "/{pool}/leases/{id}", answer(http.StatusOK, s.release))
	pools("POST", "/{pool}/restore", answer(http.StatusAccepted, s.restore))
	route("POST", "/v1/halt", watchAndHalt, s.staying(answer(http.StatusOK, s.halt)))
	route("GET", "/v1/status", watchAndHalt, http.HandlerFunc(s.workspaceView))
	route("GET", "/v1/runs/{id}", watchAndHalt, http.HandlerFunc(s.runView))

	dashboard := dashboard.Handler()
	mux.Handle("/{$}", s.shell(dashboard))
	mux.Handle("/assets/", dashboard) // they hold no data, and a script tag sends no token
	mux.Handle("/", s.needs(watchAndHalt, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fail(w, errNoRoute) })))
	return mux
}

func answer[T any](status int, handle func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if body, err := handle(r); err != nil {
			fail(w, err)
		} else {
			send(w, status, body)
		}
	}
}

func (s *Server) status(r *http.Request) (PoolsResponse, error) {
	state, err := s.options.Store.Read(r.Context())
	if err != nil {
		return PoolsResponse{}, err
	}
	if name := r.PathValue("pool"); name != "" {
		return DescribePools(r.Context(), s.options.Store, state, name)
	}
	return DescribePools(r.Context(), s.options.Store, state)
}

func (s *Server) acquire(r *http.Request) (LeasesResponse, error) {
	body := struct {
		Count int           `json:"count"`
		For   LeaseDuration `json:"for"`
		Wait  duration      `json:"wait"`
	}{Count: 1}
	if err := decode(r, &body); err != nil {
		return LeasesResponse{}, err
	}
	d := AcquireRequest{Pool: r.PathValue("pool"), Count: body.Count, Duration: time.Duration(body.For), Wait: time.Duration(body.Wait)}
	if d.Wait > maxWait {
		return LeasesResponse{}, refusal{errBadRequest, "a request may wait for at most " + value.FormatDuration(maxWait)}
	}
	return Acquire(r.Context(), s.options.Store, d)
}

func (s *Server) renew(r *http.Request) (LeasesResponse, error) {
	var body struct {
		For LeaseDuration `json:"for"`
	}
	if err := decode(r, &body); err != nil {
		return LeasesResponse{}, err
	}
	id, err := s.lease(r)
	if err != nil {
		return LeasesResponse{}, err
	}
	return Renew(r.Context(), s.options.Store, r.PathValue("pool"), id, time.Duration(body.For))
}

func (s *Server) release(r *http.Request) (ReleaseResponse, error) {
	id, err := s.lease(r)
	if err != nil {
		return ReleaseResponse{}, err
	}
	return Release(r.Context(), s.options.Store, r.PathValue("pool"), id)
}

// lease returns the id in a request's path.
func (s *Server) lease(r *http.Request) (string, error) {
	state, err := s.options.Store.Read(r.Context())
	if err != nil {
		return "", err
	}
	return r.PathValue("id"), known(state.Workspace, r.PathValue("pool"))
}

func (s *Server) restore(r *http.Request) (RestoreResponse, error) {
	var body struct {
		Keys []string `json:"keys"`
		All  bool     `json:"all"`
	}
	if err := decode(r, &body); err != nil {
		return RestoreResponse{}, err
	}
	return Restore(r.Context(), s.options.Store, r.PathValue("pool"), body.Keys, body.All)
}

// decode reads a request's JSON object. An empty body leaves every default as it is.
func decode[T any](r *http.Request, into *T) error {
	data, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge
	}
	if data = bytes.TrimSpace(data); err == nil && len(data) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		if err = decoder.Decode(into); err == nil && decoder.InputOffset() < int64(len(data)) {
			err = errors.New("more follows the object")
		}
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		err = fmt.Errorf("%q cannot be a %s", wrong.Field, wrong.Value)
	} else if ok {
		err = errors.New("it must be a JSON object")
	}
	if err != nil {
		return refusal{errBadRequest, "the body is not valid: " + err.Error()}
	}
	return nil
}

// duration is written as in a configuration: "30s".
type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := value.ParseDuration(string(text))
	if *d = duration(parsed); err != nil {
		return fmt.Errorf("%q: %w", text, err)
	}
	return nil
}

// LeaseDuration is how long a lease lasts. It is 0 only if it was not given.
type LeaseDuration time.Duration

// UnmarshalText reads a duration such as "10m".
func (t *LeaseDuration) UnmarshalText(text []byte) error {
	err := (*duration)(t).UnmarshalText(text)
	if err == nil && *t == 0 {
		return errors.New("a lease must last longer than 0s")
	}
	return err
}
