package faultproxy

import (
	"io"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/sandform/sandform/internal/testenv"
)

// fixture is a client behind a proxy, whose containers share a label.
type fixture struct {
	*Proxy
	t      *testing.T
	engine *testenv.Engine
	api    *client.Client
	label  string
}

func newFixture(t *testing.T) fixture {
	t.Parallel()
	f := fixture{t: t, engine: testenv.Docker(t), label: testenv.UniqueName("proxy")}
	t.Cleanup(func() { f.engine.Remove(t, f.objects()...) })
	f.Proxy = New(t, f.engine.Socket())
	var err error
	f.api, err = client.NewClientWithOpts(client.WithHost(f.Host()), client.WithAPIVersionNegotiation())
	f.must(err)
	return f
}

func (f fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f fixture) objects() []testenv.Object { return f.engine.Objects(f.t, f.label) }

func (f fixture) create() (string, error) {
	labels := map[string]string{f.label: "", "sandform.address": "service.a"}
	config := &container.Config{Image: testenv.Busybox, Cmd: []string{"sleep", "600"}, Labels: labels, NetworkDisabled: true}
	created, err := f.api.ContainerCreate(f.t.Context(), config, nil, nil, nil, f.label)
	return created.ID, err
}

func TestFaultsOfACreate(t *testing.T) {
	for name, test := range map[string]struct {
		fault             Fault
		idLength, objects int
	}{
		"pass":              {Pass, 64, 1},
		"lose request":      {LoseRequest, 0, 0},
		"lose reply":        {LoseReply, 0, 1},
		"fail":              {Fail(500, "no"), 0, 0},
		"fail after effect": {FailAfterEffect, 0, 1},
		"truncate id":       {TruncateID, 12, 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.Once(Does(Create).At("service.a"), test.fault)
			id, err := f.create()
			if len(id) != test.idLength || (err == nil) != (id != "") {
				t.Errorf("the client got the id %q and the error %v", id, err)
			}
			if got := f.objects(); len(got) != test.objects {
				t.Errorf("the engine has %v, want %d objects", got, test.objects)
			}
		})
	}
}

func TestHijackedStreamPassesBothWaysAndHalfCloses(t *testing.T) {
	f := newFixture(t)
	id, err := f.create()
	f.must(err)
	f.must(f.api.ContainerStart(t.Context(), id, container.StartOptions{}))
	exec, err := f.api.ContainerExecCreate(t.Context(), id,
		container.ExecOptions{Cmd: []string{"wc", "-c"}, AttachStdin: true, AttachStdout: true})
	f.must(err)
	stream, err := f.api.ContainerExecAttach(t.Context(), exec.ID, container.ExecAttachOptions{})
	f.must(err)
	defer stream.Close()

	_, err = stream.Conn.Write(make([]byte, 100_000))
	f.must(err)
	f.must(stream.CloseWrite())
	var stdout strings.Builder
	_, err = stdcopy.StdCopy(&stdout, io.Discard, stream.Reader)
	f.must(err)
	if got := strings.TrimSpace(stdout.String()); got != "100000" {
		t.Errorf("wc counted %q bytes", got)
	}
	if starts := f.Calls(Does(Start).At("service.a")); len(starts) != 1 || starts[0].Status != 204 {
		t.Errorf("the start by id was recorded as %v", starts)
	}
}

func TestMostAtOnce(t *testing.T) {
	calls := []Call{{Began: 1, Ended: 2}, {Began: 3}, {Began: 4, Ended: 7}, {Began: 5, Ended: 6}, {Began: 8, Ended: 9}}
	for n, want := range []int{0, 1, 1, 2, 3, 3} {
		if got := MostAtOnce(calls[:n]); got != want {
			t.Errorf("of the first %d calls, %d were in flight together, want %d", n, got, want)
		}
	}
}
