package traffic

import "slices"

// Cursors mark the next arrivals that an agent must handle. Shards that were transferred to the agent have a cursor of
// their own until they catch up with its other shards.
type Cursors []Cursor

// Cursor stands for the arrivals of some shards, from a number on.
type Cursor struct {
	Share Share
	From  int64
}

// Next returns the number of the next arrival, or -1 if there is no cursor.
func (cs Cursors) Next() int64 {
	number := int64(-1)
	for i := range cs {
		if next := cs[i].Share.Next(cs[i].From); number < 0 || next < number {
			number = next
		}
	}
	return number
}

// CountBelow counts the arrivals that have not been passed, and whose numbers are below limit.
func (cs Cursors) CountBelow(limit int64) (count int64) {
	for i := range cs {
		count += max(cs[i].Share.Count(limit)-cs[i].Share.Count(cs[i].From), 0)
	}
	return count
}

// Furthest returns the highest From.
func (cs Cursors) Furthest() (from int64) {
	for i := range cs {
		from = max(from, cs[i].From)
	}
	return from
}

// Advance passes the arrivals whose numbers are below from. all is as for Merge.
func (cs *Cursors) Advance(from int64, all *Share) {
	for i := range *cs {
		(*cs)[i].From = max((*cs)[i].From, from)
	}
	if len(*cs) > 1 {
		cs.Merge(all)
	}
}

// Merge replaces the cursors by one for all of the agent's shards, unless that would skip an arrival.
func (cs *Cursors) Merge(all *Share) {
	next := cs.Next()
	if next >= 0 && !slices.ContainsFunc(*cs, func(c Cursor) bool { return c.From > next }) {
		*cs = Cursors{{*all, cs.Furthest()}}
	}
}
