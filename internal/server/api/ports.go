package api

import (
	"cmp"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"github.com/simload/simload/internal/cluster/store/datadir"
)

// FreeLoopbackPort is the address of a server that was given none.
const FreeLoopbackPort = "127.0.0.1:0"

const (
	// portsDir is in the data folder. Its keptFile holds the port that was last chosen. For each port, a process that
	// serves only the dashboard locks the file with offeredSuffix, and one that needs the port that with wantedSuffix.
	portsDir      = "ports"
	keptFile      = "kept"
	offeredSuffix = ".offered"
	wantedSuffix  = ".wanted"
	// handoverTimeout is how long to wait for an offered port. The process that has it may be suspended.
	handoverTimeout = 2 * time.Second
)

// Ports keeps a data folder's server on one port, from each process that serves it to the next. Its files are a
// convenience: if they cannot be read or written, a server still starts. The zero value keeps nothing.
type Ports datadir.Folder

func (p Ports) path(name string) string {
	if p == "" {
		return "" // no file has this name
	}
	return filepath.Join(string(p), portsDir, name)
}

// create makes portsDir, unless it exists or the data folder does not.
func (p Ports) create() { _ = os.Mkdir(p.path(""), 0o700) }

// Preferred returns the host and the port that Listen tries first. For port 0 in address, that is the kept port.
func (p Ports) Preferred(address string) (host, port string, err error) {
	host, port, err = net.SplitHostPort(cmp.Or(address, FreeLoopbackPort))
	if port != "0" {
		return host, port, err
	}
	kept, _ := os.ReadFile(p.path(keptFile))
	if _, err := strconv.ParseUint(string(kept), 10, 16); err == nil {
		port = string(kept)
	}
	return host, port, nil
}

// Listen binds an address, which may be empty. It takes the port over from a process that has offered it. For port 0 it
// uses the kept port or, if that is taken, a free one, which it keeps instead.
func (p Ports) Listen(address string) (*Server, error) {
	host, port, err := p.Preferred(address)
	if err != nil {
		return nil, err
	}
	preferred := net.JoinHostPort(host, port)
	s, err := Listen(preferred)
	if err != nil && p.Offered(port) {
		s, err = p.takeOver(preferred, port)
	}
	address = cmp.Or(address, FreeLoopbackPort)
	if address != net.JoinHostPort(host, "0") {
		return s, err
	}
	if err != nil {
		s, err = Listen(address)
	}
	if err == nil && s.Port() != port {
		p.create()
		_ = os.WriteFile(p.path(keptFile), []byte(s.Port()), 0o600)
	}
	return s, err
}

func (p Ports) takeOver(address, port string) (s *Server, err error) {
	wanted := flock.New(p.path(port+wantedSuffix), flock.SetPermissions(0o600))
	defer wanted.Unlock() //nolint:errcheck // exiting would release it too
	for deadline := time.Now().Add(handoverTimeout); time.Now().Before(deadline); time.Sleep(datadir.LockRetryInterval) {
		_, _ = wanted.TryLock() // it fails while the other process looks at it, and is tried again
		if s, err = Listen(address); err == nil {
			s.views.noteRequest() // the other process may have had a page open
			break
		}
	}
	return s, err
}

// Offer tells Listen, until withdraw is called, that this process closes a port as soon as it is Wanted.
func (p Ports) Offer(port string) (withdraw func()) {
	p.create()
	offered := flock.New(p.path(port+offeredSuffix), flock.SetPermissions(0o600))
	for range 10 { // it fails while another process looks at it
		if locked, err := offered.TryRLock(); locked || err != nil {
			break
		}
		time.Sleep(datadir.LockRetryInterval)
	}
	return func() { _ = offered.Unlock() }
}

// Offered reports whether a process has offered a port. That process listens on it whenever the port is free.
func (p Ports) Offered(port string) bool {
	return p.isLocked(port+offeredSuffix, (*flock.Flock).TryLock)
}

// Wanted reports whether another process is waiting for an offered port.
func (p Ports) Wanted(port string) bool {
	return p.isLocked(port+wantedSuffix, (*flock.Flock).TryRLock)
}

// isLocked creates no file, since the data folder may be being deleted.
func (p Ports) isLocked(name string, tryLock func(*flock.Flock) (bool, error)) bool {
	lock := flock.New(p.path(name), flock.SetFlag(os.O_RDWR))
	free, err := tryLock(lock)
	_ = lock.Unlock()
	return !free && err == nil
}
