package views

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/sandform/sandform/internal/deployment"
	"github.com/sandform/sandform/internal/providers"
)

type deploymentDocument struct {
	Deployment  string         `json:"deployment"`
	Project     string         `json:"project"`
	Created     time.Time      `json:"created"`
	Expires     *time.Time     `json:"expires"`
	Containers  int            `json:"containers"`
	Objects     int            `json:"objects"`
	Kept        int            `json:"kept"`
	Totals      totalsDocument `json:"totals"`
	Collectable *string        `json:"collectable"`
}

// Deployments prints what `list` found on an engine.
func (v *View) Deployments(summaries []deployment.Summary) {
	if v.JSON {
		v.printDocument(struct {
			document
			Deployments []deploymentDocument `json:"deployments"`
		}{versioned, each(summaries, func(s deployment.Summary) deploymentDocument {
			return deploymentDocument{
				Deployment: s.ID, Project: s.Project, Created: s.Created.UTC(), Expires: orNull(s.Expires.UTC()),
				Containers: s.Containers, Objects: s.Objects, Kept: s.Kept, Collectable: orNull(s.Collectable),
				Totals: totalsDocument{cores(s.MilliCPU), s.Memory, s.UnlimitedCPU, s.UnlimitedMemory},
			}
		})})
		return
	}
	if len(summaries) == 0 {
		v.Resultf("The engine has no deployments.")
		return
	}
	rows := [][]string{{"DEPLOYMENT", "PROJECT", "AGE", "CONTAINERS", "RESERVED", "KEPT", "EXPIRES", "COLLECTABLE"}}
	for _, s := range summaries {
		limits := reserved(s.MilliCPU, s.Memory)
		if s.UnlimitedCPU+s.UnlimitedMemory > 0 {
			limits += " + unlimited"
		}
		rows = append(rows, []string{
			v.safeLine(s.ID), v.safeLine(s.Project), span(time.Since(s.Created)), strconv.Itoa(s.Containers),
			limits, strconv.Itoa(s.Kept), expiry(s.Expires), v.safeLine(s.Collectable),
		})
	}
	v.print(v.out, v.table(rows))
}

// Findings prints what `doctor` found, each with what to do about it.
func (v *View) Findings(findings []providers.Finding) {
	findings = each(findings, func(f providers.Finding) providers.Finding {
		f.Detail, f.Advice = v.safe(f.Detail), v.safe(f.Advice)
		return f
	})
	if v.JSON {
		v.printDocument(struct {
			document
			Findings []providers.Finding `json:"findings"`
		}{versioned, findings})
		return
	}
	tints := map[providers.Severity]color{providers.SeverityOK: green, providers.SeverityWarning: yellow, providers.SeverityError: red}
	var rows [][]string
	for _, f := range findings {
		rows = append(rows, []string{v.out.paint(tints[f.Severity], string(f.Severity)), f.Check, f.Detail})
		if f.Advice != "" {
			rows = append(rows, []string{"", "", "-> " + f.Advice})
		}
	}
	v.print(v.out, table(rows))
}

// Pins prints the images of a lock file.
func (v *View) Pins(pins map[string]string) {
	safePins, rows := map[string]string{}, [][]string{{"IMAGE", "PINNED TO"}}
	for _, image := range slices.Sorted(maps.Keys(pins)) {
		name, pin := v.safeLine(image), v.safeLine(pins[image])
		safePins[name], rows = pin, append(rows, []string{name, pin})
	}
	switch {
	case v.JSON:
		v.printDocument(struct {
			document
			Images map[string]string `json:"images"`
		}{versioned, safePins})
	case len(pins) == 0:
		v.Resultf("The configuration names no image to pin.")
	default:
		v.print(v.out, v.table(rows))
	}
}

// Files prints the names of the files that a command wrote, or would.
func (v *View) Files(names []string) {
	if v.JSON {
		v.printDocument(struct {
			document
			Files []string `json:"files"`
		}{versioned, append([]string{}, names...)})
		return
	}
	for _, name := range names {
		v.print(v.out, v.safeLine(name)+"\n")
	}
}

// Version prints the program's version.
func (v *View) Version(version string) {
	platform := runtime.GOOS + "/" + runtime.GOARCH
	if !v.JSON {
		v.Verbatim(fmt.Sprintf("sandform %s (%s, %s)\n", version, platform, runtime.Version()))
		return
	}
	v.printDocument(struct {
		document
		Version  string `json:"version"`
		Platform string `json:"platform"`
		Go       string `json:"go_version"`
	}{versioned, version, platform, runtime.Version()})
}
