package streams

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// ClusterReplicas lets a cluster lose one node.
	ClusterReplicas = 3

	// No workspace is created in an account with lower limits than these.
	minWorkspaceBytes = 48 << 20
	minStreamBytes    = 4 << 20
)

// Sizing fits new streams to the number of servers and to the account's limits.
type Sizing struct {
	replicas int
	limits   jetstream.AccountLimits
	// budget is the bytes that all streams together may reserve on each replica.
	budget int64
}

// Unlimited is the sizing for a single server without account limits.
var Unlimited = Sizing{replicas: 1, budget: WorkspaceBytes}

// NewSizing returns the sizing for an account. It leaves half of a small account's free storage to other users.
func NewSizing(account *jetstream.AccountInfo, replicas int) (Sizing, error) {
	q, found := QuotaOf(account, replicas)
	if !found {
		return Sizing{}, fmt.Errorf("the account has no JetStream limits for streams with %d replicas: "+
			"give it a tier R%d with disk storage", replicas, replicas)
	}
	s := Sizing{replicas: replicas, limits: q.limits, budget: WorkspaceBytes}
	if q.IsLimited() {
		free := (q.limits.MaxStore - max(q.used, q.reserved)) / q.copies
		s.budget = min(max(free/2, minWorkspaceBytes), WorkspaceBytes)
	}
	return s, q.checkMinimums()
}

// Config returns the configuration of a new stream, with its replicas and max_bytes.
func (s Sizing) Config(spec Spec) jetstream.StreamConfig {
	config := spec.Config
	config.Replicas = s.replicas
	if s.limits.MaxBytesRequired || s.budget < WorkspaceBytes {
		config.MaxBytes = spec.fullBytes * s.budget / WorkspaceBytes
	}
	if s.limits.StoreMaxStreamBytes > 0 {
		config.MaxBytes = min(config.MaxBytes, s.limits.StoreMaxStreamBytes)
	}
	return config
}

// Quota is an account's limits and usage for streams with a given number of replicas.
type Quota struct {
	limits         jetstream.AccountLimits
	used, reserved int64
	// copies is how many times a stream's bytes count: once in a tiered account, and otherwise once per replica.
	copies int64
}

// QuotaOf returns an account's quota. If the account is tiered and lacks the tier, found is false and the limit is 0.
func QuotaOf(account *jetstream.AccountInfo, replicas int) (q Quota, found bool) {
	if len(account.Tiers) == 0 {
		return Quota{account.Limits, int64(account.Store), int64(account.ReservedStore), int64(replicas)}, true
	}
	tier := account.Tiers[fmt.Sprint("R", replicas)]
	q = Quota{tier.Limits, int64(tier.Store) / int64(replicas), int64(tier.ReservedStore), 1}
	return q, tier.Limits.MaxStore != 0
}

// IsLimited reports whether the account has a storage limit.
func (q Quota) IsLimited() bool { return q.limits.MaxStore >= 0 }

func (q Quota) checkMinimums() error {
	switch l := q.limits; {
	case l.MaxStreams > 0 && l.MaxStreams < Count:
		return fmt.Errorf("the account's max_streams is %d, and a workspace takes %d streams: raise that limit",
			l.MaxStreams, Count)
	case q.IsLimited() && l.MaxStore < minWorkspaceBytes*q.copies:
		return fmt.Errorf("the account has too little storage: its max_file (disk_storage in a JWT) is %s; "+
			"raise that to %s or more", FormatBytes(l.MaxStore), FormatBytes(minWorkspaceBytes*q.copies))
	case l.StoreMaxStreamBytes > 0 && l.StoreMaxStreamBytes < minStreamBytes:
		return fmt.Errorf("the account's disk_max_stream_bytes is %s: raise that to %s or more",
			FormatBytes(l.StoreMaxStreamBytes), FormatBytes(minStreamBytes))
	}
	return nil
}

// ReplicasInCluster returns ClusterReplicas, or 1 for an account whose tiers allow nothing else.
func ReplicasInCluster(account *jetstream.AccountInfo) int {
	_, hasThree := QuotaOf(account, ClusterReplicas)
	_, hasOne := QuotaOf(account, 1)
	if hasOne && !hasThree {
		return 1
	}
	return ClusterReplicas
}

// FormatBytes returns a size such as "48 MiB".
func FormatBytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }
