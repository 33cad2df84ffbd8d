package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sandform/sandform/internal/process"
	"github.com/sandform/sandform/internal/testenv"
)

func withSandformOnPath(p *Project) *Project {
	p.T.Helper()
	bin := p.T.TempDir()
	p.must(os.Symlink(Binary(p.T), filepath.Join(bin, "sandform")))
	return p.WithEnv("PATH=" + bin + ":" + os.Getenv("PATH"))
}

// watcherOf finds the child of a `run` that cleans up after it.
func watcherOf(t *testing.T, run *Process) int {
	t.Helper()
	statuses, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range statuses {
		status, _ := os.ReadFile(file)
		command, _ := os.ReadFile(filepath.Join(filepath.Dir(file), "cmdline"))
		if strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", run.Cmd.Process.Pid)) && strings.Contains(string(command), "__watch") {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			return pid
		}
	}
	t.Fatal("run has no watcher")
	return 0
}

// awaitCleanUp waits, giving no command that changes anything, until the engine and the ledger are empty.
func awaitCleanUp(p *Project) {
	p.T.Helper()
	testenv.Eventually(p.T, "the clean-up", func() bool {
		return len(p.Objects()) == 0 && p.OK("state", "list", "-deployment", p.Deployment()).Stdout == ""
	})
	p.ExpectNothingLeft()
}

func TestRunGivesItsCommandTheDeployment(t *testing.T) {
	t.Parallel()
	p := New(t, oneAgent+`
output "word" { value = "two words" }
output "list" { value = [1, "a"] }
`)
	const script = `cd /; read -r line; echo "$line|$SANDFORM_OUTPUT_word|$SANDFORM_OUTPUT_list|$SANDFORM_OUTPUT_stale"
		sandform reset agent >&2 && sandform exec agent -- echo inside; echo "$SANDFORM_DEPLOYMENT" >&2; exit 42`
	outer := testenv.UniqueName("outer")
	run := withSandformOnPath(p).WithEnv("SANDFORM_DEPLOYMENT="+outer, "SANDFORM_OUTPUT_stale=x").Command("run", "--", "sh", "-c", script)
	run.WithStdin("input\n").Start().Await("the deployment", func() bool { return len(p.Objects()) > 0 })
	result := run.Wait().ExpectCode(42).ExpectNoOutput(outer)
	if want := "input|two words|[1,\"a\"]|\ninside\n"; result.Stdout != want {
		t.Errorf("want only %q on standard output\n%s", want, result)
	}
	p.ExpectNothingLeft()
}

func TestRunAlwaysDestroys(t *testing.T) {
	t.Parallel()
	p := New(t, `project = "run"`+oneAgent+`output "word" { value = "hello" }`)
	run := func(args ...string) *Result {
		defer p.ExpectNothingLeft()
		return p.Run(append([]string{"run", "-deployment", testenv.UniqueName("run")}, args...)...)
	}
	run("-in", "agent", "--", "sh", "-c", "echo $SANDFORM_OUTPUT_word $SANDFORM_MEMORY; exit 5").ExpectCode(5).ExpectStdout("hello 6")
	run("-in", "nobody", "--", "true").ExpectCode(125).ExpectStderr("nobody")
	run("-timeout", "100ms", "--", "sleep", "600").ExpectCode(124)
	run("--", "no-such-program").ExpectCode(127)

	p.Write("broken.sandform.hcl", "job \"broken\" {\n image = \"sandform-test/busybox\"\n networks = []\n command = [\"false\"]\n}")
	run("--", "echo", "ran anyway").ExpectCode(125).ExpectStderr("job.broken").ExpectNoOutput("ran anyway")
}

func TestRunSaysWhereAKeptVolumeStays(t *testing.T) {
	t.Parallel()
	p := New(t, `project = "run"
variable "keep" { default = true }
volume "cache" { keep = var.keep }`)
	name := testenv.UniqueName("kept")
	p.OK("run", "-deployment", name, "--", "true").ExpectStderr("volume.cache", "stays in deployment "+name)
	p.Apply("-deployment", name, "-var", "keep=false")
	p.OK("destroy", "-deployment", name, "-auto-approve").ExpectOutput("1 removed")
}

func TestRunLeavesAnExistingDeploymentAlone(t *testing.T) {
	t.Parallel()
	p := New(t, `project = "run"`+oneAgent)
	name := testenv.UniqueName("taken")
	p.Apply("-deployment", name)
	id := p.ContainerID("sandbox.agent")
	p.Run("run", "-deployment", name, "--", "true").ExpectCode(125).ExpectStderr(name)
	p.Delete(".sandform")
	p.Run("run", "-deployment", name, "--", "true").ExpectCode(125).ExpectStderr(name)
	if p.ContainerID("sandbox.agent") != id {
		t.Error("the container was replaced")
	}
}

func TestRunPassesSignalsOn(t *testing.T) {
	t.Parallel()
	for script, code := range map[string]int{"trap - TERM": 143, "trap '' TERM": 137} {
		p := New(t, oneAgent)
		run, grandchild := startRunWithGrandchild(p, script)
		run.Signal(syscall.SIGTERM)
		run.Wait().ExpectCode(code)
		p.Deployment()
		p.ExpectNothingLeft()
		awaitDeath(t, grandchild)
	}
}

func TestRunSharesTheTerminal(t *testing.T) {
	t.Parallel()
	p := New(t, oneAgent)
	run := startOnTerminal(p, "run", "--", "sh", "-c", `echo name?; read -r name; echo "hello $name"; exec sleep 600`)
	run.expect("name?")
	run.press("you\n")
	run.expect("hello you")
	p.noteDeployments(nil)
	run.press("\x03")
	run.Wait().ExpectCode(130)
	p.Deployment()
	p.ExpectNothingLeft()
}

func startRunWithGrandchild(p *Project, prelude string) (*Process, process.Identity) {
	p.T.Helper()
	run := p.Start("run", "--", "sh", "-c", prelude+"; sleep 600 & echo $! > pid; echo started; wait")
	run.AwaitOutput("started")
	pid, _ := strconv.Atoi(strings.TrimSpace(p.Read("pid")))
	grandchild, err := process.Of(pid)
	p.must(err)
	return run, grandchild
}

func awaitDeath(t *testing.T, identity process.Identity) {
	t.Helper()
	testenv.Eventually(t, "the end of the command's child", func() bool { return identity.Liveness() == process.Dead })
}

func TestRunKilled(t *testing.T) {
	t.Parallel()
	t.Run("while its command runs", func(t *testing.T) {
		p := New(t, oneAgent)
		run, grandchild := startRunWithGrandchild(p, "trap '' TERM")
		run.Kill()
		awaitCleanUp(p)
		awaitDeath(t, grandchild)
	})
	t.Run("with its group, in mid-apply", func(t *testing.T) {
		p := New(t, fleetConfig)
		run := p.Start("run", "-var", "copies=6", "--", "sleep", "600")
		run.AwaitOutput("sandbox.agent[0]: creating, attempt 1")
		p.must(syscall.Kill(-run.Cmd.Process.Pid, syscall.SIGKILL))
		run.Wait()
		awaitCleanUp(p)
	})
}
