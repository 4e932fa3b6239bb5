//go:build unix

package host

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/simload/simload/internal/base/schema"
)

func script(t *testing.T, text string) Binary {
	path := filepath.Join(t.TempDir(), "provider")
	must(t, os.WriteFile(path, []byte(text), 0o700))
	sum, err := Checksum(path)
	must(t, err)
	return Binary{Path: path, Checksum: sum}
}

func TestFailuresToStartNameTheirCause(t *testing.T) {
	const sh = "#!/bin/sh\necho warming up\n"
	for _, c := range []struct {
		text, want string
		plain      bool
	}{
		{text: sh + "printf 'no luck' >&2; exit 3", want: "ended before its handshake (exit status 3)"},
		{text: "#!/bin/sh\nsleep 60 &\nprintf 'no luck'", want: "it last printed:\nno luck"},
		{text: sh + "echo '1|2|unix|/nowhere|grpc'; sleep 60", want: "speaks version 2 of the protocol"},
		{text: sh + "echo '1|1|unix|/nowhere|grpc'; sleep 60", want: "set mtls = false"},
		{text: sh + "echo '1|1|unix|/nowhere|grpc'; sleep 60", want: "PLUGIN_UNIX_SOCKET_DIR", plain: true},
		{text: "#!/bin/sh\r\n", want: "carriage return"},
		{text: "words", want: "a program for this platform"},
	} {
		b := script(t, c.text)
		b.NoTLS = c.plain
		if _, err := Start(t.Context(), Options{Name: "test", Binary: b}); err == nil ||
			!strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gave %v, want %q", c.text, err, c.want)
		}
	}
}

func TestProviderWithoutAHandshakeIsKilled(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a timeout")
	}
	silent := script(t, "#!/bin/sh\nsleep 600")
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	_, err := Start(ctx, Options{Name: "test", Binary: silent})
	if err == nil || !strings.Contains(err.Error(), "no handshake in time") {
		t.Errorf("got %v", err)
	}
}

func TestNoiseBeforeTheHandshakeDoesNoHarm(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	b := script(t, fmt.Sprintf("#!/bin/sh\nseq 50000\nprintf 'a|b|c|d|e\\nv1'\nexec '%s' %s test", self, ServeCommand))
	for _, b.NoTLS = range []bool{false, true} {
		p, err := Start(t.Context(), Options{Name: "test", Binary: b})
		must(t, err)
		p.Close()
	}
}

func TestOnlyAProviderWithoutSignsOfLifeHangs(t *testing.T) {
	const never = 10 * busyTicks
	for name, c := range map[string]struct {
		signs func(beat int) (answered bool, cpu int64)
		want  int
	}{
		"frozen":                   {func(int) (bool, int64) { return false, 0 }, frozenTicks},
		"idle":                     {func(int) (bool, int64) { return true, 0 }, never},
		"saturated":                {func(i int) (bool, int64) { return i%(busyTicks-1) == 0, int64(i / 3) }, never},
		"spinning":                 {func(i int) (bool, int64) { return false, int64(i) }, busyTicks},
		"silent, its work unknown": {func(int) (bool, int64) { return false, -1 }, busyTicks},
	} {
		v, beat := hangDetector{}, 1
		for beat < never && !v.tick(c.signs(beat)) {
			beat++
		}
		if beat != c.want {
			t.Errorf("%s: judged at beat %d, want %d", name, beat, c.want)
		}
	}
}

var spins atomic.Int64

// spin occupies the only thread for longer than frozenTicks, so that no health check is answered. Its loop makes no
// call at which it could be preempted.
func spin() {
	const sample = 1 << 22
	count := func(n int64) {
		for range n {
			spins.Add(1)
		}
	}
	began := time.Now()
	count(sample)
	count(sample * int64((frozenTicks+4)*pingInterval/time.Since(began)))
}

func TestSaturatedProviderIsLeftAlone(t *testing.T) {
	if testing.Short() {
		t.Skip("it uses three seconds of CPU")
	}
	t.Setenv("GOMAXPROCS", "1")
	t.Setenv("GODEBUG", "asyncpreemptoff=1")
	p, replies := run(t)
	const spinning = 9
	_, err := p.Prepare(t.Context(), spinning, schema.Template{
		Block: schema.Block{Action: "act", Constants: []byte(`{"do":"spin"}`)},
	})
	must(t, err)
	send(p, 1, spinning)
	select {
	case <-replies:
	case <-p.Done():
		t.Fatal(p.Err())
	}
}
