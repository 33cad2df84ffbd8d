package scale

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sandform/sandform/internal/providers/providertest"
)

// cost is what a command spends on each container.
type cost struct{ bytes, syncs, calls float64 }

func (p *project) costOf(containers int, args ...string) cost {
	p.Helper()
	var calls atomic.Int64
	p.engine.Hook = func(context.Context, providertest.Call) providertest.Fault {
		calls.Add(1)
		return providertest.Fault{}
	}
	p.Setenv("SANDFORM_LOG", "debug")
	p.run(args...)
	var bytes, syncs float64
	if _, line, wrote := strings.Cut(p.printed(), "journal closed: "); wrote {
		_, err := fmt.Sscanf(line, "bytes=%g syncs=%g", &bytes, &syncs)
		p.must(err)
	}
	n := float64(containers)
	return cost{bytes / n, syncs / n, float64(calls.Load()) / n}
}

func lifeCosts(tb testing.TB, s shape, containers int) (apply, again, destroy cost) {
	p := newProject(tb, s, containers)
	apply = p.costOf(containers, "apply", "-auto-approve")
	p.expectObjects(p.objects)
	again = p.costOf(containers, "apply", "-auto-approve")
	destroy = p.costOf(containers, "destroy", "-auto-approve")
	p.expectObjects(0)
	return apply, again, destroy
}

// How many writes share a sync depends on timing, so syncs are held to their ceiling: three
// writes to make an object, and two to remove it.
func TestTheCostOfAContainerIsFlat(t *testing.T) {
	const few, many = 40, 400
	for _, s := range shapes {
		t.Run(s.name, func(t *testing.T) {
			smallApply, smallAgain, smallDestroy := lifeCosts(t, s, few)
			apply, again, destroy := lifeCosts(t, s, many)
			objects := float64(s.objects) / float64(s.containers)
			expectFlat(t, "apply", smallApply, apply, 3*objects)
			expectFlat(t, "destroy", smallDestroy, destroy, 2*objects)
			if again.bytes > 0 || again.calls*many > smallAgain.calls*few*1.01 {
				t.Errorf("an apply with nothing to do costs %+v at %d containers, and %+v at %d", smallAgain, few, again, many)
			}
		})
	}
}

func expectFlat(t *testing.T, command string, small, large cost, mostSyncs float64) {
	t.Helper()
	const slack = 1.05 // addresses get longer, and each sync adds a checksum
	if large.bytes == 0 || large.bytes > small.bytes*slack || large.calls > small.calls*slack || large.syncs > mostSyncs {
		t.Errorf("%s costs %+v for each of a few containers, and %+v for each of many", command, small, large)
	}
}

func BenchmarkJournal(b *testing.B) {
	eachSize(b, func(b *testing.B, s shape, containers int) {
		for b.Loop() {
			apply, _, destroy := lifeCosts(b, s, containers)
			b.ReportMetric(apply.bytes+destroy.bytes, "B/container")
			b.ReportMetric(apply.syncs+destroy.syncs, "syncs/container")
			b.ReportMetric(apply.calls+destroy.calls, "calls/container")
			b.ReportMetric(0, "ns/op")
		}
	})
}
