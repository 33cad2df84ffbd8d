//go:build linux

package shim

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandform/sandform/internal/providers"
	"github.com/sandform/sandform/internal/providers/apptainer/disk"
)

// drainTime is how long output is awaited from what an ended command left running.
const drainTime = time.Second

// openStreams makes a child's standard streams. They belong to its user, so that it can open /dev/stdout.
func openStreams(terminal bool, uid int) (ours, theirs []*os.File, err error) {
	if terminal {
		ours, theirs, err = openTerminal()
	} else {
		ours, theirs, err = openPipes()
	}
	for _, file := range theirs {
		err = errors.Join(err, file.Chown(uid, -1))
	}
	if err != nil {
		disk.Close(append(ours, theirs...)...)
		return nil, nil, fmt.Errorf("make the command's streams: %w", err)
	}
	return ours, theirs, nil
}

func openPipes() (ours, theirs []*os.File, err error) {
	for stream := range 3 {
		our, their, err := os.Pipe()
		if err != nil {
			return ours, theirs, err
		}
		if stream == 0 {
			our, their = their, our
		}
		ours, theirs = append(ours, our), append(theirs, their)
	}
	return ours, theirs, nil
}

func openTerminal() (ours, theirs []*os.File, err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/pts/ptmx", flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	ours = []*os.File{os.NewFile(uintptr(master), "terminal")}
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return ours, nil, err
	}
	fd, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		return ours, nil, errno
	}
	slave := os.NewFile(fd, "terminal")
	return ours, []*os.File{slave, slave, slave}, nil
}

// outputs are the streams that carry standard output and, unless it is a terminal, standard error.
func outputs(streams []*os.File) []*os.File {
	if len(streams) == 1 {
		return streams
	}
	return streams[1:]
}

// copyOutput copies a stream to its end. Once its deadline has passed it takes only what is
// already there, so a slow reader loses nothing, and a process left running holds nobody up.
func copyOutput(to io.Writer, from *os.File) error {
	if to == nil {
		to = io.Discard
	}
	// The wrappers keep io.Copy from splicing, which would blur whose deadline had passed.
	_, err := io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		const largestPipe = 1 << 20
		rest, n := make([]byte, largestPipe), 0
		control(from, func(fd int) { n, _ = unix.Read(fd, rest) })
		_, err = to.Write(rest[:max(n, 0)])
	}
	if errors.Is(err, syscall.EIO) {
		return nil // a terminal's way to say that its other side is closed
	}
	return err
}

func endSoon(streams []*os.File) {
	for _, stream := range streams {
		_ = stream.SetDeadline(time.Now().Add(drainTime)) // it may be closed already
	}
}

// control lends a file's descriptor without making it block, as File.Fd would. It does nothing on a closed file.
func control(file *os.File, use func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

func resize(terminal *os.File, size providers.TerminalSize) {
	control(terminal, func(fd int) {
		_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: size.Width, Row: size.Height})
	})
}
