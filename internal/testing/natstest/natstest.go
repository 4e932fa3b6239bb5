//go:build unix

// Package natstest runs real NATS servers for one test, on loopback and in temporary folders, and injects failures.
// With -short, a test that starts a server is skipped.
package natstest

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/state"
)

// waitTimeout only determines how soon a broken test fails.
const waitTimeout = time.Minute

// Options configure the servers. The zero value gives JetStream, without authentication.
type Options struct {
	// User and Password are required of clients, and are part of every URL. If Config has users, they must match one.
	User, Password string
	// TLS enables TLS with a certificate for 127.0.0.1, signed by Servers.CAFile.
	TLS         bool
	NoJetStream bool
	// MaxStore is each node's max_file_store, such as "100MB". The default is 64GB, whatever the disk has.
	MaxStore string
	// Config is appended to each node's configuration, and JetStream to its jetstream block.
	Config, JetStream string
	// CredentialsFile is for the test's own clients, on servers with an Operator.
	CredentialsFile string
	// Data is the initial content of a single server's store_dir.
	Data fs.FS
}

// Servers is a cluster or a single server. It is stopped when its test ends.
type Servers struct {
	Nodes []*Node
	// CAFile is set with Options.TLS.
	CAFile string

	t       testing.TB
	options Options
	keyFile string
	// syncSetting is the configuration line for sync_interval, if the server's version has that setting.
	syncSetting string
}

// currentBinary returns the path of the nats-server version in go.mod, which the go command keeps in its build cache.
var currentBinary = sync.OnceValues(func() (string, error) {
	path, err := exec.Command("go", "tool", "-n", "nats-server").Output()
	return strings.TrimSpace(string(path)), err
})

// Cluster starts three nodes of the nats-server in go.mod, and waits until they can make streams.
func Cluster(t testing.TB, o Options) *Servers {
	t.Helper()
	return startCurrent(t, o, 3)
}

// Single starts one server of the version in go.mod.
func Single(t testing.TB, o Options) *Servers {
	t.Helper()
	return startCurrent(t, o, 1)
}

func startCurrent(t testing.TB, o Options, nodes int) *Servers {
	t.Helper()
	skipIfShort(t)
	binary, err := currentBinary()
	if err != nil {
		t.Fatalf("building nats-server with `go tool`: %v", err)
	}
	return start(t, o, binary, nodes, "sync_interval: always")
}

// Debian starts the installed nats-server, which in Debian 12 is the old 2.9.10. If there is none, the test is skipped,
// or fails if CI is set.
func Debian(t testing.TB, o Options) *Servers {
	t.Helper()
	skipIfShort(t)
	for _, name := range []string{"/usr/sbin/nats-server", "nats-server"} {
		if binary, err := exec.LookPath(name); err == nil {
			return start(t, o, binary, 1, "") // it has no sync_interval
		}
	}
	if os.Getenv("CI") != "" {
		t.Fatal("nats-server is not installed")
	}
	t.Skip("nats-server is not installed: apt-get install nats-server")
	return nil
}

func skipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("skipped with -short: it needs a nats-server process")
	}
}

func start(t testing.TB, o Options, binary string, nodes int, syncSetting string) *Servers {
	t.Helper()
	s := &Servers{t: t, options: o, syncSetting: syncSetting}
	if o.TLS {
		authority := NewAuthority(t, "nats.test")
		s.CAFile, s.keyFile = authority.CertFile, authority.KeyFile
	}
	addresses := freeAddresses(t, 2*nodes)
	for i := range nodes {
		s.Nodes = append(s.Nodes, &Node{
			Name: fmt.Sprint("n", i), Address: addresses[i], routeAddress: addresses[nodes+i],
			servers: s, binary: binary, dir: t.TempDir(),
		})
	}
	for _, n := range s.Nodes {
		if o.Data != nil {
			must(t, os.CopyFS(n.dir, o.Data))
		}
		n.configure()
		t.Cleanup(n.cleanUp)
		n.Restart()
	}
	if nodes > 1 && !o.NoJetStream {
		s.await("the cluster to form", checkFormed)
	}
	return s
}

// checkFormed creates a stream on all three nodes, which is the only proof that the cluster is ready.
func checkFormed(ctx context.Context, js jetstream.JetStream) error {
	if _, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "formed", Replicas: 3, MaxBytes: 1}); err != nil {
		return err
	}
	_ = js.DeleteStream(ctx, "formed") // it does no harm if it stays
	return nil
}

// URLs returns the URL of each node.
func (s *Servers) URLs() (urls []string) {
	for _, n := range s.Nodes {
		urls = append(urls, n.URL())
	}
	return urls
}

// URL returns all the URLs, in the form that --backend takes.
func (s *Servers) URL() string { return strings.Join(s.URLs(), ",") }

func (s *Servers) url(address string) string {
	if s.options.User != "" {
		address = s.options.User + ":" + s.options.Password + "@" + address
	}
	return "nats://" + address
}

// Backend returns the backend for a workspace on these servers.
func (s *Servers) Backend(workspace string) state.Backend {
	credentials := s.options.CredentialsFile
	return state.Backend{URLs: s.URLs(), Workspace: workspace, CAFile: s.CAFile, CredentialsFile: credentials}
}

// Kill kills every node.
func (s *Servers) Kill() {
	for _, n := range s.Nodes {
		n.Kill()
	}
}

// Restart starts every node that is not running.
func (s *Servers) Restart() {
	for _, n := range s.Nodes {
		n.Restart()
	}
}

// Reload replaces Options.Config on the running nodes, without disconnecting their clients.
func (s *Servers) Reload(config string) {
	s.t.Helper()
	s.options.Config = config
	for _, n := range s.Nodes {
		n.reload()
	}
}

// Leader waits for a running node to lead the stream that holds a workspace's records, and returns it.
func (s *Servers) Leader(workspace string) (leader *Node) {
	s.t.Helper()
	s.await("a leader of workspace "+workspace, func(ctx context.Context, js jetstream.JetStream) error {
		stream, err := js.Stream(ctx, "KV_simload_"+workspace+"_control")
		if err != nil {
			return err
		}
		cluster := stream.CachedInfo().Cluster
		isLeader := func(n *Node) bool { return len(s.Nodes) == 1 || cluster != nil && n.Name == cluster.Leader }
		i := slices.IndexFunc(s.Nodes, isLeader)
		if i < 0 || s.Nodes[i].process == nil {
			return fmt.Errorf("the stream's cluster is %+v", cluster)
		}
		leader = s.Nodes[i]
		return nil
	})
	return leader
}

// JetStream opens a client connection for the test itself.
func (s *Servers) JetStream() jetstream.JetStream {
	s.t.Helper()
	var options []nats.Option
	if s.CAFile != "" {
		options = append(options, nats.RootCAs(s.CAFile))
	}
	if s.options.CredentialsFile != "" {
		options = append(options, nats.UserCredentials(s.options.CredentialsFile))
	}
	conn, err := nats.Connect(s.URL(), options...)
	must(s.t, err)
	s.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(s.t, err)
	return js
}

func (s *Servers) await(what string, try func(context.Context, jetstream.JetStream) error) {
	s.t.Helper()
	js := s.JetStream()
	defer js.Conn().Close()
	eventually(s.t, what, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		return try(ctx, js)
	})
}

func eventually(t testing.TB, what string, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); ; time.Sleep(20 * time.Millisecond) {
		if err := try(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

// FreeAddress returns an unused loopback address.
func FreeAddress(t testing.TB) string {
	t.Helper()
	return freeAddresses(t, 1)[0]
}

func freeAddresses(t testing.TB, count int) (addresses []string) {
	t.Helper()
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer listener.Close() // only at the end, so that they all differ
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Relay is a TCP proxy in front of the servers. Cutting it partitions only its own clients from them.
type Relay struct {
	servers *Servers
	urls    []string
	// generation counts the calls to Restore. Connections from an earlier generation may have lost bytes, and are closed.
	generation                atomic.Int64
	dropRequests, dropReplies atomic.Bool
}

// Relay opens a port for each node. The nodes advertise no addresses, so its clients cannot bypass it.
func (s *Servers) Relay() *Relay {
	s.t.Helper()
	r := &Relay{servers: s}
	for _, n := range s.Nodes {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(s.t, err)
		s.t.Cleanup(func() { listener.Close() })
		r.urls = append(r.urls, s.url(listener.Addr().String()))
		go r.accept(listener, n.Address)
	}
	return r
}

// URL returns the relay's addresses, in the form that --backend takes.
func (r *Relay) URL() string { return strings.Join(r.urls, ",") }

// Backend returns the backend for a workspace, reached through the relay.
func (r *Relay) Backend(workspace string) state.Backend {
	b := r.servers.Backend(workspace)
	b.URLs = r.urls
	return b
}

// Cut silently drops the traffic in both directions, as a failed network does.
func (r *Relay) Cut() {
	r.dropRequests.Store(true)
	r.dropReplies.Store(true)
}

// DropReplies drops only what the servers send, so that writes succeed but are never acknowledged.
func (r *Relay) DropReplies() { r.dropReplies.Store(true) }

// Restore lets new connections through. Existing ones are closed as soon as they are used.
func (r *Relay) Restore() {
	r.generation.Add(1)
	r.dropRequests.Store(false)
	r.dropReplies.Store(false)
}

func (r *Relay) accept(listener net.Listener, address string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", address)
		if err != nil {
			client.Close()
			continue
		}
		generation := r.generation.Load()
		go r.forward(client, server, &r.dropRequests, generation)
		go r.forward(server, client, &r.dropReplies, generation)
	}
}

func (r *Relay) forward(from, to net.Conn, dropping *atomic.Bool, generation int64) {
	defer from.Close()
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		drop := dropping.Load()
		if err != nil || r.generation.Load() != generation {
			return
		}
		if drop {
			continue
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
