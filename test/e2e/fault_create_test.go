package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sandform/sandform/internal/testenv"
	fp "github.com/sandform/sandform/test/faultproxy"
)

var faultServerError = fp.Fail(http.StatusInternalServerError, "injected failure")

func TestFaultUnknownCreateEndsWithOneObject(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]fp.Fault{
		"request lost":         fp.LoseRequest,
		"reply lost":           fp.LoseReply,
		"500 with no effect":   faultServerError,
		"500 after the effect": fp.FailAfterEffect,
	} {
		t.Run(name, func(t *testing.T) {
			forSubjects(t, faultSubjects, func(_ *testing.T, p faultyProject, s faultSubject) {
				rule := p.proxy.Once(s.calls(fp.Create), fault)
				p.Apply()
				p.expectStruck(rule)
				p.expectSettled(s.address)
			})
		})
	}
}

func TestFaultTruncatedIDIsNeverUsed(t *testing.T) {
	forSubjects(t, []faultSubject{faultContainer, faultNetwork}, func(_ *testing.T, p faultyProject, s faultSubject) {
		rule := p.proxy.Once(s.calls(fp.Create), fp.TruncateID)
		p.Apply()
		p.expectStruck(rule)
		p.expectSettled(s.address)
		p.Destroy()

		short := p.proxy.Calls(s.calls(fp.Create))[0].ID[:12]
		p.expectNoCalls("the truncated id was used", func(call fp.Call) bool { return call.Target == short })
	})
}

// When not even a placeholder can claim the name, nothing shows that the first create did nothing.
func TestFaultUnresolvedCreateMayLeakAndBlocksOnlyItsAddress(t *testing.T) {
	forSubjects(t, faultSubjects, func(t *testing.T, p faultyProject, s faultSubject) {
		p.Write("other.sandform.hcl", `volume "other" {}`)
		p.proxy.Always(s.calls(fp.Create), faultServerError)

		result := p.impatient().Run("apply", "-auto-approve", "-attempts", "2")
		p.expectLeakReport(result, s.address)
		creates := p.proxy.Calls(s.calls(fp.Create))
		result.ExpectStderr(creates[0].Labels["sandform.attempt"], "docker ")
		p.Object(testenv.Volume, "volume.other")
		for _, retry := range creates[1:] {
			if retry.Labels["sandform.placeholder"] == "" {
				t.Errorf("tried again while the first create was unresolved: %s", retry.Body)
			}
		}

		p.direct.Apply()
		p.expectSettled(s.address, "volume.other")
	})
}

// Docker reserves a name first and shows the container last. In between, it is in no list and
// inspecting it gives 404, but its name is taken.
func TestFaultSlowCreateIsNotTakenForNothing(t *testing.T) {
	t.Parallel()
	s := faultContainer
	p := newFaulty(t, s.config)
	p.proxy.Once(s.calls(fp.Create), func(x *fp.Exchange) {
		p.proxy.Always(fp.Does(fp.List).Of(s.kind), fp.Hide(x.Call.Target))
		p.proxy.Always(s.calls(fp.Inspect, fp.Remove), fp.Fail(http.StatusNotFound, "No such container"))
		fp.LoseReply(x)
	})

	p.expectLeakReport(p.impatient().Run("apply", "-auto-approve"), s.address)
	p.expectLeakReport(p.impatient().Run("destroy", "-auto-approve"), s.address)
	if late := p.Object(s.kind, s.address); late.State != "created" {
		t.Errorf("%s was started", late)
	}
	p.expectCleanDestroy()
}

// lateCreate kills an apply while its create is held, and lets that create reach the engine
// after between has run.
func lateCreate(p faultyProject, s faultSubject, between func()) {
	p.T.Helper()
	apply, gate := p.startAndHold(s.calls(fp.Create), "apply", "-auto-approve")
	apply.Kill()
	between()
	gate.Open()
	p.awaitEnd(s.calls(fp.Create))
}

func TestFaultCreateLandsAfterItsClientDied(t *testing.T) {
	forSubjects(t, faultSubjects, func(_ *testing.T, p faultyProject, s faultSubject) {
		lateCreate(p, s, func() {})
		p.Object(s.kind, s.address)
		p.expectCleanDestroy()
	})
}

func TestFaultCreateLandsAfterTheNextApply(t *testing.T) {
	forSubjects(t, faultSubjects, func(t *testing.T, p faultyProject, s faultSubject) {
		var kept string
		lateCreate(p, s, func() {
			p.direct.Apply()
			kept = p.Object(s.kind, s.address).ID
		})
		p.direct.Apply()
		p.expectSettled(s.address)
		if now := p.Object(s.kind, s.address); now.ID != kept {
			t.Errorf("the late create displaced %s", kept)
		}
	})
}

// No client can prevent this one. The object must be inert, and the next run must find it.
func TestFaultCreateLandsAfterDestroy(t *testing.T) {
	forSubjects(t, faultSubjects, func(t *testing.T, p faultyProject, s faultSubject) {
		lateCreate(p, s, p.expectCleanDestroy)
		if late := p.Object(s.kind, s.address); late.State == "running" {
			t.Errorf("%s was started", late)
		}
		if plan := p.direct.Plan("-destroy"); plan.Step(s.address).Action != "remove" {
			t.Errorf("the plan %q misses the late %s", plan.Actions(), s.kind)
		}
		p.expectCleanDestroy()
	})
}

func TestFaultFailedStartIsConfirmedGoneBeforeTheRetry(t *testing.T) {
	t.Parallel()
	s := faultContainer
	p := newFaulty(t, s.config)
	p.proxy.Times(2, s.calls(fp.Start), faultServerError)
	result := p.Apply()
	p.expectSettled(s.address)

	var attempts []string
	unconfirmed := ""
	for _, call := range p.proxy.Calls(s.calls(fp.Create, fp.Inspect)) {
		switch {
		case call.Op == fp.Create && unconfirmed != "":
			t.Fatalf("a container was created before the engine had said that %s is gone", unconfirmed)
		case call.Op == fp.Create:
			unconfirmed, attempts = call.ID, append(attempts, call.Labels["sandform.attempt"])
			result.ExpectStderr(call.Target)
		case call.Target == unconfirmed && call.Status == http.StatusNotFound:
			unconfirmed = ""
		}
	}
	slices.Sort(attempts)
	if len(slices.Compact(attempts)) != 3 {
		t.Errorf("the attempt labels are %q, want three that differ", attempts)
	}
}

func TestFaultAttemptsRunOutWithNothingLeft(t *testing.T) {
	t.Parallel()
	s := faultContainer
	p := newFaulty(t, s.config+s.dependent)
	p.proxy.Always(s.calls(fp.Start), faultServerError)

	p.Run("apply", "-auto-approve", "-attempts", "2").ExpectCode(1).ExpectStderr("injected failure").ExpectNoOutput("may leak")
	if creates := p.proxy.Calls(s.calls(fp.Create)); len(creates) != 2 {
		t.Errorf("want two attempts, got %q", creates)
	}
	p.expectDependentHeldBack(s)
	p.ExpectNothingLeft()
}

func TestFaultStartWhoseReplyIsLost(t *testing.T) {
	t.Parallel()
	p := newFaulty(t, faultContainer.config)
	rule := p.proxy.Once(faultContainer.calls(fp.Start), fp.LoseReply)
	p.Apply()
	p.expectStruck(rule)
	p.expectSettled(faultContainer.address)
}

func TestFaultNeverReadyServiceShowsAndSavesItsLogs(t *testing.T) {
	t.Parallel()
	// The line is computed, so that it can't come from an echo of the configuration.
	const line = "stuck at step 42"
	p := newFaulty(t, `
service "db" {
  image    = "`+testenv.Busybox+`"
  command  = ["sh", "-c", "echo stuck at step $((6 * 7)); exec sleep 3600"]
  init     = true
  networks = []
  ready {
    log     = "accepting connections"
    timeout = "1s"
  }
}`)
	apply, gate := p.startAndHold(faultContainer.calls(fp.Stop, fp.Kill, fp.Remove), "apply", "-auto-approve")
	saved := filesContaining(p.Project, ".sandform", line)
	gate.Open()
	if !slices.ContainsFunc(saved, func(file string) bool { return !strings.Contains(file, "/private/") }) {
		t.Errorf("the logs were not saved before the removal began")
	}
	apply.Wait().ExpectCode(1).ExpectStderr(line)
	if left := p.ObjectsAt(testenv.Container, "service.db"); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
	if creates := p.proxy.Calls(faultContainer.calls(fp.Create)); len(creates) != 1 {
		t.Errorf("a failing workload was tried %d times with no retries set", len(creates))
	}
}
