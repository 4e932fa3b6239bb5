package store

import (
	"encoding/json"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/simload/simload/internal/cluster/store/datadir"
)

func TestOneProcessAtATimeLocksAFolder(t *testing.T) {
	skipIfShort(t)
	f := datadir.Folder(t.TempDir())
	first := open(t, f)
	_, err := Open(t.Context(), f, 20*time.Millisecond)
	if err == nil || !strings.Contains(err.Error(), "does not answer") {
		t.Fatalf("opening a held folder gave %v", err)
	}
	first.Close()

	const commands = 5
	var group sync.WaitGroup
	for range commands {
		group.Go(func() {
			s, err := Open(t.Context(), f, testTimeout)
			if err == nil {
				_, err = s.UpdateWorkspace(t.Context(), incrementSerial)
				s.Close()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if got := serial(t, open(t, f)); got != commands {
		t.Errorf("%d of %d writes were kept", got, commands)
	}
}

func TestSocketIsPrivateAndLeavesNothing(t *testing.T) {
	f, _, k := served(t)
	info, err := os.Stat(k.Dir())
	must(t, err)
	if mode := info.Mode().Perm(); mode != 0o700 && runtime.GOOS != "windows" {
		t.Errorf("the socket's folder has mode %o", mode)
	}
	if open(t, f).OwnsServer() || AgentPID(f) != os.Getpid() {
		t.Errorf("a command did not find the agent; its id is given as %d", AgentPID(f))
	}
	k.Close()
	for _, path := range []string{k.Dir(), f.Path(datadir.AgentFile)} {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s is left", path)
		}
	}
}

func TestSocketStaysOpenForAConnectedCommand(t *testing.T) {
	f, _, k := served(t)
	finished := func(everUsed bool) bool { return everUsed }
	if k.CloseIfUnused(finished) {
		t.Fatal("closed before any command came")
	}
	s := open(t, f)
	if k.CloseIfUnused(finished) {
		t.Fatal("closed under a command")
	}
	s.Close()
	for deadline := time.Now().Add(testTimeout); !k.CloseIfUnused(finished); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("still open after the command left")
		}
	}
	if s, err := DialAgent(t.Context(), f, testTimeout); err == nil {
		s.Close()
		t.Error("a command got in after the close")
	}
}

func leaveAddress(t *testing.T, f datadir.Folder, a agentAddress) {
	t.Helper()
	data, err := json.Marshal(a)
	must(t, err)
	must(t, os.WriteFile(f.Path(datadir.AgentFile), data, 0o600))
}

// A halt kills the process that AgentPID returns, so that must never be an unrelated one.
func TestDeadAgentsIDIsNeverGiven(t *testing.T) {
	for name, arrange := range map[string]func(*testing.T, datadir.Folder){
		"the lock is free":           func(*testing.T, datadir.Folder) {},
		"a command holds the folder": func(t *testing.T, f datadir.Folder) { open(t, f) },
		"the lock cannot be opened": func(t *testing.T, f datadir.Folder) {
			must(t, os.Mkdir(f.Path(datadir.LockFile), 0o700))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := datadir.Folder(t.TempDir())
			leaveAddress(t, f, agentAddress{PID: os.Getpid()})
			arrange(t, f)
			var group sync.WaitGroup
			for range 4 {
				group.Go(func() {
					for range 500 {
						if pid := AgentPID(f); pid != 0 {
							t.Errorf("got process %d", pid)
							return
						}
					}
				})
			}
			group.Wait()
		})
	}
}

func TestOnlyADeadAgentsSocketsAreRemoved(t *testing.T) {
	skipIfShort(t)
	original, _, k := served(t)
	a, err := readAddress(original)
	must(t, err)
	for _, alive := range []bool{true, false} {
		if !alive {
			k.listener.Close()
		}
		clone := datadir.Folder(t.TempDir())
		leaveAddress(t, clone, a)
		open(t, clone)
		if _, err := os.Stat(k.Dir()); (err == nil) != alive {
			t.Errorf("the agent is alive: %v; its sockets: %v", alive, err)
		}
	}
}

func TestVerifyFolderFailsIfAPartIsMissing(t *testing.T) {
	skipIfShort(t)
	for _, name := range []string{datadir.LockFile, datadir.AgentFile, datadir.StoreDir} {
		t.Run(name, func(t *testing.T) {
			f, _, k := served(t)
			if !k.VerifyFolder() {
				t.Fatal("not intact at first")
			}
			must(t, os.Rename(f.Path(name), f.Path("elsewhere")))
			if k.VerifyFolder() {
				t.Error("still intact")
			}
		})
	}
}
