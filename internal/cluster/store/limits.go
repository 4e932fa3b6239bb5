package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// clusterReplicas lets a cluster lose one node.
	clusterReplicas = 3
	streamCount     = 6

	// These are the max_bytes of the streams that have none unless the account calls for it.
	controlBytes = 256 << 20
	ledgersBytes = 256 << 20
	objectsBytes = 512 << 20
	// workspaceBytes is what a workspace with a max_bytes on every stream reserves, for each replica.
	workspaceBytes = controlBytes + ledgersBytes + objectsBytes + secondsBytes + minutesBytes + hoursBytes

	// These are the smallest limits that a workspace is made under.
	leastWorkspaceBytes = 48 << 20
	leastStreamBytes    = 4 << 20
	leastPayload        = 64 << 10
)

// sizing fits new streams to the servers and to the account's limits.
type sizing struct {
	replicas int
	limits   jetstream.AccountLimits
	// budget is the bytes that all streams together may reserve, for each replica.
	budget int64
}

// newSizing leaves half of a small account's free storage to other workspaces and programs.
func newSizing(account *jetstream.AccountInfo, replicas int) (sizing, error) {
	quota, found := quotaOf(account, replicas)
	if !found {
		return sizing{}, fmt.Errorf("the account has no JetStream limits for streams with %d replicas: give it a tier R%d with disk storage",
			replicas, replicas)
	}
	z := sizing{replicas: replicas, limits: quota.limits, budget: workspaceBytes}
	if quota.limits.MaxStore >= 0 {
		free := (quota.limits.MaxStore - max(quota.used, quota.reserved)) / quota.copies
		z.budget = min(max(free/2, leastWorkspaceBytes), workspaceBytes)
	}
	return z, z.checkLimits(quota.copies)
}

func (z sizing) checkLimits(copies int64) error {
	switch l := z.limits; {
	case l.MaxStreams > 0 && l.MaxStreams < streamCount:
		return fmt.Errorf("the account's max_streams is %d, and a workspace takes %d streams: raise that limit", l.MaxStreams, streamCount)
	case l.MaxStore >= 0 && l.MaxStore < leastWorkspaceBytes*copies:
		return fmt.Errorf("the account has too little storage: its max_file (disk_storage in a JWT) is %s; raise that to %s or more",
			byteSize(l.MaxStore), byteSize(leastWorkspaceBytes*copies))
	case l.StoreMaxStreamBytes > 0 && l.StoreMaxStreamBytes < leastStreamBytes:
		return fmt.Errorf("the account's disk_max_stream_bytes is %s: raise that to %s or more",
			byteSize(l.StoreMaxStreamBytes), byteSize(leastStreamBytes))
	}
	return nil
}

// fit sets a new stream's replicas and max_bytes. fullBytes is its part of workspaceBytes.
func (z sizing) fit(config jetstream.StreamConfig, fullBytes int64) jetstream.StreamConfig {
	config.Replicas = z.replicas
	if z.limits.MaxBytesRequired || z.budget < workspaceBytes {
		config.MaxBytes = fullBytes * z.budget / workspaceBytes
	}
	if z.limits.StoreMaxStreamBytes > 0 {
		config.MaxBytes = min(config.MaxBytes, z.limits.StoreMaxStreamBytes)
	}
	return config
}

// quota is an account's limits for streams with some number of replicas, and the bytes that count against its MaxStore.
type quota struct {
	limits         jetstream.AccountLimits
	used, reserved int64
	// copies is how often a stream's bytes count: once in a tier, and otherwise once for each replica.
	copies int64
}

func quotaOf(account *jetstream.AccountInfo, replicas int) (q quota, found bool) {
	if len(account.Tiers) == 0 {
		return quota{account.Limits, int64(account.Store), int64(account.ReservedStore), int64(replicas)}, true
	}
	tier := account.Tiers[fmt.Sprint("R", replicas)]
	return quota{tier.Limits, int64(tier.Store) / int64(replicas), int64(tier.ReservedStore), 1}, tier.Limits.MaxStore != 0
}

// sizeStreams asks the servers how to make the streams that a workspace lacks.
func (s *Store) sizeStreams(ctx context.Context, account *jetstream.AccountInfo, controlName string) (sizing, error) {
	if !s.shared {
		return sizing{replicas: 1, budget: workspaceBytes}, nil
	}
	if s.control.Stream != nil {
		return newSizing(account, s.control.replicas())
	}
	clustered, err := s.isClustered(ctx, controlName)
	if err != nil {
		return sizing{}, err
	}
	if !clustered {
		return newSizing(account, 1)
	}
	return newSizing(account, replicasInCluster(account))
}

// replicasInCluster is 1 only for an account whose tiers allow nothing else.
func replicasInCluster(account *jetstream.AccountInfo) int {
	_, hasThree := quotaOf(account, clusterReplicas)
	_, hasOne := quotaOf(account, 1)
	if hasOne && !hasThree {
		return 1
	}
	return clusterReplicas
}

// isClustered reports whether JetStream can replicate. A cluster name does not tell, since every leaf node has one.
// So it asks for a replicated consumer of a stream that is not there yet: a lone server objects to the replicas first.
func (s *Store) isClustered(ctx context.Context, stream string) (bool, error) {
	_, err := ask(ctx, s, func(ctx context.Context) (jetstream.Consumer, error) {
		return s.js.CreateOrUpdateConsumer(ctx, stream, jetstream.ConsumerConfig{
			FilterSubject: s.control.prefix + probeToken, Replicas: clusterReplicas, InactiveThreshold: consumerIdleTimeout,
		})
	})
	if _, answered := errors.AsType[*jetstream.APIError](err); err != nil && !answered {
		return false, err
	}
	return errorCode(err) != codeNoReplicas, nil
}

func (st stream) replicas() int { return max(st.CachedInfo().Config.Replicas, 1) }

// checkPayload refuses a server on which the record of a large run would not fit.
func (s *Store) checkPayload() error {
	if limit := s.conn.MaxPayload(); limit < leastPayload {
		return fmt.Errorf("the max_payload of the server, account or user is %s: raise that to %s or more",
			byteSize(limit), byteSize(leastPayload))
	}
	return nil
}

func byteSize(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }
