package clr

import (
	"fmt"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/unwindinfo"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// Code is what the runtime has at an address. At most one field is set, and none where it has nothing.
type Code struct {
	JIT *JIT
	// Stub is the kind of a stub, in words: "precode", "jump stub".
	Stub       string
	ReadyToRun *ReadyToRun
}

// ReadyToRun is a range of precompiled code.
type ReadyToRun struct {
	// Range starts at the image's base.
	backtrace.Range
	// Module is the address of the Module; for a composite image, that of one of its assemblies.
	Module backtrace.Address
}

// JIT is one compiled body of a method, with its funclets.
type JIT struct {
	// Range is the code, without a Thumb bit.
	backtrace.Range
	// Functions ascend, with the main body first. They count from Base; on ARM32, Begin has the Thumb bit.
	Functions []unwindinfo.Function
	Base      backtrace.Address
	// MethodDesc is for Runtime.Method. DebugInfo is 0 where there is none.
	MethodDesc, GCInfo, DebugInfo backtrace.Address

	clauses backtrace.Address
}

const (
	// maxFunctions bounds the funclets and fragments of a method, and maxClauses its EH clauses.
	maxFunctions = 1 << 16
	maxClauses   = 1 << 16
	// maxHeaderSearch bounds the search for a code header in a dump that lacks the maps.
	maxHeaderSearch = 256 << 10

	thumbBit = 1
)

// CodeAt says what holds the byte at a. An error means that the records which would tell are absent or damaged.
// Some stubs are told by their bytes, so it is best not asked about code that is known to be native.
func (r *Runtime) CodeAt(a backtrace.Address) (Code, error) {
	if r.unusable != nil {
		return Code{}, r.unusable
	}
	return r.code.Get(a, func() (Code, error) {
		code, err := r.lookUp(a)
		if err != nil {
			if jit := r.searchForHeader(a); jit != nil {
				return Code{JIT: jit}, nil
			}
		}
		if code == (Code{}) {
			if kind := r.stubByShape(a); kind != "" {
				return Code{Stub: kind}, nil
			}
		}
		return code, err
	})
}

func (r *Runtime) lookUp(a backtrace.Address) (Code, error) {
	s, err := r.sectionAt(a)
	switch {
	case err != nil || s.End == 0:
		return Code{}, err
	case s.module != 0:
		return Code{ReadyToRun: &ReadyToRun{s.Range, s.module}}, nil
	case s.heap == 0:
		return Code{Stub: precode}, nil
	}
	in := r.reader()
	if used := in.word(s.heap, r.layout["CodeHeapListNode.EndAddress"]); in.err != nil || a > used {
		return Code{}, in.err
	}
	start, err := r.blockStart(s.heap, a)
	if start == 0 {
		return Code{}, err
	}
	header := in.word(start, -r.word)
	switch {
	case in.err != nil:
		return Code{}, in.err
	case header == 0:
		return Code{}, DamageError{"code header", start.Add(-r.word)}
	case header <= lastStubKind:
		if kind := stubKinds[header]; kind != "" && r.major < firstDescribed { // no descriptor has their numbers
			return Code{Stub: kind}, nil
		}
		return Code{Stub: "runtime stub"}, nil
	}
	jit, err := r.headers.Get(start, func() (*JIT, error) { return r.readHeader(start, header) })
	switch {
	case err != nil:
		return Code{}, err
	case jit.Base != s.Start:
		return Code{}, DamageError{"code header", header}
	case !jit.Contains(a): // the map gives no ends
		return Code{}, nil
	}
	return Code{JIT: jit}, nil
}

// readHeader reads the RealCodeHeader of the method that begins at start.
func (r *Runtime) readHeader(start, header backtrace.Address) (*JIT, error) {
	l, machine, in := r.layout, machines[r.arch], r.reader()
	damaged := DamageError{"code header", header}
	if !r.isPointer(header) {
		return nil, damaged
	}
	jit := &JIT{
		DebugInfo: in.word(header, l["RealCodeHeader.DebugInfo"]), clauses: in.word(header, l["RealCodeHeader.EHInfo"]),
		GCInfo: in.word(header, l["RealCodeHeader.GCInfo"]), MethodDesc: in.word(header, l["RealCodeHeader.MethodDesc"]),
	}
	if r.refused[debugInfo] != nil || r.refused[codeVersions] != nil {
		jit.DebugInfo = 0
	}
	count := in.u32(header, l["RealCodeHeader.NumUnwindInfos"])
	if in.err != nil {
		return nil, in.err
	}
	if count == 0 || count > maxFunctions || !r.isPointer(jit.MethodDesc) {
		return nil, damaged
	}
	for i := range int64(count) {
		entry := header.Add(l["RealCodeHeader.UnwindInfos"] + i*machine.functionSize)
		f := unwindinfo.Function{Begin: in.u32(entry, 0), Info: in.u32(entry, machine.functionSize-4)}
		if machine.lengthUnit == 0 {
			f.End = in.u32(entry, 4)
		}
		if in.err != nil {
			return nil, in.err
		}
		if i > 0 && f.Begin <= jit.Functions[i-1].Begin {
			return nil, damaged
		}
		jit.Functions = append(jit.Functions, f)
	}
	first, last := jit.Functions[0].Begin&^thumbBit, jit.Functions[count-1]
	jit.Start, jit.Base = start, start-backtrace.Address(first)
	end := last.End
	if machine.lengthUnit != 0 {
		const lengthBits = 1<<18 - 1
		end = last.Begin&^thumbBit + in.u32(jit.Base, int64(last.Info))&lengthBits*machine.lengthUnit
	}
	if in.err != nil {
		return nil, in.err
	}
	if jit.Base > start || end <= first || end-first > maxMethodSize {
		return nil, damaged
	}
	jit.End = jit.Base + backtrace.Address(end)
	return jit, nil
}

// searchForHeader walks back from a to a word that points at the header of a method that holds a.
func (r *Runtime) searchForHeader(a backtrace.Address) *JIT {
	if region, known := backtrace.Find(r.host.Regions, a); !region.Execute && (known || r.host.Regions != nil) || r.image.extent.Contains(a) {
		return nil
	}
	const step = 512
	chunk := make([]byte, step)
	end := a &^ backtrace.Address(r.word-1)
	for end >= lowestPointer && a-end < maxHeaderSearch {
		from := (end - 1) &^ (step - 1)
		if r.memory.Read(from, chunk[:end-from]) < int(end-from) {
			return nil
		}
		for ; end > from; end = end.Add(-r.word) {
			header := r.wordIn(chunk[end.Add(-r.word)-from:])
			if !r.isPointer(header) {
				continue
			}
			if jit, err := r.readHeader(end, header); err == nil && r.confirms(jit) {
				if jit.Contains(a) {
					return jit
				}
				return nil
			}
		}
	}
	return nil
}

// confirms tests a header that no map vouches for. Code heaps begin in the first bytes of a page, so a copy of
// the header's address elsewhere would give an unlikely base; and the JIT puts unwind records just after the code.
func (r *Runtime) confirms(jit *JIT) bool {
	const heapHeader, maxData = 0x100, 1 << 20
	record := jit.Base + backtrace.Address(jit.Functions[0].Info)
	if jit.Base%elffile.SmallestPage >= heapHeader || record < jit.End || record-jit.End > maxData {
		return false
	}
	_, err := r.Method(jit.MethodDesc)
	return err == nil
}

// Clauses reads a method's EH clauses.
func (r *Runtime) Clauses(jit *JIT) ([]il.Clause, error) {
	const cachedClass = 0x10000000
	if jit.clauses == 0 {
		return nil, nil
	}
	c := cursor.At(memory.ReaderAt(r.memory, jit.clauses.Add(-r.word)), 0)
	count := c.Word(int(r.word))
	if count > maxClauses {
		return nil, fmt.Errorf("a method has more than %d EH clauses", maxClauses)
	}
	c.Skip(r.word) // the section's header
	size := uint32(jit.End - jit.Start)
	var clauses []il.Clause
	for range count {
		flags, tryStart, tryEnd, handlerStart, handlerEnd := c.U32(), c.U32(), c.U32(), c.U32(), c.U32()
		c.Align(r.word)
		clause := il.NewClause(flags, tryStart, tryEnd, handlerStart, handlerEnd, uint32(c.Word(int(r.word))))
		if flags&cachedClass != 0 {
			clause.Class = 0 // the runtime has put the type's handle in place of its token
		}
		if c.Err() != nil {
			return nil, c.Err()
		}
		if clause.TryStart > clause.TryEnd || clause.HandlerStart > clause.HandlerEnd || max(clause.TryEnd, clause.HandlerEnd) > size {
			return nil, DamageError{"EH clause", jit.clauses}
		}
		clauses = append(clauses, clause)
	}
	return clauses, nil
}
