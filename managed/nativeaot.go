package managed

import (
	"errors"
	"sync"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/formats"
	"github.com/stackstitch/stackstitch/internal/dotnet/gcinfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
	"github.com/stackstitch/stackstitch/internal/dotnet/nativeaot"
)

// aotImage is a NativeAOT program or library, as the process has loaded it.
type aotImage struct {
	*nativeaot.Image
	loaded *nativeaot.Process
}

// aotImage returns nil unless the module has NativeAOT code of a known version.
func (r *Runtime) aotImage(module *backtrace.Module) *aotImage {
	image, _ := r.openAOT(module)
	return image
}

func (r *Runtime) isNativeAOT(module *backtrace.Module) bool {
	_, err := r.openAOT(module)
	return err == nil || errors.As(err, new(formats.UnknownError))
}

func (r *Runtime) openAOT(module *backtrace.Module) (*aotImage, error) {
	return r.compiled.Get(module, func() (*aotImage, error) {
		file := r.elf(module)
		if file == nil || module == r.host {
			return nil, nativeaot.ErrNotNativeAOT
		}
		image, err := nativeaot.Open(file, module.Base)
		if err != nil {
			r.noteFormat(module.Name(), err)
			return nil, err
		}
		return &aotImage{image, image.In(r.memory, module.Base)}, nil
	})
}

// CompiledCode returns the NativeAOT method that an ELF unwind entry describes, or nil if that is native code.
// The entry covers start to end, and has its language-specific data at lsda.
func (r *Runtime) CompiledCode(module *backtrace.Module, start, end, lsda backtrace.Offset) *Code {
	image := r.aotImage(module)
	if image == nil {
		return nil
	}
	found, err := image.Method(start, lsda)
	if err != nil {
		return nil
	}
	at := func(offset backtrace.Offset) backtrace.Address { return module.Base + backtrace.Address(offset) }
	return r.methods.Get(at(start), func() *Code {
		own := span{uint32(start - found.Start), uint32(end - found.Start)}
		c := &Code{Kind: NativeAOTCode, runtime: r, entry: at(found.Start), base: module.Base, holder: module}
		c.parts = []part{{Range: backtrace.Range{Start: at(start), End: at(end)}, offset: own.start}}
		c.method = sync.OnceValue(func() method {
			return method{name: r.compiledName(module, image, found.Start), hidden: image.IsHidden(found.Start)}
		})
		c.gcInfo = sync.OnceValues(func() (*gcinfo.Info, error) {
			return gcinfo.Decode(r.arch, gcinfo.VersionOfRuntime(image.Major()), image.Bytes(), int64(found.GCInfo))
		})
		c.clauses = sync.OnceValue(func() []il.Clause {
			listed, _ := image.Clauses(found) // damaged clauses cost only the marks
			return compiledClauses(listed, own)
		})
		return c
	})
}

// compiledClauses converts clauses, which give no ends of handlers. Only that of the funclet at own is needed.
func compiledClauses(listed []nativeaot.Clause, own span) []il.Clause {
	var clauses []il.Clause
	for _, l := range listed {
		c := il.Clause{Kind: l.Kind, TryStart: l.TryStart, TryEnd: l.TryEnd}
		if own.start != 0 && l.Handler == own.start {
			c.FilterStart, c.HandlerStart, c.HandlerEnd = own.start, own.start, own.end
		} else if own.start != 0 && l.Kind == il.Filter && l.Filter == own.start {
			c.FilterStart, c.HandlerStart, c.HandlerEnd = own.start, own.end, own.end
		}
		clauses = append(clauses, c)
	}
	return clauses
}

func (r *Runtime) compiledName(module *backtrace.Module, image *aotImage, start backtrace.Offset) names.Method {
	if name, err := image.loaded.MethodName(start); err == nil {
		return name
	}
	symbols := r.symbols.At(module, start)
	if len(symbols) == 0 {
		return names.Method{}
	}
	symbol := symbols[len(symbols)-1].Function
	if name, understood := image.SymbolName(symbol); understood {
		return name
	}
	return names.Method{Name: symbol}
}

// addNativeSource takes the line from DWARF, which is where the NativeAOT compiler puts it.
func (c *Code) addNativeSource(position *Position, pc backtrace.PC) {
	if symbols := c.runtime.symbols.At(c.holder, backtrace.Offset(pc.Lookup()-c.base)); len(symbols) > 0 {
		position.File, position.Line = symbols[len(symbols)-1].File, symbols[len(symbols)-1].Line
	}
}

// HelperCaller returns the caller of a native frame whose callee is managed, if that frame is one of NativeAOT's
// assembly helpers that throw or that run a handler. Their unwind tables lead astray. Otherwise it returns nil.
func (r *Runtime) HelperCaller(module *backtrace.Module, pc backtrace.PC, registers *backtrace.Registers) *Transition {
	image := r.aotImage(module)
	if image == nil {
		return nil
	}
	caller, isHelper := image.loaded.StepHelper(pc, registers)
	if !isHelper {
		return nil
	}
	return &Transition{Caller: caller.Registers, Interrupted: caller.Faulted}
}

// readCrashInfo returns the account that NativeAOT writes before it aborts, which is empty if there is none.
func (r *Runtime) readCrashInfo() nativeaot.CrashInfo {
	var info *nativeaot.CrashInfo
	var err error
	switch program := r.program(); {
	case program == nil || r.host != nil:
	case r.aotImage(program) != nil:
		info, err = r.aotImage(program).loaded.CrashInfo() // a part of it may come with the error
	case !r.images.Image(program).IsWhole() || r.isNativeAOT(program):
		info, err = nativeaot.FindCrashInfo(r.memory, r.arch, program)
	}
	if info == nil {
		r.noteFormat("", err)
		return nativeaot.CrashInfo{}
	}
	return *info
}
