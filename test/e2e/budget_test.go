package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/system"

	"github.com/sandform/sandform/internal/testenv"
)

func budgetBlock(cpu, memory string) string {
	return fmt.Sprintf("budget {\ncpu = %s\nmemory = %q\n}", cpu, memory)
}

// holder declares a sandbox that has no container of its own.
func holder(name string, body ...string) string {
	return fmt.Sprintf("sandbox %q {\n%s\n}\n", name, strings.Join(body, "\n"))
}

// foldersOf lists the folders that a cgroup has now, in any hierarchy.
func foldersOf(t testing.TB, group testenv.Cgroup) []string {
	t.Helper()
	pattern := group.Dir("memory")
	if !group.V2() {
		pattern = strings.Replace(pattern, "/memory/", "/*/", 1)
	}
	folders, err := filepath.Glob(pattern)
	if err != nil {
		t.Fatal(err)
	}
	return folders
}

func expectCgroupGone(t testing.TB, group testenv.Cgroup) {
	t.Helper()
	if left := foldersOf(t, group); len(left) > 0 {
		t.Errorf("the budget's cgroup is left in %v", left)
	}
}

// expectBudget leaves pids out: a budget does not set them.
func expectBudget(t testing.TB, what string, group testenv.Cgroup, milliCPU, mebibytes int64) {
	t.Helper()
	expectCgroup(t, what, group, capped(milliCPU, mebibytes, 0))
}

// liftBudget takes the limits off behind sandform's back.
func liftBudget(p *Project, group testenv.Cgroup) {
	p.T.Helper()
	files, none := []string{"memory.memsw.limit_in_bytes", "memory.limit_in_bytes", "cpu.cfs_quota_us"}, "-1"
	if group.V2() {
		files, none = []string{"memory.swap.max", "memory.max", "cpu.max"}, "max"
	}
	for _, file := range files {
		controller, _, _ := strings.Cut(file, ".")
		if err := os.WriteFile(filepath.Join(group.Dir(controller), file), []byte(none), 0); os.IsPermission(err) {
			testenv.Unavailable(p.T, "changing a cgroup takes root")
		} else {
			p.must(err)
		}
	}
}

func TestBudgetHoldsBusyServicesTogether(t *testing.T) {
	t.Parallel()
	p := New(t, holder("a", budgetBlock("0.5", "256MiB"), busyboxBlock("service", "busy", "count = 3", "init = true", "command = "+fourSpinners)))
	p.Apply()
	budget := p.Cgroup("sandbox.a.service.busy[0]").Parent()
	expectBudget(t, "the budget", budget, 500, 256)
	for i := range 3 {
		member := p.Cgroup(fmt.Sprintf("sandbox.a.service.busy[%d]", i))
		if member.Parent().Dir("cpu") != budget.Dir("cpu") || member.Limits().MilliCPU != 500 {
			t.Errorf("service %d has %+v in %s", i, member.Limits(), member.Dir("cpu"))
		}
	}
	expectCores(t, "three busy services under a budget of 0.5", budget)
	p.ExpectNoChanges()
	p.Destroy()
	expectCgroupGone(t, budget)
}

func TestBudgetHoldsHogsTogether(t *testing.T) {
	t.Parallel()
	p := New(t, holder("a", "count = 2", `memory = "100MiB"`, budgetBlock("1", "128MiB"),
		busyboxBlock("service", "hog", "count = 2", "init = true", "command = "+hogCommand(80))))
	p.Apply()
	const first, second, other = "sandbox.a[0].service.hog[0]", "sandbox.a[0].service.hog[1]", "sandbox.a[1].service.hog[0]"
	budget, otherID := p.Cgroup(first).Parent(), p.ContainerID(other)
	for _, address := range []string{other, first} {
		group := p.Cgroup(address)
		wakeHog(p, address)
		testenv.Eventually(t, address+" to fit alone", func() bool {
			return cgroupNumber(t, group, "memory.usage_in_bytes", "memory.current") > 80*mebibyte
		})
	}
	wakeHog(p, second)
	awaitOOMDeath(p, first) // the kernel picks the larger one

	peak := cgroupNumber(t, budget, "memory.max_usage_in_bytes", "memory.peak")
	t.Logf("measured: two hogs of 80 MiB under a budget of 128 MiB peaked at %.2f MiB", float64(peak)/mebibyte)
	// The kernel lets a dying process overdraw by a few pages.
	if peak < 120*mebibyte || peak > 129*mebibyte {
		t.Errorf("the budget of 128 MiB peaked at %d bytes", peak)
	}
	if state := p.Engine.Inspect(t, otherID).State; !state.Running || state.OOMKilled {
		t.Errorf("the other copy's hog is %+v", state)
	}
}

// Each route to the cgroup goes through a budget's whole life.
func TestBudgetLife(t *testing.T) {
	t.Parallel()
	for route, env := range map[string]string{"direct": "SANDFORM_DOCKER_PORTABLE=", "helper": "SANDFORM_DOCKER_PORTABLE=1"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			config := func(cpu, memory string) string {
				return busyboxBlock("sandbox", "a", "networks = []", `memory = "1GiB"`, budgetBlock(cpu, memory))
			}
			p := New(t, config("0.5", "128MiB")).WithEnv(env)
			p.Apply()
			id, budget := p.ContainerID("sandbox.a"), p.Cgroup("sandbox.a").Parent()
			expectBudget(t, "the new budget", budget, 500, 128)

			p.Configure(config("1", "256MiB"))
			p.Apply()
			expectBudget(t, "the raised budget", budget, 1000, 256)
			p.Configure(config("0.3", "64MiB"))
			p.Apply()
			expectBudget(t, "the lowered budget", budget, 300, 64)
			if p.ContainerID("sandbox.a") != id || p.Cgroup("sandbox.a").Limits().MilliCPU != 300 {
				t.Errorf("the container did not follow its budget in place: %+v", p.Cgroup("sandbox.a").Limits())
			}
			p.ExpectNoChanges()

			liftBudget(p, budget)
			p.OK("exec", "-image", testenv.Busybox, "a", "--", "true")
			expectBudget(t, "the budget after a start", budget, 300, 64)

			p.Delete(".sandform/" + p.Deployment())
			p.Destroy()
			p.ExpectNothingLeft()
			expectCgroupGone(t, budget)
		})
	}
}

func TestBudgetDriftIsPlannedAndMended(t *testing.T) {
	t.Parallel()
	p := New(t, busyboxBlock("sandbox", "a", "networks = []", budgetBlock("0.5", "128MiB")))
	p.Apply()
	id, budget := p.ContainerID("sandbox.a"), p.Cgroup("sandbox.a").Parent()

	liftBudget(p, budget)
	expectActions(t, p.Plan(), "update sandbox.a.budget")
	expectBudget(t, "the budget after a mere plan", budget, 0, 0)
	p.Apply()
	expectBudget(t, "the mended budget", budget, 500, 128)
	if p.ContainerID("sandbox.a") != id {
		t.Error("the container was replaced")
	}

	// A reboot stops the containers and forgets the cgroup.
	p.must(p.Engine.Client.ContainerStop(testenv.Context(t), id, container.StopOptions{Timeout: new(0)}))
	testenv.Eventually(t, "the cgroup's removal", func() bool {
		return !slices.ContainsFunc(foldersOf(t, budget), func(folder string) bool { return os.Remove(folder) != nil })
	})
	if step := p.Plan().Step("sandbox.a.budget"); step.Action == "" {
		t.Error("the plan misses the lost budget")
	}
	expectCgroupGone(t, budget)
	p.Apply()
	expectBudget(t, "the budget after a reboot", p.Cgroup("sandbox.a").Parent(), 500, 128)
	p.ExpectNoChanges()
}

func TestBudgetAndLimitsHoldAThrowawayContainer(t *testing.T) {
	t.Parallel()
	p := New(t, busyboxBlock("sandbox", "a", "cpu = 0.4", `memory = "96MiB"`, "pids = 77", budgetBlock("0.5", "128MiB")))
	p.Apply()
	budget := p.Cgroup("sandbox.a").Parent()
	p.Delete("sandform.hcl")

	visitor := p.Start("exec", "-image", testenv.Redis, "a", "--", "sh", "-c", "echo here; until [ -e /tmp/go ]; do sleep 0.2; done; "+
		"exec dd if=/dev/zero of=/dev/null bs=200M count=1")
	visitor.AwaitOutput("here")
	id := p.ContainerID("sandbox.a.exec")
	group := p.Engine.Cgroup(t, id)
	expectCgroup(t, "the throwaway container", group, capped(400, 96, 77))
	if group.Parent().Dir("memory") != budget.Dir("memory") {
		t.Errorf("it is in %s, outside the budget", group.Dir("memory"))
	}
	p.must(os.WriteFile("/proc/"+strconv.Itoa(p.Engine.Inspect(t, id).State.Pid)+"/root/tmp/go", nil, 0o644))
	visitor.Wait().ExpectCode(137)
	p.Destroy()
	expectCgroupGone(t, budget)
}

func TestBudgetThatCannotHoldFailsThePlan(t *testing.T) {
	t.Parallel()
	p := newFaulty(t, busyboxBlock("sandbox", "a", budgetBlock("0.5", "128MiB")))
	p.WithEnv("SANDFORM_CGROUP_PARENT=not/absolute").Run("plan").ExpectCode(1).ExpectStderr("sandform.hcl", "budget", "cgroup_parent")
	p.proxy.Always(callsTo("/info"), rewriteReply(t, func(info *system.Info) { info.CgroupDriver = "none" }))
	p.Run("apply", "-auto-approve").ExpectCode(1).ExpectStderr("sandform.hcl", "can't be enforced", `driver is "none"`)
	p.ExpectNothingLeft()
}

func TestBudgetedStackAnswersBesideHogsAndSpinners(t *testing.T) {
	t.Parallel()
	store := func(name string) string {
		return fmt.Sprintf("service %q {\nimage = %q\nready { tcp = 6379 }\n}", name, testenv.Redis)
	}
	web := func(name string) string {
		return busyboxBlock("service", name, "init = true", `command = ["httpd", "-f", "-h", "/etc"]`, "ready { tcp = 80 }")
	}
	p := New(t, holder("stack", "cpu = 0.5", `memory = "64MiB"`, budgetBlock("1", "256MiB"), store("db"), store("cache"), store("queue"), web("api"), web("web"))+
		busyboxBlock("sandbox", "spin", "cpu = 0.25", "init = true", "command = "+fourSpinners)+
		busyboxBlock("sandbox", "hog", "cpu = 0.25", `memory = "64MiB"`, "init = true",
			`command = ["sh", "-c", "while :; do dd if=/dev/zero of=/dev/null bs=200M count=1; sleep 1; done"]`))
	p.Apply()
	answers := p.Sh("stack.db", "for s in db cache queue; do redis-cli -h $s ping; done; for s in api web; do wget -qO- $s/passwd | grep -c ^root; done")
	if answers != "PONG\nPONG\nPONG\n1\n1" {
		t.Errorf("the stack answered %q", answers)
	}
	budget := p.Cgroup("sandbox.stack.service.db").Parent()
	expectBudget(t, "the stack", budget, 1000, 256)
	for _, name := range []string{"db", "cache", "queue", "api", "web"} {
		group := p.Cgroup("sandbox.stack.service." + name)
		expectCgroup(t, name, group, capped(500, 64, 4096))
		if group.Parent().Dir("memory") != budget.Dir("memory") {
			t.Errorf("%s is in %s, outside the budget", name, group.Dir("memory"))
		}
	}
	for _, view := range []*Project{p, p.WithEnv("SANDFORM_DOCKER_PORTABLE=1")} {
		memory := map[string]int64{}
		for _, resource := range Decode[usageStatus](view.OK("status", "-usage", "-json")).Resources {
			memory[resource.Address] = resource.Usage.Memory
		}
		if db := memory["sandbox.stack.service.db"]; db == 0 || memory["sandbox.stack.budget"] <= db {
			t.Errorf("the budget's usage does not cover its members: %v", memory)
		}
	}
	p.Destroy()
	p.ExpectNothingLeft()
	expectCgroupGone(t, budget)
}
