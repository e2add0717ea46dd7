package explain

import (
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/anyof"
)

// nearFailure returns the first native frame of the failure that passes the test, or nil.
func nearFailure(fail *triage.Failure, test func(*callstack.Frame) bool) *callstack.Frame {
	if fail.Thrown {
		return nil
	}
	run := fail.NativeRun()
	if i := run.First(0, test); i != none {
		return &run[i]
	}
	return nil
}

// lttng finds the optional tracing library failing as it is loaded.
func lttng(fail *triage.Failure) []finding {
	f := nearFailure(fail, func(f *callstack.Frame) bool {
		return anyof.HasPrefix(f.Module, "liblttng-ust", "libcoreclrtraceptprovider")
	})
	if f == nil || !fail.Faulted && !fail.Aborted && fail.Frames.Named("_dl_init", "call_init") == none {
		return nil
	}
	return cause(fail, report.LTTng, report.Likely, "%s is on the stack. The runtime's optional LTTng tracing can clash with the installed liblttng-ust.", f.Module).
		next("As a test, set COMPlus_LTTng=0 or remove libcoreclrtraceptprovider.so from the runtime's folder.").alone()
}

// profiler finds a failure under a profiler or a monitoring agent.
func profiler(fail *triage.Failure) []finding {
	f := nearFailure(fail, func(f *callstack.Frame) bool {
		return strings.HasPrefix(f.Function, "EEToProfInterfaceImpl::") ||
			anyof.Contains(f.Module, "Profiler", "Datadog.", "OpenTelemetry.AutoInstrumentation", "InstrumentationEngine", "liboneagent", "libelastic_apm")
	})
	if f == nil || !fail.Faulted && !fail.Aborted {
		return nil
	}
	return cause(fail, report.Profiler, report.Likely, "A profiler or monitoring agent was running when the thread failed: %s is on the stack.", nameAndModule(f.Place)).
		next("Run with CORECLR_ENABLE_PROFILING=0. If the crash goes, take it to the agent's maintainers.").superseding(report.NativeLibraryFault).alone()
}

// goRuntime finds Go's signal handling in the same process as .NET's.
func goRuntime(fail *triage.Failure) []finding {
	printed := fail.Said.Has(backtrace.GoSignalStack)
	if !printed && (!fail.Faulted || fail.Frames.Named("inject_activation_handler") == none || !hasGoFrames(fail)) {
		return nil
	}
	return cause(fail, report.GoRuntime, report.Likely, "A library written in Go is loaded, and its runtime and .NET's disagree about signal stacks.").
		next("Run the Go code in a process of its own.").alone()
}

func hasGoFrames(fail *triage.Failure) bool {
	return slices.ContainsFunc(fail.Stacks, func(stack *callstack.Stack) bool {
		return slices.ContainsFunc(stack.Frames.Top(0), func(f callstack.Frame) bool {
			return anyof.HasPrefix(f.Function, "runtime.sig", "runtime.cgo", "runtime.futex", "runtime.asmcgocall", "_cgo_")
		})
	})
}

// emulation finds a process that ran under QEMU or Rosetta.
func emulation(fail *triage.Failure) []finding {
	if !fail.Said.Has(backtrace.Emulator) && (!fail.Can.Emulated || fail.Runtime == nil) {
		return nil
	}
	// QEMU prints its line whatever the program died of.
	return find(report.Emulation, report.Likely, "The program ran under an emulator, where .NET is not supported and can crash for no fault of its own.").
		next("Run it on its own architecture; in Docker, build on the host's platform and cross-compile. DOTNET_EnableWriteXorExecute=0 sometimes helps.").
		titled(circumstance, "Crash under emulation", "").unlessVerdict(isPossible).alone()
}
