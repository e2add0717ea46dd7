// Package managed knows .NET's side of a stack: which method's code lies at an address, how to unwind it, what it
// is called and which references it holds. It covers ReadyToRun, JIT-compiled and NativeAOT code, and needs
// neither the runtime nor its DAC.
package managed

import (
	"cmp"
	"strings"
	"sync"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/dotnet/bundle"
	"github.com/stackstitch/stackstitch/internal/dotnet/clr"
	"github.com/stackstitch/stackstitch/internal/dotnet/nativeaot"
	"github.com/stackstitch/stackstitch/internal/memo"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// Runtime is the managed code of one process. It reads lazily, and is safe for concurrent use.
type Runtime struct {
	process *backtrace.Process
	arch    backtrace.Arch
	memory  backtrace.Memory
	images  backtrace.Images
	symbols backtrace.Symbols
	modules memory.Modules

	// core is nil when the process has no CoreCLR. host is the module that holds it.
	core      *clr.Runtime
	host      *backtrace.Module
	identity  func() RuntimeIdentity
	bundle    func() *bundle.Bundle
	libraries func() map[string]string // kinds, by file name
	crashInfo func() nativeaot.CrashInfo

	assemblies memo.Map[assemblyKey, *assembly]
	records    memo.Map[backtrace.Address, *assembly] // by the address of the runtime's Module
	methods    memo.Map[backtrace.Address, *Code]     // by the address of the entry point
	compiled   memo.Results[*backtrace.Module, *aotImage]
	threads    memo.Results[*backtrace.Thread, *clr.Thread]
	objects    memo.Map[backtrace.Address, object]
	unknown    sync.Map // a set of UnknownFormat
	verdicts   sync.Map // *backtrace.Module to verdict
}

// RuntimeIdentity says which runtime a process has. The zero value means that none was found.
type RuntimeIdentity struct {
	Name            backtrace.RuntimeName
	Version, Commit string
	// Module holds the runtime's own code.
	Module *backtrace.Module
	// Problem says why the runtime's records cannot be read.
	Problem error
}

// Attach looks for a runtime in a process. m is its memory, with the read-only parts of the images behind it.
// A process that has no runtime, or whose records are missing, gives a Runtime that knows less.
func Attach(process *backtrace.Process, m backtrace.Memory, images backtrace.Images, symbols backtrace.Symbols) *Runtime {
	r := &Runtime{process: process, arch: process.Arch, memory: m, images: images, symbols: symbols, modules: memory.IndexModules(process.Modules)}
	r.bundle, r.libraries = sync.OnceValue(r.openBundle), sync.OnceValue(r.readLibraries)
	r.identity, r.crashInfo = sync.OnceValue(r.identify), sync.OnceValue(r.readCrashInfo)
	for _, module := range process.Modules {
		if strings.HasPrefix(module.Name(), "libcoreclr.") {
			r.attachCoreCLR(module)
			return r
		}
	}
	// A single-file program has the runtime linked in.
	if program := r.program(); program != nil && r.mayHoldCoreCLR(program) {
		if r.attachCoreCLR(program); r.core != nil && r.core.Version().Major == 0 {
			r.core, r.host = nil, nil
		}
	}
	return r
}

func (r *Runtime) program() *backtrace.Module { return r.modules.At(r.process.Entry) }

func (r *Runtime) mayHoldCoreCLR(program *backtrace.Module) bool {
	if !r.images.Image(program).IsWhole() {
		return true
	}
	_, exported := r.symbols.Named(program, "DotNetRuntimeInfo")
	return exported && !r.isNativeAOT(program)
}

func (r *Runtime) attachCoreCLR(module *backtrace.Module) {
	if r.host = module; module.Base == 0 || r.process.Memory == nil {
		return
	}
	host := clr.Host{
		Module: module, Regions: r.process.Regions,
		Complete: r.process.Capabilities().AllWritten,
		Symbol: func(name string) (backtrace.Address, bool) {
			offset, found := r.symbols.Named(module, name)
			return module.Base + backtrace.Address(offset), found
		},
		Metadata: r.metadataOf,
	}
	if r.images.Image(module).IsWhole() {
		host.Image = r.elf(module)
	}
	for _, thread := range r.process.Threads {
		host.Threads = append(host.Threads, thread.ID)
	}
	r.core = clr.Attach(r.arch, r.memory, host)
}

// elf returns a module's image, or nil if it has none that is ELF.
func (r *Runtime) elf(module *backtrace.Module) *elffile.File {
	image := r.images.Image(module)
	if image.File == nil {
		return nil
	}
	file, _ := elffile.Open(image.File)
	return file
}

// Identity returns which runtime the process has.
func (r *Runtime) Identity() RuntimeIdentity { return r.identity() }

func (r *Runtime) identify() RuntimeIdentity {
	switch program := r.program(); {
	case r.core != nil:
		version := r.core.Version()
		return RuntimeIdentity{Name: backtrace.CoreCLR, Version: version.Text, Commit: version.Commit, Module: r.host, Problem: r.core.Err()}
	case r.host != nil:
		return RuntimeIdentity{Name: backtrace.CoreCLR, Module: r.host}
	case program == nil:
		return RuntimeIdentity{}
	case r.aotImage(program) != nil:
		return RuntimeIdentity{Name: backtrace.NativeAOT, Version: cmp.Or(r.crashInfo().RuntimeVersion, r.aotImage(program).Version()), Module: program}
	case r.isNativeAOT(program):
		_, problem := r.openAOT(program)
		return RuntimeIdentity{Name: backtrace.NativeAOT, Version: r.crashInfo().RuntimeVersion, Module: program, Problem: problem}
	case r.crashInfo().RuntimeVersion != "":
		return RuntimeIdentity{Name: backtrace.NativeAOT, Version: r.crashInfo().RuntimeVersion, Module: program}
	default:
		return RuntimeIdentity{}
	}
}

// MayBeJITCode reports whether an address for which CodeAt has no answer may be in a method all the same,
// because the records that would tell are missing.
func (r *Runtime) MayBeJITCode(a backtrace.Address) bool {
	if r.core == nil {
		return r.host != nil || !r.process.Capabilities().WholeProcess
	}
	_, err := r.core.CodeAt(a)
	return err != nil
}

// CodeAt returns the ReadyToRun code, JIT-compiled code or stub of the runtime that holds the byte at a, or nil.
func (r *Runtime) CodeAt(a backtrace.Address) *Code {
	module := r.modules.At(a)
	if module != nil && !r.mayHoldAssembly(module, a) {
		return nil
	}
	var listed clr.Code
	if r.core != nil {
		listed, _ = r.core.CodeAt(a) // ReadyToRun code needs no records, and MayBeJITCode tells of their absence
	}
	switch {
	case listed.JIT != nil:
		return r.jitCode(listed.JIT)
	case listed.Stub != "":
		return &Code{Kind: StubCode, Stub: listed.Stub}
	default:
		return r.readyToRunCode(a, listed.ReadyToRun)
	}
}
