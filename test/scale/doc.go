// Package scale runs the command line over the fake engine, with real state files, to show
// that time, memory and the journal grow in step with the number of containers:
//
//	go test ./test/scale -run '^$' -bench . -benchtime 1x
package scale
