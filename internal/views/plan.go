package views

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandform/sandform/internal/config"
	"github.com/sandform/sandform/internal/plan"
	"github.com/sandform/sandform/internal/providers"
)

const (
	// mostRuns is how many runs of keys a folded address spells out.
	mostRuns = 8
	// widestName keeps one long address from pushing every description aside.
	widestName = 48
	noChanges  = "No changes."
)

var marks = map[plan.Action]struct {
	symbol string
	color  color
}{
	plan.Create:  {"+", green},
	plan.Update:  {"~", yellow},
	plan.Replace: {"-/+", yellow},
	plan.Remove:  {"-", red},
	plan.Adopt:   {"=", cyan},
}

// Plan prints a plan as text, or as one JSON document.
func (v *View) Plan(deployment string, p *plan.Plan, diagnostics *config.Diagnostics) {
	if v.JSON {
		v.printDocument(v.planDocument(deployment, p, diagnostics))
		return
	}
	v.Diagnostics(diagnostics)
	var text strings.Builder
	for _, line := range v.planLines(foldPlan(p.Steps), v.out) {
		text.WriteString(line.text + "\n")
	}
	if len(p.Steps) > 0 {
		text.WriteString("\n")
	}
	text.WriteString(v.out.paint(bold, headline(p)) + "\n")
	for _, note := range v.planNotes(p) {
		text.WriteString(note + "\n")
	}
	for _, warning := range p.Warnings {
		text.WriteString(v.out.paint(yellow, "Warning:") + " " + v.safe(warning) + "\n")
	}
	v.print(v.out, text.String())
}

// planLine is a line of a plan's body, with the action that it belongs to.
type planLine struct {
	action plan.Action
	text   string
}

func (v *View) planLines(entries []entry, o *output) (lines []planLine) {
	names := each(entries, func(e entry) string { return v.safeLine(foldAddresses(e.addresses, mostRuns)) })
	column := 0
	for _, name := range names {
		column = max(column, min(width(name), widestName))
	}
	for i, e := range entries {
		mark, description, changes := marks[e.action], v.describe(e, o), v.changeLines(e)
		if description == "" && len(changes) == 1 {
			description, changes = changes[0], nil
		}
		head := fmt.Sprintf("%s %s   %s", o.paint(mark.color, fmt.Sprintf("%3s", mark.symbol)),
			pad(o.paint(bold, names[i]), column), description)
		lines = append(lines, planLine{e.action, strings.TrimRight(head, " ")})
		for _, change := range changes {
			lines = append(lines, planLine{e.action, "        " + change})
		}
		for _, line := range v.planLines(e.members, o) {
			lines = append(lines, planLine{line.action, "    " + line.text})
		}
	}
	return lines
}

func (v *View) describe(e entry, o *output) string {
	var parts []string
	copies := Count(len(e.addresses), "copy")
	switch many := len(e.addresses) > 1; {
	case many && e.contents != "":
		parts = append(parts, copies+", each "+e.contents)
	case many:
		parts = append(parts, copies)
	case e.contents != "":
		parts = append(parts, e.contents)
	}
	if what := explain(e.action, e.reason); what != "" {
		parts = append(parts, v.safeLine(what))
	}
	if e.dataLoss {
		parts = append(parts, o.paint(red, "DATA LOSS"))
	}
	if e.varies {
		parts = append(parts, "values differ by copy, the first is shown")
	}
	return strings.Join(parts, "; ")
}

func explain(action plan.Action, reason string) string {
	switch {
	case action == plan.Update:
		return "update in place: " + reason
	case action == plan.Create && reason == "new", action == plan.Remove && reason == "destroy":
		return "" // The mark says it all.
	default:
		return string(action) + ": " + reason
	}
}

func (v *View) changeLines(e entry) []string {
	if e.action == plan.Create && len(e.changes) > 0 && !slices.ContainsFunc(e.changes, func(c plan.Change) bool { return c.From != "" }) {
		return []string{strings.Join(each(e.changes, func(c plan.Change) string { return v.safeLine(c.Field + " " + c.To) }), ", ")}
	}
	column := len("memory")
	for _, change := range e.changes {
		column = max(column, min(width(change.Field), widestName))
	}
	value := func(text string) string {
		if text == "" {
			return "(unset)"
		}
		return v.safeLine(text)
	}
	return each(e.changes, func(change plan.Change) string {
		return pad(v.safeLine(change.Field), column) + "  " + value(change.From) + " -> " + value(change.To)
	})
}

func countActions(steps []plan.Step) map[plan.Action]int {
	counts := map[plan.Action]int{}
	for _, step := range steps {
		counts[step.Action]++
	}
	return counts
}

func headline(p *plan.Plan) string {
	if len(p.Steps) == 0 {
		return noChanges
	}
	n := countActions(p.Steps)
	line := fmt.Sprintf("Plan: %d to create, %d to update, %d to replace, %d to remove",
		n[plan.Create], n[plan.Update], n[plan.Replace], n[plan.Remove])
	if n[plan.Adopt] > 0 {
		line += fmt.Sprintf(", %d to adopt", n[plan.Adopt])
	}
	return line + "."
}

// planNotes are the lines under the headline.
func (v *View) planNotes(p *plan.Plan) (notes []string) {
	if line := totalsLine(p.Totals); line != "" {
		notes = append(notes, line)
	}
	if len(p.Kept) > 0 {
		notes = append(notes, "Kept: "+v.safeLine(foldAll(p.Kept))+".")
	}
	return notes
}

func totalsLine(t plan.Totals) string {
	if t.MilliCPU == 0 && t.Memory == 0 && t.UnlimitedCPU == 0 && t.UnlimitedMemory == 0 {
		return ""
	}
	line := "Limits add up to " + reserved(t.MilliCPU, t.Memory)
	if t.UnlimitedCPU > 0 {
		line += ", plus " + Count(t.UnlimitedCPU, "container") + " with unlimited CPU"
	}
	if t.UnlimitedMemory > 0 {
		line += ", plus " + Count(t.UnlimitedMemory, "container") + " with unlimited memory"
	}
	if t.EngineMilliCPU > 0 && t.EngineMemory > 0 {
		line += "; the engine has " + cpuAndMemory(t.EngineMilliCPU, t.EngineMemory)
	}
	return line + "."
}

// reserved spells a sum of limits, in which zero is nothing rather than unlimited.
func reserved(milliCPU, memory int64) string {
	cpu := "0"
	if milliCPU > 0 {
		cpu = providers.FormatCPU(milliCPU)
	}
	return cpu + " CPU / " + size(memory)
}

// markdownRoom keeps a plan within what a pull-request comment may hold.
const markdownRoom = 28000

// PlanMarkdown prints a plan for a pull-request comment. All that users wrote stands in
// fenced blocks, where no markup, link or mention takes effect.
func (v *View) PlanMarkdown(p *plan.Plan, diagnostics *config.Diagnostics) {
	highlight := map[plan.Action]string{plan.Create: "+", plan.Remove: "-", plan.Update: "!", plan.Replace: "!", plan.Adopt: " "}
	body := each(v.planLines(foldPlan(p.Steps), &output{}), func(line planLine) string {
		return highlight[line.action] + line.text
	})
	text := "### sandform plan\n\n**" + headline(p) + "**\n"
	if line := totalsLine(p.Totals); line != "" {
		text += line + "\n"
	}
	if slices.ContainsFunc(p.Steps, func(s plan.Step) bool { return s.DataLoss }) {
		text += "\n**This plan removes data.**\n"
	}
	text += fenced("", "diff", body)
	if len(p.Kept) > 0 {
		text += fenced("Kept", "text", []string{v.safeLine(foldAll(p.Kept))})
	}
	text += fenced("Warnings", "text", each(v.warnings(p, diagnostics), lineBreaks.Replace))
	v.print(v.out, text)
}

func fenced(title, language string, lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	var body strings.Builder
	for i, line := range lines {
		if body.Len() > markdownRoom {
			fmt.Fprintf(&body, "... and %s more\n", Count(len(lines)-i, "line"))
			break
		}
		body.WriteString(clip(line, 500) + "\n")
	}
	fence := "```"
	for strings.Contains(body.String(), fence) {
		fence += "`"
	}
	if title != "" {
		title = "\n#### " + title + "\n"
	}
	return title + "\n" + fence + language + "\n" + body.String() + fence + "\n"
}

// warnings are those of the plan and of its configuration, made safe.
func (v *View) warnings(p *plan.Plan, diagnostics *config.Diagnostics) []string {
	return each(slices.Concat(p.Warnings, each(diagnostics.Items(), oneLine)), v.safe)
}
