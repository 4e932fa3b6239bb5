package agent

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/state"
)

func TestALowDiskDrainsRuns(t *testing.T) {
	folder := datadir.Folder(t.TempDir())
	s, err := store.Open(t.Context(), folder, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if _, err := s.UpdateWorkspace(t.Context(), func(w *state.Workspace) error {
		w.Specs = []state.RunSpec{{Run: "r"}}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	// Each look at the disk first checks what the one before it led to.
	settings := []string{"1", "1EiB"}
	_ = (&agent{process: &process{store: s}}).watchDisk(ctx, func() error {
		w, err := s.Workspace(ctx)
		if err != nil {
			t.Fatal(err)
		}
		stop := w.Specs[0].Stop
		if len(settings) == 0 {
			if cancel(); stop == nil || stop.Halt || !stop.Early || !strings.Contains(stop.Reason, "the disk is nearly full") {
				t.Errorf("want a drain that names the disk, got %+v", stop)
			}
			return nil
		}
		if stop != nil {
			t.Errorf("stopped with room to spare: %+v", stop)
		}
		t.Setenv("SIMLOAD_MIN_FREE_DISK", settings[0])
		settings = settings[1:]
		return folder.CheckFreeSpace()
	})
}

func TestALowDiskDisarmsSchedulesAndSaysWhy(t *testing.T) {
	s, err := store.Open(t.Context(), datadir.Folder(t.TempDir()), time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if _, err := s.UpdateWorkspace(t.Context(), func(w *state.Workspace) error {
		w.Schedules = map[string]state.Schedule{"daily": {}, "weekly": {}}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	if err := (&agent{process: &process{store: s}}).drainAll(t.Context(), "no room"); err != nil {
		t.Fatal(err)
	}
	w, err := s.Workspace(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if w.Disarm("daily"); len(w.Schedules) > 0 || len(w.Disarmed) != 1 || w.Disarmed["weekly"] != "no room" {
		t.Errorf("want nothing armed, and a reason for weekly alone; got %v and %v", w.Schedules, w.Disarmed)
	}
}

func TestACrashReachesTheLogAfterRotation(t *testing.T) {
	if path := os.Getenv("CRASH_INTO"); path != "" {
		log, err := OpenLog(path)
		for i := 0; i <= logMiB && err == nil; i++ {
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
