package simulation

import (
	"math/rand/v2"
	"time"

	"github.com/sandform/sandform/internal/providers"
)

const (
	deployment = "sim"
	image      = "busybox"
)

func sandbox(index int) providers.Address {
	return providers.Address{Sandbox: providers.Instance{Kind: providers.KindSandbox, Name: "a", Key: providers.IndexKey(index)}}
}

func block(scope providers.Address, kind providers.Kind, name string) providers.Address {
	return providers.Address{Sandbox: scope.Sandbox, Block: providers.Instance{Kind: kind, Name: name}}
}

var gateway = block(providers.Address{}, providers.KindService, "gateway")

// config is a family of configurations. Going from one to another takes every kind of step.
type config struct {
	copies                       int
	database, budgeted, linked   bool
	egress, moreMemory, otherEnv bool
}

var fullConfig = config{copies: 1, database: true, budgeted: true, linked: true}

func randomConfig(random *rand.Rand) config {
	flip := func() bool { return random.IntN(2) == 0 }
	return config{copies: 1 + random.IntN(5)/4, database: flip(), budgeted: random.IntN(4) == 0, linked: random.IntN(4) == 0, egress: flip()}
}

func (c config) edited(random *rand.Rand) config {
	switches := []*bool{&c.database, &c.budgeted, &c.linked, &c.egress, &c.moreMemory, &c.otherEnv}
	if i := random.IntN(len(switches) + 1); i < len(switches) {
		*switches[i] = !*switches[i]
	} else {
		c.copies = 3 - c.copies
	}
	return c
}

func (c config) limits() providers.Limits {
	if c.moreMemory {
		return providers.Limits{MilliCPU: 1000, Memory: 2 << 30}
	}
	return providers.Limits{MilliCPU: 1000, Memory: 1 << 30}
}

func (c config) resources() (all []providers.Resource) {
	if c.linked {
		all = append(all, providers.Resource{Address: gateway, Container: &providers.Container{Image: image, Limits: c.limits()}})
	}
	for i := range c.copies {
		all = append(all, c.copy(sandbox(i))...)
	}
	return all
}

func (c config) copy(scope providers.Address) []providers.Resource {
	network := block(scope, providers.KindNetwork, providers.DefaultNetwork)
	all := []providers.Resource{{Address: network, Network: &providers.Network{Egress: c.egress}}}
	base := providers.Container{Image: image, Limits: c.limits(), Networks: []providers.Address{network}}
	if c.budgeted {
		base.Budget = scope.WithPart(providers.PartBudget)
		all = append(all, providers.Resource{Address: base.Budget, Budget: &providers.Budget{Limits: c.limits()}})
	}
	if c.linked {
		link := &providers.Link{Network: network, Container: gateway}
		all = append(all, providers.Resource{Address: scope.WithPart(providers.PartAllowPrefix + "gateway"), Link: link})
	}
	own := providers.Resource{Address: scope, Container: new(base)}
	if own.Container.Idle = true; c.otherEnv {
		own.Container.Env = map[string]string{"MODE": "other"}
	}
	if c.database {
		own.DependsOn = []providers.Address{block(scope, providers.KindJob, "migrate")}
		all = append(all, database(scope, base)...)
	}
	return append(all, own)
}

func database(scope providers.Address, base providers.Container) []providers.Resource {
	data, db := block(scope, providers.KindVolume, "data"), block(scope, providers.KindService, "db")
	service, job := base, base
	service.Mounts, service.Ready = []providers.Mount{{Target: "/data", Volume: data}}, &providers.Ready{TCP: 5432, Timeout: time.Second + 3}
	job.Job, job.Retries = true, 1
	return []providers.Resource{
		{Address: data, Volume: &providers.Volume{}},
		{Address: block(scope, providers.KindSecret, "db"), Note: &providers.Note{Secret: "hunter2"}},
		{Address: db, Container: &service},
		{Address: block(scope, providers.KindJob, "migrate"), Container: &job, DependsOn: []providers.Address{db}},
	}
}
