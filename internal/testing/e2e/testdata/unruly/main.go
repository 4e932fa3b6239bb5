// Unruly is a provider that misbehaves as the file "mood" in its working folder says.
package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/simload/simload/plugins/sdk"
)

type (
	settings struct {
		URL string `sim:"url,required,target"`
	}
	hit struct {
		ID string `sim:"id,required" doc:"Sent with the request."`
	}
)

func mood() string {
	text, _ := os.ReadFile("mood")
	return string(text)
}

// hit tells the target which process and which file sent the request.
func (s settings) hit(ctx context.Context, h hit) (struct{}, error) {
	if mood() == "panic" {
		panic("in one handler")
	}
	query := url.Values{"id": {h.ID}, "pid": {strconv.Itoa(os.Getpid())}, "binary": {filepath.Base(os.Args[0])}}
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, s.URL+"/hit?"+query.Encode(), nil)
	response, err := http.DefaultClient.Do(request)
	if err == nil {
		err = response.Body.Close()
	}
	return struct{}{}, err
}

func main() {
	fmt.Print("DEBUG waking\nWARN feeling ", mood(), "\nand no end of line")
	if mood() == "crash" || mood() == "crash as "+filepath.Base(os.Args[0]) {
		fmt.Fprintln(os.Stderr, "out of luck")
		os.Exit(7)
	}
	p := sdk.New("unruly", "1.0.0", func(_ context.Context, s settings) (settings, error) {
		if poison, ok := strings.CutPrefix(mood(), "allergic to "); ok && poison == s.URL {
			fmt.Fprintln(os.Stderr, "sneezing")
			os.Exit(8)
		}
		return s, nil
	})
	sdk.Action(p, "hit", settings.hit)
	sdk.Serve(p)
}
