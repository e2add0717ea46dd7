package testkit

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
)

const corePage = 4096

// Core describes a small ELF core file.
type Core struct {
	// Arch defaults to x64, and Source, which decides the order of the notes, to the kernel.
	Arch    backtrace.Arch
	Source  backtrace.Source
	PID     int
	Command string
	Threads []CoreThread
	// Auxv has entries of the auxiliary vector by their AT_ numbers.
	Auxv            map[uint64]backtrace.Address
	PointerAuthMask backtrace.Address
	Files           []CoreFile
	Segments        []CoreSegment
}

// CoreThread is a thread of a Core. Registers go by gdb's names; the others are zero.
type CoreThread struct {
	ID        int
	Registers map[string]backtrace.Address
	// Signal, Code and Address make a siginfo, unless Signal is 0.
	Signal, Code int
	Address      backtrace.Address
}

// CoreFile is a mapping of a file.
type CoreFile struct {
	Path         string
	Start        backtrace.Address
	Size, Offset int64
}

// CoreSegment is mapped memory. The core holds Data and then Zeros zeros; the rest, up to Size, is absent.
type CoreSegment struct {
	Start       backtrace.Address
	Flags       elf.ProgFlag
	Data        []byte
	Zeros, Size int64
}

var coreMachines = map[backtrace.Arch]struct {
	machine   elf.Machine
	registers string
}{
	backtrace.X64: {elf.EM_X86_64, "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp ss fs_base gs_base ds es fs gs"},
	backtrace.X86: {elf.EM_386, "ebx ecx edx esi edi ebp eax ds es fs gs orig_eax eip cs eflags esp ss"},
	backtrace.ARM: {elf.EM_ARM, "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 sp lr pc cpsr orig_r0"},
	backtrace.ARM64: {elf.EM_AARCH64, "x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15 x16 x17 x18 x19 x20 " +
		"x21 x22 x23 x24 x25 x26 x27 x28 x29 x30 sp pc cpsr"},
}

// Bytes returns the core file.
func (c Core) Bytes() []byte {
	var file []byte
	size := c.layOut(func(offset int64, data []byte) {
		file = append(append(file, make([]byte, offset-int64(len(file)))...), data...)
	})
	return append(file, make([]byte, size-int64(len(file)))...)
}

// File writes the core to a temporary file, with holes for Zeros, and returns its path.
func (c Core) File(t testing.TB) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "core"))
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, file.Truncate(c.layOut(func(offset int64, data []byte) {
		_, err := file.WriteAt(data, offset)
		require.NoError(t, err)
	})))
	return file.Name()
}

// Load maps a CoreLibrary at base, and dumps what the kernel would: its first page and its writable one.
func (c *Core) Load(path string, base backtrace.Address, library []byte) {
	for i, flags := range libraryPages {
		offset := int64(i) * corePage
		segment := CoreSegment{Start: base.Add(offset), Flags: flags, Size: corePage}
		if flags&elf.PF_X == 0 {
			segment.Data = library[offset:][:corePage]
		}
		c.Segments = append(c.Segments, segment)
		c.Files = append(c.Files, CoreFile{path, segment.Start, corePage, offset})
	}
}

var libraryPages = []elf.ProgFlag{elf.PF_R, elf.PF_R | elf.PF_X, elf.PF_R | elf.PF_W}

// CoreLibrary returns an ELF library of three pages: headers, code that is all 'c', and data that is all 'd'.
func CoreLibrary(arch backtrace.Arch, buildID []byte) []byte {
	const noteAt = 512
	note, e := elfWriter{arch: arch}, elfWriter{arch: arch}
	if buildID != nil {
		note.note("GNU", 3, buildID)
	}
	e.header(elf.ET_DYN, len(libraryPages)+1, 0)
	for i, flags := range libraryPages {
		e.segment(elf.PT_LOAD, flags, int64(i)*corePage, backtrace.Address(i*corePage), corePage, corePage)
	}
	e.segment(elf.PT_NOTE, elf.PF_R, noteAt, noteAt, int64(len(note.data)), int64(len(note.data)))
	e.padTo(noteAt)
	e.data = append(e.data, note.data...)
	e.padTo(corePage)
	return slices.Concat(e.data, bytes.Repeat([]byte("c"), corePage), bytes.Repeat([]byte("d"), corePage))
}

// layOut hands the pieces of the file to write, ascending, and returns its size.
func (c Core) layOut(write func(offset int64, data []byte)) int64 {
	const extendedCount = 0xffff
	c.Arch = cmp.Or(c.Arch, backtrace.X64)
	e, notes, count := elfWriter{arch: c.Arch}, c.notes(), len(c.Segments)+1
	notesAt := int64(e.headerSize() + count*e.segmentSize())
	end := notesAt + int64(len(notes))
	e.segment(elf.PT_NOTE, 0, notesAt, 0, int64(len(notes)), 0)
	offsets := make([]int64, len(c.Segments))
	for i, s := range c.Segments {
		size := int64(len(s.Data)) + s.Zeros
		e.segment(elf.PT_LOAD, cmp.Or(s.Flags, elf.PF_R|elf.PF_W), end, s.Start, size, max(size, s.Size))
		offsets[i], end = end, end+size
	}
	head, section := elfWriter{arch: c.Arch}, elfWriter{arch: c.Arch}
	if count < extendedCount {
		head.header(elf.ET_CORE, count, 0)
	} else {
		head.header(elf.ET_CORE, extendedCount, end)
		section.padTo(12 + 4*c.Arch.WordSize())
		section.put(4, uint64(count))
		section.words(0, 0)
	}
	write(0, slices.Concat(head.data, e.data, notes))
	for i, s := range c.Segments {
		write(offsets[i], s.Data)
	}
	write(end, section.data)
	return end + int64(len(section.data))
}

func (c Core) notes() []byte {
	word := c.Arch.WordSize()
	blank := elfWriter{arch: c.Arch}
	process, threads, files, info, auxv := blank, blank, blank, blank, blank

	info.padTo(3 * word)
	info.put(4, uint64(c.PID), 0, 0, 0)
	info.data = append(append(info.data, make([]byte, 16)...), (c.Command + strings.Repeat("\x00", 80))[:80]...)
	process.note("CORE", 3, info.data)
	for _, key := range slices.Sorted(maps.Keys(c.Auxv)) {
		auxv.words(key, uint64(c.Auxv[key]))
	}
	auxv.words(0, 0)
	process.note("CORE", 6, auxv.data)
	if c.Source != backtrace.QEMUCore {
		files.words(uint64(len(c.Files)), corePage)
		for _, f := range c.Files {
			files.words(uint64(f.Start), uint64(f.Start.Add(f.Size)), uint64(f.Offset/corePage))
		}
		for _, f := range c.Files {
			files.data = append(files.data, f.Path+"\x00"...)
		}
		process.note("CORE", 0x46494c45, files.data)
	}
	if c.PointerAuthMask != 0 {
		masks := blank
		masks.put(8, uint64(c.PointerAuthMask), uint64(c.PointerAuthMask))
		process.note("LINUX", 0x406, masks.data)
	}
	if c.Source == backtrace.GDBCore {
		process.note("GDB", 0xff000000, []byte("<target/>\x00"))
	}

	for _, t := range c.Threads {
		status, signal := blank, blank
		status.put(4, uint64(t.Signal), 0, 0, uint64(t.Signal))
		status.words(0, 0)
		status.put(4, uint64(t.ID), 0, 0, 0)
		status.words(make([]uint64, 8)...)
		for name := range strings.FieldsSeq(coreMachines[c.Arch].registers) {
			status.words(uint64(t.Registers[name]))
		}
		status.words(0)
		threads.note("CORE", 1, status.data)
		if t.Signal != 0 && c.Source != backtrace.QEMUCore {
			signal.put(4, uint64(t.Signal), 0, uint64(t.Code))
			signal.padTo(8 + word)
			signal.words(uint64(t.Address))
			signal.padTo(128)
			threads.note("CORE", 0x53494749, signal.data)
		}
	}
	if c.Source == backtrace.Createdump {
		return append(process.data, threads.data...)
	}
	return append(threads.data, process.data...)
}

type elfWriter struct {
	arch backtrace.Arch
	data []byte
}

func (e *elfWriter) headerSize() int  { return 40 + 3*e.arch.WordSize() }
func (e *elfWriter) segmentSize() int { return 8 + 6*e.arch.WordSize() }
func (e *elfWriter) padTo(size int)   { e.data = append(e.data, make([]byte, size-len(e.data))...) }

func (e *elfWriter) put(size int, values ...uint64) {
	for _, value := range values {
		e.data = binary.LittleEndian.AppendUint64(e.data, value)[:len(e.data)+size]
	}
}

func (e *elfWriter) words(values ...uint64) { e.put(e.arch.WordSize(), values...) }

func (e *elfWriter) header(kind elf.Type, segments int, sectionsAt int64) {
	word := uint64(e.arch.WordSize())
	e.data = append([]byte(elf.ELFMAG), byte(word/4), byte(elf.ELFDATA2LSB), 1)
	e.padTo(elf.EI_NIDENT)
	e.put(2, uint64(kind), uint64(coreMachines[e.arch].machine), 1, 0)
	e.words(0, uint64(e.headerSize()), uint64(sectionsAt))
	e.put(4, 0)
	e.put(2, uint64(e.headerSize()), uint64(e.segmentSize()), uint64(segments), 16+6*word, uint64(min(sectionsAt, 1)), 0)
}

func (e *elfWriter) segment(kind elf.ProgType, flags elf.ProgFlag, offset int64, start backtrace.Address, fileSize, size int64) {
	e.put(4, uint64(kind))
	if e.arch.WordSize() == 8 {
		e.put(4, uint64(flags))
	}
	e.words(uint64(offset), uint64(start), 0, uint64(fileSize), uint64(size))
	if e.arch.WordSize() == 4 {
		e.put(4, uint64(flags))
	}
	e.words(4)
}

func (e *elfWriter) note(owner string, kind uint64, contents []byte) {
	e.put(4, uint64(len(owner)+1), uint64(len(contents)), kind)
	for _, part := range [][]byte{[]byte(owner + "\x00"), contents} {
		e.data = append(e.data, part...)
		e.padTo((len(e.data) + 3) &^ 3)
	}
}
