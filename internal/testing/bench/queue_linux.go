package main

import (
	"errors"
	"fmt"
	"path/filepath"
)

// queueLimit is the most that a queue on one agent may add to an action's CPU time, in percent.
const queueLimit = 10

// The two sides send the same requests. On one of them, every action either puts a value or takes one.
const (
	actionsWithQueue = `
	queue "ids" {}
	action "http_request" "first" {
		path = "/"
		put  = { ids = self.id }
	}
	action "http_request" "second" {
		take  = { id = queue.ids }
		path  = "/"
		query = { id = let.id }
	}
	`
	actionsWithoutQueue = `
	action "http_request" "first" { path = "/" }
	action "http_request" "second" {
		path  = "/"
		query = { id = self.id }
	}
	`
	oneBehavior = `
	behavior "b" {
		step "s" { do = [action.first, action.second] }
	}
	`
	twoBehaviors = `
	behavior "b" {
		step "s" { do = [action.first] }
	}
	behavior "second" {
		step "s" { do = [action.second] }
	}
	`
)

// queue measures what a queue on one agent adds to the CPU time for a plain GET, both when a value is always there and
// when every taker has to wait for one.
func (b *bench) queue() error {
	var servers [2]targets
	for i := range servers {
		var err error
		if servers[i], err = b.startTargets(b.nginx.binary); err != nil {
			return err
		}
		defer servers[i].stop()
	}
	get := work{title: "plain GET", target: plainTarget, configuration: httpProvider("")}
	program := filepath.Join(b.bin, simloadName)
	secondPopulation := func(clients int) string {
		return fmt.Sprintf("population \"second\" {\nbehaviors = { second = 1 }\n%s\n}", clientsArg(clients))
	}
	ready := b.recordOverhead(get, "a queue that has values", queueLimit, servers,
		variant{program: program, settings: actionsWithQueue + oneBehavior},
		variant{program: program, settings: actionsWithoutQueue + oneBehavior})
	// Half of the takers are waiting at any time, so both sides have as many requests in flight.
	awaited := b.recordOverhead(get, "a queue that is waited for", queueLimit, servers,
		variant{program: program, settings: actionsWithQueue + twoBehaviors, simulation: secondPopulation(2 * b.clients)},
		variant{program: program, settings: actionsWithoutQueue + twoBehaviors, simulation: secondPopulation(b.clients)})
	return errors.Join(ready, awaited)
}
