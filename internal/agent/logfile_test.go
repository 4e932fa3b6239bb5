package agent

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestACrashReachesTheLogAfterRotation(t *testing.T) {
	if path := os.Getenv("CRASH_INTO"); path != "" {
		log, err := OpenLog(path)
		for i := 0; i <= maxLogMiB && err == nil; i++ {
			_, err = log.Write(make([]byte, 1<<20))
		}
		if err != nil {
			t.Fatal(err)
		}
		panic("the last words")
	}
	path := filepath.Join(t.TempDir(), "agent.log")
	stderr, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer stderr.Close()
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env, child.Stderr = append(os.Environ(), "CRASH_INTO="+path), stderr
	if child.Run() == nil {
		t.Fatal("the child did not crash")
	}
	text, err := os.ReadFile(path)
	if err != nil || len(text) > 3<<20 || !bytes.Contains(text, []byte("panic: the last words")) {
		t.Errorf("want the panic in a new log; it has %d bytes (%v)", len(text), err)
	}
}
