package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/simload/simload/internal/view"
)

const (
	// dashboardPairs is odd, so that one pair is the median.
	dashboardPairs = 5
	benchToken     = "bench"
)

// dashboard compares the CPU time of a request with and without an open dashboard.
// The runs alternate, since a machine drifts by more than the target.
func (b *bench) dashboard() error {
	var ratios []float64
	for range dashboardPairs {
		alone, err1 := b.microsWatched(false)
		watched, err2 := b.microsWatched(true)
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		ratios = append(ratios, watched/alone)
	}
	slices.Sort(ratios)
	what := fmt.Sprintf("CPU a request with a dashboard open (pairs from %.3f to %.3f)", ratios[0], ratios[dashboardPairs-1])
	b.atMost(what, "%.3f × without", ratios[dashboardPairs/2], 1.02)
	return nil
}

func (b *bench) microsWatched(watched bool) (float64, error) {
	w, err := b.workspace(gets(b.nginx.url, "/", lasting(b.seconds), atOnce(b.clients)), b.toolCore)
	if err != nil {
		return 0, err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	address := free.Addr().String()
	free.Close()
	command := append([]string{"env", "SIMLOAD_LISTEN=" + address, "SIMLOAD_TOKEN=" + benchToken}, w.command("apply", "-auto-approve")...)
	if !watched {
		return b.microsARequest(command)
	}
	ctx, cancel := context.WithCancel(b.ctx)
	views := make(chan int)
	go func() { views <- watch(ctx, "http://"+address) }()
	micros, err := b.microsARequest(command)
	cancel()
	if seen := <-views; err == nil && seen < max(b.seconds-1, 1) {
		err = fmt.Errorf("the dashboard got only %d views in %d s", seen, b.seconds)
	}
	return micros, err
}

// watch asks each second for what the page does, and returns how many views of a run it got.
func watch(ctx context.Context, url string) (views int) {
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return views
		case <-tick:
		}
		var status view.Workspace
		if data, err := fetch(ctx, url+"/v1/status"); err != nil || json.Unmarshal(data, &status) != nil || len(status.Runs) == 0 {
			continue // the agent has not come yet, or has left
		}
		if _, err := fetch(ctx, url+"/v1/runs/"+status.Runs[0].Run); err == nil {
			views++
		}
	}
}

func fetch(ctx context.Context, url string) ([]byte, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	r.Header.Set("Authorization", "Bearer "+benchToken)
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, errors.New(reply.Status)
	}
	return io.ReadAll(reply.Body)
}
