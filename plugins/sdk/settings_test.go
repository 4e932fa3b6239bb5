package sdk_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

type closerFunc func()

func (f closerFunc) Close() error { f(); return nil }

func TestOldSettingsAreClosedAfterTheirLastCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var closed []int
		declared := sdk.New("test", "1", func(_ context.Context, l limits) (closerFunc, error) {
			return func() { mu.Lock(); defer mu.Unlock(); closed = append(closed, l.Most) }, nil
		})
		sdk.Action(declared, "act", func(closerFunc, context.Context, none) (none, error) {
			time.Sleep(time.Second)
			return none{}, nil
		})
		expect := func(want string) {
			t.Helper()
			synctest.Wait()
			mu.Lock()
			defer mu.Unlock()
			if got := fmt.Sprint(closed); got != want {
				t.Errorf("closed %s, want %s", got, want)
			}
		}
		p := sdktest.Start(t, declared, `{"most":1}`)
		slow := p.Begin(sdktest.Call{Action: "act"})
		expect("[]")
		p.Configure(`{"most":2}`)
		p.Configure(`{"most":3}`)
		expect("[2]")
		slow.Wait()
		expect("[2 1]")
		p.Halt()
		expect("[2 1 3]")
	})
}
