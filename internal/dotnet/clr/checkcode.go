package clr

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/debuginfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
)

// CheckCode holds an assembly's IL against every method that the JIT compiled from a module. It returns a clause
// that says how they differ, or "".
func (r *Runtime) CheckCode(m *Module, file *pefile.File, tables *metadata.Assembly) string {
	// A profiler or an editor that changes metadata replaces the importer. The runtime has its own IL for parts of CoreLib.
	if r.Err() != nil || m.importer == 0 || m.Name == coreLib {
		return ""
	}
	precompiled, _ := file.ReadyToRunHeader()
	c := codeCheck{Runtime: r, module: m.Address, file: file, tables: tables, readsCalls: r.arch == backtrace.X64 && precompiled == 0, debug: tables.IsDebugBuild()}
	for _, start := range r.compiled()[m.Address] {
		if jit, err := r.readHeader(start, r.peek(start, -r.word)); err == nil {
			if token, how := c.method(jit); how != "" {
				return fmt.Sprintf("its method %v is not the one that the process compiled: %s", token, how)
			}
		}
	}
	return ""
}

const coreLib = "System.Private.CoreLib"

type codeCheck struct {
	*Runtime
	module            backtrace.Address
	file              *pefile.File
	tables            *metadata.Assembly
	readsCalls, debug bool
}

func (c *codeCheck) method(jit *JIT) (token metadata.Token, difference string) {
	m, err := c.methodDesc(jit.MethodDesc)
	if err != nil {
		return 0, ""
	}
	owner, ownerErr := c.tables.DeclaringType(m.Token)
	if row, err := c.typeRow(m.table); err == nil && ownerErr == nil && row != owner.Row() {
		return m.Token, "it is in another type"
	}
	bounds, rewritten, _ := c.Bounds(jit)
	method, _ := il.Read(c.file, c.tables, m.Token)
	switch {
	case rewritten || len(method.Body) == 0:
	case !Fits(bounds, method.Body):
		return m.Token, "its statements lie elsewhere"
	case c.readsCalls && c.isUnoptimised(jit, m.Token, method.Body) && !c.callsAgree(jit, bounds, method.Body):
		return m.Token, "it calls another method"
	}
	return m.Token, ""
}

// Fits reports whether a map could be of a body: each of its offsets is that of an instruction.
func Fits(bounds debuginfo.Map, body il.Body) bool {
	return !slices.ContainsFunc(bounds, func(b debuginfo.Bound) bool {
		_, found := body.Index(uint32(b.IL))
		return b.IL >= 0 && !found
	})
}

// isUnoptimised reports whether code is sure to have nothing inlined: it is of a debug build, or is the first of
// a method's tiers, which the JIT optimises only for a loop, stackalloc or a tail call.
func (c *codeCheck) isUnoptimised(jit *JIT, token metadata.Token, body il.Body) bool {
	const maxMethodDescWords = 8
	if c.debug {
		return true
	}
	definition, _ := c.tables.Definition(token)
	tiered := c.reader().u32(jit.MethodDesc, 0)>>c.layout["MethodDescTieringBit"]&1 != 0
	// The MethodDesc ends with the address of its first code.
	_, first := c.nearest(maxMethodDescWords/2*c.word, maxMethodDescWords/2, func(offset int64) bool { return c.peek(jit.MethodDesc, offset) == jit.Start })
	return tiered && first && !definition.AlwaysOptimised && !slices.ContainsFunc(body, forcesOptimisation)
}

func forcesOptimisation(in il.Instruction) bool {
	return in.Loops || in.Opcode == il.Localloc || in.Opcode == il.Tail
}

// callsAgree is false if the x64 code of a statement calls one method of a type where its IL calls another.
func (c *codeCheck) callsAgree(jit *JIT, bounds debuginfo.Map, body il.Body) bool {
	const maxCode = 16 << 10 // the work grows with the square of this
	if jit.End-jit.Start > maxCode {
		return true
	}
	code := make([]byte, jit.End-jit.Start)
	code = code[:c.memory.Read(jit.Start, code)]
	called := map[statement][]metadata.Token{}
	for at := range code {
		if callee := c.calleeAt(jit.Start.Add(int64(at)), code[at:]); callee != 0 {
			s := statementAt(bounds, uint32(at))
			called[s] = append(called[s], callee)
		}
	}
	for s, compiled := range called {
		first, _ := body.Index(uint32(s.start))
		last, _ := body.Index(uint32(s.end))
		if c.hasSubstitute(body[first:last], compiled) {
			return false
		}
	}
	return true
}

// hasSubstitute reports whether one of the compiled calls stands in place of one in the IL. A call that is only on
// one side proves nothing: the JIT may count it to the statement before, and not every call can be decoded.
func (c *codeCheck) hasSubstitute(statement il.Body, compiled []metadata.Token) bool {
	var written []metadata.Token
	for _, in := range statement {
		if in.Opcode == il.Constrained || in.Callee.Table() == metadata.MethodSpec {
			return false // the IL does not give the callee's own token
		}
		written = append(written, in.Callee)
	}
	ownersOfUnmatched := func(these, others []metadata.Token) (owners []metadata.Token) {
		for _, method := range these {
			if method.Table() != metadata.MethodDef || slices.Contains(others, method) {
				continue
			}
			owner, ownerErr := c.tables.DeclaringType(method)
			if definition, err := c.tables.Definition(method); err == nil && ownerErr == nil && !definition.Virtual {
				owners = append(owners, owner)
			}
		}
		return owners
	}
	extra := ownersOfUnmatched(compiled, written)
	return len(extra) > 0 && slices.ContainsFunc(ownersOfUnmatched(written, compiled), func(owner metadata.Token) bool { return slices.Contains(extra, owner) })
}

// calleeAt returns the method of this module that the bytes at a call, or 0. Bytes that only look like a call
// seldom lead to a MethodDesc.
func (c *codeCheck) calleeAt(a backtrace.Address, code []byte) metadata.Token {
	target := func(size int) backtrace.Address {
		return a.Add(int64(size) + int64(int32(binary.LittleEndian.Uint32(code[size-4:]))))
	}
	var methodDesc backtrace.Address
	switch {
	case len(code) >= 6 && code[0] == 0xff && code[1] == 0x15: // through a precode's data, in which the MethodDesc is next
		if s, _ := c.sectionAt(target(6)); s.heap == 0 && s.module == 0 && c.major >= firstPrecodeData {
			methodDesc = c.peek(target(6), c.word)
		}
	case len(code) >= 5 && code[0] == 0xe8:
		if found, _ := c.lookUp(target(5)); found.JIT != nil && found.JIT.Start == target(5) {
			methodDesc = found.JIT.MethodDesc
		} else if found.Stub == precode && c.major < firstPrecodeData {
			methodDesc = c.precodeMethod(target(5))
		}
	}
	if methodDesc == 0 {
		return 0
	}
	if m, err := c.methodDesc(methodDesc); err == nil && m.table.module == c.module {
		return m.Token
	}
	return 0
}

// precodeMethod returns the MethodDesc that an x64 precode of .NET 6 or earlier is for, or 0.
func (r *Runtime) precodeMethod(a backtrace.Address) backtrace.Address {
	const moveToR10, unprepared, prepared = 0xba49, 0x5e, 0x5f
	in := r.reader()
	if in.u16(a, 0) == moveToR10 {
		return in.word(a, 2)
	}
	// The short form is a call or a jump, a type, and two indexes: of the method in its chunk, and of the precode
	// in a run that the chunk's address follows.
	if kind, method, last := in.u8(a, 5), in.u8(a, 6), in.u8(a, 7); kind == unprepared || kind == prepared {
		return in.word(a, (int64(last)+1)*r.word).Add(int64(method) * r.word)
	}
	return 0
}

// statement is the IL between two places where the evaluation stack is empty.
type statement struct{ start, end debuginfo.ILOffset }

// statementAt returns the statement that a native offset was compiled from, or an empty one.
func statementAt(bounds debuginfo.Map, native uint32) statement {
	at := bounds.Run(native).IL
	if at < 0 {
		return statement{}
	}
	s := statement{end: math.MaxInt32}
	for _, b := range bounds {
		if b.StackEmpty && b.IL <= at {
			s.start = max(s.start, b.IL)
		} else if b.StackEmpty {
			s.end = min(s.end, b.IL)
		}
	}
	return s
}
