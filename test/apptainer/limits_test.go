//go:build linux

package apptainer_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandform/sandform/internal/testenv"
)

const (
	mebibyte = 1 << 20
	spinners = `["sh", "-c", "for i in 1 2 3 4; do while :; do :; done & done; wait"]`
)

func hog(mebibytes int) []string {
	return []string{"dd", "if=/dev/zero", "of=/dev/null", fmt.Sprintf("bs=%dM", mebibytes), "count=1"}
}

func cpuTime(t *testing.T, group testenv.Cgroup) time.Duration {
	file, unit := "cpuacct.usage", time.Nanosecond
	if group.V2() {
		file, unit = "cpu.stat", time.Microsecond
	}
	used, err := strconv.ParseInt(strings.Fields(strings.TrimPrefix(group.Read(file), "usage_usec"))[0], 10, 64)
	must(t, err)
	return time.Duration(used) * unit
}

// expectHalfACore measures over more than the counted time, so a slow machine can only lower the figure.
func expectHalfACore(t *testing.T, group testenv.Cgroup) {
	t.Helper()
	if quota := group.Limits().MilliCPU; quota != 500 {
		t.Errorf("the quota is %d millicores", quota)
	}
	began, before := time.Now(), cpuTime(t, group)
	time.Sleep(3 * time.Second)
	cores := (cpuTime(t, group) - before).Seconds() / time.Since(began).Seconds()
	if t.Logf("%.3f cores", cores); cores == 0 || cores > 0.55 {
		t.Errorf("the spinners used %.3f cores", cores)
	}
}

func TestHogsDieAtTheirLimit(t *testing.T) {
	p := limitedProject(t, `
sandbox "box" {
  count  = 2
  image  = IMAGE
  memory = "256MiB"
}
job "hog" {
  image      = IMAGE
  command    = "`+strings.Join(hog(300), " ")+`"
  memory     = "256MiB"
  networks   = []
  depends_on = [sandbox.box]
}`)
	p.Run("apply", "-auto-approve", "-keep-failed").ExpectCode(1)
	if job := p.Status().Resource("job.hog"); !job.OOMKilled {
		t.Errorf("the job is shown as %+v", job)
	}
	if got := p.Exec(append([]string{"box.0", "--"}, hog(300)...)...); got.Reason != "oom" || got.ExitCode != 137 {
		t.Errorf("the command gave %+v", got)
	}
	for _, address := range []string{"box.0", "box.1"} {
		p.OK(append([]string{"exec", address, "--"}, hog(200)...)...)
	}
	p.destroyCleanly()
}

func TestSpinnersAreThrottled(t *testing.T) {
	p := limitedProject(t, `
sandbox "box" {
  image = IMAGE
  cpu   = 0.5
}`)
	p.Apply()
	p.Sh("box", "for i in 1 2 3 4; do while :; do :; done >/dev/null 2>&1 & done")
	expectHalfACore(t, p.cgroup("sandbox.box"))
	p.destroyCleanly()
}

func TestABudgetHolds(t *testing.T) {
	config := `
sandbox "box" {
  image  = IMAGE
  memory = "128MiB"
  budget {
    cpu    = 0.5
    memory = "128MiB"
  }
  service "busy" {
    count   = 3
    image   = IMAGE
    command = ` + spinners + `
  }
}`
	p := limitedProject(t, config)
	p.Apply()
	p.ExpectNoChanges()
	expectHalfACore(t, p.cgroup("sandbox.box").Parent())

	p.configure(strings.Replace(config, spinners, `["sleep", "9999"]`, 1))
	p.Apply()
	p.OK(append([]string{"exec", "box", "--"}, hog(80)...)...)
	p.Sh("sandbox.box.service.busy[0]", "dd if=/dev/zero of=/dev/shm/held bs=1M count=80")
	if got := p.Exec(append([]string{"box", "--"}, hog(80)...)...); got.Reason != "oom" {
		t.Errorf("a hog that fits alone, but not beside its peer, gave %+v", got)
	}
	p.destroyCleanly()
}

func TestLimitsChangeInPlace(t *testing.T) {
	config := func(cpu, memory, pids string) string {
		return fmt.Sprintf("sandbox \"box\" {\nimage = IMAGE\ncpu = %s\nmemory = %q\npids = %s\nbudget { cpu = %[1]s }\n}", cpu, memory, pids)
	}
	p := limitedProject(t, config("0.5", "64MiB", "50"))
	p.Apply()
	id := p.record("sandbox.box").ID
	for _, step := range []struct {
		config string
		want   testenv.Limits
	}{
		{config("1", "unlimited", `"unlimited"`), testenv.Limits{MilliCPU: 1000}},
		{config("0.25", "32MiB", "20"), testenv.Limits{MilliCPU: 250, Memory: 32 * mebibyte, MemoryAndSwap: 32 * mebibyte, Pids: 20}},
	} {
		p.configure(step.config)
		p.Apply()
		if got := p.cgroup("sandbox.box").Limits(); got != step.want || p.record("sandbox.box").ID != id {
			t.Errorf("the limits are %+v, want %+v in the same container", got, step.want)
		}
	}
}

func TestACPUSetHolds(t *testing.T) {
	p := limitedProject(t, `
sandbox "box" {
  image  = IMAGE
  cpuset = "0"
  budget { cpu = 1 }
}`)
	result := p.Run("apply", "-auto-approve")
	if os.Geteuid() != 0 { // who is given no cpuset controller, as under systemd
		result.ExpectCode(1).ExpectStderr("cpuset limit can't be enforced")
		return
	}
	result.ExpectCode(0)
	p.ExpectNoChanges()
	p.expectSh("box", "nproc", "1")
	p.destroyCleanly()
}

func TestLimitsThatCannotHoldFailThePlan(t *testing.T) {
	p := newProject(t, `
sandbox "box" {
  image  = IMAGE
  memory = "1GiB"
  budget { cpu = 1 }
}`)
	if hasLimits() {
		t.Skip("this user has a cgroup")
	}
	p.Run("apply", "-auto-approve").ExpectCode(1).ExpectStderr(`"unlimited"`, "Slurm", "line 4", "line 5")
	if left := p.leftovers(); len(left) > 0 {
		t.Errorf("a failed plan made %q", left)
	}
}

func TestThirtyTwoSandboxesStartAtOnce(t *testing.T) {
	p := newProject(t, strings.Replace(oneSandbox, "LIMITS", "count = 32\nLIMITS", 1))
	p.Apply("-parallelism", "32", "-attempts", "1")
	status := p.Status()
	for i := range 32 {
		address := fmt.Sprintf("sandbox.box[%d]", i)
		if got := status.Resource(address); got.Status != "ready" {
			t.Errorf("%s is %+v", address, got)
		}
		want := testenv.Limits{MilliCPU: 1000, Memory: 64 * mebibyte, MemoryAndSwap: 64 * mebibyte, Pids: 4096}
		if hasLimits() && p.cgroup(address).Limits() != want {
			t.Errorf("%s has the limits %+v", address, p.cgroup(address).Limits())
		}
	}
	p.destroyCleanly()
}
