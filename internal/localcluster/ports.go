package localcluster

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
)

const (
	loopback = "127.0.0.1"
	// These lie below the kernel's range for outgoing connections, which could take a stopped server's port.
	firstPort, portCount = 20000, 12000
)

// handedOut holds the ports that this process has picked: their servers may not be listening yet.
var handedOut sync.Map

// keptPort returns the port that dir has on record under name, or records a new one if that is taken.
func keptPort(dir, name string) (int, error) {
	path := filepath.Join(dir, name+".port")
	if saved, err := os.ReadFile(path); err == nil {
		if port, err := strconv.Atoi(string(saved)); err == nil && isFree(port) {
			return port, nil
		}
	}
	port, err := FreePort()
	if err != nil {
		return 0, err
	}
	return port, os.WriteFile(path, []byte(strconv.Itoa(port)), 0o600)
}

// FreePort returns an unused loopback port, a different one on each call.
func FreePort() (int, error) {
	for range 100 {
		port := firstPort + rand.IntN(portCount)
		if _, taken := handedOut.LoadOrStore(port, true); !taken && isFree(port) {
			return port, nil
		}
	}
	return 0, errors.New("found no free port on " + loopback)
}

func isFree(port int) bool {
	listener, err := net.Listen("tcp", address(port))
	return err == nil && listener.Close() == nil
}

func address(port int) string { return fmt.Sprintf("%s:%d", loopback, port) }
