package prometheus

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

func TestCountersAddUpAndBytesHaveADirection(t *testing.T) {
	e, err := Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	e.SetWorkspace(&state.Workspace{Specs: []state.RunSpec{{Run: "r", Simulation: "s"}}})
	set := new(metrics.Set)
	s := set.Series(metrics.Key{Population: "p", Action: "a"})
	*s.Counter(metrics.BytesSent), *s.Counter(metrics.BytesReceived), *s.Counter("rows") = 1, 2, 3
	for range 2 {
		e.AddSample(metrics.Sample{Progress: state.Progress{Run: "r"}, Metrics: set})
	}
	scrape := httptest.NewRecorder()
	e.server.Handler.ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, want := range []string{
		`simload_bytes_total{action="a",direction="sent",population="p",route="",simulation="s"} 2`,
		`simload_bytes_total{action="a",direction="received",population="p",route="",simulation="s"} 4`,
		`simload_provider_counters_total{action="a",counter="rows",population="p",route="",simulation="s"} 6`,
	} {
		if !strings.Contains(scrape.Body.String(), want+"\n") {
			t.Errorf("the scrape lacks %s:\n%s", want, scrape.Body)
		}
	}
}

func TestKindsOfErrorAreBoundedAndStayText(t *testing.T) {
	const seconds = 100
	s := &series{errors: map[string]int64{}}
	for i := range seconds {
		var second metrics.Series
		second.RecordError(fmt.Sprint("\x1b[2J", i), "", time.Second)
		s.add(&second)
	}
	if len(s.errors) != maxErrorKinds+1 || s.errors[metrics.OtherKind] != seconds-maxErrorKinds ||
		s.errors[`\x1b[2J0`] != 1 {
		t.Errorf("the kinds are %#v", s.errors)
	}
}
