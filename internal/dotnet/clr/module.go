package clr

import (
	"errors"
	"path"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/process/memory"
	"github.com/stackstitch/stackstitch/internal/process/variable"
)

// Module is a loaded assembly. Any field but Address may be unknown, and is then zero.
type Module struct {
	// Address is that of the runtime's record.
	Address backtrace.Address
	// Name is the file's name without its extension, or else the simple name. NameAddress is where the simple
	// name lies: in the metadata, so in a mapping of the file.
	Name        string
	NameAddress backtrace.Address
	// Path is empty for an assembly that was loaded from bytes, emitted, or taken from a bundle.
	Path string
	// Image is the PE image. It is laid out by RVA if Mapped is set, and otherwise as in its file.
	Image  backtrace.Range
	Mapped bool
	// Metadata starts at the metadata root: in Image, or for an emitted assembly in the runtime's copy.
	Metadata backtrace.Range

	// importer is the runtime's open metadata, an MDInternalRO, and rootField its pointer to the root.
	importer, rootField backtrace.Address
}

const (
	// fieldReach is how many words from its expected place a field of a module's records is looked for.
	fieldReach = 8
	// maxPathBytes bounds a path, and maxMetadataSize an assembly's metadata.
	maxPathBytes    = 16 << 10
	maxMetadataSize = 1 << 30
)

// Module reads the Module at an address.
func (r *Runtime) Module(address backtrace.Address) (*Module, error) {
	if r.unusable != nil {
		return nil, r.unusable
	}
	return r.modules.Get(address, func() (*Module, error) { return r.readModule(address) })
}

func (r *Runtime) readModule(address backtrace.Address) (*Module, error) {
	l, in := r.layout, r.reader()
	if vtable := in.word(address, 0); in.err != nil {
		return nil, in.err
	} else if !r.image.extent.Contains(vtable) {
		return nil, DamageError{"Module", address}
	}
	m := &Module{Address: address}
	// Locks differ in size between platforms, and move the fields that follow them.
	offset, hasImage := r.nearest(l["Module.PEAssembly"], r.reachOf("Module.PEAssembly", fieldReach), func(offset int64) bool {
		assembly := r.peek(address, offset)
		return r.isPointer(assembly) && r.readImage(m, r.peek(assembly, l["PEAssembly.PEImage"]))
	})
	if !hasImage {
		offset = l["Module.PEAssembly"]
	}
	m.NameAddress = r.peek(address, offset+l["Module.SimpleName"])
	if m.Path != "" { // the name itself may be in a file that is missing, or is not the right one
		m.Name = strings.TrimSuffix(path.Base(m.Path), path.Ext(m.Path))
	} else {
		m.Name, _ = r.cString(m.NameAddress)
	}
	if hasImage {
		r.readImporter(m, r.peek(address, offset))
	} else {
		r.readEmitted(m)
	}
	return m, nil
}

// readImage fills in what a PEImage says, and reports whether it is one: its loaded layout points back at it.
func (r *Runtime) readImage(m *Module, image backtrace.Address) bool {
	const mappedFlag, firstOwnerWord, lastOwnerWord = 1, 6, 10
	if !r.isPointer(image) {
		return false
	}
	isLayout := func(offset int64) bool {
		layout := r.peek(image, offset)
		if !r.isPointer(layout) || !r.image.extent.Contains(r.peek(layout, 0)) {
			return false
		}
		if r.isExact("PEImage.LoadedImageLayout") {
			return true
		}
		for i := int64(firstOwnerWord); i <= lastOwnerWord; i++ {
			if r.peek(layout, i*r.word) == image {
				return true
			}
		}
		return false
	}
	offset, found := r.nearest(r.layout["PEImage.LoadedImageLayout"], r.reachOf("PEImage.LoadedImageLayout", fieldReach), isLayout)
	if !found {
		return false
	}
	// The flat, mapped and loaded layouts are neighbours, and the last is the one that runs.
	if offset != r.layout["PEImage.LoadedImageLayout"] {
		for _, later := range []int64{offset + 2*r.word, offset + r.word} {
			if isLayout(later) {
				offset = later
				break
			}
		}
	}
	l, in := r.layout, r.reader()
	layout := in.word(image, offset)
	base, size, flags := in.word(layout, l["PEImageLayout.Base"]), in.u32(layout, l["PEImageLayout.Size"]), in.u32(layout, l["PEImageLayout.Flags"])
	if in.err != nil {
		return false
	}
	m.Image, m.Mapped = backtrace.Range{Start: base, End: base + backtrace.Address(size)}, flags&mappedFlag != 0
	m.Path = r.readSString(image)
	return true
}

// readSString reads the runtime's own string class: a size with the terminator, a capacity, flags and a buffer.
func (r *Runtime) readSString(address backtrace.Address) string {
	const representation, utf16Form = 7, 4
	in := r.reader()
	size, flags, buffer := in.u32(address, 0), in.u32(address, 8), in.word(address, 8+r.word)
	if in.err != nil || size > maxPathBytes {
		return ""
	}
	return memory.Answer(r.memory, memory.Question{Kind: "path", At: address}, func(m backtrace.Memory) string {
		data := make([]byte, size)
		if m.Read(buffer, data) < len(data) {
			return ""
		}
		text := string(data)
		if flags&representation == utf16Form {
			text = variable.UTF16(data)
		}
		text, _, _ = strings.Cut(text, "\x00")
		return strings.ToValidUTF8(text, "\ufffd")
	})
}

// readImporter finds the runtime's open metadata, and in it the root: a pointer and a size that cover the name.
func (r *Runtime) readImporter(m *Module, assembly backtrace.Address) {
	offset, found := r.nearest(r.layout["PEAssembly.MDImport"], 2, func(offset int64) bool {
		_, ok := r.schemaRows(r.peek(assembly, offset))
		return ok
	})
	if !found {
		return
	}
	m.importer = r.peek(assembly, offset)
	r.nearest(r.layout["MDInternalRO.Metadata"], fieldReach, func(offset int64) bool {
		in := r.reader()
		root, size := in.word(m.importer, offset), in.u32(m.importer, offset+r.word)
		span := backtrace.Range{Start: root, End: root + backtrace.Address(size)}
		if size > maxMetadataSize || !span.Contains(m.NameAddress) {
			return false
		}
		m.Metadata, m.rootField = span, m.importer.Add(offset)
		return true
	})
}

// readEmitted finds the copy of an emitted assembly's metadata that the runtime keeps for debuggers. Its field
// is among the last of the Module, and leads to a buffer, or from .NET 9 to a size that the bytes follow.
func (r *Runtime) readEmitted(m *Module) {
	const signature, reach = 0x424a5342, 48 // "BSJB"
	r.nearest(r.layout["Module.DynamicMetadata"], reach, func(offset int64) bool {
		record := r.peek(m.Address, offset)
		if !r.isPointer(record) {
			return false
		}
		in, root := r.reader(), record+4
		if r.major < firstInlineEmitted {
			root = in.word(record, 8+r.word)
		}
		size := in.u32(record, 0)
		if in.u32(root, 0) != signature || size > maxMetadataSize {
			return false
		}
		m.Metadata = backtrace.Range{Start: root, End: root + backtrace.Address(size)}
		return true
	})
}

// Assembly returns what Host.Metadata gave for the Module at an address.
func (r *Runtime) Assembly(module backtrace.Address) (*metadata.Assembly, error) {
	return r.assemblies.Get(module, func() (*metadata.Assembly, error) {
		m, err := r.Module(module)
		if err != nil {
			return nil, err
		}
		var assembly *metadata.Assembly
		if r.host.Metadata != nil {
			assembly, err = r.host.Metadata(m)
		}
		if assembly == nil && err == nil {
			err = errors.New("the assembly's metadata is missing")
		}
		return assembly, err
	})
}
