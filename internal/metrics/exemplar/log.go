package exemplar

import (
	"math"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/simload/simload/internal/metrics/resolution"
)

const (
	// MaxBytes is the size past which a Log widens its stretches, however short the run.
	MaxBytes = 4 << 20
	// fixedBytes is about what an exemplar takes beside its texts.
	fixedBytes = 80
	// minThinLength is the shortest list that Add thins.
	minThinLength = 1024
)

// Log holds the exemplars of a whole run, in bounded space. The zero Log is empty and ready to use.
type Log struct {
	// Sequence is the store's sequence number of the last entry that was added.
	Sequence uint64 `cbor:"1,keyasint,omitempty"`
	// Width is that of the stretches, as of the last Thin. It never shrinks.
	Width     time.Duration `cbor:"2,keyasint,omitempty"`
	Exemplars []Exemplar    `cbor:"3,keyasint,omitempty"`

	thinnedLength int
}

// Add adds the exemplars of one of the store's entries, unless the log already has them.
func (l *Log) Add(sequence uint64, exemplars []Exemplar) {
	if sequence <= l.Sequence {
		return
	}
	l.Sequence, l.Exemplars = sequence, append(l.Exemplars, exemplars...)
	if len(l.Exemplars) > 2*max(l.thinnedLength, minThinLength) {
		l.Thin()
	}
}

// Thin drops what is not to be kept, and puts the rest in the order of time.
func (l *Log) Thin() {
	oldest, newest := l.bounds()
	length := newest - oldest
	l.Width = max(l.Width, resolution.For(length))
	for {
		l.Exemplars = Choose(l.Exemplars, l.Width, func(x *Exemplar) *Exemplar { return x })
		if l.Width > length || l.size() <= MaxBytes {
			break
		}
		l.Width = resolution.Next(l.Width)
	}
	l.thinnedLength = len(l.Exemplars)
}

// KeepLast drops the exemplars that ended more than a period before the newest.
func (l *Log) KeepLast(period time.Duration) {
	_, newest := l.bounds()
	l.Exemplars = slices.DeleteFunc(l.Exemplars, func(x Exemplar) bool { return x.Ended < newest-period })
}

// bounds returns when the oldest and the newest exemplar ended.
func (l *Log) bounds() (oldest, newest time.Duration) {
	for i := range l.Exemplars {
		ended := l.Exemplars[i].Ended
		if i == 0 {
			oldest = ended
		}
		oldest, newest = min(oldest, ended), max(newest, ended)
	}
	return oldest, newest
}

func (l *Log) size() (bytes int) {
	for i := range l.Exemplars {
		x := &l.Exemplars[i]
		bytes += fixedBytes + len(x.Action) + len(x.Population) + len(x.Error) + len(x.Message) + len(x.URL) +
			len(x.RequestID) + len(x.Query) + len(x.Reply) + len(x.Sealed)
	}
	return bytes
}

// storedLog has no methods, so that the CBOR library does not call MarshalBinary recursively.
type storedLog Log

// The options are constant and valid, so this cannot fail. Any log that can be written must be readable.
var decoding, _ = cbor.DecOptions{MaxArrayElements: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid}.DecMode()

// MarshalBinary returns the stored form.
func (l *Log) MarshalBinary() ([]byte, error) { return cbor.Marshal((*storedLog)(l)) }

// UnmarshalBinary reads the stored form.
func (l *Log) UnmarshalBinary(data []byte) error { return decoding.Unmarshal(data, (*storedLog)(l)) }
