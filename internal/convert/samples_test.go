package convert

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandform/sandform/internal/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// convertAndLoad saves the result in o.Dir, checks that it is formatted, and resolves it.
func convertAndLoad(t *testing.T, o Options, load config.Options) (Result, *config.Config) {
	t.Helper()
	result, err := Convert(o)
	must(t, err)
	formatted, err := config.Format("sandform.hcl", result.HCL)
	must(t, err)
	if !bytes.Equal(formatted, result.HCL) {
		t.Errorf("the result is not formatted:\n%s", result.HCL)
	}
	must(t, os.WriteFile(filepath.Join(o.Dir, "sandform.hcl"), result.HCL, 0o644))
	load.Dir = o.Dir
	m, err := config.Load(load)
	must(t, err)
	c, err := m.Resolve(config.ResolveOptions{})
	if err != nil {
		t.Fatalf("%v\n\nin:\n%s", err, result.HCL)
	}
	return result, c
}

// TestSamples converts the real Compose files in the folders of SANDFORM_COMPOSE_SAMPLES.
func TestSamples(t *testing.T) {
	root := os.Getenv("SANDFORM_COMPOSE_SAMPLES")
	if root == "" {
		t.Skip("SANDFORM_COMPOSE_SAMPLES is not set")
	}
	samples, err := filepath.Glob(filepath.Join(root, "*", "compose.yaml"))
	if err != nil || len(samples) == 0 {
		t.Fatalf("no */compose.yaml in %s: %v", root, err)
	}
	for _, sample := range samples {
		t.Run(filepath.Base(filepath.Dir(sample)), func(t *testing.T) {
			for _, sandbox := range []string{"", "stack"} {
				_, c := convertAndLoad(t, Options{Dir: t.TempDir(), Files: []string{sample}, Sandbox: sandbox}, config.Options{Validating: true})
				if len(c.Resources) == 0 {
					t.Error("the result has no resources")
				}
			}
		})
	}
}
