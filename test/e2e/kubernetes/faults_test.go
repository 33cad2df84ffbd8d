package kubernetes_test

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/sandform/sandform/internal/providers/kubernetes/clustertest"
	"github.com/sandform/sandform/internal/testenv"
	"github.com/sandform/sandform/test/e2e"
)

// stack has an object of each class, and attachments of each kind.
var stack = unenforced + block("sandbox", "box", `
	env = { TOKEN = secret.token.value }
	secret "token" {}
	volume "data" {}
	mount "/data" { volume = volume.data }
	`+block("job", "once", `command = ["sh", "-c", "echo ran >>/data/log"]
		mount "/data" { volume = volume.data }`)+`
	depends_on = [job.once]`)

func TestLostRepliesLeaveOneOfEach(t *testing.T) {
	p, namespace := newProject(t, stack)
	proxy := namespace.NewProxy()
	faulty := p.WithEnv("KUBECONFIG=" + proxy.Kubeconfig)
	for verb, command := range []string{"apply", "destroy"} {
		for _, kind := range []string{"pods", "networkpolicies", "persistentvolumeclaims", "configmaps", "secrets", "endpointslices"} {
			proxy.Once([]string{"POST ", "DELETE "}[verb]+kind, clustertest.LoseReply)
		}
		faulty.OK(command, "-auto-approve")
		if unspent := proxy.Unspent(); unspent > 0 {
			t.Fatalf("%d replies of %s were not lost", unspent, command)
		}
		if command == "apply" {
			p.ExpectNoChanges()
			namespace.Pod("sandbox.box")
			expectSh(p, "box", "cat /data/log", "ran")
		}
	}
	expectNothingLeft(p, namespace)
}

func TestAFalseDeleteIsNotBelieved(t *testing.T) {
	p, namespace := newProject(t, unenforced+block("sandbox", "box", ""))
	p.Apply()
	proxy := namespace.NewProxy()
	proxy.Once("DELETE pods", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusOK) })
	p.WithEnv("KUBECONFIG="+proxy.Kubeconfig).Run("destroy", "-auto-approve", "-attempts", "1").ExpectCode(3).ExpectStderr("may leak")
	p.Destroy()
	expectNothingLeft(p, namespace)
}

// killAfter runs a command, and kills it once the server has carried out a call but before it can hear of that.
func killAfter(p *e2e.Project, namespace *clustertest.Namespace, call, command string) {
	p.T.Helper()
	proxy, done := namespace.NewProxy(), make(chan struct{})
	proxy.Once(call, func(_ http.ResponseWriter, r *http.Request, server http.Handler) {
		server.ServeHTTP(httptest.NewRecorder(), r)
		close(done)
		<-r.Context().Done()
	})
	process := p.WithEnv("KUBECONFIG="+proxy.Kubeconfig).Start(command, "-auto-approve")
	select {
	case <-done:
		process.Kill()
	case <-process.Exited():
		p.T.Fatalf("%s never came\n%s", call, process.Wait())
	}
}

// expectUngatedPodsOnRecord checks that nothing can run unless its id is on disk.
func expectUngatedPodsOnRecord(p *e2e.Project, namespace *clustertest.Namespace) {
	p.T.Helper()
	var state strings.Builder
	err := fs.WalkDir(os.DirFS(p.Dir), ".sandform", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			state.WriteString(p.Read(path))
		}
		return err
	})
	if err != nil {
		p.T.Fatal(err)
	}
	for _, pod := range clustertest.List[corev1.Pod](namespace, clustertest.Pods) {
		if len(pod.Spec.SchedulingGates) == 0 && !strings.Contains(state.String(), string(pod.UID)) {
			p.T.Errorf("%s may run, and its UID is not on disk", pod.Name)
		}
	}
}

func TestSIGKILLLeaksNothing(t *testing.T) {
	for _, moment := range []string{
		"apply POST networkpolicies", "apply POST persistentvolumeclaims", "apply POST pods", "apply PATCH pods",
		"apply POST secrets", "apply POST endpointslices", "destroy DELETE secrets", "destroy DELETE pods",
	} {
		t.Run(moment, func(t *testing.T) {
			p, namespace := newProject(t, stack)
			command, call, _ := strings.Cut(moment, " ")
			if command == "destroy" {
				p.Apply()
			}
			killAfter(p, namespace, call, command)
			expectUngatedPodsOnRecord(p, namespace)
			if call == "POST pods" || call == "DELETE secrets" {
				p.Apply()
				p.ExpectNoChanges()
				namespace.Pod("sandbox.box")
			}
			p.Destroy()
			expectNothingLeft(p, namespace)
		})
	}
}

func TestDeletedStateIsRecoveredFromTheCluster(t *testing.T) {
	p, namespace := newProject(t, stack+`output "token" {
		value = sandbox.box.secret.token.value
		sensitive = true
	}`)
	p.Apply()
	uid, token := namespace.Pod("sandbox.box").UID, p.Output("token")

	p.Delete(".sandform")
	if steps := p.Plan().Actions(); !slices.Contains(steps, "adopt sandbox.box") {
		t.Errorf("the plan is %q", steps)
	}
	p.Apply()
	p.ExpectNoChanges()
	expectSh(p, "box", "cat /data/log; echo $TOKEN", "ran\n"+token)
	if namespace.Pod("sandbox.box").UID != uid || p.Output("token") != token {
		t.Error("the pod or its secret was made anew")
	}

	p.Delete(".sandform")
	p.Destroy()
	expectNothingLeft(p, namespace)
}

func TestAForeignPodUnderOurNameIsLeftAlone(t *testing.T) {
	p, namespace := newProject(t, unenforced+block("sandbox", "box", ""))
	p.Apply()
	name := namespace.Pod("sandbox.box").Name
	namespace.Delete(clustertest.Pods, name)
	testenv.Eventually(t, "the pod to go", func() bool { return len(namespace.PodsAt("sandbox.box")) == 0 })
	namespace.Create(clustertest.Pods, "{metadata: {name: "+name+"}, spec: {schedulingGates: [{name: held}], containers: [{name: c, image: i}]}}")

	p.Run("apply", "-auto-approve").ExpectCode(1).ExpectStderr("foreign")
	p.Destroy()
	if pods := clustertest.List[corev1.Pod](namespace, clustertest.Pods); len(pods) != 1 || pods[0].DeletionTimestamp != nil {
		t.Errorf("the foreign pod has become %v", pods)
	}
}

func TestStateOfAnotherNamespaceIsRefused(t *testing.T) {
	p, _ := newProject(t, `volume "data" {}`)
	p.Apply()
	p.WithEnv("KUBECONFIG="+clustertest.New(t).Kubeconfig).Run("destroy", "-auto-approve").ExpectCode(1).ExpectStderr("engine")
	p.ExpectNoChanges()
}
