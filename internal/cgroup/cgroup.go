// Package cgroup reads, limits and removes Linux control groups, of version 1 and 2.
package cgroup

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
)

// Root is where the hierarchies are mounted.
const Root = "/sys/fs/cgroup"

// Group is one cgroup, which need not exist. On version 1 it has a folder for each controller.
type Group struct {
	root    string
	unified bool
	// paths are by controller; "" is the path of all that are not listed.
	paths map[string]string
}

// At names the group that has this path in every hierarchy under root.
func At(root, path string) Group {
	return Group{root: root, unified: exists(filepath.Join(root, "cgroup.controllers")), paths: map[string]string{"": path}}
}

// OfProcess is the group that a process of this machine is in.
func OfProcess(pid int) (Group, error) {
	table, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cgroup")
	if err != nil {
		return Group{}, err
	}
	return parseMembership(Root, string(table)), nil
}

func parseMembership(root, table string) Group {
	g := At(root, "/")
	for line := range strings.Lines(table) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) < 3 {
			continue
		}
		for controller := range strings.SplitSeq(fields[1], ",") {
			g.paths[controller] = fields[2]
		}
	}
	return g
}

// Enclosing is the group, or the nearest one above it, whose name contains part.
func (g Group) Enclosing(part string) (Group, bool) {
	found := Group{root: g.root, unified: g.unified, paths: map[string]string{}}
	for controller, own := range g.paths {
		for len(own) > 1 && !strings.Contains(path.Base(own), part) {
			own = path.Dir(own)
		}
		found.paths[controller] = own
	}
	return found, len(found.path("memory")) > 1
}

// Renamed is the group whose paths have another text in the place of old.
func (g Group) Renamed(old, other string) Group {
	renamed := Group{root: g.root, unified: g.unified, paths: make(map[string]string, len(g.paths))}
	for controller, own := range g.paths {
		renamed.paths[controller] = strings.Replace(own, old, other, 1)
	}
	return renamed
}

// Unified reports whether the group is of version 2.
func (g Group) Unified() bool { return g.unified }

// IsMachineRoot reports whether the group is the top of the machine's cgroups, and not merely of
// those that a container is shown.
func (g Group) IsMachineRoot() bool {
	if g.unified {
		return !exists(g.file("cgroup.type"))
	}
	return exists(filepath.Join(g.Dir("memory"), "release_agent"))
}

// Dir is the folder that holds a controller's files.
func (g Group) Dir(controller string) string {
	if g.unified {
		return filepath.Join(g.root, g.path(controller))
	}
	return filepath.Join(g.root, controller, g.path(controller))
}

func (g Group) path(controller string) string {
	if own, listed := g.paths[controller]; listed && !g.unified {
		return own
	}
	return g.paths[""]
}

// file locates a file such as "memory.max", whose name starts with its controller.
func (g Group) file(name string) string {
	controller, _, _ := strings.Cut(name, ".")
	return filepath.Join(g.Dir(controller), name)
}

// write never creates a file, so that an ordinary folder can't pass for a cgroup.
func write(path, value string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
