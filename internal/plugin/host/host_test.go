//go:build unix

package host

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/plugins/sdk"
)

type (
	none    struct{}
	request struct {
		Do    string              `sim:"do,required"`
		Extra map[string][]detail `sim:"extra"`
	}
	detail struct {
		Wait time.Duration `sim:"wait,sensitive" default:"1ms"`
	}
	answer struct {
		Run string `sim:"run"`
	}
)

func (none) act(ctx context.Context, r request) (answer, error) {
	switch r.Do {
	case "hang":
		<-ctx.Done()
		return answer{}, ctx.Err()
	case "print":
		makeNoise()
	case "spin":
		spin()
	case "count":
		calls, err := sdk.PerClient(ctx, func(context.Context) (*int, error) { return new(int), nil })
		if err != nil {
			return answer{}, err
		}
		*calls++
		return answer{fmt.Sprintf("call %d on worker %d", *calls, sdk.Worker(ctx))}, nil
	case "exhaust":
		return answer{}, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{})
	case "crash":
		go panic("last words")
		select {}
	}
	return answer{sdk.RunID(ctx)}, nil
}

// TestMain lets the test binary act as simload: either a provider or its parent.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == ServeCommand && os.Args[2] == "test" {
		p := sdk.New("test", "1.2.3", func(context.Context, none) (none, error) { return none{}, nil })
		sdk.Action(p, "act", none.act)
		sdk.Serve(p)
	}
	if len(os.Args) == 3 && os.Args[1] == ServeCommand {
		fmt.Fprintln(os.Stderr, "no such provider")
		os.Exit(1)
	}
	if len(os.Args) == 3 && os.Args[1] == "parent" {
		beParent(os.Args[2] == "running")
	}
	// The race detector otherwise delays every exit by a second.
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	os.Exit(m.Run())
}

func beParent(running bool) {
	p, err := Start(context.Background(), Options{Name: "test"})
	if err == nil && running {
		_, err = p.Open(0, func([]call.Reply) {})
	}
	if err != nil {
		panic(err)
	}
	fmt.Println(p.cmd.Process.Pid)
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(1)
}

// startParent returns a process that has started a provider, and the provider's process id.
func startParent(t *testing.T, exit string) (parent *exec.Cmd, provider int) {
	parent = exec.Command(os.Args[0], "parent", exit)
	_, _ = parent.StdinPipe()
	out, _ := parent.StdoutPipe()
	must(t, parent.Start())
	t.Cleanup(func() { _ = parent.Process.Kill(); _ = parent.Wait() })
	_, err := fmt.Fscan(bufio.NewReader(out), &provider)
	must(t, err)
	return parent, provider
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The templates that ready prepares.
const nothing, hang, crash, count, exhaust = 0, 1, 2, 3, 4

func ready(t testing.TB, reads [][]string) *Process { return readyBinary(t, Binary{}, reads) }

func readyBinary(t testing.TB, b Binary, reads [][]string) *Process {
	p, err := Start(t.Context(), Options{Name: "test", Binary: b, SocketDir: t.TempDir() + strings.Repeat("/long", 40)})
	must(t, err)
	t.Cleanup(p.Close)
	_, err = p.Configure(t.Context(), nil)
	must(t, err)
	for id, do := range []string{nothing: "nothing", hang: "hang", crash: "crash", count: "count",
		exhaust: "exhaust"} {
		block := schema.Block{Action: "act", Constants: fmt.Appendf(nil, `{"do":%q}`, do)}
		_, err := p.Prepare(t.Context(), uint32(id), schema.Template{Block: block, Reads: reads, Run: "r1"})
		must(t, err)
	}
	return p
}

// running is a process with the stream of one worker.
type running struct {
	*Process
	*Stream
}

func run(t *testing.T) (running, chan call.Reply) { return open(t, ready(t, [][]string{{"run"}}), 0) }

func open(t *testing.T, p *Process, worker int) (running, chan call.Reply) {
	replies := make(chan call.Reply, 10000)
	stream, err := p.Open(worker, func(batch []call.Reply) {
		for _, r := range batch {
			replies <- r
		}
	})
	must(t, err)
	return running{p, stream}, replies
}

func send(p running, id uint64, template uint32) {
	p.Send(&call.Batch{Calls: []call.Call{{ID: id, Template: template, Client: id % 7}}}, time.Time{})
}

func TestSchemaAndDiagnostics(t *testing.T) {
	p := ready(t, nil)
	args := p.Schema().Actions["act"].Args
	wait := args[1].Type.Elem.Elem.Fields[0]
	if !args[0].Required || args[1].Type.Kind != schema.Map || wait.Type.Kind != schema.Duration ||
		wait.Default != "1000000" || !wait.Sensitive {
		t.Errorf("arguments are %+v, with %+v", args, wait)
	}
	report, err := p.Validate(t.Context(), schema.Block{Action: "act"})
	if err != nil || len(report.Diagnostics) != 1 || report.Diagnostics[0].At[0] != "do" {
		t.Errorf("got %+v, %v", report, err)
	}
	p.Close()
	if _, err := p.Open(0, nil); p.Err() != nil || err == nil {
		t.Errorf("after Close, Err is %v, or Open worked", p.Err())
	}
}

func TestEveryCallGetsOneReply(t *testing.T) {
	for name, stop := range map[string]func(*Process){"halt": (*Process).Halt, "close": (*Process).Close} {
		t.Run(name, func(t *testing.T) {
			p, replies := run(t)
			const n = 2000
			for id := range uint64(n) {
				send(p, id, uint32(id%2))
			}
			seen := map[uint64]bool{}
			for range n / 2 {
				r := <-replies
				if seen[r.ID] = true; r.Status != call.StatusOK || r.Result != `{"run":"r1"}` {
					t.Fatalf("got %+v", r)
				}
			}
			stop(p.Process)
			<-p.Done()
			close(replies)
			for r := range replies {
				if seen[r.ID] || (r.Status != call.StatusCancelled && r.Status != call.StatusNotSent) {
					t.Fatalf("got %+v", r)
				}
				seen[r.ID] = true
			}
			if len(seen) != n || p.Err() != nil {
				t.Errorf("%d of %d calls were answered; Err is %v", len(seen), n, p.Err())
			}
		})
	}
}

func TestCallsThatCannotBeSent(t *testing.T) {
	p, replies := run(t)
	p.Send(&call.Batch{Calls: []call.Call{{ID: 1}}}, time.Now().Add(-time.Second))
	p.Send(&call.Batch{Calls: []call.Call{{ID: 2, Args: make([]byte, 64<<20)}, {ID: 3}}}, time.Now().Add(time.Hour))
	want := map[uint64]call.Status{1: call.StatusNotSent, 2: call.StatusFailed, 3: call.StatusOK}
	for range want {
		if r := <-replies; r.Status != want[r.ID] {
			t.Errorf("got %+v", r)
		}
	}
}

func TestFailuresAreExplained(t *testing.T) {
	p, _ := run(t)
	send(p, 1, crash)
	if <-p.Done(); p.Err() == nil || !strings.Contains(p.Err().Error(), "last words") {
		t.Errorf("a crash gave %v", p.Err())
	}
	if _, err := Start(t.Context(), Options{Name: "other"}); err == nil ||
		!strings.Contains(err.Error(), "no such provider") {
		t.Errorf("a failed start gave %v", err)
	}
}

func TestInterruptIsIgnored(t *testing.T) {
	p, replies := run(t)
	must(t, p.cmd.Process.Signal(os.Interrupt))
	send(p, 1, nothing)
	select {
	case <-replies:
	case <-p.Done():
		t.Fatal(p.Err())
	}
}

func TestFrozenProviderIsKilled(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits a second for the kill")
	}
	p, _ := run(t)
	must(t, p.cmd.Process.Signal(syscall.SIGSTOP))
	p.Halt()
	if <-p.Done(); p.cmd.ProcessState == nil || p.Err() != nil {
		t.Errorf("the process is %v, and Err is %v", p.cmd.ProcessState, p.Err())
	}
}

func TestProviderFollowsAKilledParent(t *testing.T) {
	for _, exit := range []string{"idle", "running"} {
		parent, provider := startParent(t, exit)
		must(t, parent.Process.Kill())
		for limit := time.Now().Add(10 * time.Second); isAlive(provider); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(limit) {
				_ = syscall.Kill(provider, syscall.SIGKILL)
				t.Fatalf("the %s provider outlived its parent", exit)
			}
		}
	}
}

// isAlive is false for a zombie, since not every container reaps orphans.
func isAlive(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkNoOp keeps a number of calls in flight on each stream. cpu-ns/op is the time of both processes.
func BenchmarkNoOp(b *testing.B) {
	for _, inFlight := range []int{1, 64, 1024} {
		b.Run(fmt.Sprint(inFlight), func(b *testing.B) { benchmarkNoOp(b, inFlight) })
	}
}

func benchmarkNoOp(b *testing.B, inFlight int) {
	p, workers := ready(b, nil), runtime.GOMAXPROCS(0)
	b.ReportAllocs()
	b.ResetTimer()
	before := ownCPU()
	var loops sync.WaitGroup
	for worker := range workers {
		answered := make(chan int, inFlight)
		stream, err := p.Open(worker, func(replies []call.Reply) { answered <- len(replies) })
		must(b, err)
		loops.Go(func() {
			var batch call.Batch
			for sent, done, total := 0, 0, b.N/workers; done < total; done += <-answered {
				for batch.Reset(); sent < min(done+inFlight, total); sent++ {
					id := idOf(worker, sent)
					batch.Calls = append(batch.Calls, call.Call{ID: id, Client: uint64(sent % inFlight), Timeout: 30 * time.Second})
				}
				stream.Send(&batch, time.Time{})
			}
		})
	}
	loops.Wait()
	b.StopTimer()
	p.Close()
	child := p.cmd.ProcessState
	b.ReportMetric(float64(ownCPU()-before+child.UserTime()+child.SystemTime())/float64(b.N), "cpu-ns/op")
}
