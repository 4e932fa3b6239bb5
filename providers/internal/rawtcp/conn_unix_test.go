//go:build unix

package rawtcp

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"syscall"
	"testing"
	"time"
)

// connectedSocket returns both ends of a loopback connection. The near end has a small send buffer.
func connectedSocket(t *testing.T, worker int) (near *Conn, far *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	tcp, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { tcp.Close() })
	if far, err = listener.AcceptTCP(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { far.Close() })
	deadline := time.Now().Add(20 * time.Second)
	if err := errors.Join(tcp.SetWriteBuffer(64<<10), far.SetDeadline(deadline)); err != nil {
		t.Fatal(err)
	}
	near = New(tcp, worker)
	t.Cleanup(func() { near.Close() })
	if err := near.SetDeadline(deadline); err != nil {
		t.Fatal(err)
	}
	return near, far
}

func TestWritesThatOverfillTheSendBufferArriveWhole(t *testing.T) {
	want := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	for i, held := range []bool{false, true, false, true} {
		near, far := connectedSocket(t, i/2)
		go func() {
			// It echoes only once it has everything, so that nothing arrives while the near end writes.
			all, _ := io.ReadAll(io.LimitReader(far, int64(len(want))))
			_, _ = far.Write(all)
			far.Close()
		}()
		if held {
			near.HoldWrites(new([]byte))
		}
		for piece := range slices.Chunk(want, 50_001) {
			if n, err := near.Write(piece); n != len(piece) || err != nil {
				t.Fatalf("wrote %d of %d bytes: %v", n, len(piece), err)
			}
		}
		got, err := io.ReadAll(near)
		if err = errors.Join(err, near.EndHold()); err != nil || !bytes.Equal(got, want) {
			t.Errorf("held: %v; %d bytes came back: %v", held, len(got), err)
		}
	}
}

func TestAResetIsReportedAsPackageNetWould(t *testing.T) {
	for worker := range 2 {
		near, far := connectedSocket(t, worker)
		if err := errors.Join(far.SetLinger(0), far.Close()); err != nil {
			t.Fatal(err)
		}
		_, err := near.Read(make([]byte, 1))
		if op, _ := errors.AsType[*net.OpError](err); op == nil || op.Op != "read" || !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("reading gave %v", err)
		}
		if _, err = near.Write([]byte{0}); !errors.Is(err, syscall.EPIPE) {
			t.Errorf("writing gave %v", err)
		}
	}
}
