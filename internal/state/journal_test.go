package state_test

import (
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/sandform/sandform/internal/state"
)

func TestCompactionKeepsTheStateAndLeavesOneFile(t *testing.T) {
	folder := newFolder(t)
	journal := openJournal(t, folder)
	for _, entries := range history() {
		must(t, journal.Append(entries...))
	}
	if want := (state.Stats{Bytes: int64(len(journalOf(t, history()))), Syncs: int64(len(history()))}); journal.Stats() != want {
		t.Errorf("the journal counts %+v, want %+v", journal.Stats(), want)
	}
	must(t, journal.Compact())
	expectNames(t, string(folder), ".gitignore journal.lock state.json")
	if got, want := encode(t, load(t, folder)), encode(t, stateAfter(history()...)); got != want {
		t.Errorf("the state is\n%s\nwant\n%s", got, want)
	}
}

// Each Journal has its own lock file handle, so it behaves as another process would.
func TestAppendersCompactionsAndReadersLoseNothing(t *testing.T) {
	const processes, goroutines, appends = 3, 4, 15
	folder := newFolder(t)
	var group sync.WaitGroup
	for process := range processes {
		journal := openJournal(t, folder)
		for goroutine := range goroutines {
			group.Go(func() {
				for i := range appends {
					appendAndRead(t, folder, journal, (process*goroutines+goroutine)*appends+i)
				}
			})
		}
	}
	group.Wait()
	if got := len(load(t, folder).Records()); got != processes*goroutines*appends {
		t.Errorf("%d records are left", got)
	}
}

func appendAndRead(t *testing.T, folder state.Folder, journal *state.Journal, index int) {
	err := journal.Append(state.Put(record(index, state.PhaseReady)))
	if err == nil && index%11 == 0 {
		err = journal.Compact()
	}
	s, loadErr := folder.Load()
	if err != nil || loadErr != nil {
		t.Errorf("record %d: %v, %v", index, err, loadErr)
		return
	}
	for _, r := range s.Records() {
		if r.Key == strconv.Itoa(index) {
			return
		}
	}
	t.Errorf("record %d was acknowledged, but a reader misses it", index)
}

func TestAKillLosesNothingThatWasAcknowledged(t *testing.T) {
	for acknowledged := 1; acknowledged <= 9; acknowledged++ {
		folder := newFolder(t)
		writer := play(t, "append-and-compact", string(folder))
		for i := range acknowledged {
			writer.expectLine(t, strconv.Itoa(i))
		}
		writer.kill()
		journal := openJournal(t, folder)
		must(t, journal.Append(state.Put(record(1_000_000, state.PhaseReady))))
		must(t, journal.Compact())
		if records := load(t, folder).Records(); len(records) <= acknowledged || records[acknowledged-1].Key != strconv.Itoa(acknowledged-1) {
			t.Errorf("after %d appends the records are %+v", acknowledged, records)
		}
	}
}

func TestAFailedWriteStopsTheJournalAndHarmsNothing(t *testing.T) {
	folder := newFolder(t)
	writer := play(t, "append-on-full-disk", string(folder))
	writer.expectLine(t, "<nil>")
	for range 3 { // the append, the compaction, and an append after room was made
		writer.expectLine(t, "writing state")
	}
	expectNames(t, string(folder), ".gitignore journal journal.lock state.json")
	if records := load(t, folder).Records(); len(records) != 1 || records[0].Key != "0" {
		t.Errorf("the records are %+v", records)
	}
}

func TestAFailedInitLeavesNothing(t *testing.T) {
	parent := t.TempDir()
	play(t, "init-on-full-disk", filepath.Join(parent, ".sandform", "test")).expectLine(t, "writing state")
	expectNames(t, parent, "")
}

func TestNothingIsAppendedToDamage(t *testing.T) {
	folder, damaged := newFolder(t), "junk\n"+sealed("[]")
	must(t, os.WriteFile(fileOf(folder, "journal"), []byte(damaged), 0o600))
	journal := openJournal(t, folder)
	if journal.Append(history()[0]...) == nil || journal.Compact() == nil {
		t.Error("a damaged journal was accepted")
	}
	if content, err := os.ReadFile(fileOf(folder, "journal")); err != nil || string(content) != damaged {
		t.Errorf("the journal now holds %q (%v)", content, err)
	}
}

func TestAJournalCountsWithoutItsSnapshot(t *testing.T) {
	folder := newFolder(t)
	must(t, openJournal(t, folder).Append(history()[0]...))
	must(t, os.Remove(fileOf(folder, "state.json")))
	if records := load(t, folder).Records(); len(records) != 2 {
		t.Errorf("the records are %+v", records)
	}
}

func TestARecordThatCouldNotBeReadIsNotWritten(t *testing.T) {
	folder, nameless := newFolder(t), record(0, state.PhaseCreated)
	nameless.ID = ""
	if err := openJournal(t, folder).Append(state.Put(nameless)); err == nil || !load(t, folder).Empty() {
		t.Errorf("the append gave %v", err)
	}
}
