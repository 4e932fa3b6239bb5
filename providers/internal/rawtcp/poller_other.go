//go:build unix && !linux

package rawtcp

import "net"

func forWorker(tcp *net.TCPConn, _ int) socket { return tcp }
