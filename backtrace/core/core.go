// Package core reads Linux ELF core files, as the kernel, .NET's createdump, gdb's gcore and qemu-user write
// them, for x64, x86, ARM32 and ARM64. A damaged file gives what it can, or an error that names the damage.
package core

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/paged"
	"github.com/stackstitch/stackstitch/internal/cpu/abi"
	"github.com/stackstitch/stackstitch/internal/process/loaded"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// Read returns the crash, of one process, in the first size bytes of r. Only headers and notes are read now:
// the process's Memory reads r on demand, so r must stay open, and takes a failed read for absent memory.
func Read(r io.ReaderAt, size int64) (*backtrace.Crash, error) {
	file := paged.New(r, size)
	h, err := readHeader(file)
	if err != nil {
		return nil, err
	}
	if h.kind != elf.ET_CORE {
		return nil, errors.New("this is an ELF program or library, not a core file")
	}
	m, known := abi.KernelRegistersOf(h.machine, h.wordSize)
	if !known {
		return nil, fmt.Errorf("this core is of a %d-bit %s process; only x64, x86, ARM32 and ARM64 cores can be read",
			8*h.wordSize, strings.TrimPrefix(h.machine.String(), "EM_"))
	}
	segments, err := h.readSegments(file)
	if err != nil {
		return nil, fmt.Errorf("the core's table of segments cannot be read: %w", err)
	}
	missing := missingBytes(segments, size)
	n, err := readNotes(file, segments, m)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(n.threads, func(t threadNotes) bool { return t.thread != nil }) {
		return nil, noThreads(missing, n.damage)
	}

	dump := newDump(file, segments)
	process := &backtrace.Process{
		Source:          n.source(h),
		Arch:            m.Arch,
		PID:             n.pid,
		Command:         n.command,
		Entry:           n.auxv[loaded.AtEntry],
		Regions:         dump.regions(),
		Memory:          dump,
		PointerAuthMask: n.pointerAuthMask,
		Arguments:       loaded.Arguments(dump, n.auxv[loaded.AtRandom], n.auxv[loaded.AtExecFn]),
		MissingBytes:    missing,
	}
	process.Threads, process.Signal = threadsOf(n.threads, process.Source)
	process.Modules = findModules(dump, m.Arch, n)
	if process.Source == backtrace.GDBCore {
		dump.blank = memory.IndexModules(process.Modules)
	}
	if n.damage != nil {
		process.Damage = n.damage.Error()
	}
	return &backtrace.Crash{Processes: []*backtrace.Process{process}}, nil
}

func missingBytes(segments []segment, size int64) int64 {
	end := size
	for _, s := range segments {
		if s.fileSize > 0 && (s.kind == elf.PT_LOAD || s.kind == elf.PT_NOTE) {
			end = max(end, s.offset+s.fileSize)
		}
	}
	return end - size
}

func noThreads(missing int64, damage error) error {
	switch {
	case missing > 0:
		return fmt.Errorf("the core is cut short by %d bytes, and the threads' registers were in the lost part", missing)
	case damage != nil:
		return fmt.Errorf("the core holds no thread: %w", damage)
	default:
		return errors.New("the core holds no Linux thread's registers")
	}
}
