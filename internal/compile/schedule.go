package compile

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/simload/simload/hclspec"
	"github.com/simload/simload/internal/value"
)

// schedule reads a simulation's schedule. known says that its populations are
// all known, and free of errors.
func (c *compiler) schedule(sim *Simulation, source *hclspec.Block, known bool) {
	for _, b := range nested(source, "schedule") {
		sim.Schedule = &Schedule{
			Timezone: cmp.Or(c.text(b, "timezone", isZone), "UTC"),
			Announce: c.length(b, "announce", isDuration, 0),
		}
		line, _ := c.constant("cron", argument(b, "cron"), isCron)
		text, _ := line.AsString()
		sim.Schedule.Cron = strings.TrimSpace(text)
		if known && !sim.Ends() && !c.mayEnd(sim, source) {
			c.errorf(b.Range, "Scheduled run never ends", "Each firing starts a run, which must end by itself. Give the simulation a duration, a curve that ends, or max_duration in a limits block.")
		}
	}
}

// mayEnd reports whether something is written that ends a run, whatever its value turns out to be.
func (c *compiler) mayEnd(sim *Simulation, source *hclspec.Block) bool {
	ends := c.written(source, "duration") != nil
	for _, b := range nested(source, "limits") {
		ends = ends || c.written(b, "max_duration") != nil
	}
	for _, p := range sim.Populations {
		_, curve := p.shape()
		ends = ends || curve != "" && c.curves[curve] == nil
	}
	return ends
}

func isCron(v value.Value) error {
	line, err := v.AsString()
	switch line = strings.TrimSpace(line); {
	case err != nil:
		return err
	case strings.HasPrefix(line, "TZ="), strings.HasPrefix(line, "CRON_TZ="):
		return errors.New("the time zone goes in the timezone argument")
	case strings.HasPrefix(line, "@every"):
		return errors.New(`@every names no time of day; write a line such as "*/15 * * * *"`)
	}
	parsed, err := cron.ParseStandard(line)
	if err != nil {
		return fmt.Errorf(`%w; write minute, hour, day, month and weekday, such as "0 10 * * TUE"`, err)
	}
	// Next looks five years ahead, which takes in a leap day.
	if parsed.Next(time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return errors.New("no date matches it, so it would never fire")
	}
	return nil
}
