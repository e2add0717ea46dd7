// Package r2r reads ReadyToRun images, versions 2 to 26: which code lies at an address, and of which method it is.
//
// A name needs positive evidence. A runtime function is part of a method only if an entry point, an exception
// clause, the hot/cold map or its own unwind record says so, and never for lying just after one.
package r2r

import (
	"errors"
	"fmt"
	"sync"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/dotnet/formats"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/nativeformat"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
	"github.com/stackstitch/stackstitch/internal/memo"
)

// ErrNoCode is the failure to open an image that has no ReadyToRun header.
var ErrNoCode = errors.New("the image has no ReadyToRun code")

type sectionKind uint32

const (
	compilerSection   sectionKind = 100
	functionSection   sectionKind = 102
	definitionSection sectionKind = 103
	exceptionSection  sectionKind = 104
	debugSection      sectionKind = 105
	thunkSection      sectionKind = 106
	instanceSection   sectionKind = 109
	manifestSection   sectionKind = 112
	componentSection  sectionKind = 115
	ownerSection      sectionKind = 116
	hotColdSection    sectionKind = 120
)

const (
	oldestVersion, newestVersion = 2, 26

	maxSections = 256
	maxText     = 4096
)

// Assemblies supplies the metadata of other assemblies: the components of a composite image, and those whose
// generic code an image holds.
type Assemblies interface {
	Metadata(simpleName string) (*metadata.Assembly, error)
}

// Image is an open ReadyToRun image. It is safe for concurrent use.
type Image struct {
	File         *pefile.File
	Major, Minor uint16
	Flags        uint32

	sections map[sectionKind]pefile.Range
	others   Assemblies

	own, manifest func() (*metadata.Assembly, error)
	components    func() ([]component, error)
	definitions   func() entryList
	signatures    func() signatureList
	instances     func() entryList
	modules       memo.Map[uint32, module]
	bodies        memo.Results[uint32, Body]
	methods       memo.Results[uint32, Method]
}

// Open reads the ReadyToRun header of a file. Without others, methods of other assemblies get no names.
func Open(file *pefile.File, others Assemblies) (*Image, error) {
	header, err := file.ReadyToRunHeader()
	if err != nil {
		return nil, err
	}
	if header == 0 {
		return nil, ErrNoCode
	}
	if file.Arch == "" {
		return nil, errors.New("the ReadyToRun code is for an unknown machine")
	}
	c := file.At(header + 4)
	im := &Image{File: file, others: others, Major: c.U16(), Minor: c.U16()}
	if c.Err() == nil && (im.Major < oldestVersion || im.Major > newestVersion) {
		return nil, formats.Unknown("ReadyToRun", im.Major)
	}
	im.Flags, im.sections = readCoreHeader(c)
	if err := c.Err(); err != nil {
		return nil, fmt.Errorf("ReadyToRun header: %w", err)
	}
	im.own = sync.OnceValues(func() (*metadata.Assembly, error) { return metadata.FromPE(file) })
	im.manifest = sync.OnceValues(func() (*metadata.Assembly, error) {
		return metadata.Open(file.Reader(im.sections[manifestSection]))
	})
	im.components = sync.OnceValues(im.readComponents)
	im.definitions = sync.OnceValue(im.scanDefinitions)
	im.signatures = sync.OnceValue(im.readSignatureList)
	im.instances = sync.OnceValue(im.scanInstances)
	return im, nil
}

func readCoreHeader(c *cursor.Cursor) (flags uint32, sections map[sectionKind]pefile.Range) {
	flags, count := c.U32(), cursor.AtMost(c, c.U32(), maxSections, "the number of sections")
	sections = make(map[sectionKind]pefile.Range, count)
	for range count {
		kind := sectionKind(c.U32())
		sections[kind] = pefile.ReadRange(c)
	}
	return flags, sections
}

// Arch returns the architecture of the code.
func (im *Image) Arch() backtrace.Arch { return im.File.Arch }

// IsComposite reports whether the image holds the code of several assemblies, and no assembly itself.
func (im *Image) IsComposite() bool { return im.sections[componentSection].Size > 0 }

// Owner returns the file name of the composite image that holds this assembly's code, or "" if there is none.
func (im *Image) Owner() (string, error) { return im.text(ownerSection) }

// Compiler returns the name and version of the compiler, or "".
func (im *Image) Compiler() (string, error) { return im.text(compilerSection) }

func (im *Image) text(kind sectionKind) (string, error) {
	section := im.sections[kind]
	c := im.File.At(section.RVA)
	var text []byte
	for range min(section.Size, maxText) {
		b := c.U8()
		if b == 0 {
			break
		}
		text = append(text, b)
	}
	return cursor.Result(c, fmt.Sprintf("ReadyToRun section %d", kind), string(text))
}

// InThunks reports whether rva lies in the delay-load thunks, which have no runtime functions.
func (im *Image) InThunks(rva pefile.RVA) bool { return im.sections[thunkSection].Contains(rva) }

// DebugInfo returns where a method's debug info starts, or 0 if it has none.
func (im *Image) DebugInfo(body Body) (pefile.RVA, error) {
	section := im.sections[debugSection]
	if section.Size == 0 {
		return 0, nil
	}
	c := im.File.At(section.RVA)
	var found pefile.RVA
	if nativeformat.ReadSparseArray(c).Find(c, body.Main().Index) {
		// Equal blobs are stored once, and the later ones point back.
		element := pefile.RVA(c.Offset())
		if back := nativeformat.Unsigned(c); back != 0 {
			found = element - pefile.RVA(back)
		} else {
			found = pefile.RVA(c.Offset())
		}
	}
	return cursor.Result(c, "ReadyToRun debug info", found)
}
