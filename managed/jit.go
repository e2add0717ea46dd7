package managed

import (
	"sync"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/clr"
	"github.com/stackstitch/stackstitch/internal/dotnet/debuginfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/gcinfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

func (r *Runtime) jitCode(jit *clr.JIT) *Code {
	return r.methods.Get(jit.Start, func() *Code {
		c := &Code{Kind: JITCode, runtime: r, jit: jit, entry: jit.Start, base: jit.Base, image: memory.ReaderAt(r.memory, jit.Base)}
		for i, function := range jit.Functions {
			start := r.arch.ReturnPC(jit.Base + backtrace.Address(function.Begin)).Address()
			c.parts = append(c.parts, part{backtrace.Range{Start: start, End: jit.End}, uint32(start - jit.Start), function})
			if i > 0 {
				c.parts[i-1].End = start
			}
		}
		c.method = sync.OnceValue(func() method { return r.describeMethod(jit.MethodDesc) })
		c.gcInfo = sync.OnceValues(func() (*gcinfo.Info, error) {
			info, err := gcinfo.Decode(r.arch, r.core.GCInfoVersion(), memory.ReaderAt(r.memory, jit.GCInfo), 0)
			r.noteFormat("", err)
			return info, err
		})
		c.clauses = sync.OnceValue(func() []il.Clause {
			clauses, _ := r.core.Clauses(jit) // a minidump may lack them
			return clauses
		})
		c.bounds = sync.OnceValue(func() debuginfo.Map {
			bounds, _, _ := r.core.Bounds(jit)
			// A minidump may lack the records which tell that a profiler rewrote the IL.
			if m := c.method(); len(bounds) > 0 && m.definedIn != nil && m.assembly.file != nil {
				if read, _ := il.Read(m.assembly.file, m.definedIn, m.token); len(read.Body) > 0 && !clr.Fits(bounds, read.Body) {
					return nil
				}
			}
			return bounds
		})
		return c
	})
}

// describeMethod returns what can be read of a MethodDesc.
func (r *Runtime) describeMethod(methodDesc backtrace.Address) method {
	read, err := r.core.Method(methodDesc)
	if err != nil {
		return method{}
	}
	m := method{name: read.Name, token: read.Token}
	if read.Module != nil {
		m.assembly = r.recordedAssembly(read.Module)
		m.definedIn, _ = m.assembly.metadata()
	}
	return m
}
