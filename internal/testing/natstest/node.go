//go:build unix

package natstest

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Node is one server process. Its methods must be called from the test's goroutine.
type Node struct {
	Name string
	// Address is the host and port for clients.
	Address string

	servers                   *Servers
	binary, dir, routeAddress string
	process                   *exec.Cmd
}

// URL returns the node's URL, with the credentials.
func (n *Node) URL() string { return n.servers.url(n.Address) }

func (n *Node) path(name string) string { return filepath.Join(n.dir, name) }

func (n *Node) configure() {
	s, o := n.servers, n.servers.options
	lines := []string{fmt.Sprintf("server_name: %s\nlisten: %q", n.Name, n.Address), o.Config}
	if !o.NoJetStream {
		lines = append(lines, fmt.Sprintf("jetstream {\nstore_dir: %q\nmax_file_store: %s\n%s\n%s\n}",
			n.dir, cmp.Or(o.MaxStore, "64GB"), s.syncSetting, o.JetStream))
	}
	if o.User != "" && !strings.Contains(o.Config, "users") {
		lines = append(lines, fmt.Sprintf("authorization { user: %q, password: %q }", o.User, o.Password))
	}
	if o.TLS {
		lines = append(lines, fmt.Sprintf("tls { cert_file: %q, key_file: %q }", s.CAFile, s.keyFile))
	}
	if len(s.Nodes) > 1 {
		var routes []string
		for _, peer := range s.Nodes {
			routes = append(routes, fmt.Sprintf("%q", "nats://"+peer.routeAddress))
		}
		// With advertising, a client would learn the nodes' own addresses and bypass a Relay.
		lines = append(lines, fmt.Sprintf("cluster { name: test, listen: %q, no_advertise: true, routes: [%s] }",
			n.routeAddress, strings.Join(routes, ", ")))
	}
	must(s.t, os.WriteFile(n.path("nats.conf"), []byte(strings.Join(lines, "\n")+"\n"), 0o600))
}

// Restart starts a node that is not running, with its previous data and ports, and waits until it accepts clients.
func (n *Node) Restart() {
	t := n.servers.t
	t.Helper()
	if n.process != nil {
		return
	}
	log, err := os.Create(n.path("log"))
	must(t, err)
	defer log.Close()
	process := exec.Command(n.binary, "--config", n.path("nats.conf"))
	process.Stderr, process.SysProcAttr = log, dieWithTest
	must(t, process.Start())
	n.process = process
	n.AwaitLog("Listening for client connections", 1)
}

func (n *Node) reload() {
	t := n.servers.t
	t.Helper()
	const reloaded = "Reloaded server configuration"
	before := strings.Count(n.Log(), reloaded)
	n.configure()
	must(t, n.process.Process.Signal(syscall.SIGHUP))
	n.AwaitLog(reloaded, before+1)
}

// AwaitLog waits until the node has logged a text that many times.
func (n *Node) AwaitLog(text string, times int) {
	n.servers.t.Helper()
	eventually(n.servers.t, "node "+n.Name+" to log "+text, func() error {
		if count := strings.Count(n.Log(), text); count < times {
			return fmt.Errorf("it has logged that %d of %d times", count, times)
		}
		return nil
	})
}

// Backup returns a folder with a copy of the node's data as it is now.
func (n *Node) Backup() (dir string) {
	t := n.servers.t
	t.Helper()
	dir = t.TempDir()
	n.Kill()
	must(t, os.CopyFS(dir, os.DirFS(n.path("jetstream"))))
	n.Restart()
	return dir
}

// RestartWith restarts the node with its data replaced by that in dir, which is a backup or an empty folder.
func (n *Node) RestartWith(dir string) {
	t := n.servers.t
	t.Helper()
	n.Kill()
	must(t, os.RemoveAll(n.path("jetstream")))
	must(t, os.CopyFS(n.path("jetstream"), os.DirFS(dir)))
	n.Restart()
}

// Kill ends the node as kill -9 does, and keeps its data.
func (n *Node) Kill() {
	if n.process != nil {
		_ = n.process.Process.Kill() // it may have ended by itself
		_ = n.process.Wait()
		n.process = nil
	}
}

// PID returns the process id of a running node.
func (n *Node) PID() int { return n.process.Process.Pid }

// Log returns what the node has logged since it last started.
func (n *Node) Log() string {
	text, _ := os.ReadFile(n.path("log")) // an unreadable log is an empty one
	return string(text)
}

func (n *Node) cleanUp() {
	n.Kill()
	if log := n.Log(); n.servers.t.Failed() {
		n.servers.t.Logf("the end of node %s's log:\n%s", n.Name, log[max(0, len(log)-600):])
	}
}
