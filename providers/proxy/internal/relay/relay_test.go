package relay

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestNormalizePath(t *testing.T) {
	for path, want := range map[string]string{
		"/": "", "/v1/price/": "", "/v2beta1/oauth2/s3": "", "/api/v1.2/sha256": "", "/oauth2-authorization-server": "",
		"/getOauth2AccessToken": "", "/listPaymentMethodsV2": "", "/feed/face": "", "/caf%C3%A9/a%20b": "", "/index.html": "",
		"/riders/7/rides/1234567":                  "/riders/{id}/rides/{id}",
		"/v1/3f2b8c1e-9d4a-4c6b-8e2f-a1b2c3d4e5f6": "/v1/{id}",
		"/commits/deadbeef":                        "/commits/{id}",
		"/orders/01ARZ3NDEKTSV4RRFFQ69G5FAV":       "/orders/{id}",
		"/customers/cus_NffrFeUfNV2Hib":            "/customers/{id}",
		"/riders/rider-42/r1234":                   "/riders/{id}/{id}",
		"/days/2024-01-31/41.88,-87.63":            "/days/{id}/{id}",
		"/users/ann@example.com/ann%40example.com": "/users/{id}/{id}",
		"/rides/42.json":                           "/rides/{id}.json",
		"/rides/42:cancel":                         "/rides/{id}:cancel",
	} {
		if got := normalizePath(path); got != cmp.Or(want, path) {
			t.Errorf("%s folds to %s", path, got)
		}
	}
}

func newCall(t *testing.T) *proxiedCall {
	req := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
	return &proxiedCall{w: httptest.NewRecorder(), req: req, body: newDigestBody(req, false)}
}

func TestFullLogOnlyCounts(t *testing.T) {
	j, c := newJournal("pricing"), newCall(t)
	for i := range maxEntries + 5 {
		c.normalizedPath = fmt.Sprint("/", i)
		j.add(c)
	}
	c.normalizedPath = "/0"
	j.add(c)
	if len(j.log.Calls) != maxEntries || len(j.seen) != maxEntries || j.log.Dropped != 6 || c.occurrence != 2 {
		t.Errorf("%d calls, %d names, %d dropped, occurrence %d", len(j.log.Calls), len(j.seen), j.log.Dropped, c.occurrence)
	}
}

func TestNoCallWaitsBeyondTheLimit(t *testing.T) {
	for kind, passes := range map[faultKind]bool{kindDelay: true, kindTimeout: false} {
		r, c := &Relay{}, newCall(t)
		r.waiting.Store(maxWaiting)
		r.rules.replace([]rule{{Kind: kind, Hold: true, Delay: time.Hour, Percent: 100, Lifetime: time.Hour}})
		if r.inject(c, r.rules.pick(c)) != passes || (c.injected == "") != passes || r.counters.overflowed.Load() != 1 ||
			r.waiting.Load() != maxWaiting {
			t.Errorf("%s: got %+v", kind, c)
		}
	}
}

func TestRuleExpiresWhileTheMachineSleeps(t *testing.T) {
	var s ruleSet
	s.replace([]rule{{Kind: kindError, Percent: 100, Lifetime: time.Hour}})
	active := s.pick(newCall(t))
	active.expiresAt = active.expiresAt.Add(-time.Hour)
	if s.pick(newCall(t)) != nil || active.ctx.Err() == nil {
		t.Error("it is still in force")
	}
}
