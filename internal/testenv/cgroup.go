package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const cgroupRoot = "/sys/fs/cgroup"

// Cgroup is a control group, read from the kernel rather than from the engine.
type Cgroup struct {
	t    testing.TB
	dirs map[string]string // by v1 controller; v2's is under ""
}

// Limits are those that one cgroup sets. Zero means unlimited.
type Limits struct {
	MilliCPU int64
	Memory   int64
	// MemoryAndSwap equals Memory when swap is capped.
	MemoryAndSwap int64
	Pids          int64
}

// Cgroup returns the cgroup of a running container.
func (e *Engine) Cgroup(t testing.TB, id string) Cgroup {
	t.Helper()
	return CgroupOf(t, e.Inspect(t, id).State.Pid)
}

// CgroupOf returns the cgroup of a process.
func CgroupOf(t testing.TB, pid int) Cgroup {
	t.Helper()
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	must(t, err)
	group := Cgroup{t: t, dirs: map[string]string{}}
	for line := range strings.Lines(string(data)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		for controller := range strings.SplitSeq(fields[1], ",") {
			group.dirs[controller] = filepath.Join(cgroupRoot, controller, fields[2])
		}
	}
	return group
}

// Parent is the cgroup above, where a sandbox's budget is.
func (c Cgroup) Parent() Cgroup {
	parent := Cgroup{t: c.t, dirs: map[string]string{}}
	for controller, dir := range c.dirs {
		parent.dirs[controller] = filepath.Dir(dir)
	}
	return parent
}

// V2 reports whether the controllers are in the unified hierarchy.
func (c Cgroup) V2() bool { return c.dirs["memory"] == "" }

// Dir is the folder that has a controller's files.
func (c Cgroup) Dir(controller string) string {
	if c.V2() {
		return c.dirs[""]
	}
	return c.dirs[controller]
}

// Read returns a file such as "memory.limit_in_bytes", without its last newline.
func (c Cgroup) Read(file string) string {
	c.t.Helper()
	controller, _, _ := strings.Cut(file, ".")
	data, err := os.ReadFile(filepath.Join(c.Dir(controller), file))
	must(c.t, err)
	return strings.TrimSpace(string(data))
}

// Limits reads the limits in force, on either version of cgroups.
func (c Cgroup) Limits() Limits {
	c.t.Helper()
	limits := Limits{Pids: c.number(c.Read("pids.max"))}
	if !c.V2() {
		limits.MilliCPU = 1000 * c.number(c.Read("cpu.cfs_quota_us")) / c.number(c.Read("cpu.cfs_period_us"))
		limits.Memory = c.number(c.Read("memory.limit_in_bytes"))
		limits.MemoryAndSwap = c.number(c.Read("memory.memsw.limit_in_bytes"))
		return limits
	}
	quota, period, _ := strings.Cut(c.Read("cpu.max"), " ")
	limits.MilliCPU = 1000 * c.number(quota) / c.number(period)
	limits.Memory = c.number(c.Read("memory.max"))
	if swap := c.Read("memory.swap.max"); swap != "max" {
		limits.MemoryAndSwap = limits.Memory + c.number(swap)
	}
	return limits
}

// number gives zero for each of the kernel's spellings of "unlimited".
func (c Cgroup) number(text string) int64 {
	c.t.Helper()
	if slices.Contains([]string{"max", "-1"}, text) {
		return 0
	}
	value, err := strconv.ParseInt(text, 10, 64)
	must(c.t, err)
	if value >= 1<<62 {
		return 0
	}
	return value
}
