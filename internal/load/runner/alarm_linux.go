package runner

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// timerfd is read through the network poller, which wakes on time where the
// runtime's timers would be up to a millisecond late.
type timerfd struct {
	fd   int
	file *os.File
}

func newWakeTimer(fire func()) wakeTimer {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return newRuntimeTimer(fire) // as in a sandbox that forbids the call
	}
	b := timerfd{fd, os.NewFile(uintptr(fd), "timerfd")}
	go func() {
		for count := make([]byte, 8); ; fire() {
			if _, err := b.file.Read(count); err != nil {
				return
			}
		}
	}()
	return b
}

func (b timerfd) set(after time.Duration) {
	// Zero would disarm it. The call can fail only for a bad descriptor or time.
	_ = unix.TimerfdSettime(b.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(after, 1)))}, nil)
}

func (b timerfd) close() { b.file.Close() }
