package e2e

import (
	"slices"

	"github.com/sandform/sandform/internal/testenv"
)

// Objects asks the Docker engine itself what it holds of the project's deployments.
func (p *Project) Objects() (objects []testenv.Object) {
	p.T.Helper()
	for _, id := range p.Deployments() {
		objects = append(objects, p.Engine.Objects(p.T, "sandform.deployment="+id)...)
	}
	return objects
}

// ObjectsAt returns those of Objects that have a given kind and full address.
func (p *Project) ObjectsAt(kind testenv.Kind, address string) []testenv.Object {
	p.T.Helper()
	return slices.DeleteFunc(p.Objects(), func(o testenv.Object) bool {
		return o.Kind != kind || o.Address() != address
	})
}

// Object returns the one object of a kind that the engine must have at a full address.
func (p *Project) Object(kind testenv.Kind, address string) testenv.Object {
	p.T.Helper()
	found := p.ObjectsAt(kind, address)
	if len(found) != 1 {
		p.T.Fatalf("want one %s at %s; the engine has %q", kind, address, p.Objects())
	}
	return found[0]
}

// ContainerID returns the id of the container at a full address.
func (p *Project) ContainerID(address string) string {
	p.T.Helper()
	return p.Object(testenv.Container, address).ID
}

// Cgroup returns the cgroup of the running container at a full address.
func (p *Project) Cgroup(address string) testenv.Cgroup {
	p.T.Helper()
	return p.Engine.Cgroup(p.T, p.ContainerID(address))
}

// ExpectNothingLeft fails the test if the engine has any container, network or volume of the project.
func (p *Project) ExpectNothingLeft() {
	p.T.Helper()
	if left := p.Objects(); len(left) > 0 {
		p.T.Fatalf("the engine still has %q", left)
	}
}
