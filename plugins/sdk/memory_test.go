package sdk_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

func TestFewCallsExpandAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := sdktest.Start(t, declare(func(ctx context.Context, _ none) (none, error) {
			sdk.StopClock(ctx)
			for range 2 {
				if err := sdk.AwaitMemory(ctx); err != nil {
					return none{}, err
				}
			}
			time.Sleep(time.Second)
			return none{}, nil
		}), "")
		var calls []*sdktest.Pending
		for range 20 {
			calls = append(calls, p.Begin(sdktest.Call{Action: "act", Timeout: 2900 * time.Millisecond}))
		}
		kinds := map[string]int{}
		for _, c := range calls {
			r := c.Wait()
			kinds[r.ErrorKind]++
			if r.ServiceNs != 0 {
				t.Errorf("the wait counts as service time: %v", r)
			}
		}
		// Three rounds begin before the timeout.
		through := 3 * min(4, runtime.GOMAXPROCS(0))
		if kinds[""] != through || kinds["generator_busy"] != len(calls)-through {
			t.Errorf("got %v, want %d calls to succeed", kinds, through)
		}
	})
}
