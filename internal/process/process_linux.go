package process

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
)

func machineID() string {
	id, _ := os.ReadFile("/etc/machine-id") // absent in many containers
	host, _ := os.Hostname()
	return strings.TrimSpace(string(id)) + " " + host
}

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})

var pidSpace = sync.OnceValue(func() string {
	space, _ := os.Readlink("/proc/self/ns/pid")
	return space
})

func startTime(pid int) (uint64, error) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return 0, err
	}
	// The command's name may hold anything, so fields are counted from its closing bracket.
	const stateField, startField = 0, 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startField {
		return 0, fmt.Errorf("the status of process %d is too short", pid)
	}
	if fields[stateField] == "Z" || fields[stateField] == "X" {
		return 0, errZombie
	}
	return strconv.ParseUint(fields[startField], 10, 64)
}
