package clr_test

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/dotnet/clr"
	"github.com/stackstitch/stackstitch/internal/dotnet/gcinfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
	"github.com/stackstitch/stackstitch/internal/process/memory"
	"github.com/stackstitch/stackstitch/internal/source/images"
	"github.com/stackstitch/stackstitch/internal/testkit"
	"github.com/stackstitch/stackstitch/internal/testkit/dumps"
)

const thumbBit = 1

// dump is a core of the corpus, with a runtime attached.
type dump struct {
	*clr.Runtime
	// stem is the core's path without its extension.
	stem    string
	process *backtrace.Process
	arch    backtrace.Arch
	memory  backtrace.Memory
	host    clr.Host
	files   sync.Map // *clr.Module to *pefile.File
	// counts tallies what has been checked.
	counts map[string]int
}

func openDump(t testing.TB, path string, withImages bool) *dump {
	p := dumps.Open(t, path)
	d := &dump{stem: strings.TrimSuffix(path, ".core"), process: p, arch: p.Arch, memory: p.Memory}
	host := clr.Host{Regions: p.Regions, Complete: p.Source != backtrace.Createdump}
	for _, name := range []string{"Crasher", "libcoreclr.so"} {
		if i := slices.IndexFunc(p.Modules, func(m *backtrace.Module) bool { return m.Name() == name }); i >= 0 {
			host.Module = p.Modules[i]
		}
	}
	for _, thread := range p.Threads {
		host.Threads = append(host.Threads, thread.ID)
	}
	if !withImages {
		d.host, d.Runtime = host, clr.Attach(p.Arch, d.memory, host)
		return d
	}
	finder := images.New(p, images.Options{Sysroot: filepath.Join(path, "../../sysroot")})
	t.Cleanup(func() { finder.Close() })
	var err error
	host.Image, err = elffile.Open(finder.Image(host.Module).File)
	require.NoError(t, err)
	mapped := memory.IndexModules(p.Modules)
	host.Metadata = func(m *clr.Module) (*metadata.Assembly, error) {
		module := mapped.At(m.Image.Start)
		if module == nil {
			return metadata.Open(memory.ReaderAt(d.memory, m.Metadata.Start))
		}
		image := finder.Image(module).File
		if image == nil {
			return nil, errors.New("no file")
		}
		offset, _ := module.FileOffset(m.Image.Start)
		pe, err := pefile.Open(io.NewSectionReader(image, offset, image.Size()))
		if err != nil {
			return nil, err
		}
		assembly, err := metadata.FromPE(pe)
		if err == nil {
			verdict, reason := d.Check(m, pe, assembly)
			d.files.Store(m, pe)
			assert.Empty(t, d.CheckCode(m, pe, assembly), m.Name)
			assert.True(t, verdict == clr.Agrees || verdict == clr.CannotTell && !host.Complete, "%s %s", m.Name, reason)
		}
		return assembly, err
	}
	d.memory = images.Overlay(p, finder)
	d.host, d.Runtime = host, clr.Attach(p.Arch, d.memory, host)
	return d
}

func (d *dump) peek(a backtrace.Address) backtrace.Address {
	word, _ := memory.Word(d.memory, d.arch, a)
	return word
}

func (d *dump) isManaged(a backtrace.Address) bool {
	code, _ := d.CodeAt(a)
	return code.JIT != nil || code.ReadyToRun != nil
}

// eachDump runs a test on every CoreCLR core of the corpus.
func eachDump(t *testing.T, withImages bool, test func(*testing.T, *dump)) {
	root := testkit.Corpus(t)
	paths, err := filepath.Glob(filepath.Join(root, "*", "*", "*.core"))
	require.NoError(t, err)
	for _, path := range paths {
		if name, _ := filepath.Rel(root, path); !strings.HasPrefix(name, "native") {
			t.Run(name, func(t *testing.T) { test(t, openDump(t, path, withImages)) })
		}
	}
}

func (d *dump) load(t *testing.T, suffix string, into any) {
	data, err := os.ReadFile(d.stem + suffix)
	if errors.Is(err, os.ErrNotExist) {
		t.Skip("the dump has no " + suffix)
	}
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, into))
}

type truthFile struct {
	Crashed int
	Threads map[int]struct {
		Managed []struct {
			PC              backtrace.Address
			Function, Token string
		}
	}
}

type dacThread struct {
	ID     int
	Frames []struct {
		PC, SP uint64
		Record string
	}
	Roots []struct {
		Value    uint64
		Interior bool
		Type     string
	}
}

func checkNames(t *testing.T, d *dump) {
	require.NoError(t, d.Err())
	assert.Len(t, d.Version().Commit, 40)
	var truth truthFile
	d.load(t, ".truth.json", &truth)
	seen := map[backtrace.Address]bool{}
	for _, thread := range truth.Threads {
		for _, want := range thread.Managed {
			if seen[want.PC] {
				continue
			}
			seen[want.PC] = true
			code, err := d.CodeAt(want.PC)
			if code.JIT == nil && code.ReadyToRun == nil { // a call can be a method's last instruction
				code, err = d.CodeAt(want.PC - 1)
			}
			require.NoError(t, err, want.Function)
			if code.ReadyToRun != nil {
				module, err := d.Module(code.ReadyToRun.Module)
				require.NoError(t, err)
				require.NotEmpty(t, module.Name)
				continue
			}
			require.NotNil(t, code.JIT, "%v %s", want.PC, want.Function)
			method, err := d.Method(code.JIT.MethodDesc)
			require.NoError(t, err, want.Function)
			if want.Function == "" { // the DAC has no name either
				continue
			}
			require.NoError(t, method.Nameless, want.Function)
			d.counts["frames"]++
			if method.Kind == clr.Dynamic || method.Kind == clr.ILStub {
				require.True(t, strings.HasSuffix(want.Function, "."+method.Name.Name), want.Function)
				continue
			}
			require.Equal(t, want.Function, method.Name.Function())
			require.Equal(t, want.Token, method.Token.String())
		}
	}
}

// The runtime's perf map lists every method that it compiled, on a stack or not.
func checkPerfMap(t *testing.T, d *dump) {
	line := regexp.MustCompile(`(?m)^(?:0x)?([0-9a-fA-F]+) ([0-9a-f]+) .*?::([^(\n]+)\(.*$`)
	text, err := os.ReadFile(filepath.Join(d.stem, "../perf.map"))
	if err != nil || !d.host.Complete {
		t.Skip("needs a whole core and its perf map")
	}
	for _, fields := range line.FindAllStringSubmatch(string(text), -1) {
		if strings.Contains(fields[0], "[PreJIT]") {
			continue
		}
		address, _ := strconv.ParseUint(fields[1], 16, 64)
		size, _ := strconv.ParseUint(fields[2], 16, 64)
		start := backtrace.Address(address) &^ thumbBit
		code, err := d.CodeAt(start + backtrace.Address(size) - 1)
		require.NoError(t, err, fields[0])
		if code.ReadyToRun != nil {
			continue
		}
		require.NotNil(t, code.JIT, fields[0])
		require.Equal(t, backtrace.Range{Start: start, End: start + backtrace.Address(size)}, code.JIT.Range, fields[0])
		require.Equal(t, code.JIT, d.SearchForHeader(code.JIT.End-1), fields[0])
		_, err = d.Clauses(code.JIT)
		require.NoError(t, err, fields[0])
		method, err := d.Method(code.JIT.MethodDesc)
		require.NoError(t, err, fields[0])
		require.NoError(t, method.Nameless, fields[0])
		// One line of the corpus's maps has lost its name's last letter.
		require.Contains(t, []string{method.Name.Name, method.Name.Name[:len(method.Name.Name)-1]}, fields[3])
		require.Len(t, method.Name.Arguments, len(method.Name.GenericParameters), fields[0])
		require.Len(t, method.Name.Owner.Arguments, len(method.Name.Owner.GenericParameters), fields[0])
		d.counts["methods"]++
	}
}

func checkStubs(t *testing.T, d *dump) {
	line := regexp.MustCompile(`(?m)^(?:0x)?([0-9a-fA-F]+) [0-9a-f]+ stub<\d+> (\w+)`)
	kinds := map[string]string{
		"AllocateTemporaryEntryPoints": "precode", "GenerateLookupStub": "virtual lookup stub", "GenerateResolveStub": "virtual resolve stub",
		"GenerateDispatchStub": "virtual dispatch stub", "GenerateVTableCallStub": "vtable call stub",
	}
	text, err := os.ReadFile(filepath.Join(d.stem, "../perf.map"))
	if err != nil || !d.host.Complete {
		t.Skip("needs a whole core and its perf map")
	}
	for _, fields := range line.FindAllStringSubmatch(string(text), -1) {
		address, _ := strconv.ParseUint(fields[1], 16, 64)
		code, err := d.CodeAt(backtrace.Address(address) + 3)
		require.NoError(t, err)
		require.Equal(t, kinds[fields[2]], code.Stub, fields[0])
	}
}

func checkChains(t *testing.T, d *dump) {
	var threads []dacThread
	d.load(t, ".dac.json", &threads)
	for _, want := range threads {
		thread, err := d.Thread(want.ID, 0)
		require.NoError(t, err)
		require.NotNil(t, thread, "thread %d", want.ID)
		require.NoError(t, thread.Broken)
		for i, row := range want.Frames {
			if row.Record == "" {
				continue
			}
			at := slices.IndexFunc(thread.Frames, func(f clr.Frame) bool { return uint64(f.Address) == row.SP })
			require.GreaterOrEqual(t, at, 0, "thread %d: %s at %#x", want.ID, row.Record, row.SP)
			frame := thread.Frames[at]
			require.Equal(t, clr.FrameType(row.Record), frame.Type)
			if frame.Type == clr.PrestubMethodFrame {
				assert.NotZero(t, frame.MethodDesc)
			}
			if i+1 == len(want.Frames) || want.Frames[i+1].Record != "" || row.Record == "GCFrame" || frame.Idle || frame.Type == "DebuggerU2MCatchHandlerFrame" {
				continue
			}
			if frame.Caller == nil && strings.HasPrefix(row.Record, string(clr.HelperMethodFrame)) {
				continue // the runtime has not unwound it yet
			}
			require.NotNil(t, frame.Caller, "%s at %v", frame.Type, frame.Address)
			pc, _ := frame.Caller.Get(d.arch.PC())
			sp, _ := frame.Caller.Get(d.arch.SP())
			if code, _ := d.CodeAt(pc - 1); code.JIT != nil {
				if method, _ := d.Method(code.JIT.MethodDesc); method != nil && method.Kind == clr.ILStub && uint64(sp) < want.Frames[i+1].SP {
					continue // the DAC hides IL stubs
				}
			}
			if i == 0 && slices.ContainsFunc(d.process.Threads, func(native *backtrace.Thread) bool {
				running, _ := native.Registers.Get(d.arch.PC())
				return native.ID == want.ID && uint64(running) == row.PC && row.PC == want.Frames[1].PC
			}) {
				continue // the thread is back in managed code, and has yet to mark the Frame idle
			}
			if frame.Type == clr.SoftwareExceptionFrame && d.InRuntime(pc) {
				continue // the DAC unwinds from the runtime's own code to the managed caller
			}
			assert.Equal(t, backtrace.Address(want.Frames[i+1].PC)|thumbBit, pc|thumbBit, "%s at %v", frame.Type, frame.Address)
			assert.Equal(t, backtrace.Address(want.Frames[i+1].SP), sp, "%s at %v", frame.Type, frame.Address)
		}
	}
}

func TestCorpus(t *testing.T) {
	counts := map[string]int{}
	eachDump(t, true, func(t *testing.T, d *dump) {
		d.counts = counts
		for name, check := range map[string]func(*testing.T, *dump){
			"names": checkNames, "perf map": checkPerfMap, "stubs": checkStubs, "chains": checkChains,
			"frame types": checkFrameTypes, "references": checkReferences, "exception": checkException,
		} {
			t.Run(name, func(t *testing.T) { check(t, d) })
		}
		if d.Version().Major >= 9 {
			table, described := d.Layouts()
			assert.Equal(t, described, table, "the table of layouts against the contract descriptor")
		}
	})
	t.Log(counts)
}

func TestCorpusWithFieldsMoved(t *testing.T) {
	for _, set := range []string{"x64-net3", "x64-net6", "x64-net8", "x64-net10", "arm-net8", "arm64-net10"} {
		for _, words := range []int64{-4, -1, 1, 4} {
			t.Run(set+"/"+strconv.FormatInt(words, 10), func(t *testing.T) {
				d := openDump(t, testkit.Corpus(t, set, "unhandled", "kernel.core"), true)
				d.counts = map[string]int{}
				d.Mislead(words)
				checkNames(t, d)
				checkFrameTypes(t, d)
				checkException(t, d)
			})
		}
	}
}

func TestCorpusAsANewerRuntime(t *testing.T) {
	renamed := map[string]string{"Thread.GCHandle": "ExposedObject"}
	for _, set := range []string{"x64-net10", "arm64-net10"} {
		for name, contracts := range map[string]string{"the same contracts": "", "those of .NET 11": `"c1"`} {
			t.Run(set+"/"+name, func(t *testing.T) {
				d := openDump(t, testkit.Corpus(t, set, "unhandled", "kernel.core"), true)
				d.counts = map[string]int{}
				require.NoError(t, d.Redescribe(12, contracts, renamed))
				assert.Empty(t, d.Refusals())
				checkNames(t, d)
				checkFrameTypes(t, d)
				checkException(t, d)
			})
		}
	}
}

func TestCorpusWithoutImages(t *testing.T) {
	eachDump(t, false, func(t *testing.T, d *dump) {
		require.NoError(t, d.Err())
		if d.host.Complete {
			assert.Len(t, d.Version().Commit, 40)
		}
		// The records alone must tell the version, but for .NET 5, which is laid out as 6 is.
		blind := clr.Attach(d.arch, d.memory, d.host)
		if major := d.Version().Major; major != 5 {
			assert.Equal(t, major, blind.InferMajor())
		}
		checkChains(t, d)
	})
}

func checkFrameTypes(t *testing.T, d *dump) {
	known := 0
	for _, native := range d.process.Threads {
		sp, _ := native.Registers.Get(d.arch.SP())
		thread, err := d.Thread(native.ID, sp)
		require.NoError(t, err)
		if thread == nil {
			continue
		}
		known++
		require.NoError(t, thread.Broken)
		if bySP, _ := d.Thread(0, sp); thread.Stack.Contains(sp) {
			assert.Equal(t, thread, bySP)
		}
		for _, frame := range thread.Frames {
			require.NotEmpty(t, frame.Type)
			if d.Version().Major < 10 {
				assert.Equal(t, frame.Type, d.TypeBySlot(d.peek(frame.Address)), "type information against g_dacTable")
			}
			if frame.Caller != nil && frame.Type != clr.SoftwareExceptionFrame && !frame.Interrupted {
				pc, _ := frame.Caller.Get(d.arch.PC())
				assert.True(t, d.isManaged(pc-1) || d.InRuntime(pc), "%s at %v", frame.Type, frame.Address)
			}
		}
		if h := thread.Hijack; h != nil {
			assert.True(t, d.isManaged(h.Original), "hijacked from %v", h.Original)
			assert.True(t, d.InRuntime(d.peek(h.Slot)) || d.peek(h.Slot) == h.Original)
		}
	}
	assert.GreaterOrEqual(t, known, 2)
}

func checkReferences(t *testing.T, d *dump) {
	var threads []dacThread
	d.load(t, ".dac.json", &threads)
	for _, thread := range threads {
		for _, root := range thread.Roots {
			if root.Interior || root.Value == 0 || root.Type == "" {
				continue
			}
			object := d.Object(backtrace.Address(root.Value))
			d.counts["references"]++
			require.NotEqual(t, clr.Invalid, object.Validity, "%#x %s", root.Value, root.Type)
			if d.host.Complete {
				require.Equal(t, clr.Valid, object.Validity)
				if !strings.Contains(root.Type, "<") {
					assert.Equal(t, root.Type, object.Type.FullName())
				}
				assert.Equal(t, clr.Invalid, d.Object(backtrace.Address(root.Value)-backtrace.Address(d.arch.WordSize())).Validity)
			}
		}
	}
}

func checkException(t *testing.T, d *dump) {
	if !strings.Contains(d.stem, "unhandled") {
		t.Skip("no exception")
	}
	thread, err := d.Thread(d.process.PID, 0)
	require.NoError(t, err)
	e, err := d.Exception(thread.Exception)
	require.NoError(t, err)
	assert.Equal(t, "System.InvalidOperationException", e.Type.FullName())
	assert.Equal(t, "order has no customer", e.Message)
	require.NotNil(t, e.Inner)
	assert.Equal(t, "System.NullReferenceException", e.Inner.Type.FullName())
	assert.Equal(t, "Object reference not set to an instance of an object.", e.Inner.Message)
	assert.Nil(t, e.Inner.Inner)
	for exception, want := range map[*clr.Exception][]string{e: {"Unhandled", "Main"}, e.Inner: {"NameLength", "Unhandled"}} {
		var got []string
		for _, element := range exception.Trace {
			method, err := d.Method(element.MethodDesc)
			require.NoError(t, err)
			got = append(got, method.Name.Name)
			if code, _ := d.CodeAt(element.IP); code.JIT != nil {
				assert.Equal(t, element.MethodDesc, code.JIT.MethodDesc)
			}
		}
		assert.Equal(t, want, got)
	}
}

func TestCorpusFailFastMessage(t *testing.T) {
	for _, set := range []string{"x64-net3", "x64-net6", "x64-net8", "arm-net8"} {
		d := openDump(t, testkit.Corpus(t, set, "failfast", "kernel.core"), true)
		var truth truthFile
		d.load(t, ".truth.json", &truth)
		thread, err := d.Thread(truth.Crashed, 0)
		require.NoError(t, err)
		at := slices.IndexFunc(thread.Frames, func(f clr.Frame) bool { return f.Protected != nil })
		require.GreaterOrEqual(t, at, 0, set)
		assert.Equal(t, "ledger is out of balance", d.Text(thread.Frames[at].Protected[0]), set)
	}
}

func TestCorpusGenericsContext(t *testing.T) {
	for _, set := range []string{"x64-net6", "x64-net8", "x64-net10", "arm-net8", "arm64-net10"} {
		d := openDump(t, testkit.Corpus(t, set, "pinvoke", "kernel.core"), true)
		var threads []dacThread
		d.load(t, ".dac.json", &threads)
		var settle *clr.Method
		for _, frame := range threads[0].Frames {
			if code, _ := d.CodeAt(backtrace.Address(frame.PC)); code.JIT != nil {
				if method, _ := d.Method(code.JIT.MethodDesc); method.Name.Name == "Settle" {
					settle = method
				}
			}
		}
		require.NotNil(t, settle, set)
		assert.True(t, settle.Name.Owner.Arguments[0].IsCanon())
		assembly, err := d.Assembly(settle.Module.Address)
		require.NoError(t, err)
		ledgers := 0
		for _, root := range threads[0].Roots {
			exact, err := d.Instantiate(settle.Name, assembly, settle.Token, gcinfo.ContextThis, backtrace.Address(root.Value))
			if !strings.HasPrefix(root.Type, "Shop.Ledger<Shop.Order>") || strings.Contains(root.Type, "+") {
				assert.Error(t, err, root.Type)
				continue
			}
			ledgers++
			require.NoError(t, err)
			assert.Equal(t, "Shop.Ledger<Order>.Settle<int>(Func<Order, int>)", exact.Display())
		}
		assert.NotZero(t, ledgers, set)
	}
}

func TestCorpusOtherAssemblyIsRefused(t *testing.T) {
	d := openDump(t, testkit.Corpus(t, "x64-net8", "pinvoke", "kernel.core"), true)
	var truth truthFile
	d.load(t, ".truth.json", &truth)
	var modules []*clr.Module
	for _, frame := range truth.Threads[truth.Crashed].Managed {
		if code, _ := d.CodeAt(frame.PC); code.ReadyToRun != nil {
			module, err := d.Module(code.ReadyToRun.Module)
			require.NoError(t, err)
			modules = append(modules, module)
		} else {
			method, err := d.Method(code.JIT.MethodDesc)
			require.NoError(t, err)
			modules = append(modules, method.Module)
		}
	}
	require.Greater(t, len(slices.Compact(slices.Clone(modules))), 1)
	for _, module := range modules {
		for _, other := range modules {
			assembly, err := d.Assembly(other.Address)
			require.NoError(t, err)
			file, _ := d.files.Load(other)
			verdict, reason := d.Check(module, file.(*pefile.File), assembly)
			assert.Equal(t, module != other, verdict == clr.Differs)
			assert.Equal(t, module != other, reason != "")
		}
	}
}

func BenchmarkAttach(b *testing.B) {
	for _, set := range []string{"x64-net8", "x64-net10"} {
		d := openDump(b, testkit.Corpus(b, set, "pinvoke", "kernel.core"), true)
		b.Run(set, func(b *testing.B) {
			for b.Loop() {
				clr.Attach(d.arch, d.memory, d.host)
			}
		})
	}
}
