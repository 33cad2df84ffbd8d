package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/sandform/sandform/internal/testenv"
)

// memoryHog takes memory until the kernel ends it.
const memoryHog = "exec dd if=/dev/zero of=/dev/null bs=512M count=4"

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

// awaitNoProcess waits until no process of a container has text in its command line.
func awaitNoProcess(p *Project, address, text string) {
	p.T.Helper()
	testenv.Eventually(p.T, "the end of "+text, func() bool { return !strings.Contains(p.Sh(address, "ps -o args"), text) })
}

func TestExecPassesEverythingThrough(t *testing.T) {
	t.Parallel()
	p := New(t, oneAgent)
	p.Apply()

	result := p.Run("exec", "agent", "--", "sh", "-c", "echo out; echo err >&2; exit 7").ExpectCode(7)
	if result.Stdout != "out\n" || result.Stderr != "err\n" {
		t.Errorf("the streams are mixed up:\n%s", result)
	}
	p.Run("exec", "agent", "--", "no-such-program").ExpectCode(127)
	p.OK("exec", "agent", "--", "echo", "-json", "--", "-t").ExpectStdout("-json -- -t\n")
	p.WithEnv("PASSED=on").OK("exec", "--user", "nobody", "agent", "-workdir=/tmp", "-env", "A=-x $(y)", "-env", "PASSED",
		"--", "sh", "-c", `echo "$(id -un) $PWD $A $PASSED"`).ExpectStdout("nobody /tmp -x $(y) on\n")

	data := noise(3 << 20)
	if echoed := p.Command("exec", "-i", "agent", "--", "cat").WithStdin(data).Run().ExpectCode(0).Stdout; echoed != data {
		t.Errorf("%d bytes went in, and %d others came out", len(data), len(echoed))
	}
	exact := Decode[struct {
		Bytes []byte `json:"stdout_base64"`
	}](p.Command("exec", "-i", "-json", "agent", "--", "cat").WithStdin(data[:5000]).Run())
	if string(exact.Bytes) != data[:5000] {
		t.Error("binary output did not survive -json")
	}
	if unread := p.Command("exec", "agent", "--", "cat").WithStdin("mine").Run().ExpectCode(0); unread.Stdout != "" {
		t.Errorf("input was passed without -i:\n%s", unread)
	}
}

func TestExecSaysWhoseFaultItWas(t *testing.T) {
	t.Parallel()
	p := New(t, oneAgent)
	p.Apply()
	expect := func(got Exec, reason string, code int) {
		t.Helper()
		if got.Reason != reason || got.ExitCode != code {
			t.Fatalf("got %+v, want %s with %d", got, reason, code)
		}
	}
	expect(p.Exec("agent", "--", "sh", "-c", "kill -9 $$"), "exited", 137)
	expect(p.Exec("agent", "--", "sh", "-c", memoryHog), "oom", 137)
	p.Run("exec", "agent", "--", "sh", "-c", memoryHog).ExpectCode(137).ExpectStderr("oom", "64MiB")
	expect(p.Exec("agnet", "--", "true"), "engine_error", 125)
	expect(p.WithEnv("DOCKER_HOST=unix://"+p.Path("absent.sock")).Exec("agent", "--", "true"), "engine_error", 125)

	capped := p.Exec("-max-output", "4", "agent", "--", "sh", "-c", "echo abcé; seq 100000 >&2; exit 3")
	if expect(capped, "exited", 3); !capped.Truncated || capped.Stdout != "abc" || capped.Stderr != "1\n2\n" {
		t.Errorf("with a cap: %+v", capped)
	}
	p.OK("exec", "-max-output", "1KiB", "agent", "--", "seq", "100000").ExpectStderr("truncated").ExpectNoOutput("1000")

	p.must(p.Engine.Client.ContainerKill(testenv.Context(t), p.ContainerID("sandbox.agent"), "KILL"))
	testenv.Eventually(t, "the sandbox's end", func() bool { return p.Status().Resource("sandbox.agent").Status == "exited" })
	expect(p.Exec("agent", "--", "true"), "sandbox_dead", 125)
	p.Run("exec", "agent", "--", "true").ExpectCode(125).ExpectStderr("sandbox_dead")
	p.OK("reset", "agent")
	expect(p.Exec("agent", "--", "true"), "exited", 0)
}

func TestExecEndsItsCommand(t *testing.T) {
	t.Parallel()
	p := New(t, oneAgent)
	p.Apply()
	const loopWithChild = "sleep 98765 & echo so far; while :; do sleep 0.1; done"

	timedOut := p.Exec("-timeout", "3s", "agent", "--", "sh", "-c", loopWithChild)
	if timedOut.Reason != "timeout" || timedOut.ExitCode != 124 || timedOut.Stdout != "so far\n" || timedOut.DurationMS < 3000 {
		t.Errorf("after a timeout: %+v", timedOut)
	}
	if left := p.Sh("agent", "ps -o args"); strings.Contains(left, "98765") {
		t.Errorf("the command or its child outlived the timeout:\n%s", left)
	}

	interrupted := p.Start("exec", "agent", "--", "sh", "-c", loopWithChild)
	interrupted.AwaitOutput("so far")
	interrupted.Signal(syscall.SIGTERM)
	interrupted.Wait().ExpectCode(143)
	awaitNoProcess(p, "agent", "98765")

	reader, writer, err := os.Pipe()
	p.must(err)
	defer func() { _ = writer.Close() }()
	p.must(reader.Close())
	flood := p.Command("exec", "agent", "--", "yes", "98765")
	flood.Cmd.Stdout = writer
	flood.Run().ExpectCode(141)
	awaitNoProcess(p, "agent", "98765")
}

func TestExecOnATerminal(t *testing.T) {
	t.Parallel()
	p := New(t, oneAgent)
	p.Apply()
	shell := startOnTerminal(p, "exec", "-it", "agent", "--", "sh")
	shell.expect("# ")
	shell.press(`until [ "$(stty size)" = "30 100" ]; do sleep 0.1; done; echo first $((6*7))` + "\r")
	shell.expect("first 42")
	p.must(pty.Setsize(shell.keyboard, &pty.Winsize{Cols: 120, Rows: 40}))
	shell.press(`until [ "$(stty size)" = "40 120" ]; do sleep 0.1; done; sh -c 'echo second $((6*7)); exec sleep 999'` + "\r")
	shell.expect("second 42")
	shell.press("\x03") // It must reach the sleep, and not sandform.
	shell.expect("^C")
	shell.press("exit 9\r")
	shell.Wait().ExpectCode(9)

	if after, err := term.GetState(int(shell.keyboard.Fd())); err != nil || *after != *shell.settings {
		t.Error("the terminal was left in raw mode")
	}
}

func TestExecInAThrowawayContainer(t *testing.T) {
	t.Parallel()
	p := New(t, oneAgent)
	p.Apply()
	p.Run("exec", "-image", testenv.Redis, "agent", "--", "sh", "-c", "redis-cli --version; exit 4").ExpectCode(4).ExpectStdout("redis-cli")
	if objects := p.Objects(); len(objects) != 1 {
		t.Errorf("the throwaway container is still there: %q", objects)
	}
	p.ExpectNoChanges()
}

func TestAThrowawayContainerReachesALoneServiceByName(t *testing.T) {
	t.Parallel()
	p := New(t, fmt.Sprintf("sandbox \"box\" {\n service \"db\" {\n image = %q\n ready { tcp = 6379 }\n }\n}", testenv.Redis))
	p.Apply()
	p.OK("exec", "-image", testenv.Redis, "box", "--", "redis-cli", "-h", "db", "ping").ExpectStdout("PONG")
}
