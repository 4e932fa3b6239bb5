package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

//go:embed nginx.conf
var nginxConfiguration string

// nginx is the target of all HTTP load.
type nginx struct {
	*serverProcess
	plainURL, httpsURL, http2URL string
	binary, prefix               string
	statusRequests               int64 // requests for the status page, which nginx counts with the rest
}

func startNginx(ctx context.Context, binary, prefix string, core int) (*nginx, error) {
	addresses, err := freeAddresses(3)
	if err != nil {
		return nil, err
	}
	plain, https, http2 := addresses[0], addresses[1], addresses[2]
	n := &nginx{plainURL: "http://" + plain, httpsURL: "https://" + https, http2URL: "https://" + http2}
	n.binary, n.prefix = binary, prefix
	path := filepath.Join(prefix, "nginx.conf")
	text := strings.NewReplacer("$PLAIN", plain, "$HTTPS", https, "$HTTP2", http2).Replace(nginxConfiguration)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		return nil, err
	}
	n.serverProcess, err = startServer(ctx, n, onCores([]int{core}, binary, "-p", prefix, "-c", path))
	return n, err
}

func (n *nginx) count() (c count, _ error) {
	page, err := fetchCount(n.plainURL + "/status")
	if err != nil {
		return c, err
	}
	n.statusRequests++
	var active, accepted int64
	const format = "Active connections: %d\nserver accepts handled requests\n %d %d %d"
	if _, err := fmt.Sscanf(string(page), format, &active, &accepted, &c.Connections, &c.Requests); err != nil {
		return c, fmt.Errorf("reading the status page %q: %w", page, err)
	}
	log, err := os.Stat(filepath.Join(n.prefix, "unexpected.log"))
	if err != nil {
		return c, err
	}
	c.Requests -= n.statusRequests
	c.Unexpected = log.Size()
	return c, nil
}
