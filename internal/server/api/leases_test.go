package api

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

const acquire = "POST /v1/pools/users/leases"

func TestLeaseIsGrantedRenewedAndReleased(t *testing.T) {
	f := newFixture(t)
	f.startAllocator(3)
	f.send(fullToken, acquire, "").wantStatus(201).wantJSON("leases.#.item.password", `["hunter2"]`)
	f.send(fullToken, acquire, `{"count":2,"for":"1m"}`).wantStatus(201).
		wantJSON("[leases.#.id,leases.0.expires]", `[["l1","l2"],"1970-01-01T00:01:00Z"]`)
	f.send(fullToken, acquire, "").wantError(409, "exhausted", "")

	const renew, release = "POST /v1/pools/users/leases/l1/renew", "DELETE /v1/pools/users/leases/l1"
	f.send(fullToken, renew, `{"for":"1h"}`).wantStatus(200).wantJSON("leases.#.expires", `["1970-01-01T01:00:00Z"]`)
	f.send(fullToken, release, "").wantStatus(200).wantJSON("released", `["l1"]`)
	f.send(fullToken, renew, "").wantError(410, "no_lease", "")
	f.send(fullToken, release, "").wantError(410, "no_lease", "l1")

	released, err := Release(t.Context(), f.options.Store, "", "l1", "l2")
	if !errors.Is(err, pool.ErrNoLease) || !slices.Equal(released.IDs, []string{"l2"}) {
		t.Errorf("releasing a stale lease and a live one gave %v, %v", released.IDs, err)
	}
}

func TestPoolThatCannotServe(t *testing.T) {
	f := newFixture(t)
	for _, route := range []string{
		"GET /v1/pools/user", "POST /v1/pools/user/leases", "POST /v1/pools/user/leases/l0/renew",
		"DELETE /v1/pools/user/leases/l0", "POST /v1/pools/user/restore",
	} {
		f.send(fullToken, route, "").wantError(404, "not_found", `Did you mean "users"?`)
	}
	wantError := func(status int, code string) {
		t.Helper()
		f.send(fullToken, acquire, "").wantError(status, code, "")
		f.send(fullToken, "POST /v1/pools/users/restore", "").wantError(status, code, "")
	}
	wantError(503, "not_ready") // no allocator
	f.update(func(w *state.Workspace) { w.Pools["users"] = state.PoolSpec{CloseBy: time.Now()} })
	wantError(409, "closed")
	f.update(func(w *state.Workspace) { w.HaltedAt = time.Now() })
	wantError(409, "halted")
}

func TestAcquireDoesNotWaitForItemsThatCannotBecomeFree(t *testing.T) {
	f := newFixture(t)
	f.startAllocator(0)
	for want, status := range map[string]state.PoolStatus{
		"ask for fewer":      {Counts: state.ItemCounts{Leased: 1}},
		"are quarantined":    {Counts: state.ItemCounts{Leased: 1, Quarantined: 1}},
		"ledger was damaged": {Counts: state.ItemCounts{Spent: 2}, Unknown: 2},
	} {
		f.putPool(status)
		f.send(fullToken, acquire, `{"count":2,"wait":"1h"}`).wantError(409, "exhausted", want)
	}
	f.putPool(state.PoolStatus{Counts: state.ItemCounts{Leased: 1}, Outside: 1})
	_, err := Acquire(t.Context(), f.options.Store, AcquireRequest{Pool: "users", Count: 1, InternalWait: time.Hour})
	if !errors.Is(err, pool.ErrExhausted) {
		t.Errorf("with InternalWait, and the item leased to another tool: got %v", err)
	}
}

func TestAcquireWaitsUntilAReleaseOrCancellation(t *testing.T) {
	f := newFixture(t)
	f.startAllocator(1)
	f.send(fullToken, acquire, "").wantStatus(201)
	req := AcquireRequest{Pool: "users", Count: 1, Wait: time.Minute, OnWait: func(error) {
		f.send(fullToken, "DELETE /v1/pools/users/leases/l0", "").wantStatus(200)
	}}
	if got, err := Acquire(t.Context(), f.options.Store, req); err != nil || len(got.Leases) != 1 {
		t.Errorf("after a release: got %v, %v", got, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	req.OnWait = func(error) { cancel() }
	if _, err := Acquire(ctx, f.options.Store, req); !errors.Is(err, context.Canceled) {
		t.Errorf("after cancellation: got %v", err)
	}
}

func TestLeaseGrantedAfterCancellationIsReleased(t *testing.T) {
	f := newFixture(t)
	f.startAllocator(1)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := AcquireRequest{Pool: "users", Count: 1}.tryAcquire(ctx, f.options.Store)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	f.send(fullToken, acquire, "").wantStatus(201).wantJSON("leases.#.id", `["l1"]`)
}

func TestPoolStatusAndRestore(t *testing.T) {
	f := newFixture(t)
	f.startAllocator(3)
	for _, route := range []string{"GET /v1/pools", "GET /v1/pools/users"} {
		f.send(fullToken, route, "").wantStatus(200).
			wantJSON("[halted,api,pools.users.free,pools.users.quarantine,pools.users.fixes]", "[false,null,3,[],{}]")
	}
	f.send(fullToken, "POST /v1/pools/users/restore", `{"keys":["a","b"]}`).wantStatus(202).
		wantJSON("[format_version,marked,pools.users.free]", "[1,2,3]")
}
