package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sandform/sandform/internal/testenv"
	fp "github.com/sandform/sandform/test/faultproxy"
)

// interrupt sends a signal, and waits until the command has said that it got it.
func interrupt(process *Process, signal os.Signal) {
	process.Signal(signal)
	process.AwaitOutput("Interrupt again")
}

func TestFaultFirstSignalLetsCallsInFlightFinish(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			forSubjects(t, faultSubjects, func(t *testing.T, p faultyProject, s faultSubject) {
				p.Configure(s.config + s.dependent)
				apply, gate := p.startAndHold(s.calls(fp.Create), "apply", "-auto-approve")
				interrupt(apply, signal)
				gate.Open()

				apply.Wait().ExpectCode(1).ExpectNoOutput("may leak")
				p.expectDependentHeldBack(s)
				if creates := p.proxy.Calls(s.calls(fp.Create)); len(creates) != 1 {
					t.Errorf("the create in flight was not simply waited for: %q", creates)
				}
				for _, object := range p.Objects() {
					p.OK("state", "show", object.Address()).ExpectStdout(object.ID)
				}
				p.expectCleanDestroy()
			})
		})
	}
}

// The call is still held when the command ends, so the command can't have waited for it.
func TestFaultSecondSignalOrSIGKILLEndsAtOnceWithStateTrue(t *testing.T) {
	t.Parallel()
	for signal, code := range map[syscall.Signal]int{syscall.SIGTERM: 3, syscall.SIGKILL: 137} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			p := newFaulty(t, faultContainer.config)
			apply, gate := p.startAndHold(faultContainer.calls(fp.Create), "apply", "-auto-approve", "-engine-timeout", "1h")
			interrupt(apply, syscall.SIGTERM)
			apply.Signal(signal)
			apply.Wait().ExpectCode(code)
			p.direct.OK("state", "list").ExpectStdout("service.db")

			gate.Open()
			p.awaitEnd(faultContainer.calls(fp.Create))
			p.expectCleanDestroy()
		})
	}
}

// CI systems send SIGKILL soon after SIGTERM, so `run` can afford to wait neither for readiness
// nor for a graceful stop that takes long.
func TestFaultCancelledRunCleansUpWithoutWaiting(t *testing.T) {
	t.Parallel()
	p := newFaulty(t, `project = "cancelled"`+faultContainer.config+faultLoner("web", `depends_on = [service.db]
  ready {
    log     = "never"
    timeout = "1h"
  }`))
	stop := p.proxy.Always(fp.Does(fp.Stop), fp.Hang)
	run := p.WithEnv("SANDFORM_ENGINE_TIMEOUT=1h").Start("run", "-deployment", testenv.UniqueName("run"), "--", "touch", "ran")
	run.Await("service.web to run", func() bool {
		return slices.ContainsFunc(p.ObjectsAt(testenv.Container, "service.web"), func(o testenv.Object) bool { return o.State == "running" })
	})
	run.Signal(syscall.SIGTERM)

	run.Wait().ExpectCode(125, 128+int(syscall.SIGTERM))
	p.expectStruck(stop)
	p.ExpectNothingLeft()
	if _, err := os.Stat(p.Path("ran")); err == nil {
		t.Error("the command ran although the apply was cancelled")
	}
}

func TestFaultLockNamesItsHolderAndDiesWithIt(t *testing.T) {
	t.Parallel()
	p := newFaulty(t, faultContainer.config)
	holder, _ := p.startAndHold(faultContainer.calls(fp.Start), "apply", "-auto-approve", "-engine-timeout", "1h")
	pid := strconv.Itoa(holder.Cmd.Process.Pid)

	p.direct.Run("apply", "-auto-approve").ExpectCode(1).ExpectStderr(pid)
	p.direct.OK("status")
	waiter := p.direct.Start("apply", "-auto-approve", "-lock-timeout", "1h")
	waiter.AwaitOutput(pid)
	holder.Kill()

	waiter.Wait().ExpectCode(0)
	p.expectSettled(faultContainer.address)
}

func TestFaultBrokenOutputNeverAbortsACleanup(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func() (*os.File, error){
		"full disk": func() (*os.File, error) { return os.OpenFile("/dev/full", os.O_WRONLY, 0) },
		"closed pipe": func() (*os.File, error) {
			reader, writer, err := os.Pipe()
			if err != nil {
				return nil, err
			}
			return writer, reader.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newFaulty(t, `project = "mute"`+"\n"+faultVolume.config+faultContainer.config)
			broken, err := open()
			p.must(err)
			defer broken.Close()
			mute := func(args ...string) *Result {
				process := p.WithEnv("SANDFORM_LOG=debug").Command(args...)
				process.Cmd.Stdout, process.Cmd.Stderr = broken, broken
				return process.Run()
			}

			rule := p.proxy.Once(faultContainer.calls(fp.Start), faultServerError)
			mute("apply", "-auto-approve", "-attempts", "1").ExpectCode(1)
			p.expectStruck(rule)
			if left := p.ObjectsAt(testenv.Container, faultContainer.address); len(left) > 0 {
				t.Errorf("the failed attempt was left: %q", left)
			}

			p.Apply()
			mute("destroy", "-auto-approve").ExpectCode(0, 1)
			p.ExpectNothingLeft()

			mute("run", "-deployment", testenv.UniqueName("run"), "--", "sh", "-c", "exit 7").ExpectCode(7)
			p.ExpectNothingLeft()
		})
	}
}

// A limit on file size makes writes fail as a full disk does, and binds root too.
func TestFaultFailedStateWriteStopsNewWork(t *testing.T) {
	forSubjects(t, faultSubjects, func(t *testing.T, p faultyProject, s faultSubject) {
		p.Configure(s.config + s.dependent)
		apply, gate := p.startAndHold(s.calls(fp.Create), "apply", "-auto-approve")
		if out, err := exec.Command("prlimit", "--fsize=0", "--pid", strconv.Itoa(apply.Cmd.Process.Pid)).CombinedOutput(); err != nil {
			t.Fatalf("prlimit: %v\n%s", err, out)
		}
		gate.Open()

		apply.Wait().ExpectCode(1, 3).ExpectStderr("file too large")
		p.expectNoCalls("an id that is not on disk was started", fp.Does(fp.Start))
		p.expectDependentHeldBack(s)
		p.expectCleanDestroy()
	})
}

func TestFaultUnwritableStateChangesNothing(t *testing.T) {
	t.Parallel()
	p := newFaulty(t, faultStack)
	apply := p.Command("apply", "-auto-approve")
	apply.Cmd.Path, apply.Cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -f 0 && exec "$@"`, "sh"}, apply.Cmd.Args...)

	apply.Run().ExpectCode(1).ExpectStderr("file too large")
	p.expectNoCalls("the engine was changed with nothing on disk", fp.Changes)
	if halfMade := filesContaining(p.Project, ".sandform", ""); len(halfMade) > 0 {
		t.Errorf("half-made files were left: %q", halfMade)
	}
}

// The engine quotes the whole request in its error, and the log is at its most talkative.
func TestFaultFailedCreateShowsNoSecret(t *testing.T) {
	t.Parallel()
	given := testenv.UniqueName("given")
	p := newFaulty(t, `
variable "token" {
  sensitive = true
}
secret "db" {}
`+faultLoner("db", `env = { GIVEN = "token=${var.token}", MADE = secret.db.value }`))
	p.Project = p.WithEnv("SANDFORM_VAR_token="+given, "SANDFORM_LOG=debug")
	shown := []*Result{p.OK("plan"), p.OK("plan", "-json"), p.OK("plan", "-out", "saved.plan")}
	for _, status := range []int{http.StatusBadRequest, http.StatusInternalServerError} {
		p.proxy.Once(faultContainer.calls(fp.Create), func(x *fp.Exchange) { fp.Fail(status, "bad request "+x.Call.Body)(x) })
		shown = append(shown, p.Run("apply", "-auto-approve", "-attempts", "1", "-json").ExpectCode(1).ExpectOutput("bad request"))
	}
	shown = append(shown, p.OK("status", "-json"), p.OK("state", "show", "secret.db"))

	_, made, _ := strings.Cut(p.proxy.Calls(faultContainer.calls(fp.Create))[0].Body, `"MADE=`)
	made, _, _ = strings.Cut(made, `"`)
	if made == "" {
		t.Fatal("the create carried no secret")
	}
	for _, secret := range []string{given, made} {
		for _, result := range shown {
			result.ExpectNoOutput(secret)
		}
		for _, file := range filesContaining(p.Project, ".", secret) {
			if !strings.Contains(file, "/private/") {
				t.Errorf("%s holds a secret", file)
			}
		}
		p.expectNoCalls("a label holds a secret", func(call fp.Call) bool {
			return strings.Contains(fmt.Sprint(call.Target, call.Labels), secret)
		})
	}
}

// filesContaining lists the files below a folder of the project that have text in them.
func filesContaining(p *Project, folder, text string) (files []string) {
	_ = filepath.WalkDir(p.Path(folder), func(file string, _ fs.DirEntry, _ error) error {
		if data, err := os.ReadFile(file); err == nil && strings.Contains(string(data), text) {
			files = append(files, strings.TrimPrefix(file, p.Dir))
		}
		return nil
	})
	return files
}
