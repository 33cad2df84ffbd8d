package kubernetes_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/sandform/sandform/internal/providers/kubernetes/clustertest"
	"github.com/sandform/sandform/internal/testenv"
)

const (
	hog        = "dd if=/dev/zero of=/dev/null bs=300M count=1"
	showLimits = "cd /sys/fs/cgroup; echo $(cat cpu/cpu.cfs_quota_us memory/memory.limit_in_bytes)"
)

func TestAHogDiesAtItsCapAndItsSiblingLives(t *testing.T) {
	p, namespace := newProject(t, unenforced+block("sandbox", "sibling", "")+
		block("sandbox", "hog", `command = ["sh", "-c", "until [ -e /tmp/go ]; do sleep 0.2; done; exec `+hog+`"]`))
	p.Apply()
	if got := p.Exec("hog", "--", "sh", "-c", hog); got.Reason != "oom" || got.ExitCode != 137 {
		t.Errorf("a hog in an exec gave %+v", got)
	}
	p.Run("exec", "hog", "--", "touch", "/tmp/go")
	testenv.Eventually(t, "the hog's death", func() bool { return namespace.Pod("sandbox.hog").Status.Phase == corev1.PodFailed })
	if got := p.Status().Resource("sandbox.hog"); got.Status != "exited" || !got.OOMKilled {
		t.Errorf("the hog's status is %+v", got)
	}
	if got := p.Exec("hog", "--", "true"); got.Reason != "sandbox_dead" {
		t.Errorf("an exec in the dead sandbox gave %+v", got)
	}
	expectSh(p, "sibling", showLimits, "10000 67108864")
	p.Destroy()
	expectNothingLeft(p, namespace)
}

func TestLimitsChangeInPlace(t *testing.T) {
	config := unenforced + block("sandbox", "box", "")
	p, namespace := newProject(t, config)
	p.Apply()
	before := namespace.Pod("sandbox.box")
	p.Sh("box", "touch /tmp/same")

	raised := strings.NewReplacer("cpu = 0.1", "cpu = 0.2", "64MiB", "128MiB").Replace(config)
	p.Configure(raised)
	p.Apply()
	expectSh(p, "box", "test -e /tmp/same && "+showLimits, "20000 134217728")

	p.Configure(strings.Replace(raised, "cpu = 0.2", "cpu = 900", 1))
	p.Run("apply", "-auto-approve").ExpectCode(1).ExpectStderr("can't resize")
	after := namespace.Pod("sandbox.box")
	if asked := after.Spec.Containers[0].Resources; after.UID != before.UID || asked.Requests.Cpu().MilliValue() != 200 {
		t.Errorf("after a refused resize the pod %s asks for %v", after.UID, &asked)
	}
}

func TestAPodThatCannotStartSaysWhy(t *testing.T) {
	box := unenforced + block("sandbox", "box", "")
	for name, c := range map[string]struct{ config, quota, cause string }{
		"too large":  {config: strings.Replace(box, "cpu = 0.1", "cpu = 900", 1), cause: "unschedulable: 0/1 nodes are available: 1 Insufficient cpu"},
		"no image":   {config: strings.Replace(box, testenv.Busybox, "sandform.invalid/absent", 1), cause: "can't pull the image"},
		"over quota": {config: box, quota: "{metadata: {name: small}, spec: {hard: {limits.memory: 32Mi}}}", cause: "over quota"},
	} {
		t.Run(name, func(t *testing.T) {
			p, namespace := newProject(t, c.config)
			if c.quota != "" {
				namespace.Create(clustertest.Quotas, c.quota)
				testenv.Eventually(t, "the quota to be counted", func() bool {
					return len(clustertest.List[corev1.ResourceQuota](namespace, clustertest.Quotas)[0].Status.Used) > 0
				})
			}
			proxy := namespace.NewProxy()
			p.WithEnv("KUBECONFIG="+proxy.Kubeconfig).Run("apply", "-auto-approve").ExpectCode(1).ExpectStderr(c.cause)
			if tries := proxy.TakeCalls()["POST pods"]; tries != 1 {
				t.Errorf("the pod was tried %d times", tries)
			}
			if pods := namespace.PodsAt("sandbox.box"); len(pods) > 0 {
				t.Errorf("%s is left", pods[0].Name)
			}
		})
	}
}

func TestADrainedJobFailsAsEvicted(t *testing.T) {
	p, namespace := newProject(t, block("job", "long", `command = ["sh", "-c", "trap 'exit 0' TERM; sleep 999 & wait"]`))
	apply := p.Start("apply", "-auto-approve", "-attempts", "1")
	apply.Await("the job to run", func() bool {
		pods := namespace.PodsAt("job.long")
		return len(pods) == 1 && pods[0].Status.Phase == corev1.PodRunning
	})
	name := namespace.Pod("job.long").Name
	namespace.Create(clustertest.Pods+"/"+name+"/eviction", "{apiVersion: policy/v1, kind: Eviction, metadata: {name: "+name+"}}")
	apply.Wait().ExpectCode(1).ExpectStderr("evicted")
}

func TestAJobThatItsNodeEvictsFailsAsEvicted(t *testing.T) {
	p, namespace := newProject(t, block("job", "fill", `command = ["sh", "-c", "dd if=/dev/zero of=/tmp/full bs=1M count=8; exec sleep 150"]`))
	namespace.Create(clustertest.LimitRanges, "{metadata: {name: disk}, spec: {limits: [{type: Container, default: {ephemeral-storage: 2Mi}}]}}")
	p.Run("apply", "-auto-approve").ExpectCode(1).ExpectStderr("evicted", "ephemeral")
}
