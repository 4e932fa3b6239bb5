package sdk_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

func ExampleAction() {
	type settings struct {
		Greeting string `sim:"greeting" default:"Hello"`
	}
	type guest struct {
		Name string `sim:"name,required"`
	}
	type answer struct {
		Text string `sim:"text"`
	}
	p := sdk.New("door", "1.0.0", func(_ context.Context, s settings) (settings, error) { return s, nil })
	sdk.Action(p, "greet", func(s settings, _ context.Context, g guest) (answer, error) {
		if g.Name == "nobody" {
			return answer{"Go away"}, sdk.Reject("unwelcome")
		}
		return answer{s.Greeting + ", " + g.Name}, nil
	})

	// A program calls sdk.Serve(p) here. In a test, t is the *testing.T.
	door := sdktest.Start(t, p, `{}`)
	for _, args := range []string{`{"name": "world"}`, `{"name": "nobody"}`} {
		reply := door.Do(sdktest.Call{Action: "greet", Varying: args})
		fmt.Println(reply.Status, string(reply.Result))
	}
	// Output:
	// OK {"text":"Hello, world"}
	// REJECTED {"text":"Go away"}
}

func ExampleCheck() {
	type credit struct {
		User    string `sim:"user,item"` // a column of the pool's row
		AtLeast int    `sim:"at_least" default:"100"`
	}
	type bank map[string]int // stands for the service's client
	p := sdk.New("bank", "1.0.0", func(context.Context, struct{}) (bank, error) { return bank{"u1": 5}, nil })
	sdk.Check(p, "has_credit",
		func(b bank, _ context.Context, c credit) (sdk.Verdict, error) {
			if b[c.User] < c.AtLeast {
				return sdk.Verdict{Reason: "too little credit"}, nil
			}
			return sdk.Verdict{Healthy: true}, nil
		},
		func(b bank, _ context.Context, c credit) error {
			b[c.User] = c.AtLeast
			return nil
		})

	// A program calls sdk.Serve(p) here. In a test, t is the *testing.T.
	running, item := sdktest.Start(t, p, `{}`), `{"user": "u1"}`
	fmt.Println(string(running.Do(sdktest.Call{Check: "has_credit", Varying: item}).Result))
	fmt.Println(running.Do(sdktest.Call{Fix: "has_credit", Varying: item}).Status)
	fmt.Println(string(running.Do(sdktest.Call{Check: "has_credit", Varying: item}).Result))
	// Output:
	// {"healthy":false,"reason":"too little credit"}
	// OK
	// {"healthy":true,"reason":""}
}

func ExampleStream() {
	type text struct {
		Text string `sim:"text"`
	}
	type summary struct {
		Words     int           `sim:"words"`
		FirstWord time.Duration `sim:"first_word,timing"`
	}
	p := sdk.New("reader", "1.0.0", func(_ context.Context, s struct{}) (struct{}, error) { return s, nil })
	sdk.Stream(p, "read", func(_ struct{}, ctx context.Context, t text, send func(text) error) (s summary, err error) {
		for word := range strings.FieldsSeq(t.Text) {
			if s.Words++; s.Words == 1 {
				s.FirstWord = sdk.Elapsed(ctx)
			}
			if err := send(text{word}); err != nil {
				return s, err
			}
		}
		return s, nil
	})

	// A program calls sdk.Serve(p) here. In a test, t is the *testing.T.
	messages, last := sdktest.Start(t, p, `{}`).Stream(sdktest.Call{Action: "read", Varying: `{"text": "one two"}`})
	fmt.Println(messages, last.Status, string(last.Result))
	// Output: [{"text":"one"} {"text":"two"}] OK {"words":2}
}
