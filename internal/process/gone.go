package process

import (
	"errors"
	"syscall"
)

var errZombie = errors.New("the process has exited")

// isGone asks the kernel, because /proc may hide other users' processes.
func isGone(pid int, readErr error) bool {
	return errors.Is(readErr, errZombie) || pid <= 0 || errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
}
