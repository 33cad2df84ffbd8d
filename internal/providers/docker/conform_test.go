package docker

import (
	"os"
	"testing"

	"github.com/sandform/sandform/internal/providers/providertest"
	"github.com/sandform/sandform/internal/testenv"
)

func TestMain(m *testing.M) {
	providertest.ServeHelper(Driver())
	os.Exit(m.Run())
}

func TestConformance(t *testing.T) {
	testenv.Docker(t)
	providertest.Conform(t, providertest.Harness{Driver: Driver(), Image: testenv.Busybox})
}
