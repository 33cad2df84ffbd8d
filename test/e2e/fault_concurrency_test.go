package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/sandform/sandform/internal/testenv"
	fp "github.com/sandform/sandform/test/faultproxy"
)

// expectCap holds all starts until the cap is reached, and gives one more the chance to slip
// through. A slow machine can hide a broken cap from this, but can't fail a sound one.
func expectCap(p faultyProject, limit int, commands ...*Process) {
	p.T.Helper()
	starts, gate := fp.Does(fp.Start), make(fp.Gate)
	rule := p.proxy.Always(starts, gate.Hold)
	for _, command := range commands {
		command.Start()
	}
	commands[0].Await("the cap to be reached", func() bool { return rule.Hits() >= limit })
	time.Sleep(time.Second)
	gate.Open()
	for _, command := range commands {
		command.Wait().ExpectCode(0)
	}
	if most := fp.MostAtOnce(p.proxy.Calls(starts)); most != limit {
		p.T.Errorf("%d containers were starting at once, want %d", most, limit)
	}
}

func TestFaultParallelismCapsOneProcess(t *testing.T) {
	t.Parallel()
	p := newFaulty(t, faultLoner("db", "count = 5"))
	expectCap(p, 2, p.Command("apply", "-auto-approve", "-parallelism", "2"))
}

func TestFaultMaxStartingCapsAllProcesses(t *testing.T) {
	t.Parallel()
	p := newFaulty(t, `project = "capped"`+faultLoner("db", "count = 3"))
	capped := p.WithEnv("SANDFORM_MAX_STARTING=2", "SANDFORM_RUNTIME_DIR="+t.TempDir())
	expectCap(p, 2,
		capped.Command("apply", "-auto-approve", "-deployment", testenv.UniqueName("first")),
		capped.Command("apply", "-auto-approve", "-deployment", testenv.UniqueName("second")))
}

func TestFaultKilledProcessFreesItsStartingSlot(t *testing.T) {
	t.Parallel()
	p := newFaulty(t, faultContainer.config)
	p.Project = p.WithEnv("SANDFORM_MAX_STARTING=1", "SANDFORM_RUNTIME_DIR="+t.TempDir())
	apply, _ := p.startAndHold(fp.Does(fp.Start), "apply", "-auto-approve")
	apply.Kill()
	p.Apply()
}

func TestFaultOneCallInFlightForEachAddress(t *testing.T) {
	t.Parallel()
	p := newFaulty(t, faultStack)
	life := fp.Does(fp.Create, fp.Start, fp.Inspect, fp.Stop, fp.Kill, fp.Remove)
	p.proxy.Once(faultContainer.calls(fp.Start), faultServerError)
	p.proxy.Once(faultNetwork.calls(fp.Create), fp.LoseReply)
	p.proxy.Once(faultVolume.calls(fp.Remove), fp.Pretend)
	p.proxy.Always(life, fp.Delay(20*time.Millisecond))

	p.Apply()
	p.Apply("-replace", "service.db")
	p.Destroy()
	for _, address := range faultStackAddresses {
		if calls := p.proxy.Calls(life.At(address)); fp.MostAtOnce(calls) != 1 {
			t.Errorf("%s had %d calls in flight at once: %q", address, fp.MostAtOnce(calls), calls)
		}
	}
}

func TestFaultInvalidLimitsFailBeforeAnythingStarts(t *testing.T) {
	t.Parallel()
	p := newFaulty(t, faultContainer.config)
	for _, flag := range []string{"parallelism", "attempts", "engine-timeout", "settle-timeout", "lock-timeout", "ttl"} {
		for _, value := range []string{"many", "-1", "-1s"} {
			p.Run("apply", "-auto-approve", "-"+flag+"="+value).ExpectCode(1).ExpectStderr(flag)
		}
		if !slices.Contains([]string{"lock-timeout", "ttl"}, flag) {
			p.Run("apply", "-auto-approve", "-"+flag+"=0").ExpectCode(1).ExpectStderr(flag)
		}
	}
	for _, variable := range []string{"SANDFORM_MAX_STARTING", "SANDFORM_ENGINE_TIMEOUT", "SANDFORM_SETTLE_TIMEOUT"} {
		for _, value := range []string{"many", "-1"} {
			p.WithEnv(variable+"="+value).Run("apply", "-auto-approve").ExpectCode(1).ExpectStderr(variable)
		}
	}
	p.expectNoCalls("the engine was changed", fp.Changes)
}
