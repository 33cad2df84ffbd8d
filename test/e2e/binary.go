// Package e2e tests the real sandform binary on real engines. Its non-test files are the
// harness, and Project is where to start.
package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sandform/sandform/internal/testenv"
)

// runDir holds what the tests of one run share: the binary and the host-wide locks.
var runDir string

// Main runs a package's tests with the harness set up. Call it from TestMain.
func Main(m *testing.M) int {
	var err error
	if runDir, err = os.MkdirTemp("", "sandform-e2e-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer func() { _ = os.RemoveAll(runDir) }()
	return m.Run()
}

var binary struct {
	once sync.Once
	path string
	err  error
}

// Binary returns the path of sandform: SANDFORM_TEST_BINARY, or else one built at the first call.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("SANDFORM_TEST_BINARY"); path != "" {
		return path
	}
	root := testenv.Root(t)
	binary.once.Do(func() { binary.path, binary.err = build(root) })
	if binary.err != nil {
		t.Fatal(binary.err)
	}
	return binary.path
}

func build(root string) (string, error) {
	path := filepath.Join(runDir, "sandform")
	cmd := exec.Command("go", "build", "-o", path, ".")
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building sandform: %w\n%s", err, out)
	}
	// `go test` reuses a result until a file that the test itself looked at changes.
	return path, filepath.WalkDir(root, func(file string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(file, ".go") {
			_, _ = os.Stat(file)
		}
		return nil
	})
}

// baseEnv is the tests' own environment, less the settings that would change what sandform does.
func baseEnv() []string {
	var env []string
	for _, entry := range os.Environ() {
		if !strings.HasPrefix(entry, "SANDFORM_") && !strings.HasPrefix(entry, "DOCKER_") {
			env = append(env, entry)
		}
	}
	return append(env,
		"SANDFORM_RUNTIME_DIR="+filepath.Join(runDir, "runtime"),
		"DOCKER_CONFIG="+filepath.Join(runDir, "docker"),
		// A project that names no engine must not find the developer's own.
		"DOCKER_HOST=unix://"+filepath.Join(runDir, "no-engine.sock"),
	)
}
