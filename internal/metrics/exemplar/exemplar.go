// Package exemplar keeps a bounded choice of single attempts: the slowest, and some of each kind of error. The manual
// calls them samples.
package exemplar

import "time"

// Exemplar is one attempt. Known secrets are masked.
type Exemplar struct {
	Action string `cbor:"1,keyasint"`
	// Population is a population's name, or a name such as "client.admin", "pool.riders" or "guardrail.health".
	Population string `cbor:"2,keyasint,omitempty"`
	Route      string `cbor:"3,keyasint,omitempty"`
	// Apart is set for an attempt that is in no total and on no chart.
	Apart   bool  `cbor:"4,keyasint,omitempty"`
	Client  int64 `cbor:"5,keyasint,omitempty"`
	Session int64 `cbor:"6,keyasint,omitempty"`
	// SentAt is in nanoseconds of Unix time. Ended is when the attempt was counted, on the run's clock.
	SentAt int64         `cbor:"7,keyasint,omitempty"`
	Ended  time.Duration `cbor:"8,keyasint,omitempty"`
	// Latency and Service are 0 for an attempt that was not sent, and for a stream that was held open.
	Latency time.Duration `cbor:"9,keyasint,omitempty"`
	Service time.Duration `cbor:"10,keyasint,omitempty"`
	// Error is the kind of error. It is empty for a success.
	Error   string `cbor:"11,keyasint,omitempty"`
	Message string `cbor:"12,keyasint,omitempty"`
	// Interrupted is set for an attempt that was cut short, and so neither succeeded nor failed.
	Interrupted bool `cbor:"21,keyasint,omitempty"`

	Method string `cbor:"13,keyasint,omitempty"`
	// URL has no query.
	URL       string `cbor:"14,keyasint,omitempty"`
	Status    *int   `cbor:"15,keyasint,omitempty"`
	RequestID string `cbor:"16,keyasint,omitempty"`
	Private   `cbor:"17,keyasint,omitzero"`
	// MustSeal asks the store to encrypt the URL and Private.
	MustSeal bool `cbor:"-"`

	// TraceID and SpanID are zero without tracing. Sampled is set if simload recorded the trace.
	TraceID [16]byte `cbor:"18,keyasint,omitzero"`
	SpanID  [8]byte  `cbor:"19,keyasint,omitzero"`
	Sampled bool     `cbor:"20,keyasint,omitempty"`
}

// Private is what may hold people's data. Only `simload samples` and the live dashboard show it.
type Private struct {
	// Query is what follows the "?" of the URL.
	Query string `cbor:"1,keyasint,omitempty"`
	// Reply is the start of a failed attempt's reply.
	Reply string `cbor:"2,keyasint,omitempty"`
	// Sealed has both and the URL, encrypted, in place of those fields.
	Sealed []byte `cbor:"3,keyasint,omitempty"`
}

// IsZero reports whether there is nothing.
func (p Private) IsZero() bool { return p.Query == "" && p.Reply == "" && len(p.Sealed) == 0 }
