package agent

import (
	"io/fs"
	"os"
	"runtime/debug"
	"sync"

	"gopkg.in/natefinch/lumberjack.v2"
)

const (
	maxLogMiB  = 10
	logBackups = 3
)

// LogFile is an agent's log, rotated by size. Standard error stays connected to the original file, so after a rotation
// the output of a crash is redirected to the new file.
type LogFile struct {
	mu      sync.Mutex
	rotator lumberjack.Logger
	current fs.FileInfo
}

// OpenLog appends to a log.
func OpenLog(path string) (l *LogFile, err error) {
	l = &LogFile{rotator: lumberjack.Logger{Filename: path, MaxSize: maxLogMiB, MaxBackups: logBackups}}
	l.current, _ = os.Stat(path) // without a file, the first write creates one, which counts as a rotation
	_, err = l.Write(nil)
	return l, err
}

func (l *LogFile) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n, err := l.rotator.Write(p)
	if info, statErr := os.Stat(l.rotator.Filename); err == nil && statErr == nil && !os.SameFile(info, l.current) {
		l.current, err = info, l.reopenAfterRotation()
	}
	return n, err
}

func (l *LogFile) reopenAfterRotation() error {
	// lumberjack uses append mode only for an existing file. Reopen it, so as not to overwrite other processes' lines.
	if err := l.rotator.Close(); err != nil {
		return err
	}
	if _, err := l.rotator.Write(nil); err != nil {
		return err
	}
	file, err := os.OpenFile(l.rotator.Filename, os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	return debug.SetCrashOutput(file, debug.CrashOptions{})
}
