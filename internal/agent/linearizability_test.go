package agent

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/load/pool"
)

const historyItems = 5

type input struct {
	verb  pool.Verb
	count int
	id    string
}

type output struct {
	refused bool
	leases  []pool.Lease
}

// holders is the whole state of a pool without checks: each item's lease, or "".
type holders [historyItems]string

func itemOf(l pool.Lease) int {
	n, _ := strconv.Atoi(string(l.Item))
	return n
}

func (h holders) acquire(count int, out output) (bool, holders) {
	if out.refused {
		return len(slices.DeleteFunc(slices.Clone(h[:]), func(id string) bool { return id != "" })) < count, h
	}
	for _, l := range out.leases {
		if h[itemOf(l)] != "" {
			return false, h
		}
		h[itemOf(l)] = l.ID
	}
	return len(out.leases) == count, h
}

var leaseModel = porcupine.Model{
	Init: func() any { return holders{} },
	Step: func(before, anyIn, anyOut any) (bool, any) {
		h, in, out := before.(holders), anyIn.(input), anyOut.(output)
		if in.verb == pool.VerbAcquire {
			return h.acquire(in.count, out)
		}
		item := slices.Index(h[:], in.id)
		if item < 0 || out.refused {
			return item < 0 && out.refused, h
		}
		if in.verb == pool.VerbRenew {
			return itemOf(out.leases[0]) == item, h
		}
		h[item] = ""
		return true, h
	},
}

func perform(ctx context.Context, s *store.Store, in input) (out output, err error) {
	switch in.verb {
	case pool.VerbAcquire:
		out.leases, err = s.Acquire(ctx, poolName, in.count, 0)
	case pool.VerbRenew:
		out.leases = make([]pool.Lease, 1)
		out.leases[0], err = s.Renew(ctx, "", in.id, 0)
	default:
		err = s.ReleaseLease(ctx, "", in.id)
	}
	if errors.Is(err, pool.ErrExhausted) || errors.Is(err, pool.ErrNoLease) {
		return output{refused: true}, nil
	}
	return out, err
}

// history is what clients asked and were told. They share the ids of their
// leases, so that renewals and releases of one lease race.
type history struct {
	clock atomic.Int64
	mu    sync.Mutex
	ids   []string
	ops   []porcupine.Operation
}

func (h *history) choose(random *rand.Rand) input {
	h.mu.Lock()
	defer h.mu.Unlock()
	verb := []pool.Verb{pool.VerbAcquire, pool.VerbRenew, pool.VerbRelease, pool.VerbRelease}[random.IntN(4)]
	if verb == pool.VerbAcquire || len(h.ids) == 0 {
		return input{verb: pool.VerbAcquire, count: 1 + random.IntN(2)}
	}
	n := random.IntN(len(h.ids))
	in := input{verb: verb, id: h.ids[n]}
	if verb == pool.VerbRelease && random.IntN(2) == 0 {
		h.ids = slices.Delete(h.ids, n, n+1)
	}
	return in
}

// record has six clients, each with a connection of its own, work on the pools in turn.
func (h *history) record(t *testing.T, pools ...*fixture) {
	var clients sync.WaitGroup
	for client := range 6 {
		s, random := pools[client%len(pools)].dial(), rand.New(rand.NewPCG(1, uint64(client)))
		clients.Go(func() {
			for range 80 {
				in, began := h.choose(random), h.clock.Add(1)
				out, err := perform(t.Context(), s, in)
				op := porcupine.Operation{ClientId: client, Input: in, Call: began, Output: out, Return: h.clock.Add(1)}
				if err != nil {
					t.Error(err)
					return
				}
				h.mu.Lock()
				for _, l := range out.leases {
					if in.verb == pool.VerbAcquire {
						h.ids = append(h.ids, l.ID)
					}
				}
				h.ops = append(h.ops, op)
				h.mu.Unlock()
			}
		})
	}
	clients.Wait()
}

func TestLeasesAreLinearizable(t *testing.T) {
	f, h := newFixture(t, numbered(historyItems)), new(history)
	h.record(t, f)
	f.stop()
	f.start(numbered(historyItems))
	h.record(t, f)
	if !porcupine.CheckOperations(leaseModel, h.ops) {
		t.Error("no order of the operations explains their answers")
	}
	kinds := map[input]int{}
	for _, op := range h.ops {
		kinds[input{verb: op.Input.(input).verb, id: strconv.FormatBool(op.Output.(output).refused)}]++
	}
	if len(kinds) != 6 {
		t.Errorf("not every verb was both granted and refused: %v", kinds)
	}
}

func TestTwoAllocatorsOfOnePoolAreNotLinearizable(t *testing.T) {
	h := new(history)
	h.record(t, newFixture(t, numbered(historyItems)), newFixture(t, numbered(historyItems)))
	if porcupine.CheckOperations(leaseModel, h.ops) {
		t.Error("the check passed a history in which every item was issued twice")
	}
}

// benchmarkCycles shares b.N lease-and-release cycles among workers, each with a
// connection, that do up to block of them at a time.
func benchmarkCycles(b *testing.B, workers, block int, worker func(s *store.Store, name string) func(count int) error) {
	for _, size := range []int{10_000, 100_000} {
		b.Run("items="+strconv.Itoa(size), func(b *testing.B) {
			f := newFixture(b, numbered(size))
			// After long use the free items are in no order, and a block touches the most pages.
			all := returns(f.borrow(1, pool.Request{Lease: size}).Leased, pool.Used)
			rand.New(rand.NewPCG(1, 1)).Shuffle(size, func(i, j int) { all[i], all[j] = all[j], all[i] })
			f.borrow(2, pool.Request{Returns: all})
			var workerFuncs []func(int) error
			for n := range workers {
				workerFuncs = append(workerFuncs, worker(f.dial(), strconv.Itoa(n)))
			}
			var begun atomic.Int64
			var group sync.WaitGroup
			b.ResetTimer()
			began := time.Now()
			for _, cycle := range workerFuncs {
				group.Go(func() {
					for left := b.N; left > 0; {
						if left = b.N + block - int(begun.Add(int64(block))); left > 0 {
							if err := cycle(min(block, left)); err != nil {
								b.Error(err)
								return
							}
						}
					}
				})
			}
			group.Wait()
			b.ReportMetric(float64(b.N)/time.Since(began).Seconds(), "cycles/s")
		})
	}
}

// BenchmarkOutsideLeases acquires and releases one item at a time, as other tools do.
func BenchmarkOutsideLeases(b *testing.B) {
	for _, tools := range []int{1, 64} {
		b.Run("tools="+strconv.Itoa(tools), func(b *testing.B) {
			benchmarkCycles(b, tools, 1, func(s *store.Store, _ string) func(int) error {
				return func(int) error {
					leases, err := s.Acquire(b.Context(), poolName, 1, 0)
					if err != nil {
						return err
					}
					return s.ReleaseLease(b.Context(), "", leases[0].ID)
				}
			})
		})
	}
}

// BenchmarkBlocks gives one block back and takes the next, as an agent does.
func BenchmarkBlocks(b *testing.B) {
	for _, block := range []int{100, 1000} {
		b.Run("block="+strconv.Itoa(block), func(b *testing.B) {
			benchmarkCycles(b, 1, block, func(s *store.Store, name string) func(int) error {
				sequence, held := uint64(0), []pool.Grant(nil)
				return func(count int) error {
					sequence++
					replies, err := borrowFrom(b.Context(), s, name, sequence,
						[]pool.Request{{Pool: poolName, Returns: returns(held, pool.Used), Lease: count}})
					if err != nil {
						return err
					}
					if held = replies[0].Leased; len(held) != count {
						return errors.New("the block was short")
					}
					return nil
				}
			})
		})
	}
}
