//go:build e2e && linux

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/e2e/lab"
	"github.com/stackstitch/stackstitch/internal/source/images"
	"github.com/stackstitch/stackstitch/internal/source/symbols"
	"github.com/stackstitch/stackstitch/internal/testkit/dumps"
	"github.com/stackstitch/stackstitch/managed"
)

// attach opens a dump as package managed sees it, and returns its first thread too.
func attach(t *testing.T, core string) (*managed.Runtime, *backtrace.Process, *backtrace.Thread) {
	t.Helper()
	process := dumps.Open(t, core)
	finder := images.New(process, images.Options{})
	t.Cleanup(func() { finder.Close() })
	first := slices.IndexFunc(process.Threads, func(thread *backtrace.Thread) bool { return thread.ID == process.PID })
	require.GreaterOrEqual(t, first, 0)
	return managed.Attach(process, images.Overlay(process, finder), finder, symbols.New(finder)), process, process.Threads[first]
}

// eachSaying runs a scenario of Messages.cs, and checks its kernel core and any dump by createdump.
func eachSaying(t *testing.T, version lab.Version, scenario string, check func(t *testing.T, core, console string)) {
	t.Helper()
	crash := bothDumps.Crash(t, lab.Runtime(t, version).Host, lab.Program(t, "Messages"), scenario)
	t.Run("kernel", func(t *testing.T) { check(t, crash.Core(t), crash.Console) })
	// Before .NET 6 the runtime leaves a call of abort alone.
	if strings.Contains(crash.Console, "minidump") {
		t.Run("createdump", func(t *testing.T) { check(t, crash.Dump(t), crash.Console) })
	}
}

func TestFailFast(t *testing.T) {
	eachVersion(t, lab.Versions, func(t *testing.T, version lab.Version) {
		for scenario, want := range map[string]managed.FailFast{
			"failfast":           {Message: "out of 8 balances"},
			"failfast-null":      {},
			"failfast-exception": {Message: strings.Repeat("x", 300), Exception: &managed.Exception{Type: "System.FormatException", Message: "the cause"}},
			"assert":             {Message: "stock is negative\nin aisle 4", Assertion: true},
		} {
			t.Run(scenario, func(t *testing.T) {
				eachSaying(t, version, scenario, func(t *testing.T, core, _ string) {
					runtime, process, main := attach(t, core)
					call := runtime.FailFast(main)
					require.NotNil(t, call)
					if call.Exception != nil {
						assert.NotEmpty(t, call.Exception.Trace)
						call.Exception.Trace = nil
					}
					assert.Equal(t, want, *call)
					for _, thread := range process.Threads {
						assert.Equal(t, thread == main, runtime.FailFast(thread) != nil)
					}
				})
			})
		}
	})
}

// TestExceptionsAsDotnetPrintsThem has the program itself say what each type and message is.
func TestExceptionsAsDotnetPrintsThem(t *testing.T) {
	eachVersion(t, lab.Versions, func(t *testing.T, version lab.Version) {
		eachSaying(t, version, "kinds", func(t *testing.T, core, console string) {
			var want, got [][2]string
			require.NoError(t, json.NewDecoder(strings.NewReader(console)).Decode(&want))
			runtime, _, main := attach(t, core)
			assert.Nil(t, runtime.FailFast(main))
			all := runtime.Exception(main)
			require.NotNil(t, all)
			message := "One or more errors occurred."
			for _, inner := range append([]*managed.Exception{all.Inner}, all.Others...) {
				got, message = append(got, [2]string{inner.Type, inner.Message}), message+" ("+inner.Message+")"
			}
			assert.Equal(t, want, got)
			assert.Equal(t, message, all.Message)
			assert.Zero(t, all.Omitted)
		})
	})
}

func TestInnerExceptionsAreBounded(t *testing.T) {
	t.Parallel()
	eachSaying(t, lab.Net10, "many", func(t *testing.T, core, _ string) {
		runtime, _, main := attach(t, core)
		all := runtime.Exception(main)
		require.NotNil(t, all)
		assert.Equal(t, []int{62, 937}, []int{len(all.Others), all.Omitted})
		assert.True(t, strings.HasSuffix(all.Message, "(The operation has timed out.) …"), all.Message)
	})
	eachSaying(t, lab.Net10, "many-uncaught", func(t *testing.T, core, _ string) {
		assert.Contains(t, stitch(t, core).Findings[0].Message, "the first of 1,000 exceptions")
	})
}

func TestMarkedMethods(t *testing.T) {
	t.Parallel()
	for scenario, want := range map[string]map[string][2]bool{
		"many":   {"Program.Stop": {true, false}, "Program.Main": {}},
		"assert": {"Debug.Fail": {false, true}},
	} {
		eachSaying(t, lab.Net10, scenario, func(t *testing.T, core, _ string) {
			runtime, process, _ := attach(t, core)
			for function, marks := range want {
				pc := process.Arch.ReturnPC(*expectCalls(t, crashedThread(t, stitch(t, core)), call{function, ""})[0].PC)
				position := runtime.CodeAt(pc.Lookup()).Position(pc)
				assert.Equal(t, marks, [2]bool{position.Hidden, position.DoesNotReturn}, function)
			}
		})
	}
}

// TestThreadNames holds the runtime's records against the names that the kernel has, which are cut at 15 bytes.
func TestThreadNames(t *testing.T) {
	eachVersion(t, lab.Versions, func(t *testing.T, version lab.Version) {
		eachSaying(t, version, "threads", func(t *testing.T, core, console string) {
			native := map[int]string{}
			for _, match := range regexp.MustCompile(`thread (\d+) (.*)`).FindAllStringSubmatch(console, -1) {
				id, _ := strconv.Atoi(match[1])
				native[id] = match[2]
			}
			runtime, process, _ := attach(t, core)
			var names []string
			roles := map[backtrace.ThreadRole]int{}
			for _, thread := range process.Threads {
				name, role := runtime.ThreadName(thread)
				names, roles[role] = append(names, name), roles[role]+1
				if known, listed := native[thread.ID]; listed && version != lab.Net3 { // it names no thread to the kernel
					assert.Equal(t, known == ".NET Finalizer", role == backtrace.FinalizerThread, known)
					assert.Equal(t, known == ".NET Tiered Com", role == backtrace.TieredCompilationThread, known)
					assert.True(t, name == "" || strings.HasPrefix(name, known), "%q is %q to the kernel", name, known)
				}
			}
			assert.Contains(t, names, "Kassiererin Jördis, second shift")
			assert.Equal(t, 1, roles[backtrace.FinalizerThread])
		})
	})
}

const dependencies = `{"runtimeTarget": {"name": "net"},
  "targets": {"net": {"Crasher/1.0.0": {"runtime": {"Crasher.dll": {}}}}},
  "libraries": {"Crasher/1.0.0": {"type": "project", "serviceable": false, "sha512": ""}}}`

func TestWhoseAssembly(t *testing.T) {
	program := lab.Copy(t, lab.Crasher(t))
	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(program), "Crasher.deps.json"), []byte(dependencies), 0o644))
	check := func(t *testing.T, core string) {
		runtime, _, _ := attach(t, core)
		assert.Equal(t, "Crasher.dll", runtime.EntryAssembly())
		assert.Equal(t, managed.Project, runtime.LibraryOf("Crasher.dll"))
		frames := expectCalls(t, crashedThread(t, stitch(t, core)), call{".ToArray", ""}, call{"Main", ""})
		provenance := func(f report.Frame) managed.Provenance {
			return runtime.CodeAt(*f.PC - 1).Position(backtrace.X64.ReturnPC(*f.PC)).Provenance
		}
		assert.Equal(t, managed.Provenance{Company: "Microsoft Corporation"}, provenance(frames[0]))
		assert.Equal(t, managed.Provenance{HasPDB: true}, provenance(frames[1]))
	}
	t.Run("single file", func(t *testing.T) {
		check(t, lab.Capture{Core: true}.Crash(t, lab.Bundle{Compressed: true}.SingleFile(t, program), pinvoke.name).Core(t))
	})
	eachVersion(t, lab.Versions, func(t *testing.T, version lab.Version) {
		eachDump(t, bothDumps.Crash(t, lab.Runtime(t, version).Host, program, pinvoke.name), check)
	})
}
