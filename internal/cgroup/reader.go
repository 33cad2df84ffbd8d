package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"syscall"
)

// reader reads a group's files and keeps the first error. A file that is absent reads as empty:
// its controller is off, or the group is gone.
type reader struct {
	Group
	err error
}

func (r *reader) text(name string) string {
	content, err := readFile(r.file(name))
	if err != nil && r.err == nil && !errors.Is(err, fs.ErrNotExist) {
		r.err = err
	}
	return strings.TrimSpace(string(content))
}

// noLimit is less than what version 1 shows for unlimited memory, whatever the page size.
const noLimit = 1 << 62

// parse gives zero for every spelling of "unlimited".
func (r *reader) parse(name, text string) int64 {
	if text == "" || text == "max" || text == "-1" {
		return 0
	}
	number, err := strconv.ParseUint(text, 10, 64)
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("reading %s: %w", r.file(name), err)
	}
	if number >= noLimit {
		return 0
	}
	return int64(number)
}

func (r *reader) number(name string) int64 { return r.parse(name, r.text(name)) }

// table reads a file of "key number" lines.
func (r *reader) table(name string) map[string]int64 {
	table := map[string]int64{}
	for line := range strings.Lines(r.text(name)) {
		if fields := strings.Fields(line); len(fields) == 2 {
			table[fields[0]], _ = strconv.ParseInt(fields[1], 10, 64) // lines of other forms are not asked for
		}
	}
	return table
}

// readFile is os.ReadFile in less than half the system calls: the runtime would register each
// cgroup file with its poller, and a plan reads several for every container.
func readFile(path string) (content []byte, err error) {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer func() { _ = syscall.Close(fd) }()
	var piece [512]byte
	for {
		n, err := syscall.Read(fd, piece[:])
		if err != nil {
			return nil, &fs.PathError{Op: "read", Path: path, Err: err}
		}
		if n == 0 {
			return content, nil
		}
		content = append(content, piece[:n]...)
	}
}
