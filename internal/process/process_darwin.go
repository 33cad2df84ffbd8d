package process

import (
	"os/exec"
	"regexp"

	"golang.org/x/sys/unix"
)

// The host name of a Mac follows its network, so it is left out.
func machineID() string {
	hardware, _ := exec.Command("/usr/sbin/ioreg", "-rd1", "-c", "IOPlatformExpertDevice").Output()
	return string(regexp.MustCompile(`"IOPlatformUUID" = "[^"]*"`).Find(hardware))
}

func bootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}

func pidSpace() string { return "" }

func startTime(pid int) (uint64, error) {
	const zombie = 5 // SZOMB in sys/proc.h
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return 0, err
	}
	if info.Proc.P_stat == zombie {
		return 0, errZombie
	}
	return uint64(info.Proc.P_starttime.Nano()), nil
}
