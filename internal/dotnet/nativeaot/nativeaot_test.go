package nativeaot

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/dotnet/formats"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// The layout of the hand-assembled image.
const (
	testBase backtrace.Address = 0x55550000

	namesAt, sectionsAt             = 0x100, 0x140
	codeAt, codeSize                = 0x200, 0x200
	rootLSDA, funcletLSDA, clauseAt = 0x400, 0x410, 0x420
	metadataAt, traceAt             = 0x440, 0x4c0
	typeMapAt, invokeMapAt, refsAt  = 0x4e0, 0x4f0, 0x500
	versionAt, dataAt               = 0x520, 0x600
	typeAt, managerAt, headerAt     = 0x600, 0x640, 0x650
	dynamicAt, relocationAt         = 0x720, 0x750
	imageSize                       = 0x780

	tracedAt, funcletAt, invokedAt = codeAt, codeAt + 0x20, codeAt + 0x40
)

type assembler []byte

func (a assembler) put(at int, values ...any) {
	for _, value := range values {
		n, err := binary.Encode(a[at:], binary.LittleEndian, value)
		if err != nil {
			panic(err)
		}
		at += n
	}
}

// numbers encodes each value in the shortest form up to three bytes.
func numbers(values ...uint32) (data []byte) {
	for _, v := range values {
		switch {
		case v < 1<<7:
			data = append(data, byte(v<<1))
		case v < 1<<14:
			data = append(data, byte(v<<2|1), byte(v>>6))
		default:
			data = append(data, byte(v<<3|3), byte(v>>5), byte(v>>13))
		}
	}
	return data
}

// testImage returns a library with Shop.Cart.Add(Cart[]), which has a catch, and Shop.Cart.Pay(Cart[]).
func testImage(machine elf.Machine, r release) assembler {
	a := make(assembler, imageSize)
	a.put(0, elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Type: uint16(elf.ET_DYN), Machine: uint16(machine), Version: 1,
		Phoff: 64, Ehsize: 64, Phentsize: 56, Phnum: 3, Shoff: sectionsAt, Shentsize: 64, Shnum: 3, Shstrndx: 2,
	}, []elf.Prog64{
		{Type: uint32(elf.PT_LOAD), Flags: 5, Filesz: dataAt, Memsz: dataAt},
		{Type: uint32(elf.PT_LOAD), Flags: 6, Off: dataAt, Vaddr: dataAt, Filesz: imageSize - dataAt, Memsz: imageSize - dataAt},
		{Type: uint32(elf.PT_DYNAMIC), Off: dynamicAt, Vaddr: dynamicAt, Filesz: 48, Memsz: 48},
	})
	a.put(namesAt, []byte("\x00__managedcode\x00"))
	a.put(sectionsAt, []elf.Section64{
		{}, {Name: 1, Type: 1, Flags: 6, Addr: codeAt, Off: codeAt, Size: codeSize}, {Type: 3, Off: namesAt, Size: 16},
	})
	a.put(rootLSDA, uint8(hasEHInfo), int32(clauseAt-rootLSDA-1))
	a.put(funcletLSDA, uint8(Handler), int32(rootLSDA-funcletLSDA-1), int32(funcletAt-tracedAt))
	a.put(clauseAt, numbers(3, 4, 8<<2, 0x20), int32(typeAt-clauseAt-4), numbers(0, 1, 0, 4, 8<<2|2, 0x30, 0x28))

	metadata := []byte{0xfd, 0xdf, 0xad, 0xde, 0}
	add := func(fields ...[]byte) uint32 {
		at := len(metadata)
		metadata = append(metadata, slices.Concat(fields...)...)
		return uint32(at)
	}
	text := func(s string) uint32 { return add(numbers(uint32(len(s))), []byte(s)) }
	field := func(kind recordKind, at uint32) uint32 { return at<<r.kindBits | uint32(kind) }
	token := func(kind recordKind, at uint32) uint32 { return uint32(kind)<<(32-r.kindBits) | at }
	cart := add(numbers(0, 0, add(numbers(0, text("Shop"))), text("Cart"), 0, 0, 0))
	signature := add(numbers(0, 0, 0, 1, field(vectorRecord, add(numbers(field(typeDefinition, cart))))))
	addName, pay := text("Add"), add(numbers(0, 0, text("Pay"), signature, 0, 0))
	trace := slices.Concat([]byte{1, 0, 0, 0, newOwner | newName | newSignature},
		binary.LittleEndian.AppendUint32(nil, token(typeDefinition, cart)), numbers(addName, signature))
	traceSize := len(trace) + 4
	a.put(traceAt, trace, int32(tracedAt-traceAt-len(trace)))
	if r.pairedStackTrace {
		traceSize = 8
		member := add(numbers(field(typeDefinition, cart), addName, field(0x2b, signature)))
		a.put(traceAt, int32(tracedAt-traceAt), token(memberReference, member))
	}
	a.put(metadataAt, metadata)
	oneEntry := []byte{0, 2, 4, 0, 2}
	a.put(typeMapAt, oneEntry, numbers(0), uint8(15), token(typeDefinition, cart))
	a.put(invokeMapAt, oneEntry, numbers(r.namedInvokeFlags, pay, 0, 1))
	a.put(refsAt, int32(typeAt-refsAt), int32(invokedAt-refsAt-4))
	a.put(versionAt, []byte("\x008.0.x\x008.0.31\x00"))
	a.put(typeAt, uint32(0), uint32(24), uint64(0), uint64(0), int32(managerAt-typeAt-24))

	type entry struct {
		ID         sectionID
		Flags      uint32
		Start, End uint64
	}
	// The first entry's start is left to a relocation.
	a.put(headerAt, []byte("RTR\x00"), r.headerMajor, [6]byte{}, uint16(6), uint8(24), uint8(1), []entry{
		{metadataSection, 1, 0, metadataAt + uint64(len(metadata))},
		{stackTraceSection, 1, traceAt, traceAt + uint64(traceSize)},
		{typeMapSection, 1, typeMapAt, invokeMapAt},
		{invokeMapSection, 1, invokeMapAt, refsAt},
		{referencesSection, 1, refsAt, refsAt + 8},
		{typeManagerSection, 0, managerAt, 0},
	})
	a.put(dynamicAt, []uint64{uint64(elf.DT_RELA), relocationAt, uint64(elf.DT_RELACOUNT), 1})
	a.put(relocationAt, []uint64{headerAt + 24, 8, metadataAt})
	return a
}

func (a assembler) open() (*Image, error) {
	file, err := elffile.Open(bytes.NewReader(a))
	if err != nil {
		return nil, err
	}
	return Open(file, testBase)
}

func (a assembler) mustOpen(t *testing.T) *Image {
	t.Helper()
	image, err := a.open()
	require.NoError(t, err)
	return image
}

func TestNames(t *testing.T) {
	for _, r := range releases {
		image := testImage(elf.EM_X86_64, r).mustOpen(t)
		assert.Equal(t, r.major, image.Major())
		for start, want := range map[backtrace.Offset]string{tracedAt: "Shop.Cart.Add(Cart[])", invokedAt: "Shop.Cart.Pay(Cart[])"} {
			name, err := image.MethodName(start)
			require.NoError(t, err)
			assert.Equal(t, want, name.Display())
		}
		_, err := image.MethodName(funcletAt)
		require.ErrorIs(t, err, ErrNoName)
	}
}

func TestOpen(t *testing.T) {
	assert.Equal(t, "8.0.31", testImage(elf.EM_X86_64, releases[1]).mustOpen(t).Version())
	a := testImage(elf.EM_X86_64, releases[2])
	assert.Equal(t, "9", a.mustOpen(t).Version())
	a[headerAt] = 0
	_, err := a.open()
	require.ErrorContains(t, err, "module header")
	a[namesAt+1] = '.'
	_, err = a.open()
	require.ErrorIs(t, err, ErrNotNativeAOT)
}

func TestMethod(t *testing.T) {
	image := testImage(elf.EM_X86_64, releases[3]).mustOpen(t)
	method, err := image.Method(funcletAt, funcletLSDA)
	require.NoError(t, err)
	assert.Equal(t, Method{Part: Handler, Start: tracedAt, GCInfo: rootLSDA + 5, clauses: clauseAt}, method)
	clauses, err := image.Clauses(method)
	require.NoError(t, err)
	assert.Equal(t, []Clause{
		{Kind: il.Catch, TryStart: 4, TryEnd: 12, Handler: 0x20, Type: typeAt},
		{Kind: il.Filter, TryStart: 4, TryEnd: 12, Handler: 0x30, Filter: 0x28},
	}, clauses)
	_, err = image.Method(namesAt, rootLSDA)
	require.ErrorIs(t, err, ErrNotManaged)
	_, err = image.Method(tracedAt, metadataAt)
	require.ErrorContains(t, err, "flags 0xfd")
}

func TestCyclicMetadata(t *testing.T) {
	const namespaceAt = 10
	r := releases[3]
	a := testImage(elf.EM_X86_64, r)
	a.put(metadataAt+namespaceAt, numbers(namespaceAt<<r.kindBits|uint32(namespaceDefinition)))
	m := metadataReader{image: a.mustOpen(t)}
	m.namespace(handle{namespaceDefinition, namespaceAt})
	require.ErrorContains(t, m.err, "maxRecords")
}

func TestObjectType(t *testing.T) {
	const heap = 0x7000_0000
	var m memory.Sparse
	m.WriteWords(backtrace.X64, heap, testBase+typeAt+1, 0, testBase+headerAt)
	p := testImage(elf.EM_X86_64, releases[3]).mustOpen(t).In(&m, testBase)
	found, err := p.ObjectType(heap)
	require.NoError(t, err)
	assert.Equal(t, "Shop.Cart", found.FullName())
	for _, bad := range []backtrace.Address{heap + 1, heap + 8, heap + 16} {
		_, err = p.ObjectType(bad)
		require.ErrorIs(t, err, ErrNotAnObject)
	}
	_, err = p.ObjectType(heap + 24)
	require.ErrorAs(t, err, new(memory.AbsentError))
}

func TestAStringIsAnObject(t *testing.T) {
	const literal, stringFlags, stringSize = testBase + 0x1000, 0xd0040002, 22
	var m memory.Sparse
	m.WriteWords(backtrace.X64, literal, testBase+typeAt)
	a := testImage(elf.EM_X86_64, releases[3])
	a.put(typeAt, uint32(stringFlags), uint32(stringSize))
	_, err := a.mustOpen(t).In(&m, testBase).ObjectType(literal)
	assert.NoError(t, err)
}

func TestLaterVersionsAreRefused(t *testing.T) {
	later := releases[3]
	later.headerMajor = 17
	file, err := elffile.Open(bytes.NewReader(testImage(elf.EM_X86_64, later)))
	require.NoError(t, err)
	_, err = Open(file, 0)
	require.ErrorIs(t, err, formats.Unknown("NativeAOT", 17))
	_, err = parseCrashInfo(`{"version":"2.0.0","message":"elsewhere"}`)
	assert.ErrorIs(t, err, formats.Unknown("NativeAOT crash record", "2.0.0"))
}

func TestStepThrow(t *testing.T) {
	const sp, context, object = 0x7000, 0x7190, 0x9000
	arch := backtrace.X64
	var registers backtrace.Registers
	registers.Set(arch.SP(), sp)
	for _, c := range []struct {
		kind, exception, callerSP backtrace.Address
		passed, faulted           bool
	}{
		{thrown, object, context + 96, true, false},
		{hardwareFault | instructionFault, object, context + 88, true, true},
		{hardwareFault, 0, context + 80, true, true},
		{hardwareFault, object, context + 80, true, false}, // in a write barrier
		{hardwareFault | instructionFault | rethrown, object, context + 96, true, false},
		{thrown, object, context + 400, false, false},
		{thrown, object, context, false, false},
	} {
		var m memory.Sparse
		m.WriteWords(arch, sp, 0, context, c.exception, 0x100|c.kind)
		m.WriteWords(arch, context, testBase+tracedAt, c.callerSP, 0xbb, 0, 3, 0, 12, 13, 14, 15)
		caller, passed := testImage(elf.EM_X86_64, releases[3]).mustOpen(t).In(&m, testBase).StepHelper(arch.ReturnPC(testBase), &registers)
		assert.Equal(t, c.passed, passed, "%+v", c)
		assert.Equal(t, c.faulted, caller.Faulted, "%+v", c)
		if fp, _ := caller.Registers.Get(arch.FP()); passed {
			assert.EqualValues(t, 0xbb, fp)
		}
	}
}

func TestStepFuncletCall(t *testing.T) {
	const sp, helperAt = 0x7000, codeAt + 0x100
	arch := backtrace.ARM64
	a := testImage(elf.EM_AARCH64, releases[3])
	// sub sp, sp, #64; ldr x29, [x12]; blr x1; blr x1
	a.put(helperAt, funcletCallProlog, []uint32{0xd10103ff, 0xf940019d, 0xd63f0020, 0xd63f0020})
	var m memory.Sparse
	m.WriteWords(arch, sp+64, 29, 0x1234, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28)
	var registers backtrace.Registers
	registers.Set(arch.SP(), sp)
	p := a.mustOpen(t).In(&m, testBase)
	caller, passed := p.StepHelper(arch.ReturnPC(testBase+helperAt+40), &registers)
	require.True(t, passed)
	for r, want := range map[backtrace.Register]backtrace.Address{arch.PC(): 0x1234, arch.SP(): sp + 160, 28: 28, 29: 29} {
		got, _ := caller.Registers.Get(r)
		assert.Equal(t, want, got)
	}
	_, passed = p.StepHelper(arch.ReturnPC(testBase+helperAt+44), &registers)
	assert.False(t, passed)
}

const (
	crashHeader = `{"version":"1.0.0","runtime_version":"9.0.20","reason":"1","thread":"0x2E39","message":"a\u000Ab"`
	crashRecord = crashHeader + `,"exception":{"type":"Outer","stack":[{"ip":"0xA0","name":"F()"}],"inner":[{"type":"Inner"}]}}left over`
)

func findCrashRecord(text string) (*CrashInfo, error) {
	const data, globals, buffer = 0x1000, 0x3000, 0x4000
	var m memory.Sparse
	m.Write(data, make([]byte, 0x1000))
	m.Write(data+0x100, []byte(debugHeaderSignature))
	m.WriteWords(backtrace.X64, data+0x118, globals)
	m.WriteWords(backtrace.X64, globals, 1, data, 1, buffer, 0, 0)
	m.Write(buffer, append([]byte(text), 0))
	return FindCrashInfo(&m, backtrace.X64, &backtrace.Module{Mappings: []backtrace.Mapping{{Range: backtrace.Range{Start: data, End: data + 0x1000}}}})
}

func TestCrashInfo(t *testing.T) {
	want := &CrashInfo{RuntimeVersion: "9.0.20", Reason: UnhandledException, Thread: 0x2e39, Message: "a\nb"}
	info, err := findCrashRecord(crashHeader + `"exception":{"type":"Outer"}}`)
	require.Error(t, err)
	assert.Equal(t, want, info)

	want.Exception = &Exception{Type: "Outer", Stack: []ExceptionFrame{{0xa0, "F()"}}, Inner: []Exception{{Type: "Inner"}}}
	info, err = findCrashRecord(crashRecord)
	require.NoError(t, err)
	assert.Equal(t, want, info)

	_, err = findCrashRecord("")
	require.ErrorIs(t, err, ErrNoCrashInfo)
}

var symbolExamples = map[string]string{
	"S_P_CoreLib_System_Runtime_EH__RhThrowHwEx":                             "System.Runtime.EH.RhThrowHwEx",
	"S_P_CoreLib_System_Collections_Generic_List_1<System___Canon>___ctor_0": "System.Collections.Generic.List`1..ctor",
	"UInt8__ToString":                                "System.Byte.ToString",
	"App_Shop_Cart___c___Pay_b__2_0":                 "App.Shop.Cart+<>c.<Pay>b__2_0",
	"App_Shop_Cart___c__DisplayClass15_0___Pay_b__0": "App.Shop.Cart+<>c__DisplayClass15_0.<Pay>b__0",
	"App_Shop_Cart__PayAsync_d__0__MoveNext":         "App.Shop.Cart+<PayAsync>d__0.MoveNext",
	"App_Shop_Cart___Pay_g__Round_20_0":              "App.Shop.Cart.<Pay>g__Round|20_0",
	"App_Shop_Cart__get_Total":                       "App.Shop.Cart.get_Total",
	"RhpThrowEx":                                     "",
	"__libc_start_main":                              "",
	"__GetGCStaticBase_App_Shop_Cart":                "",
}

func TestSymbolName(t *testing.T) {
	for symbol, want := range symbolExamples {
		name, ok := symbolName(symbol, runtimeAssemblies)
		assert.Equal(t, want != "", ok, symbol)
		assert.Equal(t, want, name.Function())
	}
}

func FuzzImage(f *testing.F) {
	for _, r := range releases {
		f.Add([]byte(testImage(elf.EM_X86_64, r)))
	}
	f.Add([]byte(testImage(elf.EM_AARCH64, releases[3])))
	f.Fuzz(func(t *testing.T, data []byte) {
		image, err := assembler(data).open()
		if err != nil {
			return
		}
		require.NotEmpty(t, image.Version())
		var m memory.Sparse
		m.Write(testBase, data)
		m.WriteWords(backtrace.X64, 0x1000, testBase+typeAt)
		p := image.In(&m, testBase)
		method, _ := image.Method(funcletAt, funcletLSDA)
		_, _ = image.Clauses(method)
		_, _ = p.MethodName(tracedAt)
		_, _ = p.MethodName(invokedAt)
		_, _ = p.ObjectType(0x1000)
		_, _ = p.CrashInfo()
		image.SymbolName("App_Cart__Pay")
		var registers backtrace.Registers
		registers.Set(image.file.Arch.SP(), testBase+codeAt)
		p.StepHelper(image.file.Arch.ReturnPC(testBase+rootLSDA), &registers)
	})
}

func FuzzText(f *testing.F) {
	f.Add(crashRecord)
	for symbol := range symbolExamples {
		f.Add(symbol)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if info, err := findCrashRecord(text); err == nil {
			require.NotNil(t, info)
		}
		if name, ok := symbolName(text, runtimeAssemblies); ok {
			require.NotEmpty(t, name.Name)
		}
	})
}
