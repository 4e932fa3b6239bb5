package agent

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"time"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/server/api"
)

const (
	// PageCommand is the hidden command that goes on serving an open page once the embedded agent has exited. Its
	// argument is the address, and its standard input is a PageHandover in JSON.
	PageCommand = "serve-page"
	// PageTimeout is how long a page counts as open after its last request. A browser may let a tab in the background
	// ask only every few seconds.
	PageTimeout = 10 * time.Second
)

// PageHandover is what PageCommand needs from the agent.
type PageHandover struct {
	// LinkToken is the token of the open page, which a destroy may be about to replace.
	LinkToken string `json:"link_token"`
	// Keys open the replies in sealed samples. They are as keyring.Keys.Text writes them, or empty.
	Keys string `json:"keys"`
}

// handOverPage starts PageCommand if a page is open. The API must be closed. A process of its own has neither the
// agent's memory nor its environment, and to every command it is no agent: the next apply starts a new one.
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
	keys, _ := keyring.OfProcess().Keys() // without a key, the page says that a reply is sealed
	err = json.NewEncoder(toStdin).Encode(PageHandover{LinkToken: a.api.tokens.Link(), Keys: keys.Text()})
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
