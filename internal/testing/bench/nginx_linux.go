package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// Every path is under the prefix, so that the system's nginx is left alone and root is not needed.
const nginxConfiguration = `daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
worker_rlimit_nofile 13000;
events { worker_connections 12000; }
http {
  access_log off;
  keepalive_timeout 10m;
  default_type application/json;
  keepalive_requests 1000000000;
  client_body_temp_path temp;
  proxy_temp_path temp;
  fastcgi_temp_path temp;
  uwsgi_temp_path temp;
  scgi_temp_path temp;
  server {
    listen %s backlog=4096;
    location / { return 200 "ok\n"; }
    location = /login { return 200 '{"token":"c2ltbG9hZC1iZW5jaG1hcmstdG9rZW4","id":48151623,"expires_in":3600}'; }
    location /users/ { return 200 '{"id":48151623,"name":"user","plan":"gold","tags":["a","b"],"credit":12.5}'; }
    location = /orders { return 201 '{"order":1}'; }
    location = /status { stub_status; }
  }
}
`

type nginx struct {
	url            string
	cmd            *exec.Cmd
	statusRequests int64 // requests for the status page, which nginx counts with the rest
}

func startNginx(ctx context.Context, binary, prefix string, core int) (*nginx, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	configuration := filepath.Join(prefix, "nginx.conf")
	if err := os.WriteFile(configuration, fmt.Appendf(nil, nginxConfiguration, address), 0o600); err != nil {
		return nil, err
	}
	command := onCores([]int{core}, binary, "-p", prefix, "-c", configuration)
	n := &nginx{url: "http://" + address, cmd: exec.Command(command[0], command[1:]...)}
	n.cmd.Stderr = os.Stderr
	// In its own process group nginx survives Ctrl-C, so that the tool can drain.
	n.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := n.cmd.Start(); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		if _, err = n.served(); err == nil {
			return n, nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			n.stop()
			return nil, fmt.Errorf("nginx did not start: %w", err)
		}
	}
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// served returns the number of requests that nginx has received from the tools.
func (n *nginx) served() (int64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	page, err := fetch(ctx, n.url+"/status")
	if err != nil {
		return 0, err
	}
	n.statusRequests++
	var active, accepted, handled, requests int64
	const format = "Active connections: %d\nserver accepts handled requests\n %d %d %d"
	if _, err := fmt.Sscanf(string(page), format, &active, &accepted, &handled, &requests); err != nil {
		return 0, fmt.Errorf("reading the status page %q: %w", page, err)
	}
	return requests - n.statusRequests, nil
}

func (n *nginx) servedDuring(work func() error) (int64, error) {
	before, err := n.served()
	if err == nil {
		err = work()
	}
	if err != nil {
		return 0, err
	}
	after, err := n.served()
	return after - before, err
}

// stop kills nginx, which has no state to save. The error from Wait only reports that kill.
func (n *nginx) stop() {
	_ = n.cmd.Process.Kill()
	_ = n.cmd.Wait()
}
