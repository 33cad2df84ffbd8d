package kubernetes_test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/sandform/sandform/internal/providers/kubernetes/clustertest"
	"github.com/sandform/sandform/internal/testenv"
)

func TestAClosedSandboxIsRefusedWhereNothingEnforcesPolicies(t *testing.T) {
	p, namespace := newProject(t, block("sandbox", "closed", "count = 2")+block("sandbox", "open", "egress = true"))
	proxy := namespace.NewProxy()
	p.WithEnv("KUBECONFIG="+proxy.Kubeconfig).Run("apply", "-auto-approve").
		ExpectCode(1).ExpectStderr("does not enforce NetworkPolicies", "allow_unenforced_network_policy = true")
	if released := proxy.TakeCalls()["PATCH pods"]; released != 3 {
		t.Errorf("%d pods were let run, want the open sandbox and the two of one probe", released)
	}
	for _, object := range namespace.Objects(p.Deployment()) {
		if strings.Contains(object, "closed") {
			t.Errorf("%s is left", object)
		}
	}
	p.Sh("open", "true")
}

func webServer(name, text string) string {
	return block("service", name, `command = ["sh", "-c", "echo `+text+` >/tmp/index.html; exec httpd -f -p 8080 -h /tmp"]
		ready { http = "http://localhost:8080/" }`)
}

// serveOnNode starts a server of the test's own in the cluster's private network.
func serveOnNode(t *testing.T) string {
	listener, err := net.Listen("tcp", clustertest.NodeIP+":0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "node") }))
	}()
	return listener.Addr().String()
}

func TestClosedMeansClosedWherePoliciesAreEnforced(t *testing.T) {
	p, namespace := newProject(t, `provider "kubernetes" { dns_cidr = "`+clustertest.NodeIP+`/32" }`+"\n"+
		webServer("gateway", "gate")+block("sandbox", "lone", "")+block("sandbox", "open", "egress = true")+
		block("sandbox", "team", "allow = [service.gateway]\n"+webServer("web", "ours")))
	namespace.Enforce()
	p.Apply()
	node := serveOnNode(t)
	web := namespace.Pod("sandbox.team.service.web").Status.PodIP + ":8080"
	gateway := namespace.Pod("service.gateway").Status.PodIP + ":8080"

	for _, c := range []struct{ from, to, want string }{
		{"team", "web:8080", "ours"}, {"team", "gateway:8080", "gate"}, {"open", node, "node"},
		{"team", node, "blocked"}, {"lone", node, "blocked"}, {"lone", gateway, "blocked"},
		{"open", web, "blocked"}, {"gateway", web, "blocked"},
	} {
		// Enforcement may lag, either way.
		testenv.Eventually(t, fmt.Sprintf("%s to get %q from %s", c.from, c.want, c.to), func() bool {
			return p.Sh(c.from, "timeout 2 wget -qO- http://"+c.to+"/ || echo blocked") == c.want
		})
	}
}
