package providertest

import (
	"cmp"
	"slices"

	"github.com/sandform/sandform/internal/providers"
)

const mebibyte = 1 << 20

// box is the sandbox copy that most checks work in. Its key is hard to put in a name or a label.
var box = copyOfBox(`a "b"/ü,c=d`)

func copyOfBox(key string) providers.Address {
	return providers.Address{Sandbox: providers.Instance{Kind: providers.KindSandbox, Name: "box", Key: providers.NameKey(key)}}
}

// within is the address of a block in a copy, or at the top level if scope is zero.
func within(scope providers.Address, kind providers.Kind, name string) providers.Address {
	return providers.Address{Sandbox: scope.Sandbox, Block: providers.Instance{Kind: kind, Name: name}}
}

func defaultNetwork(scope providers.Address) providers.Address {
	return within(scope, providers.KindNetwork, providers.DefaultNetwork)
}

// container lowers a block as the configuration does. Without a script it idles.
func (w *world) container(address providers.Address, script string) providers.Resource {
	spec := &providers.Container{
		Image:         w.harness.Image,
		Job:           address.Kind() == providers.KindJob,
		Idle:          script == "",
		Limits:        providers.Limits{MilliCPU: cmp.Or(w.harness.MilliCPU, 500), Memory: 64 * mebibyte, Pids: providers.DefaultPids},
		PidsDefaulted: true,
		Networks:      []providers.Address{defaultNetwork(address)},
		Host:          address.Block.Name,
	}
	if !w.harness.has(Limits) {
		spec.Limits.MilliCPU, spec.Limits.Memory = 0, 0
	}
	if address.Block.IsZero() {
		spec.Host = address.Sandbox.Name
	}
	if script != "" {
		spec.Command = shell(script)
	}
	return providers.Resource{Address: address, Container: spec}
}

func shell(script string) []string { return []string{"sh", "-c", script} }

// webServer answers on port 8080 with its text.
func (w *world) webServer(address providers.Address, text string) providers.Resource {
	return w.container(address, "echo "+text+" >/tmp/index.html; exec httpd -f -p 8080 -h /tmp")
}

func (w *world) withVolume(resource providers.Resource) []providers.Resource {
	data := within(box, providers.KindVolume, "data")
	resource.Container.Mounts = []providers.Mount{{Target: "/data", Volume: data}}
	return []providers.Resource{resource, {Address: data, Volume: &providers.Volume{}}}
}

// budgeted is a sandbox with a budget.
func (w *world) budgeted() []providers.Resource {
	own := w.container(box, "")
	own.Container.Budget = box.WithPart(providers.PartBudget)
	limits := providers.Limits{MilliCPU: 600, Memory: 96 * mebibyte}
	return []providers.Resource{own, {Address: own.Container.Budget, Budget: &providers.Budget{Limits: limits}}}
}

var gateway = within(providers.Address{}, providers.KindService, "gateway")

// linked is a sandbox that is allowed to reach a top-level service.
func (w *world) linked() []providers.Resource {
	link := &providers.Link{Network: defaultNetwork(box), Container: gateway, Names: []string{"gateway"}}
	return []providers.Resource{
		w.container(box, ""), w.webServer(gateway, "gate"),
		{Address: box.WithPart(providers.PartAllowPrefix + "gateway"), Link: link},
	}
}

// showing declares a configuration in which an object of the class is needed.
func (w *world) showing(class providers.Class) []providers.Resource {
	switch class {
	case providers.ClassNetwork:
		return []providers.Resource{w.container(box, ""), w.webServer(within(box, providers.KindService, "web"), "web")}
	case providers.ClassVolume:
		return w.withVolume(w.container(box, ""))
	case providers.ClassBudget:
		return w.budgeted()
	case providers.ClassLink:
		return w.linked()
	case providers.ClassNote:
		return []providers.Resource{{Address: within(box, providers.KindSecret, "token"), Note: &providers.Note{}}}
	default:
		return []providers.Resource{w.container(box, "")}
	}
}

// withNetworks declares the networks that the resources join: closed in a sandbox, open at the top level.
func withNetworks(resources []providers.Resource) []providers.Resource {
	var networks []providers.Resource
	for _, resource := range resources {
		for _, used := range resource.Uses() {
			if used.Kind() != providers.KindNetwork {
				continue
			}
			i := slices.IndexFunc(networks, func(r providers.Resource) bool { return r.Address == used })
			if i < 0 {
				i = len(networks)
				networks = append(networks, providers.Resource{Address: used, Network: &providers.Network{Egress: !used.InSandbox()}})
			}
			networks[i].Network.Members++
		}
	}
	return append(networks, resources...)
}
