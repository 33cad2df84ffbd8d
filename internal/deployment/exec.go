package deployment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sandform/sandform/internal/apply"
	"github.com/sandform/sandform/internal/plan"
	"github.com/sandform/sandform/internal/providers"
)

// The reasons say whose fault an exec's end was.
const (
	ReasonExited      = "exited"
	ReasonTimeout     = "timeout"
	ReasonOOM         = "oom"
	ReasonSandboxDead = "sandbox_dead"
	ReasonEngineError = "engine_error"
)

// Exit codes for a command that did not end by itself.
const (
	ExitTimeout = 124
	ExitFault   = 125
)

// ExecOutcome is how an exec ended.
type ExecOutcome struct {
	Reason   string
	ExitCode int
	// Message explains every reason but ReasonExited.
	Message string
	Leaks   []apply.Leak
}

func engineError(err error) ExecOutcome {
	return ExecOutcome{Reason: ReasonEngineError, ExitCode: ExitFault, Message: err.Error()}
}

func dead(address providers.Address, how string) ExecOutcome {
	advice := "`sandform apply` or `sandform reset` brings it back"
	if address.Kind() == providers.KindJob {
		advice = "a job runs only during an apply"
	}
	return ExecOutcome{Reason: ReasonSandboxDead, ExitCode: ExitFault, Message: fmt.Sprintf("%s is not running: %s; %s", address, how, advice)}
}

// Exec runs a command in a container or, given an image, in a throwaway container beside it.
// It waits for no lock. The error is for an address that names no container.
func (d *Deployment) Exec(ctx context.Context, text, image string, request providers.ExecRequest) (outcome ExecOutcome, err error) {
	defer func() { outcome.Leaks = d.work().TakeLeaks() }()
	if image != "" {
		return d.execBeside(ctx, text, image, request)
	}
	recorded, found := d.recordedTarget(text)
	if found {
		result, err := d.provider.Exec(recorded.Context(ctx), recorded.ID, request)
		if !errors.Is(err, providers.ErrNotFound) {
			return d.judge(ctx, recorded, request, result, err), nil
		}
	}
	// State may be lost, or behind an apply from another directory.
	target, probeErr, err := d.probedTarget(ctx, text)
	switch {
	case probeErr != nil:
		return engineError(probeErr), nil
	case err != nil:
		return ExecOutcome{}, err
	case target.ID == "" || found && (target.ID == recorded.ID || d.wasReplaced(recorded)):
		return dead(target.Address, "its container is gone"), nil
	}
	result, err := d.provider.Exec(target.Context(ctx), target.ID, request)
	return d.judge(ctx, target, request, result, err), nil
}

// deadIfDeclared tells a wrong address from a container that was applied but has left no trace,
// because it was skipped or its reset failed. A harness must reset that one, not try again.
func (d *Deployment) deadIfDeclared(text string, unknown error) (ExecOutcome, error) {
	target, err := pick(text, d.declaredContainers())
	if err != nil {
		return ExecOutcome{}, unknown
	}
	return dead(target.Address, "it has no container now"), nil
}

// wasReplaced reports whether a reset or an apply took the container while the command may
// have been running in it, so that the command must not be sent to its successor.
func (d *Deployment) wasReplaced(target Target) bool {
	if d.reload() != nil {
		return true
	}
	again, found := d.recordedTarget(target.Address.String())
	return !found || again.ID != target.ID
}

func (d *Deployment) judge(ctx context.Context, target Target, request providers.ExecRequest, result providers.ExecResult, err error) ExecOutcome {
	switch {
	case errors.Is(err, providers.ErrNotFound):
		return dead(target.Address, "its container is gone")
	case errors.Is(err, providers.ErrNotRunning):
		object, err := d.inspectContainer(context.WithoutCancel(ctx), target)
		if err == nil && object.State == providers.StateExited {
			return dead(target.Address, "it "+plan.DescribeExit(&object))
		}
		return dead(target.Address, "its container has stopped")
	case err != nil:
		return engineError(err)
	case result.TimedOut:
		return ExecOutcome{Reason: ReasonTimeout, ExitCode: ExitTimeout, Message: fmt.Sprintf("the command was killed after its timeout of %s", request.Timeout)}
	case result.OOMKilled:
		return ExecOutcome{Reason: ReasonOOM, ExitCode: result.ExitCode, Message: d.describeOOM(ctx, target)}
	default:
		return ExecOutcome{Reason: ReasonExited, ExitCode: result.ExitCode}
	}
}

func (d *Deployment) describeOOM(ctx context.Context, target Target) string {
	message := "out of memory: the kernel killed a process in " + target.Address.String()
	if object, err := d.inspectContainer(ctx, target); err == nil && object.Limits != nil {
		message += ", whose memory limit is " + providers.FormatMemory(object.Limits.Memory)
	}
	for _, record := range d.state.Records() {
		if record.Address == target.Address.Copy().WithPart(providers.PartBudget) && record.Limits != nil && record.Limits.Memory != 0 {
			message += " within a budget of " + providers.FormatMemory(record.Limits.Memory)
		}
	}
	return message
}

// execBeside runs the command in a container of its own, on the target's network and under
// its limits and budget.
func (d *Deployment) execBeside(ctx context.Context, text, image string, request providers.ExecRequest) (ExecOutcome, error) {
	objects, err := d.probe(ctx, true)
	if err != nil {
		return engineError(err), nil
	}
	holdings := plan.Inventory(d.state.Records(), objects)
	address, err := findAddress(text, addressesOfTargets(workloads(holdings)))
	if err != nil {
		return d.deadIfDeclared(text, err)
	}
	host, err := hostFor(address, holdings)
	if err != nil {
		return ExecOutcome{}, err
	}
	if host.Object == nil || host.Object.State != providers.StateRunning {
		return dead(host.Record.Address, "its container has stopped or is gone"), nil
	}
	throwaway, err := d.throwawayFor(ctx, host, holdings, image)
	if err != nil {
		return engineError(err), nil
	}
	var outcome ExecOutcome
	err = d.work().RunThrowaway(ctx, throwaway, func(ctx context.Context, id string) error {
		result, err := d.provider.Exec(ctx, id, request)
		outcome = d.judge(ctx, Target{Address: host.Record.Address, ID: id}, request, result, err)
		return nil
	})
	if err != nil {
		return engineError(err), nil
	}
	return outcome, nil
}

// hostFor picks the container at the address or, in a sandbox without one, its first that runs.
func hostFor(address providers.Address, holdings []plan.Holding) (*plan.Holding, error) {
	var inside []*plan.Holding
	for i := range holdings {
		if h := &holdings[i]; isWorkload(h) && address.Contains(h.Record.Address) {
			inside = append(inside, h)
		}
	}
	first := inside[0].Record.Address
	if last := inside[len(inside)-1].Record.Address; first.Copy() != last.Copy() {
		return nil, fmt.Errorf("%s has several copies; name one, such as %s", address, first.Copy())
	}
	running := slices.IndexFunc(inside, func(h *plan.Holding) bool { return h.Object != nil && h.Object.State == providers.StateRunning })
	if first.Block.IsZero() || running < 0 {
		return inside[0], nil
	}
	return inside[running], nil
}

func (d *Deployment) throwawayFor(ctx context.Context, host *plan.Holding, holdings []plan.Holding, image string) (apply.Throwaway, error) {
	t := apply.Throwaway{Owner: host.Record.Address.WithPart("")}
	limits, err := d.limitsOf(ctx, host)
	if err != nil {
		return t, err
	}
	if cpus := d.info().MilliCPU; cpus != 0 {
		limits.MilliCPU = min(limits.MilliCPU, cpus)
	}
	t.Container = providers.Container{Image: image, Idle: true, Limits: limits, Join: host.Object.ID}
	// A lone container has no network, and so no resolver that would know its names.
	name := cmp.Or(t.Owner.Block.Name, t.Owner.Sandbox.Name)
	t.Container.Host, t.Container.Aliases = cmp.Or(host.Record.Spec["host"], name), []string{name}
	budgetAddress := t.Owner.Copy().WithPart(providers.PartBudget)
	if at := slices.IndexFunc(holdings, func(h plan.Holding) bool { return h.Record.Address == budgetAddress }); at >= 0 {
		budget := &holdings[at]
		if budget.Object == nil {
			return t, fmt.Errorf("%s is gone; run `sandform apply`", budgetAddress)
		}
		shared, err := d.limitsOf(ctx, budget)
		if err != nil {
			return t, err
		}
		t.Container.Budget = budgetAddress
		t.Bound = map[providers.Address]providers.Binding{
			budgetAddress: budget.Binding(&providers.Resource{Address: budgetAddress, Budget: &providers.Budget{Limits: shared}}),
		}
	}
	found, err := d.work().Obtain(ctx, providers.ImageRef{Name: image})
	t.ImageID = found.ID
	return t, err
}

// limitsOf gives the recorded limits, else those read back from the engine. It never guesses "unlimited".
func (d *Deployment) limitsOf(ctx context.Context, h *plan.Holding) (providers.Limits, error) {
	if h.Recorded && h.Record.Limits != nil {
		return *h.Record.Limits, nil
	}
	var object providers.Object
	err := d.work().Ask(ctx, func(ctx context.Context) (err error) {
		object, err = d.provider.Inspect(ctx, h.Object.Ref())
		return err
	})
	if err == nil && (object.Limits == nil || object.State != providers.StateRunning) {
		err = fmt.Errorf("the limits of %s are neither in state nor to be seen on the engine; run `sandform apply`", h.Record.Address)
	}
	if err != nil {
		return providers.Limits{}, err
	}
	return *object.Limits, nil
}
