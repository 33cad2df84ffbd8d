// Package kubernetes_test runs the real binary on a real cluster, as a user with the documented Role.
package kubernetes_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/sandform/sandform/internal/providers/kubernetes/clustertest"
	"github.com/sandform/sandform/internal/testenv"
	"github.com/sandform/sandform/test/e2e"
)

func TestMain(m *testing.M) { os.Exit(e2e.Main(m)) }

const (
	unenforced = `provider "kubernetes" { allow_unenforced_network_policy = true }` + "\n"
	// small are the settings of a container that leaves room for those of other tests.
	small = `image = "` + testenv.Busybox + `"
		cpu = 0.1
		memory = "64MiB"
		stop_timeout = "1s"`
)

// block is a small container with further settings.
func block(kind, name, settings string) string {
	return fmt.Sprintf("%s %q {\n%s\n%s\n}\n", kind, name, small, settings)
}

// newProject makes a project in a namespace of its own, and runs the test beside others.
func newProject(t *testing.T, config string) (*e2e.Project, *clustertest.Namespace) {
	t.Helper()
	t.Parallel()
	namespace := clustertest.New(t)
	return e2e.NewFor(t, e2e.Target{
		Env:   []string{"SANDFORM_PROVIDER=kubernetes", "KUBECONFIG=" + namespace.Kubeconfig},
		Sweep: func(_ testing.TB, deployment string) []string { return namespace.Objects(deployment) },
	}, config), namespace
}

func expectNothingLeft(p *e2e.Project, namespace *clustertest.Namespace) {
	p.T.Helper()
	for _, deployment := range p.Deployments() {
		if left := namespace.Objects(deployment); len(left) > 0 {
			p.T.Fatalf("the cluster still has %q", left)
		}
	}
}

func expectSh(p *e2e.Project, address, script, want string) {
	p.T.Helper()
	if got := p.Sh(address, script); got != want {
		p.T.Errorf("in %s, %s printed %q, want %q", address, script, got, want)
	}
}
