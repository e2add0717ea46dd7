package managed

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/describe"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/nativeaot"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

const imageBase backtrace.Address = 0x7f0000000000

func interruptedAt(a backtrace.Address) backtrace.PC {
	return backtrace.X64.InterruptedAt(a, new(backtrace.Registers))
}

// oneAssembly is the Images of a process that has loaded one assembly.
type oneAssembly struct{ image, pdb []byte }

func (o oneAssembly) Image(*backtrace.Module) backtrace.Image {
	return backtrace.Image{File: bytes.NewReader(o.image), Status: backtrace.Verified}
}

func (o oneAssembly) Companion(*backtrace.Module, backtrace.Companion) backtrace.File {
	return bytes.NewReader(o.pdb)
}

// attachTo returns a process that has loaded Crasher's ReadyToRun image, after a change to that and its PDB.
func attachTo(t *testing.T, change func(image, pdb []byte)) (*Runtime, *backtrace.Module) {
	t.Helper()
	image, err := os.ReadFile("../testdata/assemblies/r2r/Crasher.dll")
	require.NoError(t, err)
	pdb, err := os.ReadFile("../testdata/assemblies/il/Crasher.pdb")
	require.NoError(t, err)
	change(image, pdb)
	identity, err := describe.Identify(bytes.NewReader(image))
	require.NoError(t, err)
	module := &backtrace.Module{Path: "/app/Crasher.dll", Base: imageBase}
	for _, section := range identity.Sections {
		start := imageBase.Add(int64(section.RVA))
		module.Mappings = append(module.Mappings,
			backtrace.Mapping{Range: backtrace.Range{Start: start, End: start.Add(int64(section.FileSize))}, FileOffset: section.Offset})
	}
	process := &backtrace.Process{Arch: backtrace.X64, Modules: []*backtrace.Module{module}}
	return Attach(process, new(memory.Sparse), oneAssembly{image, pdb}, nil), module
}

// precompiled returns the ReadyToRun code of one of Crasher's methods.
func precompiled(t *testing.T, function string) *Code {
	t.Helper()
	r, module := attachTo(t, func(_, _ []byte) {})
	for _, mapping := range module.Mappings {
		for a := mapping.Start; a < mapping.End; a += 4 {
			if code := r.CodeAt(a); code != nil && code.Position(interruptedAt(a)).Function == function {
				return code
			}
		}
	}
	require.FailNow(t, "no code for "+function)
	return nil
}

func TestAFaultOnTheFirstInstructionOfATryIsInsideIt(t *testing.T) {
	code := precompiled(t, "Shop.Scenarios.Unhandled")
	clause := code.clauses()[0]
	first := code.entry.Add(int64(clause.TryStart))

	faulted := code.Position(interruptedAt(first))
	assert.Equal(t, []TryRegion{{"catch", backtrace.Offset(clause.TryStart), backtrace.Offset(clause.TryEnd)}}, faulted.TryRegions)
	assert.Equal(t, 73, faulted.Line)
	assert.Empty(t, code.Position(backtrace.X64.ReturnPC(first)).TryRegions, "a call that returns there was made before the try")
	assert.Equal(t, il.Catch, code.funcletAt(clause.HandlerStart))
	assert.Empty(t, faulted.Funclet)
}

func TestUnknownFormatsAreListedAndNotRead(t *testing.T) {
	at := precompiled(t, "Shop.Scenarios.Unhandled").entry
	for want, change := range map[UnknownFormat]func(image, pdb []byte){
		{"Crasher.dll", "ReadyToRun", "27"}:    func(image, _ []byte) { image[bytes.Index(image, []byte("RTR\x00"))+4] = 27 },
		{"Crasher.pdb", "Portable PDB", "2.0"}: func(_, pdb []byte) { pdb[bytes.Index(pdb, []byte("PDB v1.0"))+5] = '2' },
		{"Crasher.dll", "Portable PDB", "2.0"}: func(image, _ []byte) { image[bytes.Index(image, []byte("\x00\x01MP"))+1] = 2 },
	} {
		r, _ := attachTo(t, change)
		if code := r.CodeAt(at); code != nil {
			assert.Zero(t, code.Position(interruptedAt(at)).Line)
		}
		assert.Equal(t, []UnknownFormat{want}, r.UnknownFormats())
	}
}

// lineByOffset is Symbols for code in which each byte has a line of its own.
type lineByOffset struct{ backtrace.Symbols }

func (lineByOffset) At(_ *backtrace.Module, offset backtrace.Offset) []backtrace.Symbol {
	return []backtrace.Symbol{{File: "Crasher.cs", Line: int(offset)}}
}

func TestANativeAOTFaultHasItsOwnLineAndTryRegion(t *testing.T) {
	listed := []nativeaot.Clause{{Kind: il.Catch, TryStart: 0x10, TryEnd: 0x20, Handler: 0x30}}
	code := &Code{
		Kind: NativeAOTCode, runtime: &Runtime{symbols: lineByOffset{}}, entry: imageBase, base: imageBase,
		method:  func() method { return method{} },
		clauses: func() []il.Clause { return compiledClauses(listed, span{0, 0x30}) },
	}
	faulted := code.Position(interruptedAt(imageBase + 0x10))
	assert.Equal(t, 0x10, faulted.Line)
	assert.Equal(t, []TryRegion{{"catch", 0x10, 0x20}}, faulted.TryRegions)

	returning := code.Position(backtrace.X64.ReturnPC(imageBase + 0x10))
	assert.Equal(t, 0x0f, returning.Line)
	assert.Empty(t, returning.TryRegions)
}

func TestFuncletKinds(t *testing.T) {
	code := &Code{clauses: func() []il.Clause {
		return []il.Clause{
			il.NewClause(1, 0, 10, 30, 40, 20),
			il.NewClause(2, 0, 15, 40, 50, 0),
			il.NewClause(2|8, 16, 16, 16, 18, 0), // a finally that was copied into the body
		}
	}}
	for offset, want := range map[uint32]il.HandlerKind{5: "", 17: "", 20: "filter", 30: "catch", 49: "finally"} {
		assert.Equal(t, want, code.funcletAt(offset), "at %d", offset)
	}
}
