package serve

import (
	"iter"
	"math/bits"
	"slices"
)

const minBuckets = 64

// callTable finds a stream's calls in flight by id and by client. It is two hash tables whose chains run through the
// calls themselves, which costs a fraction of what two maps do.
type callTable struct {
	byID, byClient []*Call // the first call of each bucket; the length is zero or a power of two
	count          int
}

// tableLinks are a call's place in a callTable. A client's chain may be long, so it is linked both ways.
type tableLinks struct{ nextByID, nextByClient, previousByClient *Call }

// spread maps a key to one of size buckets, a power of two, by Fibonacci hashing.
func spread(key uint64, size int) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	bucket, _ := bits.Mul64(key*goldenRatio, uint64(size))
	return bucket
}

func bucket(buckets []*Call, key uint64) **Call { return &buckets[spread(key, len(buckets))] }

func (t *callTable) add(c *Call) {
	if 2*t.count >= len(t.byID) {
		t.grow()
	}
	t.count++
	first := bucket(t.byID, c.id)
	c.nextByID, *first = *first, c
	first = bucket(t.byClient, c.client)
	c.nextByClient, c.previousByClient, *first = *first, nil, c
	if c.nextByClient != nil {
		c.nextByClient.previousByClient = c
	}
}

func (t *callTable) grow() {
	calls, size := slices.Collect(t.all), max(minBuckets, 2*len(t.byID))
	*t = callTable{byID: make([]*Call, size), byClient: make([]*Call, size)}
	for _, c := range calls {
		t.add(c)
	}
}

// remove takes out a call that is in the table.
func (t *callTable) remove(c *Call) {
	t.count--
	link := bucket(t.byID, c.id)
	for *link != c {
		link = &(*link).nextByID
	}
	*link = c.nextByID
	if c.nextByClient != nil {
		c.nextByClient.previousByClient = c.previousByClient
	}
	if c.previousByClient != nil {
		c.previousByClient.nextByClient = c.nextByClient
	} else {
		*bucket(t.byClient, c.client) = c.nextByClient
	}
	c.tableLinks = tableLinks{}
}

// find returns the call with an id, or nil.
func (t *callTable) find(id uint64) *Call {
	if t.count == 0 {
		return nil
	}
	c := *bucket(t.byID, id)
	for c != nil && c.id != id {
		c = c.nextByID
	}
	return c
}

// ofClient yields a client's calls. The table must not change meanwhile.
func (t *callTable) ofClient(client uint64) iter.Seq[*Call] {
	return func(yield func(*Call) bool) {
		if t.count == 0 {
			return
		}
		for c := *bucket(t.byClient, client); c != nil; c = c.nextByClient {
			if c.client == client && !yield(c) {
				return
			}
		}
	}
}

// all yields every call. The table must not change meanwhile.
func (t *callTable) all(yield func(*Call) bool) {
	for _, c := range t.byID {
		for ; c != nil; c = c.nextByID {
			if !yield(c) {
				return
			}
		}
	}
}
