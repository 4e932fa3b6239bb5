//go:build unix

package e2e

import (
	"fmt"
	"strings"
)

// watchedQueue is a part of watched. Its takers fall behind, so the queue has a depth and an age.
const watchedQueue = `
queue "tickets" {}

action "simload_set" "open_ticket" { put = { tickets = self.id } }
action "simload_set" "close_ticket" { take = { ticket = queue.tickets } }

behavior "support" {
  step "work" {
    do    = [action.close_ticket]
    think = "200ms"
  }
}
`

// watchQueue waits until the live page has a queue's depth and age, as figures and over time.
func (b *browser) watchQueue() {
	b.t.Helper()
	await(b.t, "a queue with values in it", func() bool {
		cells := b.texts(`table[aria-label="Queues"] tbody tr > *`)
		return len(cells) > 7 && cells[0] == "tickets" && cells[5] != "0" && cells[6] != "-" && cells[7] != "-"
	})
	await(b.t, "the queue's charts", func() bool { return len(b.texts(`[data-chart^="Queue"] canvas`)) == 3 })
}

// wantQueueOf compares the queue of an HTML report with the terminal's, and its charts with its figures.
func (b *browser) wantQueueOf(w *workspace) {
	b.t.Helper()
	terminal := strings.Join(strings.Fields(w.run(exitOK, "report").String()), " ")
	c := b.texts(`table[aria-label="Queues"] tbody tr > *`)
	row := []string{c[0], c[1], c[2], c[3], c[5], c[7], c[8], c[9]} // the columns that the terminal has too
	wantContains(b.t, "the terminal", terminal, strings.Join(row, " "))
	const timeline = "embeddedRun.timeline"
	equal(b.t, "the last depth on the chart", fmt.Sprint(evaluate[int](b, timeline+".queues.tickets.depth.at(-1)")), c[5])
	put := evaluate[int](b, fmt.Sprintf(
		"Math.round(%s.queues.tickets.put_per_second.reduce((sum, rate, i) => sum + rate * %[1]s.width_s[i], 0))", timeline))
	equal(b.t, "the values put on the chart", fmt.Sprint(put), c[1])
}
