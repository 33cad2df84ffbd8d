package views

import (
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/sandform/sandform/internal/apply"
	"github.com/sandform/sandform/internal/deployment"
)

// ExecResult is how a command in a container ended, with the output that was kept.
type ExecResult struct {
	Reason               string
	ExitCode             int
	Message              string
	Stdout, Stderr       []byte
	StdoutCut, StderrCut bool
	Duration             time.Duration
	Leaks                []apply.Leak
}

// Exec prints the document of `exec -json`, in which the command's output is neither redacted
// nor stripped. Without JSON that output has gone by already, and only an unusual end gets a line.
func (v *View) Exec(result ExecResult) {
	if !v.JSON {
		if result.StdoutCut || result.StderrCut {
			v.Warnf("the output was truncated at -max-output")
		}
		if result.Reason != deployment.ReasonExited {
			v.Error(fmt.Errorf("%s: %s", result.Reason, result.Message))
		}
		return
	}
	stdout, exactStdout := textOf(result.Stdout, result.StdoutCut)
	stderr, exactStderr := textOf(result.Stderr, result.StderrCut)
	v.printJSONLine(struct {
		document
		Reason       string         `json:"reason"`
		ExitCode     int            `json:"exit_code"`
		Message      string         `json:"message,omitempty"`
		Stdout       string         `json:"stdout"`
		Stderr       string         `json:"stderr"`
		StdoutBase64 []byte         `json:"stdout_base64,omitempty"`
		StderrBase64 []byte         `json:"stderr_base64,omitempty"`
		Truncated    bool           `json:"truncated"`
		DurationMS   int64          `json:"duration_ms"`
		Leaks        []leakDocument `json:"leaks,omitempty"`
	}{
		versioned, result.Reason, result.ExitCode, v.safe(result.Message), stdout, stderr, exactStdout, exactStderr,
		result.StdoutCut || result.StderrCut, result.Duration.Milliseconds(), each(result.Leaks, v.leakDocument),
	})
}

// textOf also returns the exact bytes if a JSON string can't hold them.
func textOf(data []byte, cut bool) (text string, exact []byte) {
	whole := data
	if cut {
		whole = withoutPartialRune(data)
	}
	if utf8.Valid(whole) {
		return string(whole), nil
	}
	return string(data), data
}
