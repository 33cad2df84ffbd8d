package docker

import (
	"bytes"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sandform/sandform/internal/cgroup"
	"github.com/sandform/sandform/internal/providers"
)

// recoverOOM finds an OOM death that the engine missed. On version 2 systemd may remove a dead
// container's cgroup before the engine has read it, and then only the kernel's log knows.
func (p *Provider) recoverOOM(object *providers.Object) {
	if object.OOMKilled || object.State != providers.StateExited || object.ExitCode != exitKilled {
		return
	}
	if p.direct && cgroup.At(cgroup.Root, "/").Unified() {
		object.OOMKilled = kernelLogHas(func(record []byte) bool { return reportsOOMKill(record, object.ID) })
	}
}

func reportsOOMKill(record []byte, id string) bool {
	_, victim, _ := bytes.Cut(record, []byte(",task_memcg="))
	group, _, _ := bytes.Cut(victim, []byte(","))
	return bytes.Contains(group, []byte(id))
}

// kernelLogHas is false too where the log is closed to us, as it usually is to all but root.
func kernelLogHas(matches func(record []byte) bool) bool {
	// Not os.Open, whose reads would wait for the next record at the end.
	log, err := unix.Open("/dev/kmsg", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(log) }()
	for record := make([]byte, 8<<10); ; {
		switch n, err := unix.Read(log, record); {
		case errors.Is(err, unix.EPIPE), errors.Is(err, unix.EINTR): // EPIPE: old records were overwritten meanwhile
		case err != nil || n == 0:
			return false
		case matches(record[:n]):
			return true
		}
	}
}
