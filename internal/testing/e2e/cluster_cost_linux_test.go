package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/simload/simload/internal/testing/natstest"
)

var storeCost = flag.Duration("store-cost", 0, "measure for this long what each number of agents costs the store")

// usage is what the servers have counted. Messages and bytes are those of clients, without replication.
type usage struct {
	writes, messagesIn, messagesOut, bytesIn, bytesOut float64
	// cpuMillis is the CPU time of all nodes together.
	cpuMillis float64
}

// This gives the figures in docs/cluster.md. Seven agents must cost no more than seven times one.
func TestStoreCostGrowsNoFasterThanTheAgents(t *testing.T) {
	if *storeCost == 0 {
		t.Skip("a measurement: run it with -store-cost 20s")
	}
	servers := natstest.Cluster(t, natstest.Options{})
	f := newFleet(t, noRaceBinary, servers.URL())
	f.simulate("visit", "arrivals = 700")
	messages := map[int]float64{}
	for _, agents := range []int{1, 3, 7, 15, 31} {
		f.growTo(agents)
		f.apply(exitOK)
		f.awaitAllSending()
		f.awaitEvenShares()
		from := usageOf(t, servers)
		pause(*storeCost)
		to, s := usageOf(t, servers), storeCost.Seconds()
		t.Logf("%d agents, each second: %.1f writes; %.1f messages in, %.1f out; %.0f bytes in, %.0f out; %.1f ms of CPU",
			agents,
			(to.writes-from.writes)/s, (to.messagesIn-from.messagesIn)/s, (to.messagesOut-from.messagesOut)/s,
			(to.bytesIn-from.bytesIn)/s, (to.bytesOut-from.bytesOut)/s, (to.cpuMillis-from.cpuMillis)/s)
		messages[agents] = to.messagesIn + to.messagesOut - from.messagesIn - from.messagesOut
	}
	if ratio := messages[7] / messages[1]; ratio > 7 {
		t.Errorf("seven agents cost %.1f times the messages of one", ratio)
	}
}

// awaitEvenShares waits until no shard is moving, and every agent has about the same share.
func (f *fleet) awaitEvenShares() {
	f.t.Helper()
	await(f.t, "the shards to be spread evenly", func() bool {
		total, smallest := 0.0, 1.0
		for _, a := range f.status().Agents {
			total += a.Share
			smallest = min(smallest, a.Share)
		}
		return total == 1 && smallest*float64(len(f.members)) > 0.9
	})
}

func usageOf(t *testing.T, servers *natstest.Servers) (u usage) {
	t.Helper()
	js := servers.JetStream()
	conn := js.Conn()
	defer conn.Close()
	streams := js.ListStreams(t.Context())
	for stream := range streams.Info() {
		u.writes += float64(stream.State.LastSeq)
	}
	must(t, streams.Err())

	replies, err := conn.SubscribeSync(conn.NewInbox())
	must(t, err)
	must(t, conn.PublishRequest("$SYS.REQ.ACCOUNT.PING.CONNZ", replies.Subject, nil))
	for _, node := range servers.Nodes {
		reply, err := replies.NextMsg(waitLimit)
		must(t, err)
		u.addConnections(t, reply.Data)
		u.cpuMillis += cpuMillisOf(t, node.PID())
	}
	return u
}

func (u *usage) addConnections(t *testing.T, connz []byte) {
	t.Helper()
	var reply struct {
		Data struct {
			Connections []struct {
				MessagesIn  float64 `json:"in_msgs"`
				MessagesOut float64 `json:"out_msgs"`
				BytesIn     float64 `json:"in_bytes"`
				BytesOut    float64 `json:"out_bytes"`
			}
		}
	}
	must(t, json.Unmarshal(connz, &reply))
	for _, c := range reply.Data.Connections {
		u.messagesIn, u.messagesOut = u.messagesIn+c.MessagesIn, u.messagesOut+c.MessagesOut
		u.bytesIn, u.bytesOut = u.bytesIn+c.BytesIn, u.bytesOut+c.BytesOut
	}
}

func cpuMillisOf(t *testing.T, pid int) float64 {
	t.Helper()
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	must(t, err)
	// After the name, the twelfth and thirteenth fields are user and system time, in ticks of 10 ms.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var user, system float64
	_, err = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	must(t, err)
	return (user + system) * 10
}
