package sampler

import (
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/load/sanitize"
	"github.com/simload/simload/internal/metrics/exemplar"
	"github.com/simload/simload/internal/metrics/resolution"
	"github.com/simload/simload/internal/plugin/call"
)

// These bound the texts of an exemplar.
const (
	maxReplyBytes   = 512
	maxMessageBytes = 500
	maxKindBytes    = 200
)

// Candidate is an attempt that may be kept. Masking is slow, so it waits until the attempt has been chosen.
type Candidate struct {
	// Exemplar has nothing of Details yet, and its Message is not masked.
	exemplar.Exemplar
	Details call.Details
	// Secrets are all that the attempt could know.
	Secrets []string
	// Call orders the attempts that ended at the same time.
	Call uint64

	taken bool
}

// Exemplars chooses from the candidates of all workers, and masks those that it keeps. at is on the run's clock.
func Exemplars(candidates []Candidate, at time.Duration) (exemplars []exemplar.Exemplar) {
	if len(candidates) == 0 {
		return nil
	}
	exemplarOf := func(c *Candidate) *exemplar.Exemplar { return &c.Exemplar }
	for _, c := range exemplar.Choose(candidates, resolution.For(at), exemplarOf) {
		exemplars = append(exemplars, c.masked())
	}
	return exemplars
}

func (c *Candidate) masked() exemplar.Exemplar {
	x, exchange := c.Exemplar, c.Details.Exchange()
	if x.Error == "" {
		exchange.Reply = ""
	}
	// A credential that one part names is masked in the others too.
	named := redact.CredentialValues(strings.Join([]string{exchange.URL, exchange.Reply, x.Message}, "\n"))
	masker := redact.NewMasker(slices.Concat(c.Secrets, redact.DropShort(named)))
	exchange, x.Query = sanitize.Exchange(exchange, masker)
	x.Method, x.URL, x.RequestID = exchange.Method, exchange.URL, exchange.RequestID
	if exchange.HasStatus {
		x.Status = &exchange.Status
	}
	x.Error, x.Message = cut(x.Error, maxKindBytes), cut(masker.Mask(x.Message), maxMessageBytes)
	x.Reply = cut(exchange.Reply, maxReplyBytes)
	return x
}

// cut returns a copy of the start of a text, as valid UTF-8.
func cut(text string, limit int) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), limit)], ""))
}
