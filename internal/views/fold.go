package views

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandform/sandform/internal/plan"
	"github.com/sandform/sandform/internal/providers"
)

// mostVariants is how many copies that differ only in their values are each shown in full.
const mostVariants = 8

// entry is one item of a plan as people read it: a step, or a whole sandbox copy, or
// several of either that are alike.
type entry struct {
	addresses []providers.Address
	action    plan.Action
	reason    string
	dataLoss  bool
	changes   []plan.Change
	// contents sums up a whole copy, and members are its steps, by their addresses within it.
	contents string
	members  []entry
	// varies says that the values are those of the first address only.
	varies bool
}

// foldPlan bundles the steps of each copy that comes or goes as a whole, and folds alike copies.
func foldPlan(steps []plan.Step) []entry {
	var entries []entry
	type bundle struct {
		unit   providers.Address
		action plan.Action
	}
	for _, group := range groupBy(steps, func(s plan.Step) bundle { return bundle{unit(s.Address), s.Action} }) {
		if isWholeCopy(group) {
			entries = append(entries, copyEntry(group))
		} else {
			entries = append(entries, each(group, stepEntry)...)
		}
	}
	return foldEntries(entries)
}

func stepEntry(step plan.Step) entry {
	e := entry{
		addresses: []providers.Address{step.Address},
		action:    step.Action, reason: step.Reason, dataLoss: step.DataLoss, changes: step.Changes,
	}
	if step.Address.InSandbox() { // What a reason says of its own copy is the same for all.
		e.reason = strings.ReplaceAll(e.reason, step.Address.Copy().String()+".", "")
	}
	return e
}

func isWholeCopy(steps []plan.Step) bool {
	first := steps[0]
	if !first.Address.InSandbox() || first.Action == plan.Update || first.Action == plan.Replace {
		return false
	}
	return slices.ContainsFunc(steps, func(s plan.Step) bool {
		return s.Address == s.Address.Copy() || isDefaultNetwork(s.Address)
	})
}

func isDefaultNetwork(a providers.Address) bool {
	return a.Block == providers.Instance{Kind: providers.KindNetwork, Name: providers.DefaultNetwork}
}

func copyEntry(steps []plan.Step) entry {
	address := steps[0].Address.Copy()
	whole := entry{addresses: []providers.Address{address}, action: steps[0].Action, contents: contentsOf(steps)}
	hasOwn := false
	for _, step := range steps {
		member := stepEntry(step)
		if step.Address == address && !hasOwn {
			hasOwn, whole.reason, whole.dataLoss, whole.changes = true, member.reason, member.dataLoss, member.changes
			continue
		}
		member.addresses[0].Sandbox = providers.Instance{}
		whole.members = append(whole.members, member)
	}
	whole.members = foldEntries(whole.members)
	slices.SortStableFunc(whole.members, func(a, b entry) int { return a.addresses[0].Compare(b.addresses[0]) })
	return whole
}

func contentsOf(steps []plan.Step) string {
	containers, budget := 0, ""
	for _, step := range steps {
		if step.Class == providers.ClassContainer {
			containers++
		}
		if step.Class == providers.ClassBudget && step.Resource != nil {
			limits := step.Resource.Limits()
			budget = ", budget " + cpuAndMemory(limits.MilliCPU, limits.Memory)
		}
	}
	return Count(containers, "container") + budget
}

func foldEntries(entries []entry) (folded []entry) {
	for _, sameShape := range groupBy(entries, func(e entry) string { return e.signature(false) }) {
		variants := groupBy(sameShape, func(e entry) string { return e.signature(true) })
		if len(variants) > mostVariants {
			folded = append(folded, merge(sameShape, true))
			continue
		}
		for _, same := range variants {
			folded = append(folded, merge(same, false))
		}
	}
	return folded
}

func merge(entries []entry, varies bool) entry {
	merged := entries[0]
	merged.varies = varies
	merged.addresses = each(entries, func(e entry) providers.Address { return e.addresses[0] })
	return merged
}

// signature is equal for entries that do the same to the same fields, and with values, only
// if they also read the same.
func (e *entry) signature(values bool) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s %s %t %d;", family(e.addresses[0]), e.action, e.dataLoss, len(e.addresses))
	if values {
		fmt.Fprintf(&text, "%q %q;", e.reason, e.contents)
	}
	for _, change := range e.changes {
		fmt.Fprintf(&text, "%q", change.Field)
		if values {
			fmt.Fprintf(&text, "%q%q", change.From, change.To)
		}
	}
	for _, member := range e.members {
		fmt.Fprintf(&text, "(%s)", member.signature(values))
		if values {
			fmt.Fprint(&text, member.addresses)
		}
	}
	return text.String()
}
