package describe

import (
	"fmt"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/debuginfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/gcinfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/r2r"
	"github.com/stackstitch/stackstitch/internal/dotnet/unwindinfo"
)

// MethodDescription is a compiled method. Its code offsets count from its entry point, as though any cold
// code followed the hot. The fields from GC on, and each function's Unwind, are empty until Decode is called.
type MethodDescription struct {
	// Name is spelled as in C#, with generic arguments and parameters; Function as in metadata, without them.
	Name     string `json:"name,omitempty"`
	Function string `json:"function,omitempty"`
	Assembly string `json:"assembly,omitempty"`
	Token    string `json:"token,omitempty"`
	// RVA is that of the entry point, without a Thumb bit.
	RVA backtrace.Offset `json:"rva"`
	// Functions is empty for NativeAOT, whose code is unwound by the ELF image's own tables.
	Functions []*FunctionDescription `json:"runtime_functions,omitempty"`

	GC      *GCDescription      `json:"gc_info,omitempty"`
	Clauses []ClauseDescription `json:"eh_clauses,omitempty"`
	ILMap   []ILMapping         `json:"il_map,omitempty"`
	// Problems names the parts that could not be read.
	Problems []string `json:"problems,omitempty"`

	decode func(*MethodDescription)
}

// FunctionKind says which part of a method a runtime function is.
type FunctionKind string

// The kinds of runtime function. A fragment has no prolog: it continues another function.
const (
	MainFunction     FunctionKind = "main"
	FuncletFunction  FunctionKind = "funclet"
	FragmentFunction FunctionKind = "fragment"
)

// FunctionDescription is a runtime function: a run of a method's code with one unwind record.
type FunctionDescription struct {
	Kind FunctionKind `json:"kind"`
	Cold bool         `json:"cold,omitempty"`
	// RVA has no Thumb bit. Offset is where the function starts in its method.
	RVA    backtrace.Offset   `json:"rva"`
	Offset backtrace.Offset   `json:"offset"`
	Size   backtrace.Offset   `json:"size"`
	Unwind *UnwindDescription `json:"unwind_info,omitempty"`

	method *precompiledMethod
	part   r2r.Part
	record func() (*unwindinfo.Info, error)
}

// ClauseDescription is an exception clause.
type ClauseDescription struct {
	// Kind is "catch", "filter", "finally" or "fault".
	Kind    string    `json:"kind"`
	Try     CodeRange `json:"try"`
	Handler CodeRange `json:"handler"`
	// Filter is where a filter's code starts. Catches is the type that a catch takes.
	Filter  backtrace.Offset `json:"filter,omitempty"`
	Catches string           `json:"catches,omitempty"`
	// Duplicated marks a clause that the compiler repeated to cover a funclet or a call to a finally.
	Duplicated bool `json:"duplicated,omitempty"`
}

// CodeRange is the code offsets from Start up to, and without, End. An End of 0 is not recorded.
type CodeRange struct {
	Start backtrace.Offset `json:"start"`
	End   backtrace.Offset `json:"end,omitempty"`
}

func codeRange(start, end uint32) CodeRange {
	return CodeRange{backtrace.Offset(start), backtrace.Offset(end)}
}

// ILMapping says what the code from an offset on was compiled from.
type ILMapping struct {
	Offset backtrace.Offset `json:"offset"`
	// IL is nil where Kind is "prolog", "epilog" or "unmapped". Otherwise Kind is "call" or empty.
	IL   *int   `json:"il_offset,omitempty"`
	Kind string `json:"kind,omitempty"`
}

type precompiledMethod struct {
	r2r.Method
	image *r2r.Image
	// gcInfo is readGCInfo, done once.
	gcInfo func() (*gcinfo.Info, error)
}

func (p *precompiledMethod) readGCInfo() (*gcinfo.Info, error) {
	version := gcinfo.VersionOfR2R(int(p.image.Major), int(p.image.Minor))
	record, err := unwindinfo.Decode(p.image.Arch(), p.image.File, p.Main().Record())
	if err != nil {
		return nil, fmt.Errorf("GC info cannot be found: %w", err)
	}
	return gcinfo.Decode(p.image.Arch(), version, p.image.File, int64(record.RecordEnd))
}

// Decode fills in the method's tables. What cannot be read is added to Problems.
func (m *MethodDescription) Decode() {
	if m.decode != nil {
		m.decode(m)
		m.decode = nil
	}
}

func (p *precompiledMethod) decode(m *MethodDescription) {
	var size backtrace.Offset
	for _, f := range m.Functions {
		var err error
		f.Unwind, err = f.describeUnwind()
		noteProblem(&m.Problems, err)
		size = max(size, f.Offset+f.Size)
	}
	if info, err := p.gcInfo(); !noteProblem(&m.Problems, err) {
		if backtrace.Offset(info.CodeLength) != size {
			noteProblem(&m.Problems, fmt.Errorf("the GC info is for %#x bytes of code, but the runtime functions have %v", info.CodeLength, size))
		}
		m.GC, err = describeGC(info)
		noteProblem(&m.Problems, err)
	}
	for _, clause := range p.Clauses {
		m.Clauses = append(m.Clauses, p.describeClause(clause))
	}
	var err error
	m.ILMap, err = p.describeILMap()
	noteProblem(&m.Problems, err)
	m.Problems = slices.Compact(m.Problems)
}

func (p *precompiledMethod) describeClause(c il.Clause) ClauseDescription {
	d := ClauseDescription{
		Kind: string(c.Kind), Duplicated: c.Duplicated,
		Try: codeRange(c.TryStart, c.TryEnd), Handler: codeRange(c.HandlerStart, c.HandlerEnd),
	}
	switch c.Kind {
	case il.Filter:
		d.Filter = backtrace.Offset(c.FilterStart)
	case il.Catch:
		d.Catches = c.Class.String()
		if p.Metadata != nil {
			if class, err := p.Metadata.Type(c.Class); err == nil {
				d.Catches = class.Display()
			}
		}
	}
	return d
}

func (p *precompiledMethod) describeILMap() ([]ILMapping, error) {
	at, err := p.image.DebugInfo(p.Body)
	if at == 0 || err != nil {
		return nil, err
	}
	bounds, err := debuginfo.FromReadyToRun(p.image.File, int64(at), p.image.Major)
	kinds := map[debuginfo.ILOffset]string{debuginfo.Unmapped: "unmapped", debuginfo.Prolog: "prolog", debuginfo.Epilog: "epilog"}
	var mappings []ILMapping
	for _, bound := range bounds {
		mapping := ILMapping{Offset: backtrace.Offset(bound.Native), Kind: kinds[bound.IL]}
		if bound.IL >= 0 {
			mapping.IL = new(int(bound.IL))
			if bound.Call {
				mapping.Kind = "call"
			}
		}
		mappings = append(mappings, mapping)
	}
	return mappings, err
}
