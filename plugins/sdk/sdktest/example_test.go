package sdktest_test

import (
	"context"
	"fmt"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

func Example() {
	type none struct{}
	type room struct {
		Name string `sim:"name,required"`
	}
	p := sdk.New("chat", "1.0.0", func(context.Context, none) (none, error) { return none{}, nil })
	sdk.Stream(p, "join", func(_ none, ctx context.Context, r room, send func(room) error) (room, error) {
		if err := send(r); err != nil {
			return r, err
		}
		<-ctx.Done()
		return r, ctx.Err()
	})
	chat := sdktest.Start(t, p, `{}`) // t is the *testing.T

	fmt.Println(chat.Validate(sdktest.Call{Action: "join"}).Diagnostics[0].Detail)

	call := chat.Begin(sdktest.Call{Action: "join", Constants: `{"name": "lobby"}`, OnMessage: true})
	first := call.Next()
	call.Cancel()
	last := call.Wait()
	fmt.Println(first.Status, string(first.Result))
	fmt.Println(last.Status, string(last.Result))
	// Output:
	// name: a value is required
	// MESSAGE {"name":"lobby"}
	// CANCELLED {"name":"lobby"}
}
