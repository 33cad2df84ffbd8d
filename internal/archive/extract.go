package archive

import (
	"archive/tar"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// Reader is an untrusted tar stream of one file, link or folder.
type Reader struct {
	entries *tar.Reader
	top     *tar.Header
}

// Open reads the first entry, which says what the stream holds.
func Open(stream io.Reader) (*Reader, error) {
	entries := tar.NewReader(stream)
	top, err := entries.Next()
	if err != nil {
		return nil, fmt.Errorf("reading the archive: %w", err)
	}
	return &Reader{entries: entries, top: top}, nil
}

// IsFolder reports whether the stream holds a folder.
func (r *Reader) IsFolder() bool { return r.top.Typeflag == tar.TypeDir }

// IsFile reports whether the stream holds one regular file.
func (r *Reader) IsFile() bool { return isRegular(r.top) }

// Link returns the target, if the stream holds one symbolic link.
func (r *Reader) Link() (string, bool) { return r.top.Linkname, r.top.Typeflag == tar.TypeSymlink }

// Content is the content of the file that the stream holds.
func (r *Reader) Content() io.Reader { return r.entries }

// Extract writes the file or folder as name in the existing folder parent. The name "."
// puts a folder's content in parent itself.
//
// Nothing is written outside that place, and no link is made that leads out of it, so that
// a later reader or copy can't be led astray either. Files belong to the caller, and lose
// their set-user-id and set-group-id bits.
func (r *Reader) Extract(parent, name string, skipped Skipped) error {
	root, err := os.OpenRoot(parent)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	switch {
	case r.IsFile():
		return writeFile(root, name, r.top, r.entries)
	case r.IsFolder():
		return r.extractFolder(root, name, skipped)
	default:
		return fmt.Errorf("%q is not a file or a folder", r.top.Name)
	}
}

func (r *Reader) extractFolder(parent *os.Root, name string, skipped Skipped) error {
	top, err := openFolder(parent, name)
	if err != nil {
		return err
	}
	if top.created { // The mode of a folder that the user already had is not the archive's to change.
		top.takeFrom(r.top)
	}
	root, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()

	t := &tree{root: root, top: path.Clean("/" + r.top.Name), skipped: skipped}
	return errors.Join(t.fill(r.entries), t.enter("."), top.finish(parent))
}

// tree is a folder that is being filled.
type tree struct {
	root    *os.Root
	top     string // the archive's name for root, as an absolute path
	skipped Skipped
	// open holds the folders from root down to the present entry. Each is a real folder, no link.
	open []*folder
}

func (t *tree) fill(entries *tar.Reader) error {
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading the archive: %w", err)
		}
		if err := t.add(header, entries); err != nil {
			return err
		}
	}
}

func (t *tree) add(header *tar.Header, content io.Reader) error {
	name, err := t.inner(header.Name)
	if err != nil {
		return err
	}
	if header.Typeflag == tar.TypeDir {
		if err = t.enter(name); err == nil {
			t.open[len(t.open)-1].takeFrom(header)
		}
		return err
	}
	if err := t.enter(path.Dir(name)); err != nil {
		return err
	}
	switch {
	case isRegular(header):
		return writeFile(t.root, name, header, content)
	case header.Typeflag == tar.TypeLink:
		return t.addHardLink(name, header.Linkname)
	case header.Typeflag != tar.TypeSymlink:
		t.skipped(name, notCopyable)
	case staysInside(header.Linkname, len(t.open)):
		return replace(t.root, name, func(temporary string) error { return t.root.Symlink(header.Linkname, temporary) })
	default:
		t.skipped(name, fmt.Sprintf("it is a link to %q, which may lead out of the copy", header.Linkname))
	}
	return nil
}

// inner turns a name in the archive into one below root.
func (t *tree) inner(name string) (string, error) {
	inner, below := strings.CutPrefix(path.Clean("/"+name), strings.TrimSuffix(t.top, "/")+"/")
	if !below || inner == "" || slices.Contains(strings.Split(name, "/"), "..") {
		return "", fmt.Errorf("the archive names %q, which is outside the copied folder", name)
	}
	return inner, nil
}

// addHardLink links to files only: a relative symbolic link would mean something else in a second place.
func (t *tree) addHardLink(name, linkname string) error {
	target, err := t.inner(linkname)
	if err != nil {
		return err
	}
	if info, err := t.root.Lstat(target); err != nil || !info.Mode().IsRegular() {
		t.skipped(name, fmt.Sprintf("it is a hard link to %q, which is no file of the copy", linkname))
		return nil
	}
	return replace(t.root, name, func(temporary string) error { return t.root.Link(target, temporary) })
}

// staysInside judges the target of a link that lies depth real folders below the root. It may
// climb first and then descend: a ".." after a name could climb from wherever another link leads.
func staysInside(target string, depth int) bool {
	descended := false
	for step := range strings.SplitSeq(target, "/") {
		switch step {
		case "", ".":
		case "..":
			if depth--; descended || depth < 0 {
				return false
			}
		default:
			descended = true
		}
	}
	return target != "" && !path.IsAbs(target)
}

// enter finishes the open folders that name is not in, and opens those down to it.
func (t *tree) enter(name string) error {
	for len(t.open) > 0 {
		last := t.open[len(t.open)-1]
		if strings.HasPrefix(name+"/", last.name+"/") {
			break
		}
		t.open = t.open[:len(t.open)-1]
		if err := last.finish(t.root); err != nil {
			return err
		}
	}
	if name == "." {
		return nil
	}
	steps := strings.Split(name, "/")
	for len(t.open) < len(steps) {
		next, err := openFolder(t.root, path.Join(steps[:len(t.open)+1]...))
		if err != nil {
			return err
		}
		t.open = append(t.open, next)
	}
	return nil
}

func isRegular(header *tar.Header) bool {
	return header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeGNUSparse
}

func modeOf(header *tar.Header) fs.FileMode {
	return header.FileInfo().Mode() & (fs.ModePerm | fs.ModeSticky)
}

func writeFile(root *os.Root, name string, header *tar.Header, content io.Reader) error {
	return replace(root, name, func(temporary string) error {
		file, err := root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		if err := errors.Join(err, file.Chmod(modeOf(header)), file.Close()); err != nil {
			return err
		}
		return root.Chtimes(temporary, header.ModTime, header.ModTime)
	})
}

// replace makes an entry under another name and renames it. So it never writes through a
// link that was there, and a broken stream costs no earlier file.
func replace(root *os.Root, name string, create func(temporary string) error) error {
	if info, err := root.Lstat(name); err == nil && info.IsDir() {
		return fmt.Errorf("can't replace the folder %q with a file", name)
	}
	temporary := path.Join(path.Dir(name), ".sandform-"+rand.Text()[:10])
	// Also after success: renaming one hard link onto another leaves both.
	defer func() { _ = root.Remove(temporary) }()
	if err := create(temporary); err != nil {
		return fmt.Errorf("writing %q: %w", name, err)
	}
	return root.Rename(temporary, name)
}
