package clustertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// NodeIP is the address of the cluster's node, where the API server and DNS answer.
const NodeIP = "10.77.0.1"

// Enforce stands in for a network plugin: until the test ends, it turns the namespace's
// policies into firewall rules of the cluster's private network. It knows pod selectors,
// rules that allow everything, and address blocks with ports.
func (n *Namespace) Enforce() {
	n.t.Helper()
	if os.Geteuid() != 0 {
		n.t.Skip("firewall rules need root")
	}
	n.must(os.WriteFile("/proc/sys/net/bridge/bridge-nf-call-iptables", []byte("1"), 0))
	n.must(n.setChain(fmt.Sprintf("-A FORWARD -j %[1]s\n-A INPUT -j %[1]s\n", n.Name)))
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- n.keepEnforcing(ctx) }()
	n.t.Cleanup(func() {
		stop()
		n.must(errors.Join(<-ended, n.setChain("")))
	})
}

func (n *Namespace) keepEnforcing(ctx context.Context) error {
	for inForce := ""; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		pods, err1 := list[corev1.Pod](n, Pods)
		policies, err2 := list[networkingv1.NetworkPolicy](n, Policies)
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		if rules := firewall(n.Name, pods, policies); rules != inForce {
			if err := n.setChain(rules); err != nil {
				return err
			}
			inForce = rules
		}
	}
	return nil
}

func (n *Namespace) setChain(rules string) error {
	restore := exec.Command("iptables-restore", "--noflush")
	restore.Stdin = strings.NewReader("*filter\n:" + n.Name + " -\n" + rules + "COMMIT\n")
	if output, err := restore.CombinedOutput(); err != nil {
		return fmt.Errorf("iptables-restore: %w: %s", err, output)
	}
	return nil
}

// permissions are the sum of the policies that select a pod.
type permissions struct {
	isolated, anywhere bool
	from, to           []*metav1.LabelSelector
	blocks             []string // as iptables matches
}

func selects(selector *metav1.LabelSelector, pod corev1.Pod) bool {
	return selector != nil && labels.SelectorFromSet(selector.MatchLabels).Matches(labels.Set(pod.Labels))
}

func permissionsOf(pod corev1.Pod, policies []networkingv1.NetworkPolicy) (sum permissions) {
	for _, policy := range policies {
		if !selects(&policy.Spec.PodSelector, pod) {
			continue
		}
		sum.isolated = true
		for _, rule := range policy.Spec.Ingress {
			for _, peer := range rule.From {
				sum.from = append(sum.from, peer.PodSelector)
			}
		}
		for _, rule := range policy.Spec.Egress {
			sum.addEgress(rule)
		}
	}
	return sum
}

func (p *permissions) addEgress(rule networkingv1.NetworkPolicyEgressRule) {
	p.anywhere = p.anywhere || len(rule.To) == 0
	for _, peer := range rule.To {
		if peer.IPBlock == nil {
			p.to = append(p.to, peer.PodSelector)
			continue
		}
		for _, port := range rule.Ports {
			p.blocks = append(p.blocks, fmt.Sprintf("-d %s -p %s --dport %s", peer.IPBlock.CIDR, *port.Protocol, port.Port))
		}
	}
}

func (p *permissions) allows(peers []*metav1.LabelSelector, peer corev1.Pod) bool {
	return !p.isolated || slices.ContainsFunc(peers, func(s *metav1.LabelSelector) bool { return selects(s, peer) })
}

func firewall(chain string, pods []corev1.Pod, policies []networkingv1.NetworkPolicy) string {
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
	rules := "-A " + chain + " -m conntrack --ctstate ESTABLISHED -j RETURN\n"
	for _, source := range pods {
		add := func(match string, allowed bool) {
			target := "DROP"
			if allowed {
				target = "RETURN"
			}
			rules += fmt.Sprintf("-A %s -s %s %s -j %s\n", chain, source.Status.PodIP, match, target)
		}
		out := permissionsOf(source, policies)
		for _, peer := range pods {
			in := permissionsOf(peer, policies)
			add("-d "+peer.Status.PodIP, (out.anywhere || out.allows(out.to, peer)) && in.allows(in.from, source))
		}
		for _, block := range out.blocks {
			add(block, true)
		}
		add("", out.anywhere || !out.isolated)
	}
	return rules
}
