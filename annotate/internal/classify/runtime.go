package classify

import (
	"cmp"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/anyof"
	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

var versionInPath = lazyregexp.Guarded("Microsoft.NETCore.App", `Microsoft\.NETCore\.App[/\\](\d+\.\d+\.\d+(?:-[\w.]*\w)?)`)

// Runtime says which runtime a process had, or returns nil. It asks the runtime's own bytes, and then all the texts.
// The process may be nil.
func Runtime(of *callstack.Target, targets []*callstack.Target, events []backtrace.Event) *report.Runtime {
	var runtime report.Runtime
	if of != nil {
		identity := of.Runtime.Identity()
		runtime = report.Runtime{Name: string(identity.Name), Version: identity.Version, Commit: identity.Commit}
	}
	consider := func(name backtrace.RuntimeName, path string) {
		if name == backtrace.Mono && runtime.Version == "" || runtime.Name == "" {
			runtime.Name = string(name) // Mono's file may be called libcoreclr
		}
		if m := versionInPath(path); m != nil {
			runtime.Version = cmp.Or(runtime.Version, m[1])
		}
	}
	for _, target := range targets {
		for _, thread := range target.Process.Threads {
			if pasted := thread.Pasted; pasted != nil {
				consider(pasted.Runtime, "")
				for i := range pasted.Frames[:min(len(pasted.Frames), callstack.TopFrames)] {
					consider(runtimeOfRow(&pasted.Frames[i], pasted.Dialect.Capabilities()), pasted.Frames[i].Module)
				}
			}
		}
		for _, module := range target.Process.Modules {
			consider(runtimeOfModule(module.Name()), module.Path)
		}
	}
	for _, e := range events {
		switch e.Kind {
		case backtrace.RuntimeVersion:
			runtime.Version = cmp.Or(runtime.Version, e.Subject)
			fallthrough
		case backtrace.InternalError, backtrace.StartFailed, backtrace.FatalError, backtrace.RuntimeAssertion:
			consider(backtrace.CoreCLR, "")
		case backtrace.DumpFailed:
			if e.Subject != "" { // only NativeAOT can lack its createdump
				consider(backtrace.NativeAOT, "")
			}
		}
	}
	if runtime.Version != "" {
		consider(backtrace.CoreCLR, "")
	}
	if runtime.Name == "" {
		return nil
	}
	return &runtime
}

func runtimeOfModule(name string) backtrace.RuntimeName {
	switch class := Module(name); {
	case class.Part == callstack.Engine || class.Part == callstack.JIT:
		return backtrace.CoreCLR
	case class.Owner == callstack.Runtime && strings.Contains(name, "mono"):
		return backtrace.Mono
	default:
		return ""
	}
}

func runtimeOfRow(row *backtrace.Frame, can backtrace.Capabilities) backtrace.RuntimeName {
	switch {
	case anyof.HasPrefix(row.Function, "mono_jit_", "mono_runtime_", "mono_handle_"):
		return backtrace.Mono
	case can.Runtime != "":
		return can.Runtime
	case anyof.HasPrefix(row.Function, "S_P_CoreLib_", "System.RuntimeExceptionHelpers.", "__managed__Main") || strings.Contains(row.File, "/nativeaot/") ||
		can.ManagedOnly && row.PC == nil && (row.FunctionOffset != nil || row.ModuleOffset != nil):
		return backtrace.NativeAOT
	case Source(row.File).Owner == callstack.Runtime:
		return backtrace.CoreCLR
	default:
		return runtimeOfModule(backtrace.FileName(row.Module))
	}
}
