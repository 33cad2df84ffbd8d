package redact

import (
	"bytes"
	"strings"
)

// tree is a radix tree of strings, so that the cost of a match does not grow with their number.
type tree struct {
	edge     string // the bytes that lead here from the parent
	complete bool   // a string ends here
	firsts   []byte // the first byte of each child's edge
	children []*tree
}

func (t *tree) insert(text string) {
	for text != "" {
		i := bytes.IndexByte(t.firsts, text[0])
		if i < 0 {
			t.firsts, t.children = append(t.firsts, text[0]), append(t.children, &tree{edge: text, complete: true})
			return
		}
		t = t.children[i]
		shared := sharedPrefix(t.edge, text)
		if shared < len(t.edge) {
			t.split(shared)
		}
		text = text[shared:]
	}
	t.complete = true
}

// split ends the node's edge early, and moves the rest to a child.
func (t *tree) split(at int) {
	rest := *t
	rest.edge = t.edge[at:]
	*t = tree{edge: t.edge[:at], firsts: []byte{rest.edge[0]}, children: []*tree{&rest}}
}

// match gives the length of the longest string that starts text, and whether more text could make a longer match.
func (t *tree) match(text string) (length int, undecided bool) {
	for at := 0; at < len(text); {
		i := bytes.IndexByte(t.firsts, text[at])
		if i < 0 {
			return length, false
		}
		t = t.children[i]
		if !strings.HasPrefix(text[at:], t.edge) {
			return length, strings.HasPrefix(t.edge, text[at:])
		}
		if at += len(t.edge); t.complete {
			length = at
		}
	}
	return length, len(t.children) > 0
}

func sharedPrefix(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
