package agent

import (
	"io/fs"
	"os"
	"runtime/debug"
	"sync"

	"gopkg.in/natefinch/lumberjack.v2"
)

const (
	logMiB     = 10
	logBackups = 3
)

// LogFile is an agent's log, rotated by size. The process's standard error is
// the file that it started with, so after a rotation crashes are sent to the new one.
type LogFile struct {
	mu      sync.Mutex
	rotator lumberjack.Logger
	current fs.FileInfo
}

// OpenLog appends to a log.
func OpenLog(path string) (l *LogFile, err error) {
	l = &LogFile{rotator: lumberjack.Logger{Filename: path, MaxSize: logMiB, MaxBackups: logBackups}}
	if l.current, err = os.Stat(path); err != nil {
		l.current = nil // the first write makes it, which counts as a rotation
	}
	_, err = l.Write(nil)
	return l, err
}

func (l *LogFile) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n, err := l.rotator.Write(p)
	if now, missing := os.Stat(l.rotator.Filename); err == nil && missing == nil && !os.SameFile(now, l.current) {
		l.current, err = now, l.follow()
	}
	return n, err
}

func (l *LogFile) follow() error {
	// lumberjack appends only to a file that it did not make, and would otherwise
	// write over what other processes add.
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
