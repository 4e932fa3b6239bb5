//go:build unix

// Package natstest runs real NATS servers for one test, on loopback and in
// temporary folders, and breaks them on request.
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
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/state"
)

// patience only decides how soon a broken test fails.
const patience = time.Minute

// Options are how servers differ from an open one with JetStream.
type Options struct {
	// User and Password are required of clients, and are part of every URL. If Config has users, they are one of those.
	User, Password string
	// TLS serves clients with a certificate for 127.0.0.1, which Servers.CAFile vouches for.
	TLS         bool
	NoJetStream bool
	// MaxStore is each node's max_file_store, such as "100MB". The default is 64GB, whatever the disk has.
	MaxStore string
	// Config is more of each node's configuration, and JetStream more of its jetstream block.
	Config, JetStream string
	// CredentialsFile is for the test's own clients, on servers with an Operator.
	CredentialsFile string
	// Data is what a lone server finds in its store_dir.
	Data fs.FS
}

// Servers is a cluster or a lone server. It ends with its test.
type Servers struct {
	Nodes []*Node
	// CAFile is set with Options.TLS.
	CAFile string

	t       testing.TB
	options Options
	keyFile string
	// sync is the line that sets sync_interval, if the server has that setting.
	sync string
}

// current is the nats-server of go.mod, which the go command keeps in its build cache.
var current = sync.OnceValues(func() (string, error) {
	path, err := exec.Command("go", "tool", "-n", "nats-server").Output()
	return strings.TrimSpace(string(path)), err
})

// Cluster starts three nodes of the nats-server in go.mod, and waits until they can make streams.
func Cluster(t testing.TB, o Options) *Servers {
	t.Helper()
	return startCurrent(t, o, 3)
}

// Lone starts one server of the version in go.mod.
func Lone(t testing.TB, o Options) *Servers {
	t.Helper()
	return startCurrent(t, o, 1)
}

func startCurrent(t testing.TB, o Options, nodes int) *Servers {
	t.Helper()
	binary, err := current()
	if err != nil {
		t.Fatalf("building nats-server with `go tool`: %v", err)
	}
	return start(t, o, binary, nodes, "sync_interval: always")
}

// Debian starts one server of the installed nats-server, which in Debian 12 is
// 2.9.10. Without it the test is skipped, or fails if CI is set.
func Debian(t testing.TB, o Options) *Servers {
	t.Helper()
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

func start(t testing.TB, o Options, binary string, nodes int, sync string) *Servers {
	t.Helper()
	s := &Servers{t: t, options: o, sync: sync}
	if o.TLS {
		own := NewAuthority(t, "nats.test")
		s.CAFile, s.keyFile = own.CertFile, own.KeyFile
	}
	addresses := freeAddresses(t, 2*nodes)
	for i := range nodes {
		s.Nodes = append(s.Nodes, &Node{
			Name: fmt.Sprint("n", i), Address: addresses[i], route: addresses[nodes+i],
			servers: s, binary: binary, dir: t.TempDir(),
		})
	}
	for _, n := range s.Nodes {
		if o.Data != nil {
			must(t, os.CopyFS(n.dir, o.Data))
		}
		n.configure()
		t.Cleanup(n.end)
		n.Restart()
	}
	if nodes > 1 && !o.NoJetStream {
		s.await("the cluster to form", formed)
	}
	return s
}

// formed makes a stream on all three nodes, which nothing short of it proves possible.
func formed(ctx context.Context, js jetstream.JetStream) error {
	if _, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "formed", Replicas: 3, MaxBytes: 1}); err != nil {
		return err
	}
	_ = js.DeleteStream(ctx, "formed") // it is in nobody's way
	return nil
}

// URLs has one for each node.
func (s *Servers) URLs() (urls []string) {
	for _, n := range s.Nodes {
		urls = append(urls, n.URL())
	}
	return urls
}

// URL is all of URLs, as --backend takes them.
func (s *Servers) URL() string { return strings.Join(s.URLs(), ",") }

func (s *Servers) url(address string) string {
	if s.options.User != "" {
		address = s.options.User + ":" + s.options.Password + "@" + address
	}
	return "nats://" + address
}

// Backend reaches a workspace on these servers.
func (s *Servers) Backend(workspace string) state.Backend {
	return state.Backend{URLs: s.URLs(), Workspace: workspace, CAFile: s.CAFile, CredentialsFile: s.options.CredentialsFile}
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

// Reload replaces Options.Config on the running nodes, which keep their clients.
func (s *Servers) Reload(config string) {
	s.t.Helper()
	s.options.Config = config
	for _, n := range s.Nodes {
		n.reload()
	}
}

// Leader waits for a running node to lead a workspace's control records, and returns it.
func (s *Servers) Leader(workspace string) (leader *Node) {
	s.t.Helper()
	s.await("a leader of workspace "+workspace, func(ctx context.Context, js jetstream.JetStream) error {
		stream, err := js.Stream(ctx, "KV_simload_"+workspace+"_control")
		if err != nil {
			return err
		}
		cluster := stream.CachedInfo().Cluster
		i := slices.IndexFunc(s.Nodes, func(n *Node) bool { return len(s.Nodes) == 1 || cluster != nil && n.Name == cluster.Leader })
		if i < 0 || s.Nodes[i].process == nil {
			return fmt.Errorf("the stream's cluster is %+v", cluster)
		}
		leader = s.Nodes[i]
		return nil
	})
	return leader
}

// JetStream connects a client of the test's own.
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
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		if err := try(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

// FreeAddress is a loopback address for another listener of a server.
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
