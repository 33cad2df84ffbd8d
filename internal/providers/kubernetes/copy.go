package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
)

// The API has no access to files, so copies go through the image's own tar.

const (
	codeAbsent = 44

	statScript    = `[ -e "$1" ] || exit 44; exec stat -L -c %f -- "$1"`
	copyInScript  = `cd -- "$1" && exec tar -x -p -o -f -`
	copyOutScript = `cd -- "$1" && exec tar -c -f - -- "$2"`
)

// fileTypes are the file types of a Unix mode.
var fileTypes = map[uint64]fs.FileMode{
	0o010000: fs.ModeNamedPipe,
	0o020000: fs.ModeDevice | fs.ModeCharDevice,
	0o040000: fs.ModeDir,
	0o060000: fs.ModeDevice,
	0o140000: fs.ModeSocket,
}

// rooted reads a relative path from the root, as Docker does, and not from the working folder.
func rooted(name string) string { return path.Join("/", name) }

func (p *provider) Stat(ctx context.Context, id, name string) (fs.FileMode, error) {
	pod, err := p.runningPod(ctx, id)
	if err != nil {
		return 0, err
	}
	answer, err := p.ask(ctx, pod, statScript, rooted(name))
	if failure := (*scriptError)(nil); errors.As(err, &failure) && failure.code == codeAbsent {
		return 0, &fs.PathError{Op: "stat", Path: name, Err: fs.ErrNotExist}
	} else if err != nil {
		return 0, failed("stat "+name, err)
	}
	mode, err := strconv.ParseUint(answer, 16, 32)
	if err != nil {
		return 0, fmt.Errorf("stat %s: the image's stat printed %.40q", name, answer)
	}
	return fileTypes[mode&0o170000] | fs.FileMode(mode).Perm(), nil
}

func (p *provider) CopyIn(ctx context.Context, id, folder string, archive io.Reader) error {
	pod, err := p.runningPod(ctx, id)
	if err != nil {
		return err
	}
	// To tar, an archive that can't be read to its end may look whole.
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	err = p.run(ctx, pod, shell(copyInScript, rooted(folder)), streams{stdin: abortingReader{archive, abort}})
	if cause := context.Cause(ctx); cause != nil {
		err = cause
	}
	return failed("unpack into "+folder, err)
}

type abortingReader struct {
	next  io.Reader
	abort context.CancelCauseFunc
}

func (r abortingReader) Read(data []byte) (int, error) {
	n, err := r.next.Read(data)
	if err != nil && !errors.Is(err, io.EOF) {
		r.abort(err)
	}
	return n, err
}

func (p *provider) CopyOut(ctx context.Context, id, name string) (io.ReadCloser, error) {
	if _, err := p.Stat(ctx, id, name); err != nil {
		return nil, err
	}
	pod, err := p.runningPod(ctx, id)
	if err != nil {
		return nil, err
	}
	folder, base := path.Split(rooted(name))
	ctx, cancel := context.WithCancel(ctx)
	reader, writer := io.Pipe()
	output := &heldTrailer{next: writer}
	go func() {
		err := p.run(ctx, pod, shell(copyOutScript, folder, path.Clean(base)), streams{stdout: output})
		if err == nil {
			_, err = writer.Write(output.held)
		}
		writer.CloseWithError(failed("pack "+name, err))
	}()
	return download{reader, cancel}, nil
}

// trailerSize covers the end-of-archive blocks and the padding of a tar record.
const trailerSize = 11 << 10

// heldTrailer keeps the end of an archive back. A tar that skips a file still ends its archive
// well, and a reader that had seen that end would never learn of the failure.
type heldTrailer struct {
	next io.Writer
	held []byte
}

func (h *heldTrailer) Write(data []byte) (int, error) {
	h.held = append(h.held, data...)
	if spare := len(h.held) - trailerSize; spare > 0 {
		if _, err := h.next.Write(h.held[:spare]); err != nil {
			return 0, err
		}
		h.held = h.held[:copy(h.held, h.held[spare:])]
	}
	return len(data), nil
}

type download struct {
	*io.PipeReader
	cancel context.CancelFunc
}

func (d download) Close() error {
	d.cancel()
	return d.PipeReader.Close()
}
