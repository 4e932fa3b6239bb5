package planner_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

func TestChangedValuesLeaveOutWhatIsSealed(t *testing.T) {
	p := plan(t, func(s *scenario) {
		s.want.Params = []planner.Setting{setting("cancel_percent", "25")}
		s.want.Definitions["action.login"][0] = setting("path", `"/signin"`)
		s.want.Definitions["provider.http"][0].Digest = "2"
		s.riders.Load.Number, s.riders.Area = 80, setting("area", "downtown")
	})
	for sealed, want := range map[bool]string{
		false: `[{params.cancel_percent update 10 25 false} {population.riders.clients update 50 80 false} ` +
			`{population.riders.area create  downtown false} {action.login.path update "/login" "/signin" false} ` +
			`{provider.http.headers update (sensitive) (sensitive) false}]`,
		true: `[{params.cancel_percent update   true} {population.riders.clients update 50 80 false} ` +
			`{population.riders.area create   true} {action.login update   true} {provider.http update   true}]`,
	} {
		if got := fmt.Sprint(p.ChangedValues("chicago", sealed).Listed); got != want {
			t.Errorf("sealed is %t: got\n%s\nwant\n%s", sealed, got, want)
		}
	}
}

func TestChangedValuesAreBounded(t *testing.T) {
	values := plan(t, func(s *scenario) {
		for i := range state.MaxChangedValues + 3 {
			s.want.Params = append(s.want.Params, setting(fmt.Sprint(i, strings.Repeat("n", 999)), strings.Repeat("v", 999)))
		}
	}).ChangedValues("chicago", false)
	if size := len(fmt.Sprint(values)); values.Omitted != 3 || size > 200*state.MaxChangedValues {
		t.Errorf("%d values are omitted, and the others take %d bytes", values.Omitted, size)
	}
}
