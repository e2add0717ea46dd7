// Package clr reads CoreCLR's own records in a dump, without the DAC: which method owns a piece of code, what
// a thread's explicit Frames say, and what an object or an exception is.
//
// A version's layout is only where the search for a field begins. Where the dump can confirm an offset it has
// to, and a record that fails its checks gives an error, never a name.
package clr

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/dotnet/formats"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
	"github.com/stackstitch/stackstitch/internal/memo"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// Host is what a Runtime needs from its surroundings. Only Module is required.
type Host struct {
	// Module is libcoreclr.so, or the single-file host that contains the runtime.
	Module *backtrace.Module
	// Image is that module's file. It supplies exports, and the data that a minidump leaves out.
	Image *elffile.File
	// Symbol finds a variable that is not exported. It is asked only about .NET Core 3.1.
	Symbol func(name string) (backtrace.Address, bool)
	// Threads are the ids of the process's threads.
	Threads []int
	// Regions ascend. Complete says that the dump holds all the process's writable memory, as a whole kernel
	// core or gcore does, so that an address outside the regions was not mapped.
	Regions  []backtrace.Region
	Complete bool
	// Metadata returns a module's metadata. It is called once for each module, and may call Runtime.Check.
	Metadata func(*Module) (*metadata.Assembly, error)
}

// Runtime is the CoreCLR of one process. It reads lazily, remembers what it has read, and is safe for
// concurrent use. What its methods return is shared, so nothing may change it.
type Runtime struct {
	arch   backtrace.Arch
	word   int64
	memory backtrace.Memory
	host   Host
	image  runtimeImage

	version Version
	// major is the version whose layout was adopted.
	major  int
	layout layout
	// described has the names in layout that the descriptor gave, and refused its contracts that are not known.
	described map[string]bool
	refused   map[contract]error
	// linkOffset is how far a Thread's link is from where the list points.
	linkOffset       int64
	frameIdentifiers map[backtrace.Address]FrameType
	table            dacTable
	// unusable is why no record can be read.
	unusable error

	rangeList  func() ([]section, error)
	threads    func() (*threadList, error)
	domain     func() domain
	compiled   func() map[backtrace.Address][]backtrace.Address
	frameSlots func() map[backtrace.Address]FrameType

	code         memo.Results[backtrace.Address, Code]
	headers      memo.Results[backtrace.Address, *JIT]
	methods      memo.Results[backtrace.Address, *Method]
	tables       memo.Results[backtrace.Address, *methodTable]
	typeNames    memo.Results[backtrace.Address, names.Type]
	modules      memo.Results[backtrace.Address, *Module]
	assemblies   memo.Results[backtrace.Address, *metadata.Assembly]
	fieldOffsets memo.Map[backtrace.Address, map[string]int64]
	frameTypes   memo.Map[backtrace.Address, FrameType]
}

// Attach finds the runtime's version and roots. It always returns a Runtime; Err says what that cannot do.
func Attach(arch backtrace.Arch, m backtrace.Memory, host Host) *Runtime {
	r := &Runtime{arch: arch, word: int64(arch.WordSize()), memory: m, host: host}
	r.rangeList = sync.OnceValues(r.readRangeList)
	r.threads = sync.OnceValues(r.readThreads)
	r.frameSlots = sync.OnceValue(r.readFrameSlots)
	r.domain, r.compiled = sync.OnceValue(r.findDomain), sync.OnceValue(r.listCompiled)
	r.image = openRuntimeImage(m, host)
	r.version = r.findVersion()
	if machines[arch] == nil {
		r.unusable = fmt.Errorf("the runtime's records are not known for the architecture %q", arch)
		return r
	}
	r.unusable = r.chooseLayout()
	return r
}

// chooseLayout asks the runtime's descriptor first, and the tables for what that lacks.
func (r *Runtime) chooseLayout() error {
	d := r.readDescriptor()
	if r.version.Major == 0 && d != nil {
		r.version.Major, r.version.Text = productVersion(d.Globals["RuntimeProductVersionString"].text)
	}
	if r.version.Major == 0 {
		r.version.Major = r.inferMajor()
	}
	switch major := r.version.Major; {
	case d != nil && d.major(major) >= firstDescriptor:
		return r.useDescriptor(d)
	case major == 0:
		return fmt.Errorf("the dump does not tell the version of %s, and its records fit no known one", r.host.Module.Name())
	case slices.Contains(measuredMajors, major):
		r.adopt(major)
		return nil
	case major >= firstDescribed && r.host.Image == nil:
		return fmt.Errorf(".NET %d describes its records in %s, whose file is missing", major, r.host.Module.Name())
	default:
		return formats.Unknown("CoreCLR", major)
	}
}

// adopt takes up the layout of a major version and looks for the roots.
func (r *Runtime) adopt(major int) {
	r.major, r.layout, r.frameIdentifiers = major, layoutOf(major, r.arch), numberedFrames()
	r.table = r.findDacTable()
}

// Version returns as much of the version as is known, even when Err is not nil.
func (r *Runtime) Version() Version { return r.version }

// Err says why the runtime's records cannot be used, or returns nil. Without the roots, code may still be found.
func (r *Runtime) Err() error {
	if r.unusable != nil {
		return r.unusable
	}
	if r.table.codeRoot == 0 {
		return errNoRoots
	}
	return nil
}

// GCInfoVersion returns the format of the GC info of JIT-compiled code.
func (r *Runtime) GCInfoVersion() int { return int(r.layout["GCInfoVersion"]) }

// A reader reads fields. It remembers its first failure and yields zeros from then on.
type reader struct {
	memory backtrace.Memory
	size   int
	err    error
}

func (r *Runtime) reader() *reader { return &reader{memory: r.memory, size: int(r.word)} }

func (in *reader) uint(a backtrace.Address, size int) (n uint64) {
	if in.err == nil {
		n, in.err = memory.Uint(in.memory, a, size)
	}
	return n
}

func (in *reader) word(a backtrace.Address, offset int64) backtrace.Address {
	return backtrace.Address(in.uint(a.Add(offset), in.size))
}

func (in *reader) u32(a backtrace.Address, offset int64) uint32 {
	return uint32(in.uint(a.Add(offset), 4))
}

func (in *reader) u16(a backtrace.Address, offset int64) uint16 {
	return uint16(in.uint(a.Add(offset), 2))
}

func (in *reader) u8(a backtrace.Address, offset int64) uint8 {
	return uint8(in.uint(a.Add(offset), 1))
}

// peek reads a pointer for a search, in which absent memory is as bad as a null.
func (r *Runtime) peek(a backtrace.Address, offset int64) backtrace.Address {
	word, _ := memory.Word(r.memory, r.arch, a.Add(offset))
	return word
}

// lowestPointer is Linux's least mmap_min_addr.
const lowestPointer = 0x1000

// isPointer reports whether a could be the address of a record.
func (r *Runtime) isPointer(a backtrace.Address) bool {
	const userBits = 56
	return a >= lowestPointer && a&backtrace.Address(r.word-1) == 0 && a>>userBits == 0
}

// allOnes is the word that ends a Frame chain.
func (r *Runtime) allOnes() backtrace.Address { return ^backtrace.Address(0) >> (64 - 8*r.word) }

// nearest returns the offset closest to the expected one, and at most reach words from it, that passes a test.
func (r *Runtime) nearest(expected, reach int64, test func(offset int64) bool) (int64, bool) {
	for distance := int64(0); distance <= reach*r.word; distance += r.word {
		if test(expected + distance) {
			return expected + distance, true
		}
		if distance > 0 && test(expected-distance) {
			return expected - distance, true
		}
	}
	return 0, false
}

// provesDamage reports whether a failure shows that a record is bad, and not only that the dump leaves it out.
// Even a complete dump may have been filtered, and then lists writable regions whose bytes it lacks.
func (r *Runtime) provesDamage(err error) bool {
	absent, isAbsent := errors.AsType[memory.AbsentError](err)
	region, _ := backtrace.Find(r.host.Regions, absent.Address)
	return !isAbsent || r.host.Complete && !region.Write
}

// A DamageError reports memory that does not hold the record that it should.
type DamageError struct {
	Record  string
	Address backtrace.Address
}

func (e DamageError) Error() string { return fmt.Sprintf("no valid %s at %v", e.Record, e.Address) }
