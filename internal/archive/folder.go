package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
)

// folder is kept writable while it is filled, and gets its own mode and time afterwards.
type folder struct {
	name     string
	created  bool
	now      fs.FileMode
	final    fs.FileMode
	modified time.Time // zero leaves it
}

func openFolder(root *os.Root, name string) (*folder, error) {
	err := root.Mkdir(name, 0o755)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	created := err == nil
	info, err := root.Lstat(name)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("can't replace the file or link %q with a folder", name)
	}
	f := &folder{name: name, created: created, now: info.Mode() | 0o700, final: info.Mode()}
	if f.now == f.final {
		return f, nil
	}
	return f, root.Chmod(name, f.now)
}

func (f *folder) takeFrom(header *tar.Header) {
	f.final, f.modified = fs.ModeDir|modeOf(header), header.ModTime
}

func (f *folder) finish(root *os.Root) error {
	if !f.modified.IsZero() {
		if err := root.Chtimes(f.name, f.modified, f.modified); err != nil {
			return err
		}
	}
	if f.now == f.final {
		return nil
	}
	return root.Chmod(f.name, f.final)
}
