// Package describe says what is in an assembly, a PDB or a NativeAOT image, without a process.
package describe

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"sync"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/nativeaot"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
	"github.com/stackstitch/stackstitch/internal/dotnet/r2r"
	"github.com/stackstitch/stackstitch/internal/dotnet/unwindinfo"
)

// ImageKind says what code an image holds.
type ImageKind string

// The kinds of image.
const (
	// ILOnlyImage is an assembly without native code.
	ILOnlyImage ImageKind = "il-only"
	// ReadyToRunImage is an assembly with its precompiled code.
	ReadyToRunImage ImageKind = "ready-to-run"
	// CompositeImage has the precompiled code of several assemblies, each of which is a ComponentImage.
	CompositeImage ImageKind = "composite"
	ComponentImage ImageKind = "component"
	// NativeAOTImage is an ELF program or library with managed code and the runtime in it.
	NativeAOTImage ImageKind = "native-aot"
)

// ImageDescription says what an image is, and leads to its methods. What does not apply is left empty.
type ImageDescription struct {
	Kind     ImageKind      `json:"kind"`
	Assembly string         `json:"assembly,omitempty"`
	Arch     backtrace.Arch `json:"arch,omitempty"`
	OS       string         `json:"os,omitempty"`
	// ID and MVID are the file's key on a symbol server, and the module version id as 32 hex digits.
	ID   string `json:"id,omitempty"`
	MVID string `json:"mvid,omitempty"`
	// Version is that of the ReadyToRun format, or of the NativeAOT runtime.
	Version  string `json:"version,omitempty"`
	Compiler string `json:"compiler,omitempty"`
	// Composite is the name of the file that holds a component's code.
	Composite string `json:"composite,omitempty"`
	// DefinedMethods counts those in the metadata. CompiledMethods counts each instantiation of generic code.
	DefinedMethods   int `json:"defined_methods,omitempty"`
	CompiledMethods  int `json:"compiled_methods,omitempty"`
	RuntimeFunctions int `json:"runtime_functions,omitempty"`
	// Problems names the parts that could not be read.
	Problems []string `json:"problems,omitempty"`

	code   *r2r.Image
	native *nativeaot.Image
}

// Describe reads the headers of an assembly or a composite image, for any operating system, or of a NativeAOT
// image in ELF. Methods whose metadata lies in another assembly are named through assemblies, which is given
// a simple name such as "System.Linq", may be nil, and may return nil.
func Describe(image io.ReaderAt, assemblies func(name string) io.ReaderAt) (*ImageDescription, error) {
	if file, err := elffile.Open(image); err == nil {
		return describeNativeAOT(file)
	}
	file, err := pefile.Open(image)
	if err != nil {
		return nil, err
	}
	d := &ImageDescription{Kind: ILOnlyImage, ID: file.ID()}
	d.code, err = r2r.Open(file, assemblyFiles(assemblies))
	if err != nil && !errors.Is(err, r2r.ErrNoCode) {
		return nil, err
	}
	if d.code != nil {
		d.readCodeHeader()
	}
	if d.Kind == CompositeImage {
		return d, nil
	}
	assembly, err := metadata.FromPE(file)
	switch {
	case errors.Is(err, pefile.ErrNoCLI):
		return nil, errors.New("a native PE file, with no .NET code")
	case err != nil && d.code == nil:
		return nil, err
	case noteProblem(&d.Problems, err):
		return d, nil
	}
	d.DefinedMethods = int(assembly.Rows(metadata.MethodDef))
	d.Assembly, _, err = assembly.Name()
	noteProblem(&d.Problems, err)
	if mvid, _, err := assembly.MVID(); !noteProblem(&d.Problems, err) {
		d.MVID = mvid.String()
	}
	return d, nil
}

func (d *ImageDescription) readCodeHeader() {
	var err error
	d.Kind, d.Arch, d.OS = ReadyToRunImage, d.code.Arch(), string(d.code.File.OS)
	d.Version = fmt.Sprintf("%d.%d", d.code.Major, d.code.Minor)
	d.RuntimeFunctions = int(d.code.FunctionCount())
	d.Compiler, err = d.code.Compiler()
	noteProblem(&d.Problems, err)
	d.CompiledMethods, err = d.code.MethodCount()
	noteProblem(&d.Problems, err)
	d.Composite, err = d.code.Owner()
	noteProblem(&d.Problems, err)
	if d.code.IsComposite() {
		d.Kind = CompositeImage
	} else if d.Composite != "" {
		d.Kind = ComponentImage
	}
}

// noteProblem adds an error to a list, and reports whether there was one.
func noteProblem(problems *[]string, err error) bool {
	if err != nil {
		*problems = append(*problems, err.Error())
	}
	return err != nil
}

type assemblyFiles func(name string) io.ReaderAt

func (open assemblyFiles) Metadata(name string) (*metadata.Assembly, error) {
	var image io.ReaderAt
	if open != nil {
		image = open(name)
	}
	if image == nil {
		return nil, errors.New("its file was not found")
	}
	file, err := pefile.Open(image)
	if err != nil {
		return nil, err
	}
	return metadata.FromPE(file)
}

// Methods yields the ReadyToRun methods in the order of their code. An entry that cannot be read is yielded as
// an error, and the rest follow. A method whose code is found but not its name says so in its Problems.
func (d *ImageDescription) Methods() iter.Seq2[*MethodDescription, error] {
	return func(yield func(*MethodDescription, error) bool) {
		if d.code == nil {
			return
		}
		for method, err := range d.code.Methods() {
			if !yield(d.method(method, err)) {
				return
			}
		}
	}
}

// MethodAt returns the ReadyToRun method whose code covers an RVA.
func (d *ImageDescription) MethodAt(rva backtrace.Offset) (*MethodDescription, error) {
	if d.code == nil || rva > math.MaxUint32 {
		return nil, r2r.ErrNoFunction
	}
	function, err := d.code.FunctionAt(pefile.RVA(rva))
	if err != nil {
		if d.code.InThunks(pefile.RVA(rva)) {
			return nil, errors.New("the address is in a delay-load thunk, which has no unwind info")
		}
		return nil, err
	}
	return d.method(d.code.MethodOf(function))
}

func (d *ImageDescription) method(found r2r.Method, err error) (*MethodDescription, error) {
	if len(found.Parts) == 0 {
		return nil, cmp.Or(err, r2r.ErrNoMethod)
	}
	source := &precompiledMethod{Method: found, image: d.code}
	source.gcInfo = sync.OnceValues(source.readGCInfo)
	m := &MethodDescription{Assembly: found.Assembly, RVA: backtrace.Offset(found.Main().Begin), decode: source.decode}
	noteProblem(&m.Problems, err)
	if found.Name.Name != "" {
		m.Name, m.Function = found.Name.Display(), found.Name.Function()
	}
	if found.Token != 0 {
		m.Token = found.Token.String()
	}
	for n, part := range found.Parts {
		kind := FragmentFunction
		if n == 0 {
			kind = MainFunction
		} else if part.Funclet {
			kind = FuncletFunction
		}
		m.Functions = append(m.Functions, &FunctionDescription{
			Kind: kind, Cold: part.Cold, RVA: backtrace.Offset(part.Begin),
			Offset: backtrace.Offset(part.Offset), Size: backtrace.Offset(part.End - part.Begin),
			method: source, part: part,
			record: sync.OnceValues(func() (*unwindinfo.Info, error) { return unwindinfo.Decode(d.Arch, d.code.File, part.Record()) }),
		})
	}
	return m, nil
}
