package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/load/pool"
)

var (
	errForeignHost = errors.New("the Host header does not name this server; use its address, or name it in SIMLOAD_LISTEN")
	errNoToken     = errors.New("send the token as `Authorization: Bearer TOKEN`; `simload pool status` says where it is")
	errWatchOnly   = errors.New("this token can only watch and halt; `simload pool status` says where the other is")
	errNotRecorded = errors.New("the halt is not recorded")
	errLeaving     = errors.New("the agent is leaving, since it has nothing to run or serve")
	errNotReady    = errors.New("the agent is not ready")
	errNoRoute     = errors.New("there is no such route")
	errMethod      = errors.New("this route does not take that method")
	errTooLarge    = fmt.Errorf("the body is larger than %d MiB", maxBodyBytes>>20)
)

// faults gives each kind of error its status and its code, which are promised for good.
var faults = []struct {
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
	{errLeaving, http.StatusServiceUnavailable, "leaving"},
	{errNotReady, http.StatusServiceUnavailable, "not_ready"},
	{store.ErrNoAllocator, http.StatusServiceUnavailable, "not_ready"},
}

type failure struct {
	Format
	Code  string `json:"code"`
	Error string `json:"error"`
}

func fail(w http.ResponseWriter, err error) {
	for _, f := range faults {
		if errors.Is(err, f.kind) {
			send(w, f.status, failure{CurrentFormat, f.code, err.Error()})
			return
		}
	}
	send(w, http.StatusInternalServerError, failure{CurrentFormat, "internal", err.Error()})
}

func send[T any](w http.ResponseWriter, status int, body T) {
	if data, err := json.Marshal(body); err != nil {
		fail(w, err)
	} else {
		sendEncoded(w, status, data)
	}
}

// sendEncoded only reads data. It ignores errors, which can only be those of a client that has left.
func sendEncoded(w http.ResponseWriter, status int, data []byte) {
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(transferTimeout))
	w.Header().Set("Content-Type", "application/json")
	// With its length known and flushed, the answer is whole before the agent may leave.
	w.Header().Set("Content-Length", fmt.Sprint(len(data)+1))
	w.WriteHeader(status)
	_, _ = w.Write(data)
	_, _ = w.Write([]byte{'\n'})
	_ = control.Flush()
}

var errBadRequest = errors.New("bad request")

// refusal is one of package pool's errors, in words that say what to do.
type refusal struct {
	kind error
	text string
}

func (r refusal) Error() string { return r.text }

func (r refusal) Unwrap() error { return r.kind }
