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
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/load/pool"
)

// Format is the version field with which every response begins.
type Format struct {
	Version int `json:"format_version"`
}

// CurrentFormat is the version of the responses that this simload writes.
var CurrentFormat = Format{Version: 1}

// ErrNoAgent answers a request that only an agent can serve.
var ErrNoAgent = errors.New("only the dashboard is served here, by a process that is no agent")

var (
	errBadRequest  = errors.New("bad request")
	errForeignHost = errors.New(
		"the Host header does not name this server; use its address, or name it in SIMLOAD_LISTEN")
	errNoToken      = errors.New("send the token as `Authorization: Bearer TOKEN`; `simload pool status` says where it is")
	errWatchOnly    = errors.New("this token can only watch and halt; `simload pool status` says where the full token is")
	errNotRecorded  = errors.New("the halt is not recorded")
	errShuttingDown = errors.New("the agent is shutting down, since it has nothing to run or serve")
	errNotReady     = errors.New("the agent is not ready")
	errNoRoute      = errors.New("there is no such route")
	errMethod       = errors.New("this route does not take that method")
	errTooLarge     = fmt.Errorf("the body is larger than %d MiB", maxBodyBytes>>20)
)

// errorCodes maps errors to HTTP statuses and codes. These are a public interface, and must not change.
var errorCodes = []struct {
	kind   error
	status int
	code   string
}{
	{errBadRequest, http.StatusBadRequest, "bad_request"},
	{errNoToken, http.StatusUnauthorized, "unauthorized"},
	{errForeignHost, http.StatusForbidden, "foreign_host"},
	{errWatchOnly, http.StatusForbidden, "watch_only"},
	{errNoRoute, http.StatusNotFound, "not_found"},
	{pool.ErrUnknown, http.StatusNotFound, "not_found"},
	{pool.ErrNoItem, http.StatusNotFound, "not_found"},
	{errMethod, http.StatusMethodNotAllowed, "method_not_allowed"},
	{pool.ErrExhausted, http.StatusConflict, "exhausted"},
	{pool.ErrClosed, http.StatusConflict, "closed"},
	{pool.ErrHalted, http.StatusConflict, "halted"},
	{pool.ErrNoLease, http.StatusGone, "no_lease"},
	{errTooLarge, http.StatusRequestEntityTooLarge, "too_large"},
	{errNotRecorded, http.StatusServiceUnavailable, "not_recorded"},
	{errShuttingDown, http.StatusServiceUnavailable, "leaving"},
	{errNotReady, http.StatusServiceUnavailable, "not_ready"},
	{ErrNoAgent, http.StatusServiceUnavailable, "not_ready"},
	{store.ErrNoAllocator, http.StatusServiceUnavailable, "not_ready"},
}

// detailedError replaces the message of one of the errors in errorCodes, and keeps its status and code.
type detailedError struct {
	kind    error
	message string
}

func (e detailedError) Error() string { return e.message }

func (e detailedError) Unwrap() error { return e.kind }

type errorResponse struct {
	Format
	Code  string `json:"code"`
	Error string `json:"error"`
}

func writeError(w http.ResponseWriter, err error) {
	for _, c := range errorCodes {
		if errors.Is(err, c.kind) {
			writeJSON(w, c.status, errorResponse{CurrentFormat, c.code, err.Error()})
			return
		}
	}
	writeJSON(w, http.StatusInternalServerError, errorResponse{CurrentFormat, "internal", err.Error()})
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	if data, err := json.Marshal(body); err != nil {
		writeError(w, err)
	} else {
		writeEncoded(w, status, data)
	}
}

// writeEncoded writes a JSON response. It ignores write errors, which only mean that the client has disconnected.
func writeEncoded(w http.ResponseWriter, status int, data []byte) {
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(transferTimeout))
	w.Header().Set("Content-Type", "application/json")
	// With a Content-Length and a flush, the client has the whole response before the agent can exit.
	w.Header().Set("Content-Length", fmt.Sprint(len(data)+1))
	w.WriteHeader(status)
	fmt.Fprintf(w, "%s\n", data)
	_ = control.Flush()
}

// decodeBody decodes a request's JSON object. An empty body leaves the defaults in into unchanged.
func decodeBody[T any](r *http.Request, into *T) error {
	data, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge
	}
	data = bytes.TrimSpace(data)
	if err == nil && len(data) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(into)
		if err == nil && decoder.InputOffset() < int64(len(data)) {
			err = errors.New("there is more data after the object")
		}
	}
	if typeErr, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && typeErr.Field != "" {
		err = fmt.Errorf("%q cannot be a %s", typeErr.Field, typeErr.Value)
	} else if ok {
		err = errors.New("it must be a JSON object")
	}
	if err != nil {
		return detailedError{errBadRequest, "the body is not valid: " + err.Error()}
	}
	return nil
}

// duration is written as in a configuration: "30s".
type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := value.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf("%q: %w", text, err)
	}
	*d = duration(parsed)
	return nil
}

// LeaseDuration is how long a lease lasts. It rejects "0s", so 0 means that none was given.
type LeaseDuration time.Duration

// UnmarshalText reads a duration such as "10m".
func (d *LeaseDuration) UnmarshalText(text []byte) error {
	err := (*duration)(d).UnmarshalText(text)
	if err == nil && *d == 0 {
		return errors.New("a lease must last longer than 0s")
	}
	return err
}
