package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/cluster/store/embedded"
	"github.com/simload/simload/internal/cluster/store/natsconn"
)

// listChunksTimeout keeps listLiveChunks short, since a halt may be waiting for the folder's lock.
const listChunksTimeout = time.Second

// Open opens the embedded store in a data folder. It connects to the folder's agent or, if there is none, runs the
// server in this process. It waits up to timeout for another process that holds the lock and does not answer.
func Open(ctx context.Context, f datadir.Folder, timeout time.Duration) (*Store, error) {
	deadline := time.Now().Add(timeout)
	for {
		if _, err := f.CheckFormat(); err != nil {
			return nil, err
		}
		s, err := tryRunServer(ctx, f)
		if err != nil {
			return nil, fmt.Errorf("opening the store in %s: %w", f, f.ExplainAccess(err))
		} else if s != nil {
			return s, nil
		}
		if s, err := DialAgent(ctx, f, time.Until(deadline)); err == nil {
			return s, nil
		}
		if time.Now().After(deadline) {
			if pid := AgentPID(f); pid != 0 {
				return nil, fmt.Errorf("the agent (process %d) does not answer; `simload halt` ends it", pid)
			}
			return nil, fmt.Errorf("another simload process holds %s and does not answer", f.Path(datadir.LockFile))
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(datadir.LockRetryInterval):
		}
	}
}

// tryRunServer opens the folder's store in this process. It returns nil if another process holds the lock.
func tryRunServer(ctx context.Context, f datadir.Folder) (*Store, error) {
	server, err := embedded.TryLock(f)
	if server == nil {
		return nil, err
	}
	removeAgentFiles(f)
	f.WriteGitignore()

	// The server cannot be interrupted while it reads its files, which may be 2 GiB after a crash.
	var s *Store
	opened := make(chan error, 1)
	go func() {
		var err error
		if s, err = startServer(context.WithoutCancel(ctx), server); err != nil {
			server.Stop(false, nil)
		}
		opened <- err
	}()
	select {
	case err := <-opened:
		return s, err
	case <-ctx.Done():
		go func() {
			if err := <-opened; err == nil {
				s.Close()
			}
		}()
		return nil, ctx.Err()
	}
}

// startServer starts the server, connects to it, and recovers the records from any damage that was found.
func startServer(ctx context.Context, server *embedded.Server) (*Store, error) {
	damage, err := server.Start()
	if err != nil {
		return nil, err
	}
	s, err := connectEmbedded(ctx, server.Folder, nats.InProcessServer(server))
	if err != nil {
		return nil, err
	}
	s.server = server
	if damage != nil {
		if err = s.recoverRecords(ctx, damage); err == nil {
			err = server.Folder.WriteDamage(damage)
		}
	}
	if err != nil {
		s.conn.Close()
		return nil, err
	}
	server.Folder.WriteFormat()
	return s, nil
}

// connectEmbedded connects to a running embedded server, and creates any streams that are missing.
func connectEmbedded(ctx context.Context, f datadir.Folder, options ...nats.Option) (*Store, error) {
	conn, err := natsconn.DialEmbedded(options...)
	if err != nil {
		return nil, err
	}
	s := newStore(conn, embedded.Layout, false)
	if err := s.openStreams(ctx, true); err != nil {
		conn.Close()
		return nil, fmt.Errorf("opening the store: %w", err)
	}
	if s.marks, err = embedded.OpenMarkLog(f); err != nil {
		conn.Close()
		return nil, err
	}
	s.js = markingJetStream{s.js, s}
	return s, nil
}

// markingJetStream logs each durable write in the marks file, which lets the next start detect lost writes. It does so
// before the writer learns that the write succeeded.
type markingJetStream struct {
	jetstream.JetStream
	store *Store
}

func (js markingJetStream) PublishMsg(
	ctx context.Context, m *nats.Msg, options ...jetstream.PublishOpt,
) (*jetstream.PubAck, error) {
	ack, err := js.JetStream.PublishMsg(ctx, m, options...)
	if err == nil && js.store.needsMark(m.Subject) {
		js.store.marks.Add(m.Subject, ack.Sequence)
	}
	return ack, err
}

// needsMark is false for heartbeats and the like, whose loss is harmless, and for chunks, which object metadata counts.
func (s *Store) needsMark(subject string) bool {
	if key, isControl := strings.CutPrefix(subject, s.control.prefix); isControl {
		return key == workspaceKey || strings.HasPrefix(key, runKeyPrefix) || strings.HasPrefix(key, poolKeyPrefix)
	}
	return !strings.HasPrefix(subject, s.layout.ObjectChunkPrefix)
}

// listLiveChunks returns the subjects of the chunks (pieces of content) of all stored objects, or nil on an error.
func (s *Store) listLiveChunks() map[string]bool {
	ctx, cancel := context.WithTimeout(context.Background(), listChunksTimeout)
	defer cancel()
	objects, err := s.listObjects(ctx)
	if err != nil {
		return nil // the next process erases the deleted chunks instead
	}
	live := map[string]bool{}
	for _, o := range objects {
		live[s.chunkSubject(o)] = true
	}
	return live
}

const (
	socketDirPrefix = "simload-"
	// maxSocketParent leaves space for the rest of a socket's path, which some systems limit to 104 bytes.
	maxSocketParent = 48
)

// agentAddress is the content of datadir.AgentFile. Only the process that holds the folder's lock writes it.
type agentAddress struct {
	PID    int    `json:"pid"`
	Socket string `json:"socket"`
}

func readAddress(f datadir.Folder) (a agentAddress, err error) {
	data, err := os.ReadFile(f.Path(datadir.AgentFile))
	if err == nil {
		err = json.Unmarshal(data, &a)
	}
	return a, err
}

// AgentPID returns the process id of a folder's agent, or 0. The stored id is only
// trusted while the folder is locked, because the id of a dead agent may have been reused.
func AgentPID(f datadir.Folder) int {
	a, _ := readAddress(f) // later releases keep the pid field, and may change the rest
	if locked, err := f.Locked(); a.PID <= 0 || !locked || err != nil {
		return 0
	}
	return a.PID
}

// DialAgent connects to the embedded store through the socket of a folder's agent. It does not retry.
func DialAgent(ctx context.Context, f datadir.Folder, timeout time.Duration) (*Store, error) {
	a, err := readAddress(f)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return connectEmbedded(ctx, f, nats.SetCustomDialer(socketDialer(a.Socket)), nats.SkipHostLookup(),
		nats.Timeout(max(timeout, datadir.LockRetryInterval)))
}

// socketDialer dials a Unix socket, whatever address it is given.
type socketDialer string

func (d socketDialer) Dial(_, _ string) (net.Conn, error) { return net.Dial("unix", string(d)) }

// removeAgentFiles removes an agent's address and sockets. A socket that accepts
// connections stays, since a copy of a folder has the address of the original's agent.
func removeAgentFiles(f datadir.Folder) {
	a, err := readAddress(f)
	if dir := filepath.Dir(a.Socket); err == nil && strings.HasPrefix(filepath.Base(dir), socketDirPrefix) {
		if conn, err := net.Dial("unix", a.Socket); err == nil {
			conn.Close()
		} else {
			_ = os.RemoveAll(dir) // at worst an empty private folder stays behind
		}
	}
	_ = os.Remove(f.Path(datadir.AgentFile))
}

// SocketDir creates a private folder for Unix sockets. The data folder's path may be too long for them.
func SocketDir() (string, error) {
	parent := os.TempDir()
	if len(parent) > maxSocketParent && filepath.Separator == '/' {
		parent = "/tmp"
	}
	return os.MkdirTemp(parent, socketDirPrefix)
}

// Socket is the Unix socket through which an agent serves its embedded store to commands.
type Socket struct {
	server       *embedded.Server
	dir          string
	listener     net.Listener
	isSameFolder func() bool
	address      []byte // the expected content of datadir.AgentFile

	mu               sync.Mutex
	clientCount      int
	everUsed, closed bool
}

// Serve starts to serve the embedded store, whose server this process must own.
func (s *Store) Serve() (*Socket, error) {
	dir, err := SocketDir()
	if err != nil {
		return nil, err
	}
	a := agentAddress{PID: os.Getpid(), Socket: filepath.Join(dir, "store")}
	listener, err := net.Listen("unix", a.Socket)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	sock := &Socket{server: s.server, dir: dir, listener: listener}
	sock.address, _ = json.Marshal(a) // it holds nothing that could fail
	if sock.isSameFolder, err = s.server.Folder.TrackIdentity(); err == nil {
		err = sock.writeAddress()
	}
	if err != nil {
		sock.Close()
		return nil, err
	}
	go sock.accept()
	return sock, nil
}

func (sock *Socket) writeAddress() error {
	return os.WriteFile(sock.server.Folder.Path(datadir.AgentFile), sock.address, 0o600)
}

// Dir returns the private folder that holds the socket, and may hold others.
func (sock *Socket) Dir() string { return sock.dir }

func (sock *Socket) accept() {
	for {
		conn, err := sock.listener.Accept()
		if err != nil {
			return
		}
		go sock.forward(conn)
	}
}

// forward copies bytes between a command and the server, until either closes its connection.
func (sock *Socket) forward(client net.Conn) {
	defer client.Close()
	done, ok := sock.KeepOpen()
	if !ok {
		return
	}
	defer done()
	server, err := sock.server.InProcessConn()
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(client, server)
		client.Close()
	}()
	_, _ = io.Copy(server, client)
}

// KeepOpen counts as a connected command until done is called. ok is false if the socket has already closed.
func (sock *Socket) KeepOpen() (done func(), ok bool) {
	return func() { sock.addClients(-1) }, sock.addClients(+1)
}

func (sock *Socket) addClients(n int) (open bool) {
	sock.mu.Lock()
	defer sock.mu.Unlock()
	if !sock.closed {
		sock.clientCount += n
		sock.everUsed = true
	}
	return !sock.closed
}

// CloseIfUnused stops accepting commands if none is connected and shouldClose returns true, and reports
// whether the socket is closed. No command can connect while shouldClose runs.
func (sock *Socket) CloseIfUnused(shouldClose func(everUsed bool) bool) bool {
	sock.mu.Lock()
	defer sock.mu.Unlock()
	if !sock.closed && sock.clientCount == 0 {
		sock.closed = shouldClose(sock.everUsed)
	}
	return sock.closed
}

// VerifyFolder reports whether the data folder is still the one that was locked, and still has
// the store and the address by which a halt finds the agent. It rewrites a damaged address.
func (sock *Socket) VerifyFolder() bool {
	f := sock.server.Folder
	stored, err := os.ReadFile(f.Path(datadir.AgentFile))
	if err != nil || !f.Has(datadir.StoreDir) || !sock.isSameFolder() {
		return false
	}
	if !bytes.Equal(stored, sock.address) {
		err = sock.writeAddress()
	}
	return err == nil
}

// Close stops serving and removes the sockets.
func (sock *Socket) Close() {
	sock.listener.Close()
	if sock.isSameFolder() {
		removeAgentFiles(sock.server.Folder)
	}
	_ = os.RemoveAll(sock.dir)
}
