package loopback

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestOnlyLoopbackAddressesAreAccepted(t *testing.T) {
	for address, want := range map[string]bool{
		"127.0.0.1:0": true, "[::1]:80": true, ":8080": false, "0.0.0.0:8080": false, "8080": false,
	} {
		if _, err := resolve(address); (err == nil) != want {
			t.Errorf("%q: got error %v, want accepted = %v", address, err, want)
		}
	}
}

func TestStoppingLetsARequestFinish(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stopMidway := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		stop()
		time.Sleep(50 * time.Millisecond)
		w.WriteHeader(http.StatusAccepted)
	})
	announced, announce := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- serve(ctx, "127.0.0.1:0", stopMidway, announce)
		announce.Close()
	}()
	url, err := bufio.NewReader(announced).ReadString('\n')
	if err != nil {
		t.Fatal(<-ended)
	}
	answer, err := http.Get(strings.TrimSpace(url))
	if err != nil {
		t.Fatal(err)
	}
	answer.Body.Close()
	if err := <-ended; err != nil || answer.StatusCode != http.StatusAccepted {
		t.Errorf("got status %d, and serve returned %v", answer.StatusCode, err)
	}
}
