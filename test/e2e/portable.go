package e2e

import (
	"os"
	"path/filepath"

	"github.com/sandform/sandform/internal/testenv"
)

// ExercisePortableExample takes examples/portable.hcl through its life. Each provider's tier
// calls it, so that all are held to the same results.
func ExercisePortableExample(p *Project) {
	p.T.Helper()
	example, err := os.ReadFile(filepath.Join(testenv.Root(p.T), "examples", "portable.hcl"))
	p.must(err)
	p.Configure(string(example))
	p = p.WithEnv("SANDFORM_VAR_image=" + testenv.Redis)
	expect := func(address, script, want string) {
		p.T.Helper()
		if got := p.Sh(address, script); got != want {
			p.T.Fatalf("in %s, %s printed %q, want %q", address, script, got, want)
		}
	}

	applied := p.Apply()
	p.ExpectNoChanges()
	expect("agent.0", "/opt/ask get copy", "number 0")
	expect("agent.1", "/opt/ask get copy", "number 1")
	password := p.Sh("agent.0", "echo $REDISCLI_AUTH")
	applied.ExpectNoOutput(password)
	p.OK("output", "-json", "passwords").ExpectStdout(password)
	p.OK("logs", "agent.0.db").ExpectStdout("Ready to accept connections")

	expect("agent.0", "/opt/ask set scratch 1", "OK")
	expect("agent.1", "/opt/ask set scratch 1", "OK")
	p.OK("reset", "agent.0")
	expect("agent.0", "/opt/ask exists scratch copy", "1")
	expect("agent.1", "/opt/ask exists scratch copy", "2")
	if p.Sh("agent.0", "echo $REDISCLI_AUTH") == password {
		p.T.Error("the password has survived a reset")
	}
}
