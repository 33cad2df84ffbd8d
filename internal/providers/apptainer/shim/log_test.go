//go:build linux

package shim

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandform/sandform/internal/providers"
)

func TestATailCountsWholeLines(t *testing.T) {
	dir, long := t.TempDir(), strings.Repeat("x", 200_000)
	log, err := openLog(filepath.Join(dir, logFile))
	if err != nil {
		t.Fatal(err)
	}
	for _, piece := range []string{"one\ntw", "o\n", long + "\nunended"} {
		_, _ = log.stream(0).Write([]byte(piece))
	}
	// A frame that is still being written is not yet part of the log.
	if _, err := log.file.WriteAt([]byte{0, 0, 9, 'a'}, log.size); err != nil {
		t.Fatal(err)
	}
	lines := []string{"one\n", "two\n", long + "\n", "unended"}
	for tail := range len(lines) + 2 {
		var got strings.Builder
		err := CopyLog(t.Context(), dir, providers.LogsRequest{Tail: tail, Stdout: &got}, nil)
		if want := strings.Join(lines[max(0, len(lines)-tail):], ""); err != nil || got.String() != want {
			t.Errorf("the last %d lines are %.40q, %v; want %.40q", tail, got.String(), err, want)
		}
	}
}
