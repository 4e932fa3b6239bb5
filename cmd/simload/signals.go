package main

import (
	"os"
	"os/signal"
	"syscall"
)

// catchSignals delivers interrupts and terminations, until release is called.
func catchSignals() (signals <-chan os.Signal, release func()) {
	c := make(chan os.Signal, 4)
	signal.Notify(c, os.Interrupt, syscall.SIGTERM)
	return c, func() { signal.Stop(c) }
}

// ignoreSIGPIPE keeps a reader that has left, as `| tee` does on Ctrl-C, from
// ending the command before it has stopped the load. signal.Ignore would pass
// to the agent too.
func ignoreSIGPIPE() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
