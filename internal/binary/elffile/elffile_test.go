package elffile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
)

var fixtures = []string{"x64.elf", "arm.elf", "x86-fixed.elf", "x64.debug"}

func fixture(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("../../../testdata/elf", name))
	require.NoError(t, err)
	return data
}

// both opens a file with this package and with debug/elf.
func both(t *testing.T, data []byte) (*File, *elf.File) {
	t.Helper()
	ours, err := Open(bytes.NewReader(data))
	require.NoError(t, err)
	theirs, err := elf.NewFile(bytes.NewReader(data))
	require.NoError(t, err)
	return ours, theirs
}

func startOf(t *testing.T, f *File, name string) backtrace.Offset {
	t.Helper()
	found := f.Symtab().Named(name)
	require.Len(t, found, 1)
	return found[0].Start
}

func TestSectionsAndFunctionsAgreeWithDebugELF(t *testing.T) {
	for _, name := range fixtures {
		ours, theirs := both(t, fixture(t, name))
		sections, err := ours.Sections()
		require.NoError(t, err)
		require.Len(t, sections, len(theirs.Sections))
		for i, section := range theirs.Sections[1:] {
			contents, err := sections[i+1].Open()
			if section.Type == elf.SHT_NOBITS {
				assert.ErrorContains(t, err, "no contents")
				continue
			}
			require.NoError(t, err)
			want, _ := io.ReadAll(section.Open())
			got, _ := io.ReadAll(contents)
			assert.Equal(t, want, got, "%s %s", name, section.Name)
		}
		assert.NotNil(t, ours.Section(".debug_info"), name)

		var want []Function
		symbols, _ := theirs.Symbols()
		for _, s := range symbols {
			if elf.ST_TYPE(s.Info) == elf.STT_FUNC && s.Section != elf.SHN_UNDEF {
				thumb := ours.Arch == backtrace.ARM && s.Value&1 != 0
				if thumb {
					s.Value--
				}
				want = append(want, Function{s.Name, Range{ours.OffsetOf(s.Value), ours.OffsetOf(s.Value + s.Size)}, thumb})
			}
		}
		assert.ElementsMatch(t, want, ours.Functions(), name)
	}
}

func TestOffsetsOfAFixedProgramCountFromItsFirstByte(t *testing.T) {
	f, _ := both(t, fixture(t, "x86-fixed.elf"))
	assert.Equal(t, backtrace.X86, f.Arch)
	assert.Equal(t, backtrace.Address(0x8048000), f.LinkBase)
	assert.Equal(t, startOf(t, f, "twice"), f.Entry)

	word := make([]byte, 4)
	_, err := f.Loaded().ReadAt(word, int64(startOf(t, f, "counter")))
	require.NoError(t, err)
	assert.Equal(t, []byte{7, 0, 0, 0}, word)
}

func TestIdentity(t *testing.T) {
	data := fixture(t, "x64-stripped.elf")
	f, _ := both(t, data)
	debug, _ := both(t, fixture(t, "x64.debug"))
	assert.Regexp(t, "^[0-9a-f]{40}$", f.BuildID())
	assert.Equal(t, f.BuildID(), debug.BuildID())
	assert.Equal(t, "libfixture.so.1", f.SONAME())
	name := f.DebugFile().Name
	assert.Equal(t, "x64.debug", name)

	start, err := Open(bytes.NewReader(data[:600]))
	require.NoError(t, err)
	assert.Equal(t, f.BuildID(), start.BuildID())
	_, err = start.Sections()
	assert.ErrorContains(t, err, "section headers")
}

// load lays an image out as glibc's loader does, which adds the base to the addresses in the dynamic segment.
func load(f *File, data []byte, base uint64) []byte {
	image := make([]byte, 1<<16)
	for _, s := range f.Segments {
		copy(image[s.Start:], data[s.FileOffset:][:s.FileSize])
	}
	dynamic, _ := f.Segment(elf.PT_DYNAMIC)
	for entry := range slices.Chunk(image[dynamic.Start:][:dynamic.FileSize], 2*f.WordSize) {
		switch elf.DynTag(binary.LittleEndian.Uint32(entry)) {
		case elf.DT_SYMTAB, elf.DT_STRTAB, elf.DT_HASH, elf.DT_GNU_HASH:
			value := entry[f.WordSize:]
			copy(value, binary.LittleEndian.AppendUint64(nil, base+uint64(binary.LittleEndian.Uint32(value))))
		}
	}
	return image
}

func TestExportsOfALoadedImage(t *testing.T) {
	for _, name := range []string{"x64.elf", "arm.elf"} {
		for _, base := range []uint64{0, 0xb6f3_5000} {
			data := fixture(t, name)
			whole, _ := both(t, data)
			f, err := OpenLoaded(bytes.NewReader(load(whole, data, base)))
			require.NoError(t, err)
			for _, export := range []string{"decode", "__decode", "twice", "counter"} {
				offset, _ := f.Export(export)
				assert.Equal(t, startOf(t, whole, export), offset, "%s %s", name, export)
			}
			for _, other := range []string{"imported", "bare", "decod", ""} {
				_, found := f.Export(other)
				assert.False(t, found, other)
			}
			assert.Len(t, f.Functions(), 3)
		}
	}
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	for want, damage := range map[string]func([]byte) []byte{
		"not an ELF file":   func([]byte) []byte { return []byte("#!/bin/sh\necho a script\n") },
		"not little-endian": func(b []byte) []byte { b[elf.EI_DATA] = 2; return b },
		"program headers":   func(b []byte) []byte { return b[:100] },
		"limit of 1024":     func(b []byte) []byte { b[57] = 0xff; return b },
	} {
		_, err := Open(bytes.NewReader(damage(fixture(t, "x64.elf"))))
		assert.ErrorContains(t, err, want)
	}
}

func FuzzFile(f *testing.F) {
	for _, name := range fixtures {
		f.Add(fixture(f, name))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Open(bytes.NewReader(data))
		if err != nil {
			return
		}
		assert.Regexp(t, "^[0-9a-f]*$", file.BuildID())
		file.DebugFile()
		file.Addend(file.RelativeRelocations(), 0)
		file.SONAME()
		file.Export("decode")
		file.Functions()
		for _, code := range file.Code() {
			file.PLTEntry(code.End - 1)
		}
		if table := file.Symtab(); table != nil {
			table.Named("twice")
		}
		sections, _ := file.Sections()
		for _, section := range sections {
			if contents, err := section.Open(); err == nil {
				_, _ = contents.ReadAt(make([]byte, 16), 8)
			}
		}
	})
}
