package e2e

import (
	"strings"
	"testing"

	"github.com/docker/docker/api/types/image"

	"github.com/sandform/sandform/internal/testenv"
)

const lockFile = "sandform.lock.json"

func TestLockOutlivesAMovedTag(t *testing.T) {
	t.Parallel()
	repo := newRepository(New(t, ""))
	p, config := repo.loggedIn(), sandboxOf(repo.publish("stable", "one"), `pull = "always"`)
	p.Configure(config)
	p.Run("plan", "-locked").ExpectCode(1).ExpectStderr(repo.name, "lock")

	p.OK("lock")
	lock := p.Read(lockFile)
	if !strings.Contains(lock, repo.name+"@sha256:") {
		t.Fatalf("the lock file has no digest:\n%s", lock)
	}
	if p.OK("lock"); p.Read(lockFile) != lock {
		t.Error("locking twice changed the file")
	}

	// The engine has never had the locked image when the tag moves.
	repo.publish("stable", "two")
	p.Apply("-locked")
	expectRelease(p, "a", "one")
	repo.publish("stable", "three")
	p.ExpectNoChanges("-locked")
	p.ExpectNoChanges()

	p.Configure(config + strings.Replace(sandboxOf(repo.publish("new", "new")), `"a"`, `"b"`, 1))
	p.Run("plan", "-locked").ExpectCode(1).ExpectStderr(repo.name + ":new")

	p.Configure(config)
	p.OK("lock", "-upgrade")
	expectActions(t, p.Plan("-locked"), "replace sandbox.a")
	p.Apply()
	expectRelease(p, "a", "three")
}

func TestLockPinsAnImageThatNoRegistryHas(t *testing.T) {
	t.Parallel()
	p := New(t, "")
	name := newRepository(p).name + ":local"
	tag := func(source string) { p.must(p.Engine.Client.ImageTag(t.Context(), source, name)) }
	tag(testenv.Busybox)
	t.Cleanup(func() {
		_, err := p.Engine.Client.ImageRemove(testenv.Context(t), name, image.RemoveOptions{})
		p.must(err)
	})
	p.Configure(sandboxOf(name))
	p.OK("lock")
	p.Apply("-locked")
	tag(testenv.Redis)
	p.ExpectNoChanges()
	p.Delete(lockFile)
	expectActions(t, p.Plan(), "replace sandbox.a")
}

func TestLockAbsentAMovedTagIsFollowedOnRequest(t *testing.T) {
	t.Parallel()
	repo := newRepository(New(t, ""))
	p, name := repo.loggedIn(), repo.publish("stable", "one")
	p.Configure(sandboxOf(name))
	p.Apply()

	repo.publish("stable", "two")
	p.ExpectNoChanges() // by default the engine's copy will do
	p.Configure(sandboxOf(name, `pull = "always"`))
	if step := p.Plan().Step("sandbox.a"); step.Action != "replace" || !strings.Contains(step.Reason, name) {
		t.Errorf("the step is %+v", step)
	}
	p.Apply()
	expectRelease(p, "a", "two")
	p.ExpectNoChanges()
}
