//go:build linux

package shim

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync"

	"github.com/sandform/sandform/internal/providers"
	"github.com/sandform/sandform/internal/providers/apptainer/disk"
)

// A log is a series of frames: a stream's number, a length, and at most one line of that stream.
const (
	stderrStream = 1
	frameHeader  = 3
)

type logWriter struct {
	mu   sync.Mutex
	file *os.File
	size int64 // of the whole frames
}

func openLog(path string) (*logWriter, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	return &logWriter{file: file}, err
}

func (l *logWriter) stream(number byte) io.Writer { return streamWriter{l, number} }

type streamWriter struct {
	log    *logWriter
	number byte
}

// Write drops what a full disk won't take, rather than block the workload or break a frame.
func (w streamWriter) Write(data []byte) (int, error) {
	var frames []byte
	for line := range bytes.Lines(data) {
		for len(line) > 0 {
			size := min(len(line), math.MaxUint16)
			frames = binary.BigEndian.AppendUint16(append(frames, w.number), uint16(size))
			frames, line = append(frames, line[:size]...), line[size:]
		}
	}
	w.log.mu.Lock()
	defer w.log.mu.Unlock()
	if _, err := w.log.file.WriteAt(frames, w.log.size); err != nil {
		_ = w.log.file.Truncate(w.log.size)
	} else {
		w.log.size += int64(len(frames))
	}
	return len(data), nil
}

// readFrames visits the whole frames from offset on, and returns where they end.
func readFrames(file *os.File, offset int64, visit func(stream byte, data []byte) error) (int64, error) {
	info, err := file.Stat()
	if err != nil || info.Size() <= offset {
		return offset, err
	}
	reader := bufio.NewReaderSize(io.NewSectionReader(file, offset, info.Size()-offset), frameHeader+math.MaxUint16)
	for {
		frame, err := reader.Peek(frameHeader)
		if err == nil {
			frame, err = reader.Peek(frameHeader + int(binary.BigEndian.Uint16(frame[1:])))
		}
		if errors.Is(err, io.EOF) {
			return offset, nil
		}
		if err == nil {
			err = visit(frame[0], frame[frameHeader:])
		}
		if err != nil {
			return offset, err
		}
		offset += int64(len(frame))
		_, _ = reader.Discard(len(frame)) // it is in the buffer
	}
}

// tailOffset is where the last lines of a log start.
func tailOffset(file *os.File, lines int) (int64, error) {
	var starts []int64
	offset, inLine := int64(0), false
	end, err := readFrames(file, 0, func(_ byte, data []byte) error {
		if !inLine {
			starts = append(starts, offset)
			starts = starts[max(0, len(starts)-lines):]
		}
		offset, inLine = offset+int64(frameHeader+len(data)), !bytes.HasSuffix(data, []byte("\n"))
		return nil
	})
	if len(starts) == 0 {
		return end, err
	}
	return starts[0], err
}

// CopyLog copies the output of the container in dir. To follow it, it asks whether the container has stopped.
func CopyLog(ctx context.Context, dir string, request providers.LogsRequest, stopped func() (bool, error)) error {
	file, err := os.Open(filepath.Join(dir, logFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer disk.Close(file)
	var offset int64
	if request.Tail >= 0 {
		if offset, err = tailOffset(file, request.Tail); err != nil {
			return err
		}
	}
	return disk.Poll(ctx, func() (last bool, err error) {
		// Asked first, so that the last read comes after the last write.
		if last = !request.Follow; !last {
			if last, err = stopped(); err != nil {
				return false, err
			}
		}
		offset, err = readFrames(file, offset, func(stream byte, data []byte) (err error) {
			to := request.Stdout
			if stream == stderrStream {
				to = request.Stderr
			}
			if to != nil {
				_, err = to.Write(data)
			}
			return errors.Join(err, ctx.Err())
		})
		return last, err
	})
}
