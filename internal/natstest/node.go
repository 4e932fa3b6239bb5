//go:build unix

package natstest

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Node is one server process. Its methods are for the test's own goroutine.
type Node struct {
	Name string
	// Address is the host and port for clients.
	Address string

	servers            *Servers
	binary, dir, route string
	process            *exec.Cmd
}

// URL reaches this node, with the credentials.
func (n *Node) URL() string { return n.servers.url(n.Address) }

func (n *Node) path(name string) string { return filepath.Join(n.dir, name) }

func (n *Node) configure(sync string) {
	s, o := n.servers, n.servers.options
	lines := []string{fmt.Sprintf("server_name: %s\nlisten: %q", n.Name, n.Address)}
	if !o.NoJetStream {
		lines = append(lines, fmt.Sprintf("jetstream {\nstore_dir: %q\nmax_file_store: %s\n%s\n}", n.dir, cmp.Or(o.MaxStore, "64GB"), sync))
	}
	if o.User != "" {
		lines = append(lines, fmt.Sprintf("authorization { user: %q, password: %q }", o.User, o.Password))
	}
	if o.TLS {
		lines = append(lines, fmt.Sprintf("tls { cert_file: %q, key_file: %q }", s.CAFile, s.keyFile))
	}
	if len(s.Nodes) > 1 {
		var routes []string
		for _, peer := range s.Nodes {
			routes = append(routes, fmt.Sprintf("%q", "nats://"+peer.route))
		}
		// A client that learnt the nodes' own addresses would go round a Relay.
		lines = append(lines, fmt.Sprintf("cluster { name: test, listen: %q, no_advertise: true, routes: [%s] }", n.route, strings.Join(routes, ", ")))
	}
	must(s.t, os.WriteFile(n.path("nats.conf"), []byte(strings.Join(lines, "\n")+"\n"), 0o600))
}

// Restart starts a node that is not running, with its data and its ports, and waits until it takes clients.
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
	process.Stderr, process.SysProcAttr = log, withTheTest
	must(t, process.Start())
	n.process = process
	eventually(t, "node "+n.Name+" to start", func() error {
		if !strings.Contains(n.log(), "Listening for client connections") {
			return errors.New("it does not listen")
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

// RestartWith starts the node again with the data of a backup, or of an empty folder, in place of its own.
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

// PID is the process id of a running node.
func (n *Node) PID() int { return n.process.Process.Pid }

func (n *Node) log() string {
	text, _ := os.ReadFile(n.path("log")) // an unreadable log is an empty one
	return string(text)
}

func (n *Node) end() {
	n.Kill()
	if log := n.log(); n.servers.t.Failed() {
		n.servers.t.Logf("the end of node %s's log:\n%s", n.Name, log[max(0, len(log)-600):])
	}
}

// certificate writes a self-signed certificate for 127.0.0.1 and nats.test, and its key.
func certificate(t testing.TB) (certFile, keyFile string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"nats.test"},
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	dir := t.TempDir()
	certFile, keyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	must(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	return certFile, keyFile
}
