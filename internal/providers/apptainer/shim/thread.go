//go:build linux

package shim

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// onOwnThread runs work on a thread that ends with it, so that work may change the thread's
// namespaces and capabilities. Goroutines that work starts do not share them.
func onOwnThread(work func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread never ends, and /proc shows it as the process. Keep it busy instead.
			defer runtime.UnlockOSThread()
			done <- onOwnThread(work)
			return
		}
		done <- work()
	}()
	return <-done
}

// inRoot runs work with a folder as its root, so that links in an image resolve as they will inside.
func inRoot(root string, work func() error) error {
	return onOwnThread(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		if err := unix.Chroot(root); err != nil {
			return &os.PathError{Op: "chroot", Path: root, Err: err}
		}
		if err := unix.Chdir("/"); err != nil {
			return err
		}
		return work()
	})
}

// enter moves this thread, and the processes that it starts, into the container.
func (c *container) enter() error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	for _, namespace := range c.namespaces {
		if err := unix.Setns(int(namespace.Fd()), 0); err != nil {
			return fmt.Errorf("join %s: %w", namespace.Name(), err)
		}
	}
	return nil
}

// inside runs work in the container, with all of the supervisor's capabilities.
func (c *container) inside(work func() error) error {
	return onOwnThread(func() error {
		if err := c.enter(); err != nil {
			return err
		}
		return work()
	})
}

// withFiles runs work in the container with root's power over its files and no other,
// since the container chooses where the paths lead.
func (c *container) withFiles(work func() error) error {
	return c.inside(func() error {
		if err := keepEffective(fileCapabilities); err != nil {
			return err
		}
		return work()
	})
}
