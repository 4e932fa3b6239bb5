package runner

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// timerfd is read through the network poller, which wakes on time. The runtime's timers can be a millisecond late.
type timerfd struct {
	fd   int
	file *os.File
}

func newWakeTimer(fire func()) wakeTimer {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return newRuntimeTimer(fire) // as in a sandbox that forbids the call
	}
	t := timerfd{fd, os.NewFile(uintptr(fd), "timerfd")}
	go func() {
		for count := make([]byte, 8); ; fire() {
			if _, err := t.file.Read(count); err != nil {
				return
			}
		}
	}()
	return t
}

func (t timerfd) set(after time.Duration) {
	// A time of zero would disarm the timer. The call can fail only for a bad descriptor or time.
	_ = unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(after, 1)))}, nil)
}

func (t timerfd) close() { t.file.Close() }
