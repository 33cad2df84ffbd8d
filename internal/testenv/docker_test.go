package testenv

import (
	"testing"

	"github.com/docker/docker/api/types/container"
)

// Every leak check and limit check rests on Objects and Limits, so they are shown to see something.
func TestObjectsAndLimitsSeeARealContainer(t *testing.T) {
	engine := Docker(t)
	label, pids := UniqueName("testenv"), int64(50)
	resources := container.Resources{NanoCPUs: 25e7, Memory: 32 << 20, MemorySwap: 48 << 20, PidsLimit: &pids}
	created, err := engine.Client.ContainerCreate(t.Context(),
		&container.Config{Image: Busybox, Cmd: []string{"sleep", "600"}, Labels: map[string]string{label: ""}},
		&container.HostConfig{NetworkMode: "none", Resources: resources}, nil, nil, "")
	must(t, err)
	t.Cleanup(func() { engine.Remove(t, Object{Kind: Container, ID: created.ID}) })
	must(t, engine.Client.ContainerStart(t.Context(), created.ID, container.StartOptions{}))

	want := Limits{MilliCPU: 250, Memory: 32 << 20, MemoryAndSwap: 48 << 20, Pids: 50}
	if got := engine.Cgroup(t, created.ID).Limits(); got != want {
		t.Errorf("limits are %+v, want %+v", got, want)
	}
	objects := engine.Objects(t, label)
	if len(objects) != 1 || objects[0].ID != created.ID || objects[0].State != "running" {
		t.Errorf("listed %v, want the running container", objects)
	}
	engine.Remove(t, objects...)
	if left := engine.Objects(t, label); len(left) > 0 {
		t.Errorf("left after removal: %v", left)
	}
}
