package inflight

import (
	"testing"

	"github.com/simload/simload/internal/plugin/call"
)

func fill(t *Table[int]) (ids []uint64) {
	for t.HasRoom() {
		_, id := t.Add()
		ids = append(ids, id)
	}
	return ids
}

func TestTablesShareTheirLimitExactly(t *testing.T) {
	limit := NewLimit(1000)
	first, second := &Table[int]{Limit: limit}, &Table[int]{Worker: 7, Limit: limit}
	if first.HasRoom() {
		first.Add()
	}
	first.ReleaseRoom()
	ids := fill(second)
	if len(ids) != 999 || first.HasRoom() || call.WorkerOf(ids[998]) != 7 {
		t.Fatalf("the second table took %d calls, the last with the id %x", len(ids), ids[len(ids)-1])
	}
	second.Remove(ids[0])
	second.ReleaseRoom()
	if n := len(fill(first)); n != 1 {
		t.Fatalf("the first table took %d more calls after one had ended", n)
	}
}

func TestAnOldIDDoesNotFindTheNextCallOfItsSlot(t *testing.T) {
	table := &Table[int]{Limit: NewLimit(1)}
	old := fill(table)[0]
	table.Remove(old)
	if table.Find(old) != nil {
		t.Fatal("a removed call was found")
	}
	if next := fill(table)[0]; table.Find(old) != nil || table.Find(next) == nil {
		t.Fatalf("the ids %x and %x find %v and %v", old, next, table.Find(old), table.Find(next))
	}
}

func TestAFullTableGivesWayToOneBelowItsShare(t *testing.T) {
	limit := NewLimit(1000)
	first, second := &Table[int]{Limit: limit}, &Table[int]{Worker: 1, Limit: limit}
	// The first table replaces each call that ends, while the second keeps asking.
	for ids := fill(first); len(ids) > 0; ids = ids[1:] {
		fill(second)
		second.ReleaseRoom()
		first.Remove(ids[0])
		fill(first)
		first.ReleaseRoom()
	}
	if first.Len() != 500 || second.Len() != 500 {
		t.Errorf("the tables have %d and %d calls", first.Len(), second.Len())
	}
}
