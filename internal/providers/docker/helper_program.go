package docker

import (
	"archive/tar"
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
)

const (
	programFolder = "/bin"
	libraryFolder = "/lib"
	// ownBinary stays the running program even if its file is replaced.
	ownBinary = "/proc/self/exe"
)

// program is the running binary and, if it is dynamically linked, all that it has loaded.
type program struct {
	sources map[string]string // by path in the image
	digest  string
}

func ownProgram() (*program, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("it is not for Linux")
	}
	binary, err := elf.Open(ownBinary)
	if err != nil {
		return nil, err
	}
	defer func() { _ = binary.Close() }()
	own := &program{sources: map[string]string{path.Join(programFolder, helperProgram): ownBinary}}
	if loader := sectionText(binary, ".interp"); loader != "" {
		own.sources[loader] = loader
		if err := own.addLibraries(); err != nil {
			return nil, err
		}
	}
	// Go's build id covers the binary's content, and is far quicker to read.
	if id := sectionText(binary, ".note.go.buildid"); strings.Contains(id, "/") {
		sum := sha256.Sum256([]byte(id))
		own.digest = hex.EncodeToString(sum[:])
		return own, nil
	}
	hash := sha256.New()
	err = own.writeLayer(hash)
	own.digest = hex.EncodeToString(hash.Sum(nil))
	return own, err
}

func sectionText(file *elf.File, name string) string {
	section := file.Section(name)
	if section == nil {
		return ""
	}
	data, _ := section.Data()
	return strings.TrimRight(string(data), "\x00")
}

// addLibraries takes the libraries from where this process has them mapped, so that no search path
// has to be guessed.
func (p *program) addLibraries() error {
	mappings, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	for line := range strings.Lines(string(mappings)) {
		_, source, isFile := strings.Cut(strings.TrimSuffix(strings.TrimSpace(line), " (deleted)"), " /")
		if source = "/" + source; !isFile || seen[source] {
			continue
		}
		seen[source] = true
		if name := libraryName(source); name != "" {
			p.sources[path.Join(libraryFolder, name)] = source
		}
	}
	return nil
}

// libraryName is the name that the loader asks for; empty if the file is no library.
func libraryName(source string) string {
	library, err := elf.Open(source)
	if err != nil {
		return ""
	}
	defer func() { _ = library.Close() }()
	if names, _ := library.DynString(elf.DT_SONAME); len(names) > 0 {
		return names[0]
	}
	return ""
}

// writeLayer writes the same bytes for the same content.
func (p *program) writeLayer(to io.Writer) error {
	entries := tar.NewWriter(to)
	made := map[string]bool{}
	for _, target := range slices.Sorted(maps.Keys(p.sources)) {
		name := strings.TrimPrefix(target, "/")
		// The engine would make missing folders with a mode that depends on its version.
		for end, char := range name {
			if folder := name[:end]; char == '/' && !made[folder] {
				made[folder] = true
				if err := entries.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: folder + "/", Mode: 0o755}); err != nil {
					return err
				}
			}
		}
		if err := addExecutable(entries, name, p.sources[target]); err != nil {
			return err
		}
	}
	return entries.Close()
}

func addExecutable(entries *tar.Writer, name, source string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := entries.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: info.Size()}); err != nil {
		return err
	}
	_, err = io.Copy(entries, file)
	return err
}
