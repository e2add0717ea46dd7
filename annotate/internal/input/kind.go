package input

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
)

// headSize is how many bytes tell the kinds apart.
const headSize = 1024

type kind int

const (
	text kind = iota
	coreFile
	pack
)

// lookalikes are files that people take for something that we can read.
var lookalikes = []struct {
	offset      int
	magic, what string
}{
	{0, "\xcf\xfa\xed\xfe", "a macOS (Mach-O) file; expected a Linux core file (try dotnet-dump or lldb)"},
	{0, "\xce\xfa\xed\xfe", "a macOS (Mach-O) file; expected a Linux core file (try dotnet-dump or lldb)"},
	{257, "ustar\x00", tarArchive},
	{257, "ustar  \x00", tarArchive},
	{0, "7z\xbc\xaf\x27\x1c", "a 7z archive; expected a core file or a backtrace, so extract it first"},
	{4, "1AY&SY", "compressed with bzip2; expected zstd, lz4, xz or gzip, so decompress it first"},
	{0, pdbMagic, "a PDB; " + expected + giveAsImage},
}

const (
	pdbMagic    = "BSJB\x01\x00"
	tarArchive  = "a tar archive; expected a core file or a backtrace, so extract it first (a container's files go with --sysroot)"
	giveAsImage = " (name it with --images beside one)"
)

func kindOf(head []byte) (kind, error) {
	switch {
	case len(head) == 0:
		return 0, errors.New("it is empty; " + expected)
	case bytes.HasPrefix(head, []byte(elf.ELFMAG)):
		if isProgram(head) {
			return 0, errors.New("this is a program or library; " + expected + giveAsImage)
		}
		return coreFile, nil
	case bytes.HasPrefix(head, []byte("PK\x03\x04")), bytes.HasPrefix(head, []byte("PK\x05\x06")):
		return pack, nil
	case hasAt(head, 0, "MDMP\x93\xa7"):
		return 0, errors.New("this is " + describeMinidump(head))
	case pefile.Is(bytes.NewReader(head)):
		return 0, errors.New("this is an assembly or a Windows program; " + expected + giveAsImage)
	}
	for _, l := range lookalikes {
		if hasAt(head, int64(l.offset), l.magic) {
			return 0, fmt.Errorf("this is %s", l.what)
		}
	}
	return text, nil
}

// IsImage reports whether a file is a program, a library, an assembly or a PDB.
func IsImage(data io.ReaderAt) bool {
	head := make([]byte, headSize)
	n, _ := data.ReadAt(head, 0) // reading it as an input will say what is wrong
	head = head[:n]
	return hasAt(head, 0, elf.ELFMAG) && isProgram(head) || pefile.Is(bytes.NewReader(head)) || hasAt(head, 0, pdbMagic)
}

func hasAt(head []byte, offset int64, magic string) bool {
	return offset <= int64(len(head)) && bytes.HasPrefix(head[offset:], []byte(magic))
}

func isProgram(head []byte) bool {
	if len(head) < elf.EI_NIDENT+2 {
		return false
	}
	kind := elf.Type(binary.LittleEndian.Uint16(head[elf.EI_NIDENT:]))
	return kind == elf.ET_EXEC || kind == elf.ET_DYN || kind == elf.ET_REL
}

// describeMinidump tells Windows' minidumps from those that Breakpad and Crashpad write elsewhere. The head has the
// directory of streams, but seldom the stream that names the system.
func describeMinidump(head []byte) string {
	const (
		countAt, directoryAt, entrySize = 8, 12, 12
		systemInfo, platformAt          = 7, 20
		firstUnix, macOS, iOS           = 0x8000, 0x8101, 0x8102
		breakpadInfo                    = 0x47670001
		firstLinux, lastLinux           = 0x47670003, 0x4767000a
		crashpadInfo                    = 0x43500001
	)
	word := func(at int64) int64 {
		if at+4 > int64(len(head)) {
			return -1
		}
		return int64(binary.LittleEndian.Uint32(head[at:]))
	}
	platform, isLinux, isPortable := int64(-1), false, false
	for i, at := int64(0), word(directoryAt); i < word(countAt) && word(at+entrySize-4) >= 0; i, at = i+1, at+entrySize {
		stream := word(at)
		if stream == systemInfo {
			platform = word(word(at+entrySize-4) + platformAt)
		}
		isLinux = isLinux || firstLinux <= stream && stream <= lastLinux
		isPortable = isPortable || stream == breakpadInfo || stream == crashpadInfo
	}
	const tryStackwalk = "; expected a Linux core file (try minidump-stackwalk)"
	switch {
	case platform == macOS || platform == iOS:
		return "a Breakpad minidump from macOS or iOS" + tryStackwalk
	case isLinux || platform >= firstUnix:
		return "a Breakpad minidump from Linux; expected a core file (Breakpad's minidump-2-core makes one of it)"
	case isPortable && platform < 0:
		return "a Breakpad minidump" + tryStackwalk
	default:
		return "a Windows minidump; expected a Linux core file (try dotnet-dump or WinDbg)"
	}
}
