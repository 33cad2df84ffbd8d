package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/sandform/sandform/internal/testenv"
	fp "github.com/sandform/sandform/test/faultproxy"
)

// faultStack has each kind of object, a dependency, and steps that run side by side.
var faultStack = faultVolume.config + "\n" + faultNetwork.config + faultService("db", `networks = [network.back]
  mount "/data" { volume = volume.data }`) + `
job "seed" {
  image    = "` + testenv.Busybox + `"
  command  = ["true"]
  networks = []
}
`

var faultStackAddresses = []string{"volume.data", "network.back", "service.db", "job.seed"}

// killStage is how far the fatal call has come when its client dies.
type killStage string

const (
	killUnheard    killStage = "unheard"    // the engine never gets it
	killInFlight   killStage = "in flight"  // the engine gets it from a dead client
	killUnanswered killStage = "unanswered" // the engine has carried it out
)

// killMoment counts engine calls rather than time, so that it is much the same on any machine.
type killMoment struct {
	command string
	call    int // from 1, which is the first call that changes something
	stage   killStage
	// resume recovers with an apply before the final destroy.
	resume bool
}

const killMoments = 50

// SANDFORM_TEST_SEED chooses other moments.
func TestFaultSIGKILLAtSeededMoments(t *testing.T) {
	t.Parallel()
	seed, _ := strconv.ParseUint(os.Getenv("SANDFORM_TEST_SEED"), 10, 64)
	random := rand.New(rand.NewPCG(seed, 0))

	var moments []killMoment
	calls := countCalls(t)
	for _, command := range []string{"apply", "destroy"} {
		for call := 1; call <= calls[command]; call++ {
			for _, stage := range []killStage{killUnheard, killInFlight, killUnanswered} {
				moments = append(moments, killMoment{command, call, stage, random.IntN(3) == 0})
			}
		}
	}
	if len(moments) < killMoments {
		t.Fatalf("the calls %v give only %d moments", calls, len(moments))
	}
	random.Shuffle(len(moments), func(i, j int) { moments[i], moments[j] = moments[j], moments[i] })

	for _, moment := range moments[:killMoments] {
		t.Run(fmt.Sprintf("%s call %d %s", moment.command, moment.call, moment.stage), func(t *testing.T) {
			t.Parallel()
			p := killedAt(t, moment)
			expectNothingRunsUnrecorded(p)
			if moment.resume {
				p.direct.Apply()
				p.expectSettled(faultStackAddresses...)
			}
			p.expectCleanDestroy()
		})
	}
}

// countCalls learns how many calls an undisturbed apply and destroy make.
func countCalls(t *testing.T) map[string]int {
	p, calls := New(t, faultStack), map[string]int{}
	for _, command := range []string{"apply", "destroy"} {
		watched := behindProxy(p)
		watched.OK(command, "-auto-approve")
		calls[command] = len(watched.proxy.Calls(fromFirstChange()))
	}
	return calls
}

func fromFirstChange() fp.Match { return fp.Match(fp.Changes).Onwards() }

// killedAt returns a project whose command was killed. Polling makes the number of calls vary,
// so a command may end before a late moment; it is then run again, with its last call as the moment.
func killedAt(t *testing.T, moment killMoment) faultyProject {
	for {
		p := newFaulty(t, faultStack)
		if moment.command == "destroy" {
			p.direct.Apply()
		}
		if runUntil(p, moment).ExpectCode(0, 137).Code == 137 {
			return p
		}
		moment.call = min(moment.call-1, len(p.proxy.Calls(fromFirstChange())))
		if moment.call == 0 {
			t.Fatal("the command was not killed even at its first call")
		}
	}
}

func runUntil(p faultyProject, moment killMoment) *Result {
	p.T.Helper()
	defer p.proxy.Close()
	process, started := p.Command(moment.command, "-auto-approve"), make(chan struct{})
	p.proxy.Once(fromFirstChange().Nth(moment.call), func(x *fp.Exchange) {
		<-started
		// These have no end to wait for, and change nothing.
		streams := slices.Contains([]fp.Op{"wait", "logs", ""}, x.Call.Op)
		if moment.stage == killUnanswered && !streams {
			x.Forward()
		}
		process.Kill()
		if moment.stage == killInFlight && !streams {
			x.Forward()
		}
		x.HangUp()
	})
	process.Start()
	close(started)
	return process.Wait()
}

func expectNothingRunsUnrecorded(p faultyProject) {
	p.T.Helper()
	for _, object := range p.Objects() {
		if object.State == "running" {
			p.direct.OK("state", "show", object.Address()).ExpectStdout(object.ID)
		}
	}
}
