package e2e

import (
	"slices"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/volume"

	"github.com/sandform/sandform/internal/testenv"
	fp "github.com/sandform/sandform/test/faultproxy"
)

// stranger is another user of the engine, whose objects sandform must leave alone.
type stranger struct {
	t      *testing.T
	engine *testenv.Engine
	label  string
}

func newStranger(t *testing.T, engine *testenv.Engine) stranger {
	s := stranger{t: t, engine: engine, label: testenv.UniqueName("stranger")}
	t.Cleanup(func() { engine.Remove(t, s.objects()...) })
	return s
}

func (s stranger) objects() []testenv.Object { return s.engine.Objects(s.t, s.label) }

// make makes an object. A container runs, and is attached to the given network.
func (s stranger) make(kind testenv.Kind, name, attachTo string) {
	s.t.Helper()
	ctx, api, labels := s.t.Context(), s.engine.Client, map[string]string{s.label: ""}
	var err error
	switch kind {
	case testenv.Network:
		_, err = api.NetworkCreate(ctx, name, network.CreateOptions{Labels: labels, Internal: true})
	case testenv.Volume:
		_, err = api.VolumeCreate(ctx, volume.CreateOptions{Name: name, Labels: labels})
	case testenv.Container:
		config := &container.Config{Image: testenv.Busybox, Cmd: []string{"sleep", "3600"}, Labels: labels}
		host := &container.HostConfig{NetworkMode: container.NetworkMode(attachTo)}
		if _, err = api.ContainerCreate(ctx, config, host, nil, nil, name); err == nil {
			err = api.ContainerStart(ctx, name, container.StartOptions{})
		}
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s stranger) expectUnharmed() {
	s.t.Helper()
	objects := s.objects()
	if len(objects) != 1 || objects[0].Kind == testenv.Container && objects[0].State != "running" {
		s.t.Fatalf("the stranger's one object is now %q", objects)
	}
}

// The stranger takes the name at the last moment, after any check that sandform could have made.
func TestFaultForeignHolderOfOurNameIsLeftAlone(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]fp.Fault{"answered": fp.Pass, "reply lost": fp.LoseReply} {
		t.Run(name, func(t *testing.T) {
			forSubjects(t, faultSubjects, func(t *testing.T, p faultyProject, s faultSubject) {
				other, taken := newStranger(t, p.Engine), make(chan struct{})
				rule := p.proxy.Once(s.calls(fp.Create), func(x *fp.Exchange) {
					select {
					case <-taken:
					case <-t.Context().Done():
						x.HangUp()
					}
					fault(x)
				})
				apply := p.Start("apply", "-auto-approve")
				apply.Await("the create", func() bool { return rule.Hits() > 0 })
				ourName := p.proxy.Calls(s.calls(fp.Create))[0].Target
				other.make(s.kind, ourName, "none")
				close(taken)

				// Each attempt at a network has a new name, so the next one may get past the stranger.
				if result := apply.Wait(); s.kind == testenv.Network && result.Code == 0 {
					p.expectSettled(s.address)
				} else {
					result.ExpectCode(1).ExpectStderr(ourName).ExpectNoOutput("may leak")
				}
				p.expectCleanDestroy()
				other.expectUnharmed()
			})
		})
	}
}

func TestFaultForeignObjectInThePlaceOfOursSurvivesDestroy(t *testing.T) {
	forSubjects(t, faultSubjects, func(t *testing.T, p faultyProject, s faultSubject) {
		p.Apply()
		ours, other := p.Object(s.kind, s.address), newStranger(t, p.Engine)
		p.Engine.Remove(t, ours)
		other.make(s.kind, ours.Name, "none")

		p.expectCleanDestroy()
		other.expectUnharmed()
	})
}

// A volume has no id, so one that changes hands after the plan was made must be noticed.
func TestFaultVolumeSwappedDuringDestroySurvives(t *testing.T) {
	t.Parallel()
	p := newFaulty(t, faultVolume.config+faultLoner("db", `mount "/data" { volume = volume.data }`))
	p.Apply()
	ours, other := p.Objects(), newStranger(t, p.Engine)
	data := p.Object(testenv.Volume, faultVolume.address)

	destroy, gate := p.startAndHold(faultContainer.calls(fp.Remove), "destroy", "-auto-approve")
	p.Engine.Remove(t, slices.DeleteFunc(ours, func(o testenv.Object) bool {
		return o.Kind != testenv.Container && o.ID != data.ID
	})...)
	other.make(testenv.Volume, data.Name, "")
	gate.Open()

	destroy.Wait().ExpectCode(0)
	other.expectUnharmed()
}

func TestFaultForeignContainerOnOurNetworkIsNamedAndUnharmed(t *testing.T) {
	t.Parallel()
	s := faultNetwork
	p := newFaulty(t, s.config)
	p.Apply()
	other := newStranger(t, p.Engine)
	other.make(testenv.Container, other.label, p.Object(s.kind, s.address).ID)

	result := p.impatient().Run("destroy", "-auto-approve", "-attempts", "1").ExpectStderr(other.label)
	p.expectLeakReport(result, s.address)
	other.expectUnharmed()
	if networks := p.Engine.Inspect(t, other.label).NetworkSettings.Networks; len(networks) != 1 {
		t.Errorf("the stranger's container was disconnected: it is on %v", networks)
	}

	p.Engine.Remove(t, other.objects()...)
	p.expectCleanDestroy()
}

func TestFaultTwoNamedDeploymentsOfOneFileStartAtOnce(t *testing.T) {
	t.Parallel()
	p := New(t, `project = "twins"`+"\n"+faultVolume.config+faultService("db", `port "main" { container = 80 }`))
	names := []string{testenv.UniqueName("left"), testenv.UniqueName("right")}
	left := p.Start("apply", "-auto-approve", "-deployment", names[0])
	right := p.Start("apply", "-auto-approve", "-deployment", names[1])
	left.Wait().ExpectCode(0)
	right.Wait().ExpectCode(0)
	if both := p.ObjectsAt(testenv.Container, "service.db"); len(both) != 2 {
		t.Fatalf("want a container for each deployment, got %q", both)
	}

	p.Destroy("-deployment", names[0])
	if survivor := p.Object(testenv.Container, "service.db"); survivor.Labels["sandform.deployment"] != names[1] {
		t.Errorf("the wrong container is left: %s", survivor)
	}
	p.ExpectNoChanges("-deployment", names[1])
}
