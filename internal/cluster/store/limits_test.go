//go:build unix

package store

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/cluster/store/streams"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/natstest"
)

type starter func(testing.TB, natstest.Options) *natstest.Servers

func onBothVersions(t *testing.T, test func(*testing.T, starter)) {
	t.Parallel()
	for name, start := range map[string]starter{"current": natstest.Single, "debian": natstest.Debian} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start)
		})
	}
}

// account returns the options for an account with the given jetstream limits, and more settings.
func account(limits string, more ...string) natstest.Options {
	config := fmt.Sprintf("accounts { A { jetstream { %s }, users: [{ user: ada, password: sesame }]\n%s } }",
		limits, strings.Join(more, "\n"))
	return natstest.Options{User: "ada", Password: "sesame", Config: config}
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want %q with %q", err, kind, text)
	}
}

func randomBytes(size int) []byte {
	data := make([]byte, size)
	rand.Read(data)
	return data
}

// wantWorking writes, reads and watches each kind of data.
func wantWorking(t *testing.T, s *Store) {
	t.Helper()
	ctx := t.Context()
	must(t, s.CheckPermissions(ctx))
	must(t, s.CheckCapacity(ctx))
	stored, updates, err := s.Watch(ctx)
	must(t, err)
	agentsRecords, agentsUpdates, err := s.WatchAs(ctx, "a")
	must(t, err)
	_, err = s.UpdateWorkspace(ctx, incrementSerial)
	must(t, err)
	await(t, stored, updates, func(state.Update) bool { return stored.Workspace.Serial == 1 })
	await(t, agentsRecords, agentsUpdates, func(state.Update) bool { return agentsRecords.Workspace.Serial == 1 })
	data := randomBytes(300 << 10)
	digest, err := s.PutBlob(ctx, data)
	must(t, err)
	if got, err := s.Blob(ctx, digest); err != nil || !bytes.Equal(got, data) {
		t.Errorf("read %d of a blob's %d bytes: %v", len(got), len(data), err)
	}
	must(t, s.PutSample(ctx, "one", sample("r", 1, 5)))
	wantTotals(t, s, "r", 1, 5)
}

func (s *Store) allStreams() []stream {
	return []stream{s.control, s.ledgers, s.objects, s.seconds.stream, s.minutes.stream, s.hours.stream}
}

func TestALoneServerWorksWhateverItsClusterName(t *testing.T) {
	onBothVersions(t, func(t *testing.T, start starter) {
		remote := func(address string) string {
			return fmt.Sprintf("leafnodes { remotes: [{ url: %q }] }", "nats://"+address)
		}
		for name, c := range map[string]struct {
			hub    *natstest.Options
			domain string
		}{
			"no hub":                  {},
			"no hub, and a domain":    {domain: "domain: edge"},
			"a hub without JetStream": {hub: &natstest.Options{NoJetStream: true}},
			"a hub with JetStream":    {hub: &natstest.Options{}},
			"a domain each":           {hub: &natstest.Options{JetStream: "domain: hub"}, domain: "domain: edge"},
		} {
			t.Run(name, func(t *testing.T) {
				address := natstest.FreeAddress(t)
				if c.hub != nil {
					c.hub.Config = fmt.Sprintf("leafnodes { listen: %q }", address)
					start(t, *c.hub)
				}
				leaf := start(t, natstest.Options{Config: remote(address), JetStream: c.domain})
				if c.hub != nil {
					leaf.Nodes[0].AwaitLog("Leafnode connection created", 1)
				}
				wantWorking(t, connect(t, leaf.Backend("w")))
			})
		}
		t.Run("only a name", func(t *testing.T) {
			wantWorking(t, connect(t, start(t, natstest.Options{Config: "cluster { name: alone }"}).Backend("w")))
		})
		t.Run("a leaf with room for one copy", func(t *testing.T) {
			options := account("max_file: 64MB")
			options.Config += "\n" + remote(natstest.FreeAddress(t))
			wantWorking(t, connect(t, start(t, options).Backend("w")))
		})
	})
}

func TestAWorkspaceFitsItsAccount(t *testing.T) {
	onBothVersions(t, func(t *testing.T, start starter) {
		const mib = 1 << 20
		smallBatches := natstest.Options{JetStream: "limits { max_request_batch: 2, max_ack_pending: 1 }"}
		for name, c := range map[string]struct {
			options natstest.Options
			// reserved is the streams' max_bytes together.
			reserved int64
		}{
			"no limits":              {natstest.Options{}, 2048 * mib},
			"much storage":           {account("max_file: 20GB"), 2048 * mib},
			"max_bytes required":     {account("max_bytes_required: true"), 3072 * mib},
			"required, and 3 GiB":    {account("max_file: 3GB, max_bytes_required: true"), 1536 * mib},
			"the least storage":      {account("max_file: 48MB"), 48 * mib},
			"small streams":          {account("disk_max_stream_bytes: 4MB"), 3 * 4 * mib},
			"small streams required": {account("disk_max_stream_bytes: 4MB, max_bytes_required: true"), 6 * 4 * mib},
			"few of everything":      {account("max_streams: 6, max_consumers: 1, max_ack_pending: 1, max_mem: 0"), 2048 * mib},
			"the least payload":      {account("", "limits { max_payload: 64KB }"), 2048 * mib},
			"small batches":          {smallBatches, 2048 * mib},
		} {
			t.Run(name, func(t *testing.T) {
				s := connect(t, start(t, c.options).Backend("w"))
				wantWorking(t, s)
				var reserved int64
				for _, st := range s.allStreams() {
					reserved += max(st.CachedInfo().Config.MaxBytes, 0)
				}
				if reserved != c.reserved {
					t.Errorf("reserved %s, want %s", streams.FormatBytes(reserved), streams.FormatBytes(c.reserved))
				}
			})
		}
	})
}

func TestALimitThatIsTooLowIsNamed(t *testing.T) {
	onBothVersions(t, func(t *testing.T, start starter) {
		for want, options := range map[string]natstest.Options{
			"max_streams is 5":                   account("max_streams: 5"),
			"(disk_storage in a JWT) is 10 MiB":  account("max_file: 10MB"),
			"disk_max_stream_bytes is 1.0 MiB":   account("disk_max_stream_bytes: 1MB"),
			"server, account or user is 8.0 KiB": account("", "limits { max_payload: 8KB }"),
		} {
			wantConnectError(t, start(t, options).Backend("w"), want)
		}
		for want, options := range map[string]natstest.Options{
			"raise its max_streams":  account("max_streams: 8"),
			"the account's max_file": account("max_file: 50MB"),
			"raise max_connections":  account("", "limits { max_connections: 1 }"),
		} {
			servers := start(t, options)
			connect(t, servers.Backend("first"))
			wantConnectError(t, servers.Backend("second"), want)
		}
	})
}

func tiers(names ...string) func(*jwt.OperatorLimits) {
	return func(limits *jwt.OperatorLimits) {
		limits.JetStreamLimits, limits.JetStreamTieredLimits = jwt.JetStreamLimits{}, jwt.JetStreamTieredLimits{}
		for _, name := range names {
			limits.JetStreamTieredLimits[name] = jwt.JetStreamLimits{
				DiskStorage: 96 << 20, Streams: 10, Consumer: 10, MaxBytesRequired: true,
			}
		}
	}
}

func TestTieredLimitsOnALoneServer(t *testing.T) {
	onBothVersions(t, func(t *testing.T, start starter) {
		wantWorking(t, connect(t, start(t, natstest.NewOperator(t, tiers("R1", "R3")).Options()).Backend("w")))
		wantConnectError(t, start(t, natstest.NewOperator(t, tiers("R3")).Options()).Backend("w"), "tier R1")
	})
}

func TestLimitsInACluster(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]natstest.Options{
		"untiered": account("max_file: 200MB, max_bytes_required: true"),
		"tiered":   natstest.NewOperator(t, tiers("R3")).Options(),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := connect(t, natstest.Cluster(t, options).Backend("w"))
			wantWorking(t, s)
			for _, st := range s.allStreams() {
				if st.replicas() != streams.ClusterReplicas {
					t.Errorf("%s has %d replicas", st.name(), st.replicas())
				}
			}
		})
	}
}

// limitStream sets a stream's max_bytes, as an operator may.
func limitStream(t *testing.T, st stream, bytes int64) {
	t.Helper()
	config := st.CachedInfo().Config
	config.MaxBytes = bytes
	_, err := st.store.js.UpdateStream(t.Context(), config)
	must(t, err)
}

func TestAFullStreamLosesNoRecord(t *testing.T) {
	onBothVersions(t, func(t *testing.T, start starter) {
		b, ctx := start(t, natstest.Options{}).Backend("w"), t.Context()
		limitStream(t, connect(t, b).control, 8<<10)
		s := connect(t, b)
		_, err := s.UpdateWorkspace(ctx, incrementSerial)
		must(t, err)
		// A message with no data is all overhead, for which NATS 2.9 would drop the oldest.
		stored := 0
		for ; stored < 1000 && err == nil; stored++ {
			err = s.PutApplyHeartbeat(ctx, fmt.Sprint(stored))
		}
		wantError(t, err, state.ErrFull, "nats stream edit KV_simload_w_control --max-bytes")
		wantError(t, s.CheckCapacity(ctx), state.ErrNearlyFull, "max_bytes is 8.0 KiB")
		info, err := s.control.fetchInfo(ctx)
		must(t, err)
		if info.State.FirstSeq != 1 || info.State.Msgs != uint64(stored) {
			t.Errorf("after %d writes the stream has %+v", stored, info.State)
		}
		limitStream(t, s.control, 1<<20)
		must(t, s.PutApplyHeartbeat(ctx, "later"))
	})
}

func TestAnUploadLeavesRoomForTotals(t *testing.T) {
	onBothVersions(t, func(t *testing.T, start starter) {
		s, ctx := connect(t, start(t, account("max_file: 48MB")).Backend("w")), t.Context()
		_, err := s.PutBlob(ctx, randomBytes(7<<20))
		wantError(t, err, state.ErrFull, "OBJ_simload_w_objects")
		must(t, s.CheckCapacity(ctx))
		_, err = s.PutBlob(ctx, randomBytes(5<<20))
		must(t, err)
	})
}

func TestAFullAccountLosesNoRecord(t *testing.T) {
	onBothVersions(t, func(t *testing.T, start starter) {
		s, ctx := connect(t, start(t, account("max_file: 64MB")).Backend("w")), t.Context()
		_, err := s.UpdateWorkspace(ctx, incrementSerial)
		must(t, err)
		_, err = s.js.CreateStream(ctx, jetstream.StreamConfig{Name: "others"})
		must(t, err)
		for size := 1 << 19; size > 0; {
			if _, err := s.js.Publish(ctx, "others", make([]byte, size)); err != nil {
				size /= 4
			}
		}
		wantError(t, s.CheckCapacity(ctx), state.ErrNearlyFull, "the account uses 64 MiB of its 64 MiB")
		_, err = s.UpdateWorkspace(ctx, func(w *state.Workspace) error {
			w.Owner = strings.Repeat("longer", 100)
			return nil
		})
		wantError(t, err, state.ErrFull, "raise the account's max_file")
		if w, _, err := getRecord[state.Workspace](ctx, s, workspaceKey); w == nil || w.Serial != 1 {
			t.Errorf("the record is %+v: %v", w, err)
		}
	})
}

func TestALargeRecordFitsTheSmallestMaxPayload(t *testing.T) {
	onBothVersions(t, func(t *testing.T, start starter) {
		s := connect(t, start(t, account("", "limits { max_payload: 64KB }")).Backend("w"))
		for size := 58 << 10; size < 66<<10; size += 1 << 10 {
			must(t, s.PutAgent(t.Context(), &state.Agent{ID: "a", Host: strings.Repeat("h", size)}))
		}
		_, err := s.control.publish(t.Context(), &nats.Msg{Subject: "x", Data: randomBytes(65 << 10)})
		if err == nil || !strings.Contains(err.Error(), "max_payload") {
			t.Errorf("got %v, want max_payload named", err)
		}
	})
}
