// Package redact hides sensitive values in text and in streams.
package redact

import (
	"io"
	"io/fs"
	"sync"
)

// Mask stands for a hidden value.
const Mask = "(sensitive)"

// Redactor knows the values to hide. It is safe for concurrent use. A nil Redactor hides nothing.
type Redactor struct {
	mu     sync.RWMutex
	values tree
}

// New returns a Redactor that knows no value yet.
func New() *Redactor { return &Redactor{} }

// Add hides the values from now on, also where they are quoted, escaped or shown line by line.
// Blank values are ignored.
func (r *Redactor) Add(values ...string) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, value := range values {
		for _, spelling := range spellings(value) {
			r.values.insert(spelling)
		}
	}
}

// String replaces each value in text with Mask. Values that overlap share one mask.
func (r *Redactor) String(text string) string {
	shown, _ := r.scan(tail{text: text}, true)
	return string(shown)
}

// tail is text that has not been shown yet.
type tail struct {
	text string
	// masked is how many of its first bytes belong to a mask that was shown.
	masked int
}

// scan redacts as much as can be decided, and returns the rest. At the end of a stream there is no rest.
func (r *Redactor) scan(input tail, atEnd bool) ([]byte, tail) {
	if r == nil {
		return []byte(input.text), tail{}
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	shown, maskedTo := make([]byte, 0, len(input.text)), input.masked
	for i := range len(input.text) {
		length, undecided := r.values.match(input.text[i:])
		if undecided && !atEnd {
			return shown, tail{text: input.text[i:], masked: max(0, maskedTo-i)}
		}
		if i >= maskedTo && length > 0 {
			shown = append(shown, Mask...)
		} else if i >= maskedTo {
			shown = append(shown, input.text[i])
		}
		maskedTo = max(maskedTo, i+length)
	}
	return shown, tail{}
}

// Writer redacts a stream, however its writes split a value. It holds back only a tail that
// could start a value; Close writes that tail and leaves out open. It is safe for concurrent use.
func (r *Redactor) Writer(out io.Writer) io.WriteCloser { return &writer{redactor: r, out: out} }

type writer struct {
	redactor *Redactor
	out      io.Writer

	mu     sync.Mutex
	held   tail
	closed bool
}

func (w *writer) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return 0, fs.ErrClosed
	}
	w.held.text += string(data)
	if err := w.flush(); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (w *writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	return w.flush()
}

func (w *writer) flush() error {
	var shown []byte
	if shown, w.held = w.redactor.scan(w.held, w.closed); len(shown) == 0 {
		return nil
	}
	_, err := w.out.Write(shown)
	return err
}
