//go:build linux

package shim

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

// The hold is process 1 of every container: it says that Apptainer is done, lets the kernel
// reap orphans, and sleeps until SIGTERM. No existing program will do. An image may have no
// shell; our own binary may need a C library, and its threads and heap would count against,
// and die of, the container's limits. So it is assembled here, from five system calls.

const holdPath = "/.sandform/hold"

// systemCall is a number and up to four arguments.
type systemCall [5]uint32

// sigaction is the kernel's layout on both architectures.
type sigaction struct{ Handler, Flags, Restorer, Mask uint64 }

type instructionSet struct {
	machine elf.Machine
	encode  func(code []byte, call systemCall) []byte
}

var instructionSets = map[string]instructionSet{
	"amd64": {elf.EM_X86_64, encodeAMD64},
	"arm64": {elf.EM_AARCH64, encodeARM64},
}

func encodeAMD64(code []byte, call systemCall) []byte {
	moves := [][]byte{{0xb8}, {0xbf}, {0xbe}, {0xba}, {0x41, 0xba}} // mov to eax, edi, esi, edx, r10d
	for i, value := range call {
		code = binary.LittleEndian.AppendUint32(append(code, moves[i]...), value)
	}
	return append(code, 0x0f, 0x05) // syscall
}

func encodeARM64(code []byte, call systemCall) []byte {
	const movz, movkShifted, svc = 0xd2800000, 0xf2a00000, 0xd4000001
	for i, register := range []uint32{8, 0, 1, 2, 3} {
		code = binary.LittleEndian.AppendUint32(code, movz|call[i]&0xffff<<5|register)
		code = binary.LittleEndian.AppendUint32(code, movkShifted|call[i]>>16<<5|register)
	}
	return binary.LittleEndian.AppendUint32(code, svc)
}

// holdProgram returns the executable file.
func holdProgram() ([]byte, error) {
	set, ok := instructionSets[runtime.GOARCH]
	if !ok {
		return nil, fmt.Errorf("the Apptainer provider does not run on %s", runtime.GOARCH)
	}
	const (
		base       = 0x400000
		headerSize = 64
		entrySize  = 56
		onChild    = base + headerSize + entrySize
		onTerm     = onChild + 32
		text       = onTerm + 32

		ignore, hasRestorer, maskSize = 1, 0x04000000, 8
	)
	code := set.encode(nil, systemCall{unix.SYS_EXIT_GROUP, 128 + uint32(unix.SIGTERM)}) // the handler
	entry := text + len(code)
	for _, call := range []systemCall{
		{unix.SYS_RT_SIGACTION, uint32(unix.SIGCHLD), onChild, 0, maskSize},
		{unix.SYS_RT_SIGACTION, uint32(unix.SIGTERM), onTerm, 0, maskSize},
		{unix.SYS_WRITE, 1, onChild, 1}, // the byte holdReady
		{unix.SYS_PPOLL},                // returns only through a handler
	} {
		code = set.encode(code, call)
	}
	size := uint64(text - base + len(code))
	var file bytes.Buffer
	for _, part := range []any{
		elf.Header64{
			Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
			Type:  uint16(elf.ET_EXEC), Machine: uint16(set.machine), Version: uint32(elf.EV_CURRENT),
			Entry: uint64(entry), Phoff: headerSize, Ehsize: headerSize, Phentsize: entrySize, Phnum: 1,
		},
		elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: base, Filesz: size, Memsz: size, Align: 1 << 16},
		sigaction{Handler: ignore},
		sigaction{Handler: text, Flags: hasRestorer},
		code,
	} {
		if err := binary.Write(&file, binary.LittleEndian, part); err != nil {
			return nil, err
		}
	}
	return file.Bytes(), nil
}

// holdReady is what the hold writes once it runs: the first byte of its action for SIGCHLD.
const holdReady = 1
