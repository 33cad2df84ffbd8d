package views

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/sandform/sandform/internal/apply"
	"github.com/sandform/sandform/internal/plan"
	"github.com/sandform/sandform/internal/providers"
	"github.com/sandform/sandform/internal/redact"
)

const secret = `s3cr"et`

// shown returns what show prints on standard output and standard error.
func shown(t *testing.T, show func(*View)) (string, string) {
	t.Helper()
	var stdout, stderr strings.Builder
	redactor := redact.New()
	redactor.Add(secret)
	view := New(&stdout, &stderr, redactor)
	show(view)
	if err := view.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	return stdout.String(), stderr.String()
}

func at(format string, args ...any) providers.Address {
	address, err := providers.ParseAddress(fmt.Sprintf(format, args...))
	if err != nil {
		panic(err)
	}
	return address
}

func expectText(t *testing.T, got, want string) {
	t.Helper()
	if want = strings.TrimPrefix(want, "\n"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func change(field, from, to string) []plan.Change {
	return []plan.Change{{Field: field, From: from, To: to}}
}

func TestPlanFoldsAlikeCopies(t *testing.T) {
	const container = providers.ClassContainer
	p := &plan.Plan{Totals: plan.Totals{MilliCPU: 25000, Memory: 56 << 30, EngineMilliCPU: 16000, EngineMemory: 62 << 30}}
	budget := &providers.Resource{Budget: &providers.Budget{Limits: providers.Limits{MilliCPU: 3000, Memory: 6 << 30}}}
	for i := 100; i < 1000; i++ {
		p.Steps = append(p.Steps,
			plan.Step{Address: at("sandbox.agent[%d].budget", i), Action: plan.Create, Reason: "new", Class: providers.ClassBudget, Resource: budget},
			plan.Step{Address: at("sandbox.agent[%d].service.db", i), Action: plan.Create, Reason: "new", Class: container, Changes: change("image", "", "pg")},
			plan.Step{Address: at("sandbox.agent[%d]", i), Action: plan.Create, Reason: "new", Class: container, Changes: change("image", "", "py")})
	}
	for i := range 20 {
		p.Steps = append(p.Steps, plan.Step{
			Address: at("sandbox.agent[%d]", i), Action: plan.Replace, Reason: "env changed", Changes: change("env.N", "", fmt.Sprint(i)),
		})
	}
	for i, memory := range []string{"2GiB", "2GiB", "3GiB", "2GiB"} {
		p.Steps = append(p.Steps, plan.Step{
			Address: at("sandbox.agent[%d].service.db", i), Action: plan.Update, Reason: "memory changed", Changes: change("memory", "1GiB", memory),
		})
	}
	for _, key := range []string{"b", "a"} {
		p.Steps = append(p.Steps, plan.Step{Address: at("volume.v[%q]", key), Action: plan.Remove, Reason: "no longer declared", DataLoss: true})
	}
	text, _ := shown(t, func(v *View) { v.Plan("d", p, nil) })
	expectText(t, text, `
  + sandbox.agent[100..999]            900 copies, each 2 containers, budget 3 CPU / 6 GiB
        image py
      + budget
      + service.db   image pg
-/+ sandbox.agent[0..19]               20 copies; replace: env changed; values differ by copy, the first is shown
        env.N   (unset) -> 0
  ~ sandbox.agent[0..1,3].service.db   3 copies; update in place: memory changed
        memory  1GiB -> 2GiB
  ~ sandbox.agent[2].service.db        update in place: memory changed
        memory  1GiB -> 3GiB
  - volume.v["a","b"]                  2 copies; remove: no longer declared; DATA LOSS

Plan: 2700 to create, 4 to update, 20 to replace, 2 to remove.
Limits add up to 25 CPU / 56 GiB; the engine has 16 CPU / 62 GiB.
`)
}

func TestUsersTextStaysText(t *testing.T) {
	hostile := "\x1b[2J\r\u009b\u202e\n```\n# @all <b> " + secret + " s3cr\x1b[0m\"et"
	p := &plan.Plan{Warnings: []string{hostile}, Steps: []plan.Step{
		{Address: at("service.a[%q]", "````"), Action: plan.Replace, Reason: hostile, Changes: change("env."+hostile, hostile, "")},
	}}
	text, _ := shown(t, func(v *View) { v.Plan("d", p, nil) })
	markdown, _ := shown(t, func(v *View) { v.PlanMarkdown(p, nil) })
	document, _ := shown(t, func(v *View) { v.JSON = true; v.Plan("d", p, nil) })
	for _, output := range []string{text, markdown, document} {
		if strings.ContainsAny(output, "\x1b\r\u009b\u202e") || strings.Contains(output, "s3cr") || !strings.Contains(output, "@all") {
			t.Errorf("not safe: %q", output)
		}
	}
	if !json.Valid([]byte(document)) {
		t.Errorf("not JSON: %s", document)
	}
	fence := ""
	for line := range strings.Lines(markdown) {
		switch ticks := line[:len(line)-len(strings.TrimLeft(line, "`"))]; {
		case fence == "" && strings.Contains(line, "@all"):
			t.Errorf("outside a fence: %q", line)
		case fence == "":
			fence = ticks
		case strings.HasPrefix(strings.TrimLeft(line, " "), fence):
			fence = ""
		}
	}
}

func TestSummaryNamesFailedCopies(t *testing.T) {
	result := &apply.Result{}
	for i := range 6 {
		db := apply.StepResult{Address: at("sandbox.agent[%d].service.db", i), Action: plan.Create, Outcome: apply.OutcomeDone}
		own := apply.StepResult{Address: at("sandbox.agent[%d]", i), Action: plan.Create, Outcome: apply.OutcomeDone}
		if i%4 != 0 {
			db.Outcome, db.Err, own.Outcome = apply.OutcomeFailed, errors.New("never ready"), apply.OutcomeSkipped
		}
		result.Steps = append(result.Steps, own, db)
	}
	stdout, stderr := shown(t, func(v *View) { v.Summary(Summary{Verb: "Apply", Result: result}) })
	expectText(t, stdout, "Apply failed after 0.0s: 4 created, 4 failed, 4 skipped.\nFailed: sandbox.agent[1..3,5]\n")
	expectText(t, stderr, "Error: sandbox.agent[1..3,5].service.db: never ready\n")
}

func TestLiveDisplayFitsTheScreen(t *testing.T) {
	var steps []plan.Step
	for i := range 1000 {
		steps = append(steps, plan.Step{Address: at("service.s%d", i)}, plan.Step{Address: at("sandbox.agent[%d]", i)})
	}
	var frame []string
	shown(t, func(v *View) {
		display := startLive(v, steps)
		defer display.stop()
		display.record(apply.Event{Kind: apply.EventDone, Address: at("sandbox.agent[7]")})
		display.record(apply.Event{Kind: apply.EventWaiting, Address: at("service.s999"), Message: strings.Repeat("long\n", 99)})
		frame = display.frame()
	})
	text := strings.Join(frame, "\n")
	if strings.Count(text, "\n") >= 23 || !strings.Contains(frame[0], "service.s999") || !strings.Contains(text, " 1/1000") {
		t.Errorf("the frame is:\n%s", text)
	}
	for _, line := range frame {
		if width(line) >= 80 {
			t.Errorf("too wide: %q", line)
		}
	}
}

func TestLogsHideASecretHoweverItIsSplit(t *testing.T) {
	long := strings.Repeat("é", longestLine)
	input := "a " + secret + "\x1b[31m\r\n" + "x" + long + "\nend"
	for _, chunk := range []int{1, 7, len(input)} {
		text, _ := shown(t, func(v *View) {
			stream := v.Logs(nil).Stream(at("job.a"), "stdout")
			for rest := input; rest != ""; rest = rest[min(chunk, len(rest)):] {
				_, _ = io.WriteString(stream, rest[:min(chunk, len(rest))])
			}
			_ = stream.Close()
		})
		if strings.ReplaceAll(text, "\n", "") != "a (sensitive)x"+long+"end" {
			t.Errorf("in chunks of %d: %.40q", chunk, text)
		}
	}
}

func TestAStuckStreamHoldsUpNothing(t *testing.T) {
	reader, stuck := io.Pipe()
	defer func() { _ = reader.Close() }()
	view := New(stuck, stuck, nil)
	progress := view.Progress()
	for range 1000 {
		progress.Event(apply.Event{Kind: apply.EventStarted, Address: at("job.a")})
		view.Verbatim(strings.Repeat("x", queueLimit/500))
	}
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	if err := view.Flush(interrupted); !errors.Is(err, errStuck) {
		t.Errorf("dropped output was reported as %v", err)
	}
}
