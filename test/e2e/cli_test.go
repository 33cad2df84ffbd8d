package e2e

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/sandform/sandform/internal/testenv"
	"github.com/sandform/sandform/test/capture"
)

const oneAgent = `
sandbox "agent" {
  image  = "sandform-test/busybox"
  memory = "64MiB"
}
`

// onTerminal is a command whose three streams are one pseudo-terminal.
type onTerminal struct {
	*Process
	keyboard *os.File
	screen   capture.Buffer
	settings *term.State // as they were before the command
}

func startOnTerminal(p *Project, args ...string) *onTerminal {
	p.T.Helper()
	keyboard, device, err := pty.Open()
	p.must(err)
	p.T.Cleanup(func() { _, _ = keyboard.Close(), device.Close() })
	p.must(pty.Setsize(keyboard, &pty.Winsize{Cols: 100, Rows: 30}))
	session := &onTerminal{Process: p.WithEnv("TERM=xterm").Command(args...), keyboard: keyboard}
	session.settings, err = term.GetState(int(keyboard.Fd()))
	p.must(err)
	session.Cmd.Stdin, session.Cmd.Stdout, session.Cmd.Stderr = device, device, device
	session.Cmd.SysProcAttr.Setctty = true
	session.Start()
	go func() { _, _ = io.Copy(&session.screen, keyboard) }()
	return session
}

func (s *onTerminal) expect(text string) {
	s.project.T.Helper()
	defer func() {
		if s.project.T.Failed() {
			s.project.T.Logf("the screen: %q", s.screen.String())
		}
	}()
	testenv.Eventually(s.project.T, text+" on the screen", func() bool { return strings.Contains(s.screen.String(), text) })
}

func (s *onTerminal) press(keys string) {
	_, err := s.keyboard.WriteString(keys)
	s.project.must(err)
}

func TestCLIUsageErrors(t *testing.T) {
	t.Parallel()
	p := NewOffline(t, oneAgent)
	for line, want := range map[string]string{
		"aply":                      `Did you mean "apply"?`,
		"state lst":                 `Did you mean "list"?`,
		"apply -auto-aprove":        `Did you mean "-auto-approve"?`,
		"plan extra":                `unexpected operand "extra"`,
		"plan -out":                 "-out needs a value",
		"plan -json -markdown":      "exclude each other",
		"logs -f":                   "-follow",
		"logs -tail some":           `-tail is "some"`,
		"apply -ttl 5":              "with a unit",
		"cp a b":                    "ADDRESS:PATH",
		"graph -format png":         "mermaid or dot",
		"output -raw":               "needs the name",
		"apply missing.plan":        "missing.plan",
		"init":                      "exists already",
		"validate -f elsewhere.hcl": "elsewhere.hcl",
	} {
		p.Run(strings.Fields(line)...).ExpectCode(1).ExpectStderr(want)
	}
	for line, want := range map[string]string{
		"exec agent ls -l":              `must follow "--"`,
		"exec agent --":                 `must follow "--"`,
		"exec -timeout soon a -- ls":    `-timeout is "soon"`,
		"exec -max-output lots a -- ls": `-max-output is "lots"`,
		"run true":                      `must follow "--"`,
	} {
		p.Run(strings.Fields(line)...).ExpectCode(125).ExpectStderr(want)
	}
	p.Run("destroy", "-auto-approve", "-deployment", "").ExpectCode(1).ExpectStderr("-deployment needs a value")
	p.Run("state", "forget", "").ExpectCode(1).ExpectStderr("empty")
	p.Run("plan", "-out", "sandform.hcl").ExpectCode(1).ExpectStderr("another name")
	p.WithEnv("SANDFORM_LOG=loud").Run("validate").ExpectCode(1).ExpectStderr("SANDFORM_LOG")
	if _, err := os.Stat(p.Path(".sandform")); err == nil {
		t.Error("a refused command made a state folder")
	}
}

func TestCLIInitValidateAndFmt(t *testing.T) {
	t.Parallel()
	p := NewOffline(t, "")
	p.Run("validate").ExpectCode(1).ExpectStderr("No configuration")
	p.OK("init")
	p.OK("validate")
	p.OK("fmt", "-check")

	const untidy, tidy = "sandbox \"a\" {\nimage=\"x\"\n}", "sandbox \"a\" {\n  image = \"x\"\n}\n"
	p.Write("real.txt", untidy)
	p.must(os.Chmod(p.Path("real.txt"), 0o640))
	p.must(os.Symlink("real.txt", p.Path("more.sandform.hcl")))
	p.Run("fmt", "-check", "-diff").ExpectCode(1).ExpectStdout("more.sandform.hcl", `+  image = "x"`)
	if p.Read("real.txt") != untidy {
		t.Fatal("fmt -check changed the file")
	}
	p.OK("fmt").ExpectStdout("more.sandform.hcl")
	if info, _ := os.Stat(p.Path("real.txt")); p.Read("real.txt") != tidy || info.Mode() != 0o640 {
		t.Errorf("fmt left %q with mode %s", p.Read("real.txt"), info.Mode())
	}
	p.Command("fmt", "-").WithStdin(untidy).Run().ExpectCode(0).ExpectStdout(tidy)

	p.Configure("sandbox \"b\" {\n  imgae = \"x\"\n}\n")
	verdict := Decode[struct {
		Valid       bool
		Diagnostics []struct{ Line int }
	}](p.Run("validate", "-json").ExpectCode(1))
	if verdict.Valid || len(verdict.Diagnostics) == 0 || verdict.Diagnostics[0].Line == 0 {
		t.Errorf("validate -json gave %+v", verdict)
	}
	p.Configure("sandbox {{")
	p.Run("fmt").ExpectCode(1).ExpectStderr("sandform.hcl line 1")
	if p.Read("sandform.hcl") != "sandbox {{" {
		t.Error("fmt changed a file that it could not parse")
	}
}

func TestCLIGraphAndVersion(t *testing.T) {
	t.Parallel()
	p := NewOffline(t, `
sandbox "agent" {
  count      = 1000
  image      = "x"
  depends_on = [service.db]
  service "db" { image = "x" }
}`)
	if graph := p.OK("graph").ExpectStdout("flowchart", "sandbox.agent (1000 copies)", "service.db", " --> ").Stdout; len(graph) > 300 {
		t.Errorf("the copies are not folded:\n%s", graph)
	}
	p.OK("--format=dot", "graph").ExpectStdout("digraph", " -> ")
	version := Decode[struct{ Version string }](p.OK("version", "-json")).Version
	p.OK("-version").ExpectStdout("sandform " + version + " ")
}

func TestCLIUnwritableOutputIsAFailure(t *testing.T) {
	t.Parallel()
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip(err)
	}
	defer func() { _ = full.Close() }()
	graph := NewOffline(t, oneAgent).Command("graph")
	graph.Cmd.Stdout = full
	graph.Run().ExpectCode(1).ExpectStderr("no space left")
}

func TestCLIAsksOnATerminal(t *testing.T) {
	t.Parallel()
	p := New(t, oneAgent)
	p.Command("apply").WithStdin("yes\n").Run().ExpectCode(1).ExpectStderr("-auto-approve")
	for _, refusal := range []string{"no\n", "\x03"} {
		apply := startOnTerminal(p, "apply")
		apply.expect("[y/N]")
		apply.press(refusal)
		apply.Wait().ExpectCode(1)
	}
	p.ExpectNothingLeft()

	apply := startOnTerminal(p, "apply")
	apply.expect("[y/N]")
	apply.press("yes\n")
	apply.Wait().ExpectCode(0)
	apply.expect("████████████████ 1/1")
	apply.expect("\x1b[32m")

	usage := startOnTerminal(p.WithEnv("NO_COLOR=1"), "status", "-usage")
	usage.expect("░")
	if usage.Wait().ExpectCode(0); strings.Contains(usage.screen.String(), "\x1b") {
		t.Errorf("NO_COLOR was ignored: %q", usage.screen.String())
	}
}

func TestCLIOnADeployment(t *testing.T) {
	t.Parallel()
	p := New(t, `
secret "token" {}
sandbox "agent" {
  count = 2
  image = "sandform-test/busybox"
  cpu   = 0.5
}
job "talk" {
  image    = "sandform-test/busybox"
  networks = []
  memory   = "unlimited"
  env      = { TOKEN = secret.token.value }
  command  = ["sh", "-c", "echo first; printf '\\033]0;title\\007\\033[31mtoken %s\\n' $TOKEN"]
}
output "token" {
  value     = secret.token.value
  sensitive = true
}
output "names" { value = { list = ["a", 1] } }
`)
	p.Run("plan", "-detailed-exitcode").ExpectCode(2).ExpectStdout("+ sandbox.agent[0..1]", "2 copies, each 1 container", "unlimited memory")
	p.OK("plan", "-markdown").ExpectStdout("```diff", "sandbox.agent[0..1]")
	p.OK("plan", "-out", "saved.plan")
	applied := p.OK("apply", "saved.plan").ExpectStdout("Apply complete", "token = (sensitive)").ExpectStderr("job.talk: creating, attempt 1 (name sf-")
	p.ExpectNoChanges()

	token := p.Output("token")
	applied.ExpectNoOutput(token, "\x1b")
	p.OK("output").ExpectStdout(`list = ["a", 1]`).ExpectNoOutput(token)
	p.OK("output", "token").ExpectNoOutput(token)
	p.OK("output", "token", "--json").ExpectStdout(token, "format_version")
	p.OK("output", "-json").ExpectStdout(token, `"sensitive": true`)
	p.Run("output", "tokne").ExpectCode(1).ExpectStderr(`Did you mean "token"?`)

	if logs := p.OK("logs", "talk").Stdout; logs != "first\ntoken (sensitive)\n" {
		t.Errorf("logs gave %q", logs)
	}
	p.OK("logs", "-tail", "1").ExpectStdout("talk    | token").ExpectNoOutput("first")
	p.OK("logs", "talk", "-follow", "-json").ExpectStdout(`"address":"job.talk","stream":"stdout","line":"first"`)

	status := p.Status()
	if limits := strings.Join(strings.Fields(string(status.Resource("sandbox.agent[1]").Limits)), ""); limits != `{"cpu":0.5,"memory":8589934592,"pids":4096}` {
		t.Errorf("the limits are %s", limits)
	}
	if job := status.Resource("job.talk"); job.Status != "done" || !strings.Contains(string(job.Limits), `"memory": null`) {
		t.Errorf("the job is %s, with the limits %s", job.Status, job.Limits)
	}
	p.OK("state", "show", "agent.1").ExpectStdout(p.ContainerID("sandbox.agent[1]")).ExpectNoOutput("agent[0]")
	p.OK("state", "list", "-json").ExpectStdout("job.talk").ExpectNoOutput(token)

	p.OK("__complete", "exec", "ag").ExpectStdout("agent.0\nagent.1\n")
	p.OK("__complete", "reset", "").ExpectStdout("sandbox.agent[1]").ExpectNoOutput("talk")
	p.OK("__complete", "plan", "-target", "jo").ExpectStdout("job.talk")
	p.OK("__complete", "cp", "x", "ag").ExpectStdout("agent.0:")
	p.OK("__complete", "apply", "-auto").ExpectStdout("-auto-approve").ExpectNoOutput("--auto")
}

func TestCLIConvertWritesOnlyHCLOnStandardOutput(t *testing.T) {
	t.Parallel()
	p := NewOffline(t, "")
	p.Write("compose.yaml", "services:\n  web:\n    image: nginx\n    ports: ['8080:80']\n")
	p.Configure(p.OK("convert", "-sandbox", "stack").ExpectStdout(`sandbox "stack"`).ExpectStderr("Warning:").Stdout)
	p.OK("validate")
	p.Run("convert", "absent.yaml").ExpectCode(1).ExpectStderr("absent.yaml")
}
