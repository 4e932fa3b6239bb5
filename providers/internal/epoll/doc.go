// Package epoll gives a worker's TCP connections a poller of their own, on Linux.
//
// Go has one poller for a process, and only one thread at a time reads its events. That is about 3% of the work of a
// request, so it would keep a provider from using more than some thirty cores. A Poller is a single descriptor in Go's
// poller, and reads its own events on any core.
package epoll
