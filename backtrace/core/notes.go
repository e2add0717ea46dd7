package core

import (
	"bytes"
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/cpu/abi"
	"github.com/stackstitch/stackstitch/internal/process/loaded"
)

const (
	maxThreads = 1 << 17
	// maxNotes allows for the dozen or so register sets that each thread may have.
	maxNotes = 16 * maxThreads
	// maxOwner bounds the name of a note's owner.
	maxOwner = 256
	// maxNoteSearch bounds the bytes that are searched for whole notes after damaged ones.
	maxNoteSearch = 256 << 10
)

// noteKind is a note's owner and type.
type noteKind struct {
	owner  string
	number uint32
}

var (
	statusNote      = noteKind{"CORE", 1}
	processNote     = noteKind{"CORE", 3}
	auxvNote        = noteKind{"CORE", 6}
	signalNote      = noteKind{"CORE", 0x53494749}
	filesNote       = noteKind{"CORE", 0x46494c45}
	pointerAuthNote = noteKind{"LINUX", 0x406}
	gdbTargetNote   = noteKind{"GDB", 0xff000000}
)

// notes is what a core's notes say.
type notes struct {
	arch   backtrace.Arch
	status abi.KernelRegisters

	pid             int
	command         string
	threads         []threadNotes
	auxv            loaded.AuxVector
	files           []loaded.Mapping
	pointerAuthMask backtrace.Address
	// position has, for each kind that was met, how many notes there were up to its first.
	position map[noteKind]int
	count    int
	searched int
	// damage is the first fault that cost us a note.
	damage error
}

// nextNote returns the note at c, with its contents, and moves past it.
func nextNote(r io.ReaderAt, c *cursor.Cursor, end int64) (noteKind, *io.SectionReader, error) {
	start := c.Offset()
	ownerSize, size, number := int64(c.U32()), int64(c.U32()), c.U32()
	contents := c.Offset() + (ownerSize+3)&^3
	if c.Err() == nil && (ownerSize > maxOwner || contents+size > end) {
		return noteKind{}, nil, fmt.Errorf("the note at offset %#x has an impossible size", start)
	}
	owner := cString(c.Bytes(int(ownerSize)))
	if c.Err() != nil {
		return noteKind{}, nil, errors.New("the notes are cut short")
	}
	c.MoveTo(contents + (size+3)&^3)
	return noteKind{owner, number}, io.NewSectionReader(r, contents, size), nil
}

func readNotes(r io.ReaderAt, segments []segment, m abi.KernelRegisters) (*notes, error) {
	n := &notes{arch: m.Arch, status: m, position: map[noteKind]int{}}
	for _, s := range segments {
		if s.kind != elf.PT_NOTE {
			continue
		}
		for c, end := cursor.At(r, s.offset), s.offset+s.fileSize; c.Offset() < end; {
			start := c.Offset()
			kind, contents, err := nextNote(r, c, end)
			if err == nil && kind.owner == "" {
				err = errors.New("part of the notes is blank")
			}
			if err != nil {
				n.damage = cmp.Or(n.damage, err)
				if c = n.findNote(r, start+4, end); c == nil {
					break
				}
				n.threads = append(n.threads, threadNotes{}) // one may have been lost here
				continue
			}
			if n.count++; n.count > maxNotes || len(n.threads) > maxThreads {
				return nil, fmt.Errorf("the core has more than the limit of %d threads or %d notes", maxThreads, maxNotes)
			}
			n.damage = cmp.Or(n.damage, n.add(kind, contents))
		}
	}
	return n, nil
}

// findNote returns a cursor at the next note that is CORE's, or nil, so that damage costs few threads.
func (n *notes) findNote(r io.ReaderAt, from, end int64) *cursor.Cursor {
	const owner, ownerAt = "CORE\x00", 12
	c := cursor.At(r, from)
	for at := from; at < end && c.Err() == nil && n.searched < maxNoteSearch; at += 4 {
		n.searched += 4
		c.MoveTo(at)
		if c.U32() == uint32(len(owner)) && string(cursor.At(r, at+ownerAt).Bytes(len(owner))) == owner {
			return cursor.At(r, at)
		}
	}
	return nil
}

func (n *notes) add(kind noteKind, contents *io.SectionReader) error {
	if kind != statusNote && kind != signalNote && n.position[kind] != 0 {
		return nil
	}
	c := cursor.At(contents, 0)
	var subject string
	switch kind {
	case statusNote:
		subject = "a thread's registers"
		n.readStatus(c)
	case signalNote:
		subject = "the signal"
		n.readSignal(c)
	case processNote:
		subject = "the command line"
		n.readProcess(c, contents.Size())
	case auxvNote:
		subject = "the auxiliary vector"
		n.auxv = loaded.ReadAuxVector(c, n.arch, contents.Size())
	case filesNote:
		subject = "the mapped files"
		n.files = readMappedFiles(c, n.arch.WordSize())
	case pointerAuthNote:
		subject = "pointer authentication"
		c.Skip(8) // the mask for data
		n.pointerAuthMask = backtrace.Address(c.U64())
	case gdbTargetNote:
	default:
		return nil
	}
	n.position[kind] = cmp.Or(n.position[kind], n.count)
	if c.Err() != nil {
		return fmt.Errorf("the note of %s is damaged: %w", subject, c.Err())
	}
	return nil
}

// readProcess counts from the end of an elf_prpsinfo, since only its start differs between processors.
func (n *notes) readProcess(c *cursor.Cursor, size int64) {
	const idsSize, nameSize, argumentsSize = 16, 16, 80
	c.MoveTo(size - idsSize - nameSize - argumentsSize)
	n.pid = int(int32(c.U32()))
	c.Skip(idsSize - 4)
	name, arguments := cString(c.Bytes(nameSize)), cString(c.Bytes(argumentsSize))
	n.command = cmp.Or(strings.TrimSpace(arguments), name)
}

// source tells the writers apart by their habits, since none but a recent gdb signs its work.
func (n *notes) source(h header) backtrace.Source {
	status, files, signal := n.position[statusNote], n.position[filesNote], n.position[signalNote]
	switch {
	case n.position[gdbTargetNote] != 0 || h.sectionCount > 1:
		return backtrace.GDBCore
	case files != 0 && files < status && (signal == 0 || files < signal):
		return backtrace.Createdump
	case files == 0 && signal == 0 && n.position[auxvNote] != 0 && n.damage == nil:
		return backtrace.QEMUCore
	default:
		return backtrace.KernelCore
	}
}

func cString(b []byte) string {
	text, _, _ := bytes.Cut(b, []byte{0})
	return string(text)
}
