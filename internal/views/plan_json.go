package views

import (
	"github.com/sandform/sandform/internal/config"
	"github.com/sandform/sandform/internal/plan"
	"github.com/sandform/sandform/internal/providers"
)

type planDocument struct {
	document
	Type       string              `json:"type,omitempty"` // set where the plan is one line of many
	Deployment string              `json:"deployment"`
	Steps      []stepDocument      `json:"steps"`
	Warnings   []string            `json:"warnings"`
	Totals     planTotalsDocument  `json:"totals"`
	Kept       []providers.Address `json:"kept"`
}

type stepDocument struct {
	Address  providers.Address `json:"address"`
	Action   plan.Action       `json:"action"`
	Class    providers.Class   `json:"class,omitempty"`
	Reason   string            `json:"reason"`
	Changes  []changeDocument  `json:"changes"`
	DataLoss bool              `json:"data_loss"`
}

type changeDocument struct {
	Field string  `json:"field"`
	From  *string `json:"from"`
	To    *string `json:"to"`
}

// totalsDocument sums the limits that are set, and counts the containers that have none.
type totalsDocument struct {
	CPU             float64 `json:"cpu"`
	Memory          int64   `json:"memory"`
	UnlimitedCPU    int     `json:"unlimited_cpu"`
	UnlimitedMemory int     `json:"unlimited_memory"`
}

type planTotalsDocument struct {
	totalsDocument
	EngineCPU    *float64 `json:"engine_cpu"`
	EngineMemory *int64   `json:"engine_memory"`
}

func (v *View) planDocument(deployment string, p *plan.Plan, diagnostics *config.Diagnostics) planDocument {
	t := p.Totals
	return planDocument{
		document:   versioned,
		Deployment: deployment,
		Steps:      each(p.Steps, v.stepDocument),
		Warnings:   v.warnings(p, diagnostics),
		Kept:       append([]providers.Address{}, p.Kept...),
		Totals: planTotalsDocument{
			totalsDocument: totalsDocument{cores(t.MilliCPU), t.Memory, t.UnlimitedCPU, t.UnlimitedMemory},
			EngineCPU:      orNull(cores(t.EngineMilliCPU)),
			EngineMemory:   orNull(t.EngineMemory),
		},
	}
}

func (v *View) stepDocument(step plan.Step) stepDocument {
	return stepDocument{
		Address: step.Address, Action: step.Action, Class: step.Class, Reason: v.safe(step.Reason), DataLoss: step.DataLoss,
		Changes: each(step.Changes, func(c plan.Change) changeDocument {
			return changeDocument{v.safe(c.Field), orNull(v.safe(c.From)), orNull(v.safe(c.To))}
		}),
	}
}

func cores(milliCPU int64) float64 { return float64(milliCPU) / 1000 }

func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
