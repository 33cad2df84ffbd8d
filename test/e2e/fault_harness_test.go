package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sandform/sandform/internal/testenv"
	fp "github.com/sandform/sandform/test/faultproxy"
)

// faultService is a service that starts and stops quickly. The settings go in its block.
func faultService(name, settings string) string {
	return fmt.Sprintf(`
service %q {
  image   = %q
  command = ["sleep", "3600"]
  init    = true
  %s
}
`, name, testenv.Busybox, settings)
}

// faultLoner is a service that needs no network, which is the dearest object to make.
func faultLoner(name, settings string) string {
	return faultService(name, "networks = []\n  "+settings)
}

// faultSubject is an object for a fault to strike, with the least configuration that has it.
type faultSubject struct {
	kind    testenv.Kind
	address string
	config  string
	// dependent declares a service.web that must wait for the object.
	dependent string
}

var (
	faultContainer = faultSubject{testenv.Container, "service.db", faultLoner("db", ""), faultLoner("web", "depends_on = [service.db]")}
	faultNetwork   = faultSubject{testenv.Network, "network.back", `network "back" {}`, faultService("web", "networks = [network.back]")}
	faultVolume    = faultSubject{testenv.Volume, "volume.data", `volume "data" {}`, faultLoner("web", `mount "/data" { volume = volume.data }`)}
	faultSubjects  = []faultSubject{faultContainer, faultNetwork, faultVolume}
)

func (s faultSubject) calls(ops ...fp.Op) fp.Match { return fp.Does(ops...).Of(s.kind).At(s.address) }

// faultyProject reaches its engine through a fault proxy.
type faultyProject struct {
	*Project
	proxy *fp.Proxy
	// direct is the same project with no proxy in the way.
	direct *Project
}

func newFaulty(t *testing.T, config string) faultyProject {
	t.Helper()
	return behindProxy(New(t, config))
}

func behindProxy(p *Project) faultyProject {
	proxy := fp.New(p.T, p.Engine.Socket())
	return faultyProject{Project: p.WithEnv("DOCKER_HOST=" + proxy.Host()), proxy: proxy, direct: p}
}

// forSubjects runs a test in parallel for each subject.
func forSubjects(t *testing.T, subjects []faultSubject, test func(t *testing.T, p faultyProject, s faultSubject)) {
	t.Parallel()
	for _, subject := range subjects {
		t.Run(string(subject.kind), func(t *testing.T) {
			t.Parallel()
			test(t, newFaulty(t, subject.config), subject)
		})
	}
}

// impatient is for a command that is meant to give up, so that it does so soon. On a slow
// machine it may give up on other things as well: never expect it to succeed.
func (p faultyProject) impatient() *Project { return p.WithEnv("SANDFORM_SETTLE_TIMEOUT=500ms") }

// startAndHold starts a command, and returns when the first matching call is held at the gate.
func (p faultyProject) startAndHold(match fp.Match, args ...string) (*Process, fp.Gate) {
	p.T.Helper()
	gate := make(fp.Gate)
	rule := p.proxy.Once(match, gate.Hold)
	process := p.Start(args...)
	process.Await("the call to hold", func() bool { return rule.Hits() > 0 })
	return process, gate
}

// awaitEnd waits until the engine has answered every matching call.
func (p faultyProject) awaitEnd(match fp.Match) {
	p.T.Helper()
	testenv.Eventually(p.T, "the engine's answer", func() bool {
		return !slices.ContainsFunc(p.proxy.Calls(match), func(call fp.Call) bool { return call.Ended == 0 })
	})
}

func (p faultyProject) expectStruck(rule *fp.Rule) {
	p.T.Helper()
	if rule.Hits() == 0 {
		p.T.Fatalf("the fault struck none of %q", p.proxy.Calls(fp.Any))
	}
}

func (p faultyProject) expectNoCalls(why string, match fp.Match) {
	p.T.Helper()
	if calls := p.proxy.Calls(match); len(calls) > 0 {
		p.T.Fatalf("%s: %q", why, calls)
	}
}

// expectDependentHeldBack allows a create ahead of its turn where that needs nothing of the subject.
func (p faultyProject) expectDependentHeldBack(s faultSubject) {
	p.T.Helper()
	p.expectNoCalls("the dependent was started", fp.Does(fp.Start).At("service.web"))
	if s.kind != testenv.Container {
		p.expectNoCalls("the dependent was created", fp.Does(fp.Create).At("service.web"))
	}
}

// expectSettled checks that state, engine and configuration agree, with one object at each address.
func (p faultyProject) expectSettled(addresses ...string) {
	p.T.Helper()
	status, byAddress := p.direct.Status(), map[string]testenv.Object{}
	for _, object := range p.Objects() {
		if other, twice := byAddress[object.Address()]; twice {
			p.T.Fatalf("one address has both %s and %s", other, object)
		}
		byAddress[object.Address()] = object
	}
	for _, address := range addresses {
		object, exists := byAddress[address]
		resource := status.Resource(address)
		if !exists || resource.ID != object.ID || resource.Status != "ready" && resource.Status != "done" {
			p.T.Fatalf("at %s the engine has %q with the id %q, and status says %+v", address, object, object.ID, resource)
		}
	}
	p.direct.ExpectNoChanges()
}

// expectCleanDestroy checks that one destroy, with no fault, empties both engine and state.
func (p faultyProject) expectCleanDestroy() {
	p.T.Helper()
	result := p.direct.Destroy()
	if left := p.Objects(); len(left) > 0 {
		p.T.Fatalf("the engine still has %q\n%s", left, result)
	}
	if left := p.direct.Status().Resources; len(left) > 0 {
		p.T.Fatalf("state still has %+v\n%s", left, result)
	}
}

// expectLeakReport checks for exit code 3, its ERROR line, and a record that outlives the command.
func (p faultyProject) expectLeakReport(result *Result, address string) {
	p.T.Helper()
	result.ExpectCode(3).ExpectStderr("ERROR", "may leak", address)
	p.direct.OK("state", "list").ExpectStdout(address)
	if got := p.direct.Status().Resource(address).Status; got != "tainted" {
		p.T.Fatalf("%s is %q, want it tainted\n%s", address, got, result)
	}
}
