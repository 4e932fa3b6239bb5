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

// server is a target that keeps its own count.
type server interface {
	count() (count, error)
}

// targets are the servers that the works need.
type targets struct {
	nginx *nginx
	echo  *echoServer
}

func (b *bench) startTargets(nginxBinary string) (t targets, _ error) {
	prefix, err := os.MkdirTemp(b.dir, "")
	for _, name := range []string{certificateFile, keyFile} {
		if err == nil {
			err = os.Link(filepath.Join(b.dir, name), filepath.Join(prefix, name))
		}
	}
	if err != nil {
		return t, err
	}
	if t.nginx, err = startNginx(b.ctx, nginxBinary, prefix, b.serverCore); err != nil {
		return t, err
	}
	if t.echo, err = startEchoServer(b.ctx, b.serverCore); err != nil {
		t.nginx.stop()
	}
	return t, err
}

func (t targets) stop() {
	t.nginx.stop()
	t.echo.stop()
}

// count is what a server has seen.
type count struct {
	Requests, Connections int64
	// Unexpected counts the requests that had the wrong protocol or got an error.
	Unexpected int64
}

func (c count) minus(earlier count) count {
	return count{c.Requests - earlier.Requests, c.Connections - earlier.Connections, c.Unexpected - earlier.Unexpected}
}

func servedDuring(s server, do func() error) (count, error) {
	before, err := s.count()
	if err == nil {
		err = do()
	}
	if err != nil {
		return count{}, err
	}
	after, err := s.count()
	return after.minus(before), err
}

// fetchCount reads the page that has a server's count.
func fetchCount(url string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	return fetch(ctx, url)
}

type serverProcess struct{ cmd *exec.Cmd }

// startServer runs a server's command, and waits until it gives its count.
func startServer(ctx context.Context, s server, command []string) (*serverProcess, error) {
	p := &serverProcess{exec.Command(command[0], command[1:]...)}
	p.cmd.Stderr = os.Stderr
	// In its own process group the server survives Ctrl-C, so that the tool can drain.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		_, err := s.count()
		if err == nil {
			return p, nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			p.stop()
			return nil, fmt.Errorf("%q did not start: %w", command, err)
		}
	}
}

// stop kills the server, which has no state to save. The error from Wait only reports that kill.
func (p *serverProcess) stop() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

// freeAddresses returns n different loopback addresses that nothing listens on.
func freeAddresses(n int) (addresses []string, _ error) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}
