package e2e

import "testing"

func TestPortableExample(t *testing.T) {
	t.Parallel()
	ExercisePortableExample(New(t, ""))
}
