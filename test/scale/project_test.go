package scale

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandform/sandform/internal/cli"
	"github.com/sandform/sandform/internal/providers"
	"github.com/sandform/sandform/internal/providers/providertest"
)

// shape is a sandbox whose copies make up a deployment.
type shape struct {
	name, body          string
	containers, objects int // in one copy
}

var shapes = []shape{
	{name: "sandboxes", containers: 1, objects: 1},
	{name: "stacks", containers: 4, objects: 8, body: `
  env        = { DB = service.db.host, PASSWORD = secret.db.value }
  depends_on = [job.migrate]

  budget { memory = "1GiB" }
  secret "db" {}
  volume "data" {}

  service "db" {
    image = "postgres"
    env   = { PASSWORD = secret.db.value }
    mount "/data" { volume = volume.data }
    ready { tcp = 5432 }
  }
  service "cache" {
    image = "redis"
    ready { exec = ["redis-cli", "ping"] }
  }
  job "migrate" {
    image      = "python"
    depends_on = [service.db]
  }`},
}

// project is the working directory, and an engine.
type project struct {
	testing.TB
	engine  *providertest.Engine
	objects int
	output  string // the file that the last command wrote to
}

func newProject(tb testing.TB, s shape, containers int) *project {
	copies := containers / s.containers
	p := &project{TB: tb, engine: providertest.NewEngine(), objects: copies * s.objects, output: filepath.Join(tb.TempDir(), "output")}
	tb.Chdir(tb.TempDir())
	tb.Setenv("SANDFORM_RUNTIME_DIR", tb.TempDir())
	source := fmt.Sprintf("provider %q {}\nsandbox \"agent\" {\n  count = %d\n  image = \"python\"\n  memory = \"64MiB\"\n%s\n}\n",
		providertest.FakeName, copies, s.body)
	p.must(os.WriteFile("sandform.hcl", []byte(source), 0o644))
	return p
}

func (p *project) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

// run runs a command in this process, and requires exit code 0.
func (p *project) run(args ...string) {
	p.Helper()
	output, err := os.Create(p.output)
	p.must(err)
	stdout, stderr := os.Stdout, os.Stderr
	os.Stdout, os.Stderr = output, output
	app := cli.New("test", []providers.Driver{p.engine.Driver()})
	os.Stdout, os.Stderr = stdout, stderr
	code := app.Run(p.Context(), args)
	if p.must(output.Close()); code != 0 {
		text := p.printed()
		p.Fatalf("%v exited with %d:\n%s", args, code, text[max(0, len(text)-2000):])
	}
}

func (p *project) printed() string {
	text, err := os.ReadFile(p.output)
	p.must(err)
	return string(text)
}

func (p *project) expectObjects(want int) {
	p.Helper()
	if got := len(p.engine.Objects()); got != want {
		p.Fatalf("the engine has %d objects, want %d", got, want)
	}
}
