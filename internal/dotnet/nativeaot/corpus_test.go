package nativeaot

import (
	"debug/elf"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/dwarfcfi"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/dotnet/gcinfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/process/memory"
	"github.com/stackstitch/stackstitch/internal/testkit"
	"github.com/stackstitch/stackstitch/internal/testkit/dumps"
)

func openCorpus(t testing.TB, elements ...string) *os.File {
	t.Helper()
	file, err := os.Open(testkit.Corpus(t, "nativeaot", filepath.Join(elements...)))
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

// crash is a core of the corpus with its program.
type crash struct {
	*Process
	process *backtrace.Process
	module  *backtrace.Module
	table   *dwarfcfi.Table
}

func openCrash(t testing.TB, name string) crash {
	t.Helper()
	c := crash{process: dumps.Open(t, testkit.Corpus(t, "nativeaot", name, "kernel.core"))}
	c.module = memory.IndexModules(c.process.Modules).At(c.process.Entry)
	program := openCorpus(t, "sysroot", c.module.Path)
	elfFile, err := elffile.Open(program)
	require.NoError(t, err)
	image, err := Open(elfFile, c.module.Base)
	require.NoError(t, err)
	c.Process = image.In(c.process.Memory, c.module.Base)
	c.table, err = dwarfcfi.Open(program, nil)
	require.NoError(t, err)
	return c
}

// walk returns the names of the crashed thread's managed frames, as the package comment says to find them.
func (c crash) walk(t *testing.T) (functions []string, throwers []Caller) {
	t.Helper()
	arch, modules := c.process.Arch, memory.IndexModules(c.process.Modules)
	registers := c.process.Threads[0].Registers
	pc, _ := arch.InterruptedPC(&registers)
	for calleeManaged := false; ; {
		module := modules.At(pc.Lookup())
		require.NotNil(t, module, "%v after %v", pc.Address(), functions)
		table, err := dwarfcfi.Open(openCorpus(t, "sysroot", module.Path), nil)
		require.NoError(t, err)
		entry, err := table.Find(backtrace.Offset(pc.Lookup() - module.Base))
		require.NoError(t, err)
		managed := false
		if method, err := c.image.Method(entry.Start, entry.LSDA); module == c.module && err == nil {
			name, _ := c.MethodName(method.Start)
			managed, functions = true, append(functions, name.Name)
		}
		caller, passed := Caller{}, false
		if calleeManaged && !managed && module == c.module {
			caller, passed = c.StepHelper(pc, &registers)
		}
		if !passed {
			caller.Registers, err = entry.Step(module.Base, pc, registers, c.memory)
			if errors.Is(err, dwarfcfi.ErrOutermost) {
				return functions, throwers
			}
			require.NoError(t, err)
		} else if caller.Threw {
			throwers = append(throwers, caller)
		}
		registers, calleeManaged = caller.Registers, managed
		word, _ := registers.Get(arch.PC())
		if pc = arch.ReturnPC(word &^ c.process.PointerAuthMask); caller.Faulted {
			pc, _ = arch.InterruptedPC(&registers)
		}
	}
}

func TestCorpusWalks(t *testing.T) {
	truths, err := filepath.Glob(testkit.Corpus(t, "nativeaot", "*", "kernel.truth.json"))
	require.NoError(t, err)
	require.NotEmpty(t, truths)
	for _, path := range truths {
		name := filepath.Base(filepath.Dir(path))
		t.Run(name, func(t *testing.T) {
			var truth struct{ Functions []string }
			require.NoError(t, json.NewDecoder(openCorpus(t, name, "kernel.truth.json")).Decode(&truth))
			functions, _ := openCrash(t, name).walk(t)
			var managed []string
			for _, function := range truth.Functions {
				if function[0] < 'a' {
					managed = append(managed, function)
				}
			}
			assert.Regexp(t, strings.Join(managed, ".*"), strings.Join(functions, " "))
		})
	}
}

func TestCorpusThrowers(t *testing.T) {
	for _, name := range []string{"unhandled-net10", "unhandled-net10-arm64"} {
		c := openCrash(t, name)
		_, throwers := c.walk(t)
		require.Len(t, throwers, 2)
		info, err := c.CrashInfo()
		require.NoError(t, err)
		assert.Equal(t, UnhandledException, info.Reason)
		assert.EqualValues(t, c.process.Threads[0].ID, info.Thread)
		for n, want := range []*Exception{info.Exception, &info.Exception.Inner[0]} {
			pc, _ := throwers[n].Registers.Get(c.process.Arch.PC())
			assert.Equal(t, want.Stack[0].PC, pc)
			assert.Equal(t, n == 1, throwers[n].Faulted)
			thrown, err := c.ObjectType(throwers[n].Exception)
			require.NoError(t, err)
			assert.Equal(t, want.Type, thrown.FullName())
			_, err = c.ObjectType(throwers[n].Exception + 8)
			require.ErrorIs(t, err, ErrNotAnObject)
		}
	}
}

func TestCorpusStringLiteral(t *testing.T) {
	for name, literal := range map[string]backtrace.Address{"pinvoke-net8": 0x55ba49520e00, "pinvoke-net9": 0x558b9ccc00e8, "pinvoke-net10": 0x561c0329cd80} {
		found, err := openCrash(t, name).ObjectType(literal)
		require.NoError(t, err, name)
		assert.Equal(t, "System.String", found.FullName())
	}
}

var releaseCases = map[string]string{
	"wildstore-net8": "8.0.31", "wildstore-net9": "9.0.20", "wildstore-net10": "10.0.12", "wildstore-net10-arm64": "10.0.12",
}

func TestCorpusCrashInfo(t *testing.T) {
	for name, version := range releaseCases {
		c := openCrash(t, name)
		assert.Equal(t, version, c.image.Version())
		info, err := c.CrashInfo()
		require.NoError(t, err)
		assert.Equal(t, version, info.RuntimeVersion)
		assert.Contains(t, info.Message, "Access Violation")
		found, err := FindCrashInfo(c.memory, c.process.Arch, c.module)
		require.NoError(t, err)
		assert.Equal(t, info, found)
		_, throwers := c.walk(t)
		require.Len(t, throwers, 1)
		assert.True(t, throwers[0].Faulted)
	}
	_, err := openCrash(t, "pinvoke-net9").CrashInfo()
	require.ErrorIs(t, err, ErrNoCrashInfo)
}

func TestCorpusEveryMethod(t *testing.T) {
	for name := range releaseCases {
		c := openCrash(t, name)
		parts, ends := map[backtrace.Offset]Part{}, map[Method]backtrace.Offset{}
		for entry, err := range c.table.Entries() {
			require.NoError(t, err)
			method, err := c.image.Method(entry.Start, entry.LSDA)
			if errors.Is(err, ErrNotManaged) {
				continue
			}
			require.NoError(t, err)
			parts[entry.Start], method.Part = method.Part, Root
			ends[method] = entry.End
		}
		named, clauseCount := 0, 0
		for method, end := range ends {
			info, err := gcinfo.Decode(c.process.Arch, gcinfo.VersionOfRuntime(c.image.Major()), c.image.Bytes(), int64(method.GCInfo))
			require.NoError(t, err)
			require.EqualValues(t, end-method.Start, info.CodeLength, "%s %v", name, method.Start)
			clauses, err := c.image.Clauses(method)
			require.NoError(t, err)
			for _, clause := range clauses {
				clauseCount++
				require.LessOrEqual(t, clause.TryEnd, info.CodeLength)
				require.Equal(t, Handler, parts[method.Start+backtrace.Offset(clause.Handler)])
				if clause.Kind == il.Filter {
					require.Equal(t, Filter, parts[method.Start+backtrace.Offset(clause.Filter)])
				}
				if clause.Kind == il.Catch {
					caught, err := c.image.TypeName(clause.Type)
					require.NoError(t, err)
					require.Regexp(t, "Exception$|^Object$", caught.Name)
				}
			}
			if _, err := c.MethodName(method.Start); !errors.Is(err, ErrNoName) {
				require.NoError(t, err)
				named++
			}
		}
		t.Logf("%s: %d methods, %d named, %d clauses", name, len(ends), named, clauseCount)
		assert.Greater(t, named, len(ends)*8/10)
	}
}

func TestCorpusAgreesWithSymbols(t *testing.T) {
	c := openCrash(t, "wildstore-net10")
	debug, err := elf.NewFile(openCorpus(t, "symbols", "aot10", "Crasher.dbg"))
	require.NoError(t, err)
	symbols, err := debug.Symbols()
	require.NoError(t, err)
	nonWord := regexp.MustCompile(`\W`)
	abbreviate := strings.NewReplacer("System_Boolean", "Bool", "System_SByte", "Int8", "System_Byte", "UInt8")
	mangle := func(name string) string {
		return strings.ReplaceAll(abbreviate.Replace(nonWord.ReplaceAllString(name, "_")), "System_", "")
	}
	// A method may have several symbols, such as the name by which the runtime calls it.
	agrees, types := map[backtrace.Offset]bool{}, 0
	for _, symbol := range symbols {
		start, mangled := backtrace.Offset(symbol.Value), mangle(withoutArguments(symbol.Name))
		if strings.HasPrefix(symbol.Name, "_ZTV") {
			if found, err := c.typeName(&metadataReader{image: c.image}, c.base+backtrace.Address(start)); err == nil && found.Element == nil {
				types++
				assert.Contains(t, mangled, mangle(found.FullName()))
				for _, argument := range found.Arguments {
					if argument.Element == nil {
						assert.Contains(t, mangle(symbol.Name), mangle(argument.FullName()))
					}
				}
			}
		} else if name, err := c.MethodName(start); err == nil && elf.ST_TYPE(symbol.Info) == elf.STT_FUNC {
			_, rest, found := strings.Cut(mangled, mangle(name.Owner.FullName()+"__"+name.Name))
			_, err := strconv.Atoi(strings.TrimPrefix(rest, "_")) // an overload's symbol ends in a number
			agrees[start] = agrees[start] || found && (rest == "" || err == nil)
		}
	}
	for start, agreed := range agrees {
		assert.True(t, agreed, "the method at %v", start)
	}
	t.Logf("%d methods and %d types", len(agrees), types)
	assert.Greater(t, len(agrees), 3000)
	assert.Greater(t, types, 1000)

	name, _ := c.image.SymbolName("Crasher_Shop_Scenarios__Poke")
	assert.Equal(t, "Shop.Scenarios.Poke", name.Function())
}

func TestCorpusSignatures(t *testing.T) {
	for _, name := range []string{"pinvoke-net8", "pinvoke-net9", "pinvoke-net10", "pinvoke-net10-arm64"} {
		c := openCrash(t, name)
		var all []string
		for entry, err := range c.table.Entries() {
			require.NoError(t, err)
			if method, err := c.MethodName(entry.Start); err == nil && strings.HasPrefix(method.Function(), "Shop.") {
				all = append(all, method.Display())
			}
		}
		assert.Subset(t, all, []string{
			"Shop.Scenarios.Poke(int*, byte*)", "Shop.Program.Main(string[])", "Shop.Ledger<T>.Settle<TResult>(Func<T, TResult>)",
		})
	}
}

func BenchmarkFirstName(b *testing.B) {
	c := openCrash(b, "wildstore-net10")
	for b.Loop() {
		image, err := Open(c.image.file, c.base)
		require.NoError(b, err)
		_, err = image.MethodName(0) // it searches both maps
		require.ErrorIs(b, err, ErrNoName)
	}
}
