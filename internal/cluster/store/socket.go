package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
)

const socketDirPrefix = "simload-"

// longestSocketDir leaves room for a name within the 104 bytes that the
// strictest system allows a socket's path.
const longestSocketDir = 48

// SocketDir makes a private folder for Unix sockets. The data folder will not
// do, since its path may be too long for one.
func SocketDir() (string, error) {
	parent := os.TempDir()
	if len(parent) > longestSocketDir && filepath.Separator == '/' {
		parent = "/tmp"
	}
	return os.MkdirTemp(parent, socketDirPrefix)
}

// Socket serves a held store to commands.
type Socket struct {
	folder   Folder
	dir      string
	store    *embedded
	listener net.Listener
	lock     fs.FileInfo
	// address is what the agent's file must hold.
	address []byte

	mu     sync.Mutex
	open   int
	used   bool
	closed bool
}

// Serve starts to serve a store that this process holds.
func (f Folder) Serve(s *Store) (*Socket, error) {
	lock, err := os.Stat(f.path(lockFile))
	if err != nil {
		return nil, err
	}
	dir, err := SocketDir()
	if err != nil {
		return nil, err
	}
	a := address{PID: os.Getpid(), Socket: filepath.Join(dir, "store")}
	listener, err := net.Listen("unix", a.Socket)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	k := &Socket{folder: f, dir: dir, store: s.server, listener: listener, lock: lock}
	k.address, err = json.Marshal(a)
	if err == nil {
		err = os.WriteFile(f.path(agentFile), k.address, 0o600)
	}
	if err != nil {
		k.Close()
		return nil, err
	}
	go k.accept()
	return k, nil
}

// Dir is the private folder that holds the socket, and may hold others.
func (k *Socket) Dir() string { return k.dir }

func (k *Socket) accept() {
	for {
		conn, err := k.listener.Accept()
		if err != nil {
			return
		}
		go k.bridge(conn)
	}
}

func (k *Socket) bridge(outer net.Conn) {
	defer outer.Close()
	if !k.count(+1) {
		return
	}
	defer k.count(-1)
	inner, err := k.store.server.InProcessConn()
	if err != nil {
		return
	}
	defer inner.Close()
	go func() {
		_, _ = io.Copy(outer, inner)
		outer.Close()
	}()
	_, _ = io.Copy(inner, outer)
}

func (k *Socket) count(change int) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.closed {
		k.open, k.used = k.open+change, true
	}
	return !k.closed
}

// KeepOpen counts as a connected command until done is called. It reports false if
// the socket has closed.
func (k *Socket) KeepOpen() (done func(), ok bool) {
	return func() { k.count(-1) }, k.count(+1)
}

// CloseIfUnused stops serving if no command is connected and finished, which is
// asked while none can connect, agrees. It is told whether any ever did.
func (k *Socket) CloseIfUnused(finished func(everUsed bool) bool) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.closed = k.closed || k.open == 0 && finished(k.used)
	return k.closed
}

// VerifyFolder reports whether the data folder is still the one that was locked, with the store in it
// and the address by which a halt finds the agent. It writes an address that was damaged again.
func (k *Socket) VerifyFolder() bool {
	_, noStore := os.Stat(k.folder.path(storeFolder))
	address, noAddress := os.ReadFile(k.folder.path(agentFile))
	if noStore != nil || noAddress != nil || !k.locked() {
		return false
	}
	return bytes.Equal(address, k.address) || os.WriteFile(k.folder.path(agentFile), k.address, 0o600) == nil
}

func (k *Socket) locked() bool {
	now, err := os.Stat(k.folder.path(lockFile))
	return err == nil && os.SameFile(now, k.lock)
}

// Close stops serving and removes the sockets.
func (k *Socket) Close() {
	k.listener.Close()
	// A folder that was deleted and made again may have another agent by now.
	if k.locked() {
		k.folder.clearAgent()
	}
	_ = os.RemoveAll(k.dir)
}
