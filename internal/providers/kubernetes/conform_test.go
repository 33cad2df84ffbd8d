package kubernetes

import (
	"testing"

	"github.com/sandform/sandform/internal/providers"
	"github.com/sandform/sandform/internal/providers/providertest"
	"github.com/sandform/sandform/internal/testenv"
)

func TestConformance(t *testing.T) {
	testenv.Tier(t, "SANDFORM_TEST_KUBERNETES")
	providertest.Conform(t, providertest.Harness{
		Driver:   Driver(),
		Settings: providers.Settings{"allow_unenforced_network_policy": {Bool: true}},
		Image:    "sandform-test/busybox",
		MilliCPU: 200,
		Lacks: []providertest.Capability{
			providertest.Budgets, providertest.Ports, providertest.Users, providertest.ExecUsers, providertest.SplitLogs,
		},
	})
}
