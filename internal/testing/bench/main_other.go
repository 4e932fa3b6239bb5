//go:build !linux

package main

import "log"

func main() {
	log.Fatal("bench needs Linux, to pin processes to cores and to count the CPU of those that detach")
}
