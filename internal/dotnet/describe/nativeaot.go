package describe

import (
	"fmt"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/dotnet/gcinfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/nativeaot"
)

func describeNativeAOT(file *elffile.File) (*ImageDescription, error) {
	image, err := nativeaot.Open(file, 0)
	if err != nil {
		return nil, err
	}
	return &ImageDescription{Kind: NativeAOTImage, Arch: file.Arch, ID: file.BuildID(), Version: image.Version(), native: image}, nil
}

// NativeAOTMethod returns the method that an entry of a NativeAOT image's unwind tables belongs to, given
// the entry's start and its language-specific data. It has no name if the image's metadata leaves it out.
func (d *ImageDescription) NativeAOTMethod(start, lsda backtrace.Offset) (*MethodDescription, error) {
	if d.native == nil {
		return nil, nativeaot.ErrNotNativeAOT
	}
	method, err := d.native.Method(start, lsda)
	if err != nil {
		return nil, err
	}
	m := &MethodDescription{RVA: method.Start, decode: func(m *MethodDescription) { d.decodeNativeAOT(method, m) }}
	if name, err := d.native.MethodName(method.Start); err == nil {
		m.Name, m.Function = name.Display(), name.Function()
	}
	return m, nil
}

func (d *ImageDescription) decodeNativeAOT(method nativeaot.Method, m *MethodDescription) {
	info, err := gcinfo.Decode(d.Arch, gcinfo.VersionOfRuntime(d.native.Major()), d.native.Bytes(), int64(method.GCInfo))
	if err == nil {
		m.GC, err = describeGC(info)
	}
	noteProblem(&m.Problems, err)

	clauses, err := d.native.Clauses(method)
	noteProblem(&m.Problems, err)
	for _, c := range clauses {
		clause := ClauseDescription{
			Kind: string(c.Kind), Try: codeRange(c.TryStart, c.TryEnd), Handler: codeRange(c.Handler, 0), Filter: backtrace.Offset(c.Filter),
		}
		if c.Kind == il.Catch {
			clause.Catches = fmt.Sprintf("the type at %v", c.Type)
			if class, err := d.native.TypeName(c.Type); err == nil {
				clause.Catches = class.Display()
			}
		}
		m.Clauses = append(m.Clauses, clause)
	}
}
