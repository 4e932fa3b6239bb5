package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/metrics/exemplar"
	"github.com/simload/simload/internal/output/samples"
)

// samplesResponse is what `simload samples -json` prints, but for the checks of pools.
type samplesResponse struct {
	Format
	samples.Listing
}

func (s *Server) getSamples(r *http.Request) (samplesResponse, error) {
	filter, err := parseSampleFilter(r.URL.Query())
	if err != nil {
		return samplesResponse{}, err
	}
	run, err := s.findRun(r.PathValue("id"))
	if err != nil {
		return samplesResponse{}, err
	}
	log, err := s.views.exemplars.get(run.ID, func(ctx context.Context) (log *exemplar.Log, err error) {
		err = s.options.Source.WithStore(ctx, func(st *store.Store) (err error) {
			log, err = st.Exemplars(ctx, run.ID)
			return err
		})
		return log, err
	})
	if err != nil {
		return samplesResponse{}, err
	}
	return samplesResponse{CurrentFormat, samples.OfRun(run, log, nil, filter)}, nil
}

func parseSampleFilter(query url.Values) (f samples.Filter, err error) {
	for name := range query {
		text := query.Get(name)
		switch name {
		case "action":
			f.Action = text
		case "failed":
			f.Failed, err = strconv.ParseBool(text)
		case "charted":
			f.Charted, err = strconv.ParseBool(text)
		case "after":
			f.Window.After, err = parseRunTime(text)
		case "until":
			f.Window.Until, err = parseRunTime(text)
		default:
			return f, detailedError{errBadRequest, fmt.Sprintf("this route takes no parameter %.40q", name)}
		}
		if err != nil {
			return f, detailedError{errBadRequest, fmt.Sprintf("%s cannot be %.40q", name, text)}
		}
	}
	if w := f.Window; w.After >= cmp.Or(w.Until, maxRunTime) {
		return f, detailedError{errBadRequest, "until must be later than after"}
	}
	return f, nil
}

// maxRunTime leaves room to round a time up without an overflow.
const maxRunTime = 100 * 365 * 24 * time.Hour

// parseRunTime reads a time on a run's clock, such as "90s".
func parseRunTime(text string) (time.Duration, error) {
	d, err := value.ParseDuration(text)
	if err == nil && (d < 0 || d >= maxRunTime) {
		err = strconv.ErrRange
	}
	return d, err
}
