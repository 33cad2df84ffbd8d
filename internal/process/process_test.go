package process_test

import (
	"os/exec"
	"testing"
	"time"

	"github.com/sandform/sandform/internal/process"
)

func TestLiveness(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*process.Identity)
		want   process.Liveness
	}{
		"this process":          {func(*process.Identity) {}, process.Alive},
		"a reused pid":          {func(i *process.Identity) { i.Start-- }, process.Dead},
		"an earlier boot":       {func(i *process.Identity) { i.Boot = "earlier" }, process.Dead},
		"another machine":       {func(i *process.Identity) { i.Machine, i.Boot = "other", "other" }, process.Unseen},
		"another pid namespace": {func(i *process.Identity) { i.Space = "other" }, process.Unseen},
	} {
		identity, err := process.Self()
		if err != nil {
			t.Fatal(err)
		}
		test.change(&identity)
		if got := process.LivenessOf(identity.String()); got != test.want {
			t.Errorf("%s is %d, want %d", name, got, test.want)
		}
	}
}

func TestAnUnreadableLabelIsNotDead(t *testing.T) {
	for _, label := range []string{"", "{}", "null", "1234"} {
		if got := process.LivenessOf(label); got != process.Unseen {
			t.Errorf("%q is %d", label, got)
		}
	}
}

func TestAChildIsDeadBeforeAndAfterItIsReaped(t *testing.T) {
	child := exec.CommandContext(t.Context(), "sleep", "600")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	identity, err := process.Of(child.Process.Pid)
	if err != nil || identity.Liveness() != process.Alive {
		t.Fatalf("the child is %v, %v", identity, err)
	}
	if err := child.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); identity.Liveness() != process.Dead; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the zombie is not dead")
		}
	}
	if err := child.Wait(); err == nil || identity.Liveness() != process.Dead {
		t.Errorf("after %v the child is %d", err, identity.Liveness())
	}
}
