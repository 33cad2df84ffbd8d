// Package buildcontext reads what an image is built from: the files of its context, less those
// that .dockerignore names, and its Dockerfile.
//
// Digest and WriteTar walk the same entries. Neither sees owners or the umask, and the digest sees
// no times, so two checkouts of one commit agree.
package buildcontext

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sandform/sandform/internal/providers"
)

// ErrChanged says that the context no longer has the digest that the build was planned with.
var ErrChanged = errors.New("the build context has changed since it was planned")

// Digest names the content of a build: its files, Dockerfile, arguments, target and platform.
// It ignores build.Digest and build.Address.
func Digest(build providers.Build) (string, error) {
	source, err := Open(build)
	if err != nil {
		return "", err
	}
	return source.digest(func(entry) (io.Writer, error) { return io.Discard, nil })
}

// digest hashes the context in one pass, and copies each entry's content to the writer that
// sink gives for it.
func (c *Context) digest(sink func(entry) (io.Writer, error)) (string, error) {
	sum := sha256.New()
	note := func(fields ...any) { _, _ = fmt.Fprintf(sum, "%q\n", fields) } // a hash never fails
	note("build", "v1", c.DockerfileName, c.build.Target, c.build.Platform)
	for _, name := range slices.Sorted(maps.Keys(c.build.Args)) {
		note("arg", name, c.build.Args[name])
	}
	err := c.walk(func(e entry) error {
		out, err := sink(e)
		if err != nil {
			return err
		}
		if isGitBookkeeping(e.name) {
			if out == io.Discard {
				return nil
			}
			return e.copyTo(out)
		}
		note("entry", e.name, fmt.Sprintf("%c %o %d", e.kind, e.mode, e.size), e.link)
		return e.copyTo(io.MultiWriter(out, sum))
	})
	if err != nil {
		return "", fmt.Errorf("reading the build context: %w", err)
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

// isGitBookkeeping picks the files of a repository that differ between clones, or change with a
// mere `git status`. They are sent but not hashed: HEAD and the refs name the history.
func isGitBookkeeping(name string) bool {
	_, inside, found := strings.Cut("/"+name, "/.git/")
	return found && inside != "HEAD" && inside != "packed-refs" && !strings.HasPrefix(inside, "refs/")
}
