package api

import (
	"os"
	"testing"
	"time"
)

func listenOn(t *testing.T, p Ports) *Server {
	t.Helper()
	s, err := p.Listen("")
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func wantPreferred(t *testing.T, p Ports, address, want string) {
	t.Helper()
	if _, port, err := p.Preferred(address); port != want || err != nil {
		t.Errorf("for %q, got the port %q and the error %v, want %q", address, port, err, want)
	}
}

func TestAPortIsKeptUntilItIsTaken(t *testing.T) {
	t.Parallel()
	p := Ports(t.TempDir())
	first := listenOn(t, p)
	wantPreferred(t, p, "", first.Port())
	wantPreferred(t, p, "localhost:0", first.Port())
	wantPreferred(t, p, "localhost:9", "9")
	if _, err := p.Listen(first.Address()); err == nil {
		t.Error("an address that was asked for by its port was replaced by another")
	}
	second := listenOn(t, p)
	wantPreferred(t, p, "", second.Port())
	for _, damaged := range []string{"", "70000", "x", "80:80"} {
		must(t, os.WriteFile(p.path(keptFile), []byte(damaged), 0o600))
		wantPreferred(t, p, "", "0")
	}
}

func TestAnOfferedPortIsTakenOver(t *testing.T) {
	t.Parallel()
	p := Ports(t.TempDir())
	first := listenOn(t, p)
	withdraw := p.Offer(first.Port())
	go func() {
		for !p.Wanted(first.Port()) && t.Context().Err() == nil {
			time.Sleep(time.Millisecond)
		}
		first.Close()
	}()
	second := listenOn(t, p)
	if second.Port() != first.Port() || p.Wanted(first.Port()) {
		t.Errorf("got the port %s, want %s and no further request for it", second.Port(), first.Port())
	}

	// Nothing closes the port now, as when the process that offered it is suspended.
	if third := listenOn(t, p); third.Port() == second.Port() {
		t.Errorf("two servers have the port %s", third.Port())
	}
	withdraw()
	if p.Offered(first.Port()) {
		t.Error("the port is still offered")
	}
}
