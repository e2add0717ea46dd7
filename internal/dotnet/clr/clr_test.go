package clr

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/gcinfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

func TestParseVersion(t *testing.T) {
	for text, want := range map[string]Version{
		"8.0.624.26715 @Commit: 3b8b00":  {8, "8.0.6", "3b8b00"},
		"10.0.25.52411 @Commit: b0f34d":  {10, "10.0.0", "b0f34d"},
		"4.700.22.55902 @Commit: c17d27": {3, "3.1", "c17d27"},
		"42.42.42.42424 @Commit: N/A":    {},
		"N/A":                            {},
	} {
		assert.Equal(t, want, parseVersion(text), text)
	}
}

func TestVersionSources(t *testing.T) {
	f := newFake(t)
	f.host.Module.Path = "/usr/share/dotnet/shared/Microsoft.NETCore.App/8.0.1/libcoreclr.so"
	assert.Equal(t, "10.0.12", f.attach().Version().Text, "the bytes come before the folder")
	assert.Equal(t, Version{Major: 8, Text: "8.0.1"}, f.without(atRuntime, atVariables).Version())
	f.host.Module.Path = "/app/libcoreclr.so"
	assert.Equal(t, Version{Major: 10}, f.without(atRuntime, atVariables).Version(), "told from the records")
}

func TestUnknownVersionNamesNothing(t *testing.T) {
	f := newFake(t)
	f.Write(atRuntime+0x1800, []byte("@(#)Version 11"))
	r := f.attach()
	assert.Equal(t, "11.0.12", r.Version().Text)
	require.ErrorContains(t, r.Err(), "describes its records in libcoreclr.so, whose file is missing")
	_, err := r.Method(atMethod)
	assert.Equal(t, r.Err(), err)
	assert.Equal(t, Unknown, r.Object(atError).Validity)
}

const sampleDescriptor = `{"version":0,"types":{"Thread":{"OSId":336,"Frame":8,"LinkNext":[152,"pointer"]},"Module":{"PEAssembly":-8},` +
	`"PEImageLayout":{"Path":4}},"globals":{"GCInfoVersion":["0x5","uint32"],"NewFrameIdentifier":["0x1","nuint"],` +
	`"ThreadStore":[[1],"pointer"]},"contracts":{"Thread":1}}`

func TestDescriptor(t *testing.T) {
	r, d := newFake(t).attach(), &descriptor{pointers: atDacTable}
	want := maps.Clone(r.layout)
	want["Thread.Frame"], want["Thread.OSId"], want["GCInfoVersion"] = -144, 184, 5
	require.NoError(t, json.Unmarshal([]byte(sampleDescriptor), d))
	r.applyDescriptor(d)
	assert.Equal(t, want, r.layout)
	assert.Equal(t, map[addr]FrameType{1: "NewFrame"}, r.frameIdentifiers)
	assert.Equal(t, atVariables+0x408, r.table.threadStore)
}

func FuzzDescriptor(f *testing.F) {
	sound := newFake(f)
	f.Add([]byte(sampleDescriptor))
	f.Add([]byte(descriptorOf11))
	f.Fuzz(func(_ *testing.T, text []byte) {
		r, d := sound.attach(), &descriptor{pointers: atDacTable}
		_ = json.Unmarshal(text, d)
		_ = r.useDescriptor(d)
		_, _ = r.CodeAt(atCode)
		_, _ = r.Thread(threadID, atStack)
		_, _ = r.Method(atMethod)
		_, _ = r.Exception(atError)
		r.continuations(atError)
	})
}

// A misspelt name would read as offset 0.
func TestEveryFigureThatIsReadIsInTheTable(t *testing.T) {
	files, err := filepath.Glob("*.go")
	require.NoError(t, err)
	read := map[string]bool{}
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, match := range regexp.MustCompile(`\b(?:l|layout)\["(.*?)"\]`).FindAllSubmatch(source, -1) {
			read[string(match[1])] = true
		}
	}
	assert.ElementsMatch(t, slices.Collect(maps.Keys(figures)), slices.Collect(maps.Keys(read)))
}

func TestCodeAt(t *testing.T) {
	r := newFake(t).attach()
	require.NoError(t, r.Err())
	for a := atCode; a < atCode+codeSize; a++ {
		code, err := r.CodeAt(a)
		require.NoError(t, err)
		require.NotNil(t, code.JIT, a)
		require.Equal(t, backtrace.Range{Start: atCode, End: atCode + codeSize}, code.JIT.Range)
		require.Equal(t, a-(a-atCode)%0x200, code.JIT.Base+addr(code.JIT.Functions[(a-atCode)/0x200].Begin))
	}
	code, _ := r.CodeAt(atCode)
	assert.Equal(t, []addr{atCodeHeap, atMethod, 0x6c10, 0xdeb0}, []addr{code.JIT.Base, code.JIT.MethodDesc, code.JIT.GCInfo, code.JIT.DebugInfo})
	clauses, err := r.Clauses(code.JIT)
	require.NoError(t, err)
	assert.Equal(t, []il.Clause{{Kind: il.Finally, TryStart: 0x10, TryEnd: 0x20, HandlerStart: 0x200, HandlerEnd: 0x300}}, clauses)

	for a, want := range map[addr]Code{
		atCode - 1: {}, atCode + codeSize: {}, atJumpStub + 5: {Stub: "jump stub"}, atCodeHeap + 0x600: {}, atStack: {}, 0: {}, ^addr(0): {},
	} {
		code, err := r.CodeAt(a)
		require.NoError(t, err, a)
		assert.Equal(t, want, code, a)
	}
}

func TestCodeAtWithoutMaps(t *testing.T) {
	f := newFake(t)
	for _, r := range []*Runtime{f.without(atNibbles, atNibbles+0x40), f.without(atVariables, atVariables+pageSize)} {
		code, err := r.CodeAt(atCode + 0x2ff)
		require.NoError(t, err)
		assert.Equal(t, atCode, code.JIT.Start)
		_, err = r.CodeAt(atCode + codeSize)
		assert.Error(t, err)
	}
	// A copy of the header's address in the code is not the start of a method.
	f.words(atCode+0x100, atHeader)
	code, err := f.without(atNibbles, atNibbles+0x40).CodeAt(atCode + 0x200)
	require.NoError(t, err)
	assert.Equal(t, atCode, code.JIT.Start)
}

func TestStubByShape(t *testing.T) {
	f := newFake(t)
	f.Write(atCodeHeap+0x800, []byte("\x48\x8b\x05\xf9\x3f\x00\x00\x66\xff\x08\x74\x06\xff\x25"))
	r := f.attach()
	for offset, want := range map[addr]string{0x7ff: "", 0x800: countingStub, 0x817: countingStub, 0x818: ""} {
		code, err := r.CodeAt(atCodeHeap + offset)
		require.NoError(t, err)
		assert.Equal(t, want, code.Stub, offset)
	}
}

func TestDamagedCode(t *testing.T) {
	for name, damage := range map[string]func(*fake){
		"huge count":          func(f *fake) { f.u32s(atHeader+32, 1<<31) },
		"functions unordered": func(f *fake) { f.u32s(atHeader+48, 0x10) },
		"wild header":         func(f *fake) { f.words(atCode-8, 0xdead0000) },
		"another's header":    func(f *fake) { f.u32s(atHeader+36, 0x148) },
	} {
		f := newFake(t)
		damage(f)
		_, err := f.attach().CodeAt(atCode + 4)
		assert.Error(t, err, name)
	}
	f := newFake(t)
	f.words(atRecords+0x80, atRecords+0x80)
	_, err := f.attach().CodeAt(atCodeHeap + 0x10000)
	assert.ErrorContains(t, err, "more than 256 code ranges")
}

func TestRangeList(t *testing.T) {
	var m memory.Sparse
	const root, first, second = 0x2000, 0x3000, 0x3100
	m.WriteWords(backtrace.ARM, root, first)
	m.WriteWords(backtrace.ARM, first, 0x80000, 0x90000, 0, second, 0, 4, 0x5000)
	m.WriteWords(backtrace.ARM, second, 0x60000, 0x70000, 0, first, 0, 2, 0x6000)
	r := Attach(backtrace.ARM, &m, Host{Module: &backtrace.Module{Path: "Microsoft.NETCore.App/6.0.1/libcoreclr.so"}})
	r.table.codeRoot = root
	code, err := r.CodeAt(0x80004)
	require.NoError(t, err, "what comes before the circle is kept")
	assert.Equal(t, &ReadyToRun{backtrace.Range{Start: 0x80000, End: 0x90000}, 0x5000}, code.ReadyToRun)
	_, err = r.CodeAt(0x50000)
	assert.Equal(t, DamageError{"RangeSection", first}, err)
}

func TestMethod(t *testing.T) {
	f := newFake(t)
	m, err := f.attach().Method(atMethod)
	require.NoError(t, err)
	require.NoError(t, m.Nameless)
	assert.Equal(t, "Shop.Scenarios.Poke", m.Name.Function())
	assert.Equal(t, metadata.Token(0x06000016), m.Token)
	assert.Equal(t, []string{"IL", "Crasher", "/app/Crasher.dll"}, []string{string(m.Kind), m.Module.Name, m.Module.Path})

	f.words(atMethod, 1)
	m, err = f.attach().Method(atMethod)
	require.NoError(t, err)
	require.ErrorContains(t, m.Nameless, "the assembly has it in")
	assert.Zero(t, m.Name)
	assert.Zero(t, m.Token)

	f.words(atMethod, 7<<48, 0, 0, 0, atRecords+0x600)
	f.Write(atRecords+0x600, []byte("IL_STUB_PInvoke\x00"))
	m, err = f.attach().Method(atMethod)
	require.NoError(t, err)
	assert.Equal(t, ILStub, m.Kind)
	assert.Equal(t, "IL_STUB_PInvoke", m.Name.Name)

	f.words(atOwner+0x80+16, atObjectType)
	_, err = f.attach().Method(atMethod)
	assert.ErrorContains(t, err, "no valid MethodTable")
}

func TestType(t *testing.T) {
	f := newFake(t)
	const pointer = atTypes + 0x500
	f.words(pointer, 0x0f, 0, atArrayType)
	name, err := f.attach().Type(pointer | 2)
	require.NoError(t, err)
	assert.Equal(t, "Shop.Scenarios[,]*", name.FullName())

	for major, want := range map[int]int64{6: 16, 7: 8, 8: 8, 9: 16} {
		assert.Equal(t, want, layoutOf(major, backtrace.X64)["ParamTypeDesc.TypeArg"], "as measured in .NET %d", major)
	}

	f.words(atArrayType+48, pointer|2)
	_, err = f.attach().Type(atArrayType)
	assert.Equal(t, errTypeTooLarge, err)
}

func TestCheck(t *testing.T) {
	check := func(f *fake, r *Runtime) (Verdict, string) {
		m, err := r.Module(atModule)
		require.NoError(t, err)
		return r.Check(m, f.file, f.assembly)
	}
	f := newFake(t)
	verdict, _ := check(f, f.attach())
	assert.Equal(t, Agrees, verdict)
	verdict, _ = check(f, f.without(atImporter, atImporter+0x800))
	assert.Equal(t, CannotTell, verdict)

	methods := f.assembly.Rows(metadata.MethodDef)
	f.u32s(atImporter+48+4*addr(metadata.MethodDef), methods-1)
	verdict, reason := check(f, f.attach())
	assert.Equal(t, Differs, verdict, "a method was inserted")
	assert.Contains(t, reason, "methods")

	// The look-up maps tell as much when the importer is absent.
	types, table := addr(f.assembly.Rows(metadata.TypeDef)+1), addr(0x900000)
	f.words(atModule+8, 0, table+8*types)
	f.words(atModule+416, 0, table, types, 0, 0, table+0x1000, addr(methods), 0, 0, table+0x1000+8*addr(methods))
	verdict, reason = check(f, f.without(atImporter, atImporter+0x800))
	assert.Equal(t, Differs, verdict)
	assert.Contains(t, reason, "methods")

	f = newFake(t)
	f.words(atModule+192, f.attach().peek(atModule, 192)+3)
	verdict, _ = check(f, f.attach())
	assert.Equal(t, Differs, verdict, "something was renamed")

	f = newFake(t)
	f.words(atModule+0x588, f.attach().peek(atModule, 0x588)-4)
	verdict, _ = check(f, f.attach())
	assert.Equal(t, Differs, verdict, "a body was four bytes longer")
}

func values(registers *backtrace.Registers) map[string]addr {
	known := map[string]addr{}
	for register, value := range registers.All() {
		if value != 0 {
			known[backtrace.X64.RegisterName(register)] = value
		}
	}
	return known
}

func TestThread(t *testing.T) {
	f := newFake(t)
	r := f.attach()
	thread, err := r.Thread(threadID, 0)
	require.NoError(t, err)
	require.NoError(t, thread.Broken)
	require.Len(t, thread.Frames, 3)
	call, prestub, fault := thread.Frames[0], thread.Frames[1], thread.Frames[2]
	assert.Equal(t, []FrameType{InlinedCallFrame, PrestubMethodFrame, FaultingExceptionFrame}, []FrameType{call.Type, prestub.Type, fault.Type})
	assert.Equal(t, map[string]addr{"rip": atCode + 0x10, "rsp": atStack + 0xf0, "rbp": atStack + 0x180}, values(call.Caller))
	assert.Equal(t, map[string]addr{"rip": atCode + 0x20, "rsp": atBlock + 104, "r12": 12, "r13": 13, "r14": 14, "r15": 15, "rbx": 3, "rbp": 6}, values(prestub.Caller))
	assert.Equal(t, []addr{atMethod, atBlock}, []addr{prestub.MethodDesc, prestub.TransitionBlock})
	assert.Equal(t, map[string]addr{"rip": atCode + 0x30, "rsp": atStack + 0xa00, "rax": 0xa, "rbx": 0xb, "rcx": 0xc, "rdx": 0xd}, values(fault.Caller))
	assert.True(t, fault.Interrupted)
	assert.Equal(t, atError, thread.Exception)
	assert.Nil(t, thread.Hijack)

	other, err := r.Thread(threadID+1, 0)
	require.NoError(t, err)
	assert.Nil(t, other)

	f.host.Threads = []int{4000} // as numbered outside a container
	f.u32s(atThread, 0x200a0)
	f.words(atThread+112+40, atCode+0x40, atStack+0x800)
	f.words(atInlinedCall+32, 0)
	thread, err = f.attach().Thread(4000, atStack+8)
	require.NoError(t, err)
	assert.Equal(t, &Hijack{Slot: atStack + 0x800, Original: atCode + 0x40}, thread.Hijack)
	assert.Equal(t, Frame{Address: atInlinedCall, Type: InlinedCallFrame, Idle: true}, thread.Frames[0])
}

func TestDamagedChain(t *testing.T) {
	for next, want := range map[addr]string{atPrestub: "circle", atInlinedCall: "circle", 0: "no valid Frame", 0xdead00: "lacks the memory", atHeader: "no valid Frame"} {
		f := newFake(t)
		f.words(atFault+8, next)
		f.words(atThread+112, atThread+112) // and the list of threads is a circle too
		thread, err := f.attach().Thread(threadID, 0)
		require.NoError(t, err)
		assert.Len(t, thread.Frames, 3)
		assert.ErrorContains(t, thread.Broken, want)
	}
}

func TestReadContext(t *testing.T) {
	for arch, header := range map[backtrace.Arch][]byte{backtrace.ARM: {3, 0, 0, 0}, backtrace.ARM64: {3, 0, 0x40, 0, 0x30, 0, 0, 0}} {
		var m memory.Sparse
		m.Write(0x1000, header)
		for i := range addr(arch.PC()) + 2 {
			m.WriteWords(arch, 0x1000+(i+1)*addr(arch.WordSize()), 0x8000+i)
		}
		registers, err := ReadContext(arch, &m, 0x1000)
		require.NoError(t, err)
		for register := range arch.PC() + 1 {
			value, _ := registers.Get(register)
			assert.Equal(t, 0x8000+addr(register), value)
		}
		m.Write(0x1000, []byte{0})
		_, err = ReadContext(arch, &m, 0x1000)
		assert.Equal(t, DamageError{"CONTEXT", 0x1000}, err)
	}
}

func TestObject(t *testing.T) {
	f := newFake(t)
	const marked, wild = atRecords + 0x2a00, atRecords + 0x2a20
	f.words(marked, atOwner|1)
	f.words(wild, 0xdead00)
	r := f.attach()
	assert.Equal(t, "Shop.Scenarios", r.Object(marked).Type.FullName())
	f.host.Complete = true
	f.host.Regions = append(f.host.Regions, backtrace.Region{Range: backtrace.Range{Start: 0xf00000, End: 0xf01000}, Write: true})
	complete := f.attach()
	for a, want := range map[addr][2]Validity{
		marked: {Valid, Valid}, atMessage: {Valid, Valid}, marked + 1: {Invalid, Invalid}, marked + 8: {Invalid, Invalid}, 8: {Invalid, Invalid},
		wild: {Unknown, Invalid}, 0xdead00: {Unknown, Invalid}, 0xf00000: {Unknown, Unknown},
	} {
		assert.Equal(t, want, [2]Validity{r.Object(a).Validity, complete.Object(a).Validity}, a)
	}
}

func TestException(t *testing.T) {
	f := newFake(t)
	const bytesType, trace = atTypes + 0x500, atRecords + 0x2a00
	f.addType(bytesType, atObjectType, hasComponents|arrayCategory|vectorBit|1, 24, 0)
	f.words(trace, bytesType, 16+32, 1, 0, atCode+5, 0, atMethod)
	f.words(atError+32, atError, 0, trace) // its own inner exception
	e, err := f.attach().Exception(atError)
	require.NoError(t, err)
	assert.Equal(t, &Exception{Message: "oops", Trace: []TraceElement{{atCode + 5, atMethod}}}, e)

	f.words(trace+16, 1<<30)
	f.u32s(atMessage+8, 1<<31)
	e, err = f.attach().Exception(atError)
	require.NoError(t, err)
	assert.Nil(t, e.Trace)
	assert.Regexp(t, "^oops(?s:.*)…$", e.Message)

	_, err = f.attach().Exception(atMessage)
	assert.Equal(t, DamageError{"exception", atMessage}, err)
}

// FuzzRuntime overwrites words of a sound process, mostly with others of its words, and reads it by each layout.
func FuzzRuntime(f *testing.F) {
	sound := newFake(f)
	var places, words []addr
	for start, data := range sound.Runs() {
		for a := start; a < start+addr(len(data)); a += 8 {
			if word, _ := memory.Word(sound, backtrace.X64, a); word != 0 {
				places, words = append(places, a, a+8), append(words, word, a)
			}
		}
	}
	for layout := range uint8(21) {
		f.Add(layout, []byte{layout, 0, 3 * layout, 0})
	}
	f.Fuzz(func(t *testing.T, layout uint8, edits []byte) {
		var m memory.Sparse
		for start, data := range sound.Runs() {
			m.Write(start, append([]byte(nil), data...))
		}
		m.Write(atRuntime+0x1800, []byte("@(#)Version "+[]string{"10.0", "9.0", "8.0", "7.0", "6.0", "5.0", "4.700"}[layout%7]+".1.1\x00"))
		for ; len(edits) >= 4; edits = edits[4:] {
			word := words[int(edits[2])*len(words)>>8] ^ addr(edits[3]&15)<<(edits[3]>>4*4)
			m.WriteWords(backtrace.X64, places[(int(edits[0])<<8|int(edits[1]))%len(places)], word)
		}
		r := Attach([]backtrace.Arch{backtrace.X64, backtrace.ARM64, backtrace.ARM}[layout/7%3], &m, sound.host)
		for _, a := range []addr{atCode, atCode + 0x2ff, atJumpStub} {
			if code, _ := r.CodeAt(a); code.JIT != nil {
				require.True(t, code.JIT.Contains(a))
				require.NotEmpty(t, code.JIT.Functions)
				_, _ = r.Clauses(code.JIT)
				_, _, _ = r.Bounds(code.JIT)
			}
		}
		if method, err := r.Method(atMethod); err == nil {
			require.Equal(t, method.Nameless != nil, method.Name.Name == "")
			for i, kind := range []gcinfo.ContextKind{gcinfo.ContextThis, gcinfo.ContextMethodDesc, gcinfo.ContextMethodTable} {
				_, _ = r.Instantiate(method.Name, sound.assembly, method.Token, kind, []addr{atError, atMethod, atOwner}[i])
			}
		}
		if module, err := r.Module(atModule); err == nil {
			r.Check(module, sound.file, sound.assembly)
			r.CheckCode(module, sound.file, sound.assembly)
		}
		r.ModuleNamed("Crasher")
		_, _ = r.Type(atArrayType)
		_, _ = r.Thread(threadID, atStack)
		_, _ = r.Exception(atError)
		r.Object(atMessage)
	})
}
