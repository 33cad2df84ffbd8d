// Package simulation runs the real planner and applier over the fake engine and a journal in
// memory, through crashes and faults, and checks the rules against leaks after every step.
//
// Every engine call and journal write waits at a gate. A seed picks which goes next and what
// befalls it, and time is simulated, so a schedule takes milliseconds and can be replayed:
//
//	go test ./test/simulation -run Random -seed 42 -v
package simulation
