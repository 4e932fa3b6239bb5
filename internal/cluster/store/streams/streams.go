// Package streams defines the six JetStream streams of a workspace: their names, subjects and size limits.
package streams

import (
	"fmt"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/state"
)

const (
	// PerWorkspace is the number of streams in a workspace.
	PerWorkspace = 6
	// WorkspaceKey is the key of the workspace record in the control stream.
	WorkspaceKey = "workspace"

	// The max_bytes of the record streams (control, ledgers, objects). It is only set if the account's limits call for it.
	controlBytes = 256 << 20
	ledgersBytes = 256 << 20
	objectsBytes = 512 << 20
	// The max_bytes of the history streams, which hold metrics.
	secondsBytes = 1 << 30
	minutesBytes = 512 << 20
	hoursBytes   = 512 << 20
	// WorkspaceBytes is what a workspace reserves on each replica if every stream has its full max_bytes.
	WorkspaceBytes = controlBytes + ledgersBytes + objectsBytes + secondsBytes + minutesBytes + hoursBytes
)

// Definition describes one stream, before its replicas and size are fitted to the account.
type Definition struct {
	Config    jetstream.StreamConfig
	Prefix    string // begins all of the stream's subjects
	fullBytes int64  // the stream's part of WorkspaceBytes
}

// Layout describes the streams of one workspace.
type Layout struct {
	// Name is in the name of every stream, and begins the subjects of requests between processes.
	Name string
	// The record streams never drop a message to make space. They follow the conventions of NATS's
	// key-value and object buckets, so that its tools can read them.
	Control, Ledgers, Objects Definition
	// The history streams hold metrics at three resolutions. They are separate from
	// the records, so that a long run cannot use up the space that a halt needs.
	Seconds, Minutes, Hours Definition

	WorkspaceSubject, ObjectChunkPrefix, ObjectMetaPrefix string
}

// NewLayout returns the layout of the workspace with the given name.
func NewLayout(workspace string) Layout {
	name := "simload_" + workspace
	objects := "$O." + name + "_objects."
	l := Layout{
		Name: name, ObjectChunkPrefix: objects + "C.", ObjectMetaPrefix: objects + "M.",
		Control: keyValueStream(name+"_control", controlBytes),
		Ledgers: keyValueStream(name+"_ledgers", ledgersBytes),
		// Seconds has no MaxAge: on startup the server would drop samples that a
		// crashed agent had not yet added to the totals. The store's Compactor drops them instead.
		Seconds: historyStream(name, "history", 0, secondsBytes),
		Minutes: historyStream(name, "minutes", 24*time.Hour, minutesBytes),
		Hours:   historyStream(name, "hours", state.HistoryAge, hoursBytes),
	}
	l.Objects = Definition{Prefix: objects, fullBytes: objectsBytes, Config: jetstream.StreamConfig{
		Name: "OBJ_" + name + "_objects", Subjects: []string{l.ObjectChunkPrefix + ">", l.ObjectMetaPrefix + ">"},
		Discard: jetstream.DiscardNew, AllowRollup: true,
	}}
	l.WorkspaceSubject = l.Control.Prefix + WorkspaceKey
	return l
}

// All returns every stream.
func (l *Layout) All() []Definition {
	return []Definition{l.Control, l.Ledgers, l.Objects, l.Seconds, l.Minutes, l.Hours}
}

func keyValueStream(bucket string, fullBytes int64) Definition {
	prefix := "$KV." + bucket + "."
	return Definition{Prefix: prefix, fullBytes: fullBytes, Config: jetstream.StreamConfig{
		Name: "KV_" + bucket, Subjects: []string{prefix + ">"},
		MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, AllowRollup: true, DenyDelete: true,
	}}
}

func historyStream(workspace, name string, maxAge time.Duration, maxBytes int64) Definition {
	prefix := workspace + "." + name + "."
	return Definition{Prefix: prefix, fullBytes: maxBytes, Config: jetstream.StreamConfig{
		Name: workspace + "_" + name, Subjects: []string{prefix + ">"}, MaxAge: maxAge, MaxBytes: maxBytes,
	}}
}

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
	budget   int64 // the bytes that all streams together may reserve on each replica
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
func (s Sizing) Config(definition Definition) jetstream.StreamConfig {
	config := definition.Config
	config.Replicas = s.replicas
	if s.limits.MaxBytesRequired || s.budget < WorkspaceBytes {
		config.MaxBytes = definition.fullBytes * s.budget / WorkspaceBytes
	}
	if s.limits.StoreMaxStreamBytes > 0 {
		config.MaxBytes = min(config.MaxBytes, s.limits.StoreMaxStreamBytes)
	}
	return config
}

// AccountQuota is a NATS account's limits and usage for streams with a given number of replicas. A tiered account has
// separate limits for each such number.
type AccountQuota struct {
	limits         jetstream.AccountLimits
	used, reserved int64
	// copies is how many times a stream's bytes count: once in a tiered account, and otherwise once per replica.
	copies int64
}

// QuotaOf returns an account's quota. If the account is tiered and lacks the tier, found is false and the limit is 0.
func QuotaOf(account *jetstream.AccountInfo, replicas int) (q AccountQuota, found bool) {
	if len(account.Tiers) == 0 {
		return AccountQuota{account.Limits, int64(account.Store), int64(account.ReservedStore), int64(replicas)}, true
	}
	tier := account.Tiers[fmt.Sprint("R", replicas)]
	q = AccountQuota{tier.Limits, int64(tier.Store) / int64(replicas), int64(tier.ReservedStore), 1}
	return q, tier.Limits.MaxStore != 0
}

// IsLimited reports whether the account has a storage limit.
func (q AccountQuota) IsLimited() bool { return q.limits.MaxStore >= 0 }

func (q AccountQuota) checkMinimums() error {
	switch l := q.limits; {
	case l.MaxStreams > 0 && l.MaxStreams < PerWorkspace:
		return fmt.Errorf("the account's max_streams is %d, and a workspace takes %d streams: raise that limit",
			l.MaxStreams, PerWorkspace)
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

const (
	// SoftLimit is the fraction of max_bytes up to which load may run. The rest is for stopping it and for its result.
	SoftLimit = 3.0 / 4
	// HardLimit is the fraction at which writes are rejected. The server's own check comes too late: NATS 2.9
	// ignores a message's overhead, and then drops the oldest record to get back under max_bytes.
	HardLimit = 15.0 / 16
	// refreshAfter is the fraction that a process may write before it asks how much other processes have written.
	refreshAfter = 1.0 / 64
	// accountReserve is the free storage that load needs in an account, or 1/16 of a small account's limit.
	accountReserve = 64 << 20
	// accountMargin is the storage that a write must leave free in an account, for concurrent writes.
	accountMargin = 256 << 10
	// minSampleAge is how long samples must be kept, to outlast the saving of their totals and a change of leader.
	minSampleAge = 5 * time.Minute

	raiseAccountStorage = "raise the account's max_file (disk_storage in a JWT), or delete streams that it does not need"
)

// ErrAccountFull is the state.ErrFull of an account that has reached its storage limit.
var ErrAccountFull = fmt.Errorf("%w: the account has used up its storage; %s", state.ErrFull, raiseAccountStorage)

// Usage estimates the bytes in a record stream, so that a write can be rejected before the server drops a record.
type Usage struct {
	mu sync.Mutex
	// limit is max_bytes, and not positive if there is none. written counts this process's writes since measured.
	limit, measured, written int64
}

// Reset replaces the estimate by the server's measurement.
func (u *Usage) Reset(info *jetstream.StreamInfo) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.limit, u.measured, u.written = info.Config.MaxBytes, int64(info.State.Bytes), 0
}

// Add counts a write of size bytes.
func (u *Usage) Add(size int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.written += int64(size)
}

// Check reports whether size more bytes fit within a fraction of max_bytes, and whether the estimate is outdated.
func (u *Usage) Check(fraction float64, size int) (fits, stale bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.limit <= 0 {
		return true, false
	}
	limit := float64(u.limit)
	return float64(u.measured+u.written+int64(size)) <= fraction*limit, float64(u.written) > refreshAfter*limit
}

// CheckRecordStream fails with state.ErrNearlyFull if the stream is past SoftLimit, or is configured to drop records.
func CheckRecordStream(info *jetstream.StreamInfo) error {
	config := info.Config
	if config.MaxAge > 0 || config.Discard == jetstream.DiscardOld && (config.MaxBytes > 0 || config.MaxMsgs > 0) {
		return fmt.Errorf("%w: stream %s would drop records to make room; "+
			`give it the discard policy "new" and no max_age`, state.ErrNearlyFull, config.Name)
	}
	if isPastSoftLimit(info) {
		return fmt.Errorf("%w: %s", state.ErrNearlyFull, DescribeUsage(info))
	}
	return nil
}

// CheckSecondsStream fails with state.ErrNearlyFull if the stream is so small that it would drop recent samples.
func CheckSecondsStream(info *jetstream.StreamInfo, now time.Time) error {
	if IsSecondsReduced(info) && isPastSoftLimit(info) && now.Sub(info.State.FirstTime) < minSampleAge {
		return fmt.Errorf("%w: figures come faster than they can be kept, as %s", state.ErrNearlyFull, DescribeUsage(info))
	}
	return nil
}

// IsSecondsReduced reports whether the Seconds stream has less than its full max_bytes.
func IsSecondsReduced(info *jetstream.StreamInfo) bool { return info.Config.MaxBytes < secondsBytes }

func isPastSoftLimit(info *jetstream.StreamInfo) bool {
	return info.Config.MaxBytes > 0 && float64(info.State.Bytes) > SoftLimit*float64(info.Config.MaxBytes)
}

// CheckFreeStorage fails with state.ErrNearlyFull if the account has too little free storage for load to run.
func (q AccountQuota) CheckFreeStorage() error {
	limit := q.limits.MaxStore
	if q.IsLimited() && limit-q.used <= min(accountReserve, int64((1-HardLimit)*float64(limit))) {
		return fmt.Errorf("%w: the account uses %s of its %s; %s",
			state.ErrNearlyFull, FormatBytes(q.used), FormatBytes(limit), raiseAccountStorage)
	}
	return nil
}

// CheckWrite fails with ErrAccountFull if a write of size bytes might not fit in the account.
func (q AccountQuota) CheckWrite(size int) error {
	if q.IsLimited() && q.used+int64(size)*q.copies+accountMargin > q.limits.MaxStore {
		return ErrAccountFull
	}
	return nil
}

// DescribeUsage says how full a stream is, and how to raise its limit.
func DescribeUsage(info *jetstream.StreamInfo) string {
	return fmt.Sprintf("stream %s holds %s and its max_bytes is %s; %s", info.Config.Name,
		FormatBytes(int64(info.State.Bytes)), FormatBytes(info.Config.MaxBytes), MaxBytesAdvice(info.Config.Name))
}

// MaxBytesAdvice says how to raise a stream's max_bytes.
func MaxBytesAdvice(stream string) string {
	return fmt.Sprintf("raise that with `nats stream edit %s --max-bytes SIZE`", stream)
}
