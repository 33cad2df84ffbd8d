//go:build linux

package confine

import (
	"maps"
	"os"
	"path/filepath"
	"testing"
)

func TestTheUnifiedBaseIsTheNearestGroupThatCanHandOn(t *testing.T) {
	root := t.TempDir()
	for place, group := range map[string]struct{ controllers, procs string }{
		"user":              {"cpu io memory pids", ""},
		"user/app":          {"memory pids", ""},
		"user/app/terminal": {"memory pids", "12"},
		"user/busy":         {"cpu memory", "34"},
		"foreign/session":   {"cpu memory", "56"},
	} {
		dir := filepath.Join(root, place)
		if err := os.MkdirAll(dir, 0o755); err != nil {
			t.Fatal(err)
		}
		for name, content := range map[string]string{
			"cgroup.controllers": group.controllers, "cgroup.procs": group.procs, "cgroup.subtree_control": "", "cgroup.type": "domain",
		} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
	if err := os.WriteFile(filepath.Join(root, "cgroup.controllers"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	for _, own := range []string{"/user/app/terminal", "/user/busy"} {
		if base, err := unifiedBase(root, own); err != nil || !maps.Equal(base, Cgroup{"cpu": "/user", "memory": "/user", "pids": "/user"}) {
			t.Errorf("the base of %s is %v, %v", own, base, err)
		}
	}
	if base, err := unifiedBase(root, "/foreign/session"); err == nil {
		t.Errorf("a group whose parent can't be written has the base %v", base)
	}
}
