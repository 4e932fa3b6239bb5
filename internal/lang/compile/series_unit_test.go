package compile_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// playSeries builds a population that plays rows of 3,600, which are some time apart, as a command would.
func playSeries(gaps []time.Duration, series, curve, population string) (*program.Program, string) {
	at := time.Date(2030, 1, 1, 8, 0, 0, 0, time.UTC)
	rows := "time,n\n"
	for _, gap := range append(gaps, 0) {
		rows += at.Format(time.RFC3339Nano) + ",3600\n"
		at = at.Add(gap)
	}
	prog, diags := build(map[string]string{"rows.csv": rows, "main.sim.hcl": fmt.Sprintf(`
curve "c" {
  for_each = { one = 1 }
  series {
    file = "rows.csv"
    %s
  }
  %s
}
action "http_request" "a" { outcomes = { sale = 1 } }
behavior "b" {
  step "s" { do = [action.a] }
}
simulation "s" {
  population "p" {
    behaviors = { b = 1 }
    %s
  }
}`, series, curve, population)})
	if diags.HasErrors() {
		return nil, "an error for stored sources too: " + render(diags)
	}
	hclspec.RejectLikelyMistakes(diags)
	if diags.HasErrors() {
		return nil, render(diags)
	}
	return prog, ""
}

const (
	arriving = "arrivals = curve.c.one\n"
	steered  = "max_clients = 9\ntarget {\noutcome = \"sale\"\nper_minute = curve.c.one\n}\n"
)

func TestASeriesWithAnUnknownUnitIsRefused(t *testing.T) {
	hourly := []time.Duration{time.Hour}
	for name, c := range map[string]struct {
		gaps                     []time.Duration
		series, population, want string
	}{
		"hourly":         {hourly, "", arriving, `per = "1h"`},
		"daily":          {[]time.Duration{24 * time.Hour}, "", arriving, `per = "1d"`},
		"a missing row":  {[]time.Duration{10 * time.Minute, 5 * time.Minute, 5 * time.Minute}, "", arriving, `per = "5m"`},
		"uneven times":   {[]time.Duration{time.Hour - 37*time.Millisecond}, "", arriving, `per = "1h"`},
		"under a second": {[]time.Duration{100 * time.Millisecond}, "", arriving, `per = "100ms"`},
		"one close pair": {[]time.Duration{time.Second, time.Hour, time.Hour}, "", arriving, `per = "1h"`},
		"compressed": {hourly, `compress_to = "1s"`, arriving,
			`per = "1h". That keeps the recorded rate under compress_to; per = "1s"`},
		"scaled":          {hourly, "", arriving + "scale = 0.5", `per = "1h"`},
		"null for per":    {hourly, "peak = null", arriving + "per = null", `per = "1h"`},
		"a target":        {hourly, "", steered, `per = "1h"`},
		"a target by 1 s": {[]time.Duration{time.Second}, "", steered, `per = "1s"`},
	} {
		if _, got := playSeries(c.gaps, c.series, "", c.population); !strings.Contains(got, c.want) ||
			strings.Contains(got, "stored") {
			t.Errorf("%s: want a refusal with %s, and got %q", name, c.want, got)
		}
	}
}

func TestASeriesWithAKnownUnitIsPlayedInIt(t *testing.T) {
	for name, c := range map[string]struct {
		gap                time.Duration
		series, population string
		want               float64
	}{
		"per":                     {time.Hour, "", arriving + `per = "1h"`, 1},
		"rates a second":          {time.Hour, "", arriving + `per = "1s"`, 3600},
		"peak":                    {time.Hour, "peak = 5", arriving, 5},
		"rows a second apart":     {time.Second, "", arriving, 3600},
		"clients":                 {time.Hour, "", "clients = curve.c.one", 3600},
		"a target with per":       {time.Hour, "", steered + "per = \"1h\"\nscale = 2", 120},
		"a target, by the minute": {time.Minute, "", steered, 3600},
	} {
		prog, problem := playSeries([]time.Duration{c.gap}, c.series, "", c.population)
		if problem != "" {
			t.Errorf("%s: %s", name, problem)
			continue
		}
		if shape, _ := prog.Simulations[0].Populations[0].Shape(); shape.At(0) != c.want {
			t.Errorf("%s: got %v, want %v", name, shape.At(0), c.want)
		}
	}
}

func TestARepeatedDayIsNotMovedToOtherHours(t *testing.T) {
	for _, c := range []struct {
		zone, series string
		refused      bool
	}{
		{"UTC", "", true},
		{"America/Los_Angeles", "", false}, // where 08:00 UTC is midnight
		{"UTC", `from = "2030-01-01 08:00"`, false},
	} {
		curve := fmt.Sprintf("repeat = true\ntimezone = %q", c.zone)
		_, got := playSeries([]time.Duration{24 * time.Hour}, c.series, curve, "clients = curve.c.one")
		if c.refused && !strings.Contains(got, "does not start at midnight") || !c.refused && got != "" {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
