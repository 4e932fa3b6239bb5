package runner

import (
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// timerfd is read through the network poller, which wakes on time. The runtime's timers can be a millisecond late.
// Its system calls never block, so they are raw ones, which do not wake the runtime's monitor thread.
type timerfd struct {
	fd   uintptr
	file *os.File
}

func newWakeTimer(fire func()) wakeTimer {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return newRuntimeTimer(fire) // as in a sandbox that forbids the call
	}
	t := timerfd{uintptr(fd), os.NewFile(uintptr(fd), "timerfd")}
	raw, _ := t.file.SyscallConn() // it fails only for a nil file
	go func() {
		for raw.Read(hasExpired) == nil {
			fire()
		}
	}()
	return t
}

func hasExpired(fd uintptr) bool {
	var count uint64
	_, _, errno := unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&count)), unsafe.Sizeof(count))
	return errno == 0
}

func (t timerfd) set(after time.Duration) {
	// A time of zero would disarm the timer. The call can fail only for a bad descriptor or time.
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(after, 1)))}
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, t.fd, 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
}

func (t timerfd) close() { t.file.Close() }
