package agent

import (
	"errors"
	"os"
	"os/exec"
	"time"

	"github.com/simload/simload/internal/server/api"
)

const (
	// PageCommand is the hidden command that goes on serving an open page once the embedded agent has exited. Its
	// argument is the address, and its standard input is the token of the link as the agent knew it.
	PageCommand = "serve-page"
	// PageTimeout is how long a page counts as open after its last request. A browser may let a tab in the background
	// ask only every few seconds.
	PageTimeout = 10 * time.Second
)

// handOverPage starts PageCommand if a page is open. The API must be closed. A process of its own has none of the
// agent's secrets, and to every command it is no agent: the next apply starts a new one, with its own environment.
func (a *agent) handOverPage() error {
	if a.signalled || !a.api.ViewedWithin(PageTimeout) || api.Ports(a.folder).Offered(a.api.Port()) {
		return nil
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	stdin, toStdin, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	_, err = toStdin.WriteString(a.api.tokens.Link())
	if err := errors.Join(err, toStdin.Close()); err != nil {
		return err
	}
	cmd := exec.Command(self, PageCommand, a.api.Address())
	cmd.Stdin, cmd.Dir, cmd.Env = stdin, os.TempDir(), []string{"SIMLOAD_DATA_DIR=" + string(a.folder)}
	if token, given := os.LookupEnv(tokenVariable); given {
		cmd.Env = append(cmd.Env, tokenVariable+"="+token)
	}
	return cmd.Start()
}
