package graph

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/lang/hclspec"
)

// queuesOf returns the queues that an action takes from, and those that it puts to.
func (s source) queuesOf(action *hclspec.Block) (takes, puts []string) {
	add := func(names []string, argument string, e hcl.Expression) []string {
		for _, entry := range s.LenientEntries(e) {
			name, isQueue := s.QueueName(argument, entry)
			if isQueue && s.Blocks["queue"][name] != nil && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		return names
	}
	for _, block := range append([]*hclspec.Block{action}, nestedBlocks(action, "on_message")...) {
		puts = add(puts, "put", s.PutExpr(block))
	}
	return add(nil, "take", action.Expr("take")), puts
}

// queueLabel returns a text such as "takes from issues, puts to merges", or "" if the action uses no queue.
func (s source) queueLabel(action *hclspec.Block) string {
	var parts []string
	takes, puts := s.queuesOf(action)
	if len(takes) > 0 {
		parts = append(parts, "takes from "+strings.Join(takes, " and "))
	}
	if len(puts) > 0 {
		parts = append(parts, "puts to "+strings.Join(puts, " and "))
	}
	return strings.Join(parts, ", ")
}

// addQueueArrows joins a step's node to the queues that its actions use.
func (b *builder) addQueueArrows(step *hclspec.Block, id string) {
	for _, item := range b.elements(argument(step, "do")) {
		for _, e := range b.elements(item) {
			kind, name := b.splitReference(e)
			if kind != "action" {
				continue
			}
			takes, puts := b.queuesOf(b.actions[name])
			for _, queue := range takes {
				b.addArrow(arrow{b.addQueue(queue), id, queueArrow, "take"})
			}
			for _, queue := range puts {
				b.addArrow(arrow{id, b.addQueue(queue), queueArrow, "put"})
			}
		}
	}
}

// addQueue adds a queue's node unless it exists, and returns its id.
func (b *builder) addQueue(name string) string {
	if b.queueIDs[name] == "" {
		b.queueIDs[name] = fmt.Sprint("q", len(b.graph.queues))
		b.graph.queues = append(b.graph.queues, Node{ID: b.queueIDs[name], Kind: "queue", Label: []string{"queue." + name}})
	}
	return b.queueIDs[name]
}
