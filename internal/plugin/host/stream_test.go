//go:build unix

package host

import (
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/simload/simload/internal/plugin/call"
)

func idOf(worker, n int) uint64 { return uint64(worker)<<call.WorkerShift | uint64(n) }

// onEachTransport runs a test against each kind of connection that a provider may have.
func onEachTransport(t *testing.T, test func(*testing.T, *Process)) {
	self, err := os.Executable()
	must(t, err)
	behind := func(redirection string) Binary {
		return script(t, fmt.Sprintf("#!/bin/sh\nexec '%s' %s test %s", self, ServeCommand, redirection))
	}
	for name, c := range map[string]struct {
		binary Binary
		pipes  bool
	}{
		"built in": {Binary{}, true}, "installed": {behind(""), true}, "gRPC only": {behind("3</dev/null"), false},
	} {
		t.Run(name, func(t *testing.T) {
			p := readyBinary(t, c.binary, [][]string{{"run"}})
			test(t, p)
			if (p.shared == nil) != c.pipes {
				t.Errorf("the use of the gRPC stream is %v", p.shared != nil)
			}
		})
	}
}

func TestEachWorkerGetsItsOwnLastReplies(t *testing.T) {
	onEachTransport(t, func(t *testing.T, p *Process) {
		const callsEach = 500
		var begun, ended sync.WaitGroup
		for _, worker := range []int{3, 0, 7, call.MaxWorkers - 1} {
			stream, replies := open(t, p, worker)
			expect := func(statuses ...call.Status) {
				for range callsEach {
					r := <-replies
					if call.WorkerOf(r.ID) != worker || r.Status != statuses[0] && r.Status != statuses[len(statuses)-1] {
						t.Errorf("worker %d got %+v", worker, r)
					}
				}
			}
			begun.Go(func() {
				for n := range callsEach {
					send(stream, idOf(worker, 2*n), hang)
					send(stream, idOf(worker, 2*n+1), nothing)
				}
				expect(call.StatusOK)
			})
			ended.Go(func() {
				if <-p.Done(); len(replies) != callsEach {
					t.Errorf("worker %d had %d last replies when the process was done", worker, len(replies))
					return
				}
				expect(call.StatusCancelled, call.StatusNotSent)
			})
		}
		for _, worker := range []int{-1, 3, call.MaxWorkers} {
			if _, err := p.Open(worker, nil); err == nil {
				t.Errorf("worker %d got a stream", worker)
			}
		}
		begun.Wait()
		p.Halt()
		if ended.Wait(); p.Err() != nil {
			t.Error(p.Err())
		}
	})
}

func TestAClientsValuesFollowItToAnotherWorker(t *testing.T) {
	onEachTransport(t, func(t *testing.T, p *Process) {
		for i, worker := range []int{0, 5, 2} {
			stream, replies := open(t, p, worker)
			stream.Send(&call.Batch{Calls: []call.Call{{ID: idOf(worker, 1), Template: count, Client: 9}}}, time.Time{})
			if r, want := <-replies, fmt.Sprintf(`{"run":"call %d on worker %d"}`, i+1, worker); r.Result != want {
				t.Errorf("got %+v, want %s", r, want)
			}
		}
	})
}

func TestTheSendDeadlineHoldsOnEveryStream(t *testing.T) {
	onEachTransport(t, func(t *testing.T, p *Process) {
		timely, timelyReplies := open(t, p, 0)
		stalled, stalledReplies := open(t, p, 1)
		passed := time.Now().Add(-time.Second)
		for n := range 2 {
			timely.Send(&call.Batch{Calls: []call.Call{{ID: idOf(0, n)}}}, time.Now().Add(time.Duration(n+1)*time.Hour))
			stalled.Send(&call.Batch{Calls: []call.Call{{ID: idOf(1, n)}}}, passed)
			if a, b := <-timelyReplies, <-stalledReplies; a.Status != call.StatusOK || b.Status != call.StatusNotSent {
				t.Errorf("got %+v in time, and %+v too late", a, b)
			}
		}
	})
}

func TestASharedDeadlineDoesNotStepBackForASlowWorker(t *testing.T) {
	m, quick, slow := newMultiplexer(nil), &Stream{}, &Stream{}
	base := time.Now().Add(time.Hour).UnixMilli()
	for i, step := range []struct {
		stream      *Stream
		given, want int64
	}{{quick, 5, 5}, {slow, 5, 5}, {quick, 6, 6}, {slow, 5, 6}, {slow, 6, 6}, {quick, 2, 2}, {slow, 6, 2}} {
		if got := m.deadlineFor(step.stream, base+step.given) - base; got != step.want {
			t.Errorf("step %d has the deadline %d, want %d", i, got, step.want)
		}
	}
}

func TestABlockedWorkerDelaysNeitherAnotherNorAHalt(t *testing.T) {
	p := ready(t, [][]string{{"run"}})
	const backlog = 30000 // more replies than the pipe holds
	unblock, answered := make(chan struct{}), 0
	blocked, err := p.Open(1, func(replies []call.Reply) { <-unblock; answered += len(replies) })
	must(t, err)
	var batch call.Batch
	for n := range backlog {
		batch.Calls = append(batch.Calls, call.Call{ID: idOf(1, n)})
	}
	blocked.Send(&batch, time.Time{})
	free, replies := open(t, p, 0)
	send(free, 1, hang)
	send(free, 2, nothing)
	if r := <-replies; r.ID != 2 || r.Status != call.StatusOK {
		t.Errorf("got %+v", r)
	}
	p.Halt()
	if r := <-replies; r.ID != 1 || r.Status == call.StatusOK {
		t.Errorf("got %+v", r)
	}
	close(unblock)
	if <-p.Done(); answered != backlog {
		t.Errorf("%d of %d calls were answered", answered, backlog)
	}
}

func TestAProviderWithoutDescriptorsStillServesANewWorker(t *testing.T) {
	first, replies := run(t)
	send(first, 1, exhaust)
	if r := <-replies; r.Status != call.StatusOK {
		t.Fatalf("got %+v", r)
	}
	second, replies := open(t, first.Process, 1)
	send(second, idOf(1, 1), nothing)
	if r := <-replies; r.Status != call.StatusOK || second.Stream.shared == nil {
		t.Errorf("got %+v, on the gRPC stream: %v", r, second.Stream.shared != nil)
	}
	if first.Close(); first.Err() != nil {
		t.Error(first.Err())
	}
}
