package cgroup

// AtEach names a version 1 group whose path differs by controller, as one below a process's own
// does. It is in no hierarchy that is not listed.
func AtEach(root string, paths map[string]string) Group { return Group{root: root, paths: paths} }

// Path is where the group lies in a controller's hierarchy.
func (g Group) Path(controller string) string { return g.path(controller) }

// Make makes the group for one controller, with no limits, if need be.
func (g Group) Make(controller string) error { return g.create(controller) }
