package report

import (
	"encoding/csv"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const queueName = `shop["e|u, west"].orders`

func queueReport(put int64, accounts map[string]state.QueueAccount) Report {
	set := new(metrics.Set)
	q := set.Queue(queueName)
	q.Put, q.Taken, q.Dropped, q.Waits = put, 1, 2, 1
	q.Age.Record(40 * time.Millisecond)
	q.Wait.Record(3 * time.Second)
	q.Observe("agent", time.Second, metrics.QueueLevel{Depth: put - 3})
	return New(&state.Run{ID: "r", Elapsed: time.Second, QueueAccounts: accounts}, set)
}

func wantLine(t *testing.T, what, text, want string) {
	t.Helper()
	if !strings.Contains(oneLine(text), want) {
		t.Errorf("%s lacks %q:\n%s", what, want, text)
	}
}

func TestEveryFormatHasAQueuesFigures(t *testing.T) {
	r := queueReport(10, map[string]state.QueueAccount{queueName: {Left: 5, Lost: 3, Unreported: 1}})
	wantLine(t, "the text", r.Text(false), "left lost age p50 p99 max "+queueName+" 11 1 2 5 3 40.0ms 40.0ms 40.0ms")
	wantLine(t, "the text", r.Text(false), "Takers waited 1 time for queue."+queueName+": 3.00s at p50")

	var markdown, table strings.Builder
	if r.Markdown(&markdown) != nil || r.CSV(&table) != nil {
		t.Fatal("a format could not be written")
	}
	wantLine(t, "Markdown", markdown.String(), "| `shop[\"e\\|u, west\"].orders` | 11 | 1 | 2 | 5 | 3 | 40.0ms |")
	rows, err := csv.NewReader(strings.NewReader(table.String())).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for column, want := range map[string]string{
		"scope": "queue", "name": queueName, "count": "", "put": "11", "left": "5", "lost": "3", "wait_max_ms": "3000",
	} {
		if got := rows[len(rows)-1][slices.Index(rows[0], column)]; got != want {
			t.Errorf("the CSV has %q under %s, want %q", got, column, want)
		}
	}
}

func TestAComparisonShowsQueuesEvenOfOneRun(t *testing.T) {
	saved, err := json.Marshal(queueReport(10, nil))
	if err != nil {
		t.Fatal(err)
	}
	a, err := Parse(saved)
	if err != nil {
		t.Fatal(err)
	}
	c := Compare(a, queueReport(20, nil), nil)
	wantLine(t, "the text", c.Text(false), "A 10 1 2 7 40.0ms 40.0ms B 20 1 2 17 40.0ms 40.0ms +100% same same +143%")
	wantLine(t, "beside a run without queues", Compare(Report{}, a, nil).Text(false), "A - - - - - - B 10 1 2 7")
}
