package managed

import (
	"sync"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/clr"
	"github.com/stackstitch/stackstitch/internal/dotnet/debuginfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/gcinfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
	"github.com/stackstitch/stackstitch/internal/dotnet/r2r"
	"github.com/stackstitch/stackstitch/internal/dotnet/unwindinfo"
)

// readyToRunCode returns the precompiled code at an address. listed is the runtime's record of it, or nil.
func (r *Runtime) readyToRunCode(address backtrace.Address, listed *clr.ReadyToRun) *Code {
	a, rva, found := r.placeInAssembly(address, listed)
	if !found {
		return nil
	}
	image, err := a.code()
	if err != nil || image.Arch() != r.arch && r.arch != "" {
		return nil
	}
	if image.InThunks(rva) {
		return &Code{Kind: StubCode, Stub: "delay-load thunk", holder: a.module}
	}
	function, err := image.FunctionAt(rva)
	if err != nil {
		return nil
	}
	body, err := image.BodyOf(function)
	if err != nil || len(body.Parts) == 0 {
		body = r2r.Body{Parts: []r2r.Part{{Function: function}}} // its own record is enough to unwind it
	}
	base := address - backtrace.Address(rva)
	return r.methods.Get(base+backtrace.Address(body.Main().Begin), func() *Code { return r.newReadyToRunCode(a, image, base, body) })
}

// placeInAssembly returns the image that is loaded at an address, unless the runtime's records refute its file.
func (r *Runtime) placeInAssembly(address backtrace.Address, listed *clr.ReadyToRun) (*assembly, pefile.RVA, bool) {
	a := r.assemblyAt(address)
	var record *clr.Module
	if listed != nil {
		record, _ = r.core.Module(listed.Module)
	}
	switch {
	case a == nil && record != nil:
		return r.assemblyInMemory(r.imageName(record, listed), listed.Start, true), pefile.RVA(address - listed.Start), true
	case a == nil || a.file == nil:
		return nil, 0, false
	case record != nil && r.recordedAssembly(record).file == nil && r.Image(a.module).Status == backtrace.Mismatch:
		return nil, 0, false
	}
	offset, _ := r.modules.At(address).FileOffset(address)
	rva, found := a.file.RVAOf(offset - a.start)
	return a, rva, found
}

// imageName returns the file name of an image that no file shows. The runtime lists a composite image under one of
// its assemblies, which knows the image's name.
func (r *Runtime) imageName(record *clr.Module, listed *clr.ReadyToRun) string {
	if record.Image.Start == listed.Start || record.Image.Start == 0 {
		return record.Name + ".dll"
	}
	component, err := r.recordedAssembly(record).code()
	if err != nil {
		return ""
	}
	name, _ := component.Owner()
	return name
}

// AssemblyOffset returns the RVA of an address in a mapped assembly, which needs no file where the runtime lists it.
func (r *Runtime) AssemblyOffset(address backtrace.Address) (backtrace.Offset, bool) {
	if r.core != nil {
		if listed, _ := r.core.CodeAt(address); listed.ReadyToRun != nil {
			return backtrace.Offset(address - listed.ReadyToRun.Start), true
		}
	}
	_, rva, found := r.placeInAssembly(address, nil)
	return backtrace.Offset(rva), found
}

func (r *Runtime) newReadyToRunCode(a *assembly, image *r2r.Image, base backtrace.Address, body r2r.Body) *Code {
	main := body.Main()
	c := &Code{Kind: ReadyToRunCode, runtime: r, entry: base + backtrace.Address(main.Begin), image: image.File, base: base, holder: a.module}
	for _, p := range body.Parts {
		c.parts = append(c.parts, part{backtrace.Range{Start: base + backtrace.Address(p.Begin), End: base + backtrace.Address(p.End)}, p.Offset, p.Record()})
	}
	c.method = sync.OnceValue(func() method {
		found, _ := image.MethodOf(main) // it gives what it could find
		m := method{name: found.Name, token: found.Token, definedIn: found.Metadata, assembly: a}
		var own string
		if tables, err := a.metadata(); err == nil {
			own, _, _ = tables.Name()
		}
		if found.Assembly != "" && found.Assembly != own {
			m.assembly = neighbourhood{r, a}.assembly(found.Assembly)
		}
		return m
	})
	c.gcInfo = sync.OnceValues(func() (*gcinfo.Info, error) {
		record, err := unwindinfo.Decode(image.Arch(), image.File, main.Record())
		if err != nil {
			return nil, err
		}
		return gcinfo.Decode(image.Arch(), gcinfo.VersionOfR2R(int(image.Major), int(image.Minor)), image.File, int64(record.RecordEnd))
	})
	c.clauses = func() []il.Clause { return body.Clauses }
	c.bounds = sync.OnceValue(func() debuginfo.Map {
		at, err := image.DebugInfo(body)
		if err != nil || at == 0 {
			return nil
		}
		bounds, _ := debuginfo.FromReadyToRun(image.File, int64(at), image.Major)
		return bounds
	})
	c.homes = func() (homes []debuginfo.Home) {
		if at, err := image.DebugInfo(body); err == nil && at != 0 {
			homes, _ = debuginfo.HomesFromReadyToRun(image.File, int64(at), image.Major, r.arch)
		}
		return homes
	}
	return c
}
