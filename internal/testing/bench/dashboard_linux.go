package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/simload/simload/internal/server/view"
)

const (
	// dashboardPairs counts the measurements with and without a dashboard. It is odd, so that one is the median.
	dashboardPairs = 7
	dashboardPolls = 3
	benchToken     = "bench"
)

// dashboard measures the share of a core that an open dashboard uses, which a saturated run would lose. The load is
// light, since the CPU time of a saturated run varies by far more than that share.
func (b *bench) dashboard() error {
	duration := durationArg(2*dashboardPairs*dashboardPolls + 10)
	w := b.newWorkspace(getConfig(b.nginx.plainURL, "/", duration, "arrivals = 20"), b.toolCore)
	addresses, err := freeAddresses(1)
	if err := errors.Join(w.err, err); err != nil {
		return err
	}
	address := addresses[0]
	defer w.halt()
	w.env = []string{"SIMLOAD_LISTEN=" + address, "SIMLOAD_TOKEN=" + benchToken}
	if _, err := w.run("apply", "-auto-approve", "-detach"); err != nil {
		return err
	}
	pids, err := w.pids()
	if err != nil {
		return err
	}
	var percents []float64
	for range dashboardPairs {
		withoutDashboard, err1 := b.percentOfACore(pids[0], func() error { return nil })
		withDashboard, err2 := b.percentOfACore(pids[0], func() error { return poll(b.ctx, "http://"+address) })
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		percents = append(percents, withDashboard-withoutDashboard)
	}
	slices.Sort(percents)
	what := fmt.Sprintf("An open dashboard (pairs from %.2f to %.2f)", percents[0], percents[dashboardPairs-1])
	b.atMost(what, "%.2f%% of a core", percents[dashboardPairs/2], 2)
	return nil
}

// percentOfACore returns the CPU use of a process while do is called once a second.
func (b *bench) percentOfACore(pid int, do func() error) (float64, error) {
	before, err := processCPU(pid)
	for range dashboardPolls {
		err = errors.Join(err, do())
		b.sleep(time.Second)
	}
	after, readErr := processCPU(pid)
	return 100 * (after - before).Seconds() / dashboardPolls, errors.Join(err, readErr)
}

// poll makes the requests that the dashboard page makes on each refresh.
func poll(ctx context.Context, url string) error {
	var status view.Workspace
	data, err := fetch(ctx, url+"/v1/status")
	err = errors.Join(err, json.Unmarshal(data, &status))
	if err != nil || len(status.Runs) == 0 {
		return errors.Join(err, errors.New("the dashboard shows no run"))
	}
	_, err = fetch(ctx, url+"/v1/runs/"+status.Runs[0].Run)
	return err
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
