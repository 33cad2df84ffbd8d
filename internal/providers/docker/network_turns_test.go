package docker

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestCallsOnOneNetworkTakeBoundedTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var turns networkTurns
		expectWait := func(ctx context.Context, want time.Duration, ids ...string) func() {
			t.Helper()
			began := time.Now() // simulated
			done := turns.take(ctx, ids)
			if waited := time.Since(began); waited != want {
				t.Errorf("%v waited %s, want %s", ids, waited, want)
			}
			return done
		}
		expectWait(t.Context(), 0, "a", "b")()
		expectWait(t.Context(), 0, "b", "a") // and hangs
		expectWait(t.Context(), 0, "c")()
		hurried, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		expectWait(hurried, 100*time.Millisecond, "a")()
		expectWait(t.Context(), longestTurn-100*time.Millisecond, "b")()
	})
}
